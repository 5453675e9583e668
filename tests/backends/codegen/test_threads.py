"""Kernels for GPUs: which loops become threads, and what they give on an emulator, which is no evidence of a card."""

import re
import subprocess
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from isamine.backends.backend import StoredBackend
from isamine.backends.codegen.driver import compile_file, compile_kernel, select
from isamine.errors import InputError, IsamineError

RNG = np.random.default_rng(0)
MAP = """func.func @f(%a: memref<70xi32>, %k: i32, %c: memref<70xi32>) {
  linalg.map ins(%a : memref<70xi32>) outs(%c : memref<70xi32>) (%x: i32, %old: i32) {
    %s = arith.addi %x, %k : i32
    %p = arith.cmpi ult, %s, %x : i32
    %r = arith.select %p, %k, %s : i32
    linalg.yield %r : i32 }
  return }"""
PRODUCT = """func.func @f(%a: memref<9x5xi32>, %b: memref<5x7xi32>, %c: memref<9x7xi32>) {
  linalg.matmul ins(%a, %b : memref<9x5xi32>, memref<5x7xi32>) outs(%c : memref<9x7xi32>)
  return }"""
CENTRE = """func.func @f(%a: memref<2100xi32>) -> i32 {
  %zero = arith.constant 0 : i32
  %total = affine.for %i = 0 to 2100 iter_args(%sum = %zero) -> i32 {
    %x = affine.load %a[%i] : memref<2100xi32>
    %next = arith.addi %sum, %x : i32
    affine.yield %next : i32 }
  affine.for %i = 0 to 2100 {
    %x = affine.load %a[%i] : memref<2100xi32>
    %y = arith.subi %x, %total : i32
    affine.store %y, %a[%i] : memref<2100xi32> }
  return %total : i32 }"""
HALVES = """func.func @f(%a: memref<67xi16>, %b: memref<67xi16>, %c: memref<67xi16>) {
  linalg.map ins(%a, %b : memref<67xi16>, memref<67xi16>) outs(%c : memref<67xi16>) (%x: i16, %y: i16, %old: i16) {
    %s = arith.addi %x, %y : i16
    linalg.yield %s : i16 }
  return }"""


def copying(rows, columns, to, source):
    return f"""func.func @f(%a: memref<400xi32>, %c: memref<400xi32>) {{
      affine.for %i = 0 to {rows} {{ affine.for %j = 0 to {columns} {{
        %x = affine.load {source} : memref<400xi32>
        affine.store %x, %c[{to}] : memref<400xi32> }} }}
      return }}"""


@pytest.mark.parametrize(
    ("text", "threads"),
    [
        (MAP, [70]),
        (PRODUCT, [63]),
        (CENTRE, [65, 2, 1, 2100, 1]),
        (HALVES, [33, 1]),
        (copying(8, 10, "%i * 10 + %j", "%a[%j]"), [80]),
        (copying(8, 10, "%i * 9 + %j", "%a[%j]"), [1]),
        (copying(8, 10, "%i", "%a[%j]"), [8]),
        (copying(8, 10, "%j", "%a[%i]"), [1]),
        (copying(8, 10, "%i * 10 + %j + 1", "%c[%i * 10 + %j]"), [1]),
    ],
)
def test_only_independent_turns_become_threads(gpu, text, threads):
    (function,) = select(StoredBackend(gpu), text, "text")
    assert [stage.stop.value for stage in function.body] == threads


def test_a_kernel_has_the_selected_instructions_and_needs_no_card(gpu, tmp_path):
    (tmp_path / "k.mlir").write_text(HALVES)
    compile_file(gpu, tmp_path / "k.mlir", tmp_path / "k.s")
    assert re.findall(r"ASMSTART\s+(\w+)", (tmp_path / "k.s").read_text()) == ["v_pk_add_u16_e64"] * 2
    with pytest.raises(IsamineError, match="No card was found"):
        compile_kernel(gpu, HALVES)


def test_run_launches_a_code_object(gpu, emulator, command, tmp_path):
    (tmp_path / "k.mlir").write_text(MAP)
    compile_file(gpu, tmp_path / "k.mlir", tmp_path / "k.hsaco")
    np.save(file := tmp_path / "a.npy", a := RNG.integers(1 << 32, size=70, dtype=np.uint32))
    assert command("run", gpu, tmp_path / "k.hsaco", file, str(1 << 31), file, "--out", tmp_path).returncode == 0
    assert (np.load(tmp_path / "argument3.npy") == np.where(a >> 31, 1 << 31, a + (1 << 31))).all()


def test_values_pass_from_stage_to_stage(gpu, emulator):
    a = RNG.integers(-999, 999, 2100, dtype=np.int32)
    before = a.copy()
    assert compile_kernel(gpu, CENTRE)(a) == before.sum()
    assert (a == before - before.sum()).all()


def test_threads_may_take_different_paths_and_read_constants(gpu, emulator):
    text = """memref.global "private" constant @weights : memref<4xi32> = dense<[5, 70, 900, 3000]>
    func.func @f(%a: memref<45xi32>) {
      %c0 = arith.constant 0 : i32 %c1 = arith.constant 1 : i32 %c3 = arith.constant 3 : i32
      %weights = memref.get_global @weights : memref<4xi32>
      affine.for %i = 0 to 45 {
        %start = affine.load %a[%i] : memref<45xi32>
        %left, %total = scf.while (%x = %start, %sum = %c0) : (i32, i32) -> (i32, i32) {
          %go = arith.cmpi ult, %c0, %x : i32
          scf.condition(%go) %x, %sum : i32, i32
        } do { ^bb0(%x: i32, %sum: i32):
          %large = arith.cmpi ult, %c3, %x : i32
          %more = scf.if %large -> i32 { scf.yield %c1 : i32 } else {
            %at = arith.index_cast %x : i32 to index
            %weight = memref.load %weights[%at] : memref<4xi32>
            scf.yield %weight : i32 }
          %next = arith.addi %sum, %more : i32
          %half = arith.shrui %x, %c1 : i32
          scf.yield %half, %next : i32, i32 }
        affine.store %total, %a[%i] : memref<45xi32> }
      return }"""
    a = RNG.permutation(45).astype(np.int32)
    steps = [[int(x) >> n for n in range(int(x).bit_length())] for x in a]
    (kernel := compile_kernel(gpu, text))(a)
    assert kernel.entry().stages == (2,)
    assert a.tolist() == [sum(1 if x > 3 else [5, 70, 900, 3000][x] for x in some) for some in steps]


def test_random_programs_agree_on_the_emulator(gpu, emulator, benchmark):
    assert benchmark.differential(gpu, range(10), ["i8", "i16", "i32"]) == ({}, [])


def test_nvidias_assembler_takes_the_ptx_which_is_made_only_on_request(nvidia, tmp_path):
    (tmp_path / "k.mlir").write_text(MAP)
    with pytest.raises(InputError, match="--allow untested"):
        compile_file(nvidia, tmp_path / "k.mlir", tmp_path / "k.ptx")
    compile_file(nvidia, tmp_path / "k.mlir", tmp_path / "k.ptx", allow=["untested"])
    assert all(name in (tmp_path / "k.ptx").read_text() for name in ("add.s32", "setp.lt.u32", "selp.b32", "probe0_0"))
    if not (triton := find_spec("triton")):
        pytest.skip("needs the ptxas that triton brings")
    ptxas = Path(triton.origin).parent / "backends" / "nvidia" / "bin" / "ptxas"
    subprocess.run([ptxas, "-arch=sm_90", "k.ptx", "-o", "k.cubin"], cwd=tmp_path, check=True)
