"use strict";
// Shows the listing that reporting/examples.py makes, a page at a time. Texts only ever become
// text nodes.
const PAGE = 25;
const byId = (id) => document.getElementById(id);
const listing = JSON.parse(byId("listing").textContent);
const rows = listing.rows.map(([number, parts, values, tags]) => ({ number, parts, values, tags }));
const count = (number) => number.toLocaleString("en");
let shown = [];
let start = 0;

// Control characters, and those that override the direction of text, are spelt out.
const spelt = (text) =>
  text.replace(/[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e]/g, (character, at) => {
    if (character === "\r" && text[at + 1] === "\n") return "";
    const code = character.charCodeAt(0);
    return (code > 255 ? "\\u" : "\\x") + code.toString(16).padStart(2, "0");
  });

function element(name, children, properties = {}) {
  const made = Object.assign(document.createElement(name), properties);
  for (const child of children) {
    if (child) made.append(typeof child === "string" ? spelt(child) : child);
  }
  return made;
}

function withMarks(text, marks) {
  if (!marks.length) return [text];
  const characters = Array.from(text); // Python counts whole characters, and JavaScript halves.
  const piece = (from, to) => characters.slice(from, to).join("");
  const pieces = [];
  let done = 0;
  for (let at = 0; at < marks.length; at += 3) {
    const [from, to, isNew] = marks.slice(at, at + 3);
    pieces.push(piece(done, from), element("mark", [piece(from, to)], isNew ? { className: "new" } : {}));
    done = to;
  }
  return [...pieces, piece(done)];
}

function card(row) {
  const figures = listing.columns.map((name, at) =>
    element("span", [`${name} `, element("b", [count(row.values[at])])]),
  );
  const tags = row.tags.flatMap((met, filter) =>
    met.map((option) => element("bdi", [listing.filters[filter][1][option]], { className: "tag" })),
  );
  const texts = row.parts.flatMap(([label, text, marks]) => [
    element("dt", [label]),
    element("dd", withMarks(text, marks), { dir: "auto" }),
  ]);
  const header = element("header", [element("b", [`#${row.number}`]), ...figures, ...tags]);
  return element("article", [header, element("dl", texts)]);
}

function draw() {
  const end = Math.min(start + PAGE, shown.length);
  const ofAll = shown.length < rows.length ? `, out of ${count(rows.length)}` : "";
  byId("rows").replaceChildren(...shown.slice(start, end).map(card));
  byId("count").textContent = shown.length
    ? `${count(start + 1)} to ${count(end)} of ${count(shown.length)}${ofAll}`
    : "No example matches";
  for (const button of document.querySelectorAll("[data-turn]")) {
    button.disabled = button.dataset.turn < 0 ? start === 0 : end === shown.length;
  }
}

function choose() {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const wanted = filters.map((select) => select.selectedIndex - 1);
  const searched = (row) => (row.text ??= row.parts.map((part) => part[1]).join("\n").toLowerCase());
  shown = rows.filter(
    (row) =>
      wanted.every((option, filter) => option < 0 || row.tags[filter].includes(option)) &&
      words.every((word) => searched(row).includes(word)),
  );
  const [, column, descending] = listing.orders[byId("order").selectedIndex] ?? [];
  const key = (row) => (column === undefined ? row.number : row.values[column]);
  shown.sort((a, b) => (descending ? key(b) - key(a) : key(a) - key(b)));
  start = 0;
  draw();
}

const options = (labels) => labels.map((label) => element("option", [label]));
byId("order").append(...options([...listing.orders.map(([label]) => label), "As in the file"]));
const filters = listing.filters.map(([label, choices], at) => {
  const select = element("select", options(["All", ...choices]), { id: `filter-${at}` });
  byId("controls").append(element("label", [`${label} `, select]));
  return select;
});

byId("controls").addEventListener("input", choose);
for (const button of document.querySelectorAll("[data-turn]")) {
  button.addEventListener("click", () => {
    start += PAGE * button.dataset.turn;
    draw();
    byId("count").scrollIntoView({ block: "nearest" });
  });
}
for (const link of document.querySelectorAll("[data-option]")) {
  link.addEventListener("click", () => {
    byId("search").value = "";
    filters.forEach((select, at) => (select.selectedIndex = at ? 0 : Number(link.dataset.option) + 1));
    choose();
  });
}
choose();
