"""An accelerator's description is mined from its manual, and errors planted on either side are found."""

import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path
from random import Random

import larks
import numpy as np
import pytest

from isamine import pipeline
from isamine.builds.recipe import SKIPPABLE, BuildOrder
from isamine.builds.workspace import opened
from isamine.corpora import target
from isamine.errors import InputError
from isamine.platform import platform_of
from isamine.synthesis.strategy import NO_MODEL, Effort
from isamine.verify.machine.harness import Harness
from isamine.verify.machine.model import MachineModel
from isamine.verify.machine.suite import Suite

HERE = Path(__file__).parent
TUTORIAL = HERE.parents[2] / "docs" / "tutorial"
pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")


def mined(path, terms=None, is_thorough=False):
    """By default with the few tests of `check`."""
    options = {"only": (), "skip": SKIPPABLE, "model": NO_MODEL, "effort": Effort(), "seed": 0, "answers": ()}
    with opened(path.parent / "out") as work:
        job = pipeline.connect(BuildOrder(target=target.load(path), **options), work)
        pipeline.read_manuals(job)
        job.strategy.terms = terms or {}
        found = pipeline.mine_machine(job, is_thorough)
    return found, {result.name: result for result in found.results}


def wren(folder, manual=(), simulator=()):
    for name, edits in (("wren.md", [("-127", "-128"), *manual]), ("wren.c", simulator), ("wren.toml", ())):
        text = (TUTORIAL / name).read_text()
        for old, new in edits:
            assert old in text
            text = text.replace(old, new)
        (folder / name).write_text(text)
    subprocess.run(["cc", "-O1", "-o", "wren", "wren.c"], cwd=folder, check=True)
    return folder / "wren.toml"


def standings(results):
    return {name: (own.verdict, own.manual) for name, own in results.items() if own.manual != "confirmed"}


def test_a_right_manual_is_confirmed_and_predicts_random_programs(tmp_path):
    found, results = mined(path := wren(tmp_path))
    assert len(results) == 9
    assert standings(results) == {}
    assert "ACT is set by GETA" in found.trusted[0]
    model, device = MachineModel(found.description), platform_of(target.load(path)).programs().device
    suite = Suite(Harness(model), Random(5))
    for test in (suite.random_program(0) for _ in range(10)):
        program, image = model.encode(model.ended(test.commands)), test.image.copy()
        model.run(model.decode(program), image)
        assert (image != test.image).any()
        assert (image == device.execute(program, test.image)).all()


def test_errors_in_the_text_and_in_an_opcode_are_each_repaired(tmp_path):
    errors = [("acc][r * 4 + c] : 0", "acc][r * 4 + c] : 1"), ("| opcode | 0x21 |", "| opcode | 0x23 |")]
    found, results = mined(wren(tmp_path, manual=errors))
    assert standings(results) == {"MAC": ("accepted", "disputed"), "NARROW": ("accepted", "disputed")}
    assert [edit.new for edit in results["MAC"].edits] == ["int32_t total = keep ? SUM[acc][r * 4 + c] : 0;"]
    assert "opcode 0x21, not 0x23" in results["NARROW"].remarks[0]
    assert {own.name for own in found.description.believed.operations} == results.keys() - {"MAC", "NARROW"}


def test_a_simulator_that_no_repair_explains_is_disputed_and_not_accepted(tmp_path):
    _, results = mined(wren(tmp_path, simulator=[("value > 127 ? 127", "value > 127 ? value * value % 101")]))
    assert standings(results) == {"NARROW": ("rejected", "disputed")}
    assert results["NARROW"].counterexample.device != results["NARROW"].counterexample.claimed


def test_nothing_is_accepted_through_a_harness_that_carries_no_data(tmp_path):
    blank = [
        (f"{name}[tile][r * 4 + c] = MEM[address + r * pitch + c]", f"{name}[tile][r * 4 + c] = 0")
        for name in ("ACT", "WGT")
    ]
    silent = [
        (f"{name}[i] = *at(address + row * pitch + column)", f"{name}[i] = 0")
        for name in ("weights[first & 31]", "activations[first]")
    ]
    _, results = mined(wren(tmp_path, manual=blank, simulator=silent))
    assert results["MAC"].verdict == "inconclusive"
    assert results["PUTS"].verdict == "accepted"


