// Building blocks. Every string becomes a text node or an attribute's value, and never markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element[name] = value;
    else if (value !== undefined && value !== false) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

export const h = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// show replaces what an element holds, unless nothing has changed, and keeps the keyboard's place.
export function show(parent, ...children) {
  const fresh = fill(parent.cloneNode(false), {}, children);
  if (fresh.isEqualNode(parent)) return;
  const identity = (element) => element.dataset.key ?? element.getAttribute("href");
  const focused = parent.contains(document.activeElement) && identity(document.activeElement);
  parent.replaceChildren(...fresh.childNodes);
  if (focused)
    [...parent.querySelectorAll("a, [data-key]")].find((element) => identity(element) === focused)?.focus({ preventScroll: true });
}

export const faint = (...children) => h("span", { class: "faint" }, children);
export const empty = (...children) => h("div", { class: "card empty" }, children);
export const code = (text) => h("code", {}, text);
export const plural = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

const tones = { done: "good", ready: "good", waiting: "busy", pending: "busy", held: "warn", failed: "bad" };
export const toneOf = (result) => tones[result] ?? "";
export const badge = (text, tone = toneOf(text)) => h("span", { class: `badge ${tone}` }, text);

export function time(text) {
  if (!text) return "";
  const at = new Date(text);
  const today = at.toDateString() === new Date().toDateString();
  const clock = at.toLocaleTimeString([], { hour12: false });
  return h(
    "time",
    { datetime: text, title: text },
    today ? clock : `${at.toLocaleDateString([], { month: "short", day: "numeric" })} ${clock}`,
  );
}

// table takes an object of each column's heading and how to fill its cell.
export function table(rows, columns, framed = true) {
  const cells = Object.values(columns);
  return h(
    "div",
    { class: framed ? "card table" : "table" },
    h(
      "table",
      {},
      h(
        "thead",
        {},
        h(
          "tr",
          {},
          Object.keys(columns).map((heading) => h("th", { scope: "col" }, heading)),
        ),
      ),
      h(
        "tbody",
        {},
        rows.map((row) =>
          h(
            "tr",
            {},
            cells.map((cell) => h("td", {}, cell(row))),
          ),
        ),
      ),
    ),
  );
}

export const describe = (ref = {}) => `${ref.kind ?? ""} ${ref.namespace ? `${ref.namespace}/` : ""}${ref.name ?? ""}`;

export function objectLink(cluster, ref = {}) {
  const { apiVersion = "", kind = "", namespace = "", name = "" } = ref;
  return name && h("a", { href: `#why?${new URLSearchParams({ cluster, apiVersion, kind, namespace, name })}` }, describe(ref));
}

// A message has its commands and expressions in backticks.
export const prose = (text = "") => text.split(/`([^`]+)`/).map((piece, i) => (i % 2 ? code(piece) : piece));

export const explanation = (entry) =>
  h("span", { class: "message" }, entry.reason && [h("strong", {}, entry.reason), " "], faint(prose(entry.message)));
