// The controls that move through a run, and its list of steps, of which only the rows in sight exist.
import { button, html, icon } from "./dom.js";
import { isListed } from "./history.js";
import { stepSummary, stepTitle } from "./panels.js";

const ROW = 26;

export class Timeline {
  rows = []; // the positions of the steps that are listed

  constructor(seek) {
    this.seek = seek;
    this.playButton = button("play", "Play or pause", "p", () => this.play());
    this.slider = html("input", { type: "range", min: 0, "aria-label": "Step", oninput: () => this.go(+this.slider.value) });
    this.counter = html("output");
    this.controls = html(
      "div",
      { class: "gf-controls" },
      button("first", "First step", "Home", () => this.go(0)),
      button("back", "Previous step", "←", () => this.go(this.row - 1)),
      this.playButton,
      button("next", "Next step", "→", () => this.go(this.row + 1)),
      button("last", "Last step", "End", () => this.go(Infinity)),
      this.slider,
      this.counter,
    );
    this.sheet = html("div");
    this.list = html("div", { class: "gf-steps", "aria-label": "Steps", onscroll: () => this.#fill() }, this.sheet);
  }

  add(step, position) {
    if (isListed(step)) this.rows.push(position);
  }

  go(row) {
    if (this.rows.length) this.seek((this.rows[Math.max(0, row) + 1] ?? Infinity) - 1);
  }

  play(isWanted = !this.timer) {
    this.timer = clearInterval(this.timer);
    this.playButton.replaceChildren(icon(isWanted ? "pause" : "play"));
    if (!isWanted) return;
    if (this.row >= this.rows.length - 1) this.go(0);
    this.timer = setInterval(() => (this.row < this.rows.length - 1 ? this.go(this.row + 1) : this.play(false)), 500);
  }

  show(history) {
    this.history = history;
    this.row = this.rows.findLastIndex((position) => position <= history.position);
    Object.assign(this.slider, { max: this.rows.length - 1, value: this.row });
    this.counter.textContent = `${this.row + 1} / ${this.rows.length}`;
    this.sheet.style.height = `${this.rows.length * ROW}px`;
    const [top, { scrollTop, clientHeight }] = [this.row * ROW, this.list];
    this.list.scrollTop = Math.max(Math.min(scrollTop, top), top + ROW - clientHeight);
    this.#fill();
  }

  #fill() {
    const first = Math.floor(this.list.scrollTop / ROW);
    const rows = this.rows.slice(first, first + this.list.clientHeight / ROW + 2).map((position, index) => {
      const [step, row] = [this.history.steps[position], first + index];
      const attributes = {
        class: `gf-row${step.message ? " gf-fault" : ""}`,
        "aria-current": row === this.row ? "step" : null,
        "--top": `${row * ROW}px`,
        onclick: () => this.go(row),
      };
      const parts = [html("b", {}, stepTitle(step)), html("span", {}, stepSummary(step)), html("small", {}, step.took)];
      return html("div", attributes, parts);
    });
    this.sheet.replaceChildren(...rows);
  }
}
