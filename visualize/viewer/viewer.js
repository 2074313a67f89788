// The viewer. mount(element, data, options) fills the element, and returns:
//
//   feed(step)     add a run's next step; the view follows, unless the user has gone back
//   reset(state)   forget the run, before feeding another; `state` is what that one begins with
//   seek(index)    show the run as it was after that step
//   select(name)   open the way to the node with that full name, and show its details
//   fit()          bring the whole picture into view
//   destroy()      take it all off the page
//
// `data` comes from viewer_data() and each step from viewer_steps().step(record), in graphflow.visualize.
// Options: `steps` and `state`, for a run that is there already; `compact`, for the picture alone, with a panel only
// for a selected node; `theme`, "light" or "dark" (by default the system's); `keys`, where to listen for the keyboard.
import { Camera } from "./camera.js";
import { button, html, svg } from "./dom.js";
import { History } from "./history.js";
import { nodePanel, stepPanel } from "./panels.js";
import { Scene } from "./scene.js";
import { Timeline } from "./timeline.js";

const LEAST_READABLE = 0.45;
const LIVE_NOTE = "00× · 000 ms";

export function mount(element, data, options = {}) {
  const scene = new Scene(data, { select, toggle });
  const timeline = new Timeline(seek);
  const canvas = svg("svg", { class: "gf-canvas", role: "group", "aria-label": data.name }, scene.markers, scene.element);
  const camera = new Camera(canvas, scene.element);
  const groups = data.nodes.filter((node) => node.is_open).map((node) => node.id);
  let open = new Set(groups.filter((id) => scene.ancestors(id).length < data.depth));
  let history = new History(options.state);
  let [selected, found, isLive, request] = [null, [], false, 0];

  const search = html("input", { type: "search", placeholder: "Search  /", "aria-label": "Search nodes", oninput: find });
  const matches = html("output");
  const outcome = html("span", { class: "gf-outcome" });
  const details = html("div", { class: "gf-details", tabindex: 0, role: "region", "aria-label": "Details" });
  const actions = {
    "-": ["minus", "Zoom out", () => camera.zoom(0.8)],
    "+": ["plus", "Zoom in", () => camera.zoom(1.25)],
    f: ["fit", "Fit", fit],
    ...(groups.length && {
      o: ["open", "Open all sub-graphs", () => reopen(groups)],
      c: ["close", "Close all sub-graphs", () => reopen([])],
    }),
    ...(!options.compact && { t: ["theme", "Light or dark", switchTheme] }),
  };
  const buttons = Object.entries(actions).map(([key, [name, label, act]]) => button(name, label, key, act));
  const root = html(
    "div",
    { class: `gf${options.compact ? " gf-compact" : ""}`, "data-theme": options.theme, tabindex: -1 },
    html("header", {}, html("h1", {}, data.name), outcome, matches, search, buttons),
    html("div", { class: "gf-stage" }, canvas, scene.legend(), timeline.controls),
    html("aside", {}, timeline.list, details),
  );
  element.append(root);

  function draw() {
    scene.draw(open, (id) => {
      if (!history.steps.length) return null;
      const longest = history.longest.get(id) ?? "";
      return isLive && longest.length <= LIVE_NOTE.length ? LIVE_NOTE : longest;
    });
    paint();
    settle();
  }

  function settle() {
    if (!camera.isMoved) camera.fit(scene.size, LEAST_READABLE, data.direction === "right");
  }

  function fit() {
    camera.fit(scene.size);
  }

  // What stands for a node on the screen: itself, or the closed sub-graph around it.
  function visible(id) {
    return [id, ...scene.ancestors(id)].find((each) => scene.shown.has(each));
  }

  function paint() {
    const step = history.current;
    const now = new Set(step ? [visible(step.id), ...history.currentEdges] : []);
    scene.paint(step ? history.lights : null, now, selected, new Set(found.map(visible)));
    root.classList.toggle("gf-has-run", Boolean(step));
    root.classList.toggle("gf-has-selection", Boolean(selected));
    const last = history.steps.at(-1);
    outcome.textContent = outcome.dataset.status = last ? (last.status ?? "running") : "";
    const panel = selected ? nodePanel(scene.nodes.get(selected), data.words, history) : step && stepPanel(history);
    details.replaceChildren(html("div", {}, panel));
    timeline.show(history);
  }

  function select(id) {
    selected = id === selected ? null : id;
    paint();
  }

  function show(id) {
    const closed = scene.ancestors(id).filter((each) => !open.has(each));
    selected = id;
    for (const each of closed) open.add(each);
    (closed.length ? draw : paint)();
    settle(); // the panel may just have taken some of the room
    camera.reveal(scene.shown.get(id).element);
  }

  function toggle(id) {
    if (!open.delete(id)) open.add(id);
    draw();
    scene.shown.get(id).element.focus({ preventScroll: true });
    camera.reveal(scene.shown.get(id).element);
  }

  function reopen(ids) {
    open = new Set(ids);
    camera.isMoved = false;
    draw();
  }

  function seek(position) {
    history.seek(position);
    selected = null;
    paint();
    const shown = scene.shown.get(visible(history.current?.id));
    if (shown) camera.reveal(shown.element);
  }

  function find() {
    const wanted = search.value.trim().toLowerCase();
    const fits = ({ name, label, details: { source, inputs, outputs } }) =>
      source && [name, label, inputs, outputs].some((text) => text?.toLowerCase().includes(wanted));
    found = wanted ? data.nodes.filter(fits).map((node) => node.id) : [];
    matches.textContent = wanted ? `${found.length} found` : "";
    paint();
  }

  function switchTheme() {
    const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    root.dataset.theme = isDark ? "light" : "dark";
  }

  function onKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey || event.defaultPrevented) return;
    const { key, target } = event;
    const pan = { ArrowLeft: [60, 0], ArrowRight: [-60, 0], ArrowUp: [0, 60], ArrowDown: [0, -60] }[key];
    const row = { ArrowLeft: timeline.row - 1, ArrowRight: timeline.row + 1, Home: 0, End: Infinity }[key];
    if (key === "Escape") {
      [search.value, selected] = ["", null];
      find();
      root.focus();
    } else if (target === search) {
      if (key !== "Enter" || !found.length) return;
      show(found[(found.indexOf(selected) + 1) % found.length]);
    } else if (row !== undefined && history.current && !event.shiftKey) timeline.go(row);
    else if (pan && !target.closest?.("aside")) camera.pan(...pan);
    else if (key === "/") search.focus();
    else if (key === "p") timeline.play();
    else if (key === "=" || Object.hasOwn(actions, key)) actions[key === "=" ? "+" : key][2]();
    else return;
    event.preventDefault();
  }

  function add(step) {
    timeline.add(step, history.steps.length);
    history.add(step);
  }

  // Steps may come far faster than frames, so they are drawn together.
  function feed(step) {
    const isFollowing = history.position === history.steps.length - 1;
    const isNew = !isLive || !history.steps.length;
    const outgrows = ([id, [, note]]) => note.length > Math.max(LIVE_NOTE.length, history.longest.get(id)?.length ?? 0);
    if (isNew || Object.entries(step.nodes).some(outgrows)) scene.isStale = true;
    isLive = true;
    add(step);
    if (isFollowing) history.seek(Infinity);
    request ||= requestAnimationFrame(() => {
      (scene.isStale ? draw : paint)();
      [scene.isStale, request] = [false, 0];
    });
  }

  const keys = options.keys ?? root;
  const observer = new ResizeObserver(settle);
  keys.addEventListener("keydown", onKey);
  canvas.addEventListener("focusin", ({ target }) => target.matches(":focus-visible") && camera.reveal(target));
  for (const step of options.steps ?? []) add(step);
  history.seek(Infinity);
  draw();
  observer.observe(canvas);

  return {
    feed,
    seek,
    fit,
    select(name) {
      const node = data.nodes.find((each) => each.name === name);
      if (node) show(node.id);
    },
    reset(state) {
      history = new History(state);
      timeline.rows = [];
      timeline.play(false);
      paint();
    },
    destroy() {
      timeline.play(false);
      cancelAnimationFrame(request);
      observer.disconnect();
      keys.removeEventListener("keydown", onKey);
      root.remove();
    },
  };
}
