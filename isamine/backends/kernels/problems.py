"""What a kernel computes, on operands of fixed shapes. Nothing here knows a device."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from isamine.ir.terms import HOLE, Term, postorder
from isamine.ir.types import F32, F64, Float, Int, Type

Array = NDArray[np.generic]
Shape = tuple[int, ...]
Semiring = Literal["plus-times", "min-plus", "or-and"]
I32 = Int(32, signed=True)
BAD_STARTS = "The row starts of a CSR matrix must begin at 0, never fall, and end within its entries."
BAD_COLUMN = "A column index of the sparse matrix is negative, or past the last row of the dense operand."


def dense(shape: Sequence[int]) -> Shape:
    """The strides of an array in C's order."""
    return tuple(prod(shape[axis + 1 :]) for axis in range(len(shape)))


def total(type: Type) -> Term:
    """Stands in an epilogue for the finished sum."""
    return HOLE(attr=("y", type))


@dataclass(frozen=True)
class Tensor:
    """An operand. An input with no axes is a scalar."""

    name: str
    type: Type
    shape: Shape

    @property
    def dtype(self) -> np.dtype[np.generic]:
        if isinstance(self.type, Float):
            return self.type.dtype
        return np.dtype(f"{'i' if self.type.signed else 'u'}{self.type.bits // 8}")

    @property
    def bytes(self) -> int:
        return prod(self.shape) * self.type.bits // 8

    def __str__(self) -> str:
        return "x".join(map(str, (*self.shape, self.type)))


@dataclass(frozen=True)
class Access:
    """A tensor's element at each point of a nest of loops: `offset`, plus each loop's counter times its stride."""

    tensor: Tensor
    strides: Shape
    offset: int = 0


@dataclass(frozen=True)
class Formula:
    """A term over holes. Each hole is a read, but for the `total` of an epilogue."""

    term: Term
    reads: tuple[tuple[Term, Access], ...] = ()

    @property
    def steps(self) -> int:
        return sum(bool(each.args) for each in postorder([self.term]))


@dataclass(frozen=True)
class Problem:
    """A kernel takes its inputs in order, and then its output. All are dense, in C's order."""

    inputs: tuple[Tensor, ...]
    output: Tensor
    departs: bool = field(default=False, kw_only=True)
    """Whether only finite, normal numbers count, and a product may be rounded to its factors' type."""

    @property
    def operations(self) -> int:
        """The arithmetic that it takes. A multiply-add counts as two."""
        raise NotImplementedError

    @property
    def bytes(self) -> int:
        return sum(each.bytes for each in (*self.inputs, self.output))


@dataclass(frozen=True)
class Map(Problem):
    """A formula at each point of the output. A bare read is a copy or a transposition."""

    formula: Formula

    @property
    def operations(self) -> int:
        return prod(self.output.shape) * self.formula.steps


@dataclass(frozen=True)
class Folded(Problem):
    """A nest that folds the loops along which `result` does not move, and stores the epilogue of each total."""

    extents: Shape
    result: Access
    kind: Type
    """The type of the totals. Integers wrap in it."""
    epilogue: Formula

    @property
    def depth(self) -> int:
        """How many values go into one total."""
        return prod(extent for extent, stride in zip(self.extents, self.result.strides, strict=True) if not stride)


@dataclass(frozen=True)
class Reduction(Folded):
    op: Literal["sum", "max", "min"]
    formula: Formula

    @property
    def operations(self) -> int:
        return prod(self.extents) * (self.formula.steps + 1)


@dataclass(frozen=True)
class Contraction(Folded):
    """A sum of products: a GEMM, an einsum or a convolution."""

    factors: tuple[Access, ...]
    padding: Shape = ()
    """Zeros before and after each axis of the first input. Its access then walks the padded tensor."""

    @property
    def operations(self) -> int:
        return prod(self.extents) * len(self.factors)


@dataclass(frozen=True)
class Rows(Problem):
    """Normalizes along the last axis. A norm's second input scales the result, and its third is added."""

    op: Literal["softmax", "layernorm", "rmsnorm"]
    epsilon: float

    @property
    def operations(self) -> int:
        return prod(self.output.shape) * 5


@dataclass(frozen=True)
class Attention(Problem):
    """`softmax(q @ k.T / sqrt(d)) @ v` on the last two axes. If causal, query `i` sees the keys up to `i`."""

    causal: bool

    @property
    def operations(self) -> int:
        q, k, v = (each.shape for each in self.inputs)
        return prod(q[:-1]) * k[-2] * (q[-1] + v[-1]) * (1 if self.causal else 2)


@dataclass(frozen=True)
class Sparse(Problem):
    """A CSR matrix times a vector or a matrix. The inputs are row starts, columns, values and the dense operand."""

    semiring: Semiring

    @property
    def operations(self) -> int:
        return 2 * self.inputs[1].shape[0] * prod(self.output.shape[1:])


def accumulator(types: Sequence[Type]) -> Type:
    """The type in which products of these are summed."""
    if isinstance(types[0], Float):
        return F64 if F64 in types else F32
    return Int(max(32, *(each.bits for each in types)), signed=True)
