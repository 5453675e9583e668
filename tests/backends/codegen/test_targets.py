"""Patterns and compiled code are right however a target spells its registers, orders its bytes, or cuts its lanes."""

import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import isamine
from isamine.backends.codegen.driver import compile_kernel
from isamine.backends.isel import candidates, patterns
from isamine.ir.parser import parse
from isamine.knowledge import isa
from isamine.knowledge.documents import Source
from isamine.knowledge.results import OperandRecord

from folders import notices

INCLUDE = Path("/usr/lib/llvm-22/include")
TERMS = {
    "addi": "d.u32[i] = a.u32[i] + b.u32[i]",
    "maxsi": "d.i32[i] = max(a.i32[i], b.i32[i])",
    "shuffle": "d.u32[i] = a.u32[i // 2 + 2] if i % 2 else b.u32[i // 2 + 2]",
    "extsi": "d.i32[i] = a.i16[i]",
}


@dataclass(frozen=True)
class Chip:
    triple: str
    flags: str
    command: str
    registers: str
    load: str
    store: str
    lines: dict[str, str]
    """The mnemonic for each of the terms."""
    word: int
    """That of the addition, with every operand 0, as the architecture's manual gives it."""
    bits: int = 128
    text: str = "{}"

    def file(self, folder):
        if not shutil.which(program := self.command.split()[0]):
            pytest.skip(f"needs {program}, from the package qemu-user")
        (folder / "chip.toml").write_text(
            f'format = 1\n[manual]\npaths = ["chip.md"]\n[toolchain]\ntriple = "{self.triple}"\n'
            f'flags = {self.flags.split()}\n[probe]\nroute = "assembly"\n[[probe.operands]]\nmatch = "[dab]"\n'
            f'registers = {self.registers.split()}\nbits = {self.bits}\nload = "{self.load}"\nstore = "{self.store}"\n'
            f'text = "{self.text}"\n[[probe.operands]]\nmatch = "UIMM"\nrange = [0, 3]\n'
            f'[device]\ndriver = "runner"\ncommand = {self.command.split()}\nevidence = "simulator"\n'
        )
        return folder / "chip.toml"


def moves(load, store, address):
    return tuple(f"{mnemonic} {{register}}, {address}" for mnemonic in (load, store))


ALTIVEC = *moves("lvx", "stvx", "0, {address}"), {"addi": "vadduwm", "maxsi": "vmaxsw"}, 0x10000080
POWER9 = "powerpc64le-linux", "-mcpu=power9", "qemu-ppc64le -cpu power9"
NEON = {"addi": "add", "maxsi": "smax"}, 0x4EA08400
CHIPS = {
    "numbered": Chip(*POWER9, "1 2 3", *ALTIVEC),
    "named": Chip(*POWER9, "%v1 %v2 %v3", *ALTIVEC),
    "big-endian": Chip("powerpc-linux", "-mcpu=7400 -maltivec", "qemu-ppc -cpu 7400", "1 2 3", *ALTIVEC),
    "s390x": Chip(
        *("s390x-linux", "-march=z14", "qemu-s390x", "%v1 %v2 %v3", *moves("vl", "vst", "0({address})")),
        {"addi": "vaf", "maxsi": "vmxf", "shuffle": "vmrhf", "extsi": "vuplhw"},
        0xE700000020F3,
    ),
    # LLVM holds its vectors in another order than this load does, and gets their constants wrong.
    "big-endian msa": Chip(
        *("mips64-linux-gnuabi64", "-march=mips64r6 -mmsa", "qemu-mips64 -cpu I6400", "$w1 $w2 $w3"),
        *(*moves("ld.d", "st.d", "0({address})"), {"addi": "addv.w", "maxsi": "max_s.w"}, 0x7840000E),
    ),
    # No constraint can spell this load, so values pass through memory. Register 4 is also a digit of the suffix.
    "big-endian aarch64": Chip(
        *("aarch64_be-linux", "", "qemu-aarch64_be", "1 4 8"),
        *("ldr q{register}, [{address}]", "str q{register}, [{address}]", *NEON),
        text="v{}.4s",
    ),
    "scalar big-endian mips": Chip(
        *("mips-linux-gnu", "-march=mips32r2", "qemu-mips", "$12 $13 $14", *moves("lw", "sw", "0({address})")),
        *({"addi": "addu"}, 0x21, 32),
    ),
}
# It takes a scalar, a constant, an index, a quotient of indices, and an element that data chooses.
MIXED = """func.func @f(%a: memref<19xi32>, %at: memref<19xi32>, %out: memref<19xi32>, %s: i32, %d: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = arith.constant 19 : index
  %k = arith.constant 66051 : i32
  scf.for %i = %c0 to %n step %c1 {
    %r = arith.remui %i, %d : index
    %j = memref.load %at[%r] : memref<19xi32>
    %place = arith.index_cast %j : i32 to index
    %x = memref.load %a[%place] : memref<19xi32>
    %y = arith.index_cast %i : index to i32
    %0 = arith.addi %x, %y : i32
    %1 = arith.addi %0, %s : i32
    %2 = arith.addi %1, %k : i32
    memref.store %2, %out[%i] : memref<19xi32>
  }
  return
}"""
INTERLEAVE = """func.func @f(%a: memref<4xi32>, %b: memref<4xi32>) {
  %c0 = arith.constant 0 : index
  %x = vector.load %a[%c0] : memref<4xi32>, vector<4xi32>
  %y = vector.load %b[%c0] : memref<4xi32>, vector<4xi32>
  %r = vector.shuffle %x, %y [6, 2, 7, 3] : vector<4xi32>, vector<4xi32>
  vector.store %r, %a[%c0] : memref<4xi32>, vector<4xi32>
  return
}"""
WIDEN = """func.func @f(%a: tensor<19xi16>) -> tensor<19xi32> {
  %r = arith.extsi %a : tensor<19xi16> to tensor<19xi32>
  return %r : tensor<19xi32>
}"""


