"""A small unit of our own, with four registers of eight lanes, whose harness is also its simulator.

Its multiplier writes its result two words late and nothing stalls, so a schedule that misses the hazard goes wrong.
"""

import ctypes
import platform
from tempfile import mkdtemp

import numpy as np
import pytest

from isamine.backends.codegen import generator, manifest
from isamine.backends.codegen.driver import compile_file
from isamine.backends.isel import patterns
from isamine.corpora.target import load
from isamine.knowledge import files, isa
from isamine.knowledge.documents import Source
from isamine.knowledge.entries import BitField, Encoding
from isamine.knowledge.machines import Binding, Hazard, Latency
from isamine.knowledge.results import OperandRecord
from isamine.platforms.tenstorrent.codegen.generator import RawGenerator
from isamine.verify.toolchain import Compiler

from folders import derive, write_exports

PAGE = Source(file="unit.md", line=1)
PLACES = {"D": (23, 22), "A": (21, 20), "B": (19, 18), "Imm": (15, 0)}
LANEWISE = {
    "ADD": ("D.u32[i] + A.u32[i]", "d + a"),
    "SUB": ("A.u32[i] - D.u32[i]", "a - d"),
    "AND": ("A.u32[i] & B.u32[i]", "a & b"),
    "OR": ("D.u32[i] | A.u32[i]", "d | a"),
    "XOR": ("A.u32[i] ^ B.u32[i]", "a ^ b"),
    "SHL": ("A.u32[i] << (B.u32[i] & 31)", "a << (b & 31)"),
    "SHR": ("A.u32[i] >> (B.u32[i] & 31)", "a >> (b & 31)"),
    "SAR": ("A.i32[i] >> (B.u32[i] & 31)", "(int)a >> (b & 31)"),
    "CLZ": ("32 - bit_length(A.u32[i])", "a ? __builtin_clz(a) : 32"),
    "MUL": ("A.u32[i] * B.u32[i]", "a * b"),
    "MULH": ("A.u32[i] * B.u32[i] >> 32", "(unsigned long long)a * b >> 32"),
    "ADDI": ("A.u32[i] + Imm.i16[0]", "a + (short)w"),
    "MOV": ("A.u32[i]", "a"),
    "LI": ("Imm.i16[0]", "(short)w"),
    "HIGH": ("Imm.u16[0] << 16", "w << 16"),
    "LOW": ("D.u32[i] & 0xffff0000 | Imm.u16[0]", "d & 0xffff0000 | w & 0xffff"),
    "LD": ("Mem.u32[i]", "Mem[w & 0xffff][k]"),
}
NAMES = [*LANEWISE, "ST", "IDLE", "MAC"]
LATE = ("MUL", "MULH")
CASES = "\n".join(f"    case {NAMES.index(name)}: r[k] = {text}; break;" for name, (_, text) in LANEWISE.items())
TARGET = f'''format = 1
[manual]
paths = ["."]
[toolchain]
triple = "riscv32-unknown-elf"
flags = ["-march=rv32im"]
[device]
driver = "tenstorrent"
arch = "NONE"
card = 99
start = []
stop = []
[probe]
route = "raw"
probed = ["*"]
lanes = 8
memory = 0x100000
slots = {{ load = "LD", store = "ST", address = "Imm", count = 40 }}
harness = """static u32 R[4][8], Mem[256][8], late[3][9], P[8], Q[16], S[8], Half;
static void issue(u32 w) {{
  u32 op = w >> 24, r[8];
  EACH(k, 8) {{ u32 d = R[w >> 22 & 3][k], a = R[w >> 20 & 3][k], b = R[w >> 18 & 3][k]; switch (op) {{
{CASES}
    case {NAMES.index("ST")}: Mem[w & 0xffff][k] = a; break;
    case {NAMES.index("MAC")}: EACH(j, 4)
      S[k] += ((int)P[k / 4 * 4 + j] << 23 >> 23 & (Half ? 15 : -16)) * ((short)Q[4 * j + k % 4] >> 4); }} }}
  int slow = op == {NAMES.index("MUL")} || op == {NAMES.index("MULH")};
  if (op < {len(LANEWISE)}) EACH(k, 8) *(slow ? &late[2][k] : &R[w >> 22 & 3][k]) = r[k];
  late[2][8] = slow ? 4 + (w >> 22 & 3) : 0;
  if (late[0][8]) EACH(k, 8) R[late[0][8] - 4][k] = late[0][k];
  EACH(k, 9) late[0][k] = late[1][k], late[1][k] = late[2][k]; }}
static void run(u32 word) {{ issue(word); }}
static void reset(void) {{ Half = 0; }}"""
[probe.state]
Half = {{ load = ["Half = v[0];"] }}
P = {{ shape = [2, 4], mask = 0x1ff, load = ["EACH(k, count) P[k] = v[k];"] }}
Q = {{ shape = [4, 4], mask = 0xfff0, load = ["EACH(k, count) Q[k] = v[k];"] }}
S = {{ shape = [2, 4], load = ["EACH(k, count) S[k] = v[k];"], read = ["EACH(k, count) v[k] = S[k];"] }}
[probe.state.R]
fields = ["D", "A", "B"]
registers = 4
load = ["EACH(k, 8) R[n][k] = v[k];"]
read = ["EACH(k, 8) v[k] = R[n][k];"]
'''


