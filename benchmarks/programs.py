"""Seeded random MLIR programs, and their results by MLIR's and LLVM's own lowering, which shares no code with isamine.

No program has undefined behaviour, or shows what MLIR leaves open: a NaN's bits, or which zero `maxnumf` takes.
"""

import ctypes
import random
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np

TOOLS = ("mlir-opt-22", "mlir-translate-22", "llc-22", "gcc")
DTYPES = {"i8": "i1", "i16": "i2", "i32": "i4", "i64": "i8", "f16": "f2", "f32": "f4", "f64": "f8"}
# Not --arith-expand: it lowers minimumf to a comparison, which takes +0 for -0 against the operation's definition.
LOWERING = (
    "--convert-linalg-to-loops --lower-affine --convert-vector-to-scf --convert-scf-to-cf "
    "--convert-vector-to-llvm --convert-math-to-llvm --convert-arith-to-llvm --convert-ub-to-llvm "
    "--finalize-memref-to-llvm --convert-func-to-llvm=use-bare-ptr-memref-call-conv --convert-cf-to-llvm "
    "--reconcile-unrealized-casts"
)
INTEGER = ["addi", "subi", "muli", "andi", "ori", "xori", "minsi", "maxsi", "minui", "maxui"]
DIVIDING = ["divsi", "divui", "remsi", "remui", "ceildivsi", "ceildivui", "floordivsi"]
FLOAT = ["addf", "subf", "mulf", "divf", "addf", "mulf", "maximumf", "minimumf"]
UNARY = ["arith.negf", *(f"math.{name}" for name in ("absf", "sqrt", "floor", "ceil", "trunc", "roundeven", "round"))]
PREDICATES = {
    "i": "eq ne slt sle sgt sge ult ule ugt uge",
    "f": "oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno",
}


@dataclass
class Program:
    name: str
    text: str
    buffers: list[tuple[str, tuple[int, ...]]]
    seed: int

    def arrays(self) -> list[np.ndarray]:
        rng = np.random.default_rng(self.seed)
        return [_values(rng, np.dtype(DTYPES[type]), shape) for type, shape in self.buffers]


