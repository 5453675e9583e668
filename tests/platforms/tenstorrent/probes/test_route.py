"""The raw-word route on a small machine of our own, with no device and then with one written in Python."""

import json
from dataclasses import dataclass

import numpy as np
import pytest

import isamine
from isamine.backends.assembler import Assembler
from isamine.corpora.target import human_lines, load
from isamine.errors import InputError
from isamine.knowledge import isa
from isamine.platforms.tenstorrent import monitor as words
from isamine.verify.devices import DeviceFault
from isamine.verify.portable import Fault

LANES = [3, 1, 4, 1, 5, 9, 2, 6]


def vector(lanes):
    return sum(value % (1 << 32) << 32 * number for number, value in enumerate(lanes))


def build(toy, out, **options):
    report = isamine.build(toy, out, skip=["timing", "kernels"], **options)
    return report, {each.name: each for each in report.instructions}


@pytest.fixture(scope="module")
def draft(toy, tmp_path_factory):
    out = tmp_path_factory.mktemp("draft")
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("TT_METAL_SIMULATOR", raising=False)
        return out, *build(toy, out)


def test_with_no_device_the_draft_is_untested_and_says_how_to_get_one(draft):
    _, report, results = draft
    assert {name: each.verdict for name, each in results.items()} == {
        **dict.fromkeys(["VADD", "VROT", "VSUM", "VTOP"], "untested"),
        "VLOST": "unproposed",
    }
    assert "TT_METAL_SIMULATOR" in report.notices[0]
    assert "Mystery" in results["VLOST"].reason
    assert results["VLOST"].encodings


def test_modes_are_forms_and_undefined_ones_are_only_listed(draft):
    forms = [each for each in isa.read(draft[0]).instructions if each.name == "VADD"]
    assert [(each.form, each.fixed["Mode"]) for each in forms] == [("Mode=0", 0), ("Mode=1", 1)]
    assert [(each.operand, each.index, each.written) for each in forms[0].bindings if each.state == "R"] == [
        ("D", ("D",), True),
        ("S", ("S",), False),
    ]


def test_state_is_an_operand(draft):
    (result,) = isamine.Interpreter(draft[0]).run("VADD@Mode=1", [[vector(LANES), vector([10] * 8), 0b1111]])
    assert result["D"] == vector([7, 9, 6, 9, 10, 10, 10, 10])


def test_lanes_that_depend_on_each_other_are_run_in_turn(draft):
    assert isamine.evaluate(draft[0], "VSUM", vector(LANES), 0) == vector(np.cumsum(LANES).tolist())
    assert isamine.evaluate(draft[0], "VROT@Mode=3", vector(LANES), 0) == vector(LANES[3:] + LANES[:3])


def test_a_register_number_that_matters_is_an_operand(draft):
    interpreter = isamine.Interpreter(draft[0])
    names = [operand.name for operand in interpreter.semantics("VTOP").signature.inputs]
    calls = [[{"S": 0, "D": number, "R0": 7}.get(name, 0) for name in names] for number in (1, 2)]
    low, high = interpreter.run("VTOP", calls)
    assert (any(value for name, value in low.items() if name != "R0"), high["R2"]) == (False, 7)


def test_hazards_are_cited_and_marked_unmeasured(draft):
    hazards = isa.read(draft[0]).hazards
    assert {each.basis for each in hazards} == {"documented, unmeasured"}
    assert (hazards[-1].after, hazards[-1].before, hazards[-1].cycles, hazards[-1].automatic) == (
        ("VADD",),
        ("VROT",),
        2,
        False,
    )
    assert hazards[-1].source.file == "VADD.md"


def test_words_assemble_and_disassemble(draft, command):
    done = command("asm", draft[0], input="\ufeffVROT Mode=3, S = 0x2 ,D=1 # why\r\n\nVADD\n.word 7\n")
    assert done.stdout.split() == ["0x41003021", "0x40000000", "0x00000007"]
    assert command("disasm", draft[0], input=done.stdout + "40000100").stdout.splitlines() == [
        "VROT Mode=3, S=2, D=1",
        "VADD Mode=0, S=0, D=0",
        ".word 0x7",
        ".word 0x40000100",
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [("VADDD", "Did you mean VADD"), ("VADD D=16", "0 to 15"), ("VADD X=1", "Mode, S, D"), ("VADD D=1 D=2", "once")],
)
def test_a_bad_line_is_refused_with_its_place(draft, line, message):
    with pytest.raises(InputError, match=f"^input:2: .*{message}"):
        Assembler(draft[0]).assemble(f"VADD\n{line}")


