// A flame graph with its root on top. A click or Enter zooms, and the arrow keys walk it.

import { el, fill } from "./dom.js";
import { cssShare, percent, words } from "./format.js";

/**
 * @typedef {object} Box
 * @property {string} name
 * @property {Map<string, number>} kinds The weight of each way that the method ran.
 * @property {number} weight
 * @property {Map<string, Box>} callees
 * @property {Box} [caller]
 */

const ROW_PX = 20;
/** Narrower frames appear on zooming in. */
const NARROWEST = 0.002;

/** @param {string} name @param {Box} [caller] @returns {Box} */
const newBox = (name, caller) => ({ name, kinds: new Map(), weight: 0, callees: new Map(), caller });

/** @param {Profile} profile */
function merge({ frames, stacks }) {
  const root = newBox("all");
  for (const { frames: indexes, weight } of stacks) {
    let box = root;
    root.weight += weight;
    for (const index of indexes) {
      const { name, kind } = frames[index];
      const callee = box.callees.get(name) ?? newBox(name, box);
      box.callees.set(name, callee);
      callee.weight += weight;
      callee.kinds.set(kind, (callee.kinds.get(kind) ?? 0) + weight);
      box = callee;
    }
  }
  return root;
}

/** @param {Box} [box] */
const callees = (box) => [...(box?.callees.values() ?? [])].sort((a, b) => b.weight - a.weight);

/** @param {Box} box */
const mainKind = (box) => words([...box.kinds].sort((a, b) => b[1] - a[1])[0]?.[0] ?? "");

/** @param {Box} box @param {string} key */
function neighbour(box, key) {
  const siblings = callees(box.caller);
  const at = siblings.indexOf(box);
  return { ArrowUp: box.caller, ArrowDown: callees(box)[0], ArrowLeft: siblings[at - 1], ArrowRight: siblings[at + 1] }[
    key
  ];
}

/** @param {Profile} profile @param {(weight: number) => string} amount */
export function flameGraph(profile, amount) {
  const root = merge(profile);
  const [canvas, caption] = [el("div", { class: "flame" }), el("p", { class: "caption" })];
  /** @type {Map<Box, HTMLElement>} */
  const drawn = new Map();
  let matches = (/** @type {string} */ _name) => true;

  /** @param {Box} box */
  const describe = (box) =>
    [box.name, mainKind(box), amount(box.weight), percent((100 * box.weight) / root.weight)]
      .filter(Boolean)
      .join(" · ");

  /** @param {Box} box @param {number} depth @param {number} left @param {number} width */
  function draw(box, depth, left, width) {
    const tell = () => fill(caption, describe(box));
    const made = el(
      "button",
      {
        class: mainKind(box),
        tabindex: -1,
        "aria-label": describe(box),
        style: { top: `${depth * ROW_PX}px`, left: cssShare(left), width: cssShare(width) },
        onclick: () => zoom(box).focus(),
        onfocus: tell,
        onpointerenter: tell,
        onkeydown: (/** @type {KeyboardEvent} */ event) => {
          const next = neighbour(box, event.key);
          if (event.key.startsWith("Arrow")) event.preventDefault();
          if (next) drawn.get(next)?.focus();
        },
      },
      box.name.replace(/^(?:[a-z]\w*\.)+(?=[A-Z])/, ""),
    );
    drawn.set(box, made);
    return made;
  }

  /** @param {Box} chosen */
  function zoom(chosen) {
    drawn.clear();
    const above = [];
    for (let box = chosen.caller; box; box = box.caller) above.unshift(box);
    above.forEach((box, depth) => draw(box, depth, 0, 1));
    let deepest = 0;
    const queue = [{ box: chosen, depth: above.length, left: 0 }];
    for (let { box, depth, left } of queue) {
      draw(box, (deepest = depth), left, box.weight / chosen.weight);
      for (const callee of callees(box).filter(({ weight }) => weight >= NARROWEST * chosen.weight)) {
        queue.push({ box: callee, depth: depth + 1, left });
        left += callee.weight / chosen.weight;
      }
    }
    canvas.style.height = `${(deepest + 1) * ROW_PX}px`;
    canvas.replaceChildren();
    drawn.forEach((made) => canvas.append(made));
    mark(matches);
    fill(caption, describe(chosen));
    const entrance = /** @type {HTMLElement} */ (drawn.get(chosen));
    entrance.tabIndex = 0;
    return entrance;
  }

  /** @param {(name: string) => boolean} test */
  function mark(test) {
    matches = test;
    drawn.forEach((made, box) => made.classList.toggle("faded", !matches(box.name)));
  }

  zoom(root);
  const kinds = [...new Set(profile.frames.map((frame) => words(frame.kind)))].sort();
  const legend = el(
    "div",
    { class: "legend flame-key" },
    kinds.map((kind) => el("span", {}, el("i", { class: kind }), kind)),
  );
  return { element: el("div", {}, caption, el("div", { class: "flame-window" }, canvas), legend), mark };
}
