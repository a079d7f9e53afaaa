// Every thread with its state, CPU and stack. Deadlocks come first.

import { call } from "../api.js";
import { el } from "../dom.js";
import { clock, count, millis, percent } from "../format.js";
import { badge, card, choice, loader, meter, quiet, search, toolbar } from "../parts.js";
import { numbers, Table, texts } from "../table.js";

/** @type {Record<string, "good" | "bad" | undefined>} */
const TONES = { runnable: "good", blocked: "bad" };

/** @param {BusyThread} busy */
const state = ({ thread }) => thread.state.toLowerCase().replace("_", " ") || "internal";

/** @param {BusyThread} busy */
const stack = ({ thread }) => el("pre", { class: "trace" }, thread.text.trim());

/** @type {import("../table.js").Column<BusyThread>[]} */
const COLUMNS = [
  texts("Thread", ({ thread }) => thread.name),
  { ...texts("State", state, "tight"), cell: (busy) => badge(state(busy), TONES[state(busy)] ?? "plain") },
  texts(
    "In",
    ({
      thread: {
        frames: [top],
      },
    }) => (top ? `${top.className}.${top.method}` : ""),
    "code",
  ),
  numbers(
    "CPU now",
    (busy) => busy.cpuPercent,
    (share) => [percent(share), meter(share / 100, "inline")],
  ),
  numbers("CPU in all", ({ thread }) => thread.cpuMs ?? NaN, millis),
  numbers("Host id", (busy) => busy.hostThreadId, String),
];

/** @param {Deadlock} deadlock @param {BusyThread[]} all */
function deadlockCard({ threadNames }, all) {
  const involved = all.filter(({ thread }) => threadNames.includes(thread.name) && thread.state !== "RUNNABLE");
  const cycle = [...threadNames, threadNames[0]].flatMap((name, index) => [
    index > 0 && " waits for ",
    el("b", {}, name),
  ]);
  const made = card("Deadlock", undefined, el("p", {}, cycle), involved.map(stack));
  made.className = "alarm";
  return made;
}

/** @param {string} vm @param {AbortSignal} signal */
export function threads(vm, signal) {
  const [place, note] = [el("div"), quiet()];
  const table = new Table(COLUMNS, {
    none: "No threads.",
    sort: "CPU now",
    key: (busy) => busy.hostThreadId,
    detail: stack,
  });
  let wanted = "";
  let matches = (/** @type {string} */ _text) => true;
  const filter = () => table.keep((busy) => (!wanted || state(busy) === wanted) && matches(busy.thread.text));

  const take = loader("Refresh", place, "Measuring the threads…", async () => {
    const { threads, deadlocks } = await call("Attach/GetBusyThreads", { vm }, signal);
    const groups = [...Map.groupBy(threads, state)].sort(([a], [b]) => a.localeCompare(b));
    if (!groups.some(([name]) => name === wanted)) wanted = "";
    /** @type {[string, string][]} */
    const options = groups.map(([name, members]) => [`${name} ${count(members.length)}`, name]);
    const states = choice("State", [[`all ${count(threads.length)}`, ""], ...options], wanted, (chosen) => {
      wanted = chosen;
      filter();
    });
    note.textContent = `Taken at ${clock(Date.now())}`;
    return [
      ...deadlocks.map((deadlock) => deadlockCard(deadlock, threads)),
      card("Threads", states, table.show(threads)),
    ];
  });
  take.click();
  const finder = search("Filter by name or frame", (test) => {
    matches = test;
    filter();
  });
  return [toolbar(take, finder, note), place];
}
