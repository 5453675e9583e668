"""A backend reaches MLIR and TableGen intact."""

import re
import shutil
from pathlib import Path

import pytest

from isamine.backends.isel import patterns
from isamine.knowledge.documents import Source
from isamine.knowledge.entries import BitField, Encoding

WHOLE = "__m256i", ["__m256i"] * 2
INCLUDE = Path("/usr/lib/llvm-22/include")
HOSTILE = 'x"\n} def Evil; // */ ${a} \\'


@pytest.fixture(scope="module")
def hostile(avx2, backend, define):
    fields = BitField(name=HOSTILE, high=31, low=15, value=77), BitField(name="R", high=4, low=0)
    encoding = Encoding(source=Source(file=HOSTILE, page=3), width=32, fields=fields)
    plain = define(
        "_mm256_add_epi32", *WHOLE, "r.u32[i] = a.u32[i] + b.u32[i]", encodings=[encoding], source=encoding.source
    )
    return backend("x86", [plain, define(HOSTILE, *WHOLE, plain.term), define("MM256.ADD.EPI32", *WHOLE, plain.term)])


@pytest.fixture(scope="module")
def tool(benchmark):
    if not shutil.which("llvm-tblgen-22") or not INCLUDE.is_dir():
        pytest.skip("needs llvm-tblgen-22 and LLVM's headers")
    return benchmark.tool


@pytest.mark.parametrize(
    ("generator", "sign"),
    [("instr-info", "I_MM256_ADD_EPI32"), ("dag-isel", "ISD::ADD"), ("subtarget", "generic"), ("emitter", "Isa")],
)
def test_tablegen_accepts_the_target(tool, host, generator, sign):
    assert sign in tool("llvm-tblgen-22", "-I", INCLUDE, f"-gen-{generator}", host / "backend" / "target.td")


def test_state_that_a_statement_does_not_name_is_no_operand_in_tablegen(tool, vector_riscv):
    path = vector_riscv / "backend" / "target.td"
    assert "(I_VADD_VV_E32 V_128:$x0, V_128:$x1)" in path.read_text()
    assert "ISD::ADD" in tool("llvm-tblgen-22", "-I", INCLUDE, "-gen-dag-isel", path)


def test_an_encoding_reaches_tablegen_and_a_manuals_text_stays_text(tool, hostile):
    path = hostile / "backend" / "target.td"
    assert f"UINT64_C({77 << 15})" in tool("llvm-tblgen-22", "-I", INCLUDE, "-gen-emitter", path)
    assert "let Inst{4...0} = out_r;" in path.read_text()
    assert "Evil" not in re.sub(r'//.*|"[^"\n]*"', "", path.read_text())


def test_mlir_loads_the_dialect_and_parses_the_patterns(tool, host, hostile):
    for folder in (host / "backend", hostile / "backend"):
        assert "isa_x86.mm256_add_epi32" in tool(
            "mlir-opt-22", f"--irdl-file={folder / 'dialect.mlir'}", folder / "patterns.mlir"
        )
    assert "// _mm256_add_epi32: manual.h:7; accepted, evidence: silicon" in (host / "backend/dialect.mlir").read_text()


def test_the_patterns_rewrite_a_function_into_the_targets_operations(tool, host, tmp_path):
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


@pytest.mark.parametrize(
    ("target", "operations"),
    [
        ("gpu", ["isa_r9700.v_add_nc_u32", "isa_r9700.v_xor_b32"]),
        ("tensix", ["isa_blackhole.add", "isa_blackhole.xor"]),
        ("vector_riscv", ["isa_riscv_v.vadd_vv_e32", "isa_riscv_v.vxor_vv_e32"]),
    ],
)
def test_the_tools_take_the_files_of_each_route(tool, benchmark, request, target, operations):
    assert benchmark.exported(request.getfixturevalue(target)) == operations


def test_shuffles_and_dot_products_are_rewritten(tool, benchmark, backend, define, definitions):
    products = " + ".join(f"b.u8[4 * i + {n}] * c.i8[4 * i + {n}]" for n in range(4))
    dot = define("_mm256_dpbusd_epi32", "__m256i", ["__m256i"] * 3, f"r.i32[i] = a.i32[i] + {products}")
    with pytest.MonkeyPatch.context() as patch:  # This machine need not have the instruction.
        patch.setattr("isamine.backends.isel.device_checks.failures", lambda *_: {})
        folder = backend("x86", [dot, definitions["_mm_unpacklo_epi16"]])
    text = """func.func @f(%a: vector<8x4xi8>, %b: vector<8x4xi8>, %c: vector<8xi32>,
        %d: vector<8xi16>, %e: vector<8xi16>) -> (vector<8xi32>, vector<8xi16>) {
      %x = arith.extui %a : vector<8x4xi8> to vector<8x4xi32>
      %y = arith.extsi %b : vector<8x4xi8> to vector<8x4xi32>
      %p = arith.muli %x, %y : vector<8x4xi32>
      %s = vector.multi_reduction <add>, %p, %c [1] : vector<8x4xi32> to vector<8xi32>
      %z = vector.shuffle %d, %e [0, 8, 1, 9, 2, 10, 3, 11] : vector<8xi16>, vector<8xi16>
      return %s, %z : vector<8xi32>, vector<8xi16> }"""
    after = benchmark.rewritten(folder, text)
    assert '"isa_x86.mm256_dpbusd_epi32"(%arg2, %arg0, %arg1)' in after
    assert '"isa_x86.mm_unpacklo_epi16"(%arg3, %arg4)' in after


def test_register_files_are_those_of_the_machine(gpu, vector_riscv, tensix):
    def files(folder):
        text = (folder / "backend" / "target.td").read_text()
        return {name: int(last) + 1 for name, last in re.findall(r'sequence "R_(\w+)_%u", 0, ([1-9]\d*)', text)}

    assert (files(gpu), files(vector_riscv), files(tensix)) == ({"V": 256, "S": 106}, {"V": 32}, {"LREG": 8})
    assert patterns.read(vector_riscv).registers == 32


def test_the_assembler_shows_a_word_and_where_its_operands_go(vector_riscv):
    text = (vector_riscv / "backend" / "target.td").read_text().partition("def I_VSUB_VV_E32")[2].partition("\n}")[0]
    # By the specification: funct6 is 000010, vm is 1, funct3 is 000 and the opcode is 1010111.
    assert re.findall(r"let Inst\{(\d+)\.\.\.(\d+)\} = (\w+)", text) == [
        ("31", "0", "0xa000057"),
        ("11", "7", "out_vd"),
        ("24", "20", "in_vs2"),
        ("19", "15", "in_vs1"),
    ]
