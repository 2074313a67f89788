// Turns a JSON Schema into inputs. A field is { element, read() }, and read() gives undefined for "left out".
import { html } from "./viewer.js";
import { t } from "./words.js";

const MAX_DEPTH = 12;
const INPUT_TYPES = { date: "date", time: "time", "date-time": "datetime-local", email: "email", uri: "url", password: "password", decimal: "text" };
let count = 0;
const newId = () => `field-${++count}`;
const isObject = (value) => value !== null && typeof value === "object" && !Array.isArray(value);
export const titled = (name) => name.replace(/([a-z])([A-Z])/g, "$1 $2").replaceAll("_", " ").replace(/^./, (first) => first.toUpperCase());

export function resolved(schema, root) {
  if (!isObject(schema)) return {};
  const { $ref, ...own } = schema;
  if (!$ref) return own;
  // A class's name and docstring are for its programmer; the field's own are for the user.
  const { title, description, ...target } = root.$defs?.[$ref.split("/").pop()] ?? {};
  return { ...target, className: title, ...own };
}

// `place` has the root schema, the path to this field, its label, and whether it is required.
export function field(given, value, place) {
  const schema = resolved(given, place.root);
  if (value === undefined) value = schema.default;
  if ("const" in schema) return { element: null, read: () => schema.const };
  const members = (schema.anyOf ?? schema.oneOf)?.map((each) => resolved(each, place.root));
  if (members) return union(schema, members, value, place);
  if (place.path.length > MAX_DEPTH) return json(schema, value, place);
  if (schema.enum) return choice(schema, schema.enum, value, place);
  if (schema.type === "boolean") return place.nullable ? choice(schema, [true, false], value, place) : checkbox(schema, value, place);
  if (schema.type === "integer" || schema.type === "number") return number(schema, value, place);
  if (schema.type === "string") return text(schema, value, place);
  if (schema.properties) return object(schema, value, place);
  if (schema.type === "array" && !schema.prefixItems) return list(schema, value, place);
  if (isObject(schema.additionalProperties)) return map(schema, value, place);
  return json(schema, value, place);
}

function row(schema, place, input, read, kind = "") {
  input.id = newId();
  const label = html("label", { for: input.id }, place.label);
  const help = schema.description && html("small", { id: `${input.id}-help` }, schema.description);
  if (help) input.setAttribute("aria-describedby", help.id);
  input.required = Boolean(place.required && !place.nullable && input.type !== "checkbox");
  const element = html("div", { class: `field ${kind}`, "data-path": JSON.stringify(place.path) }, label, input, help);
  return { element, read: () => read() ?? (place.nullable ? null : undefined) };
}

const group = (schema, place, ...children) =>
  html("fieldset", { "data-path": JSON.stringify(place.path) }, place.label && html("legend", {}, place.label),
    place.label && schema.description && html("small", {}, schema.description), children);

function checkbox(schema, value, place) {
  const input = html("input", { type: "checkbox", checked: value ? "" : null });
  return row(schema, place, input, () => input.checked, "check");
}

function choice(schema, values, value, place) {
  const labels = values.map((each) => (typeof each === "boolean" ? t(each ? "yes" : "no") : String(each)));
  const blank = (place.nullable || !values.includes(value)) && html("option", { value: "" }, "—");
  const input = html("select", {}, blank, labels.map((label, index) => html("option", { value: index }, label)));
  input.value = values.includes(value) ? values.indexOf(value) : "";
  return row(schema, place, input, () => values[input.value]);
}

function number(schema, value, place) {
  const step = schema.type === "integer" ? 1 : "any";
  const input = html("input", { type: "number", step, min: schema.minimum, max: schema.maximum, value });
  return row(schema, place, input, () => (input.value === "" ? undefined : input.valueAsNumber));
}

function text(schema, value, place) {
  const type = INPUT_TYPES[schema.format];
  const limits = { minlength: schema.minLength, maxlength: schema.maxLength };
  const input = type ? html("input", { type, step: 1, ...limits }) : html("textarea", { rows: 1, ...limits });
  if (schema.format === "decimal") input.inputMode = "decimal";
  const isMoment = type === "datetime-local";
  const local = (moment) => new Date(moment - moment.getTimezoneOffset() * 60000).toISOString().slice(0, 19);
  input.value = isMoment && value ? local(new Date(value)) : (value ?? "");
  const shown = input.value;
  return row(schema, place, input, () => {
    if (typeof value === "string" && input.value === shown) return value;
    if (!input.value) return value && !type && !place.nullable ? "" : undefined;
    return isMoment ? new Date(input.value).toISOString() : input.value;
  });
}

