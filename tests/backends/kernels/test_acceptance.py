"""A wrong kernel fails, and the references agree with the libraries that define these kernels."""

import ctypes
from functools import partial

import ml_dtypes
import numpy as np
import pytest

from isamine.backends.kernels import references, requests
from isamine.backends.kernels.acceptance import KernelTrial, mistake
from isamine.backends.kernels.records import KernelRequest
from isamine.platforms.cpu.kernels import guard_pages
from isamine.verify.devices import DeviceFault


def trial(what, *operands, **options):
    return KernelTrial(requests.problem(KernelRequest(what=what, operands=operands, **options)), seed=1)


GEMM = trial("gemm", "9x3000", "3000x19")


def fault(kernel, judge=GEMM):
    def call(arrays):
        with np.errstate(all="ignore"):
            kernel(*arrays)

    return judge.fault(partial(guard_pages.guarded, call))


def product(a, b, out):
    out[...] = (a[:, :, None] * b).sum(axis=1)


def test_a_right_kernel_passes():
    assert fault(product) is None


@pytest.mark.parametrize("type", ["f16", "bf16", "f32", "f64"])
@pytest.mark.parametrize("side", [0, 1])
def test_a_product_that_takes_a_subnormal_for_zero_fails_unless_departures_are_allowed(type, side):
    def flushing(a, b, out):
        factors = [a.astype(out.dtype), b.astype(out.dtype)]
        factors[side][np.abs(factors[side]) < ml_dtypes.finfo(a.dtype).smallest_normal] = 0
        product(*factors, out)

    assert "On subnormal inputs" in fault(flushing, trial("gemm", "9x300", "300x19", type=type))
    assert fault(flushing, trial("gemm", "9x300", "300x19", type=type, departures=True)) is None


def test_a_kernel_that_writes_zeros_fails():
    assert "171 are wrong" in fault(lambda a, b, out: out.fill(0))


def test_a_kernel_that_writes_nothing_fails_even_where_the_result_is_zero():
    assert "should be 0" in fault(lambda a, out: None, trial("sum", "5x0xu8", axes=(1,)))


def test_a_kernel_that_skips_the_tail_of_its_output_fails():
    assert "out[0, 16] is nan" in fault(lambda a, b, out: product(a, b[:, :16], out[:, :16]))


def test_a_kernel_that_skips_one_term_of_a_long_sum_fails():
    judge = trial("sum", "1000000")
    assert fault(lambda a, out: out.fill(a.sum(dtype=np.float64)), judge) is None
    assert "whole inputs" in fault(lambda a, out: out.fill(a[:-3].sum(dtype=np.float64)), judge)


@pytest.mark.parametrize("shape", ["1001", "4x1001xi8", "1001xu8"])
@pytest.mark.parametrize("kept", [slice(None, 992), slice(None, -1), slice(1, None)])
def test_an_extreme_that_skips_an_end_fails(shape, kept):
    for op in ("max", "min"):
        judge = trial(op, shape, axes=(-1,))
        assert fault(lambda a, out, op=op: np.copyto(out, getattr(a, op)(-1)), judge) is None
        assert fault(lambda a, out, op=op: np.copyto(out, getattr(a[..., kept], op)(-1)), judge)


@pytest.mark.parametrize("semiring", ["min-plus", "or-and"])
def test_a_sparse_kernel_that_skips_the_end_of_a_long_row_fails(semiring):
    judge = trial("spmv", "2", "5000", "5000", "50", semiring=semiring)

    def kernel(skip, starts, columns, values, x, out):
        some = values[: 5000 - skip], x[columns[: 5000 - skip]]
        out[0] = np.logical_and(*some).any() if semiring == "or-and" else np.fmin.reduce(np.add(*some))

    assert fault(partial(kernel, 0), judge) is None and fault(partial(kernel, 1), judge)


def test_an_exact_zero_must_have_its_sign():
    assert "should be -0.0" in fault(
        lambda a, out: np.subtract(0, a, out=out), trial("elementwise", "99", formula="-a")
    )


def test_a_chain_of_products_is_counted_by_its_pairs():
    chain = requests.problem(KernelRequest(what="ij,jk,kl,lm->im", operands=("300x300",) * 4))
    assert chain.operations == 3 * 2 * 300**3


def test_an_operand_that_cancels_still_shapes_the_result():
    request = KernelRequest(what="elementwise", operands=("9x20xi8", "20xi8"), formula="(a & 0) + b")
    assert requests.problem(request).output.shape == (9, 20)


def test_a_kernel_that_returns_stale_results_fails():
    kept = []

    def stale(a, b, out):
        if not kept:
            product(a, b, out)
            kept.append(out.copy())
        out[...] = kept[0]

    assert "whole inputs" in fault(stale)


