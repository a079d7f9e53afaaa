// The console and jhat's pages in Chromium, against live VMs on both engines. The steps build on each other.

import assert from "node:assert/strict";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { after, test } from "node:test";
import { launch, MARKUP, newProfile, run, serve, snap } from "./support.js";

const ENGINES = ["builtin", "hotspot"];
const startDaemon = (address) =>
  serve("vmd", ["serve", "--state-dir", process.env.VMD_STATE_DIR, "--http", address], "stderr", /listening on unix:/);

let daemon = await startDaemon("127.0.0.1:0");
const link = run("vmd console");
const { origin, host } = new URL(link);
const browser = await launch();
const { context, page, faults } = await newProfile(browser);
after(() => Promise.all([browser.close(), daemon.stop()]));

const press = (name, within = page) => within.getByRole("button", { name, exact: true }).click();
const follow = (name) => page.getByRole("link", { name, exact: true }).first().click();
const choose = (service) => page.locator("nav.side a", { has: page.getByText(service, { exact: true }) }).click();
const card = (name) => page.getByRole("region", { name, exact: true });
const shows = (within, text) => within.getByText(text).first().waitFor();
const row = (text) => page.locator("tr", { hasText: text }).first();
const start = (name, engine, collector) =>
  run(
    `vmd start ${name} --engine ${engine} -- -XX:+Use${collector}GC -Xmx96m -Xmn8m -Dfile.encoding=UTF-8 -cp . Store ${name}.busy`,
  );

test("the link signs in, and leaves no token in the address", async () => {
  await page.goto(origin);
  await page.getByLabel("Token").fill("wrong");
  await page.keyboard.press("Enter");
  await shows(page, "The token is wrong");
  await snap(page, "login");
  await page.goto(link);
  await shows(page, "admin role");
  assert.equal(page.url(), `${origin}/#/`);
  const second = await context.newPage();
  await second.goto(origin);
  await shows(second, "admin role");
  await second.close();
});

test("services appear as they start", async () => {
  for (const engine of ENGINES) start(engine, engine, "Serial");
  await shows(row("builtin"), "vmd-java 17");
  await shows(row("hotspot"), "HotSpot 17");
  for (const engine of ENGINES) await shows(row(engine), /MiB of 96 MiB/);
  await shows(card("Events"), "started");
  await snap(page, "overview");
});

/** Waits until the service logs a larger count of sessions. */
async function grown(name) {
  const last = () => run(`vmd logs -n 1 ${name}`);
  for (const before = last(); last() === before;) await page.waitForTimeout(100);
}

async function browseDump(file, engine) {
  const jhat = await serve("jhat", ["-port", "0", "-baseline", file, file], "stdout", /^Serving/);
  const tab = await context.newPage();
  const go = (name) => tab.getByRole("link", { name, exact: true }).first().click();
  try {
    await tab.goto(jhat.printed.match(/http:\S+/)[0]);
    await shows(tab, "1. static field Store.SESSIONS");
    await snap(tab, `${engine}-jhat`);
    for (const [name, text] of [
      ["java.util.concurrent.ConcurrentHashMap", "Path from a root"],
      ["Referrers", "static field Store.SESSIONS"],
      ["Classes", "Sort by"],
      ["Store$Session", "Its static fields"],
      ["Dominators", "class Store"],
      ["Threads", MARKUP],
      ["Class loaders", "AppClassLoader"],
      ["Duplicate strings", MARKUP],
      ["Finalizer queue", "None."],
      ["Growth", "Growth since"],
    ]) {
      await go(name);
      await shows(tab.locator("main"), text);
      assert.equal(await tab.locator("img").count(), 0);
      await snap(tab, `${engine}-jhat-${name.replace(/\W/g, "")}`);
    }
  } finally {
    await Promise.all([tab.close(), jhat.stop()]);
  }
}

