// Draws items as a graph, or as lifetimes in the arena. Text from the model only ever becomes text nodes.
// An item has a `title`, a `subtitle`, the items that it comes `after`, and perhaps a `style` and a `heat` up to 1.

const [NODE_WIDTH, NODE_HEIGHT, RANK_GAP, MARGIN] = [170, 36, 26, 30];
// The layout's time grows faster than the graph, so a long one is laid out in sections of this many items.
const SECTION = 150;
// An edge that spans more items than this is left to itself, and shown only for the selected item.
const FAR = 100;

function shape(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

const shortened = (text, length) => (text.length > length ? `…${text.slice(1 - length)}` : text);

function drawItem(item, rectangle, ...labels) {
  const tip = shape("title", {}, `${item.title}\n${item.subtitle}`);
  item.element = shape("g", { class: `item ${item.style ?? ""}` }, shape("rect", rectangle), ...labels, tip);
  if (item.heat) item.element.style.setProperty("--heat", `hsl(${48 - 42 * item.heat} 100% ${94 - 30 * item.heat}%)`);
  item.edges = [];
  return item.element;
}

/** Gives each item its `x` and `y`, and its `routes` from the items of its own section. */
function layOut(items) {
  items.forEach((item, position) => Object.assign(item, { position, routes: new Map() }));
  const size = { width: 0, height: MARGIN };
  for (let first = 0; first < items.length; first += SECTION) {
    const [section, graph] = [items.slice(first, first + SECTION), new dagre.graphlib.Graph()];
    const near = (item) => item.after.filter(({ position }) => position >= Math.max(first, item.position - FAR) && position < item.position);
    graph.setGraph({ nodesep: 16, edgesep: 10, ranksep: RANK_GAP });
    for (const item of section) {
      graph.setNode(item.position, { width: NODE_WIDTH, height: NODE_HEIGHT });
      for (const source of near(item)) graph.setEdge(source.position, item.position, {});
    }
    dagre.layout(graph);
    const { width, height } = graph.graph();
    const placed = ({ x, y }) => ({ x: x - width / 2, y: y + size.height });
    for (const item of section) {
      Object.assign(item, placed(graph.node(item.position)));
      for (const source of near(item)) item.routes.set(source, graph.edge(source.position, item.position).points.map(placed));
    }
    size.width = Math.max(size.width, width + 2 * MARGIN);
    size.height += height + RANK_GAP;
  }
  return size;
}

function drawEdge(source, item) {
  const ends = [{ x: source.x, y: source.y + NODE_HEIGHT / 2 }, { x: item.x, y: item.y - NODE_HEIGHT / 2 }];
  const points = [ends[0], ...(item.routes.get(source)?.slice(1, -1) ?? []), ends[1]];
  const curve = ({ x, y }, i) => `C${points[i].x} ${(points[i].y + y) / 2} ${x} ${(points[i].y + y) / 2} ${x} ${y}`;
  const d = `M${ends[0].x} ${ends[0].y}${points.slice(1).map(curve).join("")}`;
  const edge = shape("path", { d, class: Math.abs(item.position - source.position) > FAR ? "far" : "" });
  source.edges.push(edge);
  item.edges.push(edge);
  return edge;
}

function drawGraph(items) {
  const { width, height } = layOut(items);
  const [edges, nodes] = [shape("g", {}), shape("g", {})];
  for (const item of items) {
    const { x, y } = item;
    const rectangle = { x: x - NODE_WIDTH / 2, y: y - NODE_HEIGHT / 2, width: NODE_WIDTH, height: NODE_HEIGHT, rx: 5 };
    const labels = [shape("text", { x, y: y - 3 }, shortened(item.title, 22)), shape("text", { x, y: y + 11 }, shortened(item.subtitle, 25))];
    nodes.append(drawItem(item, rectangle, ...labels));
  }
  for (const item of items) for (const source of new Set(item.after)) edges.append(drawEdge(source, item));
  return shape("svg", { viewBox: `${-width / 2} 0 ${width} ${height}` }, edges, nodes);
}

/** Each item has the `steps` and the `bytes` that it takes. Time runs to the right. */
function drawArena(items, steps, bytes, showBytes) {
  const [left, width, height] = [70, Math.max(760, 5 * steps), 560];
  const [x, y] = [(step) => left + (step * width) / steps, (byte) => MARGIN + height - (byte * height) / bytes];
  const chart = shape("svg", { viewBox: `0 0 ${left + width + MARGIN} ${height + 2.5 * MARGIN}` });
  chart.append(shape("path", { d: `M${left} ${MARGIN}V${y(0)}H${x(steps)}` }));
  for (const byte of [0, 1, 2, 3, 4].map((quarter) => (quarter * bytes) / 4)) {
    chart.append(shape("text", { class: "axis", x: left - 6, y: y(byte) + 3, "text-anchor": "end" }, showBytes(byte)));
  }
  for (let step = 0; step < steps; step += Math.ceil((80 * steps) / width)) {
    chart.append(shape("text", { class: "axis", x: x(step), y: y(0) + 16 }, `step ${step}`));
  }
  for (const item of items) {
    const [from, top] = [x(item.steps.start), y(item.bytes.end)];
    chart.append(drawItem(item, { x: from, y: top, width: x(item.steps.end) - from, height: Math.max(1, y(item.bytes.start) - top) }));
  }
  return chart;
}

