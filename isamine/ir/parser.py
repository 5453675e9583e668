"""Parses the text form. The text goes through Python's parser into a tree, and is never executed."""

import ast
import keyword
import re
import warnings
from collections.abc import Collection, Mapping
from functools import reduce

from isamine.ir import build, types
from isamine.ir.build import Value
from isamine.ir.floats import NAN_RULES, NanRule
from isamine.ir.integers import TABLE
from isamine.ir.operands import Operand, Signature
from isamine.ir.rounding import MODES
from isamine.ir.semantics import Lanes, Semantics
from isamine.ir.terms import INDEX, Term
from isamine.ir.types import Float, TermError, Type

MAX_TEXT = 2_000_000
MAX_STEPS = 500_000
"""Expressions visited, counting each turn of a `sum`."""

SYMBOLS: dict[type[ast.AST], str] = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%",
    ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^", ast.LShift: "<<", ast.RShift: ">>", ast.And: "&", ast.Or: "|",
    ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!=",
}  # fmt: skip


def operand_name(spelling: str, taken: Collection[str]) -> str:
    """A manual's name for an operand, as the text form can write it."""
    name = re.sub(r"\W", "_", spelling, flags=re.ASCII).strip("_")
    name = name if name[:1].isalpha() else f"x{name}"
    while name in taken or name in ("i", "nan") or keyword.iskeyword(name):
        name += "_"
    return name


def tree(text: str) -> ast.Module:
    if len(text) > MAX_TEXT:
        raise TermError(f"a term is limited to {MAX_TEXT:,} characters")
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text.strip())
    except SyntaxError as error:
        raise TermError(f"line {error.lineno} of the term: {error.msg}") from None
    except (ValueError, RecursionError, MemoryError):
        raise TermError("the term is nested too deeply, or is not text") from None


def parse(text: str, signature: Signature) -> Semantics:
    """The semantics that a text gives to an instruction with this signature."""
    nan: NanRule = "first"
    outputs = {operand.name: operand for operand in signature.outputs}
    lanes: dict[str, Lanes] = {}
    pending: list[tuple[str, ast.expr]] = []
    for statement in tree(text).body:
        match statement:
            case ast.Assign([ast.Name("nan")], ast.Name(rule)) if rule in NAN_RULES:
                nan = rule
            case ast.Assign([ast.Name(name)], value):
                pending.append((name, value))
            case ast.Assign([ast.Subscript(ast.Attribute(ast.Name(name), kind), ast.Name("i"))], value) if (
                name in outputs and name not in lanes
            ):
                lanes[name] = _lanes(outputs[name], _type(kind), pending, value, signature)
                pending = []
            case _:
                example = f"{signature.outputs[0].name if outputs else 'result'}.u8[i] = ..."
                raise TermError(f"line {statement.lineno} of the term should assign a name or an output: {example}")
    if missing := outputs.keys() - lanes.keys():
        raise TermError(f"the term gives no value to {', '.join(sorted(missing))}")
    return Semantics(signature, tuple(lanes[name] for name in outputs), nan)