def _values(rng: np.random.Generator, dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
    if dtype.kind == "i":
        info = np.iinfo(dtype)
        edges = np.array([0, 1, -1, 2, 7, info.min, info.max, info.min + 1], dtype)
        usual = rng.integers(info.min, info.max, shape, dtype) >> rng.integers(0, info.bits, shape, dtype)
    else:
        info = np.finfo(dtype)
        edges = np.array([0, -0.0, 1, -1, 0.5, 2.5, np.inf, -np.inf, np.nan, info.max, info.tiny / 4], dtype)
        usual = (rng.normal(size=shape) * 2.0 ** rng.integers(-4, 10, shape)).astype(dtype)
    return np.array(np.where(rng.random(shape) < rng.choice([0, 0.05, 0.3]), rng.choice(edges, shape), usual), dtype)


def bits(type: str) -> int:
    return int(type[1:])


class Body:
    """Random arithmetic on scalars, or on vectors of so many lanes."""

    def __init__(self, rng: random.Random, types: list[str], lanes: int = 0) -> None:
        self.rng, self.types, self.lanes = rng, types, lanes
        self.lines: list[str] = []
        self.values: list[tuple[str, str]] = []

    def of(self, type: str) -> str:
        return f"vector<{self.lanes}x{type}>" if self.lanes else type

    def emit(self, text: str) -> str:
        self.lines.append(f"%v{len(self.lines)} = {text}")
        return f"%v{len(self.lines) - 1}"

    def op(self, name: str, type: str, *args: str) -> str:
        return self.emit(f"{name if '.' in name else 'arith.' + name} {', '.join(args)} : {self.of(type)}")

    def const(self, value: float, type: str) -> str:
        text = f"{float(value):.17e}" if type[0] == "f" else str(int(value))
        return self.op("constant", type, f"dense<{text}>" if self.lanes else text)

    def compare(self, predicate: str, type: str, a: str, b: str) -> str:
        return self.op(f"cmp{type[0]}", type, predicate, a, b)

    def select(self, condition: str, type: str, a: str, b: str) -> str:
        return self.emit(f"arith.select {condition}, {a}, {b} : {self.of('i1')}, {self.of(type)}")

    def cast(self, name: str, value: str, source: str, type: str) -> str:
        return self.emit(f"arith.{name} {value} : {self.of(source)} to {self.of(type)}")

    def convert(self, value: str, source: str, type: str) -> str:
        signed = self.rng.random() < 0.5
        if source == type:
            return value
        if source[0] == type[0]:
            growing = "extf" if type[0] == "f" else "extsi" if signed else "extui"
            return self.cast(growing if bits(type) > bits(source) else f"trunc{type[0]}", value, source, type)
        if type[0] == "f":
            return self.cast("sitofp" if signed else "uitofp", value, source, type)
        limit = min(2.0 ** (bits(type) - signed), 2.0**15 if source == "f16" else 2.0**64)
        below = self.compare("olt", source, value, self.const(limit, source))
        above = self.compare("ogt", source, value, self.const(-limit if signed else -1, source))
        inside = self.select(self.op("andi", "i1", below, above), source, value, self.const(1, source))
        return self.cast("fptosi" if signed else "fptoui", inside, source, type)

    def pick(self, type: str) -> str:
        if self.rng.random() < 0.12:
            return self.const(self.rng.choice([0, 1, -1, 3, 100, -128, 127]), type)
        value, source = self.rng.choice(self.values[-3:] if self.rng.random() < 0.6 else self.values)
        return self.convert(value, source, type)

    def condition(self) -> str:
        type = self.rng.choice(self.values)[1]
        result = self.compare(self.rng.choice(PREDICATES[type[0]].split()), type, self.pick(type), self.pick(type))
        if self.rng.random() < 0.25:
            return self.op(self.rng.choice(["andi", "ori", "xori"]), "i1", result, self.condition())
        return result

    def grow(self) -> None:
        for _ in range(self.rng.randint(1, 6)):
            type = self.rng.choice(self.types) if self.rng.random() < 0.3 else self.rng.choice(self.values)[1]
            if self.rng.random() < 0.18:
                value = self.select(self.condition(), type, self.pick(type), self.pick(type))
            else:
                value = (self.real if type[0] == "f" else self.whole)(type, self.pick(type), self.pick(type))
            self.values.append((value, type))

    def whole(self, type: str, a: str, b: str) -> str:
        rng, size, kind = self.rng, bits(type), self.rng.random()
        if kind < 0.08:
            small = self.compare("ult", type, self.op("addi", type, b, self.const(1, type)), self.const(2, type))
            return self.op(rng.choice(DIVIDING), type, a, self.select(small, type, self.const(7, type), b))
        if kind < 0.28:
            varying = self.op("andi", type, b, self.const(size - 1, type))
            count = rng.choice([varying, self.const(rng.randrange(size), type)])
            return self.op(rng.choice(["shli", "shrsi", "shrui"]), type, a, count)
        if kind < 0.36:
            return self.op(rng.choice(["math.absi", "math.ctpop", "math.ctlz", "math.cttz"]), type, a)
        if kind < 0.40:
            return self.cast(rng.choice(["extsi", "extui"]), self.condition(), "i1", type)
        if kind < 0.44:
            self.lines.append(
                f"%low{len(self.lines)}, %v{len(self.lines)} = "
                f"arith.mul{rng.choice('su')}i_extended {a}, {b} : {self.of(type)}"
            )
            return f"%v{len(self.lines) - 1}"
        if kind < 0.56 and f"i{2 * size}" in self.types:
            return self.widened(type, f"i{2 * size}", a, b)
        return self.op(rng.choice(INTEGER), type, a, b)

    def widened(self, type: str, wide: str, a: str, b: str) -> str:
        """Saturation, averages and high products, with bounds that are sometimes off by one."""
        rng, size, sign = self.rng, bits(type), self.rng.choice("su")
        name = rng.choice(["addi", "subi", "muli"])
        value = self.op(name, wide, *(self.cast(f"ext{sign}i", each, type, wide) for each in (a, b)))
        if rng.random() < 0.4:
            value = self.op("addi", wide, value, self.const(1, wide)) if name == "addi" else value
            value = self.op(f"shr{sign}i", wide, value, self.const(size if name == "muli" else 1, wide))
        else:
            low, high = (0, 2**size - 1) if sign == "u" else (-(2 ** (size - 1)), 2 ** (size - 1) - 1)
            value = self.op("maxsi", wide, value, self.const(low, wide))
            value = self.op("minsi", wide, value, self.const(high - (rng.random() < 0.2), wide))
        return self.cast("trunci", value, wide, type)

    def real(self, type: str, a: str, b: str) -> str:
        kind = self.rng.random()
        if kind < 0.25:
            return self.op(self.rng.choice(UNARY), type, a)
        if kind < 0.32 and type != "f16":  # Without such an instruction, LLVM rounds an f16 twice.
            return self.op("math.fma", type, a, b, self.pick(type))
        if kind < 0.40:
            either = self.op(self.rng.choice(["maxnumf", "minnumf"]), type, a, b)
            zero = self.const(0, type)
            return self.select(
                self.compare("olt", type, self.op("math.absf", type, either), self.const(2**-14, type)),
                type,
                zero,
                either,
            )
        if kind < 0.45:
            return self.op(
                "math.copysign", type, a, self.select(self.compare("ord", type, b, b), type, b, self.const(1, type))
            )
        return self.op("remf" if kind < 0.47 else self.rng.choice(FLOAT), type, a, b)

    def reducer(self, type: str) -> str:
        return self.rng.choice(["addf", "maximumf", "minimumf"] if type[0] == "f" else INTEGER)


def _memref(type: str, shape: tuple[int, ...]) -> str:
    return f"memref<{''.join(f'{size}x' for size in shape)}{type}>"


def _structured(body: Body, inputs: list[str], result: str, length: int) -> tuple[list[str], list[tuple[int, ...]]]:
    """`linalg.generic` in one or two dimensions, with broadcasts, transposes and reductions."""
    rng, sizes = body.rng, {"i": body.rng.choice([1, 2, 3, 5, 19]), "j": length}
    maps = [
        "ij",
        *(rng.choice(["ij", "ij", "ij", "j", "i", "ji"]) for _ in inputs[1:]),
        rng.choice(["ij", "ij", "i", "j", ""]),
    ]
    shapes = [tuple(sizes[axis] for axis in each) for each in maps]
    body.values = [(f"%x{n}", type) for n, type in enumerate(inputs)]
    if rng.random() < 0.1 and "i32" in body.types:
        place = body.emit(f"linalg.index {rng.randrange(2)} : index")
        body.values.append((body.cast("index_cast", place, "index", "i32"), "i32"))
    body.grow()
    value = body.convert(*body.values[-1], result)
    value = value if maps[-1] == "ij" else body.op(body.reducer(result), result, "%old", value)
    listed = ", ".join(f"affine_map<(i, j) -> ({', '.join(each)})>" for each in maps)
    kinds = ", ".join('"parallel"' if axis in maps[-1] else '"reduction"' for axis in "ij")
    types = [_memref(type, shape) for type, shape in zip([*inputs, result], shapes, strict=True)]
    return [
        f"linalg.generic {{indexing_maps = [{listed}], iterator_types = [{kinds}]}}",
        f"ins({', '.join(f'%m{n}' for n in range(len(inputs)))} : {', '.join(types[:-1])})",
        f"outs(%m{len(inputs)} : {types[-1]}) {{",
        f"^bb0({', '.join(f'%x{n}: {type}' for n, type in enumerate(inputs))}, %old: {result}):",
        *body.lines,
        f"linalg.yield {value} : {result} }}",
    ], shapes


def _looped(body: Body, inputs: list[str], result: str, length: int) -> tuple[list[str], list[tuple[int, ...]]]:
    """`scf.for` that maps, reduces, or reads what an earlier or a later turn writes."""
    rng, shape, out = body.rng, (length + 2,), f"%m{len(inputs)}"
    after = body.emit("arith.addi %i, %one : index")
    for n, type in enumerate(inputs):
        body.values.append(
            (body.emit(f"memref.load %m{n}[{rng.choice(['%i', after])}] : {_memref(type, shape)}"), type)
        )
    kind, whole = rng.choice(["map", "map", "reduce", "reduce", "recur"]), _memref(result, shape)
    if kind == "recur":
        body.values.append((body.emit(f"memref.load {out}[{rng.choice(['%i', after])}] : {whole}"), result))
    body.grow()
    value = body.convert(*body.values[-1], result)
    total = body.op(body.reducer(result), result, "%sum", value) if kind == "reduce" else ""
    head = [f"%{name} = arith.constant {n} : index" for name, n in (("zero", 0), ("one", 1), ("n", length))]
    head += [f"%step = arith.constant {rng.choice([1, 1, 1, 2, 3])} : index"]
    if kind != "reduce":
        store = f"memref.store {value}, {out}[{rng.choice(['%i', after])}] : {whole} }}"
        return [*head, "scf.for %i = %zero to %n step %step {", *body.lines, store], [shape] * (len(inputs) + 1)
    return [
        *head,
        f"%start = memref.load {out}[%zero] : {whole}",
        f"%total = scf.for %i = %zero to %n step %step iter_args(%sum = %start) -> {result} {{",
        *body.lines,
        f"scf.yield {total} : {result} }}",
        f"memref.store %total, {out}[%one] : {whole}",
    ], [shape] * (len(inputs) + 1)


def _vectored(body: Body, inputs: list[str], result: str, length: int) -> tuple[list[str], list[tuple[int, ...]]]:
    """The `vector` dialect at any number of lanes, with shuffles and a reduction."""
    rng, body.lanes = body.rng, body.rng.choice([1, 2, 3, 4, 7, 8, 13, 16, 17, 32])
    shape, out = (body.lanes + 1,), f"%m{len(inputs)}"
    for n, type in enumerate(inputs):
        value = body.emit(f"vector.load %m{n}[%one] : {_memref(type, shape)}, {body.of(type)}")
        if rng.random() < 0.3:
            lanes = [rng.randrange(2 * body.lanes) for _ in range(body.lanes)]
            value = body.emit(
                f"vector.shuffle {value}, {body.const(5, type)} {lanes} : {body.of(type)}, {body.of(type)}"
            )
        body.values.append((value, type))
    body.grow()
    value = body.convert(*body.values[-1], result)
    kind = rng.choice(["add", "maximumf"] if result[0] == "f" else ["add", "mul", "xor", "minsi", "maxui"])
    return [
        "%zero = arith.constant 0 : index",
        "%one = arith.constant 1 : index",
        *body.lines,
        f"vector.store {value}, {out}[%one] : {_memref(result, shape)}, {body.of(result)}",
        f"%start = memref.load {out}[%zero] : {_memref(result, shape)}",
        f"%total = vector.reduction <{kind}>, {value}, %start : {body.of(result)} into {result}",
        f"memref.store %total, {out}[%zero] : {_memref(result, shape)}",
    ], [shape] * (len(inputs) + 1)


def generate(seed: int, types: list[str]) -> Program:
    rng = random.Random(seed)
    types = [type for type in types if type in DTYPES]
    some = rng.sample(types, min(rng.randint(1, 3), len(types)))
    inputs, result = [rng.choice(some) for _ in range(rng.randint(1, 3))], rng.choice(some)
    style = rng.choice([_structured, _structured, _looped, _vectored])
    lines, shapes = style(Body(rng, types), inputs, result, rng.choice([1, 2, 7, 16, 31, 33, 64, 67, 101, 129]))
    buffers = list(zip([*inputs, result], shapes, strict=True))
    arguments = ", ".join(f"%m{n}: {_memref(*buffer)}" for n, buffer in enumerate(buffers))
    return Program(
        f"program{seed}", "\n".join([f"func.func @program{seed}({arguments}) {{", *lines, "return }\n"]), buffers, seed
    )


def absent() -> list[str]:
    return [tool for tool in TOOLS if not shutil.which(tool)]


def reference(programs: list[Program], folder: Path) -> list[list[np.ndarray]]:
    """Each program's arrays after it has run on this machine."""
    data, library = "".join(each.text for each in programs).encode(), folder / f"{programs[0].name}.so"
    for command in (
        ["mlir-opt-22", *LOWERING.split()],
        ["mlir-translate-22", "--mlir-to-llvmir"],
        ["llc-22", "-O0", "-relocation-model=pic", "-filetype=obj", "-o", f"{library}.o"],
        ["gcc", "-shared", "-o", library, f"{library}.o", "-lm"],
    ):
        done = subprocess.run(command, input=data, capture_output=True)
        if done.returncode:
            raise RuntimeError(done.stderr.decode()[:2000])
        data = done.stdout
    results = [each.arrays() for each in programs]
    for program, arrays in zip(programs, results, strict=True):
        ctypes.CDLL(str(library))[program.name](*(ctypes.c_void_p(array.ctypes.data) for array in arrays))
    return results


def same(one: np.ndarray, other: np.ndarray) -> bool:
    """Bit for bit, but that any NaN is as good as another."""
    whole = f"u{one.itemsize}"
    return bool(((one.view(whole) == other.view(whole)) | ((one != one) & (other != other))).all())
