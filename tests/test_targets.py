"""A slice of every built-in target builds, from its manual to compiled code that gives the right values."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import isamine
from isamine.backends.isel import patterns
from isamine.corpora import catalog, target
from isamine.knowledge.documents import Source
from isamine.knowledge.entries import BitField, Encoding, Entry
from isamine.platforms.cpu import opcodes
from isamine.verify.instructions import Instruction

RECORD = Path(__file__).parents[1] / "evidence" / "blackhole.answers"
SLICES = {
    "armv6m": ("REV", "accepted on simulator"),
    "blackhole": ("SFPIADD", "accepted on simulator"),
    "gaudi": ("v_i32_add_b", "untested"),
    "hexagon": ("Q6_Vw_vadd_VwVw", "accepted on simulator"),
    "mi350": ("V_ADD_U32", "accepted on compiler"),
    "microblaze": ("addc", "accepted on simulator"),
    "neon": ("vaddq_s32", "accepted on simulator"),
    "nvidia": ("add", "untested"),
    "r9700": ("V_ADD_NC_U32", "accepted on compiler"),
    "riscv-v": ("vadd.vv", "accepted on simulator"),
    "riscv-vcrypto": ("vandn.vv", "accepted on simulator"),
    "sh4": ("ADDC", "accepted on simulator"),
    "sx-aurora": ("_vel_vaddul_vvvmvl", "untested"),
    "thead": ("th.rev", "accepted on simulator"),
    "x86": ("_mm256_add_epi32", "accepted on silicon"),
    "x86-sdm": ("PADDD", "accepted on silicon"),
    "xe": ("ADD", "untested"),
}
NO_ADDITION = ("armv6m", "microblaze", "riscv-vcrypto", "sh4", "thead")
"""Their slices give the compiler nothing to add with."""
ADD = """func.func @f(%a: tensor<4xi32>, %b: tensor<4xi32>) -> tensor<4xi32> {
  %r = arith.addi %a, %b : tensor<4xi32>
  return %r : tensor<4xi32>
}"""
PAGE = """<h1>{name}—{title}</h1>
<table><tr><th>Opcode/Instruction</th><th>CPUID Feature Flag</th><th>Description</th></tr>
<tr><td><p>66 0F {opcode} /r</p><p>{name} xmm1, xmm2/m128</p></td><td>SSE2</td><td>{title}.</td></tr></table>
<h2>Description</h2><p>It works on each of four lanes, and leaves the outcome in its first operand.</p>
<h2>Operation</h2><pre>FOR j := 0 TO 3
    i := j * 32
    DEST[i+31:i] := DEST[i+31:i] {symbol} SRC[i+31:i]
ENDFOR</pre>
<h2>Flags Affected</h2><p>None.</p>"""


def reference_pages(folder):
    """A few pages of our own, laid out as those of Intel's instruction reference are."""
    folder.mkdir()
    for name, opcode, symbol, title in [
        ("PADDD", "FE", "+", "Sum of Lanes"),
        ("PSUBD", "FA", "-", "Difference of Lanes"),
        ("PXOR", "EF", "XOR", "Bits That Differ"),
        ("PAND", "DB", "AND", "Bits in Common"),
    ]:
        (folder / f"{name}.html").write_text(PAGE.format(name=name, opcode=opcode, symbol=symbol, title=title))
    return folder


def test_every_built_in_target_has_a_slice():
    assert sorted([*SLICES, "gemmini"]) == target.built_in()


def test_gemmini_is_drafted_from_its_prose_without_a_device(tmp_path, monkeypatch):
    """An accelerator is built whole, which on Spike takes minutes."""
    catalog.find("gemmini") or pytest.skip("needs the vendor's manual gemmini in ISAMINE_MANUALS")
    monkeypatch.setenv("PATH", "")
    results = isamine.build("gemmini", tmp_path, skip=["timing", "kernels"]).by_key
    assert {result.verdict for result in results.values()} == {"untested"}
    assert "for r, c in grid(rows, columns)" in results["mvin"].term
    assert "sum(" in results["matmul.compute.preloaded"].term


@pytest.mark.parametrize("name", SLICES)
def test_a_slice_builds(name, request, tmp_path):
    chosen, (instruction, standing), options = target.load(name), SLICES[name], {}
    if chosen.device["driver"] == "host":
        request.getfixturevalue("avx2")
    if (command := chosen.device.get("command")) and not shutil.which(command[0]):
        pytest.skip(f"needs {command[0]}, from the package qemu-user")
    manuals = [catalog.find(manual) for manual in chosen.manual.catalog[:1]]
    if name == "x86-sdm" and not all(manuals):
        manuals = [reference_pages(tmp_path / "pages")]
    if not all(manuals):
        pytest.skip(f"needs the manual {chosen.manual.catalog[0]} in ISAMINE_MANUALS")
    if name in ("riscv-vcrypto", "thead") and "version 7" in subprocess.getoutput(f"{command[0]} --version"):
        pytest.skip("needs QEMU 8.2 or later")
    if name == "blackhole":
        options = {"answers": [RECORD]}
    out = tmp_path / "out"

    report = isamine.build(name, out, manuals=manuals, only=[instruction], skip=["timing", "kernels"], **options)

    assert report.totals == {standing: 1} and report.platform_lines > 0
    if standing in ("accepted on silicon", "accepted on simulator") and not options and name not in NO_ADDITION:
        assert any(found.operation == "addi(i32, i32) -> i32" and found.ran for found in patterns.read(out).patterns)
        lanes = np.array([1, -2, 2**31 - 1, 40], np.int32)
        assert (isamine.compile_kernel(out, ADD)(lanes, lanes[::-1].copy()) == lanes + lanes[::-1]).all()


def test_a_route_that_compiles_its_probes_asks_for_a_toolchain(tmp_path):
    path = tmp_path / "bare.toml"
    path.write_text('format = 1\n[probe]\nroute = "intrinsic"\ninclude = []\n[device]\ndriver = "none"\n')
    assert target.load(path).triple == ""
    with pytest.raises(isamine.InputError, match=r"needs a compiler. Add \[toolchain\]"):
        isamine.build(path, tmp_path / "out", manuals=[Path(__file__).parent / "reports" / "quill.h"], model="none")


def test_a_shift_by_an_immediate_compiles(tmp_path):
    if not catalog.find("riscv-v"):
        pytest.skip("needs the manual riscv-v in ISAMINE_MANUALS")
    report = isamine.build("riscv-v", tmp_path, only=["vsll.vi"], skip=["timing", "kernels"])
    assert not [notice for notice in report.notices if "dropped" in notice]
    assert any(found.operation == "shli(i32, k) -> i32" and found.ran for found in patterns.read(tmp_path).patterns)


def test_a_diagram_is_compared_only_with_the_mnemonic_that_it_is_drawn_for():
    """A probe of `subs` also has the compiler's own `sub`, which makes room on the stack."""
    source, fields = Source("manual.md"), (BitField(name="", high=15, low=11, value=7),)
    drawn = Encoding(source=source, width=16, fields=fields, syntax="SUBS <Rdn>,#<imm8>")
    instruction = Instruction("SUB", Entry(names=("SUB",), source=source, encodings=(drawn,)))
    ((_, checked),) = opcodes._compared(instruction, [("sub", b"\xd8\xb0"), ("subs", b"\x01\x3a")])
    assert checked.marked.check == "confirmed"
