// One instruction's view: the verdict, the manual beside the term, and the evidence.

const REVIEWS = mapOf(DATA.reviews);
const MOVEMENTS = mapOf(DATA.movements);
const RECORDS = new Map(
  DATA.instructions.flatMap((whole) => [...(whole.forms ?? []), whole].map((form) => [keyOf(form), { whole, form }])),
);
const LONG_LIMIT = 140;
const DECISIONS = { approve: "approved", question: "questioned", exclude: "excluded" };
const ORIGINS = {
  manual: "the manual's pseudocode",
  repair: "the manual's pseudocode, edited",
  analogy: "analogy with an accepted instruction",
  llm: "a language model",
  search: "a search against the device's answers",
  user: "a person",
};
const STANDINGS = {
  confirmed: "The manual's pseudocode is confirmed.",
  contradicted: "The device contradicts the manual's pseudocode.",
  disputed: "The simulator and the manual's pseudocode disagree, and either may be wrong.",
  unchecked: "The manual's pseudocode is neither confirmed nor blamed.",
  absent: "The manual gives no pseudocode.",
};
const WITH_A_VIEW = new Set(
  `name source verdict evidence origin manual limits reason term reading inputs exhaustive
  counterexample stated reproducer edits remarks description pseudocode attempts form forms reads writes standing
  lanes movement path pages encodings syntax requires parts`.split(/\s+/),
);

const isRefuted = ({ manual }) => manual === "contradicted" || manual === "disputed";

const reviewsOf = (whole) =>
  [...new Set([whole, ...(whole.forms ?? [])].map(keyOf))]
    .filter((key) => REVIEWS.has(key))
    .map((key) => [key, REVIEWS.get(key)]);

function operandsOf(form) {
  const types = mapOf(form.lanes);
  return new Map(
    [...(form.reads ?? []), ...(form.writes ?? [])].map(({ name, bits }) => [name, { bits, type: types.get(name) }]),
  );
}

function counterexampleView(form, { inputs, device, claimed }, claimant) {
  return laneView(operandsOf(form), inputs, [
    ["device", device],
    [claimant, claimed],
  ]);
}

function reproducerView(form) {
  const file = form.path.split("/").pop();
  return folded(
    ["Standalone reproducer ", DATA.beside ? h("a", { href: form.path }, h("code", form.path)) : h("code", file)],
    () => [
      h("pre", form.reproducer),
      h("p", saveButton("Save", file, form.reproducer), " ", copyButton(form.reproducer)),
    ],
  );
}

function verdictLine(form) {
  const tried = form.inputs ? `Checked on ${counted(form.inputs, "input")} that no proposer saw` : "";
  const swept = form.exhaustive ? ", with every value that a lane can read" : "";
  const unrun =
    form.evidence === "compiler" && "It agrees with the code that a compiler generates. No device has run it.";
  const said = [form.reason, unrun, tried && `${tried}${swept}.`, STANDINGS[form.manual]];
  return h("p.verdict", badge(form.standing), " ", sentence(said.filter(Boolean).join(" ")));
}

function reviewView([key, review]) {
  const kept = review.decision === "exclude" && " Kept out of the backend.";
  return h(
    "div",
    { class: `card review ${review.stale ? "stale" : review.decision}` },
    badge(DECISIONS[review.decision], review.decision),
    key.includes("@") && [" ", h("code", key)],
    review.by && ` by ${review.by}.`,
    kept,
    review.note && h("p.prose", review.note),
    review.stale && h("p", badge("stale"), " ", review.stale),
  );
}

function operandTable(form) {
  const row =
    (role) =>
    ({ name, bits, element, values, span }) => {
      const runs = values?.map(([first, last]) => (first === last ? first : `${first} to ${last}`)).join(", ");
      return [h("code", name), role, number(bits), runs ?? (span ? `indices from ${-span} to ${span - 1}` : element)];
    };
  const [reads, writes] = [form.reads ?? [], form.writes ?? []];
  // An output that only repeats its input is there to check that the instruction leaves it alone.
  const kept = new Set([...(form.term ?? "").matchAll(/^((\w+)\.\w+\[i]) = \1$/gm)].map((found) => found[2]));
  const [read, written] = [reads, writes].map((side) => new Set(side.map((each) => each.name)));
  const role = ({ name }) => (kept.has(name) ? "read, left as it is" : written.has(name) ? "read and written" : "read");
  const rows = [
    ...reads.map((each) => row(role(each))(each)),
    ...writes.filter(({ name }) => !read.has(name)).map(row("written")),
  ];
  return rows.length > 0 && table(["Operand", "", "Bits", rows.some((each) => each[3]) ? "Lanes or values" : ""], rows);
}

/** Long limits are folded, so that they do not bury the short ones. */
function limitsView(limits) {
  const [long, short] = [true, false].map((folds) => limits.filter((each) => each.length > LONG_LIMIT === folds));
  const openings = [...new Set(long.map((each) => each.split(" ").slice(0, 5).join(" ")))];
  const group = (opening) => {
    const own = long.filter((each) => each.startsWith(opening));
    return folded([sentence(opening), " …", own.length > 1 && ` (${own.length} limits)`], () => bullets(own));
  };
  return long.join("").length > 3 * LONG_LIMIT ? [bullets(short), openings.map(group)] : bullets(limits);
}

