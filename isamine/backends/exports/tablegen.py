"""Registers, instructions, encodings and selection patterns, as LLVM's TableGen wants them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from isamine.backends.compiler import graph
from isamine.backends.compiler.graph import COMPARISONS, Node
from isamine.backends.compiler.patterns import Pattern, Patterns, Slot
from isamine.backends.compiler.selection import Options, lane_cost
from isamine.backends.exports import names
from isamine.backends.exports.operands import state
from isamine.backends.isa import Definition, Isa
from isamine.knowledge.entries import BitField, Encoding
from isamine.knowledge.results import Operand

_NODES = {
    **{name: name[:-1] for name in ("addi", "subi", "muli", "andi", "ori", "xori", "absi")},
    **{name: f"f{name[:-1]}" for name in ("addf", "subf", "mulf", "divf", "negf", "absf", "maximumf", "minimumf")},
    **{name: f"f{name}" for name in ("sqrt", "floor", "ceil", "trunc", "round", "roundeven", "copysign")},
    **{f"{name}{sign}i": f"{sign}{name}" for name in ("div", "rem", "min", "max") for sign in "su"},
    **{f"{name}_{sign}": f"{sign}{name}" for name in ("addsat", "subsat") for sign in "su"},
    **{f"{ours}_{s}": f"{theirs}{s}" for ours, theirs in (("mulhi", "mulh"), ("absdiff", "abd")) for s in "su"},
    **{name: name for name in ("fma", "ctpop", "ctlz", "cttz")},
    "average_s": "avgceils",
    "average_u": "avgceilu",
    "maxnumf": "fmaxnum",
    "minnumf": "fminnum",
    "shli": "shl",
    "shrsi": "sra",
    "shrui": "srl",
    "extsi": "sext",
    "extui": "zext",
    "trunci": "trunc",
    "extf": "fpextend",
    "truncf": "fpround",
    "sitofp": "sint_to_fp",
    "uitofp": "uint_to_fp",
    "fptosi": "fp_to_sint",
    "fptoui": "fp_to_uint",
}
_TREES = {
    "muladd": "(add (mul {0}, {1}), {2})",
    "mulsub": "(sub {2}, (mul {0}, {1}))",
    "fmsub": "(fma {0}, {1}, (fneg {2}))",
    "fnmadd": "(fma (fneg {0}), {1}, {2})",
    "mulwide_s": "(mul (sext {0}), (sext {1}))",
    "mulwide_u": "(mul (zext {0}), (zext {1}))",
    "addwide_s": "(add (sext {0}), (sext {1}))",
    "addwide_u": "(add (zext {0}), (zext {1}))",
}
_MOST_LANES = {"i1": 1024, "i8": 512, "i16": 256, "i32": 256, "i64": 64, "f16": 256, "bf16": 128, "f32": 256, "f64": 64}
"""LLVM has a value type for each power of two up to these."""


@dataclass(frozen=True)
class Instruction:
    definition: Definition
    record: str
    outs: list[str]
    ins: list[str]
    spelled: list[str]
    tied: list[str]
    encoding: Encoding | None
    fields: list[tuple[BitField, str]]
    """Each field of the word with what it holds: a number, an operand's name, or nothing."""
    widths: dict[str, int]


@dataclass(frozen=True)
class Target:
    classes: dict[int, list[str]]
    """The value types of the registers of each size."""
    instructions: list[Instruction]
    patterns: list[tuple[Pattern, str, str]]


def target(mined: Isa, patterns: Patterns, records: Mapping[str, str]) -> Target:
    sizes = {o.bits for each in mined.instructions for o in (*each.inputs, *each.outputs) if not _is_immediate(o)}
    classes: dict[int, list[str]] = {size: [] for size in sorted(sizes | {32})}
    classes[32].append("i32")
    described = patterns.target
    hidden = {each.key: state(each, described) for each in mined.instructions}
    selected: dict[str, tuple[Pattern, str, str]] = {}
    for pattern in sorted(patterns.patterns, key=lane_cost):
        if pattern.result and Options().admit(pattern):
            key = pattern.instructions[0]
            if any(slot.argument is not None and slot.name in hidden[key] for slot in pattern.slots):
                continue
            for source, result, types in _dags(pattern, records[key], hidden[key]):
                selected.setdefault(source, (pattern, source, result))
                for size, type in types:
                    classes[size] += [type] * (type not in classes[size])
    instructions = [_instruction(each, records[each.key], hidden[each.key]) for each in mined.instructions]
    return Target(classes, instructions, list(selected.values()))


