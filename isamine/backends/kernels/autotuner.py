"""Tunes one kernel: builds, checks and times the schedules that a learnt model or a language model picks."""

import re
import shutil
import time
import weakref
from collections.abc import Sequence
from functools import cached_property, partial
from itertools import product
from math import inf, log
from pathlib import Path
from tempfile import mkdtemp
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from isamine.backends.kernels import clock, references, requests
from isamine.backends.kernels.acceptance import KernelTrial
from isamine.backends.kernels.maker import Call, Maker
from isamine.backends.kernels.records import KernelRecord, KernelRequest, Tuned
from isamine.backends.kernels.schedules import Schedule, Space
from isamine.errors import InputError
from isamine.progress import Progress, silent
from isamine.synthesis.language_model import LanguageModel, Question
from isamine.verify.devices import DeviceFault

GLANCE = 0.03
"""The seconds for which one schedule is timed."""
FINALISTS = 4
MOST = 200
"""Measurements in one search."""
POOL = 600
"""Schedules drawn at random. The neighbours of the best ones join them."""
_LEADERS, _PROPOSALS = 3, 3
_ROLE = "You tune kernels for processors. Answer with schedules alone, one on each line."
_SETTINGS = {
    "objective": "huber",
    "alpha": 0.1,
    "learning_rate": 0.3,
    "num_leaves": 4,
    "min_data_in_leaf": 1,
    "min_data_in_bin": 1,
    "min_sum_hessian_in_leaf": 0,
    "feature_fraction": 0.7,
    "feature_pre_filter": False,
    "num_threads": 1,
    "verbosity": -1,
}

_Key = tuple[int, ...]


class BuiltSchedule(NamedTuple):
    schedule: Schedule
    path: Path
    call: Call | None
    """None with no device."""


class Autotuner:
    def __init__(
        self, maker: Maker, request: KernelRequest, name: str, threads: int = 1, seed: int | None = None
    ) -> None:
        """Raises InputError."""
        self.maker, self.request, self.name, self.threads = maker, request, name, threads
        self.problem = requests.problem(request)
        self.space = maker.space(self.problem, threads)
        self.stored = maker.backend.tunings.find(maker.device.name, self.space, threads)
        self.consulted: set[str] | None = None
        """For the last schedule that was written."""
        self.rng, self.scratch = np.random.default_rng(seed), mkdtemp(prefix="isamine-")
        weakref.finalize(self, shutil.rmtree, self.scratch, ignore_errors=True)

    def write(self, schedule: Schedule, suffix: str) -> Path:
        # The loader knows a library by its path, so each has its own.
        path = Path(mkdtemp(dir=self.scratch), self.name + suffix)
        self.consulted = self.maker.write(self.problem, schedule, self.threads, self.name, path)
        return path

    def draft(self, schedule: Schedule) -> BuiltSchedule:
        path = self.write(schedule, self.maker.suffixes[0])
        return BuiltSchedule(schedule, path, None if self.maker.device.absence else self.maker.load(self.problem, path))

    def judge(self, draft: BuiltSchedule) -> KernelRecord:
        """The verdict, on inputs that no search has seen."""
        listed = KernelRecord(
            name=self.name,
            request=self.request,
            threads=self.threads,
            verdict="untested",
            reason=self.maker.device.absence or "",
            tolerance=references.tolerance(self.problem),
            schedule=dict(draft.schedule),
            operations=self.problem.operations,
            bytes=self.problem.bytes,
        )
        if not draft.call:
            return listed
        try:
            fault = KernelTrial(self.problem, self.rng).fault(partial(self.maker.run, draft.call))
        except DeviceFault as error:
            return listed.model_copy(update={"verdict": "inconclusive", "reason": str(error)})
        verdict = {"verdict": "rejected", "reason": fault} if fault else {"verdict": "accepted"}
        return listed.model_copy(update={**verdict, "evidence": self.maker.device.evidence})

    @cached_property
    def sample(self) -> KernelTrial:
        """What each schedule of a search is checked on before it is timed, and then timed on."""
        return KernelTrial(self.problem, self.rng, ["ordinary"])

    def clock_of(self, draft: BuiltSchedule) -> clock.Clock | None:
        output = np.zeros(self.problem.output.shape, self.problem.output.dtype)
        return draft.call and self.maker.clock(draft.call, [*self.sample.cases[0][1], output])

    def measure(self, draft: BuiltSchedule) -> float:
        """Infinite if it is wrong."""
        assert draft.call
        try:
            if self.sample.fault(partial(self.maker.run, draft.call)):
                return inf
        except DeviceFault:
            return inf
        if not (run := self.clock_of(draft)):
            raise InputError(f"Tuning needs silicon. A time on {self.maker.device.name} is no measurement.")
        return clock.least([run], GLANCE, rounds=1)[0]

    def tune(self, first: Sequence[Schedule], deadline: float, progress: Progress = silent) -> Tuned | None:
        """Measures the given schedules, and then those that a learnt model picks, until the monotonic clock says so."""
        if absence := self.maker.device.absence:
            raise InputError(f"Tuning needs the device. {absence}")
        search, queue, start = LearnedSearch(self.space, self.rng), list(first), time.monotonic()
        drafts: list[tuple[float, BuiltSchedule]] = []
        # The finalists are timed again, and the winner is judged on four kinds of input. That takes a few more builds.
        while len(drafts) < MOST and (schedule := queue.pop(0) if queue else search.ask()) is not None:
            if all(draft.schedule != schedule for _, draft in drafts):
                drafts.append((self.measure(draft := self.draft(schedule)), draft))
                search.tell(schedule, drafts[-1][0])
            spent = time.monotonic() - start
            progress("Tuning", int(spent), int(deadline - start))
            if start + spent * (1 + 2 / len(drafts)) > deadline:
                break
        finalists = [draft for seconds, draft in sorted(drafts, key=lambda pair: pair[0])[:FINALISTS] if seconds < inf]
        if not finalists:
            return None
        # The first is what would be used without tuning, so a lucky measurement must beat it again.
        finalists += [draft for seconds, draft in drafts[:1] if seconds < inf and draft not in finalists]
        again = clock.least([run for draft in finalists if (run := self.clock_of(draft))], 4 * GLANCE)
        return Tuned(
            device=self.maker.device.name,
            key=self.space.key,
            threads=self.threads,
            schedule=dict(finalists[again.index(min(again))].schedule),
            measured=tuple(seconds for seconds, _ in drafts if seconds < inf),
        )


