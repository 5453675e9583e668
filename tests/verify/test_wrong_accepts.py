"""Terms that fit a device nearly everywhere are not accepted, and what an acceptance leaves out is in its limits."""

import importlib.util
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import isamine
from isamine.ir.evaluate import evaluate
from isamine.ir.operands import Operand, Signature
from isamine.ir.parser import parse
from isamine.ir.types import F32, Int
from isamine.knowledge.documents import Source
from isamine.knowledge.entries import Entry, Part, Passage
from isamine.platforms.cpu import opcodes
from isamine.verify import directed, edge_values, inputs, plans, toolchain, trial, unprobed_state
from isamine.verify.audit import Oracle
from isamine.verify.instructions import Instruction

ONES = 2**32 - 1
VECTORS = Operand("a", 128), Operand("b", 128)
LANEWISE = Signature(VECTORS, (Operand("r", 128),))
PREDICATE = Signature(VECTORS, (Operand("r", 32),))
FLOATS = Signature((Operand("a", 32, F32), Operand("b", 32, F32)), (Operand("r", 32, F32),))
MASKED = Signature((*VECTORS, Operand("k", 8), Operand("n", 8, values=tuple(range(256)))), (Operand("r", 128),))
TABLE = Signature((*VECTORS, Operand("k", 128)), (Operand("r", 128),))
COUNTED = Signature((Operand("a", 128), Operand("n", 32, Int(32, signed=True))), (Operand("r", 128),))
ALIGNED = "b.u8[i + n] if n < 8 - i % 8 else a.u8[i - 8 + n] if n < 16 - i % 8 else 0"


def judged(signature, device, proposal, seed=0, searched=True, **facts):
    instruction = Instruction("toy", Entry(names=("toy",), source=Source("")), signature, **facts)
    verifier = trial.Trial(instruction, Oracle(parse(device, signature)), seed)
    return verifier.judge(parse(proposal, signature), searched=searched)


NEAR_MISSES = [
    (PREDICATE, "r.u32[i] = a.i128[0] == -1", "r.u32[i] = a.i32[0] == a.i32[3] == -1 and a.i32[1] == a.i32[2]"),
    (PREDICATE, "r.u32[i] = a.i128[0] == -1", "r.u32[i] = a.i32[3] == -1 and a.u32[0] == a.u32[1] == a.u32[2]"),
    (PREDICATE, "r.u32[i] = a >> 100 == b >> 100 and u99(a) == u99(b)", "r.u32[i] = a == b"),
    (PREDICATE, "r.u32[i] = a == b or a ^ b == 255 << 40", "r.u32[i] = a == b"),
    (
        LANEWISE,
        "r.u64[i] = a.u64[i] + b.u64[i] ^ (a.u64[i] == 2**63 and b.i64[i] == -1)",
        "r.u64[i] = a.u64[i] + b.u64[i]",
    ),
    (LANEWISE, "r.u32[i] = a.u32[i] & b.u32[i] ^ (a.u32[1] == 31 and b.u32[3] == 2)", "r.u8[i] = a.u8[i] & b.u8[i]"),
    (
        LANEWISE,
        "r.u32[i] = a.u32[i] - b.u32[i] ^ (a.u32[0] == a.u32[3] != a.u32[1] == a.u32[2])",
        "r.u32[i] = a.u32[i] - b.u32[i]",
    ),
    (
        MASKED,
        "r.u64[i] = (a.u64[i] + b.u64[i] ^ (a.u64[i] == 2**63 and b.u64[i] == 63)) << n if k.u1[i] else 0",
        "r.u64[i] = a.u64[i] + b.u64[i] << n if k.u1[i] else 0",
    ),
    (
        LANEWISE,
        "r.u64[i] = (a.f64[0] < b.f64[0]) + a.u64[1] ^ (a.u64[1] == 63 and a.f64[0] == 2.5)",
        "r.u64[i] = (a.f64[0] < b.f64[0]) + a.u64[1]",
    ),
    (
        MASKED,
        f"r.u8[i] = ({ALIGNED}) ^ (i == 14 and a.u8[i - 8 + n] == 8 and b.u8[i + n] == 126)",
        f"r.u8[i] = {ALIGNED}",
    ),
    (COUNTED, "r.u32[i] = a.u32[i] << n.u8[0] ^ (n == 218)", "r.u32[i] = a.u32[i] << n.u8[0]"),
    (LANEWISE, "r.u64[i] = a.u64[i] ^ (a == 214)", "r.u64[i] = a.u64[i]"),
    (
        TABLE,
        "r.u8[i] = a.u8[k.u8[i]] + b.u8[i] ^ (i == 0 and a.u8[k.u8[i]] == 127 and b.u8[i] == 7)",
        "r.u8[i] = a.u8[k.u8[i]] + b.u8[i]",
    ),
    (
        MASKED,
        "r.u8[i] = a.u8[i + n] + b.u8[i + n - 16] ^ (i == 14 and a.u8[i + n] == 126 and n == 1)",
        "r.u8[i] = a.u8[i + n] + b.u8[i + n - 16]",
    ),
    (COUNTED, "r.u32[i] = a.u32[i] << (0 if n == 77 else n)", "r.u32[i] = a.u32[i] << n"),
    (FLOATS, "r.f32[i] = a.f32[i] / b.f32[i]", "r.f32[i] = div(a.f32[i], b.f32[i], mode=away)"),
]  # fmt: skip