def _is_immediate(operand: Operand) -> bool:
    return operand.values is not None


def _instruction(definition: Definition, record: str, hidden: set[str]) -> Instruction:
    inputs = tuple(each for each in definition.inputs if each.name not in hidden)
    definition = definition.model_copy(update={"inputs": inputs})
    spelled = names.unique(each.name for each in (*definition.outputs, *definition.inputs))
    written = {each.name: f"out_{spelled[each.name]}" for each in definition.outputs}
    read = {each.name: f"in_{spelled[each.name]}" for each in definition.inputs}
    sizes = {each.name: each.bits for each in definition.outputs}
    tied = [each.name for each in definition.inputs if sizes.get(each.name) == each.bits and not _is_immediate(each)]
    operands = {name.lower(): spelling for name, spelling in (read | written).items()}
    for binding in definition.bindings:
        if spelling := (read | written).get(binding.operand):
            operands |= {field.lower(): spelling for field in binding.index if isinstance(field, str)}
    encoding = next((each for each in definition.encodings if each.width and each.fields), None)
    fields = []
    widths: dict[str, int] = {}
    for field in encoding.fields if encoding else ():
        width, value = field.high - field.low + 1, definition.fixed.get(field.name, field.value)
        if encoding and 0 <= field.low <= field.high < encoding.width:
            operand = operands.get(field.name.lower(), "") if value is None else ""
            if operand and widths.setdefault(operand, width) != width:
                operand = ""
            fields.append((field, operand if value is None else str(value % (1 << width))))
    return Instruction(
        definition,
        record,
        [f"{_class(each)}:${written[each.name]}" for each in definition.outputs],
        [f"{_class(each)}:${read[each.name]}" for each in definition.inputs],
        [*written.values(), *(spelling for name, spelling in read.items() if name not in tied)],
        [f"${read[name]} = ${written[name]}" for name in tied],
        encoding,
        fields,
        widths,
    )


def _class(operand: Operand) -> str:
    return "i32imm" if _is_immediate(operand) else f"Reg{operand.bits}"


def _type(node: Node, lanes: int, slot: Slot) -> str | None:
    """The value type, if the lanes fill the register."""
    if lanes * node.bits != slot.bits or lanes > _MOST_LANES[node.type]:
        return None
    return f"v{lanes}{node.type}" if lanes > 1 else node.type


def _dags(pattern: Pattern, record: str, hidden: set[str]) -> Iterator[tuple[str, str, list[tuple[int, str]]]]:
    """What a pattern matches, what it makes, and the types that it needs in registers, if LLVM has such a node."""
    node, lanes = graph.of_key(pattern.operation), pattern.lanes
    assert pattern.result
    slots = {slot.argument: slot for slot in pattern.slots}
    places = [(node, pattern.result), *((arg, slots[number]) for number, arg in enumerate(node.args))]
    result, *types = [_type(each, lanes, slot) for each, slot in places]
    if node.counted or not result or not all(types):
        return
    leaves = [f"{type}:$x{number}" for number, type in enumerate(types)]
    if node.op in COMPARISONS:
        code = {"ford": "o", "funo": "uo"}.get(node.op, node.op.removeprefix("f").removeprefix("s"))
        source = f"(setcc {', '.join(leaves)}, SET{code.upper()})"
    elif node.op == "select":
        source = f"({'vselect' if lanes > 1 else 'select'} {', '.join(leaves)})"
    elif node.op in _NODES:
        source = f"({_NODES[node.op]} {', '.join(leaves)})"
    elif node.op in _TREES:
        source = _TREES[node.op].format(*leaves)
    else:
        return
    needed = [(slot.bits, str(type)) for (_, slot), type in zip(places, (result, *types), strict=True)]
    operands = []
    for slot in (each for each in pattern.slots if each.name not in hidden):
        if slot.argument is not None:
            operands.append(f"Reg{slot.bits}:$x{slot.argument}")
        elif slot.role == "immediate":
            operands.append(f"(i32 {slot.value})")
        elif spare := next((type for size, type in needed if size == slot.bits and not slot.value), None):
            operands.append(f"({spare} (IMPLICIT_DEF))")
        else:
            return
    yield f"({result} {source})", f"({record} {', '.join(operands)})", needed
