import pytest

from isamine.backends.timing import model, printing
from isamine.backends.timing.inference import comparing, documented, guesses
from isamine.backends.timing.model import Figures, SchedClass, TimedForm, TimingModel
from isamine.backends.timing.predictor import Predictor
from isamine.errors import InputError
from isamine.knowledge import files
from isamine.knowledge.documents import Source
from isamine.knowledge.entries import Timing
from isamine.knowledge.isa import Definition, Isa
from isamine.synthesis.llm_proposer import Llm

TABLE = Source(file="guide.pdf", page=7)
TERMS = {
    "FDIV_S": "d = a.f32 / b.f32",
    "FDIVR_S": "d = b.f32 / a.f32",
    "ADD_W": "d = u32(a.u32 + b.u32)",
    "ADDR_W": "d = u32(b.u32 + a.u32)",
    "CRC_B": "d = parity(clmul(x.u8, 7))",
    "CRC_H": "d = parity(clmul(x.u8, 9))",
}
DEFINITIONS = [
    Definition(
        name=name,
        source=Source(file="guide.pdf", page=page),
        verdict="untested",
        evidence="none",
        limits=(),
        inputs=(),
        outputs=(),
        term=term,
    )
    for page, (name, term) in enumerate(TERMS.items(), 20)
]
ROWS = [Timing(names=(name,), latency=cycles, source=TABLE) for name, cycles in (("FDIV_S", "14"), ("ADD_W", "1"))]
DRAFT = documented.drafted(TimingModel(target="t", triple="aarch64", device=""), documented.claims(ROWS, TERMS), {})


class Scripted:
    name = "a script"

    def __init__(self, answer):
        self.said, self.questions = answer, []

    def answer(self, questions):
        self.questions += questions
        return [self.said] * len(questions)


def test_an_analogy_takes_the_figures_of_what_computes_alike_and_cites_their_row():
    found = guesses.analogies(DRAFT, DEFINITIONS)
    assert {key: each.costs.latency for key, each in found.items()} == {"FDIVR_S": 14, "ADDR_W": 1}
    assert (found["FDIVR_S"].origin, found["FDIVR_S"].source) == ("by analogy with FDIV_S", TABLE)


def test_a_guess_is_untested_and_marked_wherever_it_is_printed_and_nothing_is_computed_from_it(tmp_path):
    guessed = guesses.added(DRAFT, guesses.analogies(DRAFT, DEFINITIONS))
    (row,) = (each for each in guessed.comparisons if each.name == "FDIVR_S")
    assert (row.verdict, row.guessed, row.documented, row.source) == ("untested", Figures(latency=14), None, TABLE)
    for text in (printing.mdl(guessed, Isa(target="t", instructions=())), printing.tablegen(guessed, {"FDIVR_S": "I"})):
        assert "GUESSED by analogy with FDIV_S" in text
    assert guessed.cost("FDIVR_S") is None
    files.write(tmp_path / model.PATH, guessed.model_dump_json())
    with pytest.raises(InputError, match=r"fdivr_s .* only guessed, by analogy with FDIV_S"):
        Predictor(tmp_path).predict([("loop", "fdivr_s s0, s0, s1")])


def test_a_measurement_accepts_or_rejects_a_guess():
    forms = dict.fromkeys(("FDIVR_S", "ADDR_W"), TimedForm(member_of=0, spread=0))
    update = {
        "classes": (SchedClass(latency=14, throughput=7, uses={}),),
        "forms": forms,
        "names": {k: (k,) for k in forms},
    }
    rows = comparing.comparisons(DRAFT.model_copy(update=update), {}, [], guesses.analogies(DRAFT, DEFINITIONS), {})
    assert [(each.name, each.verdict) for each in rows] == [("ADDR_W", "rejected"), ("FDIVR_S", "accepted")]


def test_the_language_model_is_asked_once_for_instructions_that_are_alike():
    script = Scripted("<think>latency 9, throughput 9</think> Latency: 3, throughput: 0.5")
    found = guesses.asked(Llm(script), "t", DEFINITIONS[-2:])
    assert len(script.questions) == 1
    assert [each.figures for each in found.values()] == [Figures(latency=3, throughput=0.5)] * 2
    assert (found["CRC_H"].origin, found["CRC_H"].source.page) == ("by a script, asked about CRC_B", 24)


@pytest.mark.parametrize(("answer", "tokens"), [("It depends.", None), ("latency 1, throughput 1", 0)])
def test_an_answer_without_figures_or_a_spent_budget_gives_no_guess(answer, tokens):
    assert guesses.asked(Llm(Scripted(answer), tokens), "t", DEFINITIONS) == {}
