"""`compile` for accelerators of several designs, which the code generator knows only by their descriptions."""

import re

import accelerators
import numpy as np
import pytest

from isamine.errors import InputError

MATMUL = """func.func @f(%a: memref<{m}x{k}x{t}>, %b: memref<{k}x{n}x{t}>, %c: memref<{m}x{n}x{total}>) {{
  linalg.matmul ins(%a, %b : memref<{m}x{k}x{t}>, memref<{k}x{n}x{t}>) outs(%c : memref<{m}x{n}x{total}>)
  return
}}"""


def matmul(m, k, n, t="i8", total="i32"):
    return MATMUL.format(m=m, k=k, n=n, t=t, total=total)


def layer(name, x, w, m, k, n, shift, half=0, bias=None):
    """StableHLO for `relu(sat_i8((x @ w + bias + half) >> shift))`."""
    wide = f"tensor<{m}x{n}xi32>"
    added = f"stablehlo.broadcast_in_dim {bias}, dims = [1] : (tensor<{n}xi32>) -> {wide}"
    constants = {"half": half, "shift": shift, "low": 0, "high": 127}
    return "\n".join([
        *(f"%{name}_{key} = stablehlo.constant dense<{value}> : {wide}" for key, value in constants.items()),
        f"%{name}_bias = {added if bias else f'stablehlo.constant dense<0> : {wide}'}",
        f"%{name}_0 = stablehlo.dot {x}, {w} : (tensor<{m}x{k}xi8>, tensor<{k}x{n}xi8>) -> {wide}",
        f"%{name}_1 = stablehlo.add %{name}_0, %{name}_bias : {wide}",
        f"%{name}_2 = stablehlo.add %{name}_1, %{name}_half : {wide}",
        f"%{name}_3 = stablehlo.shift_right_arithmetic %{name}_2, %{name}_shift : {wide}",
        f"%{name}_4 = stablehlo.clamp %{name}_low, %{name}_3, %{name}_high : {wide}",
        f"%{name} = stablehlo.convert %{name}_4 : ({wide}) -> tensor<{m}x{n}xi8>",
    ])  # fmt: skip


def network(m, k, h, n, half, biased=False):
    biases = f", %b: tensor<{h}xi32>, %c: tensor<{n}xi32>" * biased
    return f"""func.func @net(%x: tensor<{m}x{k}xi8>, %v: tensor<{k}x{h}xi8>, %w: tensor<{h}x{n}xi8>{biases})
        -> tensor<{m}x{n}xi8> {{
      {layer("hidden", "%x", "%v", m, k, h, 8, half, biased and "%b")}
      {layer("out", "%hidden", "%w", m, h, n, 8, half, biased and "%c")}
      return %out : tensor<{m}x{n}xi8>
    }}"""


def expected(x, v, w, half, b=0, c=0):
    hidden = np.clip(x.astype(np.int32) @ v + b + half >> 8, 0, 127)
    return np.clip(hidden @ w + c + half >> 8, 0, 127)


@pytest.mark.parametrize(
    ("name", "type", "total"),
    [
        ("lines", "i8", "i32"),
        *((name, "i16", "i32") for name in ("strided", "big-endian", "halves")),
        ("floats", "f32", "f32"),
    ],
)
def test_a_product_of_an_awkward_shape_adds_to_its_output(compiled, arrays, name, type, total):
    kinds = {"i8": np.int8, "i16": np.int16, "i32": np.int32, "f32": np.float32}
    (a, b), (c,) = arrays((5, 11), (11, 7), type=kinds[type]), arrays((5, 7), type=kinds[total])
    right = c + a.astype(kinds[total]) @ b
    (kernel := compiled(name, matmul(5, 11, 7, type, total)))(a, b, c)
    assert (c == right).all()
    assert f"accelerator: a product of 5x11x{type} by 11x7x{type}" in kernel.remarks


def test_strided_moves_use_the_arrays_in_place_and_move_each_byte_once(compiled, arrays):
    (a, b), (c,) = arrays((9, 14), (14, 6)), arrays((9, 6), type=np.int32)
    right = c + a.astype(np.int32) @ b
    (kernel := compiled("systolic", matmul(9, 14, 6)))(a, b, c)
    assert (c == right).all()
    assert "host" not in kernel.remarks
    assert f"It moves {a.nbytes + b.nbytes + 2 * c.nbytes} bytes" in kernel.remarks
    assert kernel.counts["again"], "a factor that is in the array is not loaded again"


