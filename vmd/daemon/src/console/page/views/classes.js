// The heap's objects by class, and how they have grown since the first count.

import { call } from "../api.js";
import { el } from "../dom.js";
import { bytes, className, clock, count, signed, sum } from "../format.js";
import { find } from "../inventory.js";
import { card, empty, figures, loader, meter, quiet, search, toolbar } from "../parts.js";
import { numbers, Table, texts } from "../table.js";

/** @typedef {Map<string, {instances: number, bytes: number}>} Counts */
/** @typedef {{name: string, instances: number, bytes: number, share: number, moreInstances: number, moreBytes: number}} Row */

const NOTHING = { instances: 0, bytes: 0 };

/** @param {import("../format.js").Format} format */
const growth = (format) => (/** @type {number} */ change) =>
  el("span", { class: change > 0 ? "grown" : "quiet" }, signed(change, format));

/** @type {import("../table.js").Column<Row>[]} */
const COLUMNS = [
  texts("Class", (row) => row.name, "code"),
  numbers("Instances", (row) => row.instances, count),
  numbers("Size", (row) => row.bytes, bytes),
  { title: "Share", style: "tight", cell: (row) => meter(row.share) },
  numbers("Instances added", (row) => row.moreInstances, growth(count)),
  numbers("Growth", (row) => row.moreBytes, growth(bytes)),
];

/** Classes of one name in several loaders count as one. @param {HistogramRow[]} rows @returns {Counts} */
function byName(rows) {
  const counts = new Map();
  for (const row of rows) {
    const name = className(row.className);
    const { instances, bytes } = counts.get(name) ?? NOTHING;
    counts.set(name, { instances: instances + row.instances, bytes: bytes + row.bytes });
  }
  return counts;
}

/** @param {Counts} counts @param {Counts} baseline @returns {Row[]} */
function compare(counts, baseline) {
  const total = sum([...counts.values()].map((row) => row.bytes));
  return [...new Set([...counts.keys(), ...baseline.keys()])].map((name) => {
    const [now, before] = [counts.get(name) ?? NOTHING, baseline.get(name) ?? NOTHING];
    return {
      name,
      ...now,
      share: now.bytes / total,
      moreInstances: now.instances - before.instances,
      moreBytes: now.bytes - before.bytes,
    };
  });
}

/** @param {string} vm @param {AbortSignal} signal */
export function classes(vm, signal) {
  const advice = "The VM pauses while it counts. Count again later to see which classes grow.";
  const place = el("div", {}, empty("Nothing counted yet", advice));
  const live = el("input", { type: "checkbox", checked: true });
  const table = new Table(COLUMNS, { none: "No objects.", sort: "Size", key: (row) => row.name });
  /** @type {{counts: Counts, time: number, kind: string} | undefined} */
  let baseline;

  const take = loader("Count objects", place, "Counting…", async () => {
    const kind = `${find(vm)?.vm?.pid} ${live.checked}`;
    const counts = byName((await call("Attach/GetHistogram", { vm, live: live.checked }, signal)).rows);
    // Counts of another VM, or with and without garbage, do not compare.
    if (baseline?.kind !== kind) baseline = { counts, time: Date.now(), kind };
    const rows = compare(counts, baseline.counts);
    const total = (/** @type {"instances" | "bytes" | "moreBytes"} */ key) => sum(rows.map((row) => row[key]));
    const isFirst = baseline.counts === counts;
    return [
      figures([
        ["Objects", count(total("instances"))],
        ["Their size", bytes(total("bytes"))],
        ["Classes", count(counts.size)],
        [
          isFirst ? "Growth, from the next count" : `Growth since ${clock(baseline.time)}`,
          isFirst ? "–" : signed(total("moreBytes"), bytes) || "none",
        ],
      ]),
      card("Histogram", quiet(`Counted at ${clock(Date.now())}`), table.show(rows)),
    ];
  });
  const filter = search("Filter classes", (matches) => table.keep((row) => matches(row.name)));
  return [toolbar(take, filter, el("label", {}, live, "Collect garbage first")), place];
}
