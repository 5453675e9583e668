"""Compiled kernels give MLIR's results, and touch nothing but their buffers."""

import ctypes
import mmap
import re

import ml_dtypes
import numpy as np
import pytest

from isamine.backends.codegen.driver import compile_file, compile_kernel
from isamine.backends.isel.selection import NoPattern
from isamine.platforms.cpu.codegen.generator import CpuGenerator
from isamine.platforms.cpu.kernels.builder import KernelBuilder

RNG = np.random.default_rng(0)


def mapping(type, length, *lines):
    """A function that sets each element of c to %r, from %x and %y."""
    m = f"memref<{length}x{type}>"
    return f"""func.func @f(%a: {m}, %b: {m}, %c: {m}) {{
      linalg.map ins(%a, %b : {m}, {m}) outs(%c : {m}) (%x: {type}, %y: {type}, %old: {type}) {{
        {" ".join(lines)}
        linalg.yield %r : {type} }}
      return }}"""


def written(folder, tmp_path, text, suffix, allow=()):
    (tmp_path / "k.mlir").write_text(text)
    compile_file(folder, tmp_path / "k.mlir", tmp_path / f"k{suffix}", allow=allow)
    return (tmp_path / f"k{suffix}").read_text()


def test_random_programs_agree_with_mlirs_own_lowering(host, benchmark):
    assert benchmark.differential(host, range(40)) == ({}, [])


def test_random_programs_agree_under_qemu(arm, benchmark):
    assert benchmark.differential(arm, range(15)) == ({}, [])


def test_assembly_statements_with_bit_masks_run_under_qemu(vector_riscv):
    lines = "%d = arith.subi %x, %y : i32 %p = arith.cmpi ugt, %x, %y : i32 %r = arith.select %p, %d, %y : i32"
    a, b, c = RNG.integers(1 << 32, size=(3, 23), dtype=np.uint32)
    compile_kernel(vector_riscv, mapping("i32", 23, lines))(a, b, c)
    assert (c == np.where(a > b, a - b, b)).all()


def test_the_comparison_notices_a_wrong_pattern(host, benchmark, tmp_path):
    (tmp_path / "backend").mkdir()
    for name in ("isa.json", "patterns.json"):
        text = (host / "backend" / name).read_text()
        (tmp_path / "backend" / name).write_text(text.replace(")_mm256_sub_", ")_mm256_add_"))
    assert benchmark.differential(tmp_path, range(8))[1]


@pytest.mark.parametrize("length", [1, 31, 33, 100])
def test_a_tail_touches_no_byte_outside_its_buffers(host, length):
    kernel, page = compile_kernel(host, mapping("i8", length, "%r = arith.addi %x, %y : i8")), mmap.PAGESIZE
    for offset in (page, 2 * page - length):
        arrays = []
        for _ in range(3):
            memory = np.frombuffer(mmap.mmap(-1, 3 * page), np.int8)
            for guard in (0, 2 * page):
                assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + guard), page, 0) == 0
            memory[page : 2 * page] = 3
            arrays.append(memory[offset : offset + length])
        kernel(*arrays)
        assert (arrays[2] == 6).all()
        assert (memory[page : 2 * page] == 6).sum() == length


def test_saturation_becomes_the_one_instruction_that_does_it(host, tmp_path):
    text = mapping(
        "i8",
        32,
        "%low = arith.constant -128 : i32 %high = arith.constant 127 : i32",
        "%p = arith.extsi %x : i8 to i32 %q = arith.extsi %y : i8 to i32 %s = arith.addi %p, %q : i32",
        "%t = arith.minsi %high, %s : i32 %u = arith.maxsi %t, %low : i32 %r = arith.trunci %u : i32 to i8",
    )
    arithmetic = [line.split()[0] for line in written(host, tmp_path, text, ".s").splitlines() if "\tvp" in line]
    assert arithmetic == ["vpaddsb"]


