// Makes sense of a VM's performance counters. What a VM does not publish is NaN.

import { sum } from "./format.js";

const GC = "sun.gc";
const AGES = `${GC}.generation.0.agetable.`;
const SPACES = [
  ["eden", "Eden", `${GC}.generation.0.space.0`],
  ["survivor", "Survivor 0", `${GC}.generation.0.space.1`],
  ["survivor", "Survivor 1", `${GC}.generation.0.space.2`],
  ["old", "Old", `${GC}.generation.1.space.0`],
  ["metaspace", "Metaspace", `${GC}.metaspace`],
];
/** @type {Record<string, string | undefined>} */
const POLICIES = {
  "Copy:MSC": "Serial",
  "ParScav:MSC": "Parallel",
  "ParNew:MSC": "ParNew",
  "ParNew:CMS": "CMS",
  GarbageFirst: "G1",
};
/** G1 gives a space that it does not use a few bytes. */
const LEAST_CAPACITY = 1024;

/** @param {string[]} prefixes @param {string[]} names */
const each = (prefixes, names) => prefixes.flatMap((prefix) => names.map((name) => `${prefix}.${name}`));

/** The counters that charts need. */
export const CHARTED = [
  ...each(
    SPACES.map((space) => space[2]),
    ["used", "capacity", "maxCapacity"],
  ),
  ...each(
    [0, 1].map((number) => `${GC}.generation.${number}`),
    ["maxCapacity"],
  ),
  ...each(
    [0, 1, 2].map((number) => `${GC}.collector.${number}`),
    ["name", "invocations", "time", "lastEntryTime", "lastExitTime"],
  ),
  ...each(["java.cls"], ["loadedClasses", "sharedLoadedClasses", "unloadedClasses", "sharedUnloadedClasses"]),
  ...each(["java.threads"], ["live", "daemon", "livePeak"]),
  ...each([`${GC}.policy`], ["name", "tenuringThreshold"]),
  `${GC}.lastCause`,
  "sun.ci.totalCompiles",
  "sun.os.hrt.frequency",
  "sun.rt.createVmBeginTime",
];
export const WITH_AGES = [...CHARTED, AGES];

/** @typedef {ReturnType<typeof read>} Reading */

/** @param {Sample} sample */
export function read(sample) {
  const counters = new Map(sample.counters.map((counter) => [counter.name, counter]));
  const number = (/** @type {string} */ name) => counters.get(name)?.number ?? NaN;
  const text = (/** @type {string} */ name) => counters.get(name)?.text ?? "";
  const collector =
    POLICIES[text(`${GC}.policy.name`)] ?? (text(`${GC}.collector.2.name`).startsWith("Z") ? "ZGC" : "");

  const spaces = SPACES.map(([kind, name, prefix]) => {
    const [used, capacity, max] = each([prefix], ["used", "capacity", "maxCapacity"]).map(number);
    return { kind, name, used, capacity: capacity < LEAST_CAPACITY ? 0 : capacity, max };
  }).filter((space) => space.max > 0);
  const heap = spaces.filter((space) => space.kind !== "metaspace");
  if (heap.length === 1) heap[0].name = "Heap";
  const [youngMax, oldMax] = [0, 1].map((index) => number(`${GC}.generation.${index}.maxCapacity`) || 0);

  const pauses = ["Young", collector === "CMS" ? "Old" : "Full", "Concurrent"].map((name, index) => {
    const part = (/** @type {string} */ part) => number(`${GC}.collector.${index}.${part}`);
    // A pause is counted when it begins, but its time is added when it ends.
    const count = part("invocations") - Number(part("lastEntryTime") > part("lastExitTime"));
    return { name, count, ms: (1000 * part("time")) / number("sun.os.hrt.frequency") };
  });
  const classes = (/** @type {string} */ kind) =>
    number(`java.cls.${kind.toLowerCase()}Classes`) + (number(`java.cls.shared${kind}Classes`) || 0);

  return {
    pid: sample.pid,
    time: sample.timeMs,
    uptimeMs: sample.timeMs - number("sun.rt.createVmBeginTime"),
    cpuMs: sample.cpuMs ?? NaN,
    collector,
    spaces,
    heapUsed: sum(heap.map((space) => space.used)),
    heapCommitted: sum(heap.map((space) => space.capacity)),
    // Either generation of these may grow to the whole heap.
    heapMax: collector === "G1" || collector === "ZGC" ? oldMax : youngMax + oldMax,
    pauses,
    pausedMs: sum(pauses.map((pause) => pause.ms || 0)),
    lastCause: text(`${GC}.lastCause`),
    /** Bytes, from the age of 1 on. */
    ages: sample.counters
      .filter(({ name }) => name.startsWith(`${AGES}bytes.`))
      .map(({ number }) => number ?? 0)
      .slice(1),
    tenuringThreshold: number(`${GC}.policy.tenuringThreshold`),
    threads: number("java.threads.live"),
    daemons: number("java.threads.daemon"),
    peakThreads: number("java.threads.livePeak"),
    classes: classes("Loaded") - classes("Unloaded"),
    unloadedClasses: classes("Unloaded"),
    compilations: number("sun.ci.totalCompiles"),
  };
}

/** @param {Reading} reading @param {string} kind @param {"used" | "capacity"} [quantity] */
export function inSpaces(reading, kind, quantity = "used") {
  // HotSpot leaves Metaspace at zero until its first collection.
  const spaces = reading.spaces.filter((space) => space.kind === kind && (kind !== "metaspace" || space.capacity > 0));
  return spaces.length ? sum(spaces.map((space) => space[quantity])) : NaN;
}

/**
 * The growth of a counter in each second.
 * @param {Reading} now @param {Reading | undefined} before @param {"cpuMs" | "pausedMs" | "compilations"} counter
 */
export const rate = (now, before, counter) =>
  before?.pid === now.pid ? (1000 * (now[counter] - before[counter])) / (now.time - before.time) : NaN;

/** As a percentage of the time between the readings. @param {Reading} now @param {Reading | undefined} before @param {"cpuMs" | "pausedMs"} counter */
export const load = (now, before, counter) => rate(now, before, counter) / 10;

const RECENT_MS = 10_000;

/** The same over the last ten seconds. @param {Reading[]} readings @param {"cpuMs" | "pausedMs"} counter */
export function recentLoad(readings, counter) {
  const now = readings.at(-1);
  if (!now) return NaN;
  const own = readings.filter((reading) => reading.pid === now.pid);
  return load(now, own.findLast((reading) => reading.time <= now.time - RECENT_MS) ?? own[0], counter);
}
