// Builds elements. A string always becomes a text node or an attribute's value, never markup.

/** @typedef {Node | string | false | undefined} Part */
/** @typedef {Part | Part[]} Child */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: any) => unknown) | Record<string, string>>} Settings */

/** @param {Element} parent @param {Child[]} children */
export function fill(parent, ...children) {
  parent.replaceChildren(...children.flat().filter((child) => child !== false && child !== undefined));
}

/** As `fill`, but leaves equal content alone, with its focus and selection. @param {Element} parent @param {Child[]} children */
export function update(parent, ...children) {
  const fresh = /** @type {Element} */ (parent.cloneNode());
  fill(fresh, ...children);
  if (!fresh.isEqualNode(parent)) parent.replaceChildren(...fresh.childNodes);
}

/**
 * A function is a listener, an object is the style, and the rest are attributes.
 * @template {HTMLElement | SVGElement} Made
 * @param {Made} element @param {Settings} settings @param {Child[]} children
 */
function furnish(element, settings, children) {
  for (const [name, value] of Object.entries(settings)) {
    if (typeof value === "function") element.addEventListener(name.replace(/^on/, ""), value);
    else if (typeof value === "object") Object.assign(element.style, value);
    else if (value !== false && value !== undefined) element.setAttribute(name, value === true ? "" : String(value));
  }
  fill(element, ...children);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Settings} [settings] @param {Child[]} children
 */
export const el = (tag, settings = {}, ...children) => furnish(document.createElement(tag), settings, children);

/** @param {keyof SVGElementTagNameMap} tag @param {Settings} settings @param {Child[]} children */
export const svg = (tag, settings, ...children) =>
  furnish(document.createElementNS("http://www.w3.org/2000/svg", tag), settings, children);
