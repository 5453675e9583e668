"""Compiled programs on the small unit of conftest.py."""

import importlib
import re
from pathlib import Path

import numpy as np
import pytest

from isamine.backends.isel import patterns
from isamine.errors import InputError, IsamineError
from isamine.platforms.tenstorrent.codegen.generator import RawGenerator
from isamine.platforms.tenstorrent.codegen.scheduling import Scheduler
from isamine.platforms.tenstorrent.codegen.validation import Replay

CUBE = "%p = arith.muli %a, %b : i32\n%r = arith.muli %p, %c : i32"


def words(path):
    return re.findall(r"0x[0-9a-f]{8}, /\* (\w+)", path.read_text())


def floats(rng, count):
    """Of every size, with many that are subnormal, special, or have few bits set."""
    exponents = np.where(
        rng.random(count) < 0.5, rng.integers(256, size=count), rng.choice([0, 1, 127, 254, 255], count)
    )
    fractions = rng.integers(1 << 23, size=count) >> rng.integers(24, size=count) << rng.integers(24, size=count)
    return (rng.integers(2, size=count) << 31 | exponents << 23 | fractions % (1 << 23)).astype("u4").view("f4")


def test_random_programs_give_what_mlirs_own_lowering_gives(written, simulate, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(Path(__file__).parents[4] / "benchmarks")
    programs = importlib.import_module("programs")
    if lacking := programs.absent():
        pytest.skip(f"needs {', '.join(lacking)}")
    batch = [programs.generate(seed, ["i32", "f32"]) for seed in range(20)]
    batch += [programs.generate(seed, ["i8", "i16", "i32", "i64"]) for seed in range(20, 30)]
    call = simulate(written("".join(each.text for each in batch)))
    for each, expected in zip(batch, programs.reference(batch, tmp_path), strict=True):
        call(arrays := each.arrays(), each.name)
        assert all(map(programs.same, arrays, expected)), each.text


@pytest.mark.parametrize(
    ("operation", "reference"),
    [
        ("arith.addf %a, %b", np.add),
        ("arith.mulf %a, %b", np.multiply),
        ("arith.divf %a, %b", np.divide),
        ("arith.remf %a, %b", np.fmod),
        ("math.sqrt %a", lambda a, b: np.sqrt(a)),
        ("math.roundeven %a", lambda a, b: np.rint(a)),
    ],
)
def test_a_unit_with_only_integers_does_ieee_arithmetic(operation, reference, written, simulate, mapping):
    rng, count = np.random.default_rng(0), 20_001
    a, b, out = floats(rng, count), floats(rng, count), np.zeros(count, "f4")
    b[::7] = -a[::7]
    simulate(written(mapping(f"%r = {operation} : f32", "f32", count)))([a, b, b.copy(), out])
    with np.errstate(all="ignore"):
        expected = reference(a, b)
    assert ((out.view("u4") == expected.view("u4")) | (np.isnan(out) & np.isnan(expected))).all()


def test_values_that_outnumber_the_registers_are_spilled_and_come_back(written, simulate, mapping):
    # Each value is used on the way up and again on the way down, so all 60 are live at once: more than the slots too.
    lines = ["%v0 = arith.xori %a, %b : i32", *(f"%v{n + 1} = arith.addi %v{n}, %c : i32" for n in range(60))]
    lines += ["%s60 = arith.subi %v60, %a : i32"]
    lines += [f"%s{n} = arith.{('xori', 'subi')[n % 2]} %s{n + 1}, %v{n} : i32" for n in reversed(range(60))]
    path = written(mapping("\n".join([*lines, "%r = arith.ori %s0, %b : i32"]), "i32", 11))
    a, b, c = np.random.default_rng(0).integers(1 << 32, size=(3, 11), dtype="u4")
    values = [(a ^ b) + np.uint32(n) * c for n in range(61)]
    total = values[60] - a
    for n in reversed(range(60)):
        total = total - values[n] if n % 2 else total ^ values[n]
    simulate(path)([a, b, c, out := np.zeros(11, "u4")])
    assert (out == total | b).all() and words(path).count("ST") > 50


def test_a_small_constant_goes_into_its_instructions_word(written, mapping):
    path = written(mapping("%k = arith.constant 5 : i32\n%r = arith.subi %a, %k : i32", "i32", 8))
    assert words(path) == ["LD", "ADDI", "ST"]


def test_a_gap_is_filled_with_work_where_there_is_some_and_else_with_idle_words(written, mapping):
    assert words(written(mapping(CUBE, "i32", 8))) == ["LD", "LD", "MUL", "LD", "IDLE", "MUL", "IDLE", "IDLE", "ST"]


def test_the_check_refuses_a_schedule_that_would_go_wrong(written, simulate, mapping, monkeypatch):
    def right(path):
        a, b, c = np.random.default_rng(0).integers(1 << 32, size=(3, 8), dtype="u4")
        simulate(path)([a, b, c, out := np.zeros(8, "u4")])
        return (out == a * b * c).all()

    assert right(written(mapping(CUBE, "i32", 8)))
    monkeypatch.setattr(Scheduler, "_gaps", lambda self, first, second: (int(first == "MUL"),) * 2)
    with pytest.raises(IsamineError, match=r"MUL .* comes too soon after word 2, MUL .*unit\.md"):
        written(mapping(CUBE, "i32", 8))
    monkeypatch.setattr(Replay, "faults", lambda self, words: ())
    assert not right(written(mapping(CUBE, "i32", 8)))


def test_the_check_refuses_a_word_that_has_no_semantics(unit):
    blocks = RawGenerator(patterns.read(unit)).blocks
    idle = blocks.machine.idle.word
    assert list(blocks.replay.faults([idle, idle | 1])) == [f"Word 1, {idle | 1:#x}, is no form that has semantics."]


def test_a_backend_that_lacks_a_staple_says_which(make_unit, written, mapping):
    with pytest.raises(InputError, match="no instruction that can make any constant"):
        written(mapping(CUBE, "i32", 8), backend=make_unit(without=["LOW"]))


def test_arrays_that_the_device_has_no_room_for_are_refused(written, mapping, tmp_path):
    with pytest.raises(InputError, match=r"f needs 16,0[\d,]+ bytes or more, and the device has 1,048,576"):
        written(mapping(CUBE, "i32", 1_000_000), ".o")
    assert not (tmp_path / "kernel.o").exists()


def test_the_core_checks_an_index_and_the_unit_computes_math_functions(written, simulate):
    text = """func.func @f(%at: memref<3xi32>, %a: memref<3xf32>, %out: memref<3xf32>) {
      affine.for %i = 0 to 3 {
        %j = affine.load %at[%i] : memref<3xi32> %k = arith.index_cast %j : i32 to index
        %x = memref.load %a[%k] : memref<3xf32> %r = math.sin %x : f32
        affine.store %r, %out[%i] : memref<3xf32> }
      return }"""
    call, a, out = simulate(written(text)), np.float32([32767, 1e8, 0]), np.ones(3, "f4")
    call([np.int32([1, 0, 2]), a, out, status := np.zeros((), "i4")])
    assert (status, out.tolist()) == (0, np.float32([0.93163903, 0.18750655, 0]).tolist())
    call([np.int32([1, 1 << 28, 2]), a, out, status])
    assert status == 1
