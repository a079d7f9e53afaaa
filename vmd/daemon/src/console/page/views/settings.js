// A VM's flags and system properties.

import { call, may } from "../api.js";
import { el } from "../dom.js";
import { find } from "../inventory.js";
import { action, badge, card, choice, loader, search, toolbar } from "../parts.js";
import { Table, texts } from "../table.js";

/** @type {[string, (flag: Flag) => boolean][]} */
const SELECTIONS = [
  ["Set or manageable", (flag) => flag.changed || flag.manageable],
  ["Manageable", (flag) => flag.manageable],
  ["All", () => true],
];

/** @param {Flag} flag @param {(value: string) => Promise<void>} set */
function editor({ name, value }, set) {
  const input =
    value === "true" || value === "false"
      ? el(
          "select",
          { "aria-label": name },
          ["false", "true"].map((option) => el("option", { selected: option === value }, option)),
        )
      : el("input", { "aria-label": name, value, spellcheck: "false" });
  const save = action("Set", async () => {
    await set(input.value).catch((error) => {
      // HotSpot does not always say which flag it means.
      throw error.message.includes(name) ? error : new Error(`${name}: ${error.message}`);
    });
    return `${name} is now ${input.value || "empty"}.`;
  });
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    save.click();
  };
  return el("form", { class: "editor", onsubmit }, input, save);
}

/** @param {string} vm @param {AbortSignal} signal */
export function flags(vm, signal) {
  const place = el("div");
  const read = async () => table.show((await call("Attach/GetFlags", { vm, all: true }, signal)).flags);
  /** @param {Flag} flag */
  const cell = (flag) =>
    flag.manageable && may("Attach/SetFlag")
      ? editor(flag, async (value) => {
          await call("Attach/SetFlag", { vm, name: flag.name, value });
          await read();
        })
      : flag.value;
  /** @type {Table<Flag>} */
  const table = new Table(
    [
      texts("Flag", (flag) => flag.name, "code"),
      { title: "Value", style: "code", cell },
      {
        title: "Notes",
        style: "tight",
        cell: (flag) => [flag.changed && badge("set", "warn"), flag.manageable && badge("manageable", "plain")],
      },
    ],
    { none: "No flags.", sort: "Flag", key: (flag) => flag.name },
  );

  let [[, selected]] = SELECTIONS;
  let matches = (/** @type {string} */ _text) => true;
  const filter = () => table.keep((flag) => selected(flag) && matches(flag.name));
  filter();
  const selection = choice("Which flags", SELECTIONS, selected, (chosen) => {
    selected = chosen;
    filter();
  });
  const finder = search("Filter flags", (test) => {
    matches = test;
    filter();
  });
  const take = loader("Refresh", place, "Reading the flags…", async () => card("Flags", selection, await read()));
  take.click();
  return [toolbar(take, finder), place];
}

/** @param {string} vm @param {AbortSignal} signal */
export function properties(vm, signal) {
  const place = el("div");
  /** @type {Table<Property>} */
  const table = new Table(
    [texts("Name", (row) => row.name, "code tight"), texts("Value", (row) => row.value, "code")],
    { none: "None.", sort: "Name" },
  );
  const take = loader("Refresh", place, "Reading the properties…", async () => {
    const { properties } = await call("Attach/GetProperties", { vm }, signal);
    const found = find(vm)?.vm;
    return [
      found &&
        card(
          "Command line",
          undefined,
          el("pre", { class: "trace" }, [found.jvmArguments, found.main, found.arguments].join(" ").trim()),
        ),
      card("System properties", undefined, table.show(properties)),
    ];
  });
  take.click();
  return [
    toolbar(
      take,
      search("Filter properties", (matches) => table.keep((row) => matches(`${row.name}=${row.value}`))),
    ),
    place,
  ];
}