def test_llvm_does_not_rewrite_the_selected_instructions(host, tmp_path):
    text = mapping("i32", 8, "%p = arith.ori %x, %y : i32 %q = arith.andi %x, %y : i32 %r = arith.addi %p, %q : i32")
    assembly = written(host, tmp_path, text, ".s")
    assert re.search(r"vp?or", assembly) and re.search(r"vp?and", assembly)


@pytest.mark.parametrize(
    ("first", "second", "allow", "fused"),
    [
        ("none", "none", (), 0),
        ("none", "contract", (), 0),
        ("fast", "contract", (), 1),
        ("none", "none", ["fast-math"], 1),
    ],
)
def test_a_product_is_fused_only_with_leave(host, first, second, allow, fused):
    lines = f"%p = arith.mulf %x, %x fastmath<{first}> : f32", f"%r = arith.addf %y, %p fastmath<{second}> : f32"
    x, result = np.full(9, 1 + 2.0**-12, np.float32), np.ones(9, np.float32)
    compile_kernel(host, mapping("f32", 9, *lines), allow=allow)(x, -(x * x), result)
    assert (result == 2.0**-24 * fused).all()


@pytest.mark.parametrize(("flags", "in_order"), [("none", True), ("reassoc", False)])
def test_a_sum_changes_its_order_only_with_leave(host, flags, in_order):
    text = f"""func.func @f(%a: memref<99xf32>, %n: index) -> f32 {{
      %zero = arith.constant 0.0 : f32
      %r = affine.for %i = 0 to %n iter_args(%sum = %zero) -> f32 {{
        %x = memref.load %a[%i] : memref<99xf32>
        %next = arith.addf %sum, %x fastmath<{flags}> : f32
        affine.yield %next : f32 }}
      return %r : f32 }}"""
    kernel, values = compile_kernel(host, text), np.array([2.0**24, *[1] * 98], np.float32)
    assert (kernel(values, 99) == 2.0**24) == in_order
    assert [kernel(np.ones(99, np.float32), n) for n in (-1, 0, 5, 32, 70)] == [0, 0, 5, 32, 70]


def test_named_operations_on_views_and_temporaries(host):
    text = """func.func @f(%a: memref<13x70xf32>, %b: memref<80x75xf32>, %c: memref<69x13xf32>) {
      %zero = arith.constant 0.0 : f32
      %part = memref.subview %b[3, 5][70, 69][1, 1]
        : memref<80x75xf32> to memref<70x69xf32, strided<[75, 1], offset: 230>>
      %t = memref.alloc() : memref<13x69xf32>
      linalg.fill ins(%zero : f32) outs(%t : memref<13x69xf32>)
      linalg.matmul ins(%a, %part : memref<13x70xf32>, memref<70x69xf32, strided<[75, 1], offset: 230>>)
                    outs(%t : memref<13x69xf32>)
      linalg.transpose ins(%t : memref<13x69xf32>) outs(%c : memref<69x13xf32>) permutation = [1, 0]
      memref.dealloc %t : memref<13x69xf32>
      return }
    func.func @g(%a: memref<40xi32>, %b: memref<3xi32>, %c: memref<38xi32>) {
      linalg.conv_1d ins(%a, %b : memref<40xi32>, memref<3xi32>) outs(%c : memref<38xi32>)
      return }"""
    kernel = compile_kernel(host, text)
    a, b, c = (RNG.integers(-9, 9, shape).astype(np.float32) for shape in ((13, 70), (80, 75), (69, 13)))
    kernel.call("f", a, b, c)
    assert (c == (a @ b[3:73, 5:74]).T).all()
    a, b, c = RNG.integers(99, size=40, dtype=np.int32), np.array([1, -2, 5], np.int32), np.ones(38, np.int32)
    kernel.call("g", a, b, c)
    assert (c == 1 + np.correlate(a, b)).all()


