// The small pieces that views are made of.

import { el, fill } from "./dom.js";
import { cssShare, sentence } from "./format.js";

/** @import {Child} from "./dom.js" */

/** @param {string} title @param {Child} tools @param {Child[]} content */
export const card = (title, tools, ...content) =>
  el("section", { "aria-label": title }, el("header", {}, el("h2", {}, title), tools), ...content);

/** @param {Child[]} text */
export const quiet = (...text) => el("span", { class: "quiet" }, ...text);

/** @param {string} text @param {"good" | "warn" | "bad" | "plain"} tone */
export const badge = (text, tone) => el("span", { class: `badge ${tone}` }, text);

/** @param {string} title @param {Child[]} advice */
export const empty = (title, ...advice) => el("div", { class: "empty" }, el("b", {}, title), el("p", {}, ...advice));

/** @param {string} text */
export const waiting = (text) => el("div", { class: "empty busy", role: "status" }, el("p", {}, text));

/** @param {unknown} error */
export const reason = (error) => sentence(error instanceof Error ? error.message : String(error));

/** @param {unknown} error */
export const failure = (error) => el("p", { class: "notice bad", role: "alert" }, reason(error));

/** @param {[name: string, value: Child, note?: Child][]} all */
export const figures = (all) =>
  el(
    "dl",
    { class: "figures" },
    all.map(([name, value, note]) => el("div", {}, el("dt", {}, name), el("dd", {}, value, el("small", {}, note)))),
  );

/** @param {number} share from 0 to 1 @param {string} [tone] */
export const meter = (share, tone = "") =>
  el("span", { class: `meter ${tone}`, "aria-hidden": "true" }, el("span", { style: { width: cssShare(share) } }));

/** @param {string} label @param {() => void} onclick @param {string} [style] */
export const button = (label, onclick, style) => el("button", { type: "button", class: style, onclick }, label);

/** @param {string} label @param {(matches: (text: string) => boolean) => void} onChange */
export function search(label, onChange) {
  const input = el("input", { type: "search", placeholder: label, "aria-label": label, spellcheck: "false" });
  input.addEventListener("input", () => {
    const wanted = input.value.trim().toLowerCase();
    onChange((text) => text.toLowerCase().includes(wanted));
  });
  return input;
}

/**
 * A row of buttons, of which one is pressed.
 * @template Value
 * @param {string} label @param {[string, Value][]} options @param {Value} chosen @param {(value: Value) => void} onChange
 */
export function choice(label, options, chosen, onChange) {
  /** @param {Value} value */
  const mark = (value) => buttons.forEach((one, index) => (one.ariaPressed = String(options[index][1] === value)));
  const buttons = options.map(([text, value]) =>
    button(text, () => {
      mark(value);
      onChange(value);
    }),
  );
  mark(chosen);
  return el("div", { class: "choice", role: "group", "aria-label": label }, buttons);
}

/** @param {string} question @param {string} consequence @param {string} verb @returns {Promise<boolean>} */
export function confirm(question, consequence, verb) {
  const answers = el(
    "form",
    { method: "dialog" },
    el("button", { autofocus: true }, "Cancel"),
    el("button", { value: "yes", class: "primary" }, verb),
  );
  const dialog = el("dialog", { "aria-label": question }, el("h2", {}, question), el("p", {}, consequence), answers);
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    }),
  );
}

export const toasts = el("div", { class: "toasts", role: "status" });
const TOAST_MS = 6000;

/** Bad news stays until it is dismissed. @param {string} text @param {"good" | "bad"} tone */
export function toast(text, tone) {
  /** @returns {void} */
  const remove = () => note.remove();
  const dismiss = el("button", { class: "bare", "aria-label": "Dismiss", onclick: remove }, "×");
  const note = el("p", { class: `notice ${tone}` }, text, dismiss);
  toasts.append(note);
  if (tone === "good") setTimeout(remove, TOAST_MS);
}

/**
 * A button that is busy while its work runs, and then reports. It keeps the focus, as a disabled one would not.
 * @param {string} label @param {() => Promise<string | void>} work @param {string} [style]
 */
export function action(label, work, style) {
  const made = button(
    label,
    async () => {
      if (made.ariaBusy) return;
      made.ariaBusy = "true";
      try {
        const news = await work();
        if (news) toast(news, "good");
      } catch (error) {
        toast(reason(error), "bad");
      }
      made.ariaBusy = null;
    },
    style,
  );
  return made;
}

/**
 * An action that fills `place`. What was there stays if it fails, since the VM may be gone by now.
 * @param {string} label @param {HTMLElement} place @param {string} progress @param {() => Promise<Child>} work
 */
export function loader(label, place, progress, work) {
  let isFilled = false;
  /** @type {Element | undefined} */
  let problem;
  return action(
    label,
    async () => {
      problem?.remove();
      if (!isFilled) fill(place, waiting(progress));
      try {
        fill(place, await work());
        isFilled = true;
      } catch (error) {
        if (!isFilled) fill(place);
        place.prepend((problem = failure(error)));
      }
    },
    "primary",
  );
}

/** @param {Child[]} tools */
export const toolbar = (...tools) => el("div", { class: "toolbar" }, ...tools);
