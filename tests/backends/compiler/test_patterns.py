"""Patterns come from terms, stand on proofs and on the device, and reach MLIR and TableGen intact."""

import json
import random
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from isamine.backends.compiler import patterns
from isamine.backends.compiler.driver import compile_kernel
from isamine.errors import InputError
from isamine.knowledge.documents import Source
from isamine.knowledge.entries import BitField, Encoding
from isamine.synthesis.patterns import proofs, sequences

WHOLE = "__m256i", ["__m256i"] * 2
INCLUDE = Path("/usr/lib/llvm-22/include")
HOSTILE = 'x"\n} def Evil; // */ ${a} \\'


def found(folder):
    return {each.operation: each for each in patterns.read(folder).patterns}


def test_instructions_and_sequences_cover_arith_and_all_ran(host):
    known = patterns.read(host)
    assert {each.type: each.missing for each in known.coverage} == {
        **dict.fromkeys(("i8", "i16", "i32", "i64"), ()),
        **dict.fromkeys(("f32", "f64"), ("remf",)),
    }
    assert not known.failed and all(each.ran for each in known.patterns)
    assert found(host)["average_u(i8, i8) -> i8"].instructions == ("_mm256_avg_epu8",)
    assert set(found(host)["ult(i8, i8) -> i8"].instructions) == {"_mm256_cmpgt_epi8", "_mm256_xor_si256"}
    assert found(host)["fole(f32, f32) -> i32"].slots[2].value == 2


def test_a_term_that_differs_on_one_input_or_in_one_lane_gives_no_pattern_there(avx2, backend, define):
    rare = define("_mm256_add_epi32", *WHOLE, "r.u32[i] = a.u32[i] + b.u32[i] + (a.u32[i] == 0x12345679)")
    half = define("_mm256_sub_epi32", *WHOLE, "r.u32[i] = a.u32[i] - b.u32[i] if i != 5 else 0")
    derived = found(backend("x86", [rare, half]))
    assert "addi(i32, i32) -> i32" not in derived
    assert derived["subi(i32, i32) -> i32"].lanes == 4


def test_a_pattern_that_the_device_or_the_toolchain_refutes_is_dropped_and_reported(avx2, backend, define):
    term = "r.u32[i] = a.u32[i] + b.u32[i]"
    names = "_mm256_sub_epi32", "_mm256_add_epi32", "no_such_intrinsic"
    known = patterns.read(backend("x86", [define(name, *WHOLE, term) for name in names]))
    assert {name for each in known.patterns for name in each.instructions} == {"_mm256_add_epi32"}
    assert sorted(each.split(": ")[1][:10] for each in known.failed) == ["the device", "the toolch"]


def test_untested_semantics_are_not_run_and_only_fill_gaps(avx2, backend, define):
    term = "r.u32[i] = a.u32[i] + b.u32[i]"
    absent = define("no_such_intrinsic", *WHOLE, term, verdict="untested")
    folder = backend("x86", [absent, define("_mm_add_epi32", "__m128i", ["__m128i"] * 2, term)])
    known = patterns.read(folder)
    assert not known.failed and [each.ran for each in known.patterns if each.lanes] == [False, True]
    text = "func.func @f(%a: i32) -> i32 { %r = arith.addi %a, %a : i32\n return %r : i32 }"
    assert compile_kernel(folder, text, allow=["untested"])(4) == 8


def test_a_departure_from_ieee_is_stated_and_used_only_on_request(avx2, backend, define):
    flushing = define("_mm256_add_ps", "__m256", ["__m256"] * 2, "r.f32[i] = flush(a.f32[i] + b.f32[i])")
    folder = backend("x86", [flushing])
    text = "func.func @f(%a: f32) -> f32 { %r = arith.addf %a, %a : f32\n return %r : f32 }"
    with pytest.raises(InputError, match=r"--allow departures.*subnormal"):
        compile_kernel(folder, text)
    assert compile_kernel(folder, text, allow=["departures"])(1.5) == 3


def test_each_identity_has_been_judged_and_a_sample_stands_again():
    record = json.loads(sequences.PROVED.read_text())
    every = [each for each, _ in sequences.usable() if each.kind != "contracted"]
    judged = {
        proof: [e for e in every if e.name in record[proof].get(sequences.digest(e), ())]
        for proof in ("proved", "tested")
    }
    assert len(judged["proved"]) + len(judged["tested"]) == len(every)
    assert all(proofs.judge(each, 0) for each in random.Random(0).sample(judged["tested"], 25))
    assert {proofs.judge(each, 10**8) for each in random.Random(0).sample(judged["proved"], 25)} == {"proved"}


