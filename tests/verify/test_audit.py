"""The audit finds no survivor in the real verifier, and finds them in a weakened one."""

import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from isamine.ir.operands import Operand, Signature
from isamine.ir.parser import parse
from isamine.knowledge.documents import Source
from isamine.knowledge.entries import Entry
from isamine.progress import silent
from isamine.verify import branch_coverage, exhaustive, inputs, mutants, plans, trial
from isamine.verify.audit import Oracle, _fate, audit
from isamine.verify.instructions import Instruction

PAIR = Signature((Operand("a", 128), Operand("b", 128)), (Operand("r", 128),))


def test_no_mutant_of_the_demo_survives_and_the_report_says_so(demo, command, tmp_path):
    out = shutil.copytree(demo[0], tmp_path / "out")
    done = command("audit", out, "--mutants", 400, "--seed", 5)
    assert done.stdout.startswith("0 of 4"), done.stdout + done.stderr
    counts = json.loads((out / "report.json").read_text())["audit"]["counts"]
    assert counts.keys() == set(mutants.KINDS) - {"rounding"}


ARITHMETIC = {"sum": ("r.u32[i] = a.u32[i] * b.u32[i] + 1", PAIR), "real": ("r.f32[i] = a.f32[i] + b.f32[i]", PAIR)}


def survivors():
    return {each.kind for each in audit(ARITHMETIC, 60, 0, silent).open if each.fate == "survived"}


def test_without_the_solvers_inputs_rare_branches_survive(monkeypatch):
    assert not survivors()
    monkeypatch.setattr(plans.TestPlan, "solved", lambda plan, *_: plan.none)
    monkeypatch.setattr(trial, "deciding_inputs", lambda semantics, rng: inputs.generate(PAIR, 4096, rng))
    assert survivors() == {"rare branch"}


def test_without_directed_tests_the_corners_of_a_device_survive(monkeypatch):
    monkeypatch.setattr(plans.TestPlan, "directed", lambda plan: plan.none)
    assert survivors() >= {"edge pair", "equal lanes"}


@pytest.mark.parametrize(
    ("proposed", "fate"),
    [("b.f32[i] + a.f32[i]", "disclosed"), ("b.f32[i] + a.f32[i] if a.u32[i] != 0x1234567 else 2.0", "survived")],
)
def test_a_limit_about_nans_excuses_no_other_difference(proposed, fate):
    device, proposal = (parse(f"r.f32[i] = {term}", PAIR) for term in ("a.f32[i] + b.f32[i]", proposed))
    lenient = SimpleNamespace(judge=lambda _: trial.Judgement("accepted", limits=(trial.OTHER_NANS,)))
    assert _fate(lenient, device, proposal) == fate


def test_every_term_gets_a_mutant_however_few_are_wanted():
    terms = {str(k): (f"r.u8[i] = a.u8[i] + {k}", PAIR) for k in range(1, 7)}
    assert audit(terms, 2, 0, silent).wrong == 6


LEAST = "t = min(min(a.f32[0], a.f32[1]), min(a.f32[2], a.f32[3]))\nr.f32[i] = t if t {} b.f32[0] else b.f32[0]"


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("r.u128[i] = u128(~a) == 0", "r.u128[i] = u128(~a) & ~(1 << 20) == 0"),
        (LEAST.format("<"), LEAST.format("<=")),
    ],
)
def test_one_bit_of_a_whole_register_and_a_tie_of_zeros_are_tested(right, wrong):
    instruction = Instruction("toy", Entry(names=("toy",), source=Source("")), PAIR)
    verifier = trial.Trial(instruction, Oracle(parse(right, PAIR)), 0)
    assert verifier.judge(parse(wrong, PAIR)).verdict == "rejected"


def test_a_condition_that_the_solver_has_no_time_for_is_never_accepted(monkeypatch):
    term = parse("r.u32[i] = 0 if a.u32[i] * 3 == b.u32[i] + 0x1234567 else 1", PAIR)
    verifier = trial.Trial(Instruction("toy", Entry(names=("toy",), source=Source("")), PAIR), Oracle(term), 0)
    monkeypatch.setattr(branch_coverage, "MAX_SECONDS", -1)
    monkeypatch.setattr(trial, "deciding_inputs", lambda semantics, rng: inputs.uniform(PAIR, 64, rng))
    assert verifier.judge(term).verdict == "inconclusive"


def test_a_lane_of_sixteen_input_bits_meets_every_value():
    rows = exhaustive.sweep(parse("r.u8[i] = a.u8[i] * b.u8[15 - i]", PAIR))
    assert len(np.unique(rows[:, :16].astype(int) << 8 | rows[:, :15:-1])) == 1 << 16
    assert len(rows) == 4096


@pytest.mark.parametrize("term", ["r.u16[i] = a.u16[i] + b.u1[i]", "r.u8[i] = a.u8[b.u4[i]]"])
def test_a_wider_or_data_dependent_lane_is_not_called_exhausted(term):
    assert exhaustive.sweep(parse(term, PAIR)) is None
