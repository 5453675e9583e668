"""The `llm` proposer: asks a language model for a lane's expression, and completes its answer as a sketch."""

import ast
import re
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path

from isamine.errors import IsamineError
from isamine.ir import build
from isamine.ir.operands import Operand
from isamine.ir.parser import parse, tree
from isamine.ir.rolling import among, roll
from isamine.ir.simplify import tidy
from isamine.ir.terms import INDEX, Term
from isamine.ir.types import Float, Int, TermError
from isamine.knowledge.results import Attempt, Origin
from isamine.synthesis.case import Case, Plan, Proposal
from isamine.synthesis.library import Library
from isamine.synthesis.model import LanguageModel, Message, Question
from isamine.synthesis.sketch import completions, renamed
from isamine.synthesis.wiring import Leaf, Shape

PROMPT = Path(__file__).with_name("prompt.toml").read_text(encoding="utf-8")
HUMAN_LINES = sum(bool(line.strip()) and not line.startswith("#") for line in PROMPT.splitlines())
_LONGEST = 420
"""Characters of an entry's description that the model reads."""

_GRAMMAR = r"""
start: choice
choice: logic (" if " logic " else " choice)?
logic: unary (OPERATOR unary)*
unary: /-|~|not /? (NAME | NUMBER | "(" choice ")" | call)
call: ONE "(" choice ")" | TWO "(" choice ", " choice ")" | "fma(" choice ", " choice ", " choice ")"
OPERATOR: / (\+|-|\*|\/|\/\/|%|&|\||\^|<<|>>|<|<=|>|>=|==|!=|and|or) /
NUMBER: /0|[1-9][0-9]{0,9}|0x[0-9a-fA-F]{1,16}/
ONE: /abs|sat|sqrt|round|floor|ceil|trunc|isnan|float|int|popcount/
TWO: /min|max/
"""


class Llm:
    origin: Origin = "llm"

    def __init__(self, model: LanguageModel) -> None:
        self.model = model
        self.asked = 0
        self.failure: IsamineError | None = None
        """Why the model is no longer asked."""

    def plan(self, cases: Sequence[Case], library: Library) -> list[Plan | None]:
        shapes = {case.name: shape for case in cases if (shape := _shape(case)) and _variables(shape)}
        questions = [_question(case, shapes[case.name], library) for case in cases if case.name in shapes]
        answers: dict[str, str] = {}
        try:
            if questions and not self.failure:
                answers = dict(zip(shapes, self.model.answer(questions), strict=True))
        except IsamineError as error:
            self.failure = error
        self.asked += len(answers)
        return [
            partial(propose, shape=shapes[c.name], answer=answers[c.name]) if c.name in answers else None for c in cases
        ]


