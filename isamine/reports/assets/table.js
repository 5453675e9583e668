// The table of instructions: search, filters and sorting. Rows are added as the reader reaches them.

const ROWS_AT_ONCE = 100;
const LIST = document.querySelector("[data-part=list]");
const MORE = document.querySelector("[name=more]");
/** Each concern, and after it each of its commonest causes. */
const CONCERNS = new Map(
  DATA.concerns.flatMap(({ slug, title, members, causes }, rank) => [
    [slug, { title, rank, members: new Set(members) }],
    ...causes.map(([cause, sharing], place) => [
      `${slug}-${place + 1}`,
      { title: `· ${cause.slice(0, 70)}`, rank, members: new Set(sharing) },
    ]),
  ]),
);
const VERDICTS = ["rejected", "inconclusive", "unproposed", "untested", "accepted"];
const COLLATOR = new Intl.Collator("en", { numeric: true });

const ROWS = DATA.instructions.map((whole, place) => {
  const concerns = [...CONCERNS.keys()].filter((slug) => CONCERNS.get(slug).members.has(place));
  const reviews = REVIEWS.size ? reviewsOf(whole).map(([, review]) => review) : [];
  const rank = CONCERNS.get(concerns[0])?.rank ?? CONCERNS.size;
  return { whole, place, concerns, reviews, rank, name: whole.name.toLowerCase() };
});

/** Each filter gives the values under which a row is found. */
const FILTERS = {
  concern: ["Any concern", (row) => row.concerns, (slug) => CONCERNS.get(slug)?.title],
  verdict: ["Any verdict", (row) => [row.whole.standing]],
  manual: ["Any pseudocode", (row) => [row.whole.manual]],
  origin: ["Any origin", (row) => (row.whole.origin ? [row.whole.origin] : [])],
  review: [
    "Any review",
    (row) => (row.reviews.length ? row.reviews.map((each) => each.decision) : ["none"]),
    (decision) => DECISIONS[decision] ?? "not reviewed",
  ],
};

function gist({ whole }) {
  if (whole.reason) return h("span.muted", { title: whole.reason }, sentence(whole.reason));
  const outputs = (whole.term ?? leadingForm(whole).term ?? "").split("\n").filter((line) => /^\w+\./.test(line));
  const changing = outputs.find((line) => new Set(line.split(" = ")).size > 1);
  return h("code", (changing ?? outputs[0] ?? "").slice(0, 200));
}

function formCount({ forms, verdict }) {
  const alike = forms.filter((form) => form.verdict === verdict).length;
  return h(
    "small.muted",
    { title: `The forms that are ${verdict}` },
    ` ${alike < forms.length ? `${alike} of ` : ""}${counted(forms.length, "form")}`,
  );
}

const byText = (text) => (a, b) => COLLATOR.compare(text(a) ?? "", text(b) ?? "");
const COLUMNS = {
  name: [
    "Instruction",
    "21%",
    byText((row) => row.whole.name),
    ({ whole }) => [
      h("a", { href: linkTo(whole.name), title: whole.name }, h("code", whole.name)),
      whole.forms && formCount(whole),
    ],
  ],
  verdict: [
    "Verdict",
    "13.5rem",
    (a, b) =>
      VERDICTS.indexOf(a.whole.verdict) - VERDICTS.indexOf(b.whole.verdict) ||
      COLLATOR.compare(a.whole.standing, b.whole.standing),
    ({ whole }) => badge(whole.standing),
  ],
  manual: [
    "Pseudocode",
    "9rem",
    byText((row) => row.whole.manual),
    ({ whole }) =>
      isRefuted(whole) ? badge(whole.manual) : h("span", { class: whole.manual === "absent" && "muted" }, whole.manual),
  ],
  origin: ["Origin", "5.5rem", byText((row) => row.whole.origin), ({ whole }) => whole.origin],
  ...(REVIEWS.size > 0 && {
    review: [
      "Review",
      "7.5rem",
      byText((row) => row.reviews[0]?.decision),
      ({ reviews }) =>
        reviews.length > 0 &&
        (reviews.some((each) => each.stale)
          ? badge("stale")
          : badge(DECISIONS[reviews[0].decision], reviews[0].decision)),
    ],
  }),
  term: ["Term, or why there is none", "auto", byText((row) => row.whole.reason ?? row.whole.term), gist],
  source: [
    "Source",
    "13%",
    (a, b) => a.place - b.place,
    ({ whole }) => h("span.muted", { title: cite(whole.source) }, cite(whole.source).split("/").at(-1)),
  ],
};

function textOf(row) {
  const { whole, reviews } = row;
  const said = [whole, ...(whole.forms ?? [])].flatMap((form) => [
    form.form,
    form.term,
    form.reason,
    form.limits,
    form.remarks,
  ]);
  const all = [
    whole.name,
    whole.description,
    whole.pseudocode?.text,
    whole.syntax,
    whole.source.file,
    said,
    reviews.map((each) => each.note),
  ];
  return (row.text ??= all.flat(2).join("\n").toLowerCase());
}