def test_stablehlo_returns_its_tensors(host):
    text = """func.func @main(%x: tensor<5x37xf32>) -> (tensor<5x37xf32>, tensor<5xf32>) {
      %zero = stablehlo.constant dense<0.0> : tensor<f32>
      %e = stablehlo.exponential %x : tensor<5x37xf32>
      %sum = stablehlo.reduce(%e init: %zero) applies stablehlo.add across dimensions = [1]
        : (tensor<5x37xf32>, tensor<f32>) -> tensor<5xf32>
      %wide = stablehlo.broadcast_in_dim %sum, dims = [0] : (tensor<5xf32>) -> tensor<5x37xf32>
      %soft = stablehlo.divide %e, %wide : tensor<5x37xf32>
      %k = stablehlo.constant dense<[1.0, 2.0, 3.0, 4.0, 5.0]> : tensor<5xf32>
      %scaled = stablehlo.multiply %sum, %k : tensor<5xf32>
      return %soft, %scaled : tensor<5x37xf32>, tensor<5xf32> }"""
    x = RNG.normal(size=(5, 37)).astype(np.float32)
    x.flags.writeable = False
    soft, scaled = compile_kernel(host, text)(x)
    np.testing.assert_allclose(soft, np.exp(x) / np.exp(x).sum(1, keepdims=True), rtol=1e-5)
    np.testing.assert_allclose(scaled, np.exp(x).sum(1) * np.arange(1, 6), rtol=1e-5)


def test_a_function_on_tensors_leaves_its_arguments_as_they_were(host):
    text = """func.func @f(%a: tensor<9xi32>, %b: tensor<9xi32>) -> tensor<9xi32> {
      %r = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>],
        iterator_types = ["parallel"]} ins(%a : tensor<9xi32>) outs(%b : tensor<9xi32>) {
        ^bb0(%x: i32, %y: i32): %s = arith.addi %x, %y : i32
        linalg.yield %s : i32 } -> tensor<9xi32>
      return %r : tensor<9xi32> }"""
    a, b = np.arange(9, dtype=np.int32), np.ones(9, np.int32)
    assert (compile_kernel(host, text)(a, b) == a + 1).all()
    assert (b == 1).all()


def test_branches_while_loops_gathers_and_histograms(host):
    text = """func.func @steps(%start: i32) -> i32 {
      %c0 = arith.constant 0 : i32 %c1 = arith.constant 1 : i32 %c3 = arith.constant 3 : i32
      %n, %count = scf.while (%x = %start, %k = %c0) : (i32, i32) -> (i32, i32) {
        %go = arith.cmpi ne, %x, %c1 : i32
        scf.condition(%go) %x, %k : i32, i32
      } do { ^bb0(%x: i32, %k: i32):
        %odd = arith.trunci %x : i32 to i1
        %y = scf.if %odd -> i32 { %t = arith.muli %x, %c3 : i32 %u = arith.addi %t, %c1 : i32 scf.yield %u : i32 }
             else { %h = arith.shrui %x, %c1 : i32 scf.yield %h : i32 }
        %more = arith.addi %k, %c1 : i32
        scf.yield %y, %more : i32, i32 }
      return %count : i32 }
    func.func @look(%keys: memref<45xi8>, %table: memref<256xi32>, %found: memref<45xi32>, %counts: memref<256xi32>) {
      %one = arith.constant 1 : i32 %limit = arith.constant 200 : index
      affine.for %i = 0 to 45 {
        %key = memref.load %keys[%i] : memref<45xi8>
        %at = arith.index_castui %key : i8 to index
        %x = memref.load %table[%at] : memref<256xi32>
        %y = arith.addi %x, %one : i32
        memref.store %y, %found[%i] : memref<45xi32> }
      affine.for %i = 0 to 45 {
        %key = memref.load %keys[%i] : memref<45xi8>
        %at = arith.index_castui %key : i8 to index
        %small = arith.cmpi ult, %at, %limit : index
        scf.if %small {
          %x = memref.load %counts[%at] : memref<256xi32>
          %y = arith.addi %x, %one : i32
          memref.store %y, %counts[%at] : memref<256xi32> } }
      return }"""
    kernel = compile_kernel(host, text)
    assert [kernel.call("steps", n) for n in (1, 6, 27)] == [0, 8, 111]
    keys, table = RNG.choice([0, 7, 130, 255], 45).astype(np.uint8), RNG.integers(999, size=256, dtype=np.int32)
    found, counts = np.zeros(45, np.int32), np.zeros(256, np.int32)
    kernel.call("look", keys, table, found, counts)
    assert (found == table[keys] + 1).all()
    assert (counts == np.bincount(keys[keys < 200], minlength=256)).all()


