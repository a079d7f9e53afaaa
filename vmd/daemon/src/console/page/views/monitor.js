// A VM's counters: the present, and charts of the history that the daemon keeps.

import { CallError, may, stream } from "../api.js";
import { chart } from "../chart.js";
import { CHARTED, inSpaces, load, rate, read, recentLoad, WITH_AGES } from "../counters.js";
import { el, fill, update } from "../dom.js";
import { bytes, clock, count, decimal, millis, percent, span, sum } from "../format.js";
import { engine, find } from "../inventory.js";
import { choice, empty, failure, figures, quiet, reason, toolbar, waiting } from "../parts.js";
import { repeat } from "../repeat.js";
import { regionsCard } from "./regions.js";
import { agesCard, spacesCard } from "./spaces.js";

/** @import {Reading} from "../counters.js" */
/** @import {Series} from "../chart.js" */

/** @type {[string, number][]} */
const RANGES = [
  ["5 min", 300_000],
  ["15 min", 900_000],
  ["1 hour", 3_600_000],
];
const HISTORY_POINTS = 300;
const LIVE_MS = 1000;
const RETRY_MS = 1000;
/** Shorter silences than this do not break a line. */
const GAP_MS = 30_000;
const SHORTEST_AXIS_MS = 30_000;
let rangeMs = RANGES[0][1];

/** @param {Reading} now @returns {Series[]} */
const pauseSeries = (now) =>
  now.pauses.map(({ name }, index) => ({
    name,
    colour: ["eden", "bad", "metaspace"][index],
    style: "dots",
    value({ pauses }, before) {
      const earlier = before?.pauses[index];
      const mean = earlier ? (pauses[index].ms - earlier.ms) / (pauses[index].count - earlier.count) : NaN;
      return mean > 0 ? mean : NaN;
    },
  }));

/** @param {AbortSignal} signal */
const youngChart = (signal) =>
  chart(
    "Young generation",
    bytes,
    [
      { name: "Eden", colour: "eden", style: "area", value: (now) => inSpaces(now, "eden") },
      { name: "Survivors", colour: "survivor", style: "area", value: (now) => inSpaces(now, "survivor") },
    ],
    signal,
  );

/** @param {Reading} now @param {AbortSignal} signal */
const charts = (now, signal) => [
  chart(
    "Heap",
    bytes,
    [
      { name: "Used", colour: "accent", style: "area", value: (now) => now.heapUsed },
      { name: "Old", colour: "old", value: (now) => (now.spaces.length > 2 ? inSpaces(now, "old") : NaN) },
      { name: "Committed", colour: "quiet", style: "dashed", value: (now) => now.heapCommitted },
    ],
    signal,
  ),
  chart("Mean pause", millis, pauseSeries(now), signal),
  chart(
    "CPU",
    percent,
    [
      { name: "Process", colour: "accent", style: "area", value: (now, before) => load(now, before, "cpuMs") },
      { name: "Paused to collect", colour: "bad", value: (now, before) => load(now, before, "pausedMs") },
    ],
    signal,
  ),
  ...(now.collector === "ZGC" ? [] : [youngChart(signal)]),
  chart(
    "Threads",
    count,
    [
      { name: "Live", colour: "accent", style: "area", value: (now) => now.threads },
      { name: "Daemon", colour: "quiet", style: "dashed", value: (now) => now.daemons },
    ],
    signal,
  ),
  chart(
    "Classes",
    count,
    [
      { name: "Loaded", colour: "metaspace", style: "area", value: (now) => now.classes },
      { name: "Unloaded", colour: "quiet", style: "dashed", value: (now) => now.unloadedClasses },
    ],
    signal,
  ),
  chart(
    "Metaspace",
    bytes,
    [
      { name: "Used", colour: "metaspace", style: "area", value: (now) => inSpaces(now, "metaspace") },
      { name: "Committed", colour: "quiet", style: "dashed", value: (now) => inSpaces(now, "metaspace", "capacity") },
    ],
    signal,
  ),
  chart(
    "Compilations",
    decimal,
    [
      {
        name: "Each second",
        colour: "survivor",
        style: "area",
        value: (now, before) => rate(now, before, "compilations"),
      },
    ],
    signal,
  ),
];

/** Splits readings where the VM changes or nothing was recorded. @param {Reading[]} readings */
function runs(readings) {
  /** @type {Reading[][]} */
  const all = [];
  readings.forEach((now, index) => {
    const before = readings[index - 1];
    if (before?.pid !== now.pid || now.time - before.time > GAP_MS) all.push([]);
    all[all.length - 1].push(now);
  });
  return all;
}

