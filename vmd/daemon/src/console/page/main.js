// Logs in, then shows the frame and, inside it, the view that the address names.

import { call, CallError, login } from "./api.js";
import { el, fill, update } from "./dom.js";
import { clock } from "./format.js";
import { inventory, keepCurrent, link, refresh, tone, watch } from "./inventory.js";
import { badge, button, quiet, reason, toasts } from "./parts.js";
import { toggleTheme } from "./theme.js";
import { borrow, setToken, signOut, takeFromLink, token } from "./token.js";
import { loginForm } from "./views/login.js";
import { overview } from "./views/overview.js";
import { vmPage } from "./views/vm.js";

/** Aborted when the user is no longer logged in. */
let loggedIn = new AbortController();

function route() {
  const [, id, tab] = location.hash.match(/^#\/vm\/([\w-]+)(?:\/(\w+))?/) ?? [];
  return { id, tab };
}

/** @param {Session} session @param {AbortSignal} signal */
function topBar(session, signal) {
  const status = el("span", { role: "status" });
  watch(signal, () => update(status, inventory.problem ? badge("disconnected", "bad") : badge("live", "good")));
  return el(
    "header",
    {},
    el(
      "a",
      { class: "brand", href: "#/", title: `vmd ${session.version}` },
      el("img", { src: "icon.svg", alt: "" }),
      "vmd",
    ),
    el("span", { class: "host" }, session.hostName),
    status,
    quiet(el("span", { title: session.caller }, `${session.role} role`)),
    button("Light / dark", toggleTheme, "bare"),
    button("Sign out", signOut, "bare"),
  );
}

function sideLinks() {
  const { id } = route();
  const group = (/** @type {string} */ title, /** @type {boolean} */ hosted) => {
    const entries = inventory.entries.filter((entry) => Boolean(entry.service) === hosted);
    const links = entries.map((entry) =>
      el(
        "a",
        { href: link(entry.id), "aria-current": entry.id === id && "page" },
        el("i", { class: `dot ${tone(entry)}`, title: entry.state }),
        el("span", {}, entry.name),
        !hosted && quiet(entry.id),
      ),
    );
    return links.length ? [el("h3", {}, title), ...links] : [];
  };
  return [
    el("a", { href: "#/", "aria-current": !id && "page" }, "All VMs"),
    ...group("Services", true),
    ...group("Other JVMs", false),
  ];
}

/** @param {Session} session @param {AbortSignal} signal */
function showFrame(session, signal) {
  const side = el("nav", { class: "side", "aria-label": "VMs" });
  const banner = el("div", { class: "banner", role: "alert" });
  const main = el("main", { tabindex: -1 });
  const skip = button("Skip to the content", () => main.focus(), "skip");
  fill(
    document.body,
    skip,
    topBar(session, signal),
    el("div", { class: "frame" }, side, el("div", {}, banner, main)),
    toasts,
  );

  watch(signal, () => {
    const { problem, readAt } = inventory;
    update(side, sideLinks());
    main.classList.toggle("stale", Boolean(problem));
    const why = problem instanceof CallError ? reason(problem) : "The daemon does not answer.";
    update(banner, Boolean(problem) && `${why} What you see is from ${clock(readAt)}. Trying again…`);
  });

  /** @type {{id?: string, left: AbortController, showTab?: (tab?: string) => void} | undefined} */
  let shown;
  function navigate() {
    const { id, tab } = route();
    if (!shown || shown.id !== id) {
      shown?.left.abort();
      const left = new AbortController();
      const here = AbortSignal.any([signal, left.signal]);
      const page = id ? vmPage(id, here) : { element: overview(here), showTab: undefined };
      update(side, sideLinks());
      fill(main, page.element);
      if (shown) main.focus({ preventScroll: true });
      scrollTo(0, 0);
      shown = { id, left, showTab: page.showTab };
    }
    shown.showTab?.(tab);
  }
  addEventListener("hashchange", navigate, { signal });
  navigate();
}

/** @param {string} [problem] */
function showLogin(problem) {
  loggedIn.abort();
  document.title = "Sign in · vmd";
  fill(
    document.body,
    loginForm(problem, (secret) => {
      setToken(secret);
      start();
    }),
  );
  document.querySelector("input")?.focus();
}

async function start() {
  loggedIn.abort();
  const { signal } = (loggedIn = new AbortController());
  if (!token()) return showLogin();
  try {
    login.session = await call("Console/GetSession", {}, signal);
    await refresh(signal);
  } catch (error) {
    if (!signal.aborted) showLogin(reason(error));
    return;
  }
  showFrame(login.session, signal);
  keepCurrent(signal);
}

login.onRefused = (why) => {
  setToken("");
  showLogin(reason(why));
};
addEventListener("hashchange", () => takeFromLink() && start());
addEventListener("keydown", (event) => {
  const filter = document.querySelector("input[type=search]");
  if (event.key !== "/" || event.target instanceof HTMLInputElement || !(filter instanceof HTMLElement)) return;
  event.preventDefault();
  filter.focus();
});
if (!takeFromLink() && !token()) await borrow();
start();
