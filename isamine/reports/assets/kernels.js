// The kernels: their verdicts, how near each is to its peers and to the device's limits, and what tuning gained.

const KERNELS = (DATA.kernels?.kernels ?? []).map((each, place) => ({ ...each, mark: String(place + 1) }));
const TIMED = KERNELS.filter((each) => each.seconds > 0);
const seconds = (value) => metric(value, "s");
const pointOf = ({ name, mark }, x, y, odd) => ({ x, y, label: name, mark, odd });

/** Kernels differ in their arithmetic and in the cache that holds them, so each roof that was measured has a line. */
function roofline() {
  const shown = TIMED.filter((each) => each.roof && each.operations > 0 && each.bytes > 0);
  const points = shown.map((each) => pointOf(each, each.operations / each.bytes, each.operations / each.seconds));
  const lines = shown.map(({ roof }, place) => {
    const [own, ridge] = [points[place].x, roof.operations / roof.bytes];
    const corners = [own / 2, ...(own / 2 < ridge && ridge < own * 2 ? [ridge] : []), own * 2];
    return corners.map((x) => ({ x, y: Math.min(roof.operations, roof.bytes * x) }));
  });
  const [title, axes] = ["Each kernel under its roofline", ["operations per byte", "operations per second"]];
  return shown.length > 0 && plot(title, axes, points, { lines, speltUp: metric, base: 10 });
}

function peersPlot() {
  const points = TIMED.flatMap((each) => {
    const best = Math.min(...Object.values(each.peers));
    return best < Infinity ? [pointOf(each, each.seconds, best, best < each.seconds)] : [];
  });
  const title = "Against the fastest peer: above the diagonal, the kernel is faster";
  const options = { spelt: seconds, speltUp: seconds, base: 10 };
  return points.length > 0 && plot(title, ["the kernel's time", "the peer's time"], points, options);
}

function tuningPlot({ name, tuning }) {
  const tried = tuning.map((y, place) => ({ x: place + 1, y }));
  let best = tuning[0];
  const steps = tried.flatMap(({ x, y }) => [
    { x, y: best },
    { x, y: (best = Math.min(best, y)) },
  ]);
  const title = `Tuning ${name}: ${cycles(tuning[0] / best)} times the speed of the first schedule`;
  return plot(title, ["schedules measured", "time"], tried, { lines: [steps], speltUp: seconds });
}

function kernelRow(each) {
  const file = (name) => {
    const href = `${DATA.kernels.folder}/${encodeURIComponent(name)}`;
    return [" ", DATA.beside ? h("a", { href }, h("code", name)) : h("code", name)];
  };
  const schedule = Object.entries(each.schedule).map((pair) => pair.join(" = "));
  const details = () => [
    h("p", h("code", each.request), ` on ${counted(each.threads, "thread")}.`),
    each.tolerance && h("p", sentence(each.tolerance)),
    schedule.length > 0 && h("p", "Schedule: ", h("code", schedule.join(", "))),
    each.files.length > 0 && h("p", "Files:", each.files.map(file)),
  ];
  const ratios = Object.entries(each.peers).map(([peer, time]) => h("div", `${cycles(time / each.seconds)}× ${peer}`));
  return [
    each.mark,
    folded(h("code", each.name), details),
    [badge(each.standing), " ", sentence(each.reason)],
    each.seconds && seconds(each.seconds),
    each.share && percent(each.share),
    each.seconds && ratios,
  ];
}

function kernelsView() {
  const tuned = KERNELS.filter((each) => each.tuning.length > 1);
  const plots = [roofline(), peersPlot(), ...tuned.map(tuningPlot)].filter(Boolean);
  const heads = ["", "Kernel", "Verdict", ...(TIMED.length ? ["Time", "Of its roofline", "Speed against peers"] : [])];
  const rows = KERNELS.map((each) => kernelRow(each).slice(0, heads.length));
  return [
    h("h1", { tabindex: -1 }, "Kernels", h("small", number(KERNELS.length))),
    h("p.verdict.muted", TIMED.length ? `Timed on ${DATA.kernels.device}.` : "None was timed. Only silicon is."),
    plots.length > 0 && h("div.card.plots", plots),
    h("div.card", table(heads, rows, ".kernels")),
  ];
}
