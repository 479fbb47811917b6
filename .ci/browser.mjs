// Opens the example page in headless Chromium with each model, and holds its logits against the command's.
// Usage, from the repository's root: node .ci/browser.mjs CHROMIUM COMMAND FOLDER [SAVED_MODEL]...
// FOLDER has `playwright-core` installed, and gets a screenshot.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { extname, resolve } from "node:path";
import { launch } from "./chromium.mjs";

const MODEL = "examples/classify/model.onnx";
const TYPES = { ".html": "text/html", ".js": "text/javascript", ".wasm": "application/wasm" };

const [executablePath, command, folder, ...saved] = process.argv.slice(2);

const server = createServer(({ url }, response) => {
  const path = `.${new URL(url, "http://localhost").pathname}`;
  const headers = { "content-type": TYPES[extname(path)] ?? "application/octet-stream" };
  readFile(path).then((body) => response.writeHead(200, headers).end(body), () => response.writeHead(404).end());
});
await once(server.listen(0, "127.0.0.1"), "listening");
const browser = await launch(executablePath, folder);
const page = await browser.newPage({ viewport: { width: 640, height: 560 } });

async function open(model) {
  await page.goto(`http://127.0.0.1:${server.address().port}/examples/browser/index.html?model=/${model}`);
  return page.locator("#status", { hasNotText: "Loading" }).textContent();
}

/** What the command makes of the picture on the page. */
async function nativeLogits() {
  const rgba = await page.$eval("canvas", (canvas) => [...canvas.getContext("2d").getImageData(0, 0, 28, 28).data]);
  const [input, output] = ["image.bin", "logits.bin"].map((name) => resolve(folder, name));
  writeFileSync(input, Float32Array.from({ length: 28 * 28 }, (_, i) => rgba[4 * i] / 255));
  execFileSync(command, ["run", "--model", MODEL, "--shape", "image=1x1x28x28", "--input", input, "--output", output]);
  return new Float32Array(Uint8Array.from(readFileSync(output)).buffer);
}

try {
  for (const model of [MODEL, ...saved]) {
    const status = await open(model);
    assert.match(status, /ms a picture/);
    assert.match(await page.locator("li").first().textContent(), /^ankle boot/);
    const logits = JSON.parse(await page.getAttribute("#ranking", "data-logits"));
    (await nativeLogits()).forEach((logit, i) => assert(Math.abs(logits[i] - logit) < 1e-4, `${model}: ${logits}`));
    console.log(`${model}: the same logits as the command, ${status}`);
  }
  await page.screenshot({ path: resolve(folder, "page.png") });

  await page.setInputFiles("input", "Cargo.toml");
  await page.locator("#status", { hasText: "Error" }).waitFor();
  await page.setInputFiles("input", "examples/classify/picture.png");
  await page.locator("li", { hasText: "ankle boot" }).waitFor();
  assert.match(await open("Cargo.toml"), /^Error: .*ONNX/);
} finally {
  await browser.close();
  server.close();
}
