// Shows the listing that reporting/examples.py makes, a page at a time. Texts only ever become
// text nodes.
const PAGE = 25;
const byId = (id) => document.getElementById(id);
const listing = JSON.parse(byId("listing").textContent);
const rows = listing.rows.map(([number, parts, values, tags]) => ({ number, parts, values, tags }));
const count = (number) => number.toLocaleString("en");
const counted = (number, one, many = `${one}s`) => `${count(number)} ${number === 1 ? one : many}`;
let terms = [];
let shown = [];
let page = 1;
// The number of the one example that the address asks for, or 0.
let example = 0;

// Searching

// A letter of a script that sets its words apart. In the others, a word can start anywhere.
const JOINED = ["Han", "Hiragana", "Katakana", "Hangul", "Thai", "Lao", "Khmer", "Myanmar"];
const LETTER = `(?:(?![${JOINED.map((name) => `\\p{scx=${name}}`).join("")}])[\\p{L}\\p{M}])`;
const ALIKE = ["'’‘ʼ`´", "-‐‑–—"];

function characterPattern(character) {
  const alike = ALIKE.find((group) => group.includes(character));
  if (alike) return `[${alike}]`;
  if (character === " ") return "\\s+";
  if (character === "*") return `${LETTER}*`;
  const apart = character.normalize("NFD");
  return apart === character ? character.replace(/[\\^$.+?()[\]{}|/]/, "\\$&") : `(?:${character}|${apart})`;
}

// Matches a whole word or phrase. A number stands apart from letters: "50" is in "50mg", not in "2.50".
function termPattern(term) {
  const has = (pattern) => new RegExp(pattern, "u").test(term);
  const before = has(`^(?:${LETTER}|\\*)`) ? `(?<!${LETTER})` : has("^\\d") ? "(?<!\\d[.,]?)" : "";
  const after = has(`${LETTER}$`) ? `(?!${LETTER})` : has("\\d$") ? "(?![.,]?\\d)" : "";
  const body = Array.from(term, characterPattern).join("");
  const ahead = term.startsWith("*") ? "" : `(?=${body})`; // It finds a word's start far sooner.
  return new RegExp(`${ahead}${before}${body}${after}`, "giu");
}

const searchTerms = (query) =>
  Array.from(query.normalize().matchAll(/["“”„]([^"“”„]*)["“”]?|[^\s"“”„]+/g), ([word, phrase]) => phrase ?? word)
    .map((term) => term.trim().replace(/\s+/g, " ").replace(/\*+/g, "*"))
    .filter((term) => /[^* ]/.test(term))
    .map(termPattern);

// Marked text