def test_turns_whose_stores_may_meet_keep_their_order(host):
    text = """func.func @f(%shifts: memref<2xindex>, %a: memref<16xi32>, %c: memref<17xi32>) {
      affine.for %i = 0 to 16 { affine.for %j = 0 to 2 {
        %shift = memref.load %shifts[%j] : memref<2xindex>
        %at = arith.addi %i, %shift : index
        %x = memref.load %a[%i] : memref<16xi32>
        memref.store %x, %c[%at] : memref<17xi32> } }
      return }"""
    c = np.zeros(17, np.int32)
    compile_kernel(host, text)(np.array([0, 1]), np.arange(16, dtype=np.int32), c)
    assert c.tolist() == [*range(16), 15]


def test_the_vector_dialect_in_two_dimensions(host):
    text = """func.func @f(%a: memref<3x5xf32>, %c: memref<4x4xf32>, %d: memref<6xf32>, %n: index) {
      %c0 = arith.constant 0 : index %c2 = arith.constant 2 : index %pad = arith.constant 2.0 : f32
      %v = vector.transfer_read %a[%c0, %c2], %pad : memref<3x5xf32>, vector<3x4xf32>
      %t = vector.transpose %v, [1, 0] : vector<3x4xf32> to vector<4x3xf32>
      %row = vector.extract %v[%c2] : vector<4xf32> from vector<3x4xf32>
      %all = vector.broadcast %pad : f32 to vector<4x4xf32>
      %start = vector.outerproduct %row, %row, %all : vector<4xf32>, vector<4xf32>
      %m = vector.contract {indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (k, j)>,
        affine_map<(i, j, k) -> (i, j)>], iterator_types = ["parallel", "parallel", "reduction"]} %t, %v, %start
        : vector<4x3xf32>, vector<3x4xf32> into vector<4x4xf32>
      %m2 = vector.insert %row, %m[1] : vector<4xf32> into vector<4x4xf32>
      vector.transfer_write %m2, %c[%c0, %c0] : vector<4x4xf32>, memref<4x4xf32>
      %most = vector.multi_reduction <maximumf>, %m, %row [1] : vector<4x4xf32> to vector<4xf32>
      %mask = vector.create_mask %n : vector<4xi1>
      vector.maskedstore %d[%c2], %mask, %most : memref<6xf32>, vector<4xi1>, vector<4xf32>
      return }"""
    a, c, d = RNG.integers(-5, 5, (3, 5)).astype(np.float32), np.zeros((4, 4), np.float32), np.zeros(6, np.float32)
    compile_kernel(host, text)(a, c, d, 3)
    v = np.column_stack([a[:, 2:], [2, 2, 2]])
    m = v.T @ v + np.outer(v[2], v[2]) + 2
    assert (c == [m[0], v[2], m[2], m[3]]).all()
    assert d.tolist() == [0, 0, *np.maximum(m.max(1), v[2])[:3], 0]


@pytest.mark.parametrize(("type", "dtype"), [("f16", np.float16), ("bf16", ml_dtypes.bfloat16)])
def test_narrow_floats_round_as_they_should_on_a_target_without_them(host, type, dtype):
    a = np.arange(1 << 16, dtype=np.uint16).view(dtype)
    b, c = RNG.permutation(a), np.zeros_like(a)
    compile_kernel(host, mapping(type, len(a), f"%r = arith.mulf %x, %y : {type}"))(a, b, c)
    with np.errstate(all="ignore"):
        assert ((c.view(np.uint16) == (a * b).view(np.uint16)) | (np.isnan(c) & np.isnan(a * b))).all()