@pytest.mark.parametrize(
    "text",
    [
        "ult(a, b) = slt(a ^ MAX, b ^ MAX)",
        "a - b = select(eq(a, 0x12345679), 0, a + ~b + 1)",
        "a >> b = a >> (b + N)",
    ],
)
def test_a_false_identity_is_refuted(text):
    like = next(each for each, _ in sequences.usable() if each.type == "i32")
    assert proofs.judge(replace(like, text=text), 10**7) is None


@pytest.fixture(scope="module")
def hostile(avx2, backend, define):
    fields = BitField(name=HOSTILE, high=31, low=15, value=77), BitField(name="R", high=4, low=0)
    encoding = Encoding(source=Source(file=HOSTILE, page=3), width=32, fields=fields)
    plain = define(
        "_mm256_add_epi32", *WHOLE, "r.u32[i] = a.u32[i] + b.u32[i]", encodings=[encoding], source=encoding.source
    )
    return backend("x86", [plain, define(HOSTILE, *WHOLE, plain.term), define("MM256.ADD.EPI32", *WHOLE, plain.term)])


def tool(name, *arguments):
    program = shutil.which(name) or shutil.which(name, path=Path(sys.executable).parent)
    if not program or (name.startswith("llvm") and not INCLUDE.is_dir()):
        pytest.skip(f"needs {name}")
    done = subprocess.run([program, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize(
    ("generator", "sign"),
    [("instr-info", "I_MM256_ADD_EPI32"), ("dag-isel", "ISD::ADD"), ("subtarget", "generic"), ("emitter", "Isa")],
)
def test_tablegen_accepts_the_target(host, generator, sign):
    assert sign in tool("llvm-tblgen-22", "-I", INCLUDE, f"-gen-{generator}", host / "backend" / "target.td")


def test_state_that_a_statement_does_not_name_is_no_operand_in_tablegen(vector_riscv):
    path = vector_riscv / "backend" / "target.td"
    assert "(I_VADD_VV_E32 Reg128:$x0, Reg128:$x1)" in path.read_text()
    assert "ISD::ADD" in tool("llvm-tblgen-22", "-I", INCLUDE, "-gen-dag-isel", path)


def test_an_encoding_reaches_tablegen_and_a_manuals_text_stays_text(hostile):
    path = hostile / "backend" / "target.td"
    assert f"UINT64_C({77 << 15})" in tool("llvm-tblgen-22", "-I", INCLUDE, "-gen-emitter", path)
    assert "let Inst{4...0} = out_r;" in path.read_text()
    assert "Evil" not in re.sub(r'//.*|"[^"\n]*"', "", path.read_text())


def test_mlir_loads_the_dialect_and_parses_the_patterns(host, hostile):
    for folder in (host / "backend", hostile / "backend"):
        assert "isa_x86.mm256_add_epi32" in tool(
            "mlir-opt-22", f"--irdl-file={folder / 'dialect.mlir'}", folder / "patterns.mlir"
        )
    assert "// _mm256_add_epi32: manual.h:7; accepted, evidence: silicon" in (host / "backend/dialect.mlir").read_text()


def test_the_patterns_rewrite_a_function_into_the_targets_operations(host, tmp_path):
    (tmp_path / "f.mlir").write_text("""
    func.func @f(%a: vector<8xf32>, %b: vector<8xi32>) -> (vector<8xf32>, vector<8xi32>) {
      %p = arith.mulf %a, %a fastmath<contract> : vector<8xf32>
      %s = arith.addf %p, %a fastmath<contract> : vector<8xf32>
      %r = math.sqrt %s : vector<8xf32>
      %i = arith.fptosi %r : vector<8xf32> to vector<8xi32>
      %m = arith.maxui %i, %b : vector<8xi32>
      return %r, %m : vector<8xf32>, vector<8xi32> }""")
    applying = f"--iree-preprocessing-apply-pdl-patterns=patterns-file={host / 'backend/patterns.mlir'}"
    text = tool("iree-opt", f"--irdl-file={host / 'backend/dialect.mlir'}", applying, tmp_path / "f.mlir")
    assert all(f'"isa_x86.mm256_{name}"' in text for name in ("fmadd_ps", "sqrt_ps", "cvttps_epi32", "cmpgt_epi32"))
    assert "math." not in text and "arith." not in text.replace("arith.constant", "")
