"""With no device, LLVM vouches for a draft only if it makes the same code of the term as of the intrinsic."""

import pytest

from isamine.ir.operands import Operand, Signature
from isamine.ir.parser import parse
from isamine.ir.types import Int
from isamine.knowledge.entries import Declaration, Parameter
from isamine.platforms.cpu.intrinsics.twins import TwinDraft, corroborate
from isamine.verify.toolchain import Compiler

SIGNATURE = Signature((Operand("a", 16384), Operand("b", 16384), Operand("vl", 32, Int(32))), (Operand("r", 16384),))
CLAIMS = {
    "a sum": ("_vel_vaddsl_vvvl", "r.i64[i] = a.i64[i] + b.i64[i]", True),
    "a quotient": ("_vel_vfdivd_vvvl", "r.f64[i] = a.f64[i] / b.f64[i]", True),
    "operands in the wrong order": ("_vel_vsubsl_vvvl", "r.i64[i] = b.i64[i] - a.i64[i]", False),
    "another operator": ("_vel_vor_vvvl", "r.u64[i] = a.u64[i] ^ b.u64[i]", False),
    "another type": ("_vel_vaddsl_vvvl", "r.f64[i] = a.f64[i] + b.f64[i]", False),
    "a shift, which C leaves undefined": ("_vel_vsll_vvvl", "r.u64[i] = a.u64[i] << b.u64[i]", False),
}


@pytest.fixture(scope="module")
def judged():
    parameters = tuple(Parameter(name=name, type=type) for name, type in (("a", "__vr"), ("b", "__vr"), ("vl", "int")))
    drafts = [
        TwinDraft(key, Declaration(name=name, result=parameters[0], parameters=parameters), parse(term, SIGNATURE))
        for key, (name, term, _) in CLAIMS.items()
    ]
    return corroborate(drafts, "#include <stdint.h>\n#include <velintrin.h>", Compiler("ve-linux", ["-mvevpu"]))


@pytest.mark.parametrize("claim", CLAIMS)
def test_only_a_true_claim_is_accepted(judged, claim):
    assert (claim in judged) == CLAIMS[claim][2]


def test_an_operand_that_the_term_ignores_is_a_limit(judged):
    assert any("vl = 256" in limit for limit in judged["a sum"].limits)