def definition(name, term, reads, writes, fixed=None, form=""):
    counts = {"Q": 16}
    names = [*dict.fromkeys([*reads, *writes])]
    fields = [
        BitField(name=each, high=PLACES[each][0], low=PLACES[each][1])
        for each in [*names, *(fixed or ())]
        if each in PLACES
    ]
    opcode = BitField(name="", high=31, low=24, value=NAMES.index(name))

    def operand(each):
        return OperandRecord(name=each, bits=16 if each == "Imm" else 32 * counts.get(each, 8))

    def binding(each):
        state, index = ("R", (each,)) if each in PLACES else (each, ())
        return Binding(operand=each, state=state, index=index, count=counts.get(each, 8), written=each in writes)

    return isa.Definition(
        name=name,
        form=form,
        source=PAGE,
        verdict="accepted",
        evidence="simulator",
        limits=(),
        inputs=map(operand, reads),
        outputs=map(operand, writes),
        term=term,
        encodings=[Encoding(source=PAGE, width=32, fields=[opcode, *fields])],
        bindings=[binding(each) for each in names if each != "Imm"],
        fixed=fixed or {},
    )


def definitions():
    for name, (term, _) in LANEWISE.items():
        reads = [each for each in ("D", "A", "B", "Imm", "Mem") if f"{each}." in term]
        yield definition(name, f"D.u32[i] = {term}", reads, ["D"], {"Imm": 3} if name == "LD" else None)
    yield definition("ST", "Mem.u32[i] = A.u32[i]", ["A"], ["Mem"], {"Imm": 3})
    watching = definition("IDLE", "Mem.u32[i] = Mem.u32[i]", ["Mem"], ["Mem"])
    yield watching.model_copy(update={"bindings": (Binding(operand="Mem", state="Mem", count=8),)})
    for half, part in enumerate(("(i9(P.u32[{0}]) & -16)", "(P.u32[{0}] & 15)")):
        products = (f"{part.format(f'i // 4 * 4 + {j}')} * i12(Q.u32[{4 * j} + i % 4] >> 4)" for j in range(4))
        term = f"S.u32[i] = S.u32[i] + {' + '.join(products)}"
        yield definition("MAC", term, ["P", "Q", "S"], ["S"], {"Half": half}, f"Half={half}")


def mined(without=()):
    kept = [each for each in definitions() if each.name not in without]
    return isa.Isa(
        target="unit",
        instructions=kept,
        encodings={each.name: each.encodings for each in kept},
        hazards=[Hazard(after=LATE, cycles=2, automatic=False, text="Leave two words.", source=PAGE)],
        latencies=[Latency(name=name, cycles=3, text="3", source=PAGE) for name in LATE],
    )


@pytest.fixture(scope="session")
def make_unit(tmp_path_factory):
    def make(without=()):
        out = tmp_path_factory.mktemp("unit")
        (out / "unit.toml").write_text(TARGET)
        files.write(out / isa.PATH, mined(without).model_dump_json())
        derive(out, load(out / "unit.toml"))
        write_exports(out)
        return out

    return make


@pytest.fixture(scope="session")
def unit(make_unit):
    return make_unit()


@pytest.fixture(scope="session")
def simulate(unit, tmp_path_factory):
    """Builds generated C for this machine, behind the unit's harness. Gives a function of a name and arrays."""
    raw = RawGenerator(patterns.read(unit))
    recipes = [each for each in raw.routines if "isamine_enter" not in each]
    monitor = raw.settings.harness.replace("void run(", "void run_word(") + "".join(
        f"\nstatic void recipe{n}(u32 n, u32 spare, u32 count, u32 *v) {{ {text} }}" for n, text in enumerate(recipes)
    )
    table = ", ".join(f"recipe{n}" for n in range(len(recipes)))
    monitor += f"\nvoid (*const isamine_routines[])(u32, u32, u32, u32 *) = {{ {table} }};"

    def build(path):
        library = f"{mkdtemp(dir=tmp_path_factory.getbasetemp())}/kernel"
        source = path.read_text() + "#define run run_word\n" + monitor
        compiler = Compiler(f"{platform.machine()}-linux-gnu", ["-O1", "-w", "-fPIC", "-fno-strict-aliasing"])
        assert not compiler.run(source, "-c", "-o", f"{library}.o").failure
        generator.link("-shared", "-Bsymbolic", "-o", f"{library}.so", f"{library}.o")
        loaded, entries = ctypes.CDLL(f"{library}.so"), manifest.Manifest.find(path).entries

        def call(arrays, name=None):
            number, entry = next((n, each) for n, each in enumerate(entries) if name in (None, each.name))
            row = np.frombuffer(entry.row([each.tobytes() for each in arrays]), np.uint8).copy()
            loaded.isamine_enter(number, ctypes.c_void_p(row.ctypes.data))
            for array, data in zip(arrays, entry.parts(row.tobytes()), strict=True):
                array[...] = np.frombuffer(data, array.dtype).reshape(array.shape)

        return call

    return build


@pytest.fixture
def written(unit, tmp_path):
    """Compiles MLIR to a file with that suffix."""

    def write(text, suffix=".c", backend=unit, allow=()):
        (tmp_path / "kernel.mlir").write_text(text)
        compile_file(backend, tmp_path / "kernel.mlir", tmp_path / f"kernel{suffix}", allow=allow)
        return tmp_path / f"kernel{suffix}"

    return write


@pytest.fixture(scope="session")
def mapping():
    """MLIR that sets `%r` from `%a`, `%b` and `%c` at each element."""

    def text(body, type, length, result=None):
        given, made = f"memref<{length}x{type}>", f"memref<{length}x{result or type}>"
        return f"""func.func @f(%x: {given}, %y: {given}, %z: {given}, %out: {made}) {{
          linalg.map ins(%x, %y, %z : {given}, {given}, {given}) outs(%out : {made})
          (%a: {type}, %b: {type}, %c: {type}, %old: {result or type}) {{
            {body}
            linalg.yield %r : {result or type}
          }}
          return
        }}"""

    return text
