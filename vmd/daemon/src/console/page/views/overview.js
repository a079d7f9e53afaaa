// All VMs at a glance.

import { stream } from "../api.js";
import { CHARTED, read, recentLoad } from "../counters.js";
import { el, svg, update } from "../dom.js";
import { bytes, count, percent, span, sum } from "../format.js";
import { engine, inventory, link, stateBadge, watch } from "../inventory.js";
import { card, empty, figures, meter, quiet, search } from "../parts.js";
import { repeat } from "../repeat.js";
import { numbers, Table, texts } from "../table.js";
import { eventsCard } from "./events.js";

/** @import {Reading} from "../counters.js" */
/** @typedef {import("../inventory.js").Entry & {readings: Reading[], now?: Reading}} Row */

const TREND_MS = 300_000;
const TREND_STEP_MS = 3000;
const POLL_MS = 2000;
const NEARLY_FULL = 0.9;

/** @param {Row} row */
function trend({ readings, now }) {
  if (!now || readings.length < 2) return undefined;
  const [start, top] = [readings[0].time, Math.max(1, ...readings.map((reading) => reading.heapUsed))];
  const points = readings
    .map(({ time, heapUsed }) => `${(120 * (time - start)) / (now.time - start)},${27 - (25 * heapUsed) / top}`)
    .join(" ");
  return svg(
    "svg",
    { class: "trend", viewBox: "0 0 120 28", "aria-hidden": "true" },
    svg("polygon", { points: `0,28 ${points} 120,28` }),
    svg("polyline", { points }),
  );
}

/** @param {Row} row */
function heap({ now, vm }) {
  if (!now) return quiet(vm && !vm.hasCounters ? "no counters" : "–");
  const share = now.heapUsed / now.heapMax;
  return [
    el("div", {}, bytes(now.heapUsed), quiet(` of ${bytes(now.heapMax)}`)),
    meter(share, share > NEARLY_FULL ? "bad" : ""),
  ];
}

/** @param {Row} row */
const name = ({ id, name, vm }) => [
  el("a", { href: link(id) }, el("b", {}, name)),
  el("small", {}, vm && `${vm.main} · pid ${vm.pid}`),
];

/** @type {import("../table.js").Column<Row>[]} */
const COLUMNS = [
  { ...texts("Name", (row) => row.name), cell: name },
  {
    ...texts("State", (row) => row.state, "tight"),
    cell: (row) => [stateBadge(row), el("small", {}, row.service?.restarts ? `restarts: ${row.service.restarts}` : "")],
  },
  { ...texts("Engine", engine, "tight"), cell: (row) => [engine(row), el("small", {}, row.now?.collector)] },
  { title: "Heap", style: "tight", order: (row) => row.now?.heapUsed ?? NaN, cell: heap },
  { title: "Last 5 minutes", style: "tight", cell: trend },
  numbers("CPU", (row) => recentLoad(row.readings, "cpuMs"), percent),
  numbers("Paused", (row) => recentLoad(row.readings, "pausedMs"), percent),
  numbers("Threads", (row) => row.now?.threads ?? NaN, count),
  numbers("Uptime", (row) => row.now?.uptimeMs ?? NaN, span),
];

/** @param {Row[]} rows */
function totals(rows) {
  const total = (/** @type {(row: Row) => number | undefined} */ value) => sum(rows.map((row) => value(row) || 0));
  const failing = rows.filter((row) => row.state === "failed" || row.state === "waiting").map((row) => row.name);
  return figures([
    [
      "Running",
      count(rows.filter((row) => row.vm).length),
      `${count(rows.filter((row) => row.vm?.service).length)} of them hosted`,
    ],
    [
      "Failing",
      el("span", { class: failing.length > 0 && "alarming" }, count(failing.length)),
      failing.join(", ") || "no failed services",
    ],
    [
      "Heap in use",
      bytes(total((row) => row.now?.heapUsed)),
      `${bytes(total((row) => row.now?.heapCommitted))} committed`,
    ],
    ["CPU", percent(total((row) => recentLoad(row.readings, "cpuMs"))), "100% is one core"],
    ["Threads", count(total((row) => row.now?.threads)), "in all VMs"],
  ]);
}

/** Adds what has been recorded since the last of `readings`, and the present. @param {Vm} vm @param {Reading[]} readings @param {AbortSignal} signal */
async function extend(vm, readings, signal) {
  const last = readings.at(-1)?.time ?? 0;
  const sinceMs = Date.now() - last > 5 * POLL_MS ? TREND_MS : 0;
  const request = { vm: String(vm.pid), names: CHARTED, intervalMs: TREND_STEP_MS, count: 1, sinceMs };
  const fresh = [];
  for await (const sample of stream("Attach/StreamCounters", request, signal)) fresh.push(read(sample));
  const all = sinceMs ? fresh : [...readings, ...fresh];
  return all.filter((reading) => reading.time > all[all.length - 1].time - TREND_MS);
}

/** @param {AbortSignal} signal */
export function overview(signal) {
  document.title = "All VMs · vmd";
  /** @type {Map<number | undefined, Reading[]>} */
  let byPid = new Map();
  const summary = el("div");
  const none = empty(
    "No JVM is running",
    "Host one with ",
    el("code", {}, "vmd start NAME -- -jar app.jar"),
    ". Any other that starts on this host appears here too.",
  );
  const table = new Table(COLUMNS, { none, key: (row) => row.id });

  function render() {
    const rows = inventory.entries.map((entry) => {
      const readings = byPid.get(entry.vm?.pid) ?? [];
      return { ...entry, readings, now: readings.at(-1) };
    });
    update(summary, totals(rows));
    table.show(rows);
  }
  watch(signal, render);
  repeat(
    signal,
    POLL_MS,
    async (visible) => {
      const next = new Map();
      const vms = inventory.entries.flatMap(({ vm }) => (vm?.hasCounters ? [vm] : []));
      await Promise.all(
        vms.map(async (vm) => {
          const known = byPid.get(vm.pid) ?? [];
          // A VM that has just ended leaves the list at the next reading.
          next.set(vm.pid, await extend(vm, known, visible).catch(() => known));
        }),
      );
      byPid = next;
      render();
    },
    reportError,
  );

  const filter = search("Filter VMs", (matches) =>
    table.keep((row) => matches(`${row.name} ${row.vm?.main ?? ""} ${row.vm?.pid ?? ""}`)),
  );
  return [el("h1", {}, "All VMs"), summary, card("Virtual machines", filter, table.element), eventsCard("", signal)];
}
