// Small plots with logarithmic axes, since cycles and sizes span several powers of two.

const PLOT = { size: 300, left: 46, below: 40, pad: 12 };

function logAxis(values, from, to) {
  const powers = values.filter((value) => value > 0).map(Math.log2);
  const low = Math.floor(powers.reduce((a, b) => Math.min(a, b), powers[0] ?? 0));
  const high = Math.max(Math.ceil(powers.reduce((a, b) => Math.max(a, b), low)), low + 1);
  const every = Math.ceil((high - low) / 6);
  const ticks = range(Math.floor((high - low) / every) + 1).map((place) => 2 ** (low + place * every));
  return { ticks, at: (value) => from + ((Math.max(Math.log2(value), low) - low) / (high - low)) * (to - from) };
}

/** A point is `{x, y, label, odd}`. Unless the points are `joined`, both axes are alike and equality is the diagonal. */
function plot(title, [across, upward], points, { joined = false, spelt = String } = {}) {
  const { size, left, below, pad } = PLOT;
  const [xs, ys] = [points.map((point) => point.x), points.map((point) => point.y)];
  const x = logAxis(joined ? xs : [...xs, ...ys], left, left + size);
  const y = logAxis(joined ? ys : [...xs, ...ys], pad + size, pad);
  const rule = (x1, y1, x2, y2, kind = "grid") => svg("line", { x1, y1, x2, y2, class: kind });
  const dot = (point) =>
    svg(
      "circle",
      { cx: x.at(point.x), cy: y.at(point.y), r: 3, class: point.odd && "odd" },
      svg(
        "title",
        {},
        `${point.label ? `${point.label}: ` : ""}${across} ${spelt(point.x)}, ${upward} ${cycles(point.y)}`,
      ),
    );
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
        svg("text", { x: left - 5, y: y.at(tick), class: "faint label" }, String(tick)),
      ]),
      joined
        ? svg("polyline", { points: points.map((point) => `${x.at(point.x)},${y.at(point.y)}`).join(" ") })
        : rule(left, pad + size, left + size, pad, "diagonal"),
      points.map(dot),
      svg("text", { x: left + size / 2, y: pad + size + 29 }, across),
      svg("text", { transform: `translate(8 ${pad + size / 2}) rotate(-90)` }, upward),
    ),
  );
}

const cycles = (value) => (value === null || value === undefined ? "" : String(Number(value.toFixed(2))));

function bytes(count) {
  const power = Math.min(Math.floor(Math.log2(count) / 10), 3);
  return `${cycles(count / 1024 ** power)}${["B", "K", "M", "G"][power]}`;
}
