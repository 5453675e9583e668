"""Takes a list of forms to a measured timing model."""

from collections.abc import Mapping, Sequence

from isamine.backends.timing import model
from isamine.backends.timing.model import Class, TimingModel
from isamine.progress import Progress
from isamine.synthesis.timing import caches, fitting, latencies, units
from isamine.synthesis.timing.latencies import Latencies, Timed
from isamine.verify.timing.clock import TOLERANCE, Stopwatch
from isamine.verify.timing.forms import Form
from isamine.verify.timing.loops import Writer
from isamine.verify.timing.sampling import Sampler

STAGE = "Timing"
_STEPS = units.MOST + 8
_FITTED = range(3_000, 24_001)
"""The loops that contention is fitted to: ten for each form, within these limits."""
_SETTLED = 0.9
"""The share of forms whose figures must settle in a model that is accepted."""


def infer(
    blank: TimingModel, stopwatch: Stopwatch, writer: Writer, forms: Sequence[Form], seed: int, progress: Progress
) -> TimingModel:
    """`blank` names the target and the device, and says why some forms are left out."""
    progress(STAGE, 0, _STEPS)
    timed = latencies.throughputs(stopwatch, writer, forms)
    paths = Latencies(stopwatch, writer, timed)
    paths.within_files()
    progress(STAGE, 2, _STEPS)
    stranded = {each.form.text for each in paths.across_files()}
    paths.through_memory()
    bypass = paths.domains()
    timed = [each for each in timed if each.form.text not in stranded]
    inference = units.Units(stopwatch, writer, timed)
    found = inference.infer(lambda done: progress(STAGE, 4 + done, _STEPS))
    swept = caches.sweep(stopwatch, writer)

    classes, members = _classes(timed)
    untimed = {form.text: "no chain could be closed through it" for form in forms if form.text not in members}
    update = {
        "syntax": writer.dialect.syntax,
        "units": tuple(found),
        "classes": classes,
        "forms": members,
        "omitted": blank.omitted | untimed,
        "bypass": tuple(map(tuple, bypass)),
        "turns": tuple(inference.turns()),
        "caches": swept,
        "levels": caches.levels(swept),
    }
    progress(STAGE, _STEPS - 3, _STEPS)
    count = min(max(10 * len(timed), _FITTED[0]), _FITTED[-1])
    sampler = Sampler(writer, {each.form: each.throughput for each in timed}, seed)
    fitted = fitting.fitted(blank.model_copy(update=update), stopwatch, sampler, count)
    progress(STAGE, _STEPS, _STEPS)
    if sum(each.spread <= TOLERANCE for each in timed) < _SETTLED * len(timed):
        reason = "Too many figures did not settle: the core was seldom free. Build again on a quieter machine."
        return fitted.model_copy(update={"verdict": "inconclusive", "reason": reason})
    return fitted


def _classes(timed: Sequence[Timed]) -> tuple[tuple[Class, ...], Mapping[str, model.Form]]:
    numbers: dict[str, int] = {}
    classes: list[Class] = []
    members = {}
    for each in sorted(timed, key=lambda each: (each.throughput, each.latency or 0, each.form.text)):
        costs = Class(
            latency=each.latency,
            throughput=each.throughput,
            uses=each.uses,
            written=each.form.written,
            paths=tuple(sorted(each.paths.items())),
            addressed=each.addressed,
            domain=each.domain,
            idiom=each.idiom,
        )
        number = numbers.setdefault(costs.model_dump_json(), len(numbers))
        if number == len(classes):
            classes.append(costs)
        members[each.form.text] = model.Form(member_of=number, opcode=each.form.opcode, spread=round(each.spread, 4))
    return tuple(classes), members
