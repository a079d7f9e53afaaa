// One VM or service: its heading, what can be done to it, and its tabs.

import { call, download, login, may, stream } from "../api.js";
import { el, fill, update } from "../dom.js";
import { bytes, cause, moment } from "../format.js";
import { engine, find, link, refresh, stateBadge, watch } from "../inventory.js";
import { action, badge, confirm, empty } from "../parts.js";
import { classes } from "./classes.js";
import { events } from "./events.js";
import { leaks } from "./leaks.js";
import { logs } from "./logs.js";
import { monitor } from "./monitor.js";
import { profile } from "./profile.js";
import { flags, properties } from "./settings.js";
import { threads } from "./threads.js";

/**
 * @typedef {object} Tab
 * @property {string} title
 * @property {(id: string, signal: AbortSignal) => import("../dom.js").Child} view
 * @property {keyof Answers} needs
 * @property {boolean} [live] It runs only while it is shown. The others keep their work and findings meanwhile.
 */

/** @type {Tab[]} */
const TABS = [
  { title: "Monitor", view: monitor, needs: "Attach/StreamCounters", live: true },
  { title: "Threads", view: threads, needs: "Attach/GetBusyThreads" },
  { title: "Profile", view: profile, needs: "Attach/RecordProfile" },
  { title: "Classes", view: classes, needs: "Attach/GetHistogram" },
  { title: "Leaks", view: leaks, needs: "Attach/FindLeaks" },
  { title: "Flags", view: flags, needs: "Attach/GetFlags" },
  { title: "Properties", view: properties, needs: "Attach/GetProperties" },
  { title: "Logs", view: logs, needs: "Services/StreamLogs", live: true },
  { title: "Events", view: events, needs: "Services/StreamEvents", live: true },
];

/** @param {string} vm */
async function collect(vm) {
  const { failure } = await call("Attach/RunCommand", { vm, command: "GC.run" });
  if (failure) throw new Error(failure);
  return "The VM has collected its garbage.";
}

/** @param {string} vm @param {string} name */
async function dump(vm, name) {
  const consequence = "The VM pauses for it, and the dump holds every secret in its memory.";
  if (!(await confirm(`Dump the heap of ${name}?`, consequence, "Dump"))) return;
  // The rest of this stream is dropped. The browser fetches the same dump straight to disk.
  for await (const { header } of stream("Attach/DumpHeap", { vm, live: true })) {
    if (!header) continue;
    download({ id: header.id, name: `${name}-${new Date().toISOString().slice(0, 19).replace(/\W/g, "")}.hprof` });
    return `Downloading ${bytes(header.size)}.`;
  }
}

/** @param {string} name @param {"Stop" | "Restart"} verb */
async function control(name, verb) {
  const consequence = "Its VM gets SIGTERM, and SIGKILL after the stop timeout.";
  if (find(name)?.vm && !(await confirm(`${verb} ${name}?`, consequence, verb))) return;
  await call(`Services/${verb}Service`, { name });
  await refresh();
  return `${name} has ${verb === "Stop" ? "stopped" : "started"}.`;
}

/** @param {import("../inventory.js").Entry} entry */
function actions({ id, name, vm, service, state }) {
  const isActive = !["stopped", "exited", "failed"].includes(state);
  return [
    vm && may("Attach/RunCommand") && action("Collect garbage", () => collect(id)),
    vm && may("Attach/DumpHeap") && action("Dump heap", () => dump(id, name)),
    service && may("Services/RestartService") && action(isActive ? "Restart" : "Start", () => control(id, "Restart")),
    service && isActive && may("Services/StopService") && action("Stop", () => control(id, "Stop"), "danger"),
  ];
}

/** @param {import("../inventory.js").Entry} entry */
function facts(entry) {
  const { vm, service } = entry;
  const exit = service?.lastExit;
  return [
    vm?.main,
    engine(entry),
    vm && `pid ${vm.pid}`,
    vm && `user ${vm.user}`,
    exit && `last ended ${moment(exit.time)} with ${cause(exit)}`,
    service?.launchError,
  ]
    .filter(Boolean)
    .join(" · ");
}

/** @param {string} id @param {AbortSignal} signal */
export function vmPage(id, signal) {
  const isService = !/^\d+$/.test(id);
  const tabs = TABS.filter((tab) => isService || !tab.needs.startsWith("Services/"));
  const links = tabs.map((tab) => el("a", { href: link(id, tab.title.toLowerCase()) }, tab.title));
  const [title, buttons, pane] = [el("div"), el("div", { class: "actions" }), el("div")];
  let name = isService ? id : `pid ${id}`;
  let offered = "";
  watch(signal, () => {
    const entry = find(id);
    name = entry?.name ?? name;
    update(
      title,
      el("h1", {}, name, entry ? stateBadge(entry) : badge("gone", "plain")),
      el("p", { class: "quiet" }, entry ? facts(entry) : "There is no such VM on this host now."),
    );
    // A button that is busy stays.
    const fresh = entry ? actions(entry).filter((button) => button instanceof Node) : [];
    const labels = fresh.map((button) => button.textContent).join();
    if (labels !== offered) fill(buttons, fresh);
    offered = labels;
  });

  /** @type {Map<Tab, HTMLElement>} */
  const kept = new Map();
  let left = new AbortController();
  /** @param {string} [wanted] */
  function showTab(wanted) {
    const tab = tabs.find((tab) => tab.title.toLowerCase() === wanted) ?? tabs[0];
    links.forEach((link, index) => (link.ariaCurrent = tabs[index] === tab ? "page" : null));
    document.title = `${name} · ${tab.title} · vmd`;
    left.abort();
    left = new AbortController();
    if (!may(tab.needs)) {
      return fill(pane, empty("This needs the diagnose role", `Your token has the ${login.session?.role} role.`));
    }
    const view =
      kept.get(tab) ?? el("div", {}, tab.view(id, tab.live ? AbortSignal.any([signal, left.signal]) : signal));
    if (!tab.live) kept.set(tab, view);
    fill(pane, view);
  }
  const element = [
    el("div", { class: "heading" }, title, buttons),
    el("nav", { class: "tabs", "aria-label": "Views" }, links),
    pane,
  ];
  return { element, showTab };
}
