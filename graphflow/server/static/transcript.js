// The conversation, built from a session's records and, while a run goes on, its chunks and thoughts.
import { shown, table } from "./forms.js";
import { html } from "./viewer.js";
import { t } from "./words.js";

const squeezed = (text) => text.replace(/\s+/g, "");

export class Transcript {
  element = html("div", { class: "transcript", role: "log" });
  #open = new Map(); // for each execution that is under way: { text, thought }
  #calls = new Map();
  #said = [];
  #concluded = null;

  constructor(name, nodes) {
    this.name = name;
    this.nodes = new Map(nodes.map((node) => [node.name, node]));
  }

  hear(message) {
    const { type, execution } = message;
    if (type === "chunk") return this.#speech(message, "text").body.append(message.text);
    if (type === "thought") {
      // A model streams its thinking in pieces, while each of a step's thoughts is whole.
      const { body } = this.#speech(message, "thought");
      return body.append(body.firstChild && this.nodes.get(message.node)?.kind !== "llm" ? "\n" : "", message.text);
    }
    if (type === "display") {
      const { node, execution, attempt, ...data } = message.event.data;
      return this.#fold(message.event.type, "", table(data));
    }
    if (type === "dropped") return;
    // What a failed or interrupted attempt streamed is no part of the answer.
    if (type === "resumed" || type === "ended") for (const each of [...this.#open.keys()]) this.#close(each, true);
    if (type === "failed") {
      this.#close(execution, true);
      if (message.will_retry) this.note(t("retrying", this.#label(message.node)));
    }
    if (type === "started") this.#said = [];
    for (const part of ["thought", "text"]) {
      const text = message.messages.map((each) => each[part]).filter(Boolean).join("\n\n");
      if (text) this.#speech(message, part, message.messages[0].author).body.textContent = text;
    }
    this.#close(execution, false);
    for (const event of message.events) this.#event(message, event);
    if (type === "ended" && ["cancelled", "escalated"].includes(message.status)) this.note(t(message.status));
  }

  note(text, kind = "") {
    return this.#add(html("p", { class: `note ${kind}` }, text));
  }

  #event(record, { type, data }) {
    if (record.type === "started") {
      const { text, locale, attachments, ...rest } = data;
      const content = [text, table(rest), (attachments ?? []).map((each) => html("small", {}, each.name ?? each.mime_type))];
      if (content.flat().some(Boolean)) this.#add(html("div", { class: "bubble user" }, content));
    } else if (type === "ToolCallEvent" && data.tool !== "transfer_to_agent") {
      const given = Object.entries(data.args).map(([name, value]) => `${name}: ${JSON.stringify(value)}`).join(", ");
      this.#calls.set(`${data.agent} ${data.call_id}`, this.#fold(data.tool, given, table(data.args)));
    } else if (type === "ToolResultEvent") {
      const call = this.#calls.get(`${data.agent} ${data.call_id}`);
      call?.setAttribute("data-outcome", data.outcome);
      call?.append(html("h4", {}, t("result")), table(data.response) || "");
    } else if (type === "TransferEvent") this.note(t("transfer", data.agent, data.to));
    else if (type === "CodeEvent") this.#fold(t("code"), data.code, html("pre", {}, data.code));
    else if (type === "Confirmation") this.note([t(data.approved ? "approved" : "refused"), data.by, data.reason].filter(Boolean).join(" · "));
    else if (type === "Expired") this.note(t("expired"));
    else if (this.nodes.get(record.node)?.kind === "human") this.#add(html("div", { class: "bubble user" }, table(data) || type));
  }

  // Shows what a run came to, unless it has been said already.
  conclude({ run_id, status, output }) {
    if (!output || this.#concluded === run_id) return;
    this.#concluded = run_id;
    const { final_message, reason, result, agent, ...rest } = output.data;
    const text = (status === "escalated" ? reason : final_message) ?? "";
    const unsaid = this.#said.toSorted((a, b) => b.length - a.length).reduce((left, said) => left.replace(said, ""), squeezed(text));
    const fields = output.type === "AgentReply" ? {} : { ...rest, agent: agent ?? null, reason: status === "escalated" ? null : (reason ?? null) };
    const hasResult = result !== null && result !== undefined && !(text && output.type === "AgentReply");
    const content = [unsaid && text, table(fields), hasResult && html("pre", {}, shown(result))].filter(Boolean);
    if (content.length) this.#bubble(this.name).body.append(...content);
    else if (status === "completed" && !this.#said.length) this.note(t(status));
  }

  #speech({ execution, node }, part, author) {
    if (!this.#open.has(execution)) this.#open.set(execution, {});
    const open = this.#open.get(execution);
    if (!open[part] && part === "text") {
      const parent = node.slice(0, Math.max(0, node.lastIndexOf("/")));
      open.text = this.#bubble(parent ? this.#label(parent) : this.name);
      open.text.element.ariaBusy = "true";
    } else if (!open[part]) {
      const body = html("p");
      open.thought = { body, element: this.#add(html("details", { class: "thought", open: "" }, html("summary", {}, t("thought")), body)) };
    }
    if (author && author !== "assistant" && part === "text") open.text.element.firstChild.textContent = author;
    return open[part];
  }

  #close(execution, isDropped) {
    const { text, thought } = this.#open.get(execution) ?? {};
    this.#open.delete(execution);
    if (isDropped) return [text, thought].forEach((each) => each?.element.remove());
    if (!text) return;
    text.element.ariaBusy = null;
    this.#said.push(squeezed(text.body.textContent));
  }

  #bubble(author) {
    const body = html("div", { class: "bubble agent" });
    return { body, element: this.#add(html("div", { class: "speech" }, html("small", {}, author), body)) };
  }

  #fold(title, preview, content) {
    return this.#add(html("details", { class: "tool" }, html("summary", {}, html("b", {}, title), html("span", {}, preview)), content));
  }

  #label(node) {
    return this.nodes.get(node)?.label ?? node;
  }

  #add(element) {
    this.element.append(element);
    return element;
  }
}
