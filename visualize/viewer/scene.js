// Draws the nodes and edges as SVG, and paints a run's state on them.
import { html, svg } from "./dom.js";
import { layOut } from "./layout.js";

const FONT = "system-ui, -apple-system, 'Segoe UI', Helvetica, Arial, sans-serif";
const PAD = 16;
const TITLE = 26;
const DOTS = { dot: 14, ring: 18, circle: 26 };
const HEADS = {
  normal: "M1,1L10,5L1,9z",
  double: "M-5,1L3,5L-5,9zM2,1L10,5L2,9z",
  bar: "M0,1L8,5L0,9zM8,-1h2v12h-2z",
  open: "M0,0L10,5L0,10L4,5z",
  hollow: "M1,1L10,5L1,9z",
};
const ruler = document.createElement("canvas").getContext("2d");
let scenes = 0;

function measure(text, size, weight = 400) {
  ruler.font = `${weight} ${size}px ${FONT}`;
  return Math.ceil(ruler.measureText(text).width);
}

function outline(shape, width, height) {
  const [x, y] = [width / 2, height / 2];
  const polygon = (...points) => svg("polygon", { points: points.join(" ") });
  const cut = Math.min(12, y * 0.6);
  if (shape === "ring") return [svg("circle", { r: x, class: "gf-hollow" }), svg("circle", { r: x - 4 })];
  if (shape in DOTS) return svg("circle", { r: x });
  if (shape === "hexagon") return polygon([-x, 0], [cut - x, -y], [x - cut, -y], [x, 0], [x - cut, y], [cut - x, y]);
  if (shape === "slanted") return polygon([cut - x, -y], [x, -y], [x - cut, y], [-x, y]);
  if (shape === "trapezoid") return polygon([-x, -y], [x, -y], [x - cut, y], [cut - x, y]);
  if (shape === "diamond") return polygon([-x, 0], [0, -y], [x, 0], [0, y]);
  const rx = { rounded: Math.min(9, y / 2), pill: y }[shape] ?? 2;
  const box = svg("rect", { x: -x, y: -y, width, height, rx });
  return shape === "framed" ? [box, svg("path", { d: `M${5 - x},${-y}V${y}M${x - 5},${-y}V${y}` })] : box;
}

export class Scene {
  constructor(data, { select, toggle }) {
    Object.assign(this, { data, select, toggle, prefix: `gf${scenes++}-` });
    this.nodes = new Map(data.nodes.map((node) => [node.id, node]));
    this.children = Map.groupBy(data.nodes, (node) => node.parent);
    this.lines = Map.groupBy(data.edges, (edge) => this.nodes.get(edge.source).parent);
    this.element = svg("g");
    this.markers = svg("defs", {}, Object.entries(data.looks.edges).map(([key, look]) => this.#marker(key, look)));
  }

  #marker(key, look) {
    const shape = { id: this.prefix + key, viewBox: "-6 -2 18 14", refX: 10, refY: 5, orient: "auto-start-reverse" };
    const size = { markerUnits: "userSpaceOnUse", markerWidth: 16, markerHeight: 13 };
    const head = svg("path", { d: HEADS[look.head], class: `gf-head gf-${look.head}`, "--c": look.color });
    return svg("marker", { ...shape, ...size }, head);
  }

  #stroke(key, path, isPossible, isBoth) {
    const look = this.data.looks.edges[key];
    const head = `url(#${this.prefix}${key})`;
    const dash = (isPossible ? this.data.looks.edges.possible : look).dash || null;
    return svg("path", { d: path, "stroke-dasharray": dash, "marker-end": head, "marker-start": isBoth ? head : null });
  }

  ancestors(id) {
    const parent = this.nodes.get(id)?.parent;
    return parent ? [parent, ...this.ancestors(parent)] : [];
  }

  // Lays everything out afresh. `room` gives the note to leave room for in a node, or null for none.
  draw(open, room) {
    Object.assign(this, { open, room, shown: new Map() });
    const { content, width, height } = this.#graph(null);
    this.element.replaceChildren(content);
    return (this.size = { width, height });
  }

