"""A harness synthesized from the pages of a small machine of our own, whose simulator is the C of its target."""

import ctypes
import json
import platform
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pytest

import isamine
from isamine.backends.codegen import generator
from isamine.errors import InputError
from isamine.knowledge import isa
from isamine.platforms.tenstorrent import monitor
from isamine.platforms.tenstorrent.probes import harness
from isamine.verify.devices import DeviceFault
from isamine.verify.portable import Fault
from isamine.verify.toolchain import Compiler

STATE = "# State\n\n```c\nunion {uint32_t u32;} R[4][8];\nbool On[8];\nuint16_t Mem[64][8];\n```\n"
PAGE = """# `{0}`

**Summary:** An instruction.

## Syntax

```c
{0}({1})
```

## Encoding

![]({0}.svg)

## Functional model

```c
for (unsigned Lane = 0; Lane < 8; ++Lane) {{
  if (On[Lane]) {2};
}}
```
"""
PLACES = {"Imm": (23, 8), "Row": (13, 8), "Mode": (5, 4), "S": (3, 2), "D": (1, 0)}
D, S = "R[D][Lane].u32", "R[S][Lane].u32"
MODELS = {
    "VSET": ("Imm Mode D", f"{D} = Mode & 1 ? {D} & 0xffff | Imm << 16 : {D} & 0xffff0000 | Imm"),
    "VORI": ("Imm D", f"{D} = {D} | Imm"),
    "VSHL": ("Imm D", f"{D} = {D} << (Imm & 31)"),
    "VSIGN": ("S", f"On[Lane] = {S} >> 31"),
    # The first mode copies all values but one, and the second exchanges two bytes.
    "VST": (
        "Row Mode S",
        f"Mem[Row][Lane] = Mode == 0 ? ({S} ? {S} : 1) : Mode == 1 ? {S} << 8 | {S} >> 8 & 255 : {S} >> 16",
    ),
    "VXOR": ("S D", f"{D} = {D} ^ {S}"),
}
CASES = "\n".join(f"    case {code}: {model}; break;" for code, (_, model) in enumerate(MODELS.values(), 0x40))
FIELDS = ", ".join(f"{name} = w >> {low} & {(2 << high - low) - 1}" for name, (high, low) in PLACES.items())
TARGET = f'''format = 1
manual.paths = ["manual"]
toolchain = {{ triple = "riscv32-unknown-elf", flags = ["-march=rv32im"] }}
device = {{ driver = "tenstorrent", arch = "NONE", start = [], stop = [] }}
[probe]
route = "raw"
lanes = 8
probed = ["V*"]
moves = ["VSET", "VORI", "VSHL", "VSIGN", "VST"]
choices = {{ Mode = [0, 1, 2], Row = [4, 5] }}
harness = """static struct {{ u32 u32; }} R[4][8];
static u32 On[8], Parked[8];
static unsigned short Mem[64][8];
static void issue(u32 w) {{
  u32 {FIELDS};
  EACH(Lane, 8) if (On[Lane]) switch (w >> 24) {{
{CASES}
  }} }}
static void run(u32 word) {{ issue(word); }}
static void reset(void) {{ EACH(k, 8) On[k] = 1; }}"""
recipes = """void read_Mem() {{
  EACH(k, count) v[k] = Mem[(n + k) / 8][k % 8];
}}
void before_On() {{
  EACH(k, 8) On[k] = Parked[k];
}}
void after_On() {{
  EACH(k, 8) Parked[k] = On[k], On[k] = 1;
}}"""
[probe.state]
Mem = {{ shape = [2, 8], scratch = 60 }}
On = {{ enable = "reset();", disable = ["On[n] = 0;"] }}
R = {{ fields = ["S", "D"], registers = 4 }}
'''


