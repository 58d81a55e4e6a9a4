// Pieces that several views use.

import { h } from "./dom.js";

const TOAST_MS = 6000;
let toastTimer;

export function toast(text) {
  const element = document.querySelector("#toast");
  element.textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => element.replaceChildren(), TOAST_MS);
}

export function heading(title, subtitle, ...actions) {
  document.title = `${title} · laneway`;
  return h(
    "header.heading",
    null,
    h("div", null, h("h1", null, title), subtitle && h("p.muted", null, subtitle)),
    actions,
  );
}

export const section = (title, ...body) =>
  h("section.card", { "data-key": title }, h("header", null, h("h2", null, title)), body);

/** What a list leaves out. */
export const rest = (text) => h("p.muted.rest", null, text);

export const pill = (state) => h("span.pill", { "data-state": state }, state);

export function empty(title, advice, ...more) {
  return h(".empty", null, h("h2", null, title), h("p.muted", null, advice), more);
}

/** A button whose failure is shown. Its key keeps it from turning into another thing's button. */
export function action(name, key, label, act) {
  function onclick(event) {
    // The second half of a double click could land on the button that has taken this one's place.
    if (event.detail < 2) act().catch((error) => toast(error.message));
  }
  return h(`button${name}`, { type: "button", "data-key": key, onclick }, label);
}

/** A form that passes on the fields that are filled in, and shows a refusal in place. */
export function form(name, submit, ...children) {
  const problem = h("p.problem", { role: "alert" });
  let sending = false;
  async function onsubmit(event) {
    event.preventDefault();
    if (sending) return;
    sending = true;
    // A line that was pasted often brings a space along. In a longer text, spaces may matter.
    const tidy = ([name, value]) => [name, event.target.elements[name].type === "textarea" ? value : value.trim()];
    const values = [...new FormData(event.target)].filter(([, value]) => value.trim()).map(tidy);
    problem.textContent = await submit(Object.fromEntries(values), event.target).then(
      () => "",
      (error) => error.message,
    );
    sending = false;
  }
  return h(`form${name}`, { onsubmit }, children, problem);
}

export const field = (label, control) => h("label.field", null, h("span", null, label), control);

export function choice(name, options, props) {
  const option = ([value, label]) => Object.assign(h("option", null, label), { value });
  return h("select", { name, ...props }, options.map(option));
}

export function segments(label, options, chosen, choose) {
  const segment = ([value, text]) =>
    h("button", { "aria-pressed": String(value === chosen), onclick: () => choose(value) }, text);
  return h(".segments", { role: "group", "aria-label": label }, options.map(segment));
}

/** Each row is a key and its cells. On a phone the cells stack, under their columns' names. */
export function table(columns, rows) {
  const cell = (content, index) => h("td", { "data-label": columns[index] }, h("div", null, content));
  return h(
    "table.records",
    null,
    h("thead", null, h("tr", null, columns.map((name) => h(name ? "th" : "td", null, name)))),
    h("tbody", null, rows.map(([key, ...cells]) => h("tr", { "data-key": key }, cells.map(cell)))),
  );
}

/** Terms, each with a statement and any details. */
export function facts(entries) {
  const fact = ([term, first, ...details]) =>
    h(
      "div",
      null,
      h("dt", null, term),
      h("dd", null, h("div", null, first), details.map((line) => h("div.muted", null, line))),
    );
  return h("dl.facts.card", null, entries.map(fact));
}