/** A word with `*` is a pattern for the whole name. Any other may stand anywhere in the record. */
function matches(row, word) {
  if (!word.includes("*")) return row.name.includes(word) || textOf(row).includes(word);
  const [first, ...parts] = word.split("*");
  const last = parts.pop();
  const after = (at, part) => (at < 0 || !row.name.includes(part, at) ? -1 : row.name.indexOf(part, at) + part.length);
  const end = parts.reduce(after, row.name.startsWith(first) ? first.length : -1);
  return end >= 0 && row.name.slice(end).endsWith(last);
}

function selection(state) {
  const words = (state.get("q") ?? "").toLowerCase().split(/\s+/).filter(Boolean);
  const filters = Object.entries(FILTERS).filter(([name]) => state.get(name));
  const rows = ROWS.filter(
    (row) =>
      filters.every(([name, [, values]]) => values(row).includes(state.get(name))) &&
      words.every((word) => matches(row, word)),
  );
  const sort = state.get("sort") ?? "";
  const column = mapOf(COLUMNS).get(sort.replace("-", ""));
  if (column) return rows.sort((a, b) => column[2](a, b) * (sort.startsWith("-") ? -1 : 1));
  const nearness = (row) => words.reduce((sum, word) => sum + row.name.includes(word) + (row.name === word), 0);
  return rows.sort((a, b) => nearness(b) - nearness(a) || a.rank - b.rank);
}

const listed = { state: new URLSearchParams(), rows: null };

function addRows(upTo = 0) {
  const shown = LIST.tBodies[0].rows.length;
  const rows = listed.rows.slice(shown, Math.max(shown + ROWS_AT_ONCE, upTo + 1));
  filled(
    LIST.tBodies[0],
    {},
    rows.map((row) =>
      h(
        "tr",
        Object.values(COLUMNS).map((column) => h("td", column[3](row))),
      ),
    ),
  );
  MORE.hidden = shown + rows.length >= listed.rows.length;
}

function showTable(state) {
  state.delete("view");
  if (listed.rows && String(state) === String(listed.state)) return;
  Object.assign(listed, { state, rows: selection(state) });
  LIST.tBodies[0].replaceChildren();
  addRows();
  const order = state.get("sort") ? "" : state.get("q") ? ", names that match first" : ", what needs attention first";
  STATUS.textContent = `${number(listed.rows.length)} of ${counted(ROWS.length, "instruction")}${listed.rows.length > 1 ? order : ""}`;
  for (const select of SELECTS) {
    select.value = state.get(select.name) ?? "";
    select.classList.toggle("set", Boolean(select.value));
  }
  CLEAR.hidden = !state.size;
  for (const head of LIST.tHead.rows[0].cells) {
    const direction = { [head.dataset.column]: "ascending", [`-${head.dataset.column}`]: "descending" };
    head.ariaSort = mapOf(direction).get(state.get("sort")) ?? null;
  }
}

const listLink = (state) => `#?${state.size ? state : "view=instructions"}`;

/** Changes one setting of the table. Typing makes one step of history, not one for each key. */
function refine(name, value) {
  const state = new URLSearchParams(listed.state);
  if (value) state.set(name, value);
  else state.delete(name);
  history[name === "q" && listed.state.has("q") && location.hash.startsWith("#?q=") ? "replaceState" : "pushState"](
    null,
    "",
    listLink(state),
  );
  route();
}

const STATUS = h("span", { role: "status" });
const CLEAR = h("a", { href: "#?view=instructions" }, "Clear");
const SELECTS = Object.entries(FILTERS).flatMap(([name, [any, values, label = String]]) => {
  const counts = new Map();
  for (const row of ROWS) for (const value of new Set(values(row))) counts.set(value, (counts.get(value) ?? 0) + 1);
  const order = name === "concern" ? [...CONCERNS.keys()] : [...counts.keys()].sort();
  const options = order.map((value) => h("option", { value }, `${label(value)} (${number(counts.get(value))})`));
  const change = ({ target }) => refine(name, target.value);
  if (!counts.size || (name === "review" && !REVIEWS.size)) return [];
  return h(
    "select",
    { name, "aria-label": `Filter by ${name}`, style: "max-width: 11.6rem", change },
    h("option", { value: "" }, any),
    options,
  );
});
document.querySelector("[data-part=filters]").append(STATUS, CLEAR, ...SELECTS);
LIST.tHead.append(
  h(
    "tr",
    Object.entries(COLUMNS).map(([name, [title, width]]) => {
      const click = () => refine("sort", listed.state.get("sort") === name ? `-${name}` : name);
      return h("th", { style: `width: ${width}`, "data-column": name }, h("button", { type: "button", click }, title));
    }),
  ),
);
MORE.addEventListener("click", () => addRows());
new IntersectionObserver((seen) => seen.at(-1).isIntersecting && addRows(), { rootMargin: "600px" }).observe(MORE);