  #graph(parent) {
    const boxes = this.children.get(parent).map((node) => this.#box(node));
    const lines = (this.lines.get(parent) ?? []).map((edge) => {
      const width = edge.label ? measure(edge.label, 11) + (this.room(null) === null ? 6 : 28) : 0;
      return { ...edge, edge, width, height: width ? 16 : 0, label: null };
    });
    const size = layOut(boxes, lines, this.data.direction === "right");
    const content = svg("g", {}, lines.map((line) => this.#edge(line)), boxes.map((box) => this.#node(box)));
    return { content, ...size };
  }

  #box(node) {
    const { id, rank } = node;
    const { shape } = this.data.looks.nodes[node.kind];
    const [marks, note] = [node.marks.join(" · "), this.room(id)];
    if (this.open.has(id)) {
      const inner = this.#graph(id);
      const title = measure(node.label, 13, 600) + measure(`${marks} · ${note ?? ""}`, 10.5) + 34;
      const width = Math.max(inner.width, title) + 2 * PAD;
      return { id, rank, node, marks, inner, width, height: inner.height + TITLE + PAD + 8 };
    }
    if (shape in DOTS) return { id, rank, node, shape, width: DOTS[shape], height: DOTS[shape], isPointed: true };
    const rows = Boolean(marks) + Boolean(note);
    const text = Math.max(measure(node.label, 13, 500) + 18 * node.is_open, measure(marks, 10.5), measure(note ?? "", 10.5));
    const scale = shape === "diamond" ? 1.4 : 1;
    const [width, height] = [(text + (shape === "box" ? 22 : 36)) * scale, ((shape === "box" ? 26 : 34) + 13 * rows) * scale];
    const isPointed = shape === "diamond" || (this.data.direction === "right" && shape === "hexagon");
    return { id, rank, node, shape, marks, rows, width, height, isPointed };
  }

  #node(box) {
    const { node, width, height, inner, marks } = box;
    const note = svg(inner ? "tspan" : "text", { class: "gf-note" });
    const sign = node.is_open && svg("tspan", { class: "gf-sign" }, inner ? "− " : "+ ");
    const parts = [];
    if (inner) {
      const [x, y] = [-width / 2, -height / 2];
      const small = svg("tspan", { class: "gf-small", dx: 8 }, marks && `${marks} `);
      note.setAttribute("dx", marks ? 2 : 8);
      parts.push(svg("rect", { x, y, width, height, rx: 12 }));
      parts.push(svg("text", { x: x + 12, y: y + 16, class: "gf-title" }, sign, node.label, small, note));
    } else if (box.shape in DOTS) {
      parts.push(outline(box.shape, width, height), node.kind === "hub" && svg("text", {}, "⇄"));
    } else {
      const top = -6.5 * box.rows;
      note.setAttribute("y", top + 15 + (marks ? 13 : 0));
      parts.push(outline(box.shape, width, height), svg("text", { y: top }, sign, node.label), note);
      parts.push(marks && svg("text", { y: top + 15, class: "gf-small" }, marks));
    }
    const element = svg(
      "g",
      {
        class: `gf-node gf-is-${node.kind}${inner ? " gf-open" : ""}`,
        "data-name": node.name,
        "--kind": this.data.looks.nodes[node.kind].color,
        tabindex: 0,
        role: "button",
        "aria-label": `${node.label}, ${this.data.words[node.kind].replace("{} ", "")}`,
        "aria-expanded": node.is_open ? Boolean(inner) : null,
        onclick: (event) => (event.target === sign ? this.toggle(node.id) : this.select(node.id)),
        ondblclick: (event) => node.is_open && event.target !== sign && this.toggle(node.id),
        onkeydown: (event) => {
          if (event.key !== "Enter" && event.key !== " ") return;
          event.preventDefault();
          if (event.key === " " && node.is_open) this.toggle(node.id);
          else this.select(node.id);
        },
      },
      parts,
    );
    this.shown.set(node.id, { element, text: note, box, item: node });
    inner?.content.setAttribute("transform", `translate(${-inner.width / 2},${TITLE + 8 - height / 2})`);
    return svg("g", { transform: `translate(${box.x},${box.y})` }, element, inner?.content);
  }

  #edge({ edge, path, label: [x, y] }) {
    const look = this.data.looks.edges[edge.style];
    const text = svg("text", { x, y }, edge.label);
    const attributes = { class: "gf-edge", "data-edge": edge.id, "--kind": look.color, "--w": look.width };
    const element = svg("g", attributes, this.#stroke(edge.style, path, edge.possible, edge.both), text);
    this.shown.set(edge.id, { element, text, item: edge });
    return element;
  }

  // `lights` is what the run has come to, or null if there is no run; `now` holds the ids of the current step.
  paint(lights, now, selected, found) {
    for (const [id, { element, text, item }] of this.shown) {
      const isEdge = "source" in item;
      const light = lights?.get(id);
      const count = isEdge ? (light ?? 0) : 0;
      const status = item.status || (!lights ? "" : isEdge ? (count ? "done" : "idle") : (light?.[0] ?? "idle"));
      const said = isEdge ? `${item.label}${count > 1 ? ` ×${count}` : ""}` : (light?.[1] ?? "");
      if (element.dataset.status !== status) element.dataset.status = status;
      if (text.textContent !== said) text.textContent = said;
      element.classList.toggle("gf-now", now.has(id));
      element.classList.toggle("gf-selected", id === selected);
      element.classList.toggle("gf-found", found.has(id));
    }
  }

  legend() {
    const { legend, looks, words, notes } = this.data;
    const entry = (key, sign) => html("span", {}, svg("svg", { viewBox: "-15 -8 30 16" }, sign), words[key]);
    const nodes = legend.nodes.map((key) => {
      const { shape, color } = looks.nodes[key];
      const attributes = { class: "gf-node", "--kind": color, "data-status": shape ? null : key };
      return entry(key, svg("g", attributes, outline(shape || "rounded", shape in DOTS ? 13 : 24, 13)));
    });
    const edges = legend.edges.map((key) => {
      const style = key in looks.edges ? key : "error";
      const attributes = { class: "gf-edge", "--kind": looks.edges[style].color, "--w": looks.edges[style].width };
      return entry(key, svg("g", attributes, this.#stroke(style, "M-14,0H14", false, key === "call")));
    });
    return html("div", { class: "gf-legend" }, nodes, edges, notes.map((note) => html("em", {}, note)));
  }
}
