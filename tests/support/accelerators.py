"""Descriptions of accelerators of our own design, and backends whose device is the description itself."""

from dataclasses import dataclass, field

from isamine.backends.backend import NewBackend
from isamine.backends.isel import derivation
from isamine.backends.kernels.records import Tunings
from isamine.corpora import target
from isamine.knowledge.description import Description, Operation, StateRecord
from isamine.knowledge.documents import Source
from isamine.knowledge.entries import BitField, Encoding
from isamine.knowledge.isa import Isa
from isamine.platform import platform_of
from isamine.verify.machine.model import MachineModel

SOURCE = Source(file="manual.md")
TARGET = """format = 1
[manual]
paths = ["manual.md"]
[probe]
route = "accelerator"
[device]
driver = "command"
command = ["true", "{program}", "{memory}"]
evidence = "simulator"
"""


def described(state, operations, width=64, follows=None, **more):
    """State is `NAME TYPE SIZE...`, and the last is memory. An operation's key is `NAME FIELD:BITS...`."""
    made = []
    for number, (head, update) in enumerate(operations.items(), 1):
        (name, *operands), low = head.split(), 32 if "registers" in more else 8
        fields = [BitField(name="", high=low - 1, low=0, value=number)]
        for operand, bits in (operand.split(":") for operand in operands):
            fields.append(BitField(name=operand, high=low + int(bits) - 1, low=low))
            low += int(bits)
        encoding, before = Encoding(source=SOURCE, width=width, fields=fields), (follows or {}).get(name, "")
        made.append(
            Operation(name=name, source=SOURCE, encoding=encoding, update=update, follows=before, verdict="accepted")
        )
    arrays = [StateRecord(name=name, type=type, shape=shape) for name, type, *shape in map(str.split, state)]
    return Description(state=arrays, memory=arrays[-1].name, operations=made, **more)


def lines():
    """Moves whole lines of 16 bytes, and multiplies 4x4 tiles in six registers into one accumulator."""
    each = "for i in range(16):\n    "
    return described(
        ["R i8 6 16", "T i32 16", "S i8 48 16", "M i8 65536"],
        {
            "get s:6 m:12": each + "S[s, i] = M[16 * m + i]",
            "put s:6 m:12": each + "M[16 * m + i] = S[s, i]",
            "read d:3 s:6": each + "R[d, i] = S[s, i]",
            "write a:3 s:6": each + "S[s, i] = R[a, i]",
            "plus d:3 a:3 b:3": each + "R[d, i] = sat_i8(R[a, i] + R[b, i])",
            "larger d:3 a:3 b:3": each + "R[d, i] = max(R[a, i], R[b, i])",
            "splat d:3 n:8": each + "R[d, i] = n",
            "clear": each + "T[i] = 0",
            "multiply a:3 b:3": "for i in range(4):\n  for j in range(4):\n    for k in range(4):\n"
            "      T[4 * i + j] = T[4 * i + j] + R[a, 4 * i + k] * R[b, 4 * k + j]",
            "narrow d:3 n:5": each + "R[d, i] = sat_i8(T[i] + (1 << n - 1) >> n if n > 0 else T[i])",
            "spill s:6": "for i in range(64):\n    S[s + i // 16, i % 16] = T[i // 4] >> 8 * (i % 4)",
            "stop": "halt()",
        },
        width=32,
    )


def strided(big_endian=False, halves=False):
    """Multiplies 2x8 by 8x4 tiles of `i16`. The weights have a buffer of their own, where they lie by columns."""

    def joined(at, size):
        places = range(size)[:: -1 if big_endian else 1]
        return f"i{8 * size}({' | '.join(f'u8(M[{at} + {n}]) << {8 * k}' for k, n in enumerate(places))})"

    def part(size):
        return f"8 * ({size - 1} - b)" if big_endian else "8 * b"

    block, limit = "for r, c in grid(rows, columns):\n    ", "assert rows <= 8\nassert columns <= 8\n"
    small, at = "assert rows <= 2\nassert columns <= 4\n", "base + r * pitch + c * "
    pieces = {"upper n:12": "base = n << 8", "lower n:8": "base = base | n"}
    product = "sum(X[x + i, k] * W[w + j, k] for k in range(8))"
    return described(
        ["X i16 32 8", "W i16 32 8", "A i32 4 2 4", "base u20", "pitch u16", "shift u5", "floor u1", "M i8 1048576"],
        {
            **(pieces if halves else {"aim address:20": "base = address"}),
            "stride bytes:16": "pitch = bytes",
            "scale n:5 rectify:1": "shift = n\nfloor = rectify",
            "inputs x:5 rows:4 columns:4": limit + block + f"X[x + r, c] = {joined(at + '2', 2)}",
            "weights w:5 rows:4 columns:4": limit + block + f"W[w + r, c] = {joined(at + '2', 2)}",
            "bias a:2 rows:4 columns:4": small + block + f"A[a, r, c] = {joined(at + '4', 4)}",
            "multiply a:2 x:5 w:5 adds:1": "for i, j in grid(2, 4):\n"
            f"    A[a, i, j] = (A[a, i, j] if adds else 0) + {product}",
            "totals a:2 rows:4 columns:4": small
            + f"for r, c, b in grid(rows, columns, 4):\n    M[{at}4 + b] = A[a, r, c] >> {part(4)}",
            "results a:2 rows:4 columns:4": small + "for r, c, b in grid(rows, columns, 2):\n"
            f"    t = sat_i16(A[a, r, c] >> shift)\n    M[{at}2 + b] = (max(t, 0) if floor else t) >> {part(2)}",
        },
        big_endian=big_endian,
        origin=4096,
    )


