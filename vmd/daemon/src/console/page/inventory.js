// The host's VMs and services, as one list that is kept current.

import { call } from "./api.js";
import { words } from "./format.js";
import { badge } from "./parts.js";
import { repeat } from "./repeat.js";

const POLL_MS = 2000;
const PATIENCE_MS = 10_000;

/**
 * @typedef {object} Entry
 * @property {string} id What the API calls it: a service's name, or a pid.
 * @property {string} name
 * @property {string} state
 * @property {Vm} [vm]
 * @property {Service} [service]
 */

/** @type {{entries: Entry[], readAt: number, problem?: unknown}} */
export const inventory = { entries: [], readAt: 0 };
const changes = new EventTarget();

/** @param {string} id */
export const find = (id) => inventory.entries.find((entry) => entry.id === id);

/** Calls `listener` now and after each reading. @param {AbortSignal} signal @param {() => void} listener */
export function watch(signal, listener) {
  changes.addEventListener("read", listener, { signal });
  listener();
}

/** "org.shop.Main" is "Main", and "/opt/shop.jar" is "shop.jar". @param {Vm} vm */
const shortName = ({ main, pid }) => main.split(main.endsWith(".jar") ? "/" : /[./]/).pop() || `pid ${pid}`;

/** @param {AbortSignal} [signal] */
export async function refresh(signal) {
  const patience = AbortSignal.any([AbortSignal.timeout(PATIENCE_MS), ...(signal ? [signal] : [])]);
  const { services } = await call("Services/ListServices", {}, patience);
  const { vms } = await call("Attach/ListVms", { all: true }, patience);
  const hosted = services.map((service) => {
    const vm = vms.find((vm) => vm.service === service.name);
    return { id: service.name, name: service.name, state: words(service.state), service, vm };
  });
  const found = vms
    .filter((vm) => !vm.service)
    .map((vm) => ({ id: String(vm.pid), name: shortName(vm), state: "running", vm }));
  Object.assign(inventory, { entries: [...hosted, ...found], readAt: Date.now(), problem: undefined });
  changes.dispatchEvent(new Event("read"));
}

/** @param {AbortSignal} signal */
export const keepCurrent = (signal) =>
  repeat(signal, POLL_MS, refresh, (problem) => {
    inventory.problem = problem;
    changes.dispatchEvent(new Event("read"));
  });

/** @param {Entry} entry */
export function tone({ state }) {
  if (state === "running") return "good";
  if (state === "failed") return "bad";
  return state === "stopped" || state === "exited" ? "plain" : "warn";
}

/** @param {Entry} entry */
export const stateBadge = (entry) => badge(entry.state, tone(entry));

/** @param {Entry} entry */
export function engine({ vm, service }) {
  const isOurs = vm?.vmName ? vm.vmName.startsWith("vmd") : service && service.spec.engine !== "ENGINE_HOTSPOT";
  return `${isOurs ? "vmd-java" : "HotSpot"} ${vm?.javaVersion ?? ""}`.trim();
}

/** @param {string} id @param {string} [tab] */
export const link = (id, tab = "monitor") => `#/vm/${id}/${tab}`;
