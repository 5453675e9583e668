// What is known of an instruction beyond its term: where its matrices lie, its documented timing, and its hazards.

const MATRICES = mapOf(DATA.matrices);

function matrixView({ layout, holders }) {
  const hue = (lane) => `background: color-mix(in srgb, var(${HUES[lane % HUES.length]}) 16%, transparent)`;
  const cell = ([lane, slot]) =>
    h("td", { style: hue(lane), title: `lane ${lane}, slot ${slot}` }, lane, h("small.muted", `:${slot}`));
  const grid = () =>
    h(
      "div.diagram",
      h(
        "table.matrix",
        h(
          "tr",
          h("th"),
          range(layout.columns).map((column) => h("th", column)),
        ),
        holders.map((row, place) => h("tr", h("th", place), row.map(cell))),
      ),
    );
  return h(
    "div",
    h("h3", h("code", layout.operand), h("small", `${layout.rows} × ${layout.columns} of ${layout.element}`)),
    term(`row = ${layout.row}\ncolumn = ${layout.column}`),
    holders.length > 0 && grid(),
  );
}

function matricesCard(form) {
  const matrices = MATRICES.get(keyOf(form));
  return (
    matrices &&
    card(["Matrix layout", h("small", "each element shows lane:slot")], h("div.matrices", matrices.map(matrixView)))
  );
}

const names = (list) =>
  list.map((name, place) => [
    place > 0 && ", ",
    RECORDS.has(name) ? h("a", { href: linkTo(name) }, h("code", name)) : h("code", name),
  ]);

function hazardView(hazard) {
  const kept = hazard.automatic
    ? badge("the hardware stalls", "untested")
    : badge("a schedule must keep it", "inconclusive");
  const mentioned = [...hazard.involves, ...hazard.modes];
  return h(
    "div.attempt",
    h(
      "p",
      kept,
      " After ",
      names(hazard.after),
      hazard.before?.length > 0 && [" and before ", names(hazard.before)],
      hazard.cycles !== null && `: ${counted(hazard.cycles, "cycle")}`,
      ". ",
      mentioned.length > 0 && ["It involves ", names(mentioned), ". "],
      h("span.muted", cite(hazard.source)),
    ),
    hazard.text && h("p.prose", sentence(hazard.text)),
  );
}

function hazardsCard({ name }) {
  const own = DATA.hazards.filter((hazard) => hazard.after.includes(name) || hazard.before.includes(name));
  return own.length > 0 && card(["Hazards", h("small", own[0].basis)], own.map(hazardView));
}

function latenciesCard({ name }) {
  const own = DATA.latencies.filter((each) => each.name === name);
  const rows = own.map((each) => [
    each.text || String(each.cycles ?? ""),
    each.throughput,
    each.variant,
    cite(each.source),
  ]);
  return (
    own.length > 0 &&
    card(["Latency", h("small", own[0].basis)], table(["Cycles", "Throughput", "Variant", "Source"], rows))
  );
}

function hazardsView() {
  const ordered = [...DATA.hazards].sort((a, b) => a.automatic - b.automatic);
  return [
    h("h1", { tabindex: -1 }, "Hazards", h("small", DATA.hazards[0].basis)),
    h("div.card", ordered.map(hazardView)),
  ];
}
