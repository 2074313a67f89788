// The card with which an open request is answered, and the view that lists them all.
import { path } from "./api.js";
import { eventFields, form, submit, table } from "./forms.js";
import { html } from "./viewer.js";
import { t, when } from "./words.js";

export function requestCard(api, request, onAnswered, extra) {
  const { prompt, deadline, ...data } = request.event.data;
  const answer = async (value) => {
    await api.post(path`runs/${request.run_id}/answer`, { answer: value, request: request.id });
    onAnswered();
  };
  const isConfirmation = request.event.type === "ConfirmationRequest";
  const title = isConfirmation ? t("confirm", data.tool) : request.prompt || t("paused");
  let body;
  if (isConfirmation) {
    // A textarea, because Enter in an input would approve what one is giving a reason against.
    const reason = html("textarea", { rows: 1, placeholder: t("reason"), "aria-label": t("reason") });
    const buttons = [submit(t("approve"), { value: "yes" }), submit(t("reject"), { class: "" }), extra];
    body = form([table(data.args), reason], buttons, (button) => answer({ approved: button.value === "yes", reason: reason.value || null }));
  } else {
    const fields = request.answers.length > 0 && eventFields(request.answers);
    body = form([table(data), fields.element], [fields && submit(t("answer")), extra], () => answer(fields.read()));
  }
  const due = request.deadline && html("small", {}, t("due", when(request.deadline)));
  return html("section", { class: "card request", "aria-label": title, "data-id": request.id }, html("h3", {}, title), due, body);
}

// Cards that are there already stay as they are, with what has been typed into them.
export function showCards(holder, requests, make) {
  const wanted = new Map(requests.map((request) => [request.id, request]));
  for (const card of [...holder.children]) if (!wanted.delete(card.dataset.id)) card.remove();
  holder.append(...[...wanted.values()].map(make));
}

export function requestsView({ api, link, refresh }) {
  const cards = html("div", { class: "cards", "data-empty": t("noRequests") });
  const open = (request) => html("a", { href: link({ session: request.session_id }) }, t("open"));
  return {
    element: html("main", { class: "sheet" }, html("h2", {}, t("requests")), cards),
    update: ({ requests }) => showCards(cards, requests, (request) => requestCard(api, request, refresh, open(request))),
  };
}
