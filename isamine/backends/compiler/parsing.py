"""Parses MLIR with its own bindings, and has upstream passes bring it down to loops and `linalg.generic` on memrefs."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from iree.compiler import ir
from iree.compiler.passmanager import PassManager

from isamine.backends.compiler.graph import BITS, FRACTIONS, pattern
from isamine.backends.compiler.mlir_names import MATH
from isamine.errors import InputError

MAX_CONSTANT = 1 << 20
"""Elements of one constant."""
_CONTRACTION = re.compile(r"linalg\.\w*(matmul|matvec|vecmat|dot|contract|conv|mmt4d)\w*")
_HLO_CONTRACTION = re.compile(r"stablehlo\.(dot\w*|convolution|dynamic_conv|einsum)")
_BUFFERIZE = (
    "convert-elementwise-to-linalg",
    "linalg-fuse-elementwise-ops",
    "one-shot-bufferize{bufferize-function-boundaries function-boundary-type-conversion=identity-layout-map}",
    "buffer-results-to-out-params{hoist-static-allocs modify-public-functions}",
)


def refusal(operation: ir.Operation, reason: str) -> InputError:
    return InputError(f"{_place(operation.location)}: {operation.name}: {reason}")


def _place(location: ir.Location) -> str:
    """The first place in a location. The text that was parsed is called `-`."""
    found = re.search(r'"((?:[^"\\]|\\.)*)":(\d+):(\d+)', str(location))
    return ":".join(found.groups()) if found else "-"


def inside(operation: ir.Operation) -> Iterator[ir.Operation]:
    for region in operation.regions:
        for block in region.blocks:
            for each in block.operations:
                yield each.operation
                yield from inside(each.operation)


@contextmanager
def plainly() -> Iterator[None]:
    """Keeps the bindings from importing a class for every operation of each dialect met, which takes 0.1 s."""
    searched, ir._globals.dialect_search_modules = ir._globals.dialect_search_modules, []
    try:
        yield
    finally:
        ir._globals.dialect_search_modules = searched


def parse(text: str) -> tuple[ir.Module, dict[str, int]]:
    """The lowered module, and the number of arguments that each function was written with."""
    context = ir.Context()
    context.enable_multithreading(False)
    try:
        module = ir.Module.parse(text, context)
        return module, _lower(module)
    except ir.MLIRError as error:
        for each in error.error_diagnostics:
            raise InputError(f"{_place(each.location)}: {each.message.splitlines()[0]}") from None
        raise InputError("-: it is not valid MLIR") from None


def _run(module: ir.Module, *passes: str) -> None:
    PassManager.parse(f"builtin.module({','.join(passes)})", module.context).run(module.operation)


def _lower(module: ir.Module) -> dict[str, int]:
    names = {each.name for each in inside(module.operation)}
    if any(name.startswith(("stablehlo.", "chlo.")) for name in names):
        _fence_unsigned(module)
        _run(module, "iree-stablehlo-input-transformation-pipeline")
        _drop_fences(module)
    if "func.call" in names:
        _run(module, "inline")
    arities, has_tensors = {}, False
    for each in inside(module.operation):
        has_tensors |= any(isinstance(value.type, ir.RankedTensorType) for value in (*each.operands, *each.results))
        if each.name == "func.func":
            has_tensors |= "tensor<" in str(each.attributes["function_type"])
            arities[each.attributes["sym_name"].value] = len(each.attributes["function_type"].value.inputs)
            _protect(each)
        if _CONTRACTION.fullmatch(each.name):
            for step in (part for part in inside(each) if part.name in ("arith.addf", "arith.mulf")):
                step.attributes["fastmath"] = ir.Attribute.parse("#arith.fastmath<reassoc,contract>", module.context)
    _run(module, "linalg-generalize-named-ops", *(_BUFFERIZE if has_tensors else ()), "linalg-generalize-named-ops")
    if any(each.name.startswith("math.") and each.name[5:] not in MATH for each in inside(module.operation)):
        _run(module, "func.func(iree-codegen-math-transform)")
    _run(module, "lower-affine")
    return arities


def _is_unsigned(value: ir.Value) -> bool:
    return bool(re.fullmatch(r"ui\d+|i1", str(value.type.element_type)))


def _fence_unsigned(module: ir.Module) -> None:
    """The upstream conversion extends a contraction's factors by their top bit, and folds any conversion into that."""
    every = list(inside(module.operation))
    contractions = [each for each in every if _HLO_CONTRACTION.fullmatch(each.name)]
    for each in contractions:
        wide = each.results[0].type.element_type
        for number, factor in enumerate(list(each.operands)):
            if factor.type.element_type != wide and _is_unsigned(factor):
                type = ir.RankedTensorType.get(factor.type.shape, wide, loc=each.location)
                place = {"loc": each.location, "ip": ir.InsertionPoint(each)}
                every.append(ir.Operation.create("stablehlo.convert", [type], [factor], **place).operation)
                each.operands[number] = every[-1].result
    for each in every if contractions else ():
        if each.name == "stablehlo.convert" and _is_unsigned(each.operands[0]):
            place = {"loc": each.location, "ip": ir.InsertionPoint.after(each)}
            fence = ir.Operation.create("stablehlo.optimization_barrier", [each.result.type], [each.result], **place)
            each.result.replace_all_uses_except(fence.result, fence.operation)


