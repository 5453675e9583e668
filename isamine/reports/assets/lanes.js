// Shows one input and two answers lane by lane, with the bits in which the answers differ marked.

const SEGMENT = 256; // Bits on one line.
const LANES_DETAILED = 8;
const FLOATS = { f64: [64, 52], f32: [32, 23], f16: [16, 10], bf16: [16, 7], e5m2: [8, 2], e4m3: [8, 3] };

const widthOf = (type) => FLOATS[type]?.[0] ?? Number(type.slice(1));
const laneOf = (value, low, width) => BigInt.asUintN(width, value >> BigInt(low));

function decimal(bits, type) {
  const width = widthOf(type);
  if (!FLOATS[type]) return String(type[0] === "i" ? BigInt.asIntN(width, bits) : bits);
  const fraction = FLOATS[type][1];
  const top = 2 ** (width - 1 - fraction) - 1;
  const [low, exponent] = [laneOf(bits, 0, fraction), laneOf(bits, fraction, width - 1 - fraction)].map(Number);
  const sign = bits >> BigInt(width - 1) ? "-" : "";
  if (exponent === top && (type !== "e4m3" || low === 7)) return low ? "NaN" : `${sign}∞`;
  const size = (low / 2 ** fraction + (exponent ? 1 : 0)) * 2 ** (Math.max(exponent, 1) - (top - 1) / 2);
  return sign + Number(size.toPrecision(width === 64 ? 17 : 9));
}

/** Digits of `step` bits each, marked where `other` has another. */
function digits(bits, other, width, step) {
  const spelt = (value) => value.toString(2 ** step).padStart(Math.ceil(width / step), "0");
  const theirs = spelt(other ?? bits);
  return [...spelt(bits)].map((digit, place, all) => [
    step === 1 && place > 0 && (all.length - place) % 8 === 0 && " ",
    digit === theirs[place] ? digit : h("mark", digit),
  ]);
}

function strip(line, low, span) {
  const width = widthOf(line.type);
  const cells = [];
  for (let bit = Math.ceil(low / width) * width; bit < Math.min(line.bits, low + span); bit += width) {
    const bits = laneOf(line.value, bit, width);
    const other = line.other === undefined ? bits : laneOf(line.other, bit, width);
    const attributes = {
      class: bits !== other ? "differs" : !bits && "zero",
      style: `width: ${(100 * width) / span}%`,
      title: `${line.label}, ${line.type} lane ${bit / width}: ${decimal(bits, line.type)}`,
    };
    cells.push(h("span", attributes, digits(bits, other, width, 4)));
  }
  return cells.length > 0 && [h("b", line.label), h("div.strip", cells)];
}

function ruler(line, low, span) {
  const width = widthOf(line.type);
  const lanes = range(Math.max(0, Math.ceil(Math.min(span, line.bits - low) / width)));
  const style = `width: ${(100 * width) / span}%`;
  return (
    lanes.length > 0 &&
    line.bits > width && [
      h("b.muted", "lane"),
      h(
        "div.strip.ruler",
        lanes.map((lane) => h("span", { style }, Math.ceil(low / width) + lane)),
      ),
    ]
  );
}

function segments(inputs, pairs) {
  const lines = [...inputs, ...pairs.flat()];
  const widest = Math.max(...lines.map((line) => line.bits));
  const span = Math.min(Math.max(widest, 32), SEGMENT);
  const holds = (test) => (low) => lines.some((line) => laneOf(test(line), low, span));
  const lows = range(Math.ceil(widest / span)).map((place) => place * span);
  const differing = lows.filter(holds((line) => line.value ^ (line.other ?? line.value)));
  const busy = lows.filter(holds((line) => line.value));
  const first = busy.length <= 4 ? busy : differing.slice(0, 2);
  const narrowest = Math.min(...lines.filter((line) => line.bits >= span).map((line) => widthOf(line.type)), span);
  const style = `--least: ${span / 4 + span / Math.max(narrowest, 8)}ch; max-width: ${span / 3.2 + 16}rem`;
  // Where the results are scalars, only a ruler over an input numbers the lanes.
  const scalar = pairs.every(([line]) => line.bits <= widthOf(line.type));
  const unruled = scalar && inputs.find((line) => line.bits === widest);
  const draw = (low) => [
    lows.length > 1 && h("div.muted", `bits ${Math.min(low + span, widest) - 1} to ${low}`),
    h(
      "div.segment",
      { style },
      inputs.map((line) => [line === unruled && ruler(line, low, span), strip(line, low, span)]),
      pairs.map((pair) => [ruler(pair[0], low, span), pair.map((line) => strip(line, low, span))]),
    ),
  ];
  const rest = busy.filter((low) => !first.includes(low));
  return h(
    "div.strips",
    first.map(draw),
    rest.length > 0 && folded(`${number(rest.length * span)} more bits`, () => rest.map(draw)),
    busy.length < lows.length && h("div.muted", "The bits not shown are 0 in every operand."),
  );
}

