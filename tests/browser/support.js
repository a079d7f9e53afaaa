// A browser, and the project's commands. tests/daemon/console.rs sets the directory and the environment.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";

export const MARKUP = "<img src=x onerror=alert(1)>世";
const PATIENCE_MS = 90_000;

export function run(line) {
  const [tool, ...args] = line.split(" ");
  return execFileSync(`${process.env.VMD_BIN}/${tool}`, args, { encoding: "utf8" }).trim();
}

/** Starts a server, and waits for a line of its output that matches `ready`. */
export async function serve(tool, args, output, ready) {
  const child = spawn(`${process.env.VMD_BIN}/${tool}`, args);
  const ended = once(child, "exit");
  const stop = () => (child.kill(), ended);
  let printed = "";
  for await (const line of createInterface(child[output])) {
    printed += `${line}\n`;
    if (!ready.test(line)) continue;
    child[output].resume();
    return { printed, stop };
  }
  throw new Error(`${tool} ended: ${printed}`);
}

export const launch = () =>
  chromium.launch({
    executablePath: process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim(),
    // Playwright's default for everyone is no sandbox, which only root needs.
    chromiumSandbox: process.getuid() !== 0,
    args: [
      "--disable-gpu",
      "--disable-quic",
      "--disable-background-networking",
      "--disable-component-update",
      "--disable-sync",
      "--no-proxy-server",
    ],
  });

/** A browser profile whose `faults` are script errors, violations of the policy, alerts and requests to other hosts. */
export async function newProfile(browser, options) {
  const context = await browser.newContext({ viewport: { width: 1440, height: 900 }, ...options });
  context.setDefaultTimeout(PATIENCE_MS);
  const faults = [];
  context.on("weberror", (error) => faults.push(error.error().stack));
  context.on("dialog", (dialog) => (faults.push(`alert: ${dialog.message()}`), dialog.dismiss()));
  context.on("console", (message) => /Content Security|Trusted/.test(message.text()) && faults.push(message.text()));
  context.on("request", (request) => new URL(request.url()).hostname === "127.0.0.1" || faults.push(request.url()));
  return { context, page: await context.newPage(), faults };
}

/** Keeps a picture of the page, if VMD_SCREENSHOTS names a directory. */
export async function snap(page, name) {
  const directory = process.env.VMD_SCREENSHOTS;
  if (directory) await page.screenshot({ path: `${directory}/${name}.png` });
}