def test_logic_that_is_fused_on_bits_still_compiles_where_masks_are_lanes(avx2, backend, define):
    two = ["__m256i"] * 2
    folder = backend(
        "x86",
        [
            define("_mm_andnot_si64", "__m64", ["__m64"] * 2, "r.u8[i] = ~a.u8[i] & b.u8[i]"),
            define("_mm256_xor_si256", two[0], two, "r.u8[i] = a.u8[i] ^ b.u8[i]"),
            define("_mm256_cmpgt_epi32", two[0], two, "r.i32[i] = -(a.i32[i] > b.i32[i])"),
        ],
    )
    lines = (
        "%p = arith.cmpi slt, %x, %y : i32 %q = arith.cmpi slt, %old, %y : i32 %true = arith.constant true",
        "%n = arith.xori %p, %true : i1 %both = arith.andi %n, %q : i1 %r = arith.extsi %both : i1 to i32",
    )
    a, b, c = RNG.integers(9, size=(3, 21), dtype=np.int32)
    expected = np.where((a >= b) & (c < b), -1, 0)
    compile_kernel(folder, mapping("i32", 21, *lines))(a, b, c)
    assert (c == expected).all()


def test_booleans_and_empty_arrays(host):
    text = mapping("i1", 35, "%p = arith.xori %x, %y : i1 %r = arith.maxsi %p, %y : i1")
    a, b, c = RNG.random(35) < 0.5, RNG.random(35) < 0.5, np.zeros(35, bool)
    compile_kernel(host, text)(a, b, c)
    assert (c == (a ^ b) & b).all()
    empty = [np.zeros(0, np.int32) for _ in range(3)]
    assert compile_kernel(host, mapping("i32", 0, "%r = arith.addi %x, %y : i32"))(*empty) is None


def test_the_machines_state_is_set_once_for_a_run_of_instructions(vector_riscv, tmp_path):
    lines = "%d = arith.subi %x, %y : i32 %p = arith.cmpi slt, %x, %d : i32 %r = arith.select %p, %d, %y : i32"
    (statement,) = re.findall(
        r"#APP(.*?)#NO_APP", written(vector_riscv, tmp_path, mapping("i32", 4, lines), ".s"), re.S
    )
    assert re.findall(r"^\s*([a-z0-9]+)", statement, re.M) == ["vsetivli", "vsub", "vmslt", "vmv1r", "vmerge"]


@pytest.mark.parametrize(("type", "extension"), [("i8", "extui"), ("i8", "extsi"), ("i16", "extsi")])
def test_a_sum_of_narrow_products_becomes_dot_products(host, tmp_path, type, extension):
    m = f"memref<203x{type}>"
    text = f"""func.func @f(%a: {m}, %b: {m}) -> i32 {{
      %zero = arith.constant 0 : i32
      %total = affine.for %i = 0 to 203 iter_args(%sum = %zero) -> i32 {{
        %x = affine.load %a[%i] : {m} %y = affine.load %b[%i] : {m}
        %u = arith.{extension} %x : {type} to i32 %v = arith.extsi %y : {type} to i32
        %p = arith.muli %u, %v : i32 %next = arith.addi %sum, %p : i32
        affine.yield %next : i32 }}
      return %total : i32 }}"""
    a, b = RNG.integers(-(1 << 15), 1 << 15, (2, 203)).astype(f"int{type[1:]}")
    assert "_mm256_madd_epi16" in written(host, tmp_path, text, ".c")
    assert compile_kernel(host, text)(a, b) == (a.view("u1") if extension == "extui" else a).astype("i4") @ b.astype(
        "i4"
    )


