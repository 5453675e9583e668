"""Code for Blackhole, from drafts of its pages that are taken for accepted. Running it on ttsim is what judges them."""

import re

import numpy as np
import pytest

import isamine
from isamine.backends.codegen.driver import compile_file
from isamine.corpora.target import load
from isamine.errors import InputError
from isamine.knowledge import files, isa
from isamine.platforms.tenstorrent import launcher

from folders import derive

NEEDED = "LOAD STORE LOADI MOV NOP IADD AND OR XOR SHFT LZ MUL24 MUL"
SCALE = """func.func @scale(%x: memref<45x{type}>, %s: {type}) {{
  linalg.map ins(%x : memref<45x{type}>) outs(%x : memref<45x{type}>) (%a: {type}, %old: {type}) {{
    %r = arith.mul{kind} %a, %s : {type}
    linalg.yield %r : {type}
  }}
  return
}}"""


@pytest.fixture(scope="module")
def backend(ttsim, pages, tmp_path_factory):
    out, only = tmp_path_factory.mktemp("compiled"), [*(f"SFP{name}" for name in NEEDED.split()), "MVMUL"]
    target = out / "blackhole.toml"
    fewer = '[probe.instructions]\n"SFPLOAD SFPSTORE" = { choices = { Mod0 = [4], Imm10 = [20] } }'
    fewer += "\nMVMUL = { choices = { BroadcastSrcBRow = [0] } }"
    target.write_text(load("blackhole").text.replace("[probe.instructions]", fewer))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(launcher.SIMULATOR, str(out / "none.so"))
        isamine.build(target, out / "bh", manuals=pages(), only=only, model="none", skip=["timing", "kernels"])
        files.write(out / "bh" / isa.PATH, (out / "bh" / isa.PATH).read_text().replace('"untested"', '"accepted"'))
        derive(out / "bh", load(target))
    return out / "bh"


def test_a_product_is_never_read_by_the_next_word(backend, tmp_path):
    (tmp_path / "scale.mlir").write_text(SCALE.format(type="i32", kind="i"))
    compile_file(backend, tmp_path / "scale.mlir", tmp_path / "scale.cpp")
    lines = re.findall(r"// (SFP.*)", (tmp_path / "scale.cpp").read_text())
    products = [(n, re.search(r"VD=(\d)", line)[1]) for n, line in enumerate(lines) if line.startswith("SFPMUL24")]
    assert len(products) == 4
    assert not any(re.search(rf"V[ABCD]={register}\b", lines[n + 1]) for n, register in products)


def test_subnormals_are_kept_unless_departures_are_allowed(backend):
    given = np.ldexp(np.float32(1.25), np.arange(-145, -100))
    exact, native = given.copy(), given.copy()
    isamine.compile_kernel(backend, SCALE.format(type="f32", kind="f"))(exact, 0.75)
    isamine.compile_kernel(backend, SCALE.format(type="f32", kind="f"), allow=["departures"])(native, 0.75)
    assert (exact == given * np.float32(0.75)).all()
    assert (native == np.where(exact < 2.0**-126, 0, exact)).all()


def test_a_store_beyond_an_array_is_noticed(backend):
    kernel = isamine.compile_kernel(
        backend,
        """func.func @put(%x: memref<16xi32>, %i: index, %v: i32) {
          memref.store %v, %x[%i] : memref<16xi32>
          return
        }""",
    )
    kernel(array := np.zeros(16, np.int32), 15, 7)
    assert array[15] == 7
    with pytest.raises(InputError, match="an index is outside axis 0"):
        kernel(array, -1, 7)


def test_the_matrix_unit_multiplies_integers_exactly_and_floats_on_request(backend):
    rng = np.random.default_rng(0)
    a, b = rng.integers(-128, 128, (9, 20), np.int8), rng.integers(-128, 128, (20, 17), np.int8)
    assert (isamine.kernel(backend, "gemm", a, b)(a, b) == a.astype(np.int32) @ b).all()
    with pytest.raises(InputError, match="only with --departures"):
        isamine.kernel(backend, "gemm", "9x20", "20x17", type="bf16")
    assert isamine.kernel(backend, "gemm", "9x20", "20x17", type="bf16", departures=True).listed.verdict == "accepted"
