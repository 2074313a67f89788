// Calls to the server. Addresses are relative, so the page works under any prefix.
import { locale, t } from "./words.js";

const KEY = `graphflow.token:${location.pathname}`;
export const hasToken = () => sessionStorage.getItem(KEY) !== null;
export const keepToken = (token) => sessionStorage.setItem(KEY, token);
export const path = (parts, ...names) => String.raw(parts, ...names.map(encodeURIComponent));

export class Api {
  constructor(flow) {
    this.flow = flow;
  }

  async fetch(method, address, { body, query, signal } = {}) {
    const search = new URLSearchParams({ locale, ...(this.flow && { flow: this.flow }), ...query });
    const headers = { "Content-Type": "application/json" };
    if (hasToken()) headers.Authorization = `Bearer ${sessionStorage.getItem(KEY)}`;
    const response = await fetch(`api/${address}?${search}`, { method, headers, signal, body: JSON.stringify(body) }).catch(
      (error) => Promise.reject(signal?.aborted ? error : new Error(t("offline"))),
    );
    if (response.ok) return response;
    const { detail, problems } = await response.json().catch(() => ({}));
    throw Object.assign(new Error(detail ?? response.statusText), { status: response.status, problems });
  }

  async get(address, query) {
    return (await this.fetch("GET", address, { query })).json();
  }

  async post(address, body) {
    return (await this.fetch("POST", address, { body })).json();
  }

  // EventSource cannot send a token, so the stream is read by hand. The server puts each message's data on one line.
  async *stream(address, query, signal) {
    const { body, status } = await this.fetch("GET", address, { query, signal });
    if (status === 204) return yield { type: "rest" };
    const reader = body.pipeThrough(new TextDecoderStream()).getReader();
    let [rest, id] = ["", undefined];
    for (let piece; !(piece = await reader.read()).done; ) {
      const lines = (rest + piece.value).split("\n");
      rest = lines.pop();
      for (const line of lines) {
        signal.throwIfAborted();
        if (line.startsWith("id: ")) id = line.slice(4);
        else if (line.startsWith("data: ")) yield { ...JSON.parse(line.slice(6)), lastId: id };
      }
    }
  }

  // Gives each message to `hear`, rejoining where the connection broke, and returns the run once it is at rest.
  async follow(run, after, signal, hear, onRejoin) {
    for (let pause = 250; ; pause = Math.min(pause * 2, 5000)) {
      try {
        for await (const message of this.stream(path`runs/${run}/events`, { after }, signal)) {
          if (message.type === "result") return message;
          if (message.type === "rest") return await this.get(path`runs/${run}`);
          if (message.type === "error") throw Object.assign(new Error(message.detail), { status: message.status });
          if (pause > 250) onRejoin();
          [after, pause] = [message.lastId ?? after, 250];
          hear(message);
        }
      } catch (error) {
        if (signal.aborted || error.status <= 500) throw error;
      }
      await new Promise((resolve) => setTimeout(resolve, pause));
    }
  }
}