def _lanes(
    operand: Operand, type: Type, named: list[tuple[str, ast.expr]], value: ast.expr, signature: Signature
) -> Lanes:
    scope = _Scope(signature, {"i": INDEX(attr=max(operand.bits // type.bits, 1))})
    for name, definition in named:
        scope.names[name] = scope.checked(definition)
    return Lanes(operand, type, build.term(scope.checked(value), type if isinstance(type, Float) else None))


def parse_expression(text: str, names: Mapping[str, Value], signature: Signature | None = None) -> Term:
    """One expression over the given names and the operands of a signature."""
    match tree(text).body:
        case [ast.Expr(value)]:
            return build.term(_Scope(signature or Signature((), ()), dict(names)).checked(value))
    raise TermError("one expression is needed")


def _type(name: str) -> Type:
    if type := types.named(name):
        return type
    raise TermError(f"{name} is not a type, such as u8, i32 or f32")


class _Scope:
    """The names that an expression can use."""

    def __init__(self, signature: Signature, names: dict[str, Value]) -> None:
        self.operands = {operand.name: operand for operand in signature.inputs}
        self.names = names
        self.steps = 0

    def checked(self, node: ast.expr) -> Value:
        try:
            return self.value(node)
        except RecursionError:
            raise TermError("the term is nested too deeply") from None
        except (ValueError, OverflowError):
            raise TermError("a number in the term is too large") from None

    def value(self, node: ast.expr) -> Value:
        self.steps += 1
        if self.steps > MAX_STEPS:
            raise TermError("the term is too large")
        match node:
            case ast.Constant(int() | float() as number):
                return number if isinstance(number, float) else int(number)
            case ast.Name(name) if name in self.names:
                return self.names[name]
            case ast.Name(name) if name in self.operands:
                return build.read(self.operands[name], types.Int(self.operands[name].bits), 0)
            case ast.Subscript(ast.Attribute(ast.Name(name), kind), index) if name in self.operands:
                return build.read(self.operands[name], _type(kind), self.value(index))
            case ast.Subscript(ast.Attribute(ast.Attribute(ast.Name(name), kind), "at"), bit) if name in self.operands:
                return build.read(self.operands[name], _type(kind), self.value(bit), stride=1)
            case ast.Subscript(ast.List(items), index) if items:
                return TABLE(build.integer(self.value(index)), attr=tuple(self.constant(item) for item in items))
            case ast.BinOp(left, ast.Pow(), right) if self.constant(left) == 2:
                if (power := build.integer(self.value(right))).high < 0:
                    raise TermError("a power of two is an integer, so its exponent cannot be negative")
                return build.binary("<<", 1, power)
            case ast.BinOp(left, op, right) if type(op) in SYMBOLS:
                return build.binary(SYMBOLS[type(op)], self.value(left), self.value(right))
            case ast.UnaryOp(op, operand):
                return self.unary(op, self.value(operand))
            case ast.BoolOp(op, items):
                truths = [build.truth(self.value(item)) for item in items]
                return reduce(lambda a, b: build.binary(SYMBOLS[type(op)], a, b), truths)
            case ast.Compare(left, ops, rights) if all(type(op) in SYMBOLS for op in ops):
                sides = [self.value(side) for side in (left, *rights)]
                links = [build.binary(SYMBOLS[type(op)], sides[k], sides[k + 1]) for k, op in enumerate(ops)]
                return reduce(lambda a, b: build.binary("&", a, b), links)
            case ast.IfExp(condition, yes, no):
                return build.select(self.value(condition), self.value(yes), self.value(no))
            case ast.Call(ast.Name("sum"), [ast.GeneratorExp(item, [loop])], []):
                return self.sum(item, loop)
            case ast.Call(ast.Name(name), args, keywords):
                return self.call(name, args, keywords)
        raise TermError(f"`{ast.unparse(node)[:60]}` is not part of the term language")

    def constant(self, node: ast.expr) -> int:
        value = build.term(self.value(node)).value
        if value is None:
            raise TermError(f"`{ast.unparse(node)[:60]}` must be a constant integer")
        return value

    def unary(self, op: ast.unaryop, value: Value) -> Value:
        match op:
            case ast.USub():
                return build.negate(value) if isinstance(value, Term) else -value
            case ast.Invert():
                return build.invert(value)
            case ast.Not():
                return build.binary("==", value, 0)
        return value

    def sum(self, item: ast.expr, loop: ast.comprehension) -> Value:
        match loop:
            case ast.comprehension(ast.Name(name), ast.Call(ast.Name("range"), [stop], []), []) if (
                name not in self.names
            ):
                parts = []
                for turn in range(self.constant(stop)):
                    self.names[name] = turn
                    parts.append(self.value(item))
                self.names.pop(name, None)
                return reduce(lambda a, b: build.binary("+", a, b), parts) if parts else 0
        raise TermError("a sum is written `sum(... for k in range(N))`, with a new name for k")

    def call(self, name: str, args: list[ast.expr], keywords: list[ast.keyword]) -> Term:
        function = build.function(name)
        if function is None:
            raise TermError(f"{name} is not a function of the term language")
        options = {}
        for option in keywords:
            if option.arg != "mode" or not isinstance(option.value, ast.Name) or option.value.id not in MODES:
                raise TermError(f"the only keyword is mode=, with one of {', '.join(MODES)}")
            options["mode"] = option.value.id
        values = [self.value(arg) for arg in args]
        if not build.takes(function, len(values), tuple(options)):
            raise TermError(f"{name} does not take these arguments")
        return function(*values, **options)
