"""StableHLO gives the values of its specification, where the upstream conversion alone would not."""

import ml_dtypes
import numpy as np
import pytest

from isamine.backends.backend import StoredBackend
from isamine.backends.codegen import program
from isamine.backends.codegen.driver import compile_file, compile_kernel, select
from isamine.backends.isel import patterns
from isamine.errors import InputError
from isamine.ir.expr import postorder
from isamine.platforms.cpu.codegen.generator import CpuGenerator

BF16 = ml_dtypes.bfloat16
ROWS = """%r = "stablehlo.gather"(%a0, %a1) <{dimension_numbers = #stablehlo.gather<offset_dims = [1],
  collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>, slice_sizes = array<i64: 1, 2>}> $types"""


def tensor(array):
    name = {"bool": "i1", "bfloat16": "bf16"}.get(array.dtype.name, array.dtype.name)
    return f"tensor<{''.join(f'{n}x' for n in array.shape)}{name.replace('float', 'f').replace('nt', '')}>"


def function(body, args, result):
    """`$types` stands for the function's own type, and `$first` for that of its first argument."""
    types = f": ({', '.join(map(tensor, args))}) -> {tensor(result)}"
    parameters = ", ".join(f"%a{n}: {tensor(arg)}" for n, arg in enumerate(args))
    body = body.replace("$types", types).replace("$first", tensor(args[0]))
    return f"func.func @main({parameters}) -> {tensor(result)} {{\n{body}\nreturn %r : {tensor(result)} }}"


@pytest.fixture
def gives(host):
    def check(body, *arrays):
        *args, right = map(np.array, arrays)
        found = np.asarray(compile_kernel(host, function(body, args, right))(*args))
        assert found.dtype == right.dtype
        np.testing.assert_array_equal(*(a.astype("f4") if a.dtype == BF16 else a for a in (found, right)))

    return check


