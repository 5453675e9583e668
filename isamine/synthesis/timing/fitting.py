"""Fits what contention adds to a loop's bound, and judges the whole model on loops that it was not fitted to."""

from collections.abc import Callable, Sequence
from random import Random
from typing import NamedTuple

import numpy as np

from isamine.backends.timing import steady
from isamine.backends.timing.model import Check, Contention, TimingModel
from isamine.backends.timing.steady import Body, Machine, Table
from isamine.synthesis.timing.latencies import Timed
from isamine.verify.timing.clock import Loop, Stopwatch
from isamine.verify.timing.loops import Writer
from isamine.verify.timing.syntax import FLAGS, MEMORY

ACCEPTED = 0.06
"""The highest mean error, over all held-out loops, of a model that is accepted."""
_HELD_OUT = 250
_HIDDEN, _DECAY, _STEPS = 32, 4e-5, 500
_SLOWEST = 6
"""The cycles per instruction above which a form would drown all others in a random loop."""

Pool = list[list[Timed]]
"""Forms by mnemonic, so that one with many shapes is drawn no more often than one with few."""


class Sample(NamedTuple):
    kind: str
    loop: Loop


class Sampler:
    """Draws loops of several kinds."""

    def __init__(self, writer: Writer, timed: Sequence[Timed], seed: int) -> None:
        self.writer, self.random, dialect = writer, Random(seed), writer.dialect
        usable = [each for each in timed if each.throughput <= _SLOWEST and each.spread < 0.05 and each.form.written]
        usable = [each for each in usable if not any("[" in kind for kind in each.form.slots)]

        def pool(wanted: Callable[[Timed], bool]) -> Pool:
            found: dict[str, list[Timed]] = {}
            for each in filter(wanted, usable):
                found.setdefault(each.form.mnemonic, []).append(each)
            return list(found.values())

        def width(each: Timed) -> int:
            return max((dialect.syntax.kinds[k].bytes for k in each.form.slots if k in dialect.syntax.kinds), default=0)

        def vectors(size: int, *files: str) -> Pool:
            allowed = {"vector", FLAGS, *files, *(["mask"] if size == 64 else [])}
            return pool(
                lambda each: (
                    width(each) == size
                    and {*files} <= set(each.files) <= allowed
                    and each.files[each.result or 0] not in (MEMORY, FLAGS)
                    and each.form.mnemonic.startswith(dialect.prefix)
                )
            )

        sizes = sorted({kind.bytes for kind in dialect.syntax.kinds.values() if kind.file == "vector"})
        self.registers = {size: found for size in sizes if (found := vectors(size))}
        self.loads = {size: vectors(size, MEMORY) for size in self.registers}
        moves = pool(lambda each: each.form.mnemonic in dialect.moves.split() and len(each.files) == 3)
        self.moves = {
            size: [[each] for same in moves for each in same if width(each) == size and MEMORY in each.files]
            for size in self.registers
        }
        self.scalars = pool(
            lambda each: set(each.files) == {"scalar", FLAGS} and width(each) >= 4 and each.throughput < 0.5
        )
        self.anything = pool(lambda each: each.files[each.result or 0] != MEMORY)

    def draw(self) -> Sample:
        random = self.random
        size = random.choices(list(self.registers), [{32: 5, 64: 3}.get(size, 1) for size in self.registers])[0]
        kind = random.choices(["registers", "memory", "counted", "mixed"], [9, 5, 3, 1])[0]
        shares = {"registers": (1, 0, 0, 0, 0), "memory": (5, 2, 3, 0, 0), "counted": (4, 2, 3, 2, 0)}
        pools = self.registers[size], self.loads[size], self.moves[size], self.scalars, self.anything
        weights = [share * bool(pool) for share, pool in zip(shares.get(kind, (0, 0, 0, 2, 3)), pools, strict=True)]
        # Most loops are short and varied. Some are long, or repeat a few forms, as kernels do.
        length = random.randint(3, 14) if random.random() < 0.85 else random.randint(2, 40)
        forms = [random.choice(random.choice(pool)).form for pool in random.choices(pools, weights, k=length)]
        if random.random() < 0.2:
            forms = random.choices(forms[: random.randint(1, 4)], k=length)
        lines = tuple(self.writer.at_random(forms, random))
        named = f"{8 * size}-bit {kind}" if kind in ("registers", "memory") else kind
        return Sample(named, Loop(lines, unrolled=kind != "counted"))


