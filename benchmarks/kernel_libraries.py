"""Each kernel of host_kernels.py as the libraries do it, in every way that may be the fastest.

A function gives a call for each way. One whose name ends in `*` is put together from several routines.
"""

from functools import partial

import graphblas as gb
import numpy as np
import scipy.sparse
import scipy.special
import torch
from torch.nn import functional


def tensor(array):
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def gemm_f32(a, b, out):
    x, y, z = map(tensor, (a, b, out))
    weights = y.T.contiguous()
    return {
        "OpenBLAS": partial(np.matmul, a, b, out=out),
        "PyTorch": partial(torch.mm, x, y, out=z),
        "oneDNN": partial(torch.ops.mkldnn._linear_pointwise, x, weights, None, "none", [], ""),
    }


def gemm_bf16(a, b, out):
    """PyTorch gives bf16, and so writes half as much as ours."""
    x, y = tensor(a), tensor(b)
    z = torch.empty(out.shape, dtype=torch.bfloat16)
    return {
        "oneDNN": partial(torch.mm, x, y, out=z),
        "oneDNN linear": partial(torch.ops.mkldnn._linear_pointwise, x, y.T.contiguous(), None, "none", [], ""),
    }


def gemm_i8(a, b, out):
    x, y, z = map(tensor, (a, b, out))
    return {
        "oneDNN": partial(torch._int_mm, x, y, out=z),
        "oneDNN nt": partial(torch._int_mm, x, y.T.contiguous().T, out=z),
    }


def gemv_i8(a, x, out):
    column, row = torch.tensor(x.reshape(-1, 1).tolist(), dtype=torch.int8), tensor(x).reshape(1, -1)
    return {"oneDNN": partial(torch._int_mm, tensor(a), column), "oneDNN row": partial(torch._int_mm, row, tensor(a).T)}


def linear_relu(a, b, c, out):
    def numpy():
        return np.maximum(np.add(np.matmul(a, b, out=out), c, out=out), 0, out=out)

    x, y, z = map(tensor, (a, b, c))
    fused = partial(torch.ops.mkldnn._linear_pointwise, x, y.T.contiguous(), z, "relu", [], "")
    return {"OpenBLAS": numpy, "oneDNN": fused}


def conv(x, w, out):
    image, weights = tensor(x).permute(0, 3, 1, 2), tensor(w).permute(3, 2, 0, 1)
    weights = weights.contiguous(memory_format=torch.channels_last)
    return {"oneDNN": lambda: functional.conv2d(image, weights, padding=1).permute(0, 2, 3, 1)}


def contraction(a, b, out):
    x, y = tensor(a), tensor(b)
    return {
        "NumPy": partial(np.einsum, "aeb,ced->abcd", a, b, optimize=["einsum_path", (0, 1)]),
        "PyTorch": partial(torch.einsum, "aeb,ced->abcd", x, y),
    }


def attention(q, k, v, out):
    return {"PyTorch": partial(functional.scaled_dot_product_attention, *(tensor(each)[None] for each in (q, k, v)))}


def softmax(x, out):
    return {
        "PyTorch": partial(torch._softmax, tensor(x), -1, False, out=tensor(out)),
        "oneDNN": partial(torch.softmax, tensor(x).to_mkldnn(), -1),
        "SciPy": partial(scipy.special.softmax, x, -1),
    }


def layernorm(x, g, b, out):
    return {"PyTorch": partial(functional.layer_norm, tensor(x), g.shape, tensor(g), tensor(b))}


def rmsnorm(x, g, out):
    return {"PyTorch": partial(functional.rms_norm, tensor(x), g.shape, tensor(g), 1e-5)}


def row_sums(x, out):
    return {
        "NumPy": partial(np.add.reduce, x, 1, out=out),
        "OpenBLAS": partial(np.matmul, x, np.ones(x.shape[1], x.dtype), out=out),
        "PyTorch": partial(torch.sum, tensor(x), 1, out=tensor(out)),
    }


def gelu(x, out):
    gelu = torch.ops.aten.gelu.out
    return {
        "PyTorch": partial(gelu, tensor(x), approximate="tanh", out=tensor(out)),
        "oneDNN": partial(gelu, tensor(x), out=tensor(out)),
    }


def transpose(x, out):
    def numpy():
        out[...] = x.T
        return out

    return {"NumPy": numpy, "PyTorch": partial(tensor(out).copy_, tensor(x).T)}


