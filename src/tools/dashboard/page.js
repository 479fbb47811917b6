// The three views, the panel, the search and the zoom.

const $ = (selector) => document.querySelector(selector);
const { title, inspection, profile } = JSON.parse($("#data").textContent);
const { plan } = inspection;
const main = $("main");

function scaled(value, unit) {
  const power = Math.max(0, Math.min(4, Math.floor(Math.log10(value) / 3)));
  return `${+(value / 1000 ** power).toPrecision(3)} ${["", "k", "M", "G", "T"][power]}${unit}`.trim();
}
const showBytes = (bytes) => scaled(bytes, "B");
const showTime = (seconds) => (seconds < 1e-3 ? `${(seconds * 1e6).toFixed(1)} µs` : `${(seconds * 1e3).toFixed(2)} ms`);
const showShare = (seconds) => `${showTime(seconds)}, ${((100 * seconds) / profile.step_seconds).toFixed(1)}%`;

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

/** Fills a part of the panel with titled tables, less the rows and tables that are empty. */
function fill(section, tables) {
  section.replaceChildren();
  for (const [heading, all] of tables) {
    const rows = all.filter(([, value]) => value);
    if (rows.length) section.append(element("h2", heading), element("table"));
    for (const cells of rows) section.lastChild.append(element("tr", ...cells.map((cell) => element("td", cell))));
  }
}

const keyOf = (step) => JSON.stringify([step.nodes, step.description]);
const timings = Map.groupBy(profile?.steps ?? [], keyOf);
const fused = new Map(inspection.fusions.map(({ into, nodes }) => [into, nodes]));
const fusedInto = new Map(inspection.fusions.flatMap(({ into, nodes }) => nodes.map((node) => [node, into])));
/** The time of a step is shared evenly by the nodes that it is named for. */
const nodeSeconds = new Map();
for (const { nodes, seconds } of profile?.steps ?? []) {
  for (const node of nodes) nodeSeconds.set(node, (nodeSeconds.get(node) ?? 0) + seconds / nodes.length);
}

function heated(items) {
  const most = items.reduce((most, { seconds }) => Math.max(most, seconds ?? 0), 0);
  return items.map((item) => Object.assign(item, { heat: Math.sqrt(item.seconds / most) }));
}

function portItem({ name, alias, declared, tied_to }, side, after) {
  const tables = [[name, [["type", declared], ["alias", alias], ["tied to", tied_to]]]];
  return { title: side, subtitle: name, style: "port", after, tables };
}

/** Constants are shown in the panel alone, and an input just before its first reader. */
function modelItems() {
  const [items, givers, inputs] = [[], new Map(), new Map(inspection.inputs.map((port) => [port.name, port]))];
  const giver = ({ name }) => {
    if (inputs.has(name) && !givers.has(name)) givers.set(name, items[items.push(portItem(inputs.get(name), "input", [])) - 1]);
    return givers.get(name) ?? [];
  };
  const outputs = Map.groupBy(inspection.outputs, ({ name }) => name);
  for (const node of inspection.nodes.filter(({ operator }) => operator !== "Constant")) {
    const { name, operator } = node;
    const [seconds, forms] = [nodeSeconds.get(name), (values) => values.map(({ name, form }) => [name, form ?? "?"])];
    const isUnsupported = Object.hasOwn(inspection.unsupported, operator);
    const facts = [
      ["operator", isUnsupported ? `${operator}, which is not supported` : operator],
      ["time", seconds && showShare(seconds)],
      ["fused into", fusedInto.get(name)],
      ["takes in", fused.get(name)?.join("\n")],
    ];
    const tables = [[name, facts], ["Attributes", Object.entries(node.attributes)], ["Reads", forms(node.inputs)], ["Gives", forms(node.outputs)]];
    const item = { title: operator, subtitle: name, style: isUnsupported ? "unsupported" : "", after: node.inputs.flatMap(giver), seconds, tables };
    items.push(item);
    for (const output of node.outputs) {
      givers.set(output.name, item);
      for (const port of outputs.get(output.name) ?? []) items.push(portItem(port, "output", [item]));
    }
  }
  return heated(items);
}

function stepItems() {
  const [items, used] = [[], new Map()];
  for (const step of plan.steps) {
    const key = keyOf(step);
    const timing = timings.get(key)?.[used.set(key, (used.get(key) ?? -1) + 1).get(key)];
    const facts = [
      ["work", step.description.replaceAll("; ", "\n")],
      ["named for", step.nodes.join("\n")],
      ["takes in", step.nodes.flatMap((node) => fused.get(node) ?? []).join("\n")],
      ["runs on", step.place],
      ["runs", step.runs !== 1 && `${step.runs} times`],
      ["arithmetic", step.multiply_adds && scaled(step.multiply_adds, "MAC")],
      ["traffic", step.is_sized ? showBytes(step.bytes) : "known only in a run"],
      ["time", timing && showShare(timing.seconds)],
      ["speed", timing && `${timing.gmacs_per_second.toFixed(1)} GMAC/s, ${timing.gigabytes_per_second.toFixed(1)} GB/s`],
    ];
    const [after, title] = [step.after.map((position) => items[position]), timing ? `${step.kind}, ${showTime(timing.seconds)}` : step.kind];
    items.push({ title, subtitle: step.nodes.join(" + "), after, seconds: timing?.seconds, tables: [[`Step ${items.length}`, facts]] });
  }
  return heated(items);
}

