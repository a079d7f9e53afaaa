// The regions of vmd-java's G1 collector, in the order of their addresses.

import { bytesOf, call } from "../api.js";
import { el, fill, update } from "../dom.js";
import { bytes, count, cssShare } from "../format.js";
import { card, failure, quiet } from "../parts.js";
import { repeat } from "../repeat.js";

const POLL_MS = 3000;
const ROLES = ["eden", "survivor", "old", "humongous", "free", "uncommitted"];
/** Several times what any heap is divided into by default. */
const MOST_DRAWN = 8192;

/** @param {string} text What `GC.region_map` prints. */
function parse(text) {
  const size = Number(text.match(/^Region size: (\d+)/m)?.[1]);
  const total = Number(text.match(/^Regions: (\d+)/m)?.[1]);
  const regions = Array.from({ length: Math.min(total, MOST_DRAWN) }, () => ({ role: "uncommitted", used: 0 }));
  for (const [, index, role, used] of text.matchAll(/^ *(\d+) +(\w+) +(\d+)$/gm)) {
    if (Number(index) < regions.length && ROLES.includes(role)) regions[Number(index)] = { role, used: Number(used) };
  }
  return { size, total, regions };
}

/** @param {string} vm @param {AbortSignal} signal */
export function regionsCard(vm, signal) {
  const [place, note] = [el("div"), quiet()];
  repeat(
    signal,
    POLL_MS,
    async (visible) => {
      const { text } = await call("Attach/GetReport", { vm, kind: "KIND_REGION_MAP" }, visible);
      const { size, total, regions } = parse(new TextDecoder().decode(bytesOf(text)));
      const cells = regions.map(({ role, used }, index) =>
        el(
          "span",
          { class: role, title: `${index}: ${role}, ${bytes(used)}` },
          el("i", { style: { height: cssShare(used / size) } }),
        ),
      );
      const key = ROLES.map((role) =>
        el(
          "span",
          {},
          el("i", { class: role }),
          role,
          el("b", {}, count(regions.filter((region) => region.role === role).length)),
        ),
      );
      fill(
        note,
        `${regions.length < total ? `the first ${count(regions.length)} of ` : ""}${count(total)} regions of ${bytes(size)}`,
      );
      update(
        place,
        el("div", { class: total > 512 ? "regions many" : "regions", "aria-hidden": "true" }, cells),
        el("div", { class: "legend" }, key),
      );
    },
    (error) => update(place, failure(error)),
  );
  return card("Regions", note, place);
}