def floats():
    """Holds an 8x4 matrix of `f32` weights, through which one row passes at a time. Memory has words, not bytes."""
    return described(
        ["B f32 256", "W f32 8 4", "Y f32 8 4", "M f32 65536"],
        {
            "load b:8 m:16 n:7": "assert n <= 8\nfor i in range(n):\n    B[b + i] = M[m + i]",
            "hold k:3 b:8": "for j in range(4):\n    W[k, j] = B[b + j]",
            "zero y:3": "for j in range(4):\n    Y[y, j] = 0.0",
            "pass y:3 b:8": "for j in range(4):\n  for k in range(8):\n    Y[y, j] = fma(B[b + k], W[k, j], Y[y, j])",
            "add y:3 b:8": "for j in range(4):\n    Y[y, j] = Y[y, j] + B[b + j]",
            "rectify y:3": "for j in range(4):\n    if Y[y, j] < 0.0:\n        Y[y, j] = 0.0",
            "store y:3 m:16": "for j in range(4):\n    M[m + j] = Y[y, j]",
        },
    )


def systolic():
    """A 4x4 array that keeps either a factor or the totals, and takes its operands from a pair of instructions."""
    block, limit = "for r, c in grid(rows, columns):\n    ", "assert rows <= 4\nassert columns <= 4\n"
    tile, at = "for i, j in grid(4, 4):\n    ", "m + r * pitch + c"
    left = "(S[a + i, k] if k < depth else 0)"
    passes = f"{tile}C[to + i, j] = (C[to + i, j] if adds else 0) + sum({left} * P[k, j] for k in range(4))"
    sums = f"{tile}P[i, j] = (P[i, j] if adds else 0) + sum({left} * S[other + k, j] for k in range(4))"
    wide = " | ".join(f"u8(M[m + r * pitch + 4 * c + {n}]) << {8 * n}" for n in range(4))
    return described(
        [
            "S i8 256 4",
            "C i32 32 4",
            "P i32 4 4",
            "pitch u16",
            "scale f32",
            "to u8",
            "other u8",
            "adds u1",
            "M i8 65536",
        ],
        {
            "stride n:16": "pitch = n",
            "factor n:32": "scale = as_f32(n)",
            "in s:8 m:16 rows:3 columns:3": limit + block + f"S[s + r, c] = M[{at}]",
            "out s:8 m:16 rows:3 columns:3": limit + block + f"M[{at}] = S[s + r, c]",
            "seed s:5 m:16 rows:3 columns:3": limit + block + f"C[s + r, c] = i32({wide})",
            "drain s:5 m:16 rows:3 columns:3": limit
            + "for r, c, b in grid(rows, columns, 4):\n    M[m + r * pitch + 4 * c + b] = C[s + r, c] >> 8 * b",
            "scaled s:5 m:16 rows:3 columns:3 relu:1": limit
            + block
            + f"t = i8(f32(C[s + r, c]) * scale, mode=nearest)\n    M[{at}] = max(t, 0) if relu else t",
            "prepare b:8 d:8 add:1": "other = b\nto = d\nadds = add",
            "fresh a:8 depth:3": f"assert depth <= 4\n{tile}P[i, j] = S[other + i, j]\n{passes}",
            "again a:8 depth:3": f"assert depth <= 4\n{passes}",
            "sum a:8 depth:3 ends:1 n:4": f"assert depth <= 4\n{sums}\nif ends:\n"
            "    for i, j in grid(4, 4):\n        S[to + i, j] = max(sat_i8(P[i, j] >> n), 0)",
        },
        follows=dict.fromkeys(("fresh", "again", "sum"), "prepare"),
    )


def flat():
    """One scratchpad with no rows. Every size is an operand, and so is the stride of each side of a move."""
    block = "for r, c in grid(rows, columns):\n    "
    return described(
        ["S i16 2048", "A i32 1024", "M i16 65536"],
        {
            "in s:11 m:16 rows:7 columns:7 inner:7 outer:10": block + "S[s + r * inner + c] = M[m + r * outer + c]",
            "multiply d:10 a:11 b:11 rows:7 columns:7 depth:7 adds:1": block
            + "A[d + 16 * r + c] = (A[d + 16 * r + c] if adds else 0)"
            " + sum(S[a + 16 * r + k] * S[b + 16 * k + c] for k in range(depth))",
            "out d:10 m:16 rows:7 columns:7 inner:7 outer:10": "for r, c, h in grid(rows, columns, 2):\n"
            "    M[m + r * outer + 2 * c + h] = A[d + r * inner + c] >> 16 * h",
        },
        width=72,
    )


@dataclass
class ModelDevice:
    """It runs programs on a description, and keeps them."""

    model: MachineModel
    name: str = "model"
    evidence: str = "simulator"
    absence: str | None = None
    flags: tuple[str, ...] = ()
    capacity: int = 1 << 20
    programs: list = field(default_factory=list)

    def execute(self, program, image):
        self.programs.append(commands := list(self.model.decode(program)))
        self.model.run(commands, image := image.copy())
        return image


def backend_of(description, folder, device=None):
    """The device follows the same description, unless it is given another."""
    (folder / "manual.md").write_text("# Manual\n")
    (folder / "target.toml").write_text(TARGET)
    platform = platform_of(target.load(str(folder / "target.toml")))
    platform.device = ModelDevice(MachineModel(device or description))
    isa = Isa(target="own", instructions=(), machine=description)
    return NewBackend(platform, derivation.derive(platform, isa, None), isa, None, Tunings())
