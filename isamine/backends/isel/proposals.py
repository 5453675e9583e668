"""Asks the language model for an expansion where no legalization rule gives one, and judges it as a rule."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

from isamine.backends.isel import proofs
from isamine.backends.isel.legalization import LegalizationRule
from isamine.backends.isel.patterns import Pattern, Proof
from isamine.backends.isel.selection import Options, general
from isamine.ir import graph
from isamine.ir.expr import postorder
from isamine.ir.graph import COMPARISONS, Node, operations
from isamine.ir.meanings import MEANINGS
from isamine.ir.types import TermError
from isamine.synthesis.language_model import Question, message
from isamine.synthesis.llm_proposer import Llm, code

MAX_QUESTIONS = 12
MAX_STEPS = 100
EFFORT = 3_000_000
_TASK = """You write an operation of MLIR's arith or math dialect in terms of the few that a processor has.
Answer with one expression of calls, exact for all inputs. Arguments are named a, b and d, and a condition c.
Numbers are allowed as arguments. An operation that changes the type takes the new type last, as in trunci(a, i8).
A comparison gives a condition for select(c, a, b). bits(a) gives a float's bits, and real(a, f32) takes them back."""
_LINES = " Lines such as `t = addi(a, b)` may come before the expression."
_EXAMPLES = (
    ("subi(a, b) at i32", "addi, muli", "addi(a, muli(b, -1))"),
    ("maxui(a, b) at i8", "addi, minui, subi", "subi(addi(a, b), minui(a, b))"),
)


def judge(rule: LegalizationRule) -> Proof | None:
    """None for text that is no rule, or a false one."""
    with suppress(ValueError, LookupError, ArithmeticError, TypeError, AssertionError, RecursionError, TermError):
        if not rule.has_loops and _is_well_formed(*rule.sides):
            return proofs.judge(rule, EFFORT)
    return None


def _is_well_formed(operation: Node, expansion: Node) -> bool:
    steps = postorder([expansion])
    return (
        all(node.key in operations() for node in (operation, *steps) if node.computes)
        and len({arg for arg in operation.args if arg.op == "variable"}) == len(operation.args) > 0
        and all(node in operation.args for node in steps if node.op == "variable")
        and all(node.bits == node.args[0].bits for node in steps if node.op == "bitcast")
        and all(node.computes or node.op in ("variable", "const", "bitcast") for node in steps)
        and expansion.type == operation.type
        and len(steps) <= MAX_STEPS
    )


def asked(llm: Llm, missing: Sequence[str], patterns: Sequence[Pattern]) -> Iterator[LegalizationRule]:
    """True rules for some of the missing operations, which need only operations that have patterns."""
    have = {pattern.operation for pattern in patterns if Options().admit(pattern) and not pattern.orders}
    # One of each kind first, since the rules may carry it to the other types.
    firsts = {graph.of_key(key).op: key for key in reversed(missing)}
    for key in list(dict.fromkeys([*reversed(firsts.values()), *missing]))[:MAX_QUESTIONS]:
        if llm.is_stopped:
            return
        node = operations()[key]
        question = _question(node, have, llm.whole)
        if (answer := next(iter(llm.said([question])), None)) is None:
            return
        llm.spent += question.tokens + len(answer) // 4
        *steps, last = [line.strip() for line in code(answer).splitlines() if line.strip()] or [""]
        text = "\n".join([*steps, f"{_call(node)} = {last.rpartition('=')[2].strip()}"])
        for wide in (False, True):
            rule = LegalizationRule(text, node.args[-1].type, "", wide, "proposed")
            if judge(rule) and all(need in have or general(need) in have for need in rule.needs):
                yield rule
                break


def _call(node: Node) -> str:
    """An operation on its variables, as rules write it."""
    names = "cab" if node.op == "select" else "abd"[: len(node.args)]
    changes = node.type != node.args[-1].type and node.op not in COMPARISONS
    return f"{node.op}({', '.join([*names, *[node.type] * changes])})"


def _question(node: Node, have: Collection[str], fluent: bool) -> Question:
    type = node.args[-1].type
    near = {type, node.type, graph.integer(type), graph.integer(node.type)}
    offered = [operations()[key] for key in sorted(have)]
    offered = [node for node in offered if {node.type, node.args[-1].type} <= near | {"i1"} and not node.counted]
    offered = [node for node in offered if node.args[-1].type != "i1" and (fluent or node.args[-1].type == type)]
    listed = dict.fromkeys(f"{_call(node)} at {node.args[-1].type}" if fluent else node.op for node in offered)
    messages = [message("system", _TASK + _LINES * fluent)]
    for wanted, given, answer in _EXAMPLES:
        messages += [message("user", f"Write {wanted} with: {given}"), message("assistant", answer)]
    task = f"Write {_call(node)} at {type} with: {', '.join(listed)}"
    meaning = MEANINGS[node.op].partition(";")[0] if len(MEANINGS[node.op]) < 200 else f"what arith.{node.op} does"
    messages.append(message("user", f"{task}\nIt means: {meaning}" if fluent else task))
    plain = [node for node in offered if _call(node)[-2] in "abd"]
    calls = {f'"{node.op}(" ' + ' ", " '.join("e" * len(node.args)) + ' ")"' for node in plain}
    leaves = [f'"{name}"' for name in "abd"[: len(node.args)]]
    rules = " | ".join([*sorted(calls), *leaves, "/-?[0-9]{1,3}/"])
    return Question(tuple(messages), "" if fluent else f"start: e\ne: {rules}\n")
