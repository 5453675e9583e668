// Small plots with logarithmic axes, since cycles and sizes span several powers of two.

const PLOT = { size: 300, left: 54, below: 40, pad: 12 };

function logAxis(values, from, to, base = 2) {
  const log = (value) => Math.log2(value) / Math.log2(base);
  const powers = values.filter((value) => value > 0).map(log);
  const low = Math.floor(powers.reduce((a, b) => Math.min(a, b), powers[0] ?? 0));
  const high = Math.max(Math.ceil(powers.reduce((a, b) => Math.max(a, b), low)), low + 1);
  const every = Math.ceil((high - low) / 6);
  const ticks = range(Math.floor((high - low) / every) + 1).map((place) => base ** (low + place * every));
  return { ticks, at: (value) => from + ((Math.max(log(value), low) - low) / (high - low)) * (to - from) };
}

/**
 * A point is `{x, y, label, mark, odd}`, and a line is a list of points. Where there are no lines, both axes are
 * alike and equality is the diagonal.
 */
function plot(title, [across, upward], points, { lines = [], spelt = cycles, speltUp = cycles, base } = {}) {
  const { size, left, below, pad } = PLOT;
  const [xs, ys] = ["x", "y"].map((axis) => [...points, ...lines.flat()].map((point) => point[axis]));
  const x = logAxis(lines.length ? xs : [...xs, ...ys], left, left + size, base);
  const y = logAxis(lines.length ? ys : [...xs, ...ys], pad + size, pad, base);
  const rule = (x1, y1, x2, y2, kind = "grid") => svg("line", { x1, y1, x2, y2, class: kind });
  const line = (path) =>
    svg("polyline", { points: path.map((point) => `${x.at(point.x)},${y.at(point.y)}`).join(" ") });
  const said = (point) => `${across} ${spelt(point.x)}, ${upward} ${speltUp(point.y)}`;
  const dot = (point) => [
    svg(
      "circle",
      { cx: x.at(point.x), cy: y.at(point.y), r: 3, class: point.odd && "odd" },
      svg("title", {}, point.label ? `${point.label}: ${said(point)}` : said(point)),
    ),
    point.mark && svg("text", { x: x.at(point.x) + 9, y: y.at(point.y) + 6, class: "faint" }, point.mark),
  ];
  const view = {
    viewBox: `0 0 ${left + size + 2 * pad} ${pad + size + below}`,
    role: "img",
    "aria-label": title,
    class: "plot",
  };
  return h(
    "figure",
    h("figcaption", title),
    svg(
      "svg",
      view,
      x.ticks.map((tick) => [
        rule(x.at(tick), pad, x.at(tick), pad + size),
        svg("text", { x: x.at(tick), y: pad + size + 11, class: "faint" }, spelt(tick)),
      ]),
      y.ticks.map((tick) => [
        rule(left, y.at(tick), left + size, y.at(tick)),
        svg("text", { x: left - 5, y: y.at(tick), class: "faint label" }, speltUp(tick)),
      ]),
      lines.length ? lines.map(line) : rule(left, pad + size, left + size, pad, "diagonal"),
      points.map(dot),
      svg("text", { x: left + size / 2, y: pad + size + 29 }, across),
      svg("text", { transform: `translate(8 ${pad + size / 2}) rotate(-90)` }, upward),
    ),
  );
}

const cycles = (value) => (value === null || value === undefined ? "" : String(Number(value.toFixed(2))));

/** With the prefix that leaves one to three digits before the point. */
function metric(value, unit = "") {
  const power = Math.min(Math.max(Math.floor(Math.log10(value) / 3 + 1e-9), -3), 5);
  const prefix = ["n", "µ", "m", "", "k", "M", "G", "T", "P"][power + 3];
  return `${Number((value / 1000 ** power).toPrecision(3))}${unit && " "}${prefix}${unit}`;
}

function bytes(count) {
  const power = Math.min(Math.floor(Math.log2(count) / 10), 3);
  return `${cycles(count / 1024 ** power)}${["B", "K", "M", "G"][power]}`;
}