def test_the_loads_of_a_step_are_issued_before_the_products_of_the_step_before(compiled, arrays):
    (kernel := compiled("systolic", matmul(4, 12, 4)))(*arrays((4, 12), (12, 4)), np.zeros((4, 4), np.int32))
    order = [command for command in kernel.programs[0] if command.name in ("in", "fresh")]
    assert [command.name for command in order[:5]] == ["in"] * 4 + ["fresh"]
    assert len({command.fields["s"] for command in order[:4]}) == 4


def test_operands_too_large_for_the_scratchpad_are_blocked(compiled, arrays):
    a, b, c = *arrays((28, 28), (28, 28)), np.zeros((28, 28), np.int32)
    (kernel := compiled("lines", matmul(28, 28, 28)))(a, b, c)
    assert (c == a.astype(np.int32) @ b).all()
    assert kernel.counts["get"] == 3 * 7 * 7, "one factor passes twice, since neither fits whole"


@pytest.mark.parametrize(("name", "half", "store"), [("lines", 128, "put"), ("systolic", 0, "out")])
def test_the_result_of_a_layer_stays_on_the_chip_for_the_next(compiled, arrays, name, half, store):
    inputs = arrays((7, 9), (9, 10), (10, 5))
    kernel = compiled(name, network(7, 9, 10, 5, half))
    assert (kernel(*inputs)[0] == expected(*inputs, half)).all()
    assert len(kernel.programs) == 1
    assert kernel.counts[store] == 2 * 2, "only the last result is stored"


def test_an_epilogue_that_the_accelerator_lacks_runs_on_the_host_and_is_named(compiled, arrays):
    inputs, biases = arrays((6, 9), (9, 10), (10, 5)), [50 * bias for bias in arrays(10, 5, type=np.int32)]
    kernel = compiled("lines", network(6, 9, 10, 5, 128, biased=True))
    assert (kernel(*inputs, *biases)[0] == expected(*inputs, 128, *biases)).all()
    assert len(kernel.programs) == 2
    assert re.search("host: elementwise work on 60 elements of i8, since no composition", kernel.remarks)


def test_a_rounding_that_differs_only_on_ties_is_not_taken_for_the_device_s(compiled):
    assert "with its epilogue" not in compiled("lines", network(4, 4, 4, 4, 127)).remarks


def test_loops_written_by_hand_are_recognized(compiled, arrays):
    text = """func.func @f(%a: memref<5x6xi8>, %b: memref<3x6xi8>, %c: memref<3x5xi32>) {
      affine.for %i = 0 to 5 { affine.for %k = 0 to 6 { affine.for %j = 1 to 3 {
        %x = affine.load %a[%i, %k] : memref<5x6xi8>
        %y = affine.load %b[%j, %k] : memref<3x6xi8>
        %old = affine.load %c[%j, %i] : memref<3x5xi32>
        %p = arith.extsi %x : i8 to i32
        %q = arith.extsi %y : i8 to i32
        %product = arith.muli %p, %q : i32
        %new = arith.addi %old, %product : i32
        affine.store %new, %c[%j, %i] : memref<3x5xi32>
      } } }
      return
    }"""
    a, b, c = *arrays((5, 6), (3, 6)), np.ones((3, 5), np.int32)
    (kernel := compiled("systolic", text))(a, b, c)
    assert (c[0] == 1).all()
    assert (c[1:] == 1 + b[1:].astype(np.int32) @ a.T).all()
    assert kernel.programs


def test_a_padded_convolution_matches_numpy(compiled, arrays):
    text = """func.func @f(%x: tensor<1x5x5x3xi8>, %w: tensor<3x3x3x2xi8>) -> tensor<1x3x3x2xi32> {
      %y = stablehlo.convolution(%x, %w) dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f],
        window = {stride = [2, 2], pad = [[1, 1], [1, 1]]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64}
        : (tensor<1x5x5x3xi8>, tensor<3x3x3x2xi8>) -> tensor<1x3x3x2xi32>
      return %y : tensor<1x3x3x2xi32>
    }"""
    x, w = arrays((1, 5, 5, 3), (3, 3, 3, 2))
    padded = np.pad(x.astype(np.int32), ((0, 0), (1, 1), (1, 1), (0, 0)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2))[:, ::2, ::2]
    kernel = compiled("systolic", text)
    assert (kernel(x, w)[0] == np.einsum("nxycij,ijco->nxyo", windows, w)).all()
    assert kernel.programs