def elementwise(op, type="i32"):
    shape = f"tensor<19x{type}>"
    body = f"%r = arith.{op} %a, %b : {shape}\nreturn %r : {shape}"
    return f"func.func @f(%a: {shape}, %b: {shape}) -> {shape} {{ {body} }}"


def numbers(seed, dtype=np.int32):
    return np.random.default_rng(seed).integers(np.iinfo(dtype).min, np.iinfo(dtype).max, 19, dtype)


def definition(name, term, bits):
    sources = [OperandRecord(name=source, bits=bits) for source in "ab" if f"{source}." in term]
    return isa.Definition(
        name=name,
        syntax=f"{name} d, {', '.join(source.name for source in sources)}",
        source=Source(file="chip.md", line=1),
        verdict="accepted",
        evidence="simulator",
        limits=(),
        inputs=sources,
        outputs=[OperandRecord(name="d", bits=bits)],
        term=term,
    )


@pytest.fixture(scope="module", params=CHIPS)
def derived(request, backend, tmp_path_factory):
    chip = CHIPS[request.param]
    definitions = [definition(name, TERMS[op], chip.bits) for op, name in chip.lines.items()]
    return chip, backend(str(chip.file(tmp_path_factory.mktemp("chip"))), definitions)


def test_each_instruction_gets_its_pattern_and_the_device_bears_it_out(derived):
    chip, folder = derived
    known = patterns.read(folder)
    assert not known.failed and all(pattern.ran for pattern in known.patterns)
    assert {(p.operation.partition("(")[0], *p.instructions) for p in known.patterns} >= set(chip.lines.items())


def test_compiled_code_gives_the_right_values(derived):
    chip, folder = derived
    a, b, out, at = numbers(0), numbers(1), np.zeros(19, np.int32), np.arange(19, dtype=np.int32)[::-1].copy()
    compile_kernel(folder, MIXED)(a, at, out, 258, 7)
    assert out.tolist() == (a[at[np.arange(19) % 7]] + np.arange(19, dtype=np.int32) + 258 + 66051).tolist()
    if "maxsi" in chip.lines:
        assert compile_kernel(folder, elementwise("maxsi"))(a, b).tolist() == np.maximum(a, b).tolist()
    if "extsi" in chip.lines:
        assert compile_kernel(folder, WIDEN)(halves := numbers(2, np.int16)).tolist() == halves.tolist()
    if "shuffle" in chip.lines:
        compile_kernel(folder, INTERLEAVE)(mixed := a[:4].copy(), b[:4])
        assert mixed.tolist() == [b[2], a[2], b[3], a[3]]