@pytest.mark.parametrize("dtype", ["i4", "u1", "u8"])
def test_a_lookup_of_rows_is_clamped(gives, dtype):
    table, info = np.arange(8, dtype="i4").reshape(4, 2), np.iinfo(dtype)
    gives(ROWS, table, np.array([[2], [4], [info.max // 2 + 1], [info.max], [info.min]], dtype), table[[2, 3, 3, 3, 0]])


def test_a_gather_with_batching_axes(gives):
    body = """%r = "stablehlo.gather"(%a0, %a1) <{dimension_numbers = #stablehlo.gather<offset_dims = [1],
      collapsed_slice_dims = [0], operand_batching_dims = [1], start_indices_batching_dims = [1],
      start_index_map = [2, 0], index_vector_dim = 0>, slice_sizes = array<i64: 1, 1, 2>}> $types"""
    x = np.arange(18, dtype="i4").reshape(3, 3, 2)
    gives(body, x, np.int8([[1, -1, 0], [9, 1, -4]]), x[[2, 1, 0], [0, 1, 2]])


def test_a_large_unsigned_start_is_clamped_to_the_end(gives):
    x = np.arange(5, dtype="i4")
    gives("%r = stablehlo.dynamic_slice %a0, %a1, sizes = [2] $types", x, np.uint64(2**63), x[3:])
    body = "%r = stablehlo.dynamic_update_slice %a0, %a1, %a2 $types"
    gives(body, x, np.int32([8, 9]), np.uint8(200), np.int32([0, 1, 2, 8, 9]))


@pytest.mark.parametrize(("start", "right"), [(-1, [9, 1, 2, 3]), (3, [0, 1, 2, 8]), (2**31 - 1, [0, 1, 2, 3])])
def test_a_scatter_drops_what_is_out_of_range(gives, start, right):
    body = """%r = "stablehlo.scatter"(%a0, %a1, %a2) <{scatter_dimension_numbers = #stablehlo.scatter<
      update_window_dims = [0], scatter_dims_to_operand_dims = [0]>}> ({
      ^bb0(%old: tensor<i32>, %new: tensor<i32>): stablehlo.return %new : tensor<i32> }) $types"""
    gives(body, np.arange(4, dtype="i4"), np.int32([start]), np.int32([8, 9]), np.int32(right))


@pytest.mark.parametrize(
    ("name", "dtype", "first", "second", "right"),
    [
        ("divide", "i4", [7, -(2**31), -7], [0, -1, 2], [-1, -(2**31), -3]),
        ("divide", "u4", [7, 2**32 - 1], [0, 2], [2**32 - 1, 2**31 - 1]),
        ("remainder", "i4", [7, -(2**31), -7], [0, -1, 2], [7, 0, -1]),
        ("shift_left", "i4", [1, 1, 1], [31, 32, -1], [-(2**31), 0, 0]),
        ("shift_right_arithmetic", "i4", [-8, 8], [32, 33], [-1, 0]),
        ("shift_right_logical", "i4", [-8, -8], [31, 32], [1, 0]),
        ("power", "i4", [2, 3, -1, 2, 0], [64, 100, -3, -1, 0], [0, pow(3, 100, 2**32) - 2**32, -1, 0, 1]),
        ("power", "u1", [3, 2, 255], [201, 128, 255], [pow(3, 201, 256), 0, 255]),
        ("add", "?", [0, 0, 1, 1], [0, 1, 0, 1], [0, 1, 1, 1]),
    ],
)
def test_integers_at_their_limits(gives, name, dtype, first, second, right):
    gives(f"%r = stablehlo.{name} %a0, %a1 : $first", *(np.array(values, dtype) for values in (first, second, right)))


@pytest.mark.parametrize("dtype", ["i1", "u1", "i4", "u4", "i8"])
def test_a_conversion_to_an_integer_saturates(gives, dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    x = np.float32([np.nan, np.inf, -np.inf, float(high + 1), -1e30, 2.9, -0.9])
    gives("%r = stablehlo.convert %a0 $types", x, np.array([0, high, low, high, low, 2, 0], dtype))


@pytest.mark.parametrize("dtype", [BF16, np.float16])
def test_narrow_floats_are_summed_in_f32(gives, dtype):
    ones, scalar = np.ones((4096, 2), dtype), tensor(np.ones((), dtype))
    body = "%r = stablehlo.dot_general %a0, %a1, contracting_dims = [0] x [0] $types"
    gives(body, ones, ones, np.full((2, 2), 4096, dtype))
    body = "%r = stablehlo.reduce(%a0 init: %a1) applies stablehlo.add across dimensions = [0] $types"
    gives(body, ones, dtype(0), np.full(2, 4096, dtype))
    body = f"""%r = "stablehlo.reduce_window"(%a0, %a1) <{{window_dimensions = array<i64: 4096, 1>}}> ({{
      ^bb0(%p: {scalar}, %q: {scalar}): %s = stablehlo.add %p, %q : {scalar}
      stablehlo.return %s : {scalar} }}) $types"""
    gives(body, ones, dtype(0), np.full((1, 2), 4096, dtype))
    body = """%r = stablehlo.convolution(%a0, %a1) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {}
      {batch_group_count = 1 : i64, feature_group_count = 1 : i64} $types"""
    gives(body, ones[None], ones[..., None], np.full((1, 1, 1), 8192, dtype))


def test_a_conversion_before_a_contraction_is_not_lost(gives):
    body = """%c = stablehlo.convert %a0 : (tensor<2x2xi8>) -> tensor<2x2xui16>
      %r = stablehlo.dot %c, %a1 : (tensor<2x2xui16>, tensor<2x2xui16>) -> tensor<2x2xi32>"""
    gives(body, np.full((2, 2), -1, "i1"), np.ones((2, 2), "u2"), np.full((2, 2), 2 * 65535, "i4"))


def test_a_product_with_a_truth_value_keeps_a_nan(gives):
    body = "%c = stablehlo.convert %a1 : (tensor<3xi1>) -> $first %r = stablehlo.multiply %a0, %c : $first"
    gives(body, np.float32([np.inf, np.nan, 2]), np.array([False, False, True]), np.float32([np.nan, np.nan, 2]))


def test_the_size_of_a_complex_number_does_not_overflow(gives):
    body = """%c = stablehlo.complex %a0, %a1 : tensor<2xcomplex<f32>>
      %r = stablehlo.abs %c : (tensor<2xcomplex<f32>>) -> $first"""
    gives(body, *np.float32([[3], [4], [5]]) * np.float32([2.0**100, 2.0**-100]))


def test_a_reduction_over_no_axis_takes_in_its_start(gives):
    body = "%r = stablehlo.reduce(%a0 init: %a1) applies stablehlo.maximum across dimensions = [] $types"
    gives(body, np.int32([1, 3]), np.int32(2), np.int32([2, 3]))


def test_a_broadcast_may_permute_axes(gives):
    x = np.arange(8, dtype="i4").reshape(2, 2, 2)
    gives("%r = stablehlo.broadcast_in_dim %a0, dims = [1, 2, 0] $types", x, x.transpose(2, 0, 1))


def test_run_saves_an_unsigned_result_as_unsigned(host, command, tmp_path):
    x = np.uint8([200, 3])
    (tmp_path / "k.mlir").write_text(function("%r = stablehlo.not %a0 : $first", [x], x))
    compile_file(host, tmp_path / "k.mlir", tmp_path / "k.so")
    np.save(tmp_path / "x.npy", x)
    assert command("run", host, tmp_path / "k.so", tmp_path / "x.npy", "--out", tmp_path).returncode == 0
    assert np.load(tmp_path / "result1.npy").tolist() == [55, 252]


def test_a_series_that_diverges_is_refused(host):
    x = np.ones(2, "f4")
    with pytest.raises(InputError, match=r"chlo\.zeta: this operation is not supported"):
        compile_kernel(host, function("%r = chlo.zeta %a0, %a0 : $first, $first -> $first", [x], x))


@pytest.mark.parametrize(
    "consumer",
    [
        "%r = stablehlo.dot_general %t, %a1, contracting_dims = [1] x [0] $types",
        """%u = stablehlo.broadcast_in_dim %t, dims = [0, 2] : ($first) -> tensor<32x32x32xf32>
        %v = stablehlo.broadcast_in_dim %a1, dims = [1, 2] : ($first) -> tensor<32x32x32xf32>
        %p = stablehlo.multiply %u, %v : tensor<32x32x32xf32>
        %z = stablehlo.constant dense<0.0> : tensor<f32>
        %r = stablehlo.reduce(%p init: %z) applies stablehlo.add across dimensions = [2]
          : (tensor<32x32x32xf32>, tensor<f32>) -> $first""",
    ],
)
def test_a_producer_stays_out_of_a_contractions_inner_loop(host, consumer, monkeypatch):
    monkeypatch.setattr(CpuGenerator, "templates", lambda self, backend: None)
    x, known = np.ones((32, 32), "f4"), patterns.read(host)
    (selected,) = select(
        StoredBackend(host), function(f"%t = stablehlo.tanh %a0 : $first\n{consumer}", [x, x], x), "text"
    )

    def divides(loop):
        calls = (node for node in postorder(program.used((loop,))) if isinstance(node.attr, int))
        return any(node.op == "call" and known.patterns[node.attr].operation.startswith("divf") for node in calls)

    loops = [statement for statement in program.walk(selected.body) if isinstance(statement, program.Loop)]
    assert any(map(divides, loops))
    assert [divides(loop) for loop in loops if loop.carried] == [False]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8-sig", "utf-16"])
def test_a_files_encoding_does_not_change_its_code(host, tmp_path, encoding):
    x = np.ones(2, "i4")
    text = function("// by René\n%r = stablehlo.add %a0, %a0 : $first", [x], x)
    for name, own in (("clean", "utf-8"), ("other", encoding)):
        (tmp_path / f"{name}.mlir").write_bytes(text.encode(own))
        compile_file(host, tmp_path / f"{name}.mlir", tmp_path / f"{name}.c")
    assert (tmp_path / "clean.c").read_text() == (tmp_path / "other.c").read_text()
