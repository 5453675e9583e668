"""The whole stage on a made-up core, whose stopwatch computes times from a table that inference never sees."""

import zlib
from functools import cache
from itertools import combinations

import numpy as np
import pytest

import isamine
from isamine.backends.timing import model, printing
from isamine.backends.timing.inference import fitting, host
from isamine.backends.timing.microbenchmarks import assembly_spec
from isamine.backends.timing.microbenchmarks.clock import Clock, Figure
from isamine.backends.timing.microbenchmarks.syntax import Location
from isamine.backends.timing.predictor import Predictor
from isamine.backends.timing.steady_state import Body, Pipeline
from isamine.verify import toolchain

DIALECT = assembly_spec.load("x86_64-linux")
SMALL = DIALECT.model_copy(
    update={"scalars": "add dec nop", "plain": "vpaddd vaddps vpshufb vpxor", "moves": "vmovaps", "siblings": ()}
)
CORE = {"paddd": (1, "012"), "pxor": (1, "012"), "addps": (3, "01"), "pshufb": (2, "12"), "pmulld": (6, "0")}
WIDTH, FORWARDING, LOAD = 6, 7, 5
PORTS = [set(each) for size in (1, 2, 3) for each in combinations("012", size)] + [{"L"}, {"S"}, set("abcd")]


@cache
def behaviour(line):
    """What a line reads and writes, its latency, and the ports of each of its operations."""
    form, places = DIALECT.syntax.parse(line)
    mnemonic = form.split()[0]
    if mnemonic.startswith("nop") or (mnemonic.endswith("pxor") and places[0] == places[1]):
        return (), places[1:][-1:], 0, [], False
    moves, stores = "mov" in mnemonic, bool(places[-1].through)
    latency, ports = (0, "") if moves else CORE.get(mnemonic.removeprefix("v"), (1, "abcd"))
    reads = places[:-1] if moves or mnemonic.startswith("v") else places
    operations = [ports, "S" * stores, "L" * any(place.through for place in reads)]
    return reads, places[-1:], latency, [set(each) for each in operations if each], "addps" in mnemonic


def cycles(loop):
    if loop.working_set:
        return LOAD if loop.working_set <= 768 else 20 if loop.working_set <= 1 << 14 else 300
    lines = [behaviour(line) for line in loop.lines]
    ready, latest = {}, []
    for _ in range(18):
        for reads, writes, latency, _, floating in lines:
            inputs = [(*ready[place], place) for place in reads if place in ready]
            start = max([0] + [at + (was != floating) + FORWARDING * bool(place.through) for at, was, place in inputs])
            ready |= dict.fromkeys(writes, (start + latency, floating))
        latest.append(max([0] + [at for at, _ in ready.values()]))
    operations = [ports for line in lines for ports in line[3]]
    pressure = max(sum(each <= ports for each in operations) / len(ports) for ports in PORTS)
    return max((latest[-1] - latest[5]) / 12, pressure, (len(lines) + (not loop.unrolled)) / WIDTH, not loop.unrolled)


def build(out, **options):
    manual = toolchain.headers() / "avx2intrin.h"
    return isamine.build("x86", out, manuals=[manual], only=["_mm256_mullo_epi32"], model="none", **options)


@pytest.fixture(scope="module")
def built(avx2, tmp_path_factory):
    """The folder, and the list of all loops that were timed."""
    out, timed = tmp_path_factory.mktemp("timing") / "out", []

    def time(self, loops):
        timed.extend(loops)
        return [Figure(cycles(loop) * (0.996 + zlib.crc32(str(loop).encode()) % 9 / 1000), 0.005) for loop in loops]

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(out.parent / "cache"))
        patch.setattr(Clock, "time", time)
        patch.setattr(Clock, "floor", 500)
        patch.setattr(assembly_spec, "load", lambda triple: SMALL)
        patch.setattr(host, "_FITTED", range(1200, 1201))
        build(out, skip=["kernels"])
        yield out, timed


def costs(out, form):
    found = model.read(out)
    return found.classes[found.forms[form].member_of]


def test_latencies_idioms_and_eliminated_moves_are_recovered(built):
    out, _ = built
    assert costs(out, "vpmulld ymm,ymm,ymm").paths == ((0, 6), (1, 6))
    assert costs(out, "pmulld xmm,xmm").paths == ((0, 6), (1, 6))
    assert dict(costs(out, "vpshufb mem,ymm,ymm").paths) == {0: FORWARDING + 2, 1: 2}
    assert costs(out, "vmovaps ymm,ymm").latency == 0
    assert costs(out, "vpxor ymm,ymm,ymm").idiom
    assert not costs(out, "vpaddd ymm,ymm,ymm").idiom


def test_width_bypass_and_caches_are_recovered(built):
    out, _ = built
    found = model.read(out)
    assert found.width == WIDTH
    assert found.bypass[costs(out, "vaddps ymm,ymm,ymm").domain][costs(out, "vpaddd ymm,ymm,ymm").domain] == 1
    assert [(level.bytes, level.latency) for level in found.levels] == [(48 << 10, LOAD), (1 << 20, 20)]
    assert found.registers["vector"] in (16, 32)


@pytest.mark.parametrize(
    ("mnemonics", "expected"),
    [("vaddps vaddps vpmulld", 1.5), ("vpshufb vpshufb vpmulld", 1), ("vaddps vaddps vpshufb vpshufb", 4 / 3)],
)
def test_units_are_recovered_with_their_overlaps(built, mnemonics, expected):
    text = "\n".join(f"{mnemonic} %ymm0, %ymm1, %ymm2" for mnemonic in mnemonics.split())
    assert Predictor(built[0]).predict([("mix", text)])[0].bound == pytest.approx(expected, abs=0.01)


def test_the_model_is_accepted_on_held_out_loops_and_holds_only_what_was_asked_for(built):
    out, _ = built
    found = model.read(out)
    assert (found.basis, found.verdict) == ("measured", "accepted")
    assert found.checks
    assert found.names == {"_mm256_mullo_epi32": ("vpmulld ymm,ymm,ymm",)}
    assert "vpmullw ymm,ymm,ymm" not in found.forms
    assert [(row.name, row.measured.latency) for row in found.comparisons] == [("_mm256_mullo_epi32", 6)]
    assert "instruction I_vpmulld_ymm_ymm_ymm(" in (out / printing.MDL_PATH).read_text()


def test_loops_that_run_too_fast_lower_an_overstated_use(built):
    found = model.read(built[0])
    number = found.forms["vpaddd ymm,ymm,ymm"].member_of
    (narrow,) = costs(built[0], "vpshufb ymm,ymm,ymm").uses.keys() - found.classes[number].uses.keys()
    classes = list(found.classes)
    classes[number] = classes[number].model_copy(update={"uses": classes[number].uses | {narrow: 0.5}})
    wrong = found.model_copy(update={"classes": tuple(classes)})
    machine, shuffle = Pipeline(wrong), found.forms["vpshufb ymm,ymm,ymm"].member_of
    body = Body([machine.step(each, [Location("a")] * 3) for each in (shuffle, shuffle, number)], False)
    assert narrow not in fitting.lowered(wrong, [body] * 20, np.ones(20)).classes[number].uses


def test_a_second_build_measures_nothing_and_skipping_keeps_the_model(built, tmp_path):
    out, timed = built
    before = len(timed)
    build(tmp_path, skip=["kernels"])
    assert len(timed) == before
    assert model.read(tmp_path) == model.read(out)
    build(tmp_path, skip=["timing", "kernels"])
    assert model.read(tmp_path) == model.read(out)
    assert (tmp_path / printing.MDL_PATH).exists()
