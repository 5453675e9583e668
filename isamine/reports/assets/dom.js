// Builds elements. Data only ever becomes a text node or an attribute's value, so none of it can be markup.

const DATA = JSON.parse(document.getElementById("isamine data").textContent);

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== undefined && value !== null && value !== false) element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child || child === 0) element.append(child);
  return element;
}

/** `h("p.muted", {title}, ...children)`. The attributes may be left out, and a function among them is a listener. */
function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  return filled(element, rest[0]?.constructor === Object ? rest.shift() : {}, rest);
}

function svg(tag, attributes, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** A manual may call anything `constructor`, so records with foreign keys are looked into as maps. */
const mapOf = (record) => new Map(Object.entries(record ?? {}));
const range = (count) => Array.from({ length: count }, (_, place) => place);
const number = (value) => value.toLocaleString("en");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const cite = (source) => (source.page ? `${source.file}, page ${source.page}` : `${source.file}:${source.line}`);
const keyOf = (record) => (record.form ? `${record.name}@${record.form}` : record.name);
const linkTo = (key) => `#${encodeURIComponent(key).replaceAll("%40", "@")}`;
const badge = (text, tone = text) => h("span", { class: `badge ${tone.replace(" on ", " ")}` }, text);
const card = (title, ...children) => h("div.card", h("h2", title), children);
const bullets = (lines) =>
  h(
    "ul",
    lines.map((line) => h("li", sentence(line))),
  );

/** A message of isamine's own, which sets code in backquotes. */
const sentence = (text) => text.split(/`([^`]+)`/).map((part, place) => (place % 2 ? h("code", part) : part));

function table(heads, rows, classes = "") {
  return h(
    `table.plain${classes}`,
    heads &&
      h(
        "thead",
        h(
          "tr",
          heads.map((head) => h("th", head)),
        ),
      ),
    h(
      "tbody",
      rows.map((row) =>
        h(
          "tr",
          row.map((cell) => h("td", cell)),
        ),
      ),
    ),
  );
}

/** A `details` whose content is made when it is first opened. */
function folded(summary, make, open = false) {
  return lazily(h("details", { open: open && "" }, h("summary", summary)), make);
}

function lazily(details, make) {
  const fill = () => details.open && details.children.length === 1 && filled(details, {}, [make()]);
  details.addEventListener("toggle", fill);
  fill();
  return details;
}

function term(text) {
  const kinds = /(\b(?:0x[\da-f]+|\d[\d.]*)\b)|(\b(?:if|else|for|in|and|or|not)\b)|(\.[a-z]\w*)|(\b\w+(?=\())/g;
  const classes = [null, "number", "keyword", "type", "call"];
  const parts = text.length > 50_000 ? [text] : text.split(kinds);
  return h(
    "pre.term",
    parts.map((part, place) => part && (place % 5 ? h(`span.${classes[place % 5]}`, part) : part)),
  );
}

function copyButton(text, label = "Copy") {
  const copy = async ({ target }) => {
    target.textContent = await navigator.clipboard.writeText(text).then(
      () => "Copied",
      () => "Not allowed",
    );
    setTimeout(() => (target.textContent = label), 1200);
  };
  return navigator.clipboard && h("button", { type: "button", click: copy }, label);
}

function saveButton(label, file, text) {
  const save = () =>
    h("a", { href: URL.createObjectURL(new Blob([text], { type: "text/plain" })), download: file }).click();
  return h("button", { type: "button", click: save }, label);
}

/** Any value of the records, for a field that has no view of its own. */
function plainly(value) {
  if (Array.isArray(value)) {
    if (!value.every((each) => each?.constructor === Object && !each.file))
      return h(
        "ul",
        value.map((each) => h("li", plainly(each))),
      );
    const columns = [...new Set(value.flatMap(Object.keys))];
    return table(
      columns.map(titled),
      value.map((each) => columns.map((column) => plainly(each[column]))),
    );
  }
  if (value?.constructor !== Object) return sentence(String(value ?? ""));
  return value.file
    ? cite(value)
    : table(
        null,
        Object.entries(value).map(([key, each]) => [key, plainly(each)]),
      );
}

const titled = (field) => field[0].toUpperCase() + field.slice(1).replaceAll("_", " ");
