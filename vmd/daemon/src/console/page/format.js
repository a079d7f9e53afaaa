// Numbers, times and names for people. A missing number is a dash.

const NONE = "–";
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const short = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

/** @typedef {(value: number | null | undefined) => string} Format */

/** @param {(value: number) => string} format @returns {Format} */
const orNone = (format) => (value) => (typeof value === "number" && Number.isFinite(value) ? format(value) : NONE);

export const count = orNone(whole.format);
export const decimal = orNone(short.format);
/** 100 is the whole. */
export const percent = orNone((value) => `${value < 10 ? +value.toFixed(1) : whole.format(value)}%`);
export const millis = orNone((ms) => (ms < 1000 ? `${short.format(ms)} ms` : `${short.format(ms / 1000)} s`));

export const bytes = orNone((value) => {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, Math.abs(value))) / 10));
  const scaled = value / 1024 ** power;
  return `${(Math.abs(scaled) < 100 ? short : whole).format(scaled)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
});

export const span = orNone((ms) => {
  const [seconds, minutes, hours, days] = [1, 60, 3600, 86400].map((unit) => Math.floor(ms / 1000 / unit));
  if (days) return `${days}d ${hours % 24}h`;
  if (hours) return `${hours}h ${minutes % 60}m`;
  return minutes ? `${minutes}m ${seconds % 60}s` : `${seconds}s`;
});

/** @param {number} change @param {Format} format */
export const signed = (change, format) => (change === 0 ? "" : (change < 0 ? "−" : "+") + format(Math.abs(change)));

/** @param {number} share */
export const cssShare = (share) => `${(100 * Math.min(1, Math.max(0, share || 0))).toFixed(2)}%`;

/** @param {number | string} time */
export const clock = (time) => new Date(time).toLocaleTimeString("en", { hourCycle: "h23" });

/** @param {string} time */
export const moment = (time) =>
  `${new Date(time).toLocaleDateString("en", { month: "short", day: "numeric" })}, ${clock(time)}`;

/** "KIND_HEAP_DUMP" is "heap dump". @param {string} constant */
export const words = (constant) =>
  constant
    .replace(/^[A-Z]+_/, "")
    .replaceAll("_", " ")
    .toLowerCase();

/** @param {string} message */
export const sentence = (message) =>
  message.replace(/^[a-z]+(?= )/, (word) => word[0].toUpperCase() + word.slice(1)).replace(/\.?$/, ".");

/** @param {Exit} exit */
export const cause = ({ code, signal }) =>
  signal !== undefined ? `signal ${signal}` : code !== undefined ? `exit code ${code}` : "an unknown cause";

/** @type {Record<string, string>} */
const PRIMITIVES = { B: "byte", C: "char", D: "double", F: "float", I: "int", J: "long", S: "short", Z: "boolean" };

/** "[[B" is "byte[][]". @param {string} name */
export function className(name) {
  const [, brackets, element] = name.match(/^(\[+)(.*)$/) ?? [];
  return brackets ? (PRIMITIVES[element] ?? element.slice(1, -1)) + "[]".repeat(brackets.length) : name;
}

/** @param {number[]} numbers */
export const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