def _drop_fences(module: ir.Module) -> None:
    for fence in [each for each in inside(module.operation) if each.name == "util.optimization_barrier"]:
        for result, operand in zip(fence.results, fence.operands, strict=True):
            result.replace_all_uses_with(operand)
        fence.erase()


def _protect(function: ir.Operation) -> None:
    """A tensor is a value, so its buffer must not be reused for a result."""
    marks = [
        "{bufferization.writable = false}" if isinstance(type, ir.RankedTensorType) else "{}"
        for type in function.attributes["function_type"].value.inputs
    ]
    function.attributes["arg_attrs"] = ir.Attribute.parse(f"[{', '.join(marks)}]", function.context)


def element(operation: ir.Operation, type: ir.Type) -> str:
    """A type's name, or that of its elements."""
    name = str(type.element_type if isinstance(type, ir.ShapedType) else type)
    if name not in BITS or (isinstance(type, ir.VectorType) and type.scalable):
        raise refusal(operation, f"the type {type} is not supported")
    return name


def numbers(attribute: ir.Attribute) -> list[int]:
    """The integers of an array of either kind."""
    return [each if isinstance(each, int) else int(each.value) for each in attribute]


def flags(operation: ir.Operation) -> frozenset[str] | None:
    """What an operation's fast-math flags allow, of what this compiler makes use of."""
    words = set(re.findall(r"\w+", str(operation.attributes["fastmath"]))) if "fastmath" in operation.attributes else ()
    return frozenset(flag for flag in ("contract", "reassoc") if flag in words or "fast" in words) or None


def contents(operation: ir.Operation, attribute: ir.Attribute, type: str) -> list[int]:
    """The bits of a constant's elements. A splat has one."""
    if isinstance(attribute, ir.DenseElementsAttr):
        if attribute.is_splat:
            return contents(operation, attribute.get_splat_value(), type)
        if len(attribute) > MAX_CONSTANT:
            raise refusal(operation, f"a constant may have {MAX_CONSTANT:,} elements; pass it as an argument")
        if type in FRACTIONS:
            return _floats(operation, str(attribute), type)
        return [pattern(attribute[number], type) for number in range(len(attribute))]
    if not isinstance(attribute, ir.IntegerAttr | ir.FloatAttr | ir.BoolAttr):
        raise refusal(operation, "only numbers and dense elements are supported")
    # MLIR prints an infinity or a NaN as its bits, which a Python float would not keep.
    if type in FRACTIONS and str(attribute).startswith("0x"):
        return [int(str(attribute).split()[0], 16)]
    return [pattern(attribute.value, type)]


def _floats(operation: ir.Operation, text: str, type: str) -> list[int]:
    """The bindings give no narrow float, and no NaN's bits, so they are read from the printed form."""
    listed, size = text[len("dense<") : text.index(">")], BITS[type] // 8
    if listed.startswith('"'):
        data = bytes.fromhex(listed[3:-1])
        return [int.from_bytes(data[at : at + size], "little") for at in range(0, len(data), size)]
    each = (ir.Attribute.parse(f"{word} : {type}", operation.context) for word in re.findall(r"[^\[\], ]+", listed))
    return [contents(operation, number, type)[0] for number in each]
