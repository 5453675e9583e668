"""Where the manual and a simulator disagree, compiled code takes a side only when it is told to."""

import shutil

import pytest

import isamine
from isamine.backends.codegen.driver import compile_kernel
from isamine.backends.isel import patterns
from isamine.builds import report
from isamine.errors import InputError
from isamine.knowledge import isa

from folders import notices

WHOLE = "__m256i", ["__m256i"] * 2
SUM, DIFFERENCE = (f"r.u32[i] = a.u32[i] {sign} b.u32[i]" for sign in "+-")
ADD, SUBTRACT = (f"{op}(i32, i32) -> i32" for op in ("addi", "subi"))
# The mock has the fault of QEMU 7.2's ctzw: it counts on into the upper half.
HEADER = """typedef unsigned long long u64;

/// Counts the zeros below the lowest set bit of the low 32 bits of a. If those are all zero, the result is 32.
///
/// \\code{.operation}
/// n := 32
/// FOR i := 0 to 31
///   IF a[31 - i] == 1
///     n := 31 - i
///   FI
/// ENDFOR
/// result[31:0] := n
/// \\endcode
static inline unsigned ctzw(u64 a) { return a ? __builtin_ctzll(a) : 32; }

/// Adds two numbers.
///
/// \\code{.operation}
/// result[63:0] := a[63:0] + b[63:0]
/// \\endcode
static inline u64 add(u64 a, u64 b) { return a + b; }
"""
COUNT = "func.func @f(%a: i32) -> i32 { %r = math.cttz %a : i32\n return %r : i32 }"


def singles(folder):
    return {(p.operation, p.lanes, p.side, p.ran) for p in patterns.read(folder).patterns if not p.identity}


@pytest.mark.parametrize(
    ("stated", "side", "kept", "withheld"),
    [
        (DIFFERENCE, None, set(), {(ADD, "simulator"), (SUBTRACT, "manual")}),
        (None, None, set(), {(ADD, "simulator")}),
        (f"{SUM} + (a.u32[i] == 0x12345679)", None, set(), {(ADD, "simulator")}),
        (f"{SUM} if i < 4 else 0", None, {(ADD, 4, None, True)}, {(ADD, "simulator")}),
        (SUM, None, {(ADD, 8, None, True)}, set()),
        (DIFFERENCE, "simulator", {(ADD, 8, "simulator", True)}, set()),
        (DIFFERENCE, "manual", {(SUBTRACT, 8, "manual", False)}, set()),
        (None, "manual", set(), set()),
    ],
)
def test_a_pattern_needs_both_sides_unless_one_is_taken(avx2, backend, define, stated, side, kept, withheld):
    disputed = define("_mm256_add_epi32", *WHOLE, SUM, evidence="simulator", disputed=True, stated=stated, side=side)
    folder = backend("x86", [disputed])
    known = patterns.read(folder)
    assert (singles(folder), known.failed) == (kept, ())
    assert {(offer.operation, offer.side) for offer in known.withheld} == withheld
    assert any("--side manual" in line and "--disputed" in line for line in notices(folder)) == bool(withheld)
    assert [definition.term for definition in isa.read(folder).believed.instructions] == (
        [SUM] if side == "simulator" or stated == SUM else [stated] if side and stated else []
    )


def test_nothing_that_rests_on_the_manuals_side_claims_the_simulators_evidence(avx2, backend, define, definitions):
    disputed = define("_mm256_add_epi32", *WHOLE, SUM, disputed=True, stated=DIFFERENCE, side="manual")
    folder = backend("x86", [disputed, *(definitions[f"_mm256_{name}_si256"] for name in ("and", "or", "xor"))])
    known = patterns.read(folder)
    resting = [pattern for pattern in known.patterns if disputed.name in pattern.instructions]
    assert any(pattern.identity for pattern in resting) and not known.failed
    assert {(pattern.side, pattern.ran) for pattern in resting} == {("manual", False)}
    assert all(pattern.ran for pattern in known.patterns if pattern not in resting)
    assert f"{SUBTRACT}: proved, not run on a device; only on the manual's side" in (
        (folder / "backend" / "target.td").read_text()
    )