function json(schema, value, place) {
  const input = html("textarea", { rows: 2, class: "code", spellcheck: false, placeholder: "JSON" });
  input.value = value === undefined || value === null ? "" : JSON.stringify(value, null, 2);
  const read = () => (input.value.trim() ? JSON.parse(input.value) : undefined);
  input.addEventListener("input", () => {
    try {
      read();
      input.setCustomValidity("");
    } catch {
      input.setCustomValidity(t("notJson"));
    }
  });
  return row(schema, place, input, read);
}

function object(schema, value, place) {
  const fields = Object.entries(schema.properties).map(([name, each]) => {
    const inner = { root: place.root, path: [...place.path, name], label: each.title ?? titled(name) };
    const own = isObject(value) && Object.hasOwn(value, name) ? value[name] : undefined;
    return [name, field(each, own, { ...inner, required: schema.required?.includes(name) })];
  });
  const read = () => Object.fromEntries(fields.map(([name, each]) => [name, each.read()]).filter(([, got]) => got !== undefined));
  return { element: group(schema, place, fields.map(([, each]) => each.element)), read };
}

function rows(schema, place, values, make) {
  const made = new Set();
  const holder = html("div", { class: "items" });
  const append = (value) => {
    const item = make(value, made.size);
    const remove = () => (made.delete(item), element.remove(), add.focus());
    const element = html("div", { class: "item" }, item.element, html("button", { type: "button", class: "quiet", "aria-label": t("remove"), onclick: remove }, "×"));
    made.add(item);
    holder.append(element);
    return element;
  };
  const add = html("button", { type: "button", class: "quiet add", onclick: () => append().querySelector("input, textarea, select, button").focus() }, `+ ${t("add")}`);
  for (const value of values) append(value);
  return { element: group(schema, place, holder, add), read: () => [...made].map((item) => item.read()) };
}

const itemPlace = (place, key, label) => ({ root: place.root, path: [...place.path, key], label, required: true });

function list(schema, value, place) {
  const make = (item, index) => field(schema.items, item, itemPlace(place, index, `${place.label} ${index + 1}`));
  return rows(schema, place, Array.isArray(value) ? value : [], make);
}

function map(schema, value, place) {
  const entries = rows(schema, place, Object.entries(value ?? {}), ([name, item] = []) => {
    const key = text({}, name, itemPlace(place, "", t("key")));
    const inner = field(schema.additionalProperties, item, itemPlace(place, name, `${place.label} ${name ?? ""}`.trim()));
    return { element: [key.element, inner.element], read: () => [key.read(), inner.read()] };
  });
  return { element: entries.element, read: () => Object.fromEntries(entries.read()) };
}

function fits(schema, value) {
  if (value === null || value === undefined) return schema.type === "null";
  if ("const" in schema || schema.enum) return (schema.enum ?? [schema.const]).includes(value);
  if (!schema.properties) return { integer: Number.isInteger(value), array: Array.isArray(value), object: isObject(value) }[schema.type] ?? schema.type === typeof value;
  const known = ([name, each]) => Object.hasOwn(schema.properties, name) && (schema.properties[name].const ?? each) === each;
  return isObject(value) && Object.entries(value).every(known);
}

// A member's inputs are made only when it is chosen, which also ends a schema that refers to itself.
function union(schema, members, value, place) {
  const { anyOf, oneOf, ...own } = schema;
  const real = members.filter((each) => each.type !== "null");
  const isPlain = real.length === 1 && (real[0].enum || !["object", "array"].includes(real[0].type));
  if (isPlain) return field({ ...real[0], ...own }, value, { ...place, nullable: real.length < members.length });
  const label = (each) => (each.type === "null" ? t("none") : titled(each.className ?? each.title ?? String(each.const ?? each.type ?? "JSON")));
  const input = html("select", { onchange: () => show() }, members.map((each) => html("option", {}, label(each))));
  input.selectedIndex = Math.max(0, members.findIndex((each) => fits(each, value)));
  const holder = html("div");
  let chosen;
  function show(start) {
    const member = members[input.selectedIndex];
    const inner = { ...place, label: member.properties ? "" : label(member) };
    chosen = member.type === "null" ? { read: () => null } : field(member, start, inner);
    holder.replaceChildren(chosen.element ?? "");
  }
  show(value ?? undefined);
  return { element: html("div", { class: "union" }, row(own, place, input).element, holder), read: () => chosen.read() };
}
