// Uses the dashboard in headless Chromium, with no network.
// Usage, from the repository's root: node .ci/dashboard.mjs CHROMIUM COMMAND FOLDER MODEL...
// FOLDER has `playwright-core` installed, and gets each model's page and a screenshot of each view.
// Flags may follow a MODEL in the same argument, as in "model.onnx --tie=y=x".

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { launch } from "./chromium.mjs";

const [executable, command, folder, ...models] = process.argv.slice(2);
const browser = await launch(executable, folder);
const page = await browser.newPage({ viewport: { width: 1280, height: 720 }, offline: true });
page.on("pageerror", assert.ifError);
page.on("request", (request) => assert.match(request.url(), /^file:/));

async function open(name, ...flags) {
  const file = resolve(folder, `${name}.html`);
  const json = execFileSync(command, ["inspect", "--json", "--html", file, ...flags], { maxBuffer: 1 << 30, stdio: "pipe" });
  await page.goto(pathToFileURL(file).href);
  return JSON.parse(json);
}

for (const [number, model] of models.entries()) {
  const { nodes, plan } = await open(number, "--model", ...model.split(" --").map((part, i) => (i ? `--${part}` : part)), "--profile");
  const { nodes: [name] } = plan.steps.findLast((step) => step.multiply_adds > 0 && step.runs > 0);
  for (const [view, count] of [["before", nodes.filter((node) => node.operator !== "Constant").length], ["after", plan.steps.length]]) {
    await page.click(`#${view}`);
    assert.equal(await page.locator(".item:not(.port)").count(), count);
    await page.fill("#search", name);
    assert.match(await page.textContent("#matches"), /^1 of /);
    await page.press("#search", "Enter");
    const selected = page.locator(".item.selected");
    const { width } = await selected.boundingBox();
    await page.click("#zoom-out");
    assert.ok((await selected.boundingBox()).width < 0.7 * width);
    await page.click("#zoom-in");
    await page.fill("#search", "");
    await page.locator(".item[style*=heat]").nth(2).click();
    assert.match(await page.textContent("#details"), /time.*\[\d|\[\d.*time/s);
    await page.screenshot({ path: resolve(folder, `${number}-${view}.png`) });
  }
  await page.click("#arena");
  assert.equal(await page.locator(".item").count(), plan.lifetimes.length);
  await page.screenshot({ path: resolve(folder, `${number}-arena.png`) });
  console.log(`${model}: ${nodes.length} nodes and ${plan.steps.length} steps`);
}

// Two names of the classifier become markup of the same length, which leaves the protobuf whole.
const [renamed, bytes] = [resolve(folder, "<b>.onnx"), readFileSync("examples/classify/model.onnx", "latin1")];
writeFileSync(renamed, bytes.replaceAll("image", "<img>").replaceAll("Relu", "<hr>"), "latin1");
await open("markup", "--model", renamed);
await page.locator(".item.unsupported").first().click();
assert.match(await page.textContent("body"), /<b>\.onnx.*<img>.*<hr>, which is not supported/s);
assert.equal(await page.locator("b, img, hr").count(), 0);
await page.click("#after");
assert.match(await page.textContent("main"), /not supported: <hr>/);
await browser.close();
