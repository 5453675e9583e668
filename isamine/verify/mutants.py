"""Makes small random changes to semantics, of the kinds that manuals and proposers get wrong."""

from collections.abc import Callable
from dataclasses import replace
from random import Random

from isamine.ir import build, floats, integers
from isamine.ir.operands import READ, View
from isamine.ir.rounding import MODES
from isamine.ir.semantics import Lanes, Semantics
from isamine.ir.terms import CONST, Term, const, literal, make, postorder, substitute
from isamine.ir.types import Int, TermError

_KINDRED = [
    group.split()
    for group in (
        "add sub mul or xor and", "shl shr", "min max", "div mod", "neg not abs", "popcount bit_length", "eq ne lt gt",
        "fadd fsub fmul fdiv", "fneg fabs", "feq fne flt fgt",
    )
]  # fmt: skip
_BOUNDS = {"lt": "le", "le": "lt", "gt": "ge", "ge": "gt", "flt": "fle", "fle": "flt", "fgt": "fge", "fge": "fgt"}

Mutation = Callable[[Term, Lanes, Random], Term | None]
"""From a term of an output to its replacement, or None if the mutation does not apply to it."""


def _operator(term: Term, output: Lanes, rng: Random) -> Term | None:
    others = [name for group in _KINDRED if term.op.name in group for name in group if name != term.op.name]
    if others and rng.random() < 0.8:
        return make(rng.choice(others), term.args, term.attr)
    if len(term.args) >= 2 and term.op is not READ:
        return make(term.op.name, (*term.args[:-2], term.args[-1], term.args[-2]), term.attr)
    return term.args[0] if term.args and term.op is not READ and term.args[0].format is term.format else None


def _constant(term: Term, output: Lanes, rng: Random) -> Term | None:
    if term.op is CONST:
        value = literal(term)
        return const(rng.choice([value + 1, value - 1, value ^ 1 << rng.randrange(term.width)]), term.format)
    if term.op is integers.TABLE:
        table = list(term.detail(tuple))
        table[rng.randrange(len(table))] += rng.choice([-1, 1])
        return integers.TABLE(*term.args, attr=tuple(table))
    return None


def _signedness(term: Term, output: Lanes, rng: Random) -> Term | None:
    if term.op is READ and isinstance(type := term.detail(View).type, Int):
        return READ(*term.args, attr=term.detail(View)._replace(type=Int(type.bits, not type.signed)))
    if term.op in (integers.WRAP, integers.SATURATE):
        return term.op(*term.args, attr=Int(term.detail(Int).bits, not term.detail(Int).signed))
    return None


def _bound(term: Term, output: Lanes, rng: Random) -> Term | None:
    if term.op.name in _BOUNDS:
        return make(_BOUNDS[term.op.name], term.args)
    if term.op is integers.SATURATE:
        return rng.choice([integers.MIN(term, const(term.high - 1)), integers.MAX(term, const(term.low + 1))])
    if term.op is READ and isinstance(type := term.detail(View).type, Int) and type.bits > 1:
        return build.cast(Int(rng.choice([type.bits - 1, type.bits // 2]), type.signed), term)
    return None


def _lane_map(term: Term, output: Lanes, rng: Random) -> Term | None:
    if term.op is not READ:
        return None
    moved = build.binary(rng.choice("+-^"), term.args[0], 1 << rng.randrange(3))
    everywhere = rng.random() < 0.5
    return READ(moved if everywhere else build.select(_in_one_lane(output, rng), moved, term.args[0]), attr=term.attr)


def _rounding(term: Term, output: Lanes, rng: Random) -> Term | None:
    mode = floats.mode_of(term)
    if term.op is floats.FMA and rng.random() < 0.5:
        return floats.FADD(floats.FMUL(*term.args[:2], attr=mode), term.args[2], attr=mode)
    if mode is None:
        return None
    other = rng.choice([each for each in MODES if each != mode])
    return make(term.op.name, term.args, (term.attr[0], other) if isinstance(term.attr, tuple) else other)


def _rare_branch(term: Term, output: Lanes, rng: Random) -> Term | None:
    """One bit of the result flips for one value of one read, in one lane or in all."""
    reads = [each for each in postorder([output.body]) if each.op is READ]
    if term is not output.body or not reads:
        return None
    read = rng.choice(reads)
    size, lane = read.detail(View).type.bits, Int(output.type.bits)
    rare = build.binary("==", build.reinterpret(Int(size), read), rng.getrandbits(size))
    rare = build.binary("&", rare, _in_one_lane(output, rng)) if rng.random() < 0.5 else rare
    flipped = build.binary("^", build.reinterpret(lane, term), 1 << rng.randrange(lane.bits))
    return build.select(rare, build.reinterpret(output.type, flipped), term)


def _in_one_lane(output: Lanes, rng: Random) -> Term:
    return build.binary("==", output.index, rng.randrange(output.count))


MUTATIONS: dict[str, Mutation] = {
    "operator": _operator,
    "constant": _constant,
    "signedness": _signedness,
    "bound": _bound,
    "lane map": _lane_map,
    "rounding": _rounding,
    "rare branch": _rare_branch,
}


def mutant(semantics: Semantics, rng: Random) -> tuple[str, Semantics] | None:
    """A kind of mutation, each that applies being as likely as another, and the semantics after one of that kind."""
    output = rng.choice(semantics.outputs)
    terms = postorder([output.body])
    for kind in rng.sample(list(MUTATIONS), len(MUTATIONS)):
        for term in rng.sample(terms, len(terms)):
            try:
                replacement = MUTATIONS[kind](term, output, rng)
                changed = replacement and replace(output, body=substitute(output.body, {term: replacement}))
            except TermError:
                continue
            if changed and changed != output:
                return kind, replace(semantics, outputs=tuple(changed if o is output else o for o in semantics.outputs))
    return None