def test_what_the_accelerator_cannot_do_at_all_is_said_and_its_indices_are_checked(compiled):
    text = """func.func @f(%a: memref<4xf16>, %at: memref<2xi32>, %c: memref<2xf16>) {
      affine.for %i = 0 to 2 {
        %n = affine.load %at[%i] : memref<2xi32>
        %j = arith.index_cast %n : i32 to index
        %x = memref.load %a[%j] : memref<4xf16>
        %y = math.exp %x : f16
        affine.store %y, %c[%i] : memref<2xf16>
      }
      return
    }"""
    kernel, a, c = compiled("lines", text), np.array([0.5, -12, 3, 20], np.float16), np.zeros(2, np.float16)
    assert "Nothing runs on the accelerator" in kernel.remarks
    assert kernel(a, np.array([1, 2], np.int32), c)[0] == 0
    assert (c == np.exp(a[1:3].astype(np.float64)).astype(np.float16)).all()
    assert compiled("lines", text)(a, np.array([1, 1 << 20], np.int32), c)[0] == 1, "the number of the refusal"


def test_the_raw_program_is_what_runs_and_the_listing_names_its_instructions(compiled, arrays):
    (kernel := compiled("lines", matmul(4, 4, 4)))(*arrays((4, 4), (4, 4)), np.zeros((4, 4), np.int32))
    assert list(kernel.device.model.decode(kernel.written(".bin").read_bytes())) == kernel.programs[0]
    lines = [line for line in kernel.written(".s").read_text().splitlines() if not line.startswith("#")]
    assert lines == list(map(str, kernel.programs[0]))
    assert lines[-1] == "stop"
    assert "isamine_execute(" in kernel.written(".c").read_text()


@pytest.mark.parametrize(
    ("sizes", "message"), [((4096, 4096, 4096), "a program may have 2,097,152"), ((256, 256, 4), "bytes of memory")]
)
def test_too_large_a_product_is_refused(compiled, sizes, message):
    with pytest.raises(InputError, match=message):
        compiled("lines", matmul(*sizes))


def changed(description, name, **changes):
    operations = (own.model_copy(update=changes) if own.name == name else own for own in description.operations)
    return description.having(*operations)


def test_an_open_dispute_stops_compilation_and_names_the_review(compiled, tmp_path):
    disputed = changed(accelerators.systolic(), "stride", disputed=True)
    with pytest.raises(InputError, match="isamine review DIR stride --approve --side simulator"):
        compiled(accelerators.backend_of(disputed, tmp_path), matmul(4, 4, 4))
    decided = accelerators.backend_of(disputed.sided({"stride": "simulator"}, None), tmp_path)
    assert "accelerator: a product" in compiled(decided, matmul(4, 4, 4)).remarks


def test_an_untested_instruction_is_used_only_on_request(compiled, tmp_path):
    backend = accelerators.backend_of(changed(accelerators.lines(), "multiply", verdict="untested"), tmp_path)
    assert "--allow untested" in compiled(backend, matmul(4, 4, 4)).remarks
    assert "accelerator: a product" in compiled(backend, matmul(4, 4, 4), "untested").remarks


def test_a_pattern_that_the_device_does_not_bear_out_is_dropped(tmp_path):
    stated = accelerators.lines()
    actual = changed(stated, "larger", update="for i in range(16):\n    R[d, i] = min(R[a, i], R[b, i])")
    patterns = accelerators.backend_of(stated, tmp_path, actual).patterns
    assert [sentence.partition(" by ")[2] for sentence in patterns.failed] == [
        "larger: the device gave another result."
    ]
    assert all(pattern.ran and "larger" not in pattern.instructions for pattern in patterns.patterns)


def test_the_order_of_a_lane_s_bytes_is_found_from_the_instructions(compiled, arrays, tmp_path):
    backend = accelerators.backend_of(accelerators.systolic().model_copy(update={"big_endian": True}), tmp_path)
    a, b, c = *arrays((4, 4), (4, 4)), np.zeros((4, 4), np.int32)
    (kernel := compiled(backend, matmul(4, 4, 4)))(a, b, c)
    assert (c == a.astype(np.int32) @ b).all()
    assert "host" not in kernel.remarks