function valueItems() {
  const steps = stepItems();
  return plan.lifetimes.map((lifetime) => {
    const [{ bytes }, { start, end }] = [lifetime, lifetime.steps];
    const [{ subtitle, heat, tables }, title] = [steps[start], showBytes(bytes.end - bytes.start)];
    const facts = [["size", title], ["offset", `${bytes.start}`], ["alive", `from step ${start} to ${end - 1}`]];
    return { ...lifetime, title, subtitle, heat, style: "value", tables: [["Value", facts], ...tables] };
  });
}

const views = {
  before: { list: modelItems, draw: drawGraph, empty: "A packed file does not keep the model's own graph." },
  after: { list: stepItems, draw: drawGraph, empty: inspection.refusal ?? "The model has no steps." },
  arena: {
    list: valueItems,
    draw: (items) => drawArena(items, plan.steps.length, plan.arena_bytes || 1, showBytes),
    empty: inspection.refusal ?? "No value lies in the arena.",
  },
};
let view, selected, matches;

function select(item) {
  for (const [each, isOn] of [[selected, false], [item, true]]) {
    for (const part of each ? [each.element, ...each.edges] : []) part.classList.toggle("selected", isOn);
  }
  selected = item;
  fill($("#details"), item?.tables ?? []);
  $("aside").scrollTop = 0;
}

/** Keeps the point at `x` and `y` of the window where it is. */
function zoom(factor, x = main.clientWidth / 2, y = main.offsetTop + main.clientHeight / 2) {
  if (!view.items.length) return;
  const [before, { width, height }] = [view.picture.getBoundingClientRect(), view.picture.viewBox.baseVal];
  view.scale = Math.min(8, Math.max(0.005, view.scale * factor));
  Object.assign(view.picture.style, { width: `${width * view.scale}px`, height: `${height * view.scale}px` });
  const after = view.picture.getBoundingClientRect();
  const shift = (point, side, size) => after[side] + ((point - before[side]) * after[size]) / before[size] - point;
  main.scrollBy(shift(x, "left", "width"), shift(y, "top", "height"));
}

const centre = (item) => item?.element.scrollIntoView({ block: "center", inline: "center" });

/** Marks the items that hold the text, and goes to the first. */
function search() {
  const wanted = $("#search").value.toLowerCase();
  const holds = (item) => (item.text ??= [item.title, item.subtitle, item.tables].flat(4).filter(Boolean).join("\n").toLowerCase()).includes(wanted);
  matches = view.items.filter((item) => item.element.classList.toggle("match", wanted !== "" && holds(item)));
  goTo(0);
}

function goTo(position) {
  const item = matches[position % matches.length];
  $("#matches").value = item ? `${(position % matches.length) + 1} of ${matches.length}` : $("#search").value && "none";
  select(item);
  centre(item);
}

function show(name) {
  for (const button of $("nav").children) button.ariaPressed = button.id === name;
  view = views[name];
  if (!view.items) {
    Object.assign(view, { items: view.list(), scale: 1 });
    view.picture = view.items.length ? view.draw(view.items) : element("p", view.empty);
    for (const item of view.items) item.element.onclick = () => select(item);
  }
  main.replaceChildren(view.picture);
  zoom(1);
  centre(view.items[0]);
  search();
}

for (const name of Object.keys(views)) $(`#${name}`).onclick = () => show(name);
$("#zoom-in").onclick = () => zoom(1.5);
$("#zoom-out").onclick = () => zoom(1 / 1.5);
$("#search").oninput = search;
$("#search").addEventListener("keydown", ({ key }) => key === "Enter" && goTo(matches.indexOf(selected) + 1));
main.addEventListener("pointermove", ({ buttons, movementX, movementY }) => buttons === 1 && main.scrollBy(-movementX, -movementY));
main.onwheel = (event) => {
  if (!event.ctrlKey) return;
  event.preventDefault();
  zoom(Math.exp(-event.deltaY / 300), event.clientX, event.clientY);
};

$("h1").textContent = document.title = title;
const ports = (list) => list.map(({ name, declared }) => [name, declared]);
const { multiply_adds, bytes } = inspection.ceilings;
fill($("#summary"), [
  ["Summary", [
    ["no plan", inspection.refusal],
    ["parameters", scaled(inspection.parameters, "")],
    ["precision", inspection.precision],
    ["nodes", inspection.nodes.length],
    ...(inspection.refusal ? [] : [
      ["steps", plan.steps.length],
      ["arithmetic", scaled(inspection.multiply_adds, "MAC")],
      ["weights", showBytes(inspection.weight_bytes)],
      ["arena", showBytes(plan.arena_bytes)],
      ["estimate", `${showTime(inspection.estimated_seconds)} at ${scaled(multiply_adds, "MAC/s")} and ${scaled(bytes, "B/s")}`],
    ]),
    ["measured", profile && `${showTime(profile.seconds)}; redder is slower`],
  ]],
  ["Not supported", Object.entries(inspection.unsupported).map(([operator, nodes]) => [operator, nodes.join("\n")])],
  ["Time", profile?.kinds.map(({ kind, seconds }) => [kind, showShare(seconds)]) ?? []],
  ["Operators", Object.entries(inspection.operators)],
  ["Inputs", ports(inspection.inputs)],
  ["Outputs", ports(inspection.outputs)],
]);
show(inspection.nodes.length ? "before" : "after");