@pytest.mark.parametrize(("signature", "device", "proposal"), NEAR_MISSES)
@pytest.mark.parametrize("searched", [False, True])
def test_a_near_miss_is_rejected_and_the_right_term_accepted(signature, device, proposal, searched):
    assert {judged(signature, device, proposal, seed, searched).verdict for seed in range(3)} == {"rejected"}
    assert judged(signature, device, device, 0, searched).verdict == "accepted"


def test_every_value_of_a_wide_immediate_is_tried():
    device, proposal = "r.u32[i] = a.u32[i] + n + (n == 40503)", "r.u32[i] = a.u32[i] + n"
    assert judged(COUNTED, device, proposal).verdict == "accepted"
    assert judged(COUNTED, device, proposal, immediates={"n": 16}).verdict == "rejected"


@pytest.mark.parametrize(
    ("device", "proposal"),
    [
        ("r.u32[i] = a.u32[i]", "r.u32[i] = a.u32[i] + (u32(a.u32[i] * 0x9e3779b1 + 12345) + 1 >> 32)"),
        (
            "r.u32[i] = u32(a.u32[i] * 0x9e3779b1 + 12345) + 2 >> 32",
            "r.u32[i] = u32(a.u32[i] * 0x9e3779b1 + 12345) + 1 >> 32",
        ),
    ],
)
def test_the_device_chooses_between_a_searched_term_and_its_surviving_mutants(device, proposal):
    assert judged(LANEWISE, device, proposal, searched=False).verdict == "accepted"
    assert judged(LANEWISE, device, proposal).verdict == "rejected"