def _shape(case: Case) -> Shape | None:
    """The lanes that the device showed or, with no device, those that the types and the name suggest."""
    if len(case.signature.outputs) != 1:
        return None
    output = case.signature.outputs[0]
    if case.trial:
        return next(iter(case.wiring.shapes[output.name]), None) if case.wiring else None
    named = [int(number) for number in re.findall(r"\d+", case.name) if number in ("8", "16", "32", "64")]
    width = output.element.bits if output.element else named[-1] if named else 8

    def leaf(operand: Operand, lane: int) -> Leaf:
        bits = operand.element.bits if operand.element else min(width, operand.bits)
        return Leaf(operand, lane * bits % operand.bits, bits)

    lanes = {lane: tuple(leaf(each, lane) for each in case.signature.inputs) for lane in range(output.bits // width)}
    return Shape(output, width, lanes, {})


def _variables(shape: Shape) -> dict[str, Leaf]:
    """A name for each leaf of a lane, if every lane has leaves of the same widths."""
    layouts = {tuple((leaf.bits, leaf.format) for leaf in leaves) for leaves in shape.leaves.values()}
    if len(layouts) != 1:
        return {}
    leaves = next(iter(shape.leaves.values()))
    owners = [leaf.operand.name for leaf in leaves]
    return {
        name if owners.count(name) == 1 else f"{name}{owners[:k].count(name)}": leaves[k]
        for k, name in enumerate(owners)
    }


def _asking(operands: str, description: str) -> Message:
    return {"role": "user", "content": f"Operands: {operands}\n{description}"}


def _question(case: Case, shape: Shape, library: Library) -> Question:
    prompt, variables = tomllib.loads(PROMPT), _variables(shape)
    messages: list[Message] = [{"role": "system", "content": prompt["instructions"]}]
    for operands, description, answer in prompt["examples"]:
        messages += [_asking(operands, description), {"role": "assistant", "content": answer}]
    kinds: dict[str, list[str]] = {}
    for name, leaf in variables.items():
        kinds.setdefault(f"{leaf.bits}-bit {'floats' if leaf.format else 'integers'}", []).append(name)
    # The registers' sizes say nothing about one lane, and cost the model time.
    text = re.sub(
        r"\b_+(?=\w)|\b(128|256|512)-bit | of \[\d+ x \w+\]", "", " ".join(case.instruction.entry.description.split())
    )
    messages.append(_asking("; ".join(f"{', '.join(names)}: {kind}" for kind, names in kinds.items()), text[:_LONGEST]))
    for sketch, attempt in zip(case.sketches, [each for each in case.attempts if each.origin == "llm"], strict=False):
        messages += [{"role": "assistant", "content": sketch}, {"role": "user", "content": _objection(attempt, shape)}]
    return Question(tuple(messages), f"{_GRAMMAR}NAME: /{'|'.join(variables)}/\n")


def _objection(attempt: Attempt, shape: Shape) -> str:
    """A rejection, told as the values of the first lane that the device disagrees on."""
    if example := attempt.counterexample:
        result = Int(shape.width, signed=True)
        for lane, leaves in shape.leaves.items():
            device, claimed = (
                result.wrap(int(side[shape.output.name], 16) >> lane * shape.width)
                for side in (example.device, example.claimed)
            )
            if device != claimed:
                values = [
                    Int(leaf.bits, True).wrap(int(example.inputs[leaf.operand.name], 16) >> leaf.low) for leaf in leaves
                ]
                given = ", ".join(f"{name} = {value}" for name, value in zip(_variables(shape), values, strict=True))
                return f"Wrong: with {given} the result is {device}, not {claimed}. Try again."
    return "Wrong. Try again."


def propose(case: Case, shape: Shape, answer: str) -> Iterator[Proposal]:
    case.sketches.append(answer)
    note = f"The model said `{answer[:200]}`."
    texts = list(_texts(case, shape, answer))
    if case.trial:
        fitting = completions(texts, case.trial)
        while found := list(islice(fitting, 2)):
            yield from (Proposal(each, note, alternatives=tuple(found[k + 1 :])) for k, each in enumerate(found))
    for text in texts:  # As it stands, so that its counterexample is on record for the next question.
        with suppress(TermError):
            yield Proposal(parse(text, case.signature), note)
            return


def _texts(case: Case, shape: Shape, answer: str) -> Iterator[str]:
    """An answer as the text form, with the device's index maps in the place of its names."""
    try:
        statements = tree(answer).body
    except TermError:
        return
    if len(statements) != 1 or not isinstance(statements[0], ast.Expr):
        yield answer  # A model with no grammar to hold it may write the text form whole.
        return
    signed = "unsigned" not in case.instruction.entry.description.lower()
    whole, count = Int(shape.width, signed), shape.output.bits // shape.width
    for type in dict.fromkeys([shape.type if isinstance(shape.type, Float) else whole, whole]):
        for floats in (True, False):
            names = {"sat": f"sat_{whole}", "int": str(whole), "float": str(shape.type)}
            for position, (name, leaf) in enumerate(_variables(shape).items()):
                kind = (floats and leaf.format) or Int(leaf.bits, signed and leaf.operand.values is None)
                reads = {lane: leaves[position].read(kind) for lane, leaves in shape.leaves.items()}
                names[name] = _rolled(reads, count)
            body = renamed(answer, names)
            if shape.moved:
                moves = {
                    lane: leaf.read(type) if leaf else build.reinterpret(type, 0) for lane, leaf in shape.moved.items()
                }
                computed = among(INDEX(attr=count), frozenset(shape.leaves), frozenset(moves))
                body = f"({body}) if {computed!r} else {_rolled(moves, count)}"
            yield f"{shape.output.name}.{type}[i] = {body}"


def _rolled(terms: dict[int, Term], count: int) -> str:
    return f"({tidy(roll(terms, count))!r})"