@dataclass
class Toy:
    """Stands in for the machine and its monitor. Its routines are in the order of the target file's recipes."""

    mode_at: int = 12
    leaky: bool = False
    name: str = "a stand-in"
    evidence: str = "simulator"
    absence: None = None
    flags: tuple = ()

    def run(self, instruction, rows):
        try:
            image = words.load(instruction.probe.image.read_bytes())
            answers = words.run(image, self.monitor, rows.tobytes(), len(rows))
        except Fault as fault:
            raise DeviceFault(str(fault)) from None
        return np.frombuffer(answers, np.uint8).reshape(len(rows), -1)

    def monitor(self, steps, jobs):
        jobs, every = jobs.copy(), np.arange(len(jobs))
        registers, active = np.zeros((len(jobs), 16, 8), np.uint32), np.ones((len(jobs), 8), np.uint32)
        for routine, number, _, at in steps:
            if routine == 1:
                word = jobs[:, words.WORD]
                mode, s, d = word[:, None] >> self.mode_at & 3, word >> 4 & 15, word & 15
                source, old = registers[every, s], registers[every, d]
                added = np.where(active, np.where(mode, old - source, old + source), old)
                rotated = np.take_along_axis(source, np.arange(8) + mode & 7, axis=1)
                registers[every, d] = np.where(word[:, None] >> 24 == 0x40, added, rotated)
            elif routine == 2:
                active = jobs[:, at : at + 8].copy()
            elif routine == 3:
                jobs[:, at : at + 8] = active
            elif routine in (4, 5):
                registers[every, jobs[:, number]] = jobs[:, at : at + 8] >> self.leaky
            elif routine == 6:
                jobs[:, at : at + 8] = registers[every, jobs[:, number]]
        return jobs


def on(device, toy, out, monkeypatch):
    monkeypatch.setattr("isamine.platforms.tenstorrent.Tenstorrent.device", device)
    return build(toy, out, only=["VADD", "VROT"])


def test_each_form_is_verified_and_the_report_says_what_is_trusted(toy, tmp_path, monkeypatch):
    report, results = on(Toy(), toy, tmp_path, monkeypatch)
    assert [(each.verdict, each.manual, len(each.forms)) for each in results.values()] == [
        ("accepted", "confirmed", 2),
        ("accepted", "confirmed", 4),
    ]
    assert any("undefined" in limit and "Mode=2; Mode=3" in limit for limit in results["VADD"].limits)
    assert not any("itself" in limit for limit in results["VROT"].limits), "the way without it was not taken"
    assert "R is set in 2 ways." in report.trusted
    assert report.human_lines == human_lines(load(toy).human_tokens)


def test_a_field_that_is_drawn_in_the_wrong_place_is_found(toy, tmp_path, monkeypatch):
    _, results = on(Toy(mode_at=11), toy, tmp_path, monkeypatch)
    found = results["VROT"]
    assert (found.verdict, found.manual, bool(found.counterexample)) == ("accepted", "disputed", True)
    assert [(each.source.file, each.new) for each in found.edits] == [("VROT.svg", "Mode at bits 12:11")]
    fields = json.loads((tmp_path / isa.PATH).read_text())["encodings"]["VROT"][0]["fields"]
    assert [each["low"] for each in fields if each["name"] == "Mode"] == [11]


def test_a_harness_that_loses_bits_blames_nothing(toy, tmp_path, monkeypatch):
    _, results = on(Toy(leaky=True), toy, tmp_path, monkeypatch)
    assert {(each.verdict, each.manual) for each in results.values()} == {("inconclusive", "unchecked")}
    assert "The harness cannot set and read back R" in results["VADD"].reason