function semanticsCard(form) {
  const title = form.term && form.verdict !== "accepted" ? "Untested draft" : "Mined semantics";
  const readings = Object.entries(form.reading ?? {});
  return card(
    [title, form.term && form.origin && h("small", `from ${ORIGINS[form.origin] ?? form.origin}`)],
    form.term ? term(form.term) : h("p.muted", "There are none, so the backend leaves it out."),
    operandTable(form),
    readings.length > 0 && [
      h(
        "h3",
        "Readings",
        h("small", `where the pseudocode is silent${form.verdict === "accepted" ? "" : "; no device chose these"}`),
      ),
      table(
        null,
        readings.map((pair) => pair.map(sentence)),
      ),
    ],
    form.limits?.length > 0 && [h("h3", "Limits"), limitsView(form.limits)],
    form.remarks?.length > 0 && [h("h3", "Remarks"), bullets(form.remarks)],
  );
}

function faultView(form) {
  return [
    form.edits?.map(editView),
    form.counterexample && [h("h3", "Counterexample"), counterexampleView(form, form.counterexample, "manual")],
    form.stated && form.stated !== form.term && folded("The term that the text gives", () => term(form.stated)),
    form.reproducer && reproducerView(form),
  ];
}

function attemptsCard(form) {
  const attempts = form.attempts ?? [];
  const view = (attempt, place) =>
    h(
      "div.attempt",
      h(
        "p",
        h("b", `${place + 1}. `),
        badge(attempt.verdict),
        ` From ${ORIGINS[attempt.origin] ?? attempt.origin}. `,
        sentence([attempt.note, attempt.reason].filter(Boolean).join(" ")),
        !attempt.term && h("span.muted", " It is the term above."),
      ),
      attempt.term && term(attempt.term),
      attempt.counterexample &&
        folded(
          "The input that refuted it",
          () => counterexampleView(form, attempt.counterexample, "proposal"),
          place === 0 && form.verdict === "rejected" && !form.counterexample,
        ),
    );
  return attempts.length > 0 && card(["Proposals", h("small", "in the order tried")], attempts.map(view));
}

const quoted = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`);
const literal = (name) => quoted(name.replaceAll(/[*?[]/g, "[$&]"));

/** An instruction, and those that its accepted proposals were modelled on. */
function lineage(whole) {
  const found = new Set([whole]);
  for (const each of found) {
    const accepted = (each.forms ?? [each])
      .flatMap((form) => form.attempts ?? [])
      .filter((attempt) => attempt.verdict === "accepted");
    for (const word of accepted.flatMap((attempt) => attempt.note?.replace(/\.$/, "").split(/[\s,]+/) ?? [])) {
      if (RECORDS.has(word)) found.add(RECORDS.get(word).whole);
    }
  }
  return [...found];
}

function commandsCard(whole, form) {
  const command = (text) => h("div.command", h("pre", text), copyButton(text));
  const only = lineage(whole)
    .map((each) => `--only ${literal(each.name)}`)
    .join(" ");
  const learnt = form.attempts?.some((attempt) => ["analogy", "llm", "search"].includes(attempt.origin));
  const inputs = form.term && form.counterexample && Object.values(form.counterexample.inputs);
  return card(
    "Commands",
    DATA.command && [
      h(
        "p",
        "Reproduce the verdict.",
        learnt && " These proposers learn from other instructions, so they may need the whole build: leave out --only.",
      ),
      command(`${DATA.command} ${only} --skip timing,kernels --out recheck`),
    ],
    inputs && [
      h("p", "Run the term on the counterexample."),
      command(`isamine eval DIR ${quoted(keyOf(form))} ${inputs.join(" ")}`),
    ],
    h("p", "Record a decision: approve, question or exclude."),
    command(`isamine review DIR ${literal(whole.name)} --approve --note ''`),
  );
}

/** The form to open an instruction at: one that shows its fault, or else one that has its verdict. */
function leadingForm({ forms, verdict }) {
  return forms.find(isRefuted) ?? forms.find((form) => form.verdict === verdict) ?? forms[0];
}

function instructionView({ whole, form }, neighbours) {
  if (form.forms) form = form.forms.find((each) => !each.form) ?? leadingForm(whole);
  const formLink = (each) =>
    h(
      "a",
      {
        href: linkTo(keyOf(each)),
        class: each.standing.replace(" on ", " "),
        title: each.standing,
        "aria-current": each === form && "true",
      },
      each.form || "plain",
      each.verdict !== "accepted" && h("small.muted", ` ${each.verdict}`),
    );
  const extras = Object.entries({ ...whole, ...form }).filter(([field]) => !WITH_A_VIEW.has(field));
  const pictures = picturesCard(whole);
  const [manual, semantics] = [manualCard(whole, form.edits ?? []), semanticsCard(form)];
  return [
    h("div.toolbar", h("h1", { tabindex: -1 }, h("code", whole.name), form.form && h("small", form.form)), neighbours),
    whole.forms && h("nav.forms", { "aria-label": "Forms" }, whole.forms.map(formLink)),
    verdictLine(form),
    reviewsOf(whole).map(reviewView),
    pictures ? h("div.columns", pictures, h("div", semantics, manual)) : h("div.columns", manual, semantics),
    isRefuted(form) && card(form.manual === "disputed" ? "Dispute" : "Erratum", faultView(form)),
    matricesCard(form) ?? (form.movement && movementView(MOVEMENTS.get(form.movement), operandsOf(form))),
    encodingsCard(form.encodings ?? []),
    patternsCard(form),
    timingCard(form),
    latenciesCard(whole),
    hazardsCard(whole),
    extras.map(([field, value]) => card(titled(field), plainly(value))),
    attemptsCard(form),
    commandsCard(whole, form),
  ];
}
