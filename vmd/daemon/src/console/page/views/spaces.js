// How full each space is, and how old the survivors are.

import { el, fill, update } from "../dom.js";
import { bytes, cssShare, percent } from "../format.js";
import { card, empty, quiet } from "../parts.js";

/** @import {Reading} from "../counters.js" */

/** @param {Reading["spaces"][0]} space */
function tank({ kind, name }) {
  const [level, share, amount, room] = [el("div"), el("span"), el("span"), el("small")];
  const glass = el("div", { class: "glass", role: "meter", "aria-label": name }, level, share);
  return {
    element: el("div", { class: `tank ${kind}` }, glass, el("b", {}, name), amount, room),
    /** @param {Reading["spaces"][0]} space */
    show({ used, capacity }) {
      level.style.height = cssShare(capacity && used / capacity);
      glass.ariaValueNow = String(Math.round(capacity && (100 * used) / capacity));
      update(share, capacity > 0 && percent((100 * used) / capacity));
      update(amount, capacity > 0 ? bytes(used) : "–");
      update(room, capacity > 0 ? `of ${bytes(capacity)}` : kind === "metaspace" ? "not reported yet" : "unused");
    },
  };
}

export function spacesCard() {
  const [place, note] = [el("div", { class: "tanks" }), quiet()];
  /** @type {ReturnType<typeof tank>[]} */
  let tanks = [];
  return {
    element: card("Spaces", note, place),
    /** @param {Reading} now */
    show({ spaces, collector, lastCause }) {
      // They are kept, so that their levels glide.
      if (tanks.length !== spaces.length)
        fill(
          place,
          (tanks = spaces.map(tank)).map((one) => one.element),
        );
      tanks.forEach((one, index) => one.show(spaces[index]));
      update(
        note,
        [collector, lastCause && lastCause !== "No GC" && `last cause: ${lastCause}`].filter(Boolean).join(" · "),
      );
    },
  };
}

export function agesCard() {
  const [place, note] = [el("div"), quiet()];
  return {
    element: card("Ages of survivors", note, place),
    /** @param {Reading} now */
    show({ ages, tenuringThreshold }) {
      const most = Math.max(0, ...ages);
      update(note, most > 0 && `promoted after age ${tenuringThreshold} · tallest ${bytes(most)}`);
      if (ages.length === 0) return update(place, empty("No ages", "This collector keeps no table of them."));
      if (most === 0) return update(place, empty("No survivors", "Ages appear after a young collection."));
      const bars = ages.map((size, index) => {
        const label = `Age ${index + 1}: ${bytes(size)}`;
        return el(
          "li",
          { title: label, "aria-label": label, class: index + 1 >= tenuringThreshold && "leaving" },
          el("div", {}, el("div", { style: { height: cssShare(size / most) } })),
          String(index + 1),
        );
      });
      update(place, el("ol", { class: "ages" }, bars));
    },
  };
}
