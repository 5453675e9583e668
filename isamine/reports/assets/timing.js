// The timing model: how well it predicts, and where the manual, LLVM and the device disagree.

const TIMING = DATA.timing;
const COSTS = mapOf(TIMING?.costs);
const CLAIMANTS = { documented: "Manual", guessed: "Guessed", llvm: "LLVM", measured: "Measured" };
const percent = (share) => (share === undefined ? "" : `${(100 * share).toFixed(1)}%`);

function comparisonTable(comparisons) {
  const sides = Object.keys(CLAIMANTS).filter((side) => comparisons.some((each) => each[side]));
  const heads = ["latency", "throughput"].flatMap((figure) => sides.map((side) => `${CLAIMANTS[side]} ${figure}`));
  const row = (each) => [
    [names([each.name]), each.form && h("code.muted", ` ${each.form}`)],
    ...["latency", "throughput"].flatMap((figure) => sides.map((side) => cycles(each[side]?.[figure]))),
    percent(each.spread),
    [each.disagrees && badge("disagree", "inconclusive"), each.verdict !== "accepted" && [" ", badge(each.verdict)]],
    each.source && h("span.muted", each.origin && `Guessed ${each.origin}: `, cite(each.source)),
  ];
  return table(["Instruction", ...heads, "Spread", "", ""], comparisons.map(row), ".numbers");
}

function timingCard(form) {
  const cost = COSTS.get(keyOf(form));
  const own = (TIMING?.comparisons ?? []).filter(
    (each) => each.name === form.name || cost?.forms.includes(each.form || each.name),
  );
  const figures = cost && [
    cost.latency !== null && `latency ${cycles(cost.latency)}`,
    cost.throughput !== null && `one every ${cycles(cost.throughput)}`,
  ];
  return (
    (cost || own.length > 0) &&
    card(
      ["Timing", h("small", `in cycles, ${TIMING.basis}`)],
      cost &&
        h(
          "p",
          cost.forms.length
            ? ["As ", names(cost.forms), `: ${figures.filter(Boolean).join(", ")}.`]
            : "It needs no instruction.",
        ),
      own.length > 0 && comparisonTable(own),
    )
  );
}

function latencyPlot(side) {
  const both = (TIMING.comparisons ?? []).filter((each) => each[side]?.latency > 0 && each.measured?.latency > 0);
  const points = both.map((each) => ({
    x: each.measured.latency,
    y: each[side].latency,
    label: each.form || each.name,
    odd: each.disagrees,
  }));
  return (
    points.length > 0 &&
    plot(
      `${CLAIMANTS[side]} against measured latency, ${counted(points.length, "form")}. Rings disagree`,
      ["measured cycles", `${CLAIMANTS[side]}'s cycles`],
      points,
    )
  );
}

function storageCard() {
  const levels = (TIMING.levels ?? []).map((each, place) => [
    `Level ${place + 1} cache`,
    `${bytes(each.bytes)}, ${cycles(each.latency)} cycles`,
  ]);
  const rows = [
    ...Object.entries(TIMING.registers ?? {}).map(([file, count]) => [`${titled(file)} registers`, count]),
    ...levels,
  ];
  return rows.length > 0 && card("Registers and caches", table(null, rows));
}

function timingView() {
  const { checks = [], caches = [], comparisons = [], units, omitted } = TIMING;
  const asPoints = (pairs) => pairs.map(([x, y]) => ({ x, y }));
  const plots = [
    ...checks.map(({ kind, error, points }) =>
      plot(
        `${kind}: ${percent(error)} mean error on ${counted(points.length, "held-out loop")}`,
        ["measured cycles", "predicted cycles"],
        asPoints(points),
      ),
    ),
    latencyPlot("documented"),
    latencyPlot("llvm"),
    caches.length > 0 &&
      plot("Load latency by working set", ["bytes", "cycles"], asPoints(caches), {
        lines: [asPoints(caches)],
        spelt: bytes,
      }),
  ].filter(Boolean);
  const [odd, rest] = [true, false].map((disagrees) =>
    comparisons.filter((each) => Boolean(each.disagrees) === disagrees),
  );
  const basis =
    TIMING.basis === "measured"
      ? `Measured on ${TIMING.device}.`
      : TIMING.reason
        ? ""
        : "Taken from the manual, and not measured.";
  const unmeasured = Object.entries(omitted ?? {});
  return [
    h("h1", { tabindex: -1 }, "Timing"),
    h("p.verdict", badge(TIMING.verdict), ` ${basis} `, TIMING.reason),
    plots.length > 0 && h("div.card.plots", plots),
    comparisons.length > 0 &&
      card(
        ["Latency and throughput", h("small", "in cycles")],
        odd.length > 0 &&
          folded(`${number(odd.length)} of ${number(comparisons.length)} disagree`, () => comparisonTable(odd), true),
        rest.length > 0 &&
          folded(
            odd.length ? `The other ${number(rest.length)}` : counted(rest.length, "row"),
            () => comparisonTable(rest),
            !odd.length && rest.length < 200,
          ),
        unmeasured.length > 0 &&
          folded(`${counted(unmeasured.length, "form")} with no figures`, () => table(null, unmeasured)),
      ),
    storageCard(),
    units.length > 0 &&
      card(
        "Units",
        table(
          ["Unit", "Pipes", ""],
          units.map((unit) => [h("code", unit.name), unit.count, unit.description]),
        ),
      ),
  ];
}