def fitted(model: TimingModel, stopwatch: Stopwatch, sampler: Sampler, count: int, counter: str) -> TimingModel:
    """The model with its contention, its checks and its verdict. `counter` is what the harness puts before a branch."""
    machine = Machine(model)

    def measured(samples: Sequence[Sample]) -> tuple[list[str], steady.Bounds, Table]:
        figures = stopwatch.time([sample.loop for sample in samples])
        # With a core that was never free nothing settles, and rough figures are better than none.
        limit = max(0.05, float(np.median([figure.spread for figure in figures])))
        kept = [
            (each, figure)
            for each, figure in zip(samples, figures, strict=True)
            if figure.cycles and figure.spread <= limit
        ]
        bounds = machine.bounds([_body(machine, each.loop, counter) for each, _ in kept])
        return [each.kind for each, _ in kept], bounds, np.array([figure.cycles for _, figure in kept])

    _, bounds, cycles = measured([sampler.draw() for _ in range(count)])
    contention = _network(bounds.features[bounds.contended], np.log(cycles / bounds.cycles)[bounds.contended])

    drawn: dict[str, list[Sample]] = {}
    for sample in (sampler.draw() for _ in range(count // 2)):
        drawn.setdefault(sample.kind, []).append(sample)
    kinds, bounds, cycles = measured([sample for kind in sorted(drawn) for sample in drawn[kind][:_HELD_OUT]])
    points = np.stack([cycles, steady.cycles(bounds, contention)], axis=1)
    errors = np.abs(points[:, 1] / cycles - 1)
    checks = tuple(
        Check(kind=kind, error=round(errors[among].mean(), 4), points=points[among].round(2).tolist())
        for kind in dict.fromkeys(kinds)
        for among in [np.array(kinds) == kind]
    )
    passed = errors.mean() <= ACCEPTED
    reason = "" if passed else f"Its mean error on held-out loops is {errors.mean():.1%}, above {ACCEPTED:.0%}."
    verdict = "accepted" if passed else "inconclusive"
    return model.model_copy(update={"contention": contention, "checks": checks, "verdict": verdict, "reason": reason})


def _body(machine: Machine, loop: Loop, counter: str) -> Body:
    model = machine.model
    assert model.syntax
    statements = map(model.syntax.parse, loop.lines if loop.unrolled else (*loop.lines, counter))
    steps = [machine.step(model.forms[form].member_of, places) for form, places in statements]
    return Body(steps if loop.unrolled else [*steps, machine.branch(steps[-1])], not loop.unrolled)


def _network(features: Table, excess: Table) -> Contention:
    """One hidden layer, fitted for the least mean absolute error."""
    from scipy.optimize import minimize

    # The last feature is the constant 1, through which centring is folded back into the weights.
    centre, scale = features.mean(axis=0), np.maximum(features.std(axis=0), 0.05)
    centre[-1], scale[-1] = 0, 1
    inputs = ((features - centre) / scale).astype(np.float32)
    size, decay = inputs.shape[1] * _HIDDEN, _DECAY * max(20_000 / len(inputs), 1)

    def loss(weights: Table) -> tuple[float, Table]:
        hidden, output = weights[:size].reshape(-1, _HIDDEN).astype(np.float32), weights[size:].astype(np.float32)
        active = np.maximum(inputs @ hidden, 0)
        error = active @ output - excess
        smooth = np.sqrt(error**2 + 1e-4)
        slope = (error / smooth / len(error)).astype(np.float32)
        gradient = np.concatenate([(inputs.T @ (np.outer(slope, output) * (active > 0))).ravel(), slope @ active])
        return float(smooth.mean() + decay * weights @ weights), gradient + 2 * decay * weights

    start = np.random.default_rng(0).normal(0, 0.05, size + _HIDDEN)
    weights = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": _STEPS}).x
    hidden = weights[:size].reshape(-1, _HIDDEN) / scale[:, None]
    hidden[-1] -= centre @ hidden
    return Contention(hidden=hidden.round(5).tolist(), output=weights[size:].round(5).tolist())
