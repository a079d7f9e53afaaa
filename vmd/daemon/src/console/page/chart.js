// A chart of readings over time. Its legend shows the values under the pointer, or else the latest.

import { el, update } from "./dom.js";
import * as format from "./format.js";
import { card, quiet } from "./parts.js";
import { colour, themes } from "./theme.js";

/** @import {Reading} from "./counters.js" */

/**
 * @typedef {object} Series
 * @property {string} name
 * @property {string} colour
 * @property {(now: Reading, before?: Reading) => number} value
 * @property {"area" | "dashed" | "dots"} [style]
 */

const HEIGHT = 170;
const BINARY_STEPS = Array.from({ length: 45 }, (_, power) => 2 ** power);
const WHOLE_STEPS = [0, 1, 2, 3, 4, 5, 6, 7].flatMap((power) => [1, 2, 5].map((digit) => digit * 10 ** power));

/** @type {import("uplot").Scale} */
const FROM_ZERO = { range: (_plot, _least, most) => [0, most > 0 ? 1.1 * most : 1] };
/** One long pause would flatten all the others on a linear scale. @type {import("uplot").Scale} */
const POWERS_OF_TEN = {
  distr: 3,
  range: (_plot, least, most) =>
    least > 0 ? [10 ** Math.floor(Math.log10(least)), 10 ** Math.floor(Math.log10(most) + 1)] : [1, 100],
};

/** @param {number} least @param {number} most */
const decades = (least, most) =>
  Array.from({ length: Math.round(Math.log10(most / least)) + 1 }, (_, power) => least * 10 ** power);

/** @param {Series} series @returns {import("uplot").Series} */
function plotted({ colour: name, style }) {
  const stroke = () => colour(name);
  if (style === "dots") return { stroke, paths: () => null, points: { show: true, size: 5, width: 0, fill: stroke } };
  const fill = style === "area" ? () => colour(name, 0.16) : undefined;
  return { stroke, fill, width: 1.5, dash: style === "dashed" ? [5, 4] : undefined, points: { show: false } };
}

/** @param {format.Format} unit @returns {import("uplot").Axis[]} */
function axes(unit) {
  const common = {
    stroke: () => colour("quiet"),
    font: `11px ${getComputedStyle(document.body).fontFamily}`,
    grid: { stroke: () => colour("line", 0.7), width: 1 },
    ticks: { show: false },
  };
  const time = (/** @type {number} */ seconds, /** @type {number} */ step) =>
    format.clock(1000 * seconds).slice(0, step < 60 ? 8 : 5);
  const incrs = unit === format.bytes ? BINARY_STEPS : unit === format.count ? WHOLE_STEPS : undefined;
  return [
    {
      ...common,
      size: 24,
      space: 80,
      values: (_plot, ticks, _axis, _space, step) => ticks.map((tick) => time(tick, step)),
    },
    {
      ...common,
      size: 58,
      space: 28,
      ...(incrs && { incrs }),
      ...(unit === format.millis && {
        splits: (_plot, _axis, least, most) => decades(least, most),
        filter: (_plot, ticks) => ticks,
      }),
      values: (_plot, ticks) => ticks.map((tick) => unit(tick)),
    },
  ];
}

/** @param {string} title @param {format.Format} unit @param {Series[]} series @param {AbortSignal} signal */
export function chart(title, unit, series, signal) {
  const legend = el("div", { class: "legend" });
  const place = el("div", { class: "plot", role: "img", "aria-label": `Chart: ${title}` });
  const pointed = quiet();
  /** @type {[number, number]} */
  let range = [0, 1];

  /** @param {import("uplot")} plot */
  function describe({ cursor, data }) {
    const at = cursor.idx ?? undefined;
    update(pointed, at !== undefined && format.clock(1000 * data[0][at]));
    const entries = series.map(({ name, colour }, index) => {
      const values = /** @type {(number | null)[]} */ (data[index + 1] ?? []);
      const latest = values.findLast((value) => value !== null);
      const key = el("i", { style: { background: `var(--${colour})` } });
      return (
        latest !== undefined && el("span", {}, key, name, el("b", {}, unit(at === undefined ? latest : values[at])))
      );
    });
    update(legend, entries.some(Boolean) ? entries : "Nothing in this time");
  }

  const plot = new uPlot(
    {
      width: 300,
      height: HEIGHT,
      padding: [8, 8, 0, 0],
      legend: { show: false },
      cursor: { y: false, drag: { x: false, y: false }, sync: { key: "monitor" }, points: { show: false } },
      scales: { x: { range: () => range }, y: unit === format.millis ? POWERS_OF_TEN : FROM_ZERO },
      series: [{}, ...series.map(plotted)],
      axes: axes(unit),
      hooks: { setCursor: [describe], draw: [describe] },
    },
    [[], ...series.map(() => [])],
    place,
  );
  const resizing = new ResizeObserver(() => plot.setSize({ width: place.clientWidth, height: HEIGHT }));
  resizing.observe(place);
  themes.addEventListener("change", () => plot.redraw(), { signal });
  signal.addEventListener("abort", () => {
    resizing.disconnect();
    plot.destroy();
  });

  return {
    element: card(title, pointed, place, legend),
    /** @param {Reading[][]} runs Lines break between these. @param {number} fromMs @param {number} toMs */
    show(runs, fromMs, toMs) {
      range = [fromMs / 1000, toMs / 1000];
      const times = runs.flatMap((run) => [run[0].time - 1, ...run.map((reading) => reading.time)]);
      const column = (/** @type {Series} */ { value }) =>
        runs
          .flatMap((run) => [NaN, ...run.map((now, index) => value(now, run[index - 1]))])
          .map((number) => (Number.isFinite(number) ? number : null));
      plot.setData([times.map((time) => time / 1000), ...series.map(column)]);
    },
  };
}
