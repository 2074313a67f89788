// The page's frame: signing in, the header, the list of sessions, and which view is shown.
import { Api, hasToken, keepToken } from "./api.js";
import { chatView } from "./chat.js";
import { form, submit } from "./forms.js";
import { profilesView } from "./profiles.js";
import { requestsView } from "./requests.js";
import { html, icon } from "./viewer.js";
import { LANGUAGES, language, t, when } from "./words.js";

const REFRESH_MS = 4000;
const PAGE = 30;
const root = document.documentElement;
const toast = html("p", { class: "toast", role: "alert", onclick: () => (toast.textContent = "") });

// The address's fragment says where the user is. A token is taken out of it at once, and so out of the history.
function readPlace() {
  const { token, ...place } = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  if (token) {
    keepToken(token);
    history.replaceState(null, "", `${location.pathname}${location.search}#${new URLSearchParams(place)}`.replace(/#$/, ""));
  }
  return place;
}

function complain(error) {
  if (error.status === 401) return signIn();
  toast.textContent = error.message;
  setTimeout(() => (toast.textContent = ""), 8000);
}

function signIn() {
  if (document.querySelector(".sign-in")) return;
  const input = html("input", { type: "password", required: "", pattern: " *[!-~]+ *", autocomplete: "off", "aria-label": t("token"), placeholder: t("token") });
  const help = html("p", {}, t(hasToken() ? "badToken" : "signInHelp"));
  const entry = form([help, input], submit(t("signIn")), () => (keepToken(input.value.trim()), location.reload()));
  document.body.replaceChildren(html("main", { class: "card sign-in" }, html("h1", {}, "graphflow"), entry));
  addEventListener("hashchange", () => location.reload());
  input.focus();
}

function switchTheme() {
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("graphflow.theme", (root.dataset.theme = isDark ? "light" : "dark"));
}

function chooser(label, options, value, choose) {
  const select = html("select", { "aria-label": label, onchange: () => (choose(select.value), location.reload()) });
  select.append(...options.map(([key, text]) => html("option", { value: key }, text)));
  select.value = value;
  return select;
}

async function main() {
  let place = readPlace();
  const [me, flows] = await Promise.all([new Api().get("me"), new Api().get("flows")]);
  const flow = flows.find((each) => each.name === place.flow) ?? flows[0];
  const api = new Api(flow.name);
  root.classList.toggle("only-watches", !me.may_answer);
  const graph = await api.get("graph", { direction: innerWidth > 1000 ? "down" : "right" });
  const link = (to) => `#${new URLSearchParams({ ...(flows.length > 1 && { flow: flow.name }), ...to })}`;
  const views = { chat: chatView, requests: requestsView, ...(flow.has_config && me.may_edit_profiles && { profiles: profilesView }) };
  let [view, limit, listed, asked] = [null, PAGE, "", 0];

  const badge = html("span", { class: "badge" });
  const tabs = Object.keys(views).map((name) => html("a", { href: link({ view: name }), "data-view": name }, t(name), name === "requests" && badge));
  const sessions = html("ul");
  const more = html("button", { class: "quiet", hidden: "", onclick: () => ((limit += PAGE), refresh()) }, t("more"));
  const holder = html("div", { class: "view" });
  const names = flows.map(({ name }) => [name, name]);
  document.title = `${flow.name} · graphflow`;
  document.body.replaceChildren(
    html("header", { class: "top" },
      html("h1", {}, flows.length > 1 ? chooser(t("flow"), names, flow.name, (name) => history.pushState(null, "", link({ flow: name }))) : flow.name),
      html("nav", { class: "tabs" }, tabs),
      html("small", {}, me.user),
      chooser(t("language"), Object.entries(LANGUAGES), language, (tag) => localStorage.setItem("graphflow.locale", tag)),
      html("button", { class: "quiet icon", "aria-label": t("theme"), title: t("theme"), onclick: switchTheme }, icon("theme"))),
    html("nav", { class: "sessions", "aria-label": t("sessions") },
      html("button", { onclick: () => (history.pushState(null, "", link({})), route()) }, `+ ${t("newSession")}`), sessions, more),
    holder,
    toast,
  );

  function sessionRow({ id, title, status, updated }) {
    const current = id === place.session ? "page" : null;
    const state = status !== "completed" && status && html("span", { class: "status", "data-status": status }, t(status));
    return html("li", {}, html("a", { href: link({ session: id }), "aria-current": current }, html("b", {}, title || id), html("small", {}, when(updated), state)));
  }

  async function refresh() {
    const turn = ++asked;
    try {
      const [found, requests] = await Promise.all([api.get("sessions", { limit: Math.min(limit, 1000) }), api.get("requests")]);
      if (turn !== asked) return;
      badge.textContent = requests.length || "";
      more.hidden = found.length < limit;
      if (listed !== (listed = JSON.stringify([found, place.session]))) {
        const focused = sessions.contains(document.activeElement) && document.activeElement.href;
        sessions.replaceChildren(...found.map(sessionRow));
        [...sessions.querySelectorAll("a")].find((each) => each.href === focused)?.focus();
      }
      if (place.session) tabs[0].href = link({ session: place.session });
      view.update?.({ sessions: found, requests });
    } catch (error) {
      complain(error);
    }
  }

  function route() {
    place = readPlace();
    if ((place.flow ?? flow.name) !== flow.name && flows.some((each) => each.name === place.flow)) return location.reload();
    const name = Object.hasOwn(views, place.view) ? place.view : "chat";
    for (const tab of tabs) tab.ariaCurrent = tab.dataset.view === name ? "page" : null;
    if (name === "chat") tabs[0].href = link({ view: "chat" });
    view?.end?.();
    view = views[name]({ api, flow, graph, place, link, refresh, complain });
    holder.replaceChildren(view.element);
    view.begin?.();
    refresh();
  }

  addEventListener("hashchange", route);
  setInterval(() => !document.hidden && holder.isConnected && refresh(), REFRESH_MS);
  route();
}

root.lang = language;
if (localStorage.getItem("graphflow.theme")) root.dataset.theme = localStorage.getItem("graphflow.theme");
document.body.append(toast);
main().catch(complain);
