// The selection patterns: which generic operations the backend can do, and with what.

const PATTERNS = DATA.patterns;

function patternTable(patterns) {
  const notes = (each) => [
    badge(
      each.ran ? `${each.proof}, and ran on the device` : each.proof,
      each.proof === "proved" ? "accepted" : "inconclusive",
    ),
    each.untested && [" ", badge("rests on untested semantics", "untested")],
    each.departure && ` ${each.departure}`,
  ];
  return table(
    ["Operation", "Check", "Instructions"],
    patterns.map((each) => [h("code", each.operation), notes(each), names([...new Set(each.instructions)])]),
  );
}

function patternsCard(form) {
  const using = (PATTERNS?.patterns ?? []).filter((each) => each.instructions.includes(keyOf(form)));
  const [alone, among] = [true, false].map((single) =>
    using.filter((each) => (each.instructions.length === 1) === single),
  );
  return (
    using.length > 0 &&
    card(
      "Selection patterns",
      alone.length > 0 && patternTable(alone),
      among.length > 0 && folded(`Part of ${counted(among.length, "sequence")}`, () => patternTable(among)),
    )
  );
}

function patternsView() {
  const { patterns, coverage = [], failed = [], missing = [] } = PATTERNS;
  const row = (each) => [
    h("code", each.type),
    `${each.covered.length} of ${each.covered.length + (each.untested?.length ?? 0) + each.missing.length}`,
    [...each.missing, ...(each.untested ?? []).map((name) => `${name} (untested)`)].join(", "),
  ];
  return [
    h("h1", { tabindex: -1 }, "Selection patterns", h("small", number(patterns.length))),
    coverage.length > 0 &&
      card("Operations of arith, by element type", table(["Type", "Covered", "Missing"], coverage.map(row))),
    failed.length > 0 &&
      h(
        "div.card",
        folded(`${counted(failed.length, "pattern")} dropped`, () => bullets(failed), failed.length <= 5),
      ),
    missing.length > 0 &&
      h(
        "div.card",
        folded(`${counted(missing.length, "operation")} with no pattern`, () => h("p", names(missing))),
      ),
    patterns.length > 0 && h("div.card", patternTable(patterns)),
  ];
}
