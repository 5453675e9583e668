"""Errors planted in a copy of the header are caught, and the semantics still come out right."""

import random
import re

import pytest

import isamine
from isamine.verify import toolchain

LISTING = re.compile(r"(?<=\\code\{\.operation\}\n)(.*?)/// \\endcode.*?\b(_mm\w+)\(", re.DOTALL)
LOOP = re.compile(r"(FOR i := 0 TO )(\d+)")


def wrong_constant(rng, text):
    """A lane's stride, a mask, a rounding constant or a shift count: each changes the result."""
    found = list(re.finditer(r"(?<=j := i\*)\d+|0xF+|(?<=\+ )1(?=\))|(?<=>> )\d+", text))
    if found:
        match = rng.choice(found)
        return text[: match.start()] + str(int(match[0], 0) + rng.choice([-1, 1])) + text[match.end() :]
    return None


def short_loop(rng, text):
    return LOOP.sub(lambda match: f"{match[1]}{int(match[2]) - 1}", text, 1) if LOOP.search(text) else None


def rare_branch(rng, text):
    """A branch that one 32-bit value of one lane takes. Half of the values have their top bit set."""
    operand = re.search(r"\b(__a|__V|a|V)\[", text)
    if not operand or ("FOR" in text and "ENDFOR" not in text):
        return None
    low, bit = 32 * rng.randrange(4), rng.randrange(32)
    test = f"{operand[1]}[{low + 31}:{low}] == 0x{rng.getrandbits(32):08X}"
    return f"{text}/// IF {test}\n///   result[{bit}] := result[{bit}] XOR 1\n/// FI\n"


@pytest.mark.parametrize("plant", [wrong_constant, short_loop, rare_branch])
def test_a_planted_error_is_contradicted(demo, tmp_path, plant):
    rng, header = random.Random(plant.__name__), (toolchain.headers() / "avx2intrin.h").read_text()
    sound = [m for m in LISTING.finditer(header) if demo[2][m[2]]["manual"] == "confirmed" and "MEM" not in m[1]]
    planted = [(match, text) for match in sound if "Load" not in match[1] and (text := plant(rng, match[1]))]
    planted = sorted(rng.sample(planted, 10)[:3], key=lambda pair: -pair[0].start())
    for match, text in planted:
        header = header[: match.start(1)] + text + header[match.end(1) :]
    (tmp_path / "avx2intrin.h").write_text(header)
    names = [match[2] for match, _ in planted]

    manuals = [tmp_path / "avx2intrin.h"]
    report = isamine.build("x86", tmp_path / "out", skip=["timing", "kernels"], manuals=manuals, only=names)

    assert {each.name: each.manual for each in report.instructions} == dict.fromkeys(names, "contradicted")
    mined, right = isamine.Interpreter(tmp_path / "out"), isamine.Interpreter(demo[0])
    for each in report.instructions:
        operands = [[int(value, 16) for value in each.counterexample.inputs.values()]]
        assert (each.verdict, each.origin) == ("accepted", "repair"), each.name
        assert mined.run(each.name, operands) == right.run(each.name, operands)
