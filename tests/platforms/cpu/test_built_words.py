"""Where the assembler lacks an instruction, the assembly route builds its word from the manual's encoding."""

import shutil

import numpy as np
import pytest

import isamine
from isamine.knowledge import isa

import drawn_manuals
from drawn_manuals import entry

TARGET = """format = 1
[toolchain]
triple = "{triple}"
[probe]
route = "assembly"
operands = [
  {{ match = 'r[dst]', registers = {registers}, bits = 64, load = "{load}", store = "{store}" }},
  {{ match = 'amount', range = [0, 99] }},
]
[device]
driver = "runner"
command = ["{qemu}"]
evidence = "simulator"
"""
RISCV = {
    "triple": "riscv64-linux",
    "qemu": "qemu-riscv64",
    "registers": ["t3", "a4", "s2"],
    "load": "ld {register}, ({address})",
    "store": "sd {register}, ({address})",
}
S390 = {
    "triple": "s390x-linux",
    "qemu": "qemu-s390x",
    "registers": ["%r7", "%r8", "%r9"],
    "load": "lg {register}, 0({address})",
    "store": "stg {register}, 0({address})",
}
SUM = """func.func @f(%a: tensor<3xi64>, %b: tensor<3xi64>) -> tensor<3xi64> {
  %r = arith.addi %a, %b : tensor<3xi64>
  return %r : tensor<3xi64>
}"""


def built(folder, machine, *entries):
    if not shutil.which(machine["qemu"]):
        pytest.skip(f"needs {machine['qemu']}, from the package qemu-user")
    (folder / "chip.toml").write_text(TARGET.format(**machine))
    manual = drawn_manuals.write(folder / "chip.md", *entries)
    report = isamine.build(
        folder / "chip.toml", folder / "out", manuals=[manual], model="none", skip=["timing", "kernels"]
    )
    return folder / "out", {result.name: result for result in report.instructions}


@pytest.fixture(scope="module")
def riscv(tmp_path_factory):
    return built(
        tmp_path_factory.mktemp("riscv"),
        RISCV,
        entry("q.sum rd, rs, rt", "0000000 rt:5 rs:5 000 rd:5 0110011", "rd = rs + rt;"),
        entry("q.both rd, rs, rt", "0000000 rt:5 rs:5 111 rd:5 0110011", "rd = rs & rt;"),
        entry("q.less rd, rs, rt", "0100000 rs:5 rt:5 000 rd:5 0110011", "rd = rs - rt;"),  # Its fields are exchanged.
        entry("q.either rd, rs, rt", "0000000 rt:5 rs:5 111 rd:5 0110011", "rd = rs | rt;"),  # It has q.both's opcode.
        entry("q.vague rd, rs", "0000000 more:5 rs:5 100 rd:5 0110011", "rd = rs;"),
    )


def test_a_word_that_does_what_its_pseudocode_says_confirms_its_encoding(riscv):
    out, results = riscv
    (encoding,) = isa.read(out).encodings["q.sum"]
    assert (results["q.sum"].verdict, results["q.sum"].manual) == ("accepted", "confirmed")
    assert (encoding.built, encoding.check, encoding.order) == (True, "confirmed", "little")


def test_a_wrong_encoding_is_no_erratum_against_the_pseudocode(riscv):
    exchanged, copied = riscv[1]["q.less"], riscv[1]["q.either"]
    assert (exchanged.manual, exchanged.encodings[0].check, copied.manual) == ("unchecked",) * 3
    assert "built from the manual's encoding" in exchanged.remarks[0]
    assert (copied.verdict, copied.term) == ("inconclusive", None) and "same word for q.both" in copied.reason


def test_no_word_is_built_with_a_field_that_the_syntax_does_not_give(riscv):
    assert riscv[1]["q.vague"].reason.startswith("The assembler refuses")


def test_compiled_code_uses_the_word_in_registers_of_the_compilers_choice(riscv):
    lanes = np.array([1, -2, 2**63 - 1])
    assert (isamine.compile_kernel(riscv[0], SUM)(lanes, lanes[::-1].copy()) == lanes + lanes[::-1]).all()


def test_a_word_may_have_six_bytes_with_the_highest_first(tmp_path):
    right = entry(
        "qright rd, rs, amount", "11101011 rd:4 rs:4 0000000000 amount:6 0000000000001100", "rd = rs >> amount;"
    )
    total = entry("qsum rd, rs, rt", "1011100111101000 rt:4 0000 rd:4 rs:4", "rd = rs + rt;")
    out, results = built(tmp_path, S390, right, total)
    assert {(result.verdict, result.manual) for result in results.values()} == {("accepted", "confirmed")}
    assert results["qright"].reads[-1].values == ((0, 63),)
    lanes = np.array([1, -2, 2**63 - 1])
    assert (isamine.compile_kernel(out, SUM)(lanes, lanes) == lanes + lanes).all()
