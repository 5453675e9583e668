import pytest

from isamine.backends.timing.inference import comparing, documented
from isamine.backends.timing.model import Figures, SchedClass, TimedForm, TimingModel
from isamine.knowledge.documents import Source
from isamine.knowledge.entries import Timing

PAGE = Source(file="guide.pdf", page=7)
BLANK = TimingModel(
    target="t",
    triple="x86_64-linux",
    device="none",
    basis="documented",
    verdict="untested",
    units=(),
    classes=(),
    forms={},
)


def row(name, latency="", throughput="", unit="", variant=""):
    return Timing(names=(name,), latency=latency, throughput=throughput, unit=unit, variant=variant, source=PAGE)


def drafted(*rows):
    return documented.drafted(BLANK, documented.claims(rows, [each.names[0] for each in rows]), {})


@pytest.mark.parametrize(
    ("text", "cycles"),
    [
        ("4", 4),
        ("1+3", 4),
        ("≥ 2 cycles", 2),
        ("7 to 10", 7),
        ("4 (2)", 4),
        ("180 ns", None),
        ("6 / 9", None),
        ("NA", None),
    ],
)
def test_only_a_plain_latency_is_read(text, cycles):
    assert documented.latency(text) == cycles


@pytest.mark.parametrize(("quick", "slow"), [("2", "½"), ("2", "1/2"), ("0.5", "2")])
def test_throughput_is_read_in_either_sense(quick, slow):
    model = drafted(row("ADD", "1", quick), row("DIV", "9", slow))
    assert (model.cost("ADD"), model.cost("DIV")) == ((1, 0.5), (9, 2))


def test_of_operations_on_several_pipes_the_slowest_gives_the_latency():
    model = drafted(row("PAIR", "8 / 1", unit="L / I"), row("EITHER", "8 / 1", unit="L"))
    assert (model.cost("PAIR").latency, model.cost("EITHER").latency) == (8, None)


def test_pipes_become_pools_that_contain_each_other():
    model = drafted(row("A", "1", unit="V*"), row("B", "2", unit="V0, L"), row("C", "3", unit="(V0 + V0) | (V1 + V1)"))
    assert {unit.name: unit.count for unit in model.units} == {"L": 1, "V0": 1, "V0_V1": 2}
    assert [each.uses for each in model.classes] == [{"V0_V1": 1}, {"V0_V1": 1, "V0": 1, "L": 1}, {"V0_V1": 2}]


def test_a_documented_claim_is_untested_and_cited_and_an_unreadable_one_is_listed():
    model = drafted(row("DIV", "9", variant="S"), row("DIV", "14", variant="D"), row("ODD", "see text"))
    assert {(each.verdict, each.source, each.measured) for each in model.comparisons} == {("untested", PAGE, None)}
    assert model.cost("DIV").latency == 14
    assert list(model.omitted) == ["ODD"]


def test_a_measurement_accepts_or_rejects_a_claim_only_if_it_settled():
    spreads = {"right": 0, "shaky": 0.2, "wrong": 0}
    measured = BLANK.model_copy(
        update={
            "classes": (SchedClass(latency=3, throughput=0.5, uses={}),),
            "forms": {f"{name} ymm": TimedForm(member_of=0, spread=spread) for name, spread in spreads.items()},
            "names": {f"_{name}": (f"{name} ymm",) for name in spreads},
        }
    )
    claims = documented.claims([row("RIGHT", "3"), row("RIGHT", "8"), row("SHAKY", "5"), row("WRONG", "5")], spreads)
    rows = comparing.comparisons(measured, {}, claims, {}, {})
    verdicts = [(each.name, each.verdict) for each in rows]
    assert verdicts == [("_wrong", "rejected"), ("_right", "accepted"), ("_shaky", "inconclusive")]
    assert (rows[0].documented, rows[0].source) == (Figures(latency=5), PAGE)