def test_a_field_that_counts_past_the_end_of_its_array_still_gives_a_pattern(tmp_path):
    moves = {
        "in m:8 rows:4": "for r, c in grid(rows, 8):\n    A[r, c] = M[m + 8 * r + c]",
        "out m:8": "for r, c in grid(2, 8):\n    M[m + 8 * r + c] = A[r, c]",
    }
    patterns = accelerators.backend_of(accelerators.described(["A i8 2 8", "M i8 4096"], moves), tmp_path).patterns
    assert [pattern.operation for pattern in patterns.patterns] == ["A[2x8xi8] = M[2x8xi8]", "M[16xi8] = A[16xi8]"]


def test_three_layers_are_chained_a_block_of_rows_at_a_time_when_their_results_do_not_fit(compiled, arrays):
    text = f"""func.func @f(%x: tensor<50x4xi8>, %u: tensor<4x8xi8>, %v: tensor<8x8xi8>, %w: tensor<8x3xi8>)
        -> tensor<50x3xi8> {{
      {layer("one", "%x", "%u", 50, 4, 8, 8, 128)}
      {layer("two", "%one", "%v", 50, 8, 8, 8, 128)}
      {layer("three", "%two", "%w", 50, 8, 3, 8, 128)}
      return %three : tensor<50x3xi8>
    }}"""
    x, u, v, w = arrays((50, 4), (4, 8), (8, 8), (8, 3))
    kernel = compiled("lines", text)
    assert (kernel(x, u, v, w)[0] == np.clip(expected(x, u, v, 128) @ w + 128 >> 8, 0, 127)).all()
    assert kernel.counts["put"] == 13


def test_a_result_that_is_the_second_factor_of_the_next_layer_is_chained_too(compiled, arrays):
    text = f"""func.func @f(%x: tensor<6x5xi8>, %v: tensor<7x6xi8>, %w: tensor<3x7xi8>) -> tensor<3x5xi8> {{
      {layer("one", "%v", "%x", 7, 6, 5, 8)}
      {layer("two", "%w", "%one", 3, 7, 5, 8)}
      return %two : tensor<3x5xi8>
    }}"""
    x, v, w = arrays((6, 5), (7, 6), (3, 7))
    kernel = compiled("systolic", text)
    assert (kernel(x, v, w)[0] == expected(x.T, v.T, w.T, 0).T).all()
    assert "and then on the chip" in kernel.remarks


def test_an_epilogue_that_finds_no_room_goes_to_the_host_and_its_product_does_not(compiled, tmp_path):
    few = accelerators.lines()
    few = few.model_copy(update={"state": (few.state[0].model_copy(update={"shape": (2, 16)}), *few.state[1:])})
    remarks = compiled(accelerators.backend_of(few, tmp_path), network(4, 4, 4, 4, 128)).remarks
    assert remarks.count("accelerator: a product") == 2
    assert "since R cannot hold its tiles at once" in remarks


def test_sums_and_blocks_that_a_description_has_unrolled_are_rolled_up(compiled, arrays, tmp_path):
    dot = " + ".join(f"S[a + 3 * {{i}} + {k}] * S[b + {2 * k} + j]" for k in range(3))
    rows = (f"for j in range(2):\n    C[{2 * i} + j] = C[{2 * i} + j] + (0.0 + {dot.format(i=i)})" for i in range(2))
    operations = {
        "load s:6 m:12": "\n".join(f"S[s + {n}] = M[m + {n}]" for n in range(6)),
        "clear": "\n".join(f"C[{n}] = 0.0" for n in range(4)),
        "multiply a:6 b:6": "\n".join(rows),
        "store m:12": "\n".join(f"M[m + {n}] = C[{n}]" for n in range(4)),
    }
    backend = accelerators.backend_of(
        accelerators.described(["S f32 64", "C f32 4", "M f32 4096"], operations), tmp_path
    )
    a, b, c = *arrays((3, 5), (5, 3), type=np.float32), np.zeros((3, 3), np.float32)
    (kernel := compiled(backend, matmul(3, 5, 3, "f32", "f32")))(a, b, c)
    assert (c == a @ b).all()
    assert kernel.counts["multiply"] == 8
