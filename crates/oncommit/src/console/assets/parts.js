// The pieces that pages are made of. Text only ever becomes a text node, so no row can hold markup.

const ICONS = {
  overview: "M3 12h4l3-8 4 16 3-8h4",
  load: "M4 7h12m-4-4 4 4-4 4M20 17H8m4-4-4 4 4 4",
  rollup: "M4 20V4m0 16h16M8 15l4-5 3 3 5-7",
  purge: "M3 5h18v4H3zM5 9v11h14V9M10 13h4",
  reaction: "M13 2 4 14h7l-1 8 9-12h-7z",
  topic: "M20 11a8 8 0 0 0-14-4L4 9m0-5v5h5M4 13a8 8 0 0 0 14 4l2-2m0 5v-5h-5",
  database: "M4 6c0-4 16-4 16 0s-16 4-16 0v12c0 4 16 4 16 0V6M4 12c0 4 16 4 16 0",
  email: "M3 5h18v14H3zm0 1 9 7 9-7",
  webhook: "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18c-5 5-5 13 0 18 5-5 5-13 0-18M3 12h18",
  save: "M6 3h8l5 5v13H6zm8 0v5h5M9 13h7m-7 4h7",
  print: "M7 8V3h10v5M7 17H3V8h18v9h-4M7 14h10v7H7z",
  command: "m5 7 5 5-5 5m8 0h6",
  good: "m5 13 4 4L19 7",
  bad: "M12 7v6m0 4v.1M12 2a10 10 0 1 0 0 20 10 10 0 0 0 0-20",
};
Object.assign(ICONS, { archive: ICONS.purge, bus: ICONS.topic });

// `tag` may have classes after dots. A first argument that is a plain object holds attributes and handlers.
function make(create, tag, children) {
  const [name, ...classes] = tag.split(".");
  const element = create(name);
  element.classList.add(...classes.filter(Boolean));
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) element[key] = value;
    else if (value != null && value !== false) element.setAttribute(key, value === true ? "" : value);
  }
  return fill(element, ...children);
}

export const h = (tag, ...children) => make((name) => document.createElement(name), tag, children);
export const svg = (tag, ...children) => make((name) => document.createElementNS("http://www.w3.org/2000/svg", name), tag, children);

// Replaces an element's children. The keyboard's focus stays on whatever has the same `data-key`.
export function fill(element, ...children) {
  const key = element.contains(document.activeElement) && document.activeElement.dataset.key;
  element.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
  if (key) element.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus();
  return element;
}

export const icon = (name) => svg("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: ICONS[name] }));
export const badge = (state) => h(`span.badge.${state}`, state);
export const link = (path, ...children) => h("a", { href: `#/${path}`, "data-key": path }, ...children);

// With what stands between backticks as code.
export const prose = (text) => text.split("`").map((part, index) => (index % 2 ? h("code", part) : part));

export const heading = (title, about, ...actions) =>
  h("header.heading", h("div", h("h1", title), h("p.faint", about)), h("div.actions", actions));

export const card = (title, ...children) => h("section.card", title && h("h2", title), children);

export const tile = (label, value, more) => h("div.tile", h("span.label", label), h("strong", value), more);

export const empty = (name, title, words) => h("div.empty", icon(name), h("h2", title), h("p.faint", prose(words)));

export const notice = (kind, words, help) =>
  h(`div.notice.${kind}`, { role: "status" }, icon(kind === "good" ? "good" : "bad"), h("div", h("p", prose(words)), help && h("p.faint", prose(help))));

export const failure = (error) => notice("bad", error.message, error.help);

// Each column is a heading, a function of a row, and any class.
export function table(columns, rows) {
  const head = columns.map(([name, , kind]) => h(`th.${kind ?? ""}`, { scope: "col" }, name));
  const row = (row) => h("tr", columns.map(([, cell, kind]) => h(`td.${kind ?? ""}`, cell(row))));
  return h("div.scroll", { tabindex: 0, role: "group", "aria-label": "Table" }, h("table", h("thead", h("tr", head)), h("tbody", rows.map(row))));
}

// `options` are pairs of a value and its label.
export function choice(label, options, chosen, choose) {
  const option = ([value, name]) =>
    h("button", { "aria-pressed": String(value === chosen), "data-key": `${label} ${value}`, onclick: () => choose(value) }, name ?? value);
  return h("div.choice", { role: "group", "aria-label": label }, options.map(option));
}

// A button that waits for its work, and tells how that went.
export function action(label, work, kind = "") {
  const onclick = async ({ currentTarget: button }) => {
    if (button.ariaBusy) return;
    button.ariaBusy = "true";
    const told = await work().then((result) => result?.message && notice("good", result.message), failure);
    button.ariaBusy = null;
    if (!told) return;
    fill(document.querySelector("#toast"), told);
    setTimeout(() => told.remove(), 7000);
  };
  return h(`button.button.${kind}`, { onclick, "data-key": label }, label);
}

// Shows what `read` gives through `draw`, and gives a function that does so again if it has changed.
export function live(element, read, draw) {
  let [shown, turn] = [null, 0];
  fill(element, h("div.loading", { role: "status", "aria-label": "Loading" }));
  return async () => {
    const ours = ++turn;
    const result = await read().catch((error) => error);
    const text = result instanceof Error ? result.message : JSON.stringify(result);
    if (ours !== turn || text === shown) return;
    shown = text;
    fill(element, result instanceof Error ? failure(result) : draw(result));
  };
}
