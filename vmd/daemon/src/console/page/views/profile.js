// Records a profile, and shows it as a flame graph and a list of methods.

import { call } from "../api.js";
import { el } from "../dom.js";
import { flameGraph } from "../flame.js";
import { bytes, clock, millis, percent, sum } from "../format.js";
import { card, choice, empty, loader, meter, quiet, search, toolbar } from "../parts.js";
import { numbers, Table, texts } from "../table.js";

/** @typedef {{name: string, own: number, total: number}} Method */

/** @param {Profile} profile */
function methods({ frames, stacks }) {
  /** @type {Map<string, Method>} */
  const all = new Map(frames.map(({ name }) => [name, { name, own: 0, total: 0 }]));
  for (const stack of stacks) {
    const members = stack.frames.map((index) => /** @type {Method} */ (all.get(frames[index].name)));
    new Set(members).forEach((method) => (method.total += stack.weight));
    if (members.length > 0) members[members.length - 1].own += stack.weight;
  }
  return [...all.values()];
}

/** @param {Profile} profile */
function findings(profile) {
  const total = sum(profile.stacks.map((stack) => stack.weight));
  const warnings = profile.warnings.map((warning) => el("p", { class: "notice" }, warning));
  if (total === 0) return [...warnings, empty("No samples", "The VM was idle.")];
  const amount = (/** @type {number} */ weight) =>
    profile.event === "EVENT_ALLOC" ? bytes(weight) : millis((1000 * weight) / profile.frequencyHz);
  const share = (/** @type {number} */ weight) => [percent((100 * weight) / total), meter(weight / total, "inline")];
  /** @type {Table<Method>} */
  const table = new Table(
    [
      texts("Frame", (row) => row.name, "code"),
      numbers("Itself", (row) => row.own, share),
      numbers("With what it calls", (row) => row.total, share),
    ],
    { none: "None.", sort: "Itself" },
  );
  const flame = flameGraph(profile, amount);
  const finder = search("Find a frame", (matches) => {
    flame.mark(matches);
    table.keep((row) => matches(row.name));
  });
  return [
    ...warnings,
    card("Flame graph", finder, flame.element),
    card("Frames", undefined, table.show(methods(profile))),
  ];
}

/** @param {string} vm @param {AbortSignal} signal */
export function profile(vm, signal) {
  const advice = "The VM is sampled while it runs. Only vmd-java can sample allocations.";
  const [place, note] = [el("div", {}, empty("See where the time or the memory goes", advice)), quiet()];
  const request = { vm, event: "EVENT_CPU", durationMs: 10_000 };
  const record = loader("Record", place, "Recording…", async () => {
    const recorded = await call("Attach/RecordProfile", request, signal);
    note.textContent = `Recorded at ${clock(Date.now())}`;
    return findings(recorded);
  });
  return [
    toolbar(
      record,
      choice(
        "What to sample",
        [
          ["CPU", "EVENT_CPU"],
          ["Allocations", "EVENT_ALLOC"],
        ],
        request.event,
        (event) => (request.event = event),
      ),
      choice(
        "For how long",
        [
          ["2 s", 2000],
          ["10 s", 10_000],
          ["1 min", 60_000],
        ],
        request.durationMs,
        (ms) => (request.durationMs = ms),
      ),
      note,
    ),
    place,
  ];
}
