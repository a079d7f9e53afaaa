// The end of a service's output, as it is written.

import { bytesOf, stream } from "../api.js";
import { el, fill } from "../dom.js";
import { count } from "../format.js";
import { find } from "../inventory.js";
import { failure, quiet, search, toolbar } from "../parts.js";
import { repeat } from "../repeat.js";

const LINES = 2000;
const LONGEST_LINE = 10_000;
const RETRY_MS = 1000;
const PAINT_MS = 100;

/** @param {string} name @param {AbortSignal} signal */
export function logs(name, signal) {
  const screen = el("pre", { class: "log", tabindex: 0, role: "log", "aria-live": "off", "aria-label": "Output" });
  const problem = el("div");
  const follow = el("input", { type: "checkbox", checked: true, onchange: () => paint() });
  /** The last is not finished. */
  let lines = [""];
  let matches = (/** @type {string} */ _text) => true;
  let isDue = false;
  /** The service as it was when its output ended. */
  let endedAs = "";
  const describe = () => JSON.stringify([find(name)?.state, find(name)?.service?.restarts]);

  function paint() {
    const text = lines.filter(matches).join("\n");
    fill(screen, text || quiet(lines.join("") ? "Nothing matches." : "The service has written nothing."));
    if (follow.checked) screen.scrollTop = screen.scrollHeight;
  }

  /** @param {string} text */
  function append(text) {
    const fresh = (lines.pop() + text).split("\n").slice(-LINES);
    lines = [...lines, ...fresh.map((line) => line.slice(0, LONGEST_LINE))].slice(-LINES);
    if (isDue) return;
    isDue = true;
    setTimeout(() => {
      isDue = false;
      // The text holds still for whoever reads or selects a part of it.
      if (follow.checked && !getSelection()?.toString()) paint();
    }, PAINT_MS);
  }

  screen.addEventListener("scroll", () => {
    if (screen.scrollTop + screen.clientHeight < screen.scrollHeight - 40) follow.checked = false;
  });
  repeat(
    signal,
    RETRY_MS,
    async (visible) => {
      if (endedAs === describe()) return;
      const decoder = new TextDecoder();
      let isFirst = true;
      for await (const { data } of stream("Services/StreamLogs", { name, follow: true, tailLines: LINES }, visible)) {
        if (isFirst) lines = [""];
        isFirst = false;
        fill(problem);
        append(decoder.decode(bytesOf(data), { stream: true }));
      }
      endedAs = describe();
    },
    (error) => fill(problem, failure(error)),
  );
  paint();

  const finder = search("Filter lines", (test) => {
    matches = test;
    paint();
  });
  return [toolbar(finder, el("label", {}, follow, "Follow"), quiet(`The last ${count(LINES)} lines`)), problem, screen];
}
