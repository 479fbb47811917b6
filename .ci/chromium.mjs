import { createRequire } from "node:module";
import { resolve } from "node:path";

const FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"];

/** Starts headless Chromium through the `playwright-core` that is installed in `folder`. */
export function launch(executablePath, folder) {
  return createRequire(resolve(folder, "package.json"))("playwright-core").chromium.launch({ executablePath, args: FLAGS });
}