def test_the_llvm_target_has_the_whole_register_file_and_the_architectures_words(derived):
    chip, folder = derived
    path = folder / "backend" / "target.td"
    assert f"// 32 of {chip.bits} bits" in path.read_text()
    words = re.findall(r"let Inst\{\d+\.\.\.(\d+)\} = (0x\w+);", path.read_text().split("\ndef I_")[1])
    assert sum(int(word, 16) << int(low) for low, word in words) == chip.word
    if not shutil.which("llvm-tblgen-22") or not INCLUDE.is_dir():
        pytest.skip("needs llvm-tblgen-22 and LLVM's headers")
    done = subprocess.run(["llvm-tblgen-22", "-I", INCLUDE, "-gen-dag-isel", path], capture_output=True, text=True)
    assert "ISD::ADD" in done.stdout, done.stderr


def built(chip, folder, *lines):
    entries = (f"## {line.split()[0]}\n\n### Syntax\n\n`{line}`\n\n### Description\n\nComputes d.\n" for line in lines)
    (folder / "chip.md").write_text("# Instructions\n\n" + "\n".join(entries))
    isamine.build(chip.file(folder), folder / "out", model="none", skip=["timing", "kernels"])
    assert not notices(folder / "out") and (folder / "out" / "backend" / "target.td").exists()
    return folder / "out"


def test_a_big_endian_manual_with_numbered_registers_and_an_immediate_becomes_a_backend(tmp_path):
    out = built(CHIPS["big-endian"], tmp_path, "vadduwm d, a, b", "vmaxsw d, a, b", "vand d, a, b", "vspltw d, b, UIMM")
    a, b = numbers(0, np.int16), numbers(1, np.int16)
    assert compile_kernel(out, elementwise("andi", "i16"))(a, b).tolist() == (a & b).tolist()


def test_a_scalar_manual_with_no_pseudocode_compiles_at_its_own_width_and_at_narrower_ones(tmp_path):
    chip = Chip(
        "riscv64-linux", "-march=rv64gc_zbb", "qemu-riscv64", "t3 t4 t5", *moves("ld", "sd", "0({address})"), {}, 0, 64
    )
    out = built(chip, tmp_path, "max d, a, b", "add d, a, b", "and d, a, b")
    a, b = numbers(0, np.int64), numbers(1, np.int64)
    assert compile_kernel(out, elementwise("maxsi", "i64"))(a, b).tolist() == np.maximum(a, b).tolist()
    assert (
        compile_kernel(out, elementwise("addi"))(numbers(2), numbers(3)).tolist() == (numbers(2) + numbers(3)).tolist()
    )


@pytest.mark.parametrize(
    ("term", "bits", "operations"),
    [
        (
            "d.i32[i] = max(a.i64[0], b.i64[0]) if i == 0 else max(a.i32[1], b.i32[1])",
            64,
            {("maxsi(i64, i64) -> i64", 1)},
        ),
        ("d.u8[i] = a.u32[i // 4] + b.u32[i // 4] >> i % 4 * 8", 128, {("addi(i32, i32) -> i32", 4)}),
        (
            "d.u32[i] = (a.u32[i] & 0x7f7f7f7f) + (b.u32[i] & 0x7f7f7f7f) ^ (a.u32[i] ^ b.u32[i]) & 0x80808080",
            128,
            {("addi(i8, i8) -> i8", 16)},
        ),
        ("d.u128[i] = u64(a.u64[0] - b.u64[0]) | a.u64[1] - b.u64[1] << 64", 128, {("subi(i64, i64) -> i64", 2)}),
        ("d.u16[i] = a.u16[i // 2] if i % 2 == 0 else 0", 128, {("extui(i16) -> i32", 4)}),
        # A carry crosses into the next byte on one input only.
        (
            "d.u16[i] = u8(a.u16[i] + b.u16[i]) | (a.u16[i] >> 8) + (b.u16[i] >> 8) + (a.u8[2 * i] == 0x79) << 8",
            128,
            set(),
        ),
    ],
)
def test_a_pattern_is_found_whatever_lanes_its_term_is_written_in(term, bits, operations):
    known = definition("any", term, bits)
    matches = candidates.Caller(known).matches(parse(term, known.signature))
    assert {(match.key, match.lanes) for match in matches} == operations
