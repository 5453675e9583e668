"""A small manual of our own goes through the intrinsic route: pointers, immediates, blame and what is never called."""

import json
import shutil
import subprocess
from xml.sax.saxutils import escape

import pytest

import isamine
from isamine.synthesis.strategy import Effort

TARGET = '''format = 1
[toolchain]
triple = "x86_64-linux"
[probe]
route = "intrinsic"
include = ["x86intrin.h"]
avoid = ["System"]
prelude = """
static inline void put_far(void *p, int v) { *(int *)p = v; ((char *)p)[4] = 1; }
static inline void put_more(void *p, int v) { *(short *)p = v; ((char *)p)[3] = 0; }
static inline int first_one(unsigned v) { return v ? __builtin_ctz(v) : 99; }
static inline int halt(int v) { __builtin_trap(); }
static inline int counter(void) { return 7; }
static inline float halve(float v) { return v == __builtin_inff() ? 0.0f : v / 2; }
typedef enum { EVEN, ODD, BOTH } Pick;
static inline int pick(int v, Pick how) { return v + how; }
"""
'''
GATHER = "FOR n := 0 to 3\n at := p + index.dword[n] * step * 8\n dst.dword[n] := MEM[at+31:at]\nENDFOR"
ENTRIES = {
    "_mm_maskstore_epi32": (
        "void", ["int* p", "__m128i on", "__m128i v"],
        "FOR n := 0 to 3\n IF on[n*32+31]\n  MEM[p+n*32+31:p+n*32] := v.dword[n]\n FI\nENDFOR",
    ),
    "_mm_i32gather_epi32": ("__m128i", ["int const* p", "__m128i index SI32", "int step IMM"], GATHER),
    "_mm_i64gather_epi32": (
        "__m128i", ["int const* p", "__m128i index SI64", "int step IMM"],
        "dst[127:64] := 0\nFOR n := 0 to 1\n j := n*32\n k := n*64\n"
        " dst[j+31:j] := Load32(p + SignExtend(index[k+64:k]) * step)\nENDFOR",
    ),
    "_mm_extract_epi16": ("__m128i", ["__m128i v", "int n"], "dst := ZeroExtend32(v.word[n[2:0]])"),
    "put_far": ("void", ["void* p", "int v"], "MEM[p+31:p] := v"),
    "put_more": ("void", ["void* p", "int v"], "MEM[p+15:p] := v[15:0]"),
    "first_one": ("int", ["unsigned v"], "// undefined for 0\nn := 0\nWHILE n < 32 & !v[n] n += 1 OD dst := n"),
    "halve": ("float", ["float v FP32"], "DEFINE Half(x) {\n RETURN x / 2.0\n}\ndst[31:0] := Half(v[31:0])"),
    "pick": ("int", ["int v", "Pick how IMM"], "dst := v + how[1:0]"),
    "halt": ("int", ["int v"], "dst := v"),
    "counter": ("int", [], "dst := TICKS"),
    "future_add": ("vec128", ["vec128 x", "vec128 y"], "dst[127:0] := x[127:0] + y[127:0]"),
}  # fmt: skip


def entry(name, result, parameters, operation):
    lines = [f'<intrinsic name="{name}"><return type="{result}" varname="dst"/>']
    for words in map(str.split, parameters):
        element = words.pop() if words[-1].isupper() else ""
        lines.append(f'<parameter type="{" ".join(words[:-1])}" varname="{words[-1]}" etype="{element}"/>')
    category = "System" if name == "halt" else "Plain"
    lines.append(f"<description>One more test case.</description><operation>\n{escape(operation)}\n</operation>")
    return "\n".join([*lines, f"<category>{category}</category></intrinsic>"])


