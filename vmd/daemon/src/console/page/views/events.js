// What has happened to services, and the dumps that their VMs left.

import { call, download, may, stream } from "../api.js";
import { el, fill } from "../dom.js";
import { bytes, cause, moment, words } from "../format.js";
import { link } from "../inventory.js";
import { badge, button, card, failure, quiet } from "../parts.js";
import { repeat } from "../repeat.js";
import { numbers, Table, texts } from "../table.js";

const RETRY_MS = 2000;
const SHOWN = 50;

/** @param {ServiceEvent} event */
function tone({ kind, exit }) {
  if (kind === "KIND_STARTED" || kind === "KIND_RESTARTED") return "good";
  return kind !== "KIND_EXITED" ? "bad" : exit?.code === 0 ? "plain" : "warn";
}

/** @type {import("../table.js").Column<ServiceEvent>[]} */
const EVENT_COLUMNS = [
  { title: "Time", style: "tight", cell: (event) => moment(event.time) },
  { title: "Service", style: "tight", cell: ({ service }) => el("a", { href: link(service, "events") }, service) },
  { title: "Event", style: "tight", cell: (event) => badge(words(event.kind), tone(event)) },
  {
    title: "Detail",
    cell: ({ pid, exit, detail }) => [pid && `pid ${pid}`, exit && cause(exit), detail].filter(Boolean).join(" · "),
  },
];

/** @param {string} name A service's, or empty for all. @param {AbortSignal} signal @param {() => void} [onChange] */
export function eventsCard(name, signal, onChange) {
  const table = new Table(EVENT_COLUMNS, {
    none: "Nothing has happened in the last day.",
    key: (event) => JSON.stringify(event),
  });
  table.show([]);
  repeat(
    signal,
    RETRY_MS,
    async (visible) => {
      /** @type {ServiceEvent[]} */
      let events = [];
      let frame = 0;
      for await (const event of stream("Services/StreamEvents", { name, since: "86400s" }, visible)) {
        events = [event, ...events.slice(0, SHOWN - 1)];
        cancelAnimationFrame(frame);
        frame = requestAnimationFrame(() => {
          table.show(events);
          onChange?.();
        });
      }
      // The frame's banner tells of a lost daemon.
    },
    () => {},
  );
  return card("Events", quiet(`the latest ${SHOWN} of the last day`), table.element);
}

/** @type {import("../table.js").Column<KeptDump>[]} */
const DUMP_COLUMNS = [
  texts("Name", (dump) => dump.name),
  texts("Kind", (dump) => words(dump.kind), "tight"),
  numbers("Size", (dump) => dump.sizeBytes, bytes),
  { title: "Written", style: "tight", cell: (dump) => moment(dump.writeTime) },
  { title: "File", style: "tight", cell: ({ service, name }) => button("Download", () => download({ service, name })) },
];

/** @param {string} service @param {AbortSignal} signal */
export function events(service, signal) {
  if (!may("Services/ListKeptDumps")) return eventsCard(service, signal);
  const place = el("div");
  const table = new Table(DUMP_COLUMNS, { none: "No VM of this service has run out of memory or crashed." });
  const list = () =>
    call("Services/ListKeptDumps", { service }, signal).then(
      ({ dumps }) => fill(place, table.show(dumps)),
      (error) => fill(place, failure(error)),
    );
  list();
  return [card("Kept dumps", undefined, place), eventsCard(service, signal, list)];
}
