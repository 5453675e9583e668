"""The assembly route learns from the assembler and the device what a target file does not say."""

import shutil
from pathlib import Path

import pytest

from isamine.corpora import target
from isamine.errors import InputError
from isamine.knowledge.documents import Source
from isamine.knowledge.entries import Entry, Findings
from isamine.progress import silent
from isamine.verify import devices, routes

RISCV = target.load("riscv-v")


def reached(chosen, *lines):
    entries = {
        line.split()[0]: Entry(names=(line.split()[0],), source=Source(file="m"), syntax=(line,)) for line in lines
    }
    device = devices.connect(chosen)
    return device, {
        each.key: each for each in routes.reach(routes.Request(entries, Findings(), chosen, device, silent))
    }


@pytest.fixture(scope="module")
def riscv():
    if not shutil.which("qemu-riscv64"):
        pytest.skip("needs qemu-riscv64, from the package qemu-user")
    lines = ["vwadd.vv vd, vs2, vs1, vm", "vfmv.f.s rd, vs2", "vadd.vi vd, vs2, imm, vm", "vle8.v vd, (rs1), vm"]
    return reached(RISCV, *lines, "ecall", "vnothing.v vd", 'vadd.vv");ecall;" vd, vs2, vs1')


def sizes(operands):
    return {operand.name: operand.bits for operand in operands}


def test_the_device_shows_what_is_written_and_how_wide(riscv):
    signature = riscv[1]["vwadd.vv@e16"].signature
    assert sizes(signature.outputs) == {"vd": 256}
    assert sizes(signature.inputs).items() >= {"vd": 256, "vs2": 128, "vs1": 128, "vl": 8}.items()


def test_the_assembler_picks_between_kinds_and_an_unread_destination_is_no_input(riscv):
    signature = riscv[1]["vfmv.f.s@e32"].signature
    assert sizes(signature.outputs) == {"rd": 32}
    assert "rd" not in sizes(signature.inputs)


def test_state_and_a_negative_immediate_reach_the_instruction(riscv):
    device, instruction = riscv[0], riscv[1]["vadd.vi@e32"]
    given = {"vd": 7 << 96 | 7 << 32, "vs2": 5 << 64 | 5, "imm": 31, "vm": 1, "v0": 0b1101, "vl": 3, "vta": 0, "vma": 0}
    rows = instruction.signature.reads.pack([[given[operand.name] for operand in instruction.signature.inputs]])
    assert device.run(instruction, rows).view("<u4").tolist() == [[4, 7, 4, 7]]


@pytest.mark.parametrize(
    ("key", "verdict", "reason"),
    [
        ("vwadd.vv@e64", "inconclusive", "Illegal instruction"),
        ("vle8.v", "unproposed", "(rs1)"),
        ("ecall@e8", "unproposed", "names no register"),
        ("vnothing.v@e8", "untested", "assembler refuses"),
        ('vadd.vv");ecall;"', "unproposed", "no assembly syntax"),
    ],
)
def test_what_cannot_be_probed_says_why(riscv, key, verdict, reason):
    instruction = riscv[1][key]
    assert (instruction.probe, instruction.obstacle.verdict) == (None, verdict)
    assert reason in instruction.obstacle.reason


@pytest.mark.parametrize(
    ("old", "new", "key"),
    [
        ("match = 'imm'", "match = '(imm'", "operands"),
        ("range = [0, 31]", "range = [31, 0]", "operands"),
        ('"{lanes}"]', '"{lane}"]', "vl"),
        ("(body if i == 0", "((body if i == 0", "frames"),
    ],
)
def test_a_fault_in_the_target_file_is_placed_at_its_key(old, new, key):
    text = RISCV.text.replace(old, new)
    line = next(number for number, line in enumerate(text.splitlines(), 1) if line.startswith(f"{key} ="))
    with pytest.raises(InputError, match=rf"t\.toml:{line}: "):
        reached(target.Target(Path("t.toml"), text), "vadd.vv vd, vs2, vs1")