for (const engine of ENGINES) {
  test(`${engine}: spaces, ages and charts are live`, async () => {
    await follow("All VMs");
    await page.locator("main").getByRole("link", { name: engine }).first().click();
    for (const space of ["Eden", "Survivor 0", "Survivor 1", "Old", "Metaspace"]) await shows(card("Spaces"), space);
    await card("Ages of survivors")
      .getByLabel(/^Age 1: [\d.]+ [KM]iB/)
      .waitFor();
    await shows(card("Heap"), /^Used[\d.]+ MiB/);
    await shows(card("CPU"), /^Process[\d.]+%/);
    await shows(card("Mean pause"), /^Young[\d.]+ m?s/);
    await press("Collect garbage");
    await shows(card("Mean pause"), /^Full[\d.]+ m?s/);
    await snap(page, `${engine}-monitor`);
    // The full collection is now known only from the daemon's history.
    await press(engine === "builtin" ? "15 min" : "5 min");
    await shows(card("Mean pause"), /^Full[\d.]+ m?s/);
  });

  test(`${engine}: the deadlock comes first, and a stack opens by keyboard`, async () => {
    await follow("Threads");
    await shows(page.locator("section").first(), MARKUP);
    assert.match(await card("Deadlock").locator("p").innerText(), /checkout waits for <img/);
    await page.keyboard.press("/");
    await page.keyboard.type("Store.main");
    assert.equal(await card("Threads").locator("tbody").count(), 1);
    await card("Threads").getByRole("button", { name: "main" }).press("Enter");
    await shows(card("Threads"), "at Store.main(Store.java:");
    await snap(page, `${engine}-threads`);
  });

  test(`${engine}: a profile becomes a flame graph that zooms by keyboard`, async () => {
    await follow("Profile");
    await press("2 s");
    writeFileSync(`${engine}.busy`, "");
    await press("Record");
    const frame = card("Flame graph").getByRole("button", { name: /^Store\.main/ });
    await frame.waitFor().finally(() => rmSync(`${engine}.busy`));
    await frame.press("Enter");
    await shows(card("Flame graph").locator(".caption"), /^Store\.main/);
    await snap(page, `${engine}-profile`);
    await page.keyboard.press("ArrowUp");
    await shows(card("Flame graph").locator(".caption"), /^all · .* · 100%$/);
    await shows(card("Frames"), "Store.audit");
  });

  test(`${engine}: the histogram shows growth, and the analysis names the leak`, async () => {
    await follow("Classes");
    await press("Count objects");
    await row("Store$Session").waitFor();
    await follow("Leaks");
    await press("Analyse the heap");
    await card("1. static field Store.SESSIONS").waitFor();
    await shows(card("Duplicate strings"), MARKUP);
    await snap(page, `${engine}-leaks`);
    await follow("Classes");
    await grown(engine);
    await press("Count objects");
    await shows(row("Store$Session"), /^\+\d+$/);
    await snap(page, `${engine}-classes`);
  });

  test(`${engine}: a manageable flag changes, and a bad value is explained`, async () => {
    await follow("Flags");
    const field = page.getByLabel("MaxHeapFreeRatio");
    await field.fill("81");
    await field.press("Enter");
    await shows(page, "MaxHeapFreeRatio is now 81.");
    assert.equal(run(`jinfo -flag MaxHeapFreeRatio ${engine}`), "-XX:MaxHeapFreeRatio=81");
    await field.fill("many");
    await field.press("Enter");
    await shows(page.locator(".toasts .bad"), "MaxHeapFreeRatio");
    assert.equal(await row("MaxHeapSize").locator("input").count(), 0);
    await snap(page, `${engine}-flags`);
    await press("Dismiss", page.locator(".toasts .bad"));
  });

  test(`${engine}: properties and logs are text`, async () => {
    await follow("Properties");
    await shows(row("markup"), MARKUP);
    await snap(page, `${engine}-properties`);
    await follow("Logs");
    await shows(page, `${MARKUP} ready`);
    const seen = await page.getByRole("log").innerText();
    await page.waitForFunction((seen) => document.querySelector(".log").innerText.length > seen.length, seen);
    assert.equal(await page.locator("main img").count(), 0);
    await snap(page, `${engine}-logs`);
  });

  test(`${engine}: a downloaded dump opens in jhat`, async () => {
    await press("Dump heap");
    await snap(page, "confirm");
    const [download] = await Promise.all([page.waitForEvent("download"), press("Dump")]);
    assert.match(download.suggestedFilename(), new RegExp(`^${engine}-\\w+\\.hprof$`));
    await download.saveAs(`${engine}.hprof`);
    assert.equal(JSON.parse(run(`jhat --histo --json ${engine}.hprof`)).partial, null);
    await browseDump(`${engine}.hprof`, engine);
  });
}