def test_a_kernel_that_adds_to_its_output_fails():
    assert fault(lambda a, b, out: np.add(out, a @ b, out=out))


def test_a_kernel_of_less_precision_fails():
    assert "ordinary" in fault(lambda a, b, out: product(a.astype(np.float16).astype(np.float32), b, out))


def test_a_kernel_that_is_wrong_only_at_the_extremes_fails():
    wraps = trial("q15_multiply", "500", "500")
    assert "extreme" in fault(lambda a, b, out: np.copyto(out, a.astype(int) * b + 0x4000 >> 15, "unsafe"), wraps)
    assert "special" in fault(lambda a, out: np.copyto(out, np.where(a >= 0, a, 0)), trial("relu", "500"))


@pytest.mark.parametrize(
    "stray",
    [
        lambda a, b, out: ctypes.string_at(b.ctypes.data + b.nbytes, 1),
        lambda a, b, out: ctypes.string_at(a.ctypes.data - 1, 1),
        lambda a, b, out: ctypes.memset(out.ctypes.data + out.nbytes, 0, 1),
        lambda a, b, out: ctypes.memset(out.ctypes.data - 1, 0, 1),
        lambda a, b, out: ctypes.memset(a.ctypes.data, 0, 1),
    ],
)
def test_a_kernel_that_strays_by_one_byte_fails(stray):
    with pytest.raises(DeviceFault, match=r"outside its operands|beside its output"):
        fault(lambda *arrays: (product(*arrays), stray(*arrays)))


def scipys(name):
    import scipy.ndimage
    import scipy.sparse

    def sobel(x):
        slopes = [np.abs(scipy.ndimage.sobel(x.astype(int), axis)) for axis in (0, 1)]
        return np.minimum(sum(slopes), 255)[1:-1, 1:-1]

    return {
        "median": lambda x: scipy.ndimage.median_filter(x, 3)[1:-1, 1:-1],
        "sobel": sobel,
        "spmm": lambda starts, columns, values, x: scipy.sparse.csr_array((values, columns, starts), (9, 7)) @ x,
    }[name]


@pytest.mark.parametrize(
    ("what", "operands", "options"),
    [
        ("conv", ("2x9x8x3", "3x2x3x5"), {"stride": 2, "padding": 1}),
        ("conv", ("2x3x11", "5x3x4"), {"channels": "first"}),
        ("attention", ("2x9x4", "2x11x4", "2x11x6"), {"causal": True}),
        ("layernorm", ("5x33", "33", "33"), {}),
        ("rmsnorm", ("5x33", "33"), {}),
        ("softmax", ("5x33",), {}),
        ("gelu", ("200",), {}),
        ("gemm", ("2x1x5x7", "3x7x4"), {}),
        ("b...ij,jk,k->...bi", ("2x3x4x5", "5x6", "6"), {}),
        ("ba,ac", ("3x4", "4x5"), {}),
        ("transpose", ("2x3x4",), {"axes": (1, -1, 0)}),
        ("median", ("9x11",), {}),
        ("sobel", ("9x11",), {}),
        ("spmm", ("10", "30", "30", "7x3"), {}),
    ],
)
def test_a_reference_agrees_with_the_library(what, operands, options):
    import torch
    from torch.nn import functional

    def conv(x, w):
        if options.get("channels"):
            return functional.conv1d(x, w)
        return functional.conv2d(x.permute(0, 3, 1, 2), w.permute(3, 2, 0, 1), stride=2, padding=1).permute(0, 2, 3, 1)

    peers = {
        "conv": conv,
        "attention": partial(functional.scaled_dot_product_attention, is_causal=True),
        "layernorm": lambda x, *rest: functional.layer_norm(x, [33], *rest),
        "rmsnorm": lambda x, scale: functional.rms_norm(x, [33], scale, 1e-5),
        "softmax": partial(torch.softmax, dim=-1),
        "gelu": partial(functional.gelu, approximate="tanh"),
        "gemm": torch.matmul,
        "transpose": lambda x: x.permute(1, 2, 0),
    }
    judge = trial(what, *operands, **options)
    inputs = judge.cases[0][1]
    low, high = references.expected(judge.problem, inputs)
    if what in ("median", "sobel", "spmm"):
        theirs = scipys(what)(*inputs)
    else:
        theirs = peers.get(what, partial(torch.einsum, what))(*(torch.tensor(each).double() for each in inputs)).numpy()
    assert theirs.shape == low.shape and np.max(high - low) < 1e-3
    assert mistake(theirs, (low - 1e-6, high + 1e-6)) is None
