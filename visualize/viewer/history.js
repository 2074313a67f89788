// A run's steps, and what they add up to at any one of them.

// Without a prototype, so that a key such as __proto__ is only a key.
function bare(value) {
  if (Array.isArray(value)) return value.map(bare);
  if (value === null || typeof value !== "object") return value;
  const copy = Object.create(null);
  for (const [key, item] of Object.entries(value)) copy[key] = bare(item);
  return copy;
}

// A step of plumbing counts as part of the step before it, unless it failed or changed the state.
export const isListed = (step) =>
  !step.plumbing || step.kind === "fail" || Boolean(step.changes?.some(([, op]) => op !== "log"));

export class History {
  steps = [];
  longest = new Map(); // each node's longest note, so that the layout need not change from step to step

  constructor(state) {
    this.before = state ?? {};
    this.#rewind();
  }

  add(step) {
    this.steps.push(step);
    for (const [id, [, note]] of Object.entries(step.nodes)) {
      if (note.length > (this.longest.get(id) ?? "").length) this.longest.set(id, note);
    }
  }

  get current() {
    return this.latest(isListed);
  }

  // The edges that the current step took, itself or by way of the plumbing after it.
  get currentEdges() {
    const first = this.steps.lastIndexOf(this.current, this.position);
    return this.steps.slice(first, this.position + 1).flatMap((step) => Object.keys(step.edges));
  }

  seek(position) {
    position = Math.min(this.steps.length - 1, Math.max(0, position));
    if (position < this.position) this.#rewind();
    while (this.position < position) this.#apply(this.steps[++this.position]);
  }

  // The latest step so far that passes the test.
  latest(test) {
    for (let index = this.position; index >= 0; index--) if (test(this.steps[index])) return this.steps[index];
    return null;
  }

  #rewind() {
    this.position = -1;
    this.lights = new Map();
    this.spaces = bare({ session: this.before, run: {}, artifacts: {} });
  }

  #apply(step) {
    if (step.kind === "start") this.spaces.run = bare({});
    for (const part of [step.nodes, step.edges]) {
      for (const [id, light] of Object.entries(part)) this.lights.set(id, light);
    }
    for (const [space, op, path, value] of step.changes ?? []) {
      if (op === "log") continue;
      let holder = this.spaces[space];
      for (const key of path.slice(0, -1)) {
        if (holder[key] === null || typeof holder[key] !== "object") holder[key] = bare({});
        holder = holder[key];
      }
      const key = path.at(-1);
      if (op === "delete") delete holder[key];
      else if (op === "extend" && Array.isArray(holder[key])) holder[key].push(...bare(value));
      else if (op === "extend" && typeof holder[key] === "string") holder[key] += value;
      else holder[key] = bare(value);
    }
  }
}
