"""The moves of bytes that we leave to LLVM are ones that it can compile."""

import shutil

import numpy as np
import pytest

import isamine
from isamine.backends.isel.patterns import byte_vector
from isamine.corpora import target
from isamine.platforms.cpu.codegen.c_vectors import Piece, VectorWriter
from isamine.verify.toolchain import Compiler


def test_odd_blocks_of_two_registers_compile_for_hexagon():
    pieces = Piece("a", 128, 128), Piece("b", 128, 128)
    writer = VectorWriter(128, set())
    moved = writer.moved([(piece, at) for piece in pieces for at in range(128) if at & 32], 256)
    types = "".join(f"typedef char {byte_vector(n)} __attribute__((vector_size({n})));" for n in (128, 256))
    head = f"void f({byte_vector(128)} a, {byte_vector(128)} b, {byte_vector(256)} *r)"
    toolchain = target.load("hexagon").toolchain
    source = f"{types} {head} {{ {' '.join(writer.lines)} *r = {moved}; }}"
    assert Compiler(toolchain.triple, toolchain.flags).run(source, "-O2", "-S", "-o", "-").failure is None


@pytest.mark.skipif(not shutil.which("qemu-hexagon"), reason="needs qemu-hexagon, from the package qemu-user")
def test_parts_of_a_register_are_moved_without_touching_the_page_after_an_array(tmp_path):
    isamine.build("hexagon", tmp_path, only=["Q6_Vw_vadd_VwVw", "Q6_V_vand_VV"], model="none", skip=["kernels"])
    square = np.arange(1024, dtype=np.int32).reshape(32, 32)
    assert (isamine.kernel(tmp_path, "transpose", square)(square) == square.T).all()
    for count in (16, 24, 48):
        row = square.ravel()[:count]
        assert (isamine.kernel(tmp_path, "elementwise", row, formula="i32(a + a)")(row) == 2 * row).all()