def test_configuration_in_an_array_and_choices_by_data_blame_no_one(tmp_path):
    manual = [
        ("uint16_t pitch; ", "uint16_t pitch[2]; "),
        ("| 39:16 | reserved | 0 |\n| 15:0 | bytes", "| 39:17 | reserved | 0 |\n| 16 | out | flag |\n| 15:0 | bytes"),
        ("pitch = bytes;", "pitch[out] = bytes;"),
        ("MEM[address + r * pitch + c] =", "MEM[address + r * pitch[1] + c] ="),
        ("r * pitch + c", "r * pitch[0] + c"),
        ("clamp(SUM[acc][i] >> shift,", "clamp(SUM[acc][i] < 0 ? WGT[shift][SUM[acc][i] & 15] : SUM[acc][i] >> shift,"),
    ]
    simulator = [
        ("size, pitch;", "size, pitch, other;"),
        ("pitch = word & 0xffff;", "*(second & 1 ? &other : &pitch) = word & 0xffff;"),
        ("*at(address + row * pitch + column) =", "*at(address + row * other + column) ="),
        (">> third, least", ">> third, all = sums[second & 7][i], least"),
        (
            "activations[first][i] = value >",
            "if (all < 0) value = weights[third][all & 15];\nactivations[first][i] = value >",
        ),
    ]
    _, results = mined(wren(tmp_path, manual, simulator))
    assert standings(results) == {}
    assert "r * pitch_1" in results["PUTA"].term


def test_an_address_may_be_set_in_halves_and_an_opcode_may_be_zero(tmp_path):
    halves = {
        "ZERO": ({}, "for (int c = 0; c < 8; c++)\n  VB[0][0][c] = 0;"),
        "SETLO": ({"lo": 12}, "base = (base & 0xFFFFF000) | lo;"),
        "SETHI": ({"hi": 6}, "base = (base & 0xFFF) | hi << 12;"),
    }
    _, results = mined(larks.written(tmp_path, halves | {name: larks.INSTRUCTIONS[name] for name in ("LD", "ST")}))
    assert (len(results), standings(results)) == (5, {})


def test_a_target_file_gives_encodings_that_the_manual_lacks_and_takes_the_blame_for_them(tmp_path):
    path, manual = larks.written(tmp_path, larks.INSTRUCTIONS), tmp_path / "lark.md"
    manual.write_text(re.sub(r"(\|.*\n)+", "", manual.read_text(), count=1))
    assert "under `encodings`" in mined(path)[1]["SETBASE"].reason
    plain = path.read_text()

    def given(text):
        path.write_text(plain.replace('"accelerator"', f'"accelerator", encodings = {{ {text} }}'))
        return mined(path)[1]

    results = given('SETBASE = ["[31:24] = 0x04", "[23:18] = 000000", "[17:0] = addr"]')
    assert standings(results) == {}
    assert "opcode 0x0, not 0x4" in results["SETBASE"].remarks[0]
    with pytest.raises(InputError, match="fields for all its bits"):
        given('SETBASE = ["[31:24] = 0x00", "[17:0] = addr"]')
    with pytest.raises(InputError, match="0x7F, too wide"):
        given('SETBASE = ["[31:24] = 0x00", "[23:18] = 0x7F", "[17:0] = addr"]')
    with pytest.raises(InputError, match="SETBAS, which the manual does not define"):
        given('SETBAS = ["[31:18] = 0x00", "[17:0] = addr"]')


def test_a_setter_that_never_ran_is_not_accepted(tmp_path):
    steps = {"STEP": ({"k": 8}, "base = base + k;")}
    _, results = mined(larks.written(tmp_path, larks.INSTRUCTIONS | steps, {"STEP": "return 1;"}))
    assert results["STEP"].verdict == "inconclusive"
    assert {own.manual for own in results.values()} <= {"confirmed", "unchecked"}


@pytest.mark.parametrize(
    "load", [f"{larks.LOAD}\nbase += 64;", larks.LOAD.replace("base +", "(base & 0xffff) +")], ids=["steps", "wraps"]
)
def test_a_load_that_does_more_or_less_with_its_address_is_not_confirmed(load, tmp_path):
    _, results = mined(larks.written(tmp_path, larks.INSTRUCTIONS, {"LD": load}), is_thorough=True)
    assert results["LD"].manual != "confirmed"


def test_an_alignment_that_the_manual_asks_for_is_kept(tmp_path):
    aligned = {
        name: (fields, "assert((base + off) % 16 == 0);\n" * ("off" in fields) + code)
        for name, (fields, code) in larks.INSTRUCTIONS.items()
    }
    assert standings(mined(larks.written(tmp_path, aligned))[1]) == {}


