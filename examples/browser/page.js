// Shows the likeliest classes of a picture. `?model=URL` names another file of the model, such as a saved one.

const ENGINE = "../../target/wasm32-unknown-unknown/web/anakin_browser.wasm";
const MODEL = new URLSearchParams(location.search).get("model") ?? "../classify/model.onnx";
const PICTURE = "../classify/picture.png";
const CLASSES =
  ["T-shirt/top", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "ankle boot"];
// A browser's clock is too coarse for one run.
const TIMED_RUNS = 200;

const [chooser, canvas, ranking, status] = document.querySelectorAll("input, canvas, #ranking, #status");
const showError = (error) => {
  ranking.replaceChildren();
  status.textContent = `Error: ${error.message}`;
};

async function download(url) {
  const response = await fetch(url);
  if (!response.ok) throw new Error(`cannot fetch ${url}: ${response.status}`);
  return response;
}

/** Calls an export of lib.rs with some bytes, and gives its reply. */
function call(engine, name, request) {
  const mailbox = (length) => {
    // This may grow the memory, which replaces its buffer.
    const address = engine.mailbox(length) >>> 0;
    return new Uint8Array(engine.memory.buffer, address, length);
  };
  mailbox(request.length).set(request);
  const length = engine[name]();
  const reply = mailbox(Math.abs(length)).slice().buffer;
  if (length < 0) throw new Error(new TextDecoder().decode(reply));
  return reply;
}

/** The picture as the model was trained to see it: grey, on a dark background. */
async function greyLevels(file) {
  const { width, height } = canvas;
  const picture = await createImageBitmap(file, { resizeWidth: width, resizeHeight: height, resizeQuality: "high" });
  const context = canvas.getContext("2d");
  context.clearRect(0, 0, width, height);
  context.drawImage(picture, 0, 0);
  const rgba = context.getImageData(0, 0, width, height).data;
  const grey = (_, i) => 0.2126 * rgba[4 * i] + 0.7152 * rgba[4 * i + 1] + 0.0722 * rgba[4 * i + 2];
  const levels = Uint8ClampedArray.from({ length: width * height }, grey);
  return levels[0] > 127 ? levels.map((level) => 255 - level) : levels;
}

async function classify(engine, file) {
  const levels = await greyLevels(file);
  const logits = [...new Float32Array(call(engine, "classify", levels))];
  const weights = logits.map((logit) => Math.exp(logit - Math.max(...logits)));
  const total = weights.reduce((a, b) => a + b);
  const likeliest = [...CLASSES.keys()].sort((a, b) => logits[b] - logits[a]).slice(0, 3);
  const line = (i) => `${CLASSES[i]}: ${((100 * weights[i]) / total).toFixed(2)}%`;
  ranking.replaceChildren(...likeliest.map((i) => Object.assign(document.createElement("li"), { textContent: line(i) })));
  ranking.dataset.logits = JSON.stringify(logits);

  const start = performance.now();
  for (let run = 0; run < TIMED_RUNS; run++) call(engine, "classify", levels);
  status.textContent = `${((performance.now() - start) / TIMED_RUNS).toFixed(2)} ms a picture`;
}

async function main() {
  const engine = (await WebAssembly.instantiateStreaming(download(ENGINE))).instance.exports;
  call(engine, "load", new Uint8Array(await (await download(MODEL)).arrayBuffer()));
  chooser.onchange = () => chooser.files[0] && classify(engine, chooser.files[0]).catch(showError);
  chooser.disabled = false;
  await classify(engine, await (await download(PICTURE)).blob());
}

main().catch(showError);
