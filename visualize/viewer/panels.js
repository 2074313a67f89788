// What the side panel says of a node, of the current step and of the state.
import { html } from "./dom.js";

const section = (title, ...body) => body.flat().some(Boolean) && html("section", {}, html("h3", {}, title), body);

// JSON with its texts on real lines, which is how prompts and answers are read.
function fields(value) {
  const entries = Object.entries(value);
  if (!entries.length) return null;
  const shown = (item) => {
    const line = typeof item === "string" && item ? item : JSON.stringify(item);
    return typeof item === "object" && line.length > 44 ? JSON.stringify(item, null, 2) : line;
  };
  return html("dl", {}, entries.map(([key, item]) => html("div", {}, html("dt", {}, key), html("dd", {}, shown(item)))));
}

function events(groups) {
  return groups.map(({ type, count, events: shown }) => [
    shown.map((event) => html("div", { class: "gf-card" }, html("b", {}, type), fields(event))),
    count > shown.length && html("p", {}, `and ${(count - shown.length).toLocaleString("en")} more ${type}`),
  ]);
}

export function stepTitle(step) {
  return step.node ?? { start: "started", resume: "resumed", end: step.status }[step.kind];
}

export function stepSummary(step) {
  if (step.message) return step.verdict === "retry" ? `will retry: ${step.message}` : step.message;
  const sent = (step.sent ?? []).map(({ type, count }) => (count > 1 ? `${type} ×${count}` : type)).join(", ");
  return step.kind === "enter" ? `enters with ${sent}` : sent;
}

export function nodePanel(node, words, history) {
  const { description, ...facts } = node.details;
  const [status, note] = history.lights.get(node.id) ?? [history.steps.length ? "idle" : ""];
  const arrives = (group) => group.moves.some(([, target]) => target === node.id);
  const given = history.latest((step) => step.sent?.some(arrives));
  const last = history.latest((step) => step.node === node.name && step.kind !== "enter");
  const kind = words[node.kind].replace("{} ", "");
  return [
    html("h2", {}, node.label),
    html("p", { class: "gf-muted" }, [kind, words[node.status || status], note].filter(Boolean).join(" · ")),
    description && html("p", {}, description),
    fields(node.parent && node.details.source ? { name: node.name, ...facts } : facts),
    given && section("Latest input", events(given.sent.filter(arrives))),
    last?.message && section("Latest failure", html("p", { class: "gf-fault" }, last.message)),
    last?.sent && section("Latest output", events(last.sent)),
  ];
}

export function stepPanel(history) {
  const step = history.current;
  const since = `at ${(step.at - history.steps[0].at).toFixed(3)} s`;
  const changes = (step.changes ?? []).map(([, op, path, value]) =>
    fields({ [`${op} ${path.join(".")}`]: op === "delete" ? "" : value }),
  );
  const { session, run, artifacts } = history.spaces;
  return [
    html("h2", {}, stepTitle(step)),
    html("p", { class: "gf-muted" }, step.took ? `${since} · took ${step.took}` : since),
    step.message && html("p", { class: "gf-fault" }, stepSummary(step)),
    section("Events", events(step.sent ?? [])),
    section("Changes", changes),
    step.usage && section("Usage", fields(step.usage)),
    html("div", { class: "gf-state" }, section("State", fields(session) ?? html("p", { class: "gf-muted" }, "empty"))),
    section("State of this run", fields(run)),
    section("Artifacts", fields(artifacts)),
  ];
}