@pytest.fixture(scope="module")
def counting(avx2, tmp_path_factory):
    """A target file with a mock for its simulator, and a build of it."""
    folder = tmp_path_factory.mktemp("counting")
    (folder / "count.h").write_text(HEADER)
    (folder / "count.toml").write_text(
        f'format = 1\n[manual]\npaths = ["count.h"]\n[toolchain]\ntriple = "x86_64-linux"\nflags = ["-I{folder}"]\n'
        '[probe]\nroute = "intrinsic"\ninclude = ["count.h"]\n'
        '[device]\ndriver = "runner"\ncommand = ["env"]\nevidence = "simulator"\n'
    )
    isamine.build(folder / "count.toml", folder / "out", model="none", skip=["timing", "kernels"])
    return folder


@pytest.fixture
def built(counting, tmp_path):
    return shutil.copytree(counting / "out", tmp_path / "out")


def test_a_review_takes_a_side_and_can_take_it_back(built, command):
    assert any("withheld" in line and "ctzw" in line for line in report.read(built).notices)
    with pytest.raises(InputError, match="cttz"):
        compile_kernel(built, COUNT)
    done = command("review", built, "*", "--side", "manual")
    assert done.stdout == "approve ctzw, on the manual's side\n"
    assert [compile_kernel(built, COUNT)(value) for value in (0, 40)] == [32, 3]
    assert not any("withheld" in line for line in report.read(built).notices)
    assert isamine.review(built, "ctzw", "approve", note="Read again")["ctzw"].side == "manual"
    isamine.review(built, "ctzw", None)
    with pytest.raises(InputError, match="cttz"):
        compile_kernel(built, COUNT)


def test_a_term_that_the_simulator_refutes_enters_the_backend_only_on_the_manuals_side(define):
    stated = define("sum", *WHOLE, SUM, verdict="untested", evidence="none", disputed=True, stated=SUM)
    waiting = isa.sided(isa.Isa(target="any", instructions=(stated,)), {})
    assert (waiting.instructions, waiting.contested) == ((), (stated,))
    assert not isa.sided(waiting, {"sum": "simulator"}).instructions
    taken = isa.sided(waiting, {"sum": "manual"})
    assert [definition.side for definition in taken.believed.instructions] == ["manual"]
    assert isa.sided(taken, {}) == waiting


def test_a_side_lapses_when_the_manuals_term_is_no_longer_the_one_that_was_seen(built):
    isamine.review(built, "ctzw", "approve", side="manual")
    start, _, stated = (built / "review.toml").read_text().partition("stated = ")
    (built / "review.toml").write_text(f"{start}stated = {stated.replace('else 32', 'else 33')}")
    assert "manual's side" in isamine.reviews(built)["ctzw"].stale
    assert patterns.read(built).withheld


def test_the_option_takes_a_side_for_all_and_a_review_overrules_it(counting, built):
    options = {"model": "none", "skip": ["timing", "kernels"]}
    isamine.build(counting / "count.toml", built, disputed="manual", **options)
    assert compile_kernel(built, COUNT)(8) == 3
    isamine.build(counting / "count.toml", built, disputed="simulator", **options)
    assert not any(pattern.side == "manual" for pattern in patterns.read(built).patterns)
    isamine.build(counting / "count.toml", built, only=["add"], **options)
    isamine.review(built, "ctzw", "approve", side="manual")
    assert compile_kernel(built, COUNT)(8) == 3
    isamine.review(built, "ctzw", "exclude")
    assert not any("ctzw" in path.read_text() for path in (built / "backend").glob("*.*"))


@pytest.mark.parametrize(
    ("name", "decision", "side", "message"),
    [
        ("add", "approve", "manual", "do not disagree"),
        ("ctzw", "approve", "both", "A side is"),
        ("ctzw", "exclude", "manual", "goes with"),
    ],
)
def test_a_side_that_cannot_be_taken_is_refused_and_nothing_is_written(built, name, decision, side, message):
    with pytest.raises(InputError, match=message):
        isamine.review(built, name, decision, side=side)
    assert not (built / "review.toml").exists()
