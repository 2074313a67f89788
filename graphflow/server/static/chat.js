// One session: its conversation, what it waits for, the way to say more, and the graph of its latest run.
import { path } from "./api.js";
import { eventFields, form, submit } from "./forms.js";
import { requestCard, showCards } from "./requests.js";
import { Transcript } from "./transcript.js";
import { html, mount } from "./viewer.js";
import { locale, t } from "./words.js";

export function chatView({ api, flow, graph, place, link, refresh, complain }) {
  let { session } = place;
  let [run, seq, following, drawing] = [null, 0, null, null];
  const transcript = new Transcript(flow.name, graph.nodes);
  const [cards, faults, files] = [html("div", { class: "cards" }), html("div"), html("nav", { class: "chips", "aria-label": t("files") })];
  const welcome = !session && html("div", { class: "welcome" }, html("h2", {}, flow.name), html("p", {}, t(flow.takes_text ? "welcome" : "welcomeForm")));
  const column = html("div", { class: "column" }, welcome, transcript.element, faults, files, cards);
  const scroller = html("div", { class: "scroller", tabindex: 0, role: "region", "aria-label": t("chat") }, column);
  const picture = html("aside", { class: "picture", "aria-label": t("graph") });

  const profile = html("select", { "aria-label": t("profile"), hidden: "", onchange: () => sessionStorage.setItem(`graphflow.profile:${flow.name}`, profile.value) });
  const status = html("span", { class: "status", role: "status" });
  const stop = html("button", { type: "button", hidden: "", onclick: () => act("cancel") }, t("stop"));
  const isChat = flow.takes_text && flow.inputs.length === 1;
  const box = html("textarea", { rows: 1, placeholder: t("message"), "aria-label": t("message"), onkeydown });
  const fields = isChat ? { element: box, read: () => box.value } : eventFields(flow.inputs);
  const send = submit(t(isChat ? "send" : "start"));
  const composer = form(fields.element, [profile, status, stop, send], start);
  composer.className = "composer";

  function onkeydown(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    if (!send.disabled) composer.requestSubmit(send);
  }

  async function start() {
    if (isChat && session && !box.value.trim()) return;
    const input = fields.read();
    const started = await api.post("runs", { input, session, locale, profile: profile.value || null });
    if (box.value === input) box.value = "";
    if (welcome) welcome.remove();
    if (!session) {
      session = place.session = started.session_id;
      history.replaceState(null, "", link({ session }));
    }
    follow(started.run_id);
  }

  function act(verb) {
    api.post(path`runs/${run.run_id}/${verb}`).then(() => follow(run.run_id), complain);
  }

  function show(latest) {
    run = latest;
    const isOpen = run.status === "running" || run.status === "paused";
    [status.textContent, status.dataset.status] = [isOpen ? t(run.status) : "", run.status];
    [send.disabled, stop.hidden] = [isOpen, !isOpen];
    composer.classList.toggle("is-open", isOpen);
    if (run.requests) showCards(cards, run.requests, (request) => requestCard(api, request, () => answered(request)));
    const lines = (run.errors ?? []).slice(-5).map((each) => html("p", {}, t("failedAt", each.node ?? flow.name, each.message ?? each.error_type)));
    const help = run.errors?.[0]?.message === null && html("small", {}, t("seeLog"));
    const retry = run.status === "failed" && html("button", { onclick: () => act("resume") }, t("retry"));
    faults.replaceChildren(lines.length ? html("div", { class: "card failure", role: "alert" }, lines, help, retry) : "");
  }

  function answered(request) {
    cards.querySelector(`[data-id="${request.id}"]`)?.remove();
    (isChat ? box : scroller).focus();
    follow(request.run_id);
  }

  async function follow(id) {
    following?.abort();
    const { signal } = (following = new AbortController());
    show({ run_id: id, status: "running" });
    light(id);
    refresh();
    const hear = (message) => {
      seq = message.lastId;
      transcript.hear(message);
      // A request can be answered while other branches go on.
      if (message.events?.some(({ data }) => "prompt" in data && "deadline" in data)) lookForRequests();
    };
    try {
      lookForRequests();
      const ended = await api.follow(id, seq, signal, hear, () => light(id));
      if (signal.aborted) return;
      following.abort();
      transcript.conclude(ended);
      show(ended);
      refresh();
      api.get(path`sessions/${session}/artifacts`).then(showFiles, complain);
    } catch (error) {
      if (!signal.aborted) complain(error);
    }
  }

  let isLooking = false;
  function lookForRequests() {
    if (isLooking) return;
    isLooking = true;
    setTimeout(async () => {
      isLooking = false;
      const { signal } = following;
      const latest = !signal.aborted && (await api.get(path`runs/${run.run_id}`).catch(() => null));
      if (latest?.status === "running" && !signal.aborted) show(latest);
    }, 300);
  }

  async function light(id) {
    drawing?.abort();
    const { signal } = (drawing = new AbortController());
    let isFirst = true;
    try {
      for await (const step of api.stream(path`runs/${id}/graph`, {}, signal)) {
        if (isFirst) viewer.reset();
        isFirst = false;
        if (step.type === "step") viewer.feed(step);
      }
    } catch {
      // The conversation's own stream says what went wrong, and starts this again when it has rejoined.
    }
  }

  function showFiles(artifacts) {
    const download = async (name) => {
      const content = await (await api.fetch("GET", path`sessions/${session}/artifacts/${name}`)).arrayBuffer();
      const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
      html("a", { href, download: name }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60000);
    };
    files.replaceChildren(...artifacts.map(({ name }) => html("button", { onclick: () => download(name).catch(complain) }, `↓ ${name}`)));
  }

  let isClosed = false;
  async function load() {
    if (flow.has_config) {
      const names = await api.get("profiles");
      profile.append(html("option", { value: "" }, t("noProfile")), ...names.map((name) => html("option", { value: name }, name)));
      profile.selectedIndex = names.indexOf(sessionStorage.getItem(`graphflow.profile:${flow.name}`)) + 1;
      profile.hidden = !names.length;
    }
    if (session && !run) await catchUp();
  }

  // The latest run is followed from its start, as it may still be going.
  async function catchUp() {
    const records = (await api.get(path`sessions/${session}/events`)).filter((each) => each.seq > parseInt(seq));
    const latest = records.at(-1)?.run_id;
    const earlier = records.filter((each) => each.run_id !== latest);
    const isEnding = (record) => record.status === "completed" || record.status === "escalated";
    const results = await Promise.all(earlier.filter(isEnding).map((each) => api.get(path`runs/${each.run_id}`)));
    if (!latest || isClosed || (earlier.length && earlier[0].seq <= parseInt(seq))) return;
    for (const record of earlier) {
      transcript.hear(record);
      if (isEnding(record)) transcript.conclude(results.shift());
      seq = record.seq;
    }
    follow(latest);
  }

  let isAtEnd = true;
  scroller.addEventListener("scroll", () => (isAtEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 80));
  const observer = new ResizeObserver(() => isAtEnd && scroller.scrollTo(0, scroller.scrollHeight));
  observer.observe(column);
  let viewer;
  return {
    element: html("main", { class: "chat" }, html("section", { class: "talk" }, scroller, composer), picture),
    begin() {
      viewer = mount(picture, graph, { compact: true });
      picture.querySelector("[type=search]").placeholder = t("search");
      if (isChat) box.focus();
      load().catch(complain);
    },
    // A deadline, or somebody else's answer, may move the session on.
    update({ sessions }) {
      const updated = sessions.find((each) => each.id === session)?.updated;
      if (following?.signal.aborted && new Date(updated) > new Date(run.updated)) catchUp().catch(complain);
    },
    end() {
      isClosed = true;
      for (const each of [following, drawing]) each?.abort();
      observer.disconnect();
      viewer.destroy();
    },
  };
}
