"""The assembly route learns from the assembler and the device what a target file does not say."""

import shutil
from pathlib import Path

import pytest

from isamine.corpora import target
from isamine.errors import InputError
from isamine.knowledge.documents import Source
from isamine.knowledge.entries import Entry, Findings
from isamine.platform import platform_of
from isamine.progress import silent
from isamine.verify import devices, routes

from probing import reach

RISCV = target.load("riscv-v")


def reached(chosen, *lines):
    entries = {
        line.split()[0]: Entry(names=(line.split()[0],), source=Source(file="m"), syntax=(line,)) for line in lines
    }
    device = devices.connect(chosen)
    return device, {
        each.key: each for each in reach(routes.Request(entries, Findings(), platform_of(chosen), device, silent))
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


def written(triple, flags, command, operands):
    if not shutil.which(command[0]):
        pytest.skip("needs the package qemu-user")
    text = f"""
        format = 1
        toolchain = {{ triple = "{triple}", flags = {flags} }}
        device = {{ driver = "runner", command = {command}, evidence = "simulator" }}
        [probe]
        route = "assembly"
        operands = [{operands}]
    """
    return target.Target(Path("t.toml"), text)


def test_a_size_field_makes_forms_and_the_device_narrows_an_immediate():
    kinds = """
        { match = 'V.', registers = ["%v1", "%v2", "%v3"], bits = 128, load = "vl {register}, 0({address})", STORE },
        { match = 'M.', range = [3, 5], apart = true },
        { match = 'I.', range = [0, 9] },
    """.replace("STORE", 'store = "vst {register}, 0({address})"')
    chosen = written("s390x-linux", ["-march=z14"], ["qemu-s390x", "-cpu", "max"], kinds)
    _, found = reached(chosen, "VA V1,V2,V3,M4", "VREPF V1,V3,I2")
    assert [key for key, each in found.items() if each.probe] == ["VA@M4=3", "VA@M4=4", "VREPF"]
    assert sizes(found["VA@M4=3"].signature.inputs) == {"V2": 128, "V3": 128}
    assert found["VREPF"].signature.immediates[0].values == (0, 1, 2, 3)


def test_a_register_may_be_named_twice_or_have_the_index_of_a_lane():
    kinds = r"""
        { match = '<Z\w+>(\.H)', registers = ["z1", "z2", "z3"], text = '{}\1', bits = 128, MOVES },
        { match = '#?<imm>', range = [0, 15] },
    """.replace("MOVES", 'load = "ldr {register}, [{address}]", store = "str {register}, [{address}]"')
    chosen = written("aarch64-linux", ["-march=armv9-a"], ["qemu-aarch64", "-cpu", "max,sve128=on"], kinds)
    _, found = reached(chosen, "SUBR <Zdn>.H, <Zdn>.H, #<imm>", "MUL <Zd>.H, <Zn>.H, <Zm>.H[<imm>]")
    assert found["SUBR"].statement.text({"imm": 5}) == "SUBR z1.H, z1.H, 5"
    assert found["MUL"].statement.text({"imm": 7}) == "MUL z1.H, z2.H, z3.H[7]"
    assert found["MUL"].signature.immediates[0].values == tuple(range(8))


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
