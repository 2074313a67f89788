// The admin's view: named profiles, each a form made from the config's JSON Schema.
import { path } from "./api.js";
import { fieldsOf, form, submit } from "./forms.js";
import { html } from "./viewer.js";
import { t } from "./words.js";

export function profilesView({ api, complain }) {
  const [names, editor] = [html("nav", { class: "chips", "aria-label": t("profiles") }), html("div", { class: "card" })];

  async function show(name, note) {
    const [known, base] = await Promise.all([api.get("profiles"), api.get("config")]);
    if (name === undefined) name = known[0] ?? null;
    const saved = name === null ? {} : (await api.get(path`profiles/${name}`)).values;
    // One that no longer fits the flow cannot be laid over it, but must still open, to be put right.
    const current = name === null ? base : await api.get("config", { profile: name }).catch(() => ({ values: { ...base.values, ...saved } }));
    const chip = (each, label) => html("button", { "aria-current": each === name || null, onclick: () => show(each).catch(complain) }, label);
    names.replaceChildren(...known.map((each) => chip(each, each)), chip(null, `+ ${t("newProfile")}`));

    const input = html("input", { id: "profile-name", required: "", maxlength: 100, value: name, readonly: name === null ? null : "" });
    const fields = fieldsOf(base.schema, current.values);
    const remove = async () => {
      if (!confirm(t("sure", name))) return;
      await api.fetch("DELETE", path`profiles/${name}`);
      await show();
    };
    const save = submit(t("save"));
    const buttons = [save, name !== null && html("button", { type: "button", onclick: () => remove().catch(complain) }, t("delete")), html("span", { role: "status", class: "good" }, note)];
    const nameRow = html("div", { class: "field" }, html("label", { for: input.id }, t("name")), input);
    editor.replaceChildren(form([nameRow, fields.element], buttons, async () => {
      const chosen = name ?? input.value.trim();
      if (name === null && known.includes(chosen)) throw new Error(t("taken"));
      await api.fetch("PUT", path`profiles/${chosen}`, { body: changed(fields.read(), base.values, base.schema, base.schema) });
      await show(chosen, t("saved"));
    }));
    if (note) save.focus();
  }

  show().catch(complain);
  return { element: html("main", { class: "sheet" }, html("h2", {}, t("profiles")), names, editor) };
}

// A profile holds only what differs, so the rest goes on following the code.
function changed(values, base, schema, root) {
  const differing = Object.entries(values).filter(([name, value]) => JSON.stringify(value) !== JSON.stringify(base[name]));
  return Object.fromEntries(differing.map(([name, value]) => {
    const section = root.$defs?.[schema.properties[name]?.$ref?.split("/").pop()];
    return [name, section?.properties && base[name] ? changed(value, base[name], section, root) : value];
  }));
}