@pytest.mark.parametrize(
    ("type", "order", "instruction"),
    [
        ("i16", [0, 8, 1, 9, 2, 10, 3, 11], "_mm_unpacklo_epi16"),
        ("i16", [8, 0, 9, 1, 10, 2, 11, 3], "_mm_unpacklo_epi16"),
        ("i16", [0, 0, 1, 1, 2, 2, 3, 3], "_mm_unpacklo_epi16"),
        ("i16", [14, 15, 8, 9, 8, 9, 12, 13], "_mm_shuffle_epi32"),
        ("f32", [7, 0, 3, 3, 1, 6, 2, 5], "_mm256_permutevar8x32_epi32"),
    ],
)
def test_a_shuffle_takes_the_instruction_that_gives_its_order(host, tmp_path, type, order, instruction):
    m, v = f"memref<8x{type}>", f"vector<8x{type}>"
    text = f"""func.func @f(%a: {m}, %b: {m}, %c: {m}) {{
      %c0 = arith.constant 0 : index
      %x = vector.load %a[%c0] : {m}, {v} %y = vector.load %b[%c0] : {m}, {v}
      %r = vector.shuffle %x, %y {order} : {v}, {v}
      vector.store %r, %c[%c0] : {m}, {v}
      return }}"""
    a, b, c = np.arange(24).reshape(3, 8).astype("i2" if type == "i16" else "f4")
    compile_kernel(host, text)(a, b, c)
    assert c.tolist() == order
    assert instruction in written(host, tmp_path, text, ".c")


@pytest.fixture(scope="module")
def undividing(avx2, backend, definitions):
    return backend("x86", [each for name, each in definitions.items() if "div" not in name and "sqrt" not in name])


@pytest.mark.parametrize("type", ["f32", "f64"])
@pytest.mark.parametrize(
    ("operation", "reference"),
    [("arith.divf %x, %y", np.divide), ("arith.remf %x, %y", np.fmod), ("math.sqrt %x", lambda a, _: np.sqrt(a))],
)
def test_division_remainders_and_roots_are_exact_without_such_instructions(undividing, type, operation, reference):
    size, count = int(type[1:]) // 8, 1 << 16
    # Bits that are cleared in runs give zeros, subnormals, exact quotients and ties.
    bits, runs = RNG.integers(256, size=(2, count, size), dtype="u1"), RNG.choice([0, 255, 255], (2, count, size))
    a, b = (bits & runs.astype("u1")).view(f"f{size}")[..., 0]
    edges = np.array([0, -0.0, 1, np.inf, -np.inf, np.nan, np.finfo(a.dtype).max, np.finfo(a.dtype).smallest_subnormal])
    a[:64], b[:64], c = edges.repeat(8), np.tile(edges, 8), np.zeros_like(a)
    compile_kernel(undividing, mapping(type, count, f"%r = {operation} : {type}"))(a, b, c)
    with np.errstate(all="ignore"):
        right = reference(a, b)
    assert ((c.view(f"u{size}") == right.view(f"u{size}")) | (np.isnan(c) & np.isnan(right))).all()


def test_a_template_that_lacks_a_pattern_midway_leaves_nothing_behind(host, monkeypatch, tmp_path):
    """It fails inside its loops, after it has made temporaries. The plain nest then takes its place."""
    m = "memref<24x24xi32>"
    (tmp_path / "k.mlir").write_text(f"""func.func @f(%a: {m}, %b: {m}, %c: {m}) {{
      linalg.copy ins(%a : {m}) outs(%b : {m})
      linalg.matmul ins(%a, %b : {m}, {m}) outs(%c : {m})
      linalg.copy ins(%c : {m}) outs(%b : {m})
      return }}""")
    temporaries = []

    def lacking(code, *_):
        temporaries.extend(code.builder.function.locals)
        raise NoPattern("the epilogue")

    monkeypatch.setattr(KernelBuilder, "finish", lacking)
    compile_file(host, tmp_path / "k.mlir", tmp_path / "failed.c")
    monkeypatch.setattr(CpuGenerator, "templates", lambda self, backend: None)
    compile_file(host, tmp_path / "k.mlir", tmp_path / "plain.c")
    assert temporaries and (tmp_path / "failed.c").read_text() == (tmp_path / "plain.c").read_text()
