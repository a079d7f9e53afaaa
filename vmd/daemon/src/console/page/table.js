// A table that sorts, filters, and takes new rows without losing the focus.

import { el, fill, update } from "./dom.js";
import { count } from "./format.js";
import { button } from "./parts.js";

/** @import {Child} from "./dom.js" */

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => Child} cell
 * @property {(row: Row) => number | string} [order] Numbers sort largest first.
 * @property {string} [style]
 */

const PAGE = 200;

/**
 * @template Row
 * @param {string} title @param {(row: Row) => number} order @param {(value: number) => Child} format
 * @returns {Column<Row>}
 */
export const numbers = (title, order, format) => ({ title, order, cell: (row) => format(order(row)), style: "number" });

/**
 * @template Row
 * @param {string} title @param {(row: Row) => string} order @param {string} [style]
 * @returns {Column<Row>}
 */
export const texts = (title, order, style) => ({ title, order, cell: order, style });

/** @param {number | string} a @param {number | string} b */
const compare = (a, b) =>
  typeof a === "number" && typeof b === "number" ? (b || 0) - (a || 0) : String(a).localeCompare(String(b));

/** @template Row */
export class Table {
  /** @type {Row[]} */
  #rows = [];
  /** @type {Map<unknown, HTMLTableSectionElement>} */
  #shown = new Map();
  #opened = new Set();
  #filter = (/** @type {Row} */ _row) => true;
  #limit = PAGE;
  #direction = 1;
  #sorted;
  #options;
  #columns;
  #headings;
  #table;
  #footer = el("div", { class: "table-footer" });

  /**
   * @param {Column<Row>[]} columns
   * @param {{none: Child, key?: (row: Row) => unknown, sort?: string, detail?: (row: Row) => Child}} options
   */
  constructor(columns, options) {
    this.#columns = columns;
    this.#options = options;
    this.#sorted = columns.find((column) => column.title === options.sort);
    this.#headings = columns.map((column) =>
      el(
        "th",
        { class: column.style, scope: "col" },
        column.order ? button(column.title, () => this.#sort(column), "bare") : column.title,
      ),
    );
    this.#table = el("table", {}, el("thead", {}, el("tr", {}, this.#headings)));
    this.element = el("div", { class: "table" }, this.#table, this.#footer);
  }

  /** @param {Row[]} rows */
  show(rows) {
    this.#rows = rows;
    this.#render();
    return this.element;
  }

  /** @param {(row: Row) => boolean} filter */
  keep(filter) {
    this.#filter = filter;
    this.#limit = PAGE;
    this.#render();
  }

  /** @param {Column<Row>} column */
  #sort(column) {
    this.#direction = column === this.#sorted ? -this.#direction : 1;
    this.#sorted = column;
    this.#render();
  }

  #render() {
    const rows = this.#rows.filter(this.#filter);
    const order = this.#sorted?.order;
    if (order) rows.sort((a, b) => this.#direction * compare(order(a), order(b)));
    const falls = order && rows.length > 0 && (typeof order(rows[0]) === "number") === (this.#direction === 1);
    this.#headings.forEach((heading, index) => {
      heading.ariaSort = this.#columns[index] !== this.#sorted ? null : falls ? "descending" : "ascending";
    });

    const earlier = this.#shown;
    this.#shown = new Map(
      rows.slice(0, this.#limit).map((row) => {
        const key = this.#options.key?.(row) ?? row;
        return [key, this.#body(row, key, earlier.get(key))];
      }),
    );
    earlier.forEach((body, key) => this.#shown.has(key) || body.remove());
    let previous = /** @type {Element} */ (this.#table.tHead);
    for (const body of this.#shown.values()) {
      if (previous.nextElementSibling !== body) previous.after(body);
      previous = body;
    }

    this.#table.hidden = rows.length === 0;
    const hidden = rows.length - this.#shown.size;
    const more = () => {
      this.#limit += 5 * PAGE;
      this.#render();
    };
    if (hidden > 0) update(this.#footer, button(`Show more of the other ${count(hidden)}`, more));
    else fill(this.#footer, rows.length === 0 && (this.#rows.length > 0 ? "Nothing matches." : this.#options.none));
  }

  /** A row, and its detail if that is open. @param {Row} row @param {unknown} key */
  #body(row, key, body = this.#newBody(key)) {
    const { detail } = this.#options;
    this.#columns.forEach(({ cell }, index) => {
      const place = body.rows[0].cells[index];
      update(detail && index === 0 ? place.children[0] : place, cell(row));
    });
    if (detail) {
      const isOpen = this.#opened.has(key);
      body.rows[0].cells[0].children[0].ariaExpanded = String(isOpen);
      body.rows[1].hidden = !isOpen;
      update(body.rows[1].cells[0], isOpen && detail(row));
    }
    return body;
  }

  /** @param {unknown} key */
  #newBody(key) {
    const cells = this.#columns.map(({ style }) => el("td", { class: style }));
    if (!this.#options.detail) return el("tbody", {}, el("tr", {}, cells));
    const toggle = () => {
      if (!this.#opened.delete(key)) this.#opened.add(key);
      this.#render();
    };
    cells[0].append(button("", toggle, "bare opener"));
    return el("tbody", {}, el("tr", {}, cells), el("tr", { class: "detail" }, el("td", { colspan: cells.length })));
  }
}
