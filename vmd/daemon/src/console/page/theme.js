// Light or dark: the system's choice, until the user makes one.

import { el } from "./dom.js";

const KEY = "theme";
const system = matchMedia("(prefers-color-scheme: dark)");
/** @type {Map<string, string>} */
const colours = new Map();
/** Tells canvases to paint again. */
export const themes = new EventTarget();

const current = () => localStorage.getItem(KEY) ?? (system.matches ? "dark" : "light");

function apply() {
  document.documentElement.style.colorScheme = current();
  colours.clear();
  themes.dispatchEvent(new Event("change"));
}

export function toggleTheme() {
  localStorage.setItem(KEY, current() === "dark" ? "light" : "dark");
  apply();
}

/** The value of one of the style sheet's colours, which a canvas cannot look up. @param {string} name @param {number} [opacity] */
export function colour(name, opacity = 1) {
  if (!colours.has(name)) {
    const probe = document.body.appendChild(el("span", { style: { color: `var(--${name})` } }));
    colours.set(name, getComputedStyle(probe).color);
    probe.remove();
  }
  return `rgb(from ${colours.get(name)} r g b / ${opacity})`;
}

system.addEventListener("change", apply);
apply();
