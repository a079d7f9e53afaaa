// The report of `jmap -leaks`.

import { call } from "../api.js";
import { el } from "../dom.js";
import { bytes, clock, count, percent } from "../format.js";
import { badge, card, empty, figures, loader, quiet, toolbar } from "../parts.js";
import { numbers, Table, texts } from "../table.js";

/** @type {import("../table.js").Column<HeapClass>[]} */
const CLASS_COLUMNS = [
  texts("Class", (row) => row.name, "code"),
  numbers("Instances", (row) => row.instances, count),
  numbers("Size", (row) => row.bytes, bytes),
  numbers("Retained", (row) => row.retainedBytes, bytes),
];

/** @type {import("../table.js").Column<HeapReport["duplicateStrings"][0]>[]} */
const STRING_COLUMNS = [
  texts("Text", (row) => JSON.stringify(row.text), "code"),
  numbers("Copies", (row) => row.copies, count),
  numbers("Wasted", (row) => row.wastedBytes, bytes),
];

/** @param {HeapClass[]} rows @param {number} columns */
const classTable = (rows, columns) => new Table(CLASS_COLUMNS.slice(0, columns), { none: "None." }).show(rows);

/** @param {Suspect} suspect @param {number} rank @param {number} reachable */
function suspectCard({ holder, description, retainedBytes, contents, path }, rank, reachable) {
  const steps = path.flatMap(({ via, className, skipped }) => [
    skipped > 0 && el("li", {}, quiet(`${count(skipped)} more objects`)),
    el("li", {}, quiet(via), el("code", {}, className)),
  ]);
  const size = badge(`${bytes(retainedBytes)} · ${percent((100 * retainedBytes) / reachable)} of the heap`, "warn");
  return card(
    `${rank}. ${holder}`,
    size,
    el("p", {}, description),
    el(
      "div",
      { class: "halves" },
      el("div", {}, el("h3", {}, "Path from a root"), el("ol", { class: "path" }, steps)),
      el("div", {}, el("h3", {}, "Mostly"), classTable(contents, 3)),
    ),
  );
}

/** @param {HeapReport} report */
const findings = (report) => [
  report.cut && el("p", { class: "notice" }, `The dump is partial: ${report.cut.problem}.`),
  figures([
    ["Objects", count(report.objects)],
    ["Their size", bytes(report.bytes)],
    ["Strongly reachable", bytes(report.reachableBytes)],
    ["Suspects", count(report.suspects.length)],
  ]),
  report.suspects.length === 0 && empty("No suspect", "Nothing retains a tenth of the reachable heap."),
  ...report.suspects.map((suspect, index) => suspectCard(suspect, index + 1, report.reachableBytes)),
  card("Largest classes", undefined, classTable(report.classes, 4)),
  card("Duplicate strings", undefined, new Table(STRING_COLUMNS, { none: "None." }).show(report.duplicateStrings)),
  card("Finalizer queue", undefined, classTable(report.finalizerQueue, 4)),
];

/** @param {string} vm @param {AbortSignal} signal */
export function leaks(vm, signal) {
  const advice =
    "The VM pauses for a dump of its live objects, which is analysed on its host. Only the findings travel.";
  const [place, note] = [el("div", {}, empty("Find what holds the memory", advice)), quiet()];
  const analyse = loader("Analyse the heap", place, "Dumping and analysing…", async () => {
    const report = await call("Attach/FindLeaks", { vm }, signal);
    note.textContent = `Analysed at ${clock(Date.now())}`;
    return findings(report);
  });
  return [toolbar(analyse, note), place];
}