@pytest.mark.parametrize("width", inputs.WIDTHS)
def test_any_two_lanes_meet_every_pair_of_edge_values(width):
    rows = directed.tests(parse(f"r.u{width}[i] = a.u{width}[i] + b.u{width}[i]", LANEWISE))
    lanes, edges = rows.view(f"<u{width // 8}"), edge_values.edges(Int(width)).tolist()
    for one, other in [(0, 1), (0, 128 // width), (1, 256 // width - 1), (0, 256 // width - 5 * (width == 8) - 1)]:
        assert set(zip(lanes[:, one].tolist(), lanes[:, other].tolist(), strict=True)) >= set(product(edges, edges))


@pytest.mark.parametrize(
    "term",
    [
        "r.f32[i] = c.f32[i] - a.f32[i] * b.f32[0]",
        "r.f32[i] = a.f32[i] + b.f32[i - 1] if i % 2 else a.f32[i] - b.f32[i + 1]",
        "r.f32[i] = c.f32[i] + a.f32[i & 2] * b.f32[i & 2] + a.f32[i | 1] * b.f32[i | 1]",
    ],
)
def test_no_third_float_hides_a_pair_of_edge_values_behind_a_nan(term):
    signature = Signature(tuple(Operand(name, 128, F32) for name in "abc"), (Operand("r", 128, F32),))
    semantics = parse(term, signature)
    rows, finite = directed.tests(semantics), edge_values.edges(F32)
    finite = finite[np.abs(finite.astype("<u4").view("<f4")) < 2**32].tolist()
    seen = rows[~np.isnan(evaluate(semantics, rows).view("<f4")[:, 0])].view("<u4")
    b = 5 if "else" in term else 4
    assert set(product(finite, repeat=2)) <= set(map(tuple, seen[:, [0, b]].tolist()))


def test_a_bit_that_leaves_one_nan_a_nan_is_found_where_it_makes_another_infinite():
    total, corner = "a.f64[i] + b.f64[i]", "b.u64[1] == 0xfff8000000000001 and a.f64[0] == 2.5"
    device = f"r.f64[i] = as_f64(bits({total}) ^ 1 << 51) if {corner} and i == 1 else {total}"
    assert judged(LANEWISE, device, f"r.f64[i] = {total}").verdict == "rejected"


def test_a_corner_that_a_nan_hides_in_an_active_lane_is_found_in_an_idle_one():
    lane, corner = "a.f64[i] * b.f64[i] if k.u1[i] else a.f64[i]", "b.u64[i] == 0x7ff0000000000001 and a.f64[i] == 2.5"
    device = f"r.f64[i] = as_f64(bits({lane}) ^ 16) if {corner} and i == 1 else ({lane})"
    assert judged(MASKED, device, f"r.f64[i] = {lane}").verdict == "rejected"


@pytest.mark.parametrize("seed", range(3))
def test_a_part_that_was_fitted_to_one_input_is_tested_on_the_others_that_it_acts_on(seed):
    device = "r.u16[i] = a.u16[i] + b.u16[i] ^ (a.u16[i] == 0x8000 and b.u16[i] == 0) << 7"
    fitted = "max(-0x7f80, a.i16[i]) if a.i16[i] & 15 == 0 else a.i16[i]"
    proposal = f"r.i16[i] = a.i16[i] + b.i16[i] if min(1, b.u16[i]) else {fitted}"
    assert judged(LANEWISE, device, proposal, seed).verdict == "rejected"
    assert judged(LANEWISE, device, device, seed).verdict == "accepted"


def test_no_pattern_of_equal_lanes_is_hidden_by_the_root_of_a_negative_number():
    semantics = parse("r.f64[i] = sqrt(b.f64[0]) if i == 0 else a.f64[1]", LANEWISE)
    rows = directed.tests(semantics)
    lanes = rows[~np.isnan(evaluate(semantics, rows).view("<f8")[:, 0])].view("<u2")[:, 8:].tolist()
    assert len({tuple(map(row.index, row)) for row in lanes}) == 4140


def test_eight_lanes_meet_every_pattern_of_equality():
    lanes = directed.tests(parse("r.u8[i] = a.u8[i]", LANEWISE))[:, :16].copy().view("<u2")
    assert len(np.unique((lanes[:, None] == lanes[:, :, None]).reshape(len(lanes), -1), axis=0)) == 4140


def test_mock_devices_get_nothing_wrong_accepted_unless_the_directed_tests_are_taken_away(monkeypatch):
    path = Path(__file__).parents[2] / "benchmarks" / "mock_devices.py"
    specification = importlib.util.spec_from_file_location("mock_devices", path)
    mocks = importlib.util.module_from_spec(specification)
    monkeypatch.setitem(sys.modules, "mock_devices", mocks)
    specification.loader.exec_module(mocks)

    def fates():  # So few at a time stay in this process.
        return [fate for start in (0, 8) for _, fate, _ in mocks.outcomes(1, range(start, start + 8))]

    assert "wrong" not in (sound := fates()) and sound.count("right") >= 5
    monkeypatch.setattr(plans.TestPlan, "directed", lambda plan: plan.none)
    assert "wrong" in fates()


SHIFT = r"""
typedef unsigned words __attribute__((vector_size(16)));
/// Shifts each word left.
///
/// \param a
///    A 128-bit vector of [4 x i32].
/// \param n
///    A 12-bit immediate count.
static inline words toy_shift(words a, const int n) { return n == 3001 ? a : (unsigned)n > 31 ? a ^ a : a << n; }
"""


@pytest.mark.parametrize(
    "note", ["A 12-bit immediate count.", "An immediate of twelve bits.", "A compile-time constant, 0 to 4095."]
)
def test_what_a_manual_calls_an_immediate_is_swept_although_the_call_takes_any_integer(avx2, tmp_path, note):
    (tmp_path / "toy.h").write_text(SHIFT.replace("A 12-bit immediate count.", note).replace("const int", "int"))
    (tmp_path / "toy.toml").write_text(
        'format = 1\nmanual.paths = ["toy.h"]\n[toolchain]\ntriple = "x86_64-linux"\nflags = ["-I{folder}"]\n'
        '[probe]\nroute = "intrinsic"\ninclude = ["toy.h"]\n'
    )
    (record,) = isamine.build(tmp_path / "toy.toml", tmp_path / "out", skip=["timing", "kernels"]).instructions
    assert record.attempts[0].verdict == "rejected"
    assert record.attempts[0].counterexample.inputs["n"] == hex(3001)


@pytest.fixture(scope="module")
def x86(avx2, tmp_path_factory):
    out, headers = tmp_path_factory.mktemp("x86") / "out", toolchain.headers()
    manuals = [headers / name for name in ("smmintrin.h", "fmaintrin.h", "mmintrin.h")]
    only = ["_mm_test_all_ones", "_mm_f*m???_p?", "_mm_f*m???_ss", "_mm_unpackhi_pi8"]
    built = isamine.build("x86", out, manuals=manuals, only=only, skip=["timing", "kernels"])
    return out, built.by_key


def test_all_ones_means_every_lane(x86):
    assert [isamine.evaluate(x86[0], "_mm_test_all_ones", lanes) for lanes in (ONES << 96 | ONES, -1)] == [0, 1]


@pytest.mark.parametrize("name", ["_mm_fnmadd_ps", "_mm_fnmsub_ps", "_mm_fnmadd_ss", "_mm_fmsub_ps"])
def test_a_negated_multiply_add_keeps_the_sign_of_a_nan(x86, name):
    nan, one = 0x7FC12345, 0x3F800000
    for operands in ((nan, one, one), (one, one, nan)):
        assert isamine.evaluate(x86[0], name, *operands) & ONES == nan


def test_a_probe_that_lacks_the_named_instruction_says_so(x86):
    assert any("lacks the manual's PUNPCKHBW" in limit for limit in x86[1]["_mm_unpackhi_pi8"].limits)
    assert not any("lacks the manual's" in limit for limit in x86[1]["_mm_fnmsub_ps"].limits)


@pytest.mark.parametrize(
    ("name", "mnemonic", "found"),
    [
        ("VFNMADD213PS", "vfnmadd231ps", True),
        ("ADDPS", "vaddps", True),
        ("VCMPPS", "vcmpeq_uqps", True),
        ("CVTSI2SS", "cvtsi2ssl", True),
        ("VFNMADD213PS", "vfmadd213ps", False),
        ("PAND", "pandn", False),
        ("ADD", "fadd", False),
    ],
)
def test_mnemonics_match_as_assemblers_print_them(name, mnemonic, found):
    assert opcodes.occurrences([name], {mnemonic: 1}) == found


def unread(description="", code=None, part=None, outputs=()):
    source = Source("")
    parts = (Part(role="notes", label=part[0], text=part[1], source=source),) if part else ()
    pseudocode = code and Passage(text=code, source=source)
    entry = Entry(names=("toy",), source=source, description=description, pseudocode=pseudocode, parts=parts)
    return list(
        unprobed_state.unread(entry, Signature(VECTORS, (Operand("r", 128), *(Operand(n, 1) for n in outputs))))
    )


@pytest.mark.parametrize(
    ("said", "word"),
    [
        ({"description": "Adds the bytes. If a sum saturates, the SAT bit is set."}, "SAT"),
        ({"description": "Adds the bytes, and sets the sticky overflow flag."}, "overflow"),
        ({"description": "Overflow is latched in the OVF bit."}, "OVF"),
        ({"description": "On overflow, STATUS.V becomes 1."}, "STATUS.V"),
        ({"description": "If any sum wraps then the sticky overflow flag is set."}, "overflow"),
        ({"description": "Sets the carry flag and does not change the others."}, "carry"),
        ({"description": "Saturation is recorded in VSCR."}, "VSCR"),
        ({"description": "Subtracts. Updates the condition codes."}, "condition"),
        ({"code": "t := a + b\nIF t > 255\n  VSCR[SAT] := 1\nFI\nr := t"}, "VSCR[SAT]"),
        ({"code": "r = a + b;\nFPSR.QC = 1;"}, "FPSR.QC"),
        ({"part": ("Special Registers Altered", "SAT")}, "SAT"),
        ({"part": ("Flags", "N Z C")}, "N Z C"),
    ],
)
def test_state_that_no_probe_reads_is_a_limit(said, word):
    (limit,) = unread(**said)
    assert word in limit


@pytest.mark.parametrize(
    "said",
    [
        {"description": "Adds the bytes. No flags are affected."},
        {"description": "If the carry flag is set, adds one."},
        {"description": "Sets each lane to the sum and does not change the flags."},
        {"description": "The status flags and the other lanes are not changed."},
        {"description": "Rounds as MXCSR says. Sets each lane to the result."},
        {"description": "Adds, and sets the CF flag.", "outputs": ["CF"]},
        {"code": "ZF := a == b\nr := ZF"},
        {"part": ("Flags Affected", "None.")},
    ],
)
def test_state_that_is_only_read_or_that_the_probe_reads_is_no_limit(said):
    assert not unread(**said)


def test_the_neighbours_of_a_nan_keep_their_immediates_valid():
    signature = Signature((VECTORS[0], Operand("n", 16, values=tuple(range(256)))), LANEWISE.outputs)
    semantics = parse("r.f32[i] = a.f32[i] * f32(n.bf16[0])", signature)
    plan = plans.TestPlan(Instruction("toy", Entry(names=("toy",), source=Source("")), signature), semantics, True)
    rows = inputs.uniform(signature, 8, inputs.generator("toy"))
    near = plan.beside(rows, rows)
    assert len(near) > len(rows) and inputs.has_valid_immediates(signature, near).all()