def test_a_wrong_update_of_a_person_is_refuted_and_changes_nothing(tmp_path):
    _, results = mined(wren(tmp_path), {"PUTS": "for i in range(64):\n  MEM[address + i] = SUM[acc, i // 4]"})
    assert [(own.origin, own.verdict) for own in results["PUTS"].attempts] == [
        ("user", "rejected"),
        ("manual", "accepted"),
    ]
    assert standings(results) == {}
    with pytest.raises(InputError, match="does not fit PUTS"):
        mined(tmp_path / "wren.toml", {"PUTS": "NOWHERE[0] = 1"})


def test_a_program_travels_in_an_elf_file_with_its_image(tmp_path):
    (tmp_path / "dump.py").write_text(
        "import struct, sys\n"
        "data = open(sys.argv[1], 'rb').read()\n"
        "_, at, address, _, size = struct.unpack_from('<5I', data, 52 + 32)\n"
        "assert (data[:4], address) == (b'\\x7fELF', 0x2000)\n"
        "open(sys.argv[2], 'wb').write(data[at : at + size][::-1])\n"
    )
    (tmp_path / "elf.toml").write_text(
        'format = 1\n[probe]\nroute = "accelerator"\n[device]\ndriver = "command"\nevidence = "simulator"\n'
        f'command = ["{sys.executable}", "{{folder}}/dump.py", "{{program}}", "{{output}}"]\n'
        "origin = 0x2000\nelf = { machine = 243, entry = 0x1000 }\n"
    )
    device = platform_of(target.load(tmp_path / "elf.toml")).programs().device
    assert device.execute(b"word", np.arange(4, dtype=np.uint8)).tolist() == [3, 2, 1, 0]


def finch(folder, manual):
    if platform.machine() not in ("x86_64", "aarch64"):
        pytest.skip("needs a host that runs probes")
    shutil.copy(HERE / "finch.c", folder)
    (folder / "finch.md").write_text(manual)
    (folder / "finch.toml").write_text(
        f"""format = 1
        manual = {{ paths = ["finch.md"] }}
        toolchain = {{ triple = "{platform.machine()}-linux" }}
        [probe]
        route = "accelerator"
        state = "int8_t Buffer[64][8]; uint16_t in_gap, out_gap; float factor;"
        registers = ["x", "y"]
        issue = "finch(word, x, y)"
        prelude = "finch.c"
        flip_reserved = true"""
    )
    return mined(folder / "finch.toml")


def test_fields_are_found_where_pseudocode_cuts_them_out_of_a_register(tmp_path):
    loops = "for (int r = 0; r < y[23:16]; r++)\n  for (int c = 0; c < ((y >> 24) & 7); c++)\n    "
    code = {
        "fetch": f"{loops}Buffer[(y & 0xffff) + r][c] = (int8_t)(DRAM[x + r * in_gap + c] * factor);",
        "drain": f"{loops}DRAM[x + r * out_gap + c] = Buffer[(uint16_t)y + r][c];",
        "tune_in": "in_gap = x;",
        "tune_out": "out_gap = x[15:0];\nfactor = std::bit_cast<float>((uint32_t)(y >> 32));",
    }
    entries = (
        f"### `{name}`\n\nIt is one of four.\n\n**Format:** `{name} x, y`\n- `funct` = {number}\n\n"
        f"**Operation:**\n\n```c\n{text}\n```"
        for number, (name, text) in enumerate(code.items(), 1)
    )
    _, results = finch(tmp_path, "# Finch\n\n## Instructions\n\n" + "\n\n".join(entries))
    assert standings(results) == {}
    assert {own.name: own.bits for own in results["drain"].reads} == {"x": 64, "y_15_0": 16, "y_23_16": 8, "y_26_24": 3}


def test_prose_is_fitted_and_a_field_that_the_manual_omits_is_found(tmp_path):
    found, results = finch(tmp_path, (HERE / "finch.md").read_text())
    assert {own.reason or own.verdict for own in results.values()} == {"accepted"}
    assert {name for name, own in results.items() if own.manual == "contradicted"} == {"tune_in", "tune_out"}
    assert "from y[63:32] of tune_out" in results["tune_out"].remarks[0]
    assert [(own.question, own.answer) for own in found.learnt] == [("a load rounds a scaled value", "toward zero")]