// Control characters, and those that override the direction of text, are spelt out.
const spelt = (text) =>
  text.replace(/[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e]/g, (character) => {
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

const button = (label, className, onclick) => element("button", [label], { type: "button", className, onclick });
const note = (text) => element("p", [text], { className: "note" });

// Python counts whole characters, and JavaScript counts an emoji as two.
function unitsIn(text) {
  if (!/[\ud800-\udbff]/.test(text)) return (at) => Math.min(at, text.length);
  const starts = [0];
  for (const character of text) starts.push(starts.at(-1) + character.length);
  return (at) => starts[at] ?? text.length;
}

// Each layer is a list of [start, end, tag, class] in order, and lies inside the layers before it.
// The search's hits lie inside them all.
function marked(text, layers = []) {
  const units = unitsIn(text);
  const hits = terms
    .flatMap((term) => Array.from(text.matchAll(term), (hit) => [hit.index, hit.index + hit[0].length, "mark", "hit"]))
    .sort((a, b) => a[0] - b[0]);

  function pieces(from, to, [layer, ...inner]) {
    if (!layer) return [text.slice(from, to).replace(text[to] === "\n" ? /\r(?=\n|$)/g : /\r(?=\n)/g, "")];
    const made = [];
    for (const [start, end, tag, className] of layer) {
      const [first, last] = [Math.max(start, from), Math.min(end, to)];
      if (first >= last) continue;
      made.push(pieces(from, first, inner), element(tag, pieces(first, last, inner), { className }));
      from = last;
    }
    return [...made, pieces(from, to, inner)].flat();
  }

  const inUnits = layers.map((layer) => layer.map(([start, end, ...look]) => [units(start), units(end), ...look]));
  return element("div", pieces(0, text.length, [...inUnits, hits]), { className: "text", dir: "auto" });
}

function slice(text, start, end) {
  const units = unitsIn(text);
  return text.slice(units(start), units(end));
}

// Long texts

function folded(text) {
  const toggle = button("", "unfold", () => {
    fold.classList.toggle("open");
    fitFolds([fold]);
    toggle.scrollIntoView({ block: "nearest" });
  });
  const fold = element("div", [text, toggle], { className: "fold" });
  return fold;
}

// Only the layout knows whether a text is too long. All are measured before any is changed.
function fitFolds(folds = document.querySelectorAll(".fold")) {
  const measured = Array.from(folds, (fold) => {
    const text = fold.firstChild;
    const isOpen = fold.classList.contains("open");
    const hits = Array.from(text.querySelectorAll(".hit")).filter((hit) => hit.offsetTop >= text.clientHeight);
    return { fold, isOpen, isLong: isOpen || text.scrollHeight > text.clientHeight + 2, below: hits.length };
  });
  for (const { fold, isOpen, isLong, below } of measured) {
    const more = below ? `Show more (${counted(below, "match", "matches")} below)` : "Show more";
    fold.classList.toggle("long", isLong);
    Object.assign(fold.lastChild, { textContent: isOpen ? "Show less" : isLong ? more : "", ariaExpanded: isOpen });
  }
}

// An example

function sourceText([, text, { cutAt }], passage = []) {
  const unread = cutAt === undefined ? [] : [[cutAt, Infinity, "span", "unread"]];
  return marked(text, [unread, passage]);
}

function sourceCell(source) {
  const { length, cutAt, held = length } = source[2];
  return [
    folded(sourceText(source)),
    cutAt !== undefined && note(`The model read the first ${count(cutAt)} of ${count(length)} characters.`),
    held < length && note(`This page holds the first ${count(held)} of ${count(length)} characters.`),
  ];
}

function showInSource(article, source, [start, end]) {
  const fold = article.querySelector(".source .fold");
  fold.firstChild.replaceWith(sourceText(source, [[start, end, "mark", "passage"]]));
  fold.classList.toggle("open", fold.classList.contains("long"));
  fitFolds([fold]);
  const passage = fold.querySelector(".passage");
  passage.tabIndex = -1;
  passage.focus({ preventScroll: true });
  passage.scrollIntoView({ block: "center" });
}

function passageOf(source, passage, quote) {
  if (!source || !passage || passage[0] === passage[1]) return [note("The source has no passage for it.")];
  const [start, end] = passage;
  const text = quote ?? slice(source[1], start, end);
  const missing = end - start - Array.from(text).length;
  const show = ({ target }) => showInSource(target.closest("article"), source, passage);
  return [
    text && element("blockquote", [folded(marked(text))]),
    missing > 0 && note(`The passage is characters ${count(start + 1)} to ${count(end)}. This page leaves out ${count(missing)} of them.`),
    start >= source[2].cutAt && note("The model that wrote the summary did not read this passage."),
    quote === null && button("Show in the source", "locate", show),
  ];
}

// Each sentence with its passage. Those that are supported wait until they are asked for.
function supportOf(text, sentences, source) {
  const item = ([start, end, score, supported, passage, quote]) =>
    element("li", [
      element("b", [`${supported ? "Supported" : "Unsupported"} (support score ${count(score)} of 100): `]),
      element("bdi", [slice(text, start, end).replaceAll("\r\n", "\n")]),
      note("The closest passage:"),
      ...passageOf(source, passage, quote),
    ]);
  const list = (chosen, className) => element("ul", chosen.map(item), { className });
  const [flagged, others] = [false, true].map((wanted) => sentences.filter((sentence) => sentence[3] === wanted));
  const rest = element("details", [element("summary", [counted(others.length, "supported sentence")])]);
  rest.addEventListener("toggle", () => {
    if (!rest.querySelector("ul")) rest.append(list(others, "support"));
    fitFolds(rest.querySelectorAll(".fold"));
  });
  return [flagged.length && list(flagged, "support flagged"), others.length && rest];
}

function textCell([, text, { marks = [], sentences = [] }], source) {
  const words = [];
  for (let at = 0; at < marks.length; at += 3) {
    words.push([marks[at], marks[at + 1], "mark", marks[at + 2] ? "new" : "shared"]);
  }
  const flagged = sentences.filter(([, , , supported]) => !supported);
  const layers = [flagged.map(([start, end]) => [start, end, "span", "unsupported"]), words];
  return [marked(text, layers), ...supportOf(text, sentences, source)];
}

function card(row) {
  const figures = listing.columns.map((name, at) =>
    element("span", [`${name} `, element("b", [count(row.values[at])])]),
  );
  const tags = row.tags.flatMap((met, filter) =>
    met.map((option) => element("bdi", [listing.filters[filter][1][option]], { className: "tag" })),
  );
  const source = row.parts.find(([, , more]) => "length" in more);
  const texts = row.parts.flatMap((part) => [
    element("dt", part[0].split(/(?<=[/\\_])/).flatMap((piece) => [piece, element("wbr", [])])),
    part === source ? element("dd", sourceCell(part), { className: "source" }) : element("dd", textCell(part, source)),
  ]);
  const link = element("a", [`#${row.number}`], { href: `#example=${row.number}`, title: "This example's own address" });
  const header = element("header", [element("b", [link]), ...figures, ...tags]);
  return element("article", [header, element("dl", texts)]);
}

// The list

const options = (labels) => labels.map((label) => element("option", [label], { value: label }));
const [search, order] = [byId("search"), byId("order")];
order.append(...options([...listing.orders.map(([label]) => label), "As in the file"]));
const filters = listing.filters.map(([name, choices], at) => {
  const select = element("select", options(["All", ...choices]), { id: `filter-${at}`, name });
  select.options[0].value = "";
  select.setAttribute("autocomplete", "off");
  byId("clear").before(element("label", [`${name} `, select]));
  return select;
});
const menus = [order, ...filters];
const turners = document.querySelectorAll("[data-turn]");

function choose() {
  terms = searchTerms(search.value);
  const wanted = filters.map((select) => select.selectedIndex - 1);
  shown = rows.filter(
    (row) =>
      (!example || row.number === example) &&
      wanted.every((option, filter) => option < 0 || row.tags[filter].includes(option)) &&
      terms.every((term) => row.parts.some(([, text]) => text.search(term) >= 0)),
  );
  const [, column, descending] = listing.orders[order.selectedIndex] ?? [];
  const key = (row) => (column === undefined ? row.number : row.values[column]);
  shown.sort((a, b) => (descending ? key(b) - key(a) : key(a) - key(b)));
  byId("clear").disabled = !example && !search.value && wanted.every((option) => option < 0);
}

function draw(wantedPage) {
  page = Math.max(1, Math.min(wantedPage, Math.ceil(shown.length / PAGE)));
  const [start, end] = [(page - 1) * PAGE, Math.min(page * PAGE, shown.length)];
  const ofAll = shown.length < rows.length ? `, out of ${count(rows.length)}` : "";
  byId("rows").replaceChildren(...shown.slice(start, end).map(card));
  byId("count").textContent = shown.length
    ? `${count(start + 1)} to ${count(end)} of ${count(shown.length)}${ofAll}`
    : example
      ? `Example ${example} is not on this page`
      : "No example matches";
  for (const turner of turners) turner.disabled = turner.dataset.turn < 0 ? start === 0 : end === shown.length;
  fitFolds();
}

// The view, which the URL holds after its "#"

// The browser alone would go back to the same height in a list whose texts have closed again.
history.scrollRestoration = "manual";
// For each step of the history, the height that its reader left it at, and which texts were open.
const places = new Map();
const openable = () => Array.from(document.querySelectorAll("#rows dd > .fold, #rows details"));
let step;
let isTyping = false;

function leave() {
  const open = openable().map((one) => one.open || one.classList.contains("open"));
  places.set(step, { top: scrollY, open });
}

function newStep(url, replace = false) {
  step = Math.random();
  history[replace ? "replaceState" : "pushState"]({ step }, "", url);
}

function address() {
  const view = new URLSearchParams(search.value ? { search: search.value } : {});
  for (const menu of menus) if (menu.selectedIndex) view.set(menu.name, menu.value);
  if (example) view.set("example", example);
  if (page > 1) view.set("page", page);
  return `#${view}`;
}

function showAddress() {
  const view = new URLSearchParams(location.hash.slice(1));
  search.value = view.get("search") ?? "";
  example = parseInt(view.get("example")) || 0;
  for (const menu of menus) {
    menu.selectedIndex = Math.max(0, Array.from(menu.options, (option) => option.value).indexOf(view.get(menu.name)));
  }
  isTyping = false;
  choose();
  draw(parseInt(view.get("page")) || 1);
}

// Brings up the controls, as far as that leaves room for the first example.
function goToExamples() {
  byId("count").focus({ preventScroll: true });
  byId("controls").scrollIntoView();
  scrollBy(0, Math.max(0, byId("rows").getBoundingClientRect().top - 0.7 * innerHeight));
}

// After Back, Forward, a reload, or an address from elsewhere.
function arrive() {
  showAddress();
  const place = places.get(history.state?.step) ?? history.state?.place;
  if (history.state) step = history.state.step;
  else newStep(location.href, true);
  if (place) {
    openable().forEach((one, at) => place.open[at] && (one.matches("details") ? (one.open = true) : one.classList.add("open")));
    fitFolds();
    scrollTo(0, place.top);
  } else if (location.hash.includes("=")) goToExamples();
}

// Typing a search is one step for Back, however many keys it takes.
function change(byTyping = false) {
  leave();
  example = 0;
  choose();
  draw(1);
  newStep(address(), byTyping && isTyping);
  isTyping = byTyping;
}

byId("controls").addEventListener("input", ({ target }) => change(target === search));
search.addEventListener("change", () => (isTyping = false));
byId("clear").addEventListener("click", () => {
  for (const control of [search, ...filters]) control.value = "";
  change();
  byId("count").focus(); // The button is disabled now. The search box would raise a phone's keyboard.
});
for (const turner of turners) {
  turner.addEventListener("click", () => {
    leave();
    draw(page + Number(turner.dataset.turn));
    newStep(address());
    isTyping = false;
    const upper = document.querySelector(`[data-turn="${turner.dataset.turn}"]`);
    (upper.disabled ? byId("count") : upper).focus({ preventScroll: true });
    upper.parentElement.scrollIntoView({ block: "nearest" });
  });
}
// A browser does nothing for a link to the address that it is at already.
addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  leave();
  newStep(link.hash, link.hash === location.hash);
  showAddress();
  goToExamples();
});
addEventListener("resize", () => fitFolds());
addEventListener("popstate", () => {
  leave();
  arrive();
});
addEventListener("beforeunload", () => {
  leave();
  history.replaceState({ step, place: places.get(step) }, "");
});
arrive();
