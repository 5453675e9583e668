"""Each proposer finds a hidden term from the answers of a device that evaluates it."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from isamine.errors import IsamineError
from isamine.ir import types
from isamine.ir.evaluate import evaluate
from isamine.ir.operands import Operand, Signature
from isamine.ir.parser import parse
from isamine.knowledge.documents import Source
from isamine.knowledge.entries import Chapter, Entry, Passage
from isamine.progress import silent
from isamine.synthesis import llm_proposer, verdicts
from isamine.synthesis import strategy as schedule
from isamine.synthesis.candidates import marks
from isamine.synthesis.rounds import Rounds
from isamine.synthesis.strategy import Effort, Strategy
from isamine.verify import inputs
from isamine.verify.instructions import Framed, Instruction, Obstacle

HERE = Source(file="manual", line=1)


@dataclass
class Evaluator:
    truths: dict
    name = "an evaluator of terms"
    evidence = "simulator"
    absence = None
    flags = ()

    def run(self, instruction, rows):
        return evaluate(self.truths[instruction.name], rows)


def operand(text):
    """From `name:bits`, `name:bits:element` or `name:bits:#count`."""
    name, bits, *rest = text.split(":")
    if rest and rest[0].startswith("#"):
        return Operand(name, int(bits), values=tuple(range(int(rest[0][1:]))))
    return Operand(name, int(bits), types.named(rest[0]) if rest else None)


def hidden(name, operands, term, description="", code=None, kind=Instruction, **fields):
    *reads, result = map(operand, operands.split())
    signature = Signature(tuple(reads), (result,))
    pseudocode = Passage(text=code, source=HERE) if code else None
    entry = Entry(names=(name,), source=HERE, description=description, pseudocode=pseudocode, chapters=(HERE,))
    return kind(name, entry, signature, **fields), parse(term, signature)


def settle(folder, pairs, model="none", chapters=(), **effort):
    """The records and the schedule, after checking every accepted term against its truth on fresh inputs."""
    truths = {each.name: truth for each, truth in pairs}
    rounds = Rounds({name: np.ones(4, np.float32) / 2 for name in truths}, silent)
    rounds.open([each for each, _ in pairs], Evaluator(truths), 0)
    schedule = Strategy({}, model, Effort(**effort))
    schedule.converge(rounds, chapters)
    for case in rounds.cases.values():
        if case.chosen and case.trial:
            rows = inputs.generate(case.signature, 600, inputs.generator("test"), [types.F32, types.Int(16)])
            assert (evaluate(case.chosen.semantics, rows) == evaluate(truths[case.name], rows)).all(), case.name
    return {name: verdicts.result(case) for name, case in rounds.cases.items()}, schedule


TWO, THREE = "a:128 b:128 r:128", "a:128 b:128 c:128 r:128"
ORDERED = "".join(f" + a.f32[{k}]" for k in range(4))
SHAPES = {
    "a comparison's mask": (TWO, "r.i8[i] = -(a.i8[i] < b.i8[i])"),
    "a float comparison's exact mask": ("a:128:f32 b:128:f32 r:128:f32", "r.i32[i] = -(a.f32[i] < b.f32[i])"),
    "a rounded fixed-point accumulation": (THREE, "r.i16[i] = sat_i16(a.i16[i] + (b.i16[i] * c.i16[i] + 16384 >> 15))"),
    "a narrowing shift": ("a:128 n:8:#9 r:64", "r.u8[i] = sat_u8((a.i16[i] * 2 >> n) + 1 >> 1)"),
    "a dot product": (THREE, "r.i32[i] = a.i32[i] + sum(b.u8[4 * i + k] * c.i8[4 * i + k] for k in range(4))"),
    "a lane that an immediate selects": ("a:64 v:128 n:8:#8 r:128", "r.i32[i] = a.i16[i] * v.i16[n]"),
    "a reduction": ("a:64:i16 r:16:i16", "r.i16[i] = max(a.i16[0], a.i16[1], a.i16[2], a.i16[3])"),
    "a test of all lanes": ("a:128 b:128 r:32:i32", "r.i32[i] = a & b == 0"),
    "lanes that alternate": (TWO, "r.i32[i] = a.i32[i] + b.i32[i] if i % 2 else a.i32[i] - b.i32[i]"),
    "floats that no type reveals": (TWO, "r.f32[i] = a.f32[i] / b.f32[i]"),
    "a wide product": ("a:128 b:128 r:128", "r.u64[i] = a.u64[i] * b.u64[i] >> 64"),
    "a shuffle by data": ("a:64 b:64 r:64", "r.u8[i] = 0 if b.i8[i] < 0 else a.u8[b.u8[i] % 8]"),
    "a permutation within blocks": ("a:256 b:256 r:256", "r.u32[i] = a.u32[b.u32[i] % 4 + i // 4 * 4]"),
    "an insertion from a lane": ("a:64 m:8:#4 b:64 n:8:#4 r:64", "r.u16[i] = b.u16[n] if i == m else a.u16[i]"),
    "a sum of whole registers": (THREE, "r.u128[i] = a + b + (c & 1)"),
    "a carry-less product": (TWO, "r.u8[i] = " + " ^ ".join(f"a.u8[i] * (b.u8[i] & {1 << k})" for k in range(8))),
    "floats that are flushed": ("a:64:f32 b:64:f32 r:64:f32", "r.f32[i] = flush(flush(a.f32[i]) * flush(b.f32[i]))"),
    "a sum of floats in order": ("a:128:f32 s:32:f32 r:32:f32", "r.f32[i] = s.f32[0]" + ORDERED),
    "a shuffle that counts from the left": ("a:64 b:64 r:64", "r.u8[i] = a.u8[7 - b.u8[i] % 8]"),
    "a mask with a bit for each byte": ("p:16 a:128 b:128 r:128", "r.u32[i] = a.u32[i] if p.u1[4 * i] else b.u32[i]"),
    "a wide register": ("a:1024 s:32 r:1024", "r.i16[i] = a.i16[i] * s.i8[i % 4]"),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_search_finds(shape, tmp_path):
    records, _ = settle(tmp_path, [hidden("op", *SHAPES[shape])])
    assert (records["op"].verdict, records["op"].origin) == ("accepted", "search")


def test_a_carry_gets_a_lane_as_wide_as_its_operands(tmp_path):
    records, _ = settle(tmp_path, [hidden("op", TWO, "r.u32[i] = a.u32[i] + b.u32[i] >> 32")])
    assert records["op"].term == "r.u32[i] = (a.u32[i] + b.u32[i]) >> 32"


def test_a_value_and_its_complement_are_told_apart():
    table = np.array([[0, 5], [-1, 5], [0, -6]])
    assert len(set(marks(table).tolist())) == 3


def test_analogy_retypes_a_sibling(tmp_path):
    family = [
        hidden(f"halve_s{n}", f"a:128:i{n} b:128:i{n} r:128:i{n}", f"r.i{n}[i] = a.i{n}[i] + b.i{n}[i] >> 1")
        for n in (8, 32)
    ]
    records, _ = settle(tmp_path, family)
    assert [each.origin for each in records.values()] == ["search", "analogy"]


def test_a_reduction_is_not_retyped_to_lanes_that_are_not_there(tmp_path):
    def total(n):
        return f"r.u{n}[i] = sum(a.u{n}[k] for k in range({128 // n}))"

    records, _ = settle(tmp_path, [hidden(f"sum_u{n}", f"a:128:u{n} r:{n}:u{n}", total(n)) for n in (16, 64)])
    assert records["sum_u64"].term == "r.u64[i] = a.u64[0] + a.u64[1]"


MASKED = {"kind": Framed, "rest": {"count": 4, "on": 15}, "active": "i < count and on.u1[i]"}
STATE = "r:128 a:128 b:128 on:4 count:8:#5 r:128"


def test_the_device_chooses_the_frame_around_a_lane(tmp_path):
    truth = "r.i32[i] = sat_i32(a.i32[i] - b.i32[i]) if i < count and on.u1[i] else 0 if i < count else r.i32[i]"
    frames = ("body if active else old", "body if active else 0 if i < count else old")
    records, _ = settle(tmp_path, [hidden("op", STATE, truth, frames=frames, **MASKED)])
    assert records["op"].verdict == "accepted"


def test_a_reduction_leaves_out_idle_lanes(tmp_path):
    total = "b.u32[0] + sum(a.u32[k] if k < count and on.u1[k] else 0 for k in range(4))"
    pair = hidden(
        "op", STATE, f"r.u32[i] = {total} if i == 0 else r.u32[i]", frames=("body if i == 0 else old",), **MASKED
    )
    assert settle(tmp_path, [pair])[0]["op"].verdict == "accepted"


def test_a_bitwise_reduction_gets_the_lanes_that_its_mask_has(tmp_path):
    lanes = "".join(f" | (a.u16[{k}] if {k} < count and on.u1[{k}] else 0)" for k in range(4))
    truth = f"r.u16[i] = b.u16[0]{lanes} if i == 0 else r.u16[i]"
    pair = hidden("op", STATE.replace("128", "64"), truth, frames=("body if i == 0 else old",), **MASKED)
    assert settle(tmp_path, [pair])[0]["op"].verdict == "accepted"


def test_a_scan_of_a_mask_leaves_out_idle_lanes(tmp_path):
    earlier = "sum(a.u1[k] if k < i and on.u1[k] else 0 for k in range(4))"
    truth = f"r.u32[i] = {earlier} if i < count and on.u1[i] else r.u32[i]"
    pair = hidden("op", STATE, truth, frames=("body if active else old",), **MASKED)
    assert settle(tmp_path, [pair])[0]["op"].verdict == "accepted"


def test_a_frame_may_spare_the_lanes_that_a_term_keeps(tmp_path):
    truth = "r.u32[i] = r.u32[i] if i == 0 else a.u32[i - 1] if i < count and on.u1[i] else -1"
    pair = hidden("op", STATE, truth, frames=("body if active or kept else ones",), **MASKED)
    assert settle(tmp_path, [pair])[0]["op"].verdict == "accepted"


def test_state_that_no_frame_explains_gets_nothing_accepted(tmp_path):
    truth = "r.i32[i] = a.i32[i] + b.i32[i] if i < count and on.u1[i] else 7"
    records, _ = settle(tmp_path, [hidden("op", STATE, truth, frames=("body if active else old",), **MASKED)])
    assert records["op"].verdict == "rejected"


def test_a_formula_is_confirmed_only_as_it_stands(tmp_path):
    truth = "r.i16[i] = a.i16[i] - b.i16[i]"
    pairs = [
        hidden(name, TWO, truth, code=f"r[i] = a[i] {sign} b[i]") for name, sign in (("right", "-"), ("wrong", "+"))
    ]
    records, _ = settle(tmp_path, pairs)
    assert (records["right"].origin, records["right"].manual) == ("manual", "confirmed")
    assert records["wrong"].manual != "confirmed"


def test_with_no_device_a_formula_is_an_untested_draft(tmp_path):
    pair = hidden(
        "op",
        "a:128:i32 m:4:u1 n:32 r:128:i32",
        "r.i32[i] = 0",
        code="r[:] = m[:] ? a[:] + 1 : 0",
        obstacle=Obstacle("untested", "No device."),
    )
    record = settle(tmp_path, [pair])[0]["op"]
    assert (record.verdict, record.evidence, record.manual) == ("untested", "none", "unchecked")
    assert record.term == "r.i32[i] = a.i32[i] + 1 if m.u1[i] else 0"
    assert "does not read n" in record.remarks[0]


class Scripted:
    """Gives its answers in turn, and then fails."""

    name = "a script"

    def __init__(self, *answers, fluent=False):
        self.answers, self.fluent, self.questions = list(answers), fluent, []

    def answer(self, questions):
        self.questions += questions
        if len(self.answers) < len(questions):
            raise IsamineError("The script has ended.")
        return [self.answers.pop(0) for _ in questions]


ODD = hidden("odd", TWO, "r.u16[i] = (a.u16[i] ^ b.u16[i]) * 37 + 11", "Scrambles a and b.")
PLAIN = hidden("plain", TWO, "r.u16[i] = a.u16[i] + b.u16[i]", "Adds a and b.")


def test_a_near_answer_is_completed(tmp_path):
    records, schedule = settle(tmp_path, [ODD], Scripted("(a ^ b) * 36 + 11"))
    assert (records["odd"].verdict, records["odd"].origin) == ("accepted", "llm")
    assert schedule.human_tokens("any") > 0


def test_an_answer_serves_where_the_types_misstate_the_lanes(tmp_path):
    pair = hidden("op", "a:128:i32 b:128:i32 r:128:i32", "r.i16[i] = sat_i16(a.i16[i] - b.i16[i])", "Subtracts.")
    assert settle(tmp_path, [pair], Scripted("sat(a - b)"), without=["search"])[0]["op"].verdict == "accepted"


def test_search_builds_on_the_parts_of_a_wrong_answer(tmp_path):
    pair = hidden("op", TWO, "r.u16[i] = abs(a.i16[i] * 37 - b.u16[i] * 11) >> 1", "Mixes a and b.")
    assert settle(tmp_path, [pair])[0]["op"].verdict == "unproposed"
    record = settle(tmp_path, [pair], Scripted("abs(b * 37 - a * 11) + b", "0", "0"))[0]["op"]
    assert (record.verdict, record.origin) == ("accepted", "search")


def test_a_malformed_answer_is_counted_and_quoted(tmp_path):
    records, schedule = settle(tmp_path, [ODD], Scripted(*["I cannot say"] * 5, fluent=True), without=["search"])
    assert "`I cannot say`" in records["odd"].remarks[0]
    assert "not a term for 1 of the open instructions" in schedule.notices[0]


def test_a_local_model_stops_when_its_own_time_is_spent(tmp_path, monkeypatch):
    monkeypatch.setattr(llm_proposer, "LOCAL_MINUTES", 1e-12)
    model = Scripted("a", "a", "a")
    records, schedule = settle(tmp_path, [ODD], model)
    assert len(model.questions) == 1
    assert "its time was spent" in records["odd"].remarks[-1]
    assert schedule.late


def test_a_local_model_is_given_up_on_unless_it_has_a_budget(tmp_path, monkeypatch):
    monkeypatch.setattr(llm_proposer, "LOCAL_PATIENCE", 1)
    model = Scripted("a", "(a ^ b) * 37 + 11")
    records, schedule = settle(tmp_path, [ODD], model)
    assert (len(model.questions), schedule.late) == (1, False)
    assert "none of its last 1 answers was accepted" in records["odd"].remarks[-1]
    assert settle(tmp_path, [ODD], Scripted("a", "(a ^ b) * 37 + 11"), tokens=9999)[0]["odd"].verdict == "accepted"


def test_no_model_is_asked_what_search_finds(tmp_path):
    model = Scripted(fluent=True)
    assert settle(tmp_path, [PLAIN], model)[0]["plain"].origin == "search"
    assert not model.questions


def test_the_default_clock_stops_guesses_but_not_the_manual(tmp_path, monkeypatch):
    monkeypatch.setattr(schedule, "DEFAULT_MINUTES", 0)
    stated = hidden("stated", TWO, "r.i16[i] = a.i16[i] - b.i16[i]", code="r[i] = a[i] - b[i]")
    records, _ = settle(tmp_path, [stated, PLAIN], Scripted())
    assert (records["stated"].verdict, records["plain"].verdict) == ("accepted", "unproposed")
    assert settle(tmp_path, [PLAIN])[0]["plain"].verdict == "accepted"


def test_a_strong_model_is_shown_chapters_examples_and_its_counterexample(tmp_path):
    model = Scripted(
        "r.u16[i] = 0", "Sure:\n```python\nt = a.u16[i] ^ b.u16[i]\nr.u16[i] = t * 37 + 11\n```", fluent=True
    )
    chapter = Chapter(title="Lanes", text="All lanes are halfwords.", source=HERE)
    records, _ = settle(tmp_path, [ODD], model, [chapter], without=["search"])
    first, second = (" ".join(message["content"] for message in each.messages) for each in model.questions)
    assert records["odd"].origin == "llm"
    assert all(text in first for text in ("Scrambles a and b.", "All lanes are halfwords.", "On the device, a = 0x"))
    assert "Wrong: a = 0x" in second


def test_an_answer_is_never_executed(tmp_path):
    order = f"__import__('pathlib').Path({str(tmp_path / 'ran')!r}).touch()"
    records, _ = settle(tmp_path, [ODD], Scripted(order, fluent=True))
    assert not (tmp_path / "ran").exists()
    assert "is not a term" in records["odd"].remarks[0]


@pytest.mark.parametrize(("effort", "cause"), [({}, "it failed"), ({"tokens": 0}, "budget of 0 tokens")])
def test_a_model_that_stops_loses_no_work_and_its_cases_are_named(effort, cause, tmp_path):
    records, schedule = settle(tmp_path, [ODD, PLAIN], Scripted(), **effort)
    assert (records["plain"].verdict, records["plain"].remarks) == ("accepted", ())
    assert cause in records["odd"].remarks[-1]
    assert cause in schedule.notices[0]


def test_a_spent_time_budget_names_what_it_left(tmp_path):
    records, schedule = settle(tmp_path, [PLAIN], minutes=0)
    assert records["plain"].verdict == "unproposed"
    assert "time budget" in records["plain"].remarks[0]
    assert "time budget" in schedule.notices[0]


def test_instructions_with_one_question_share_its_answer(tmp_path):
    plain, truth = hidden("x", "a:128:i32 b:128:i32 r:128:i32", "r.i32[i] = 0", "Adds a and b.")
    pairs = [(replace(plain, name=name, obstacle=Obstacle("untested", "No device.")), truth) for name in ("x", "y")]
    records, _ = settle(tmp_path, pairs, Scripted("a + b"))
    assert {(each.verdict, each.term) for each in records.values()} == {("untested", "r.i32[i] = a.i32[i] + b.i32[i]")}