function differingLanes([one, other]) {
  const width = widthOf(one.type);
  const lanes = range(Math.ceil(one.bits / width)).filter((lane) =>
    laneOf(one.value ^ other.value, lane * width, width),
  );
  const rows = (some) =>
    table(
      ["Lane", "", "Bits", `As ${one.type}`],
      some.flatMap((lane) =>
        [one, other].map((line) => {
          const bits = laneOf(line.value, lane * width, width);
          const marked = digits(bits, laneOf(line.other, lane * width, width), width, 1);
          return [line === one ? String(lane) : "", line.side, marked, decimal(bits, one.type)];
        }),
      ),
      ".bits",
    );
  const summary = `${one.name} differs in ${number(lanes.length)} of ${counted(Math.ceil(one.bits / width), "lane")}`;
  return lanes.length > 0 && folded(summary, () => rows(lanes), lanes.length <= LANES_DETAILED / 4);
}

/** `operands` maps a name to its bits and lane type. `sides` has two labels, each with its outputs. */
function laneView(operands, inputs, sides) {
  const body = h("div");
  const written = Object.keys(sides[0][1]);
  const agreed = written.filter((name) => BigInt(sides[0][1][name]) === BigInt(sides[1][1][name]));
  const differing = written.filter((name) => !agreed.includes(name) || agreed.length === written.length);
  const draw = (chosen) => {
    const line = (name, text, extra) => {
      const bits = operands.get(name)?.bits ?? Math.ceil((text.length - 2) / 8) * 32;
      const own = operands.get(name)?.type ?? "u32";
      const type = chosen && bits % widthOf(chosen) === 0 ? chosen : widthOf(own) > SEGMENT ? "u64" : own;
      return { name, label: name, bits, type, value: BigInt(text), ...extra };
    };
    const given = Object.entries(inputs).map(([name, text]) => line(name, text));
    const pairs = differing.map((name) =>
      sides.map(([side, outputs], place) =>
        line(name, outputs[name], { side, label: `${name}, ${side}`, other: BigInt(sides[1 - place][1][name]) }),
      ),
    );
    const widest = Math.max(...[...given, ...pairs.flat()].map((each) => each.bits));
    const isScalar = (each) => each.bits === widthOf(each.type) && (each.bits < widest || each.bits < 8);
    const scalars = given.filter(isScalar).map((each) => `${each.name} = 0x${each.value.toString(16)}`);
    body.replaceChildren(
      h(
        "div",
        scalars.length > 0 && h("p", h("code", scalars.join(", "))),
        segments(
          given.filter((each) => !isScalar(each)),
          pairs,
        ),
        pairs.map(differingLanes),
      ),
    );
  };
  draw("");
  const types = ["i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64", "f16", "bf16", "f32", "f64"];
  const chooser = h(
    "select",
    { "aria-label": "Lane type", change: ({ target }) => draw(target.value) },
    h("option", { value: "" }, "Lanes as in the term"),
    types.map((type) => h("option", { value: type }, `Lanes as ${type}`)),
  );
  const alike = differing.length < written.length && ` The two agree on ${agreed.join(", ")}.`;
  return h(
    "div.lanes",
    h("div.toolbar", h("span.muted", "Hexadecimal, with lane 0 on the right.", alike), chooser),
    body,
  );
}