test("G1 has a map of its regions, and ZGC one space", async () => {
  start("g1", "builtin", "G1");
  await choose("g1");
  await shows(card("Regions"), "96 regions of 1 MiB");
  for (const role of ["eden", "old"]) await card("Regions").getByTitle(role).first().waitFor();
  await shows(card("Heap"), /^Used[\d.]+ MiB/);
  await snap(page, "g1");
  run("vmd rm -f g1");
  await shows(page.locator("h1"), "gone");
  start("z", "builtin", "Z");
  await choose("z");
  await shows(card("Spaces"), "ZGC");
  assert.deepEqual(await card("Spaces").locator("b").allInnerTexts(), ["Heap", "Metaspace"]);
  await shows(page, "of 96 MiB");
  assert.equal(await card("Young generation").count(), 0);
  await snap(page, "z");
  run("vmd rm -f z");
  await choose("hotspot");
});

test("a monitor's token gets charts and no more, until it is revoked", async () => {
  const other = await newProfile(browser, { colorScheme: "dark" });
  const monitorLink = run("vmd console --role monitor");
  await other.page.goto(monitorLink);
  await other.page.locator("main").getByRole("link", { name: "builtin" }).first().click();
  await shows(other.page, "Survivor 0");
  assert.equal(await other.page.locator(".actions button").count(), 0);
  const background = () => other.page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const dark = await background();
  await snap(other.page, "dark");
  await press("Light / dark", other.page);
  assert.notEqual(await background(), dark);
  await other.page.getByRole("link", { name: "Threads" }).click();
  await shows(other.page, "This needs the diagnose role");
  run(`vmd token revoke ${monitorLink.split("=")[1]}`);
  await shows(other.page, /has (expired or )?been revoked/);
  assert.deepEqual(other.faults, []);
  await other.context.close();
});

test("the page says when the daemon is gone, and recovers", async () => {
  await follow("Monitor");
  await shows(page, "Updated at");
  await daemon.stop();
  await shows(page, "The daemon does not answer. What you see is from");
  await snap(page, "disconnected");
  const last = await page.getByText("Updated at").innerText();
  daemon = await startDaemon(host);
  await page.getByText("disconnected").waitFor({ state: "detached" });
  await page.getByText(last).waitFor({ state: "detached" });
});

test("a service stops, keeps its history, and starts again", async () => {
  await press("Stop");
  await page.keyboard.press("Escape");
  assert.match(run("vmd ls"), /hotspot +running/);
  await press("Stop");
  await press("Stop", page.getByRole("dialog"));
  await shows(page.locator("h1"), "stopped");
  await shows(page, "Not running. Last seen at");
  await snap(page, "stopped");
  await press("Start");
  await shows(page, "Updated at");
  await follow("Events");
  await shows(card("Events"), "restarted");
  await snap(page, "events");
});

test("what was done is in the audit log, and nothing went wrong in the browser", () => {
  const audit = readFileSync(`${process.env.VMD_STATE_DIR}/audit/00000001.log`, "utf8")
    .trim()
    .split("\n")
    .map(JSON.parse);
  const own = audit
    .filter(({ who }) => who === `token ${link.split("_")[1]}`)
    .map(({ call, target }) => `${call} ${target}`);
  for (const done of [
    "Attach/RunCommand builtin GC.run",
    "Attach/SetFlag hotspot MaxHeapFreeRatio",
    "Services/StopService hotspot",
  ]) {
    assert.ok(own.includes(`vmd.v1.${done}`), `${done} is not in ${own}`);
  }
  assert.deepEqual(faults, []);
});