def _graphblas(starts, columns, values, x, semiring):
    """Entries of one row and column are merged, so that it has no more than ours."""
    rows = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    shape = {"nrows": len(starts) - 1, "ncols": len(x)}
    matrix = gb.Matrix.from_coo(rows, columns, values, dup_op=semiring.monoid, **shape)
    dense = gb.Vector.from_dense(x) if x.ndim == 1 else gb.Matrix.from_dense(x)
    product = (matrix.mxv if x.ndim == 1 else matrix.mxm)(dense, semiring)
    result = product.new()

    def call():
        result.update(product)
        return result.wait()

    return {"GraphBLAS": call}


def spmv(starts, columns, values, x, out):
    matrix = scipy.sparse.csr_array((values, columns, starts), (len(out), len(x)))
    theirs = torch.sparse_csr_tensor(*map(tensor, (starts, columns, values)), matrix.shape, check_invariants=False)
    return {
        "SciPy": partial(matrix.__matmul__, x),
        "PyTorch": partial(torch.mv if x.ndim == 1 else torch.mm, theirs, tensor(x), out=tensor(out)),
        **_graphblas(starts, columns, values, x, gb.semiring.plus_times),
    }


spmm = spmv


def spmv_min_plus(starts, columns, values, x, out):
    return _graphblas(starts, columns, values, x, gb.semiring.min_plus)


def spmm_or_and(starts, columns, values, x, out):
    return _graphblas(starts, columns, values != 0, x != 0, gb.semiring.lor_land)


def add_saturate(a, b, out):
    return {"NumPy*": lambda: np.add(np.minimum(np.invert(a, out=out), b, out=out), a, out=out)}


def blend(a, b, c, out):
    wide = partial(np.multiply, dtype=np.uint16)
    return {"NumPy*": lambda: ((wide(a, c) + wide(b, ~c) + 127) // 255).astype(np.uint8)}


def gray(x, out):
    def numpy():
        red, green, blue = (np.multiply(x[..., n], weight, dtype=np.uint16) for n, weight in enumerate((77, 150, 29)))
        return (red + green + blue + 128 >> 8).astype(np.uint8)

    return {"NumPy*": numpy}


def halve(x, out):
    def numpy():
        rows = np.add(x[0 : 2 * len(out) : 2], x[1::2], dtype=np.uint16)
        return (rows[:, 0 : 2 * out.shape[1] : 2] + rows[:, 1::2] + 2 >> 2).astype(np.uint8)

    return {"NumPy*": numpy}


def _smoothed(x):
    pairs = np.add(x[:-1], x[1:], dtype=np.int16)
    return pairs[:-1] + pairs[1:]


def blur(x, out):
    return {"NumPy*": lambda: (_smoothed(_smoothed(x).T).T + 8 >> 4).astype(np.uint8)}


def sobel(x, out):
    def numpy():
        down, across = _smoothed(x), _smoothed(x.T).T
        return np.minimum(np.abs(down[:, 2:] - down[:, :-2]) + np.abs(across[2:] - across[:-2]), 255).astype(np.uint8)

    return {"NumPy*": numpy}


def median(x, out):
    def ordered(p, q, r):
        less, more = np.minimum(p, q), np.maximum(p, q)
        return np.minimum(less, r), np.maximum(less, np.minimum(more, r)), np.maximum(more, r)

    def numpy():
        lows, middles, highs = ((e[:, :-2], e[:, 1:-1], e[:, 2:]) for e in ordered(x[:-2], x[1:-1], x[2:]))
        return ordered(ordered(*lows)[2], ordered(*middles)[1], ordered(*highs)[0])[1]

    return {"NumPy*": numpy}


def sad(a, b, out):
    return {"NumPy*": lambda: (np.maximum(a, b) - np.minimum(a, b)).sum(dtype=np.uint32)}


def q15_multiply(a, b, out):
    return {"NumPy*": lambda: np.minimum(np.multiply(a, b, dtype=np.int32) + 0x4000 >> 15, 32767).astype(np.int16)}


def fir(x, taps, out):
    return {"NumPy*": lambda: np.correlate(x.astype(np.int32), taps.astype(np.int32))}


def requantize(x, scale, out):
    return {"NumPy*": lambda: np.clip(np.rint(x.astype(np.float32) * scale), -128, 127).astype(np.int8)}


def as_array(result, like):
    """What a call returned, to be compared with ours."""
    if isinstance(result, torch.Tensor):
        result = result.to_dense().double().numpy()
    elif isinstance(result, gb.Vector | gb.Matrix):
        result = result.to_dense(0) * 1.0
        like = np.where(np.isinf(like), 0, like)
    return np.asarray(result, np.float64).reshape(like.shape), like