class LearnedSearch:
    """The cost model gives the first guess of each schedule's time, and boosted trees learn how far off that is."""

    def __init__(self, space: Space, rng: np.random.Generator) -> None:
        self.space, self.rng = space, rng
        self.times: dict[_Key, float] = {}
        self._pool: dict[_Key, float] = {}
        sizes, valid = [len(knob.values) for knob in space.knobs.values()], 0
        for picks in rng.integers(sizes, size=(20 * POOL, len(sizes))) if sizes else [()]:
            key = self._add({name: knob.values[n] for (name, knob), n in zip(space.knobs.items(), picks, strict=True)})
            valid += self._pool[key] < inf
            if valid == POOL:
                break

    def _schedule(self, key: _Key) -> Schedule:
        return dict(zip(self.space.knobs, key, strict=True))

    def _add(self, schedule: Schedule) -> _Key:
        if (key := tuple(schedule[name] for name in self.space.knobs)) not in self._pool:
            self._pool[key] = log(self.space.cycles(schedule) + 1)
        return key

    def tell(self, schedule: Schedule, seconds: float) -> None:
        """A schedule that failed took forever."""
        self.times[self._add(schedule)] = seconds

    def ask(self) -> Schedule | None:
        """None once all have been measured."""
        tried = [key for key, seconds in self.times.items() if seconds < inf]
        for leader, names in product(sorted(tried, key=self.times.__getitem__)[:_LEADERS], self.space.moves):
            for neighbour in self.space.neighbours(self._schedule(leader), names):
                self._add(neighbour)
        open_ = [key for key, guess in self._pool.items() if key not in self.times and guess < inf]
        if not open_:
            return None
        scores = np.array([self._pool[key] for key in open_])
        errors = np.array([log(self.times[key]) - self._pool[key] for key in tried])
        if len(tried) > 2:
            import lightgbm

            data = lightgbm.Dataset(self._features(tried), errors - np.median(errors), params=_SETTINGS)
            model = lightgbm.train(_SETTINGS | {"seed": int(self.rng.integers(1 << 30))}, data, 40)
            scores += np.asarray(model.predict(self._features(open_), num_threads=1))
        if tried:
            # A schedule may be better than predicted, for each knob whose value has seldom been tried.
            counts = (np.array(open_)[:, None] == np.array(tried)[None]).sum(axis=1)
            scores -= max(errors.std(), 0.05) * np.sqrt((1 / (1 + counts) ** 2).sum(axis=1)) * self.rng.random()
        return self._schedule(open_[int(scores.argmin())])

    def _features(self, keys: Sequence[_Key]) -> NDArray[np.float64]:
        return np.column_stack([np.log1p(np.array(keys, np.float64)), [self._pool[key] for key in keys]])


def proposed_by(model: LanguageModel, request: KernelRequest, space: Space, machine: str) -> list[Schedule]:
    """The answer is only read as numbers for the knobs. `machine` describes the device."""
    if not space.knobs:
        return []
    knobs = [f"{name}: {knob.meaning}. One of {sorted(knob.values)}." for name, knob in space.knobs.items()]
    first = " ".join(f"{name}={value}" for name, value in space.estimated().items())
    asked = f"The timing model proposes:\n{first}\nGive {_PROPOSALS} others that may be faster."
    text = "\n".join([f"The kernel is: {request}", machine, "A schedule has these knobs.", *knobs, asked])
    choices = (f'"{name}=" ("' + '" | "'.join(map(str, knob.values)) + '")' for name, knob in space.knobs.items())
    grammar = "start: " + ' "\\n" '.join(["LINE"] * _PROPOSALS) + "\nLINE: " + ' " " '.join(choices)
    messages = {"role": "system", "content": _ROLE}, {"role": "user", "content": text}
    (answer,) = model.answer([Question(messages, grammar, 8 * _PROPOSALS * len(space.knobs))])
    pairs = (re.findall(r"(\w+) *= *([0-9]{1,12})", line) for line in answer.splitlines()[:50])
    found: list[Schedule] = [{name: int(value) for name, value in pair} for pair in pairs]
    return list(filter(space.holds, found))[:_PROPOSALS]