@pytest.fixture(scope="module")
def built(avx2, tmp_path_factory):
    folder = tmp_path_factory.mktemp("intrinsics")
    (folder / "toy.toml").write_text(TARGET)
    (folder / "toy.xml").write_text("\n".join(["<list>", *(entry(n, *e) for n, e in ENTRIES.items()), "</list>"]))
    effort, out = Effort(without=["search", "analogy"]), folder / "out"
    isamine.build(folder / "toy.toml", out, manuals=[folder / "toy.xml"], skip=["timing", "kernels"], effort=effort)
    return out, {each["name"]: each for each in json.loads((out / "report.json").read_text())["instructions"]}


def standing(built, name):
    return built[1][name]["verdict"], built[1][name]["manual"]


def test_a_pointer_is_the_bytes_behind_it_and_a_store_returns_them(built):
    assert standing(built, "_mm_maskstore_epi32") == ("accepted", "confirmed")
    assert isamine.evaluate(built[0], "_mm_maskstore_epi32", 0x2_00000001, 1 << 63, 0x7_00000009) == 0x7_00000001
    assert "aligned" in built[1]["_mm_maskstore_epi32"]["limits"][0]


def test_a_gather_reaches_both_ways_from_the_middle_of_its_buffer(built):
    assert standing(built, "_mm_i32gather_epi32") == ("accepted", "confirmed")
    memory = sum(word << 32 * word for word in range(16))
    assert isamine.evaluate(built[0], "_mm_i32gather_epi32", memory, 0x3_FFFFFFFF, 4) == 0x8_00000008_0000000B_00000007


def test_a_mended_index_keeps_its_whole_width_though_only_small_ones_are_probed(built):
    assert "index[k+63:k]" in built[1]["_mm_i64gather_epi32"]["edits"][0]["new"]


def test_a_byte_written_into_the_guard_is_never_accepted(built):
    assert standing(built, "put_far") == ("inconclusive", "unchecked")


def test_a_stray_byte_inside_the_buffer_contradicts_the_manual(built):
    assert built[1]["put_more"]["manual"] == "contradicted"
    assert built[1]["put_more"]["counterexample"]["device"] == {"p": "0x0"}


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
@pytest.mark.parametrize("name", ["put_more", "halve"])
def test_an_erratum_comes_with_a_c_file_that_reproduces_it(built, tmp_path, name):
    (tmp_path / "erratum.c").write_text(built[1][name]["reproducer"])
    subprocess.run(["gcc", tmp_path / "erratum.c", "-o", tmp_path / "erratum"], check=True)
    done = subprocess.run([tmp_path / "erratum"], capture_output=True, text=True)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "Reproduced.")


def test_a_special_value_that_the_text_passes_over_gets_a_guard(built):
    assert standing(built, "halve") == ("accepted", "contradicted")
    assert built[1]["halve"]["edits"][0]["new"].endswith("IF x == POS_INF RETURN FP32(0.0) FI")


def test_a_result_that_the_manual_leaves_undefined_is_not_held_against_it(built):
    assert built[1]["first_one"]["manual"] == "unchecked"


def test_the_toolchain_corrects_a_declarations_result_and_its_constants(built):
    assert standing(built, "_mm_extract_epi16") == ("accepted", "confirmed")
    assert isamine.evaluate(built[0], "_mm_extract_epi16", 0xABCD << 112, 7) == 0xABCD


def test_an_enumeration_bounds_its_immediate(built):
    assert standing(built, "pick") == ("accepted", "confirmed")
    with pytest.raises(isamine.InputError, match="0 to 3"):
        isamine.evaluate(built[0], "pick", 1, 4)


def test_what_acts_on_the_system_or_reads_its_state_is_never_called(built):
    assert "never called" in built[1]["halt"]["reason"]
    assert "machine state" in built[1]["counter"]["reason"]


def test_an_intrinsic_whose_type_the_toolchain_lacks_is_drafted(built):
    assert standing(built, "future_add") == ("untested", "unchecked")
    assert "vec128" in built[1]["future_add"]["reason"]
    assert isamine.evaluate(built[0], "future_add", 1 << 100, 2) == (1 << 100) + 2