@dataclass
class Native:
    """Runs the monitor's routines on this machine."""

    folder: Path
    name: str = "a stand-in"
    evidence: str = "simulator"
    absence: None = None
    flags: tuple = ()
    routines: list = field(default_factory=list)

    def load(self, built):
        source, library = built.source.partition("__attribute__((used))")[0], self.folder / "monitor.so"
        compiler = Compiler(f"{platform.machine()}-linux-gnu", ["-O1", "-w", "-fPIC", "-fno-builtin"])
        assert not compiler.run(source, "-c", "-o", self.folder / "monitor.o").failure
        generator.link("-shared", "-Bsymbolic", "-o", library, self.folder / "monitor.o")
        routine = ctypes.CFUNCTYPE(None, *[ctypes.c_uint32] * 3, ctypes.c_void_p)
        self.routines += (routine * len(built.routines)).in_dll(ctypes.CDLL(str(library)), "isamine_routines")
        return built

    def exchange(self, steps, jobs):
        jobs = jobs.copy()
        for row in jobs:
            for routine, number, count, at in steps:
                self.routines[routine](int(row[number]), int(row[1]), count, row.ctypes.data + 4 * at)
        return jobs

    def run(self, instruction, rows):
        try:
            image = monitor.load(instruction.probe.image.read_bytes())
            answers = monitor.run(image, self.exchange, rows.tobytes(), len(rows))
        except Fault as fault:
            raise DeviceFault(str(fault)) from None
        return np.frombuffer(answers, np.uint8).reshape(len(rows), -1)


def build(folder, diagram, only, old="", new=""):
    """`old` is replaced in the manual alone."""
    (folder / "manual").mkdir()
    (folder / "manual" / "State.md").write_text(STATE)
    for code, (name, (fields, model)) in enumerate(MODELS.items(), 0x40):
        page = PAGE.format(name, ", ".join(fields.split()), model.replace(old, new))
        drawn = [(f"{code:#x}", 31, 24), *((label, *PLACES[label]) for label in fields.split())]
        (folder / "manual" / f"{name}.md").write_text(page)
        (folder / "manual" / f"{name}.svg").write_text(diagram(drawn))
    (folder / "toy.toml").write_text(TARGET)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("isamine.platforms.tenstorrent.Tenstorrent.device", device := Native(folder))
        patch.setattr(harness, "compiled", lambda built, *_: device.load(built))
        report = isamine.build(folder / "toy.toml", folder / "out", only=only, model="none", skip=["timing", "kernels"])
    return report, {result.name: result for result in report.instructions}


@pytest.fixture(scope="module")
def built(tmp_path_factory, diagram):
    folder = tmp_path_factory.mktemp("synthesis")
    return folder / "out", *build(folder, diagram, ["VSET", "VXOR", "VST"])


def test_instructions_are_accepted_through_recipes_that_nobody_wrote(built):
    _, report, _ = built
    assert report.totals == {"accepted on simulator": 3} and not report.errata


def test_an_instruction_of_the_harness_is_probed_without_itself_where_there_is_a_way(built):
    out, _, results = built
    assert [way.names for way in isa.read(out).transfers if not way.source] == [["VSET"], ["VSHL", "VORI"]]
    assert not any("itself" in limit for limit in results["VSET"].limits)
    assert any("VST itself" in limit for limit in results["VST"].limits)


def test_a_move_that_changes_a_single_value_is_not_used(built):
    (way,) = (way for way in isa.read(built[0]).transfers if (way.source, way.destination) == ("R", "Mem"))
    assert {move.fields["Mode"] for part in way.rounds for move in part.moves} == {1, 2}


def test_a_wrong_page_in_the_harness_blames_no_other_instruction(tmp_path, diagram):
    _, results = build(tmp_path, diagram, ["VXOR"], f"{S} << 8 | {S} >> 8 & 255", S)
    assert (results["VXOR"].verdict, results["VXOR"].manual) == ("inconclusive", "unchecked")
    assert "The harness cannot set and read back" in results["VXOR"].reason


def test_state_that_no_move_reaches_is_named(tmp_path, diagram):
    _, results = build(tmp_path, diagram, ["VXOR"], f"{S} >> 31", f"{S} == 5")
    assert results["VXOR"].verdict == "untested" and "no recipe to set On" in results["VXOR"].reason


def test_a_recipe_with_a_misspelt_name_is_refused(built, tmp_path):
    (target := built[0].parent / "misspelt.toml").write_text(TARGET.replace("after_On", "after_on"))
    with pytest.raises(InputError, match="no key names the function after_on"):
        isamine.build(target, tmp_path, model="none")


def test_a_stored_transfer_cannot_bring_its_own_c(built, tmp_path):
    stored = json.loads((built[0] / isa.PATH).read_text())
    stored["transfers"][0]["rounds"][0]["moves"][0]["name"] = "run(1); VSET"
    (tmp_path / isa.PATH).parent.mkdir()
    (tmp_path / isa.PATH).write_text(json.dumps(stored))
    with pytest.raises(InputError):
        isa.read(tmp_path)