/** @param {Reading[]} readings @param {Reading} now */
const summary = (readings, now) =>
  figures([
    ["Heap", bytes(now.heapUsed), `of ${bytes(now.heapMax)}`],
    ["CPU", percent(recentLoad(readings, "cpuMs")), "100% is one core"],
    [
      "Paused",
      percent(recentLoad(readings, "pausedMs")),
      `${count(sum(now.pauses.map((pause) => pause.count || 0)))} pauses, ${millis(now.pausedMs)}`,
    ],
    ["Threads", count(now.threads), `at most ${count(now.peakThreads)}`],
    ["Classes", count(now.classes), `${count(now.compilations)} compilations`],
    ["Uptime", span(now.uptimeMs), `since ${clock(now.time - now.uptimeMs)}`],
  ]);

/** Returns a function that shows readings in `place`. @param {string} vm @param {HTMLElement} place @param {Reading} first @param {AbortSignal} signal */
function dashboard(vm, place, first, signal) {
  const [top, spaces, ages, plots] = [el("div"), spacesCard(), agesCard(), charts(first, signal)];
  const entry = find(vm);
  const hasRegions =
    first.collector === "G1" && entry?.vm && engine(entry).startsWith("vmd") && may("Attach/GetReport");
  fill(
    place,
    top,
    el("div", { class: "memory" }, spaces.element, ages.element),
    hasRegions && regionsCard(vm, signal),
    el(
      "div",
      { class: "charts" },
      plots.map((plot) => plot.element),
    ),
  );
  return (/** @type {Reading[]} */ readings) => {
    const now = readings[readings.length - 1];
    update(top, summary(readings, now));
    spaces.show(now);
    ages.show(now);
    const parts = runs(readings);
    plots.forEach((plot) => plot.show(parts, Math.min(readings[0].time, now.time - SHORTEST_AXIS_MS), now.time));
  };
}

/** @param {string} vm @param {HTMLElement} place @param {HTMLElement} note @param {AbortSignal} signal */
function follow(vm, place, note, signal) {
  /** @type {((readings: Reading[]) => void) | undefined} */
  let show;
  let isFinal = false;
  /** @type {Reading[]} */
  let readings = [];

  /** @param {Sample} sample */
  function add(sample) {
    // Rates over a moment would be noise, so a sample that comes too soon replaces the one before it.
    const kept = readings.filter(({ time }) => time > sample.timeMs - rangeMs && time < sample.timeMs - LIVE_MS / 2);
    readings = [...kept, read(sample)];
  }
  function render() {
    if (readings.length === 0) return;
    show ??= dashboard(vm, place, readings[readings.length - 1], signal);
    show(readings);
    update(note, `${isFinal ? "Not running. Last seen" : "Updated"} at ${clock(readings[readings.length - 1].time)}`);
  }

  repeat(
    signal,
    RETRY_MS,
    async (visible) => {
      if (isFinal && !find(vm)?.vm) return;
      isFinal = !find(vm)?.vm;
      readings = [];
      const past = {
        vm,
        names: isFinal ? WITH_AGES : CHARTED,
        sinceMs: rangeMs,
        intervalMs: rangeMs / HISTORY_POINTS,
        count: 1,
      };
      for await (const sample of stream("Attach/StreamCounters", past, visible)) add(sample);
      if (isFinal) return render();
      for await (const sample of stream(
        "Attach/StreamCounters",
        { vm, names: WITH_AGES, intervalMs: LIVE_MS },
        visible,
      )) {
        add(sample);
        render();
      }
    },
    (error) => {
      const isAnswer = error instanceof CallError && error.code !== "Disconnected";
      isFinal &&= isAnswer;
      if (!show) update(place, isAnswer ? empty("No counters in this time", reason(error)) : failure(error));
      else if (isAnswer) update(note, reason(error));
    },
  );
}

/** @param {string} vm @param {AbortSignal} signal */
export function monitor(vm, signal) {
  const [place, note] = [el("div"), quiet()];
  let changed = new AbortController();
  /** @param {number} chosen */
  function start(chosen) {
    rangeMs = chosen;
    changed.abort();
    changed = new AbortController();
    fill(place, waiting("Reading the history…"));
    follow(vm, place, note, AbortSignal.any([signal, changed.signal]));
  }
  start(rangeMs);
  return [toolbar(choice("Time range", RANGES, rangeMs, start), note), place];
}
