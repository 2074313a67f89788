// Forms that send something, and say beside the field what the server would not take.
import { field, resolved, titled } from "./fields.js";
import { html } from "./viewer.js";
import { t } from "./words.js";

export const submit = (label, attributes) => html("button", { class: "primary", ...attributes }, label);

export function form(children, buttons, send) {
  const fault = html("p", { class: "fault", role: "alert" });
  const element = html("form", { onsubmit }, children, fault, html("div", { class: "buttons" }, buttons));
  async function onsubmit(event) {
    event.preventDefault();
    if (element.ariaBusy === "true") return;
    element.ariaBusy = "true";
    fault.textContent = "";
    for (const old of element.querySelectorAll("small.fault")) old.remove();
    for (const old of element.querySelectorAll("[aria-invalid]")) old.ariaInvalid = null;
    try {
      await send(event.submitter);
    } catch (error) {
      const places = [...element.querySelectorAll("[data-path]")];
      const placed = (error.problems ?? []).filter(({ path, message }) => {
        const place = places.find((each) => each.dataset.path === JSON.stringify(path));
        place?.append(html("small", { class: "fault", role: "alert" }, message));
        place?.querySelector("input, textarea, select")?.setAttribute("aria-invalid", true);
        return place;
      });
      if (!placed.length || placed.length < error.problems.length) fault.textContent = error.message;
      element.querySelector("[aria-invalid]")?.focus();
    }
    element.ariaBusy = null;
  }
  return element;
}

export const fieldsOf = (schema, values) => field(resolved(schema, schema), values, { root: schema, path: [], label: "" });

// The fields of one of several events. Its value names the event, where there is a choice.
export function eventFields(events) {
  const kind = html("select", { "aria-label": t("kind"), onchange: show }, events.map((each) => html("option", {}, titled(each.schema.title ?? each.type))));
  const holder = html("div");
  let fields;
  function show() {
    const { schema } = events[kind.selectedIndex];
    const { locale, ...properties } = resolved(schema, schema).properties ?? {};
    // A `locale` that may be left out is filled in by the page.
    fields = fieldsOf(locale?.default === null ? { ...schema, properties } : schema);
    holder.replaceChildren(fields.element);
  }
  show();
  const read = () => (events.length > 1 ? { [events[kind.selectedIndex].type]: fields.read() } : fields.read());
  return { element: [events.length > 1 && kind, holder], read };
}

export const shown = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));

export function table(values) {
  const entries = Object.entries(values).filter(([, value]) => value !== null);
  return entries.length > 0 && html("dl", {}, entries.map(([name, value]) => [html("dt", {}, titled(name)), html("dd", {}, shown(value))]));
}
