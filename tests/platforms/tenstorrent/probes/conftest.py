"""A small machine of our own, with a manual and a target file, and Tenstorrent's pages where they are present."""

import os
import shutil
from importlib.util import find_spec

import pytest

from isamine.corpora import catalog

STATE = """# Registers

```c
union {uint32_t u32; int32_t i32;} R[5][8];
bool Active[8];
```
"""
PAGE = """# `{name}`

**Summary:** {summary}

## Syntax

```c
{name}(Mode, S, D)
```

## Encoding

![]({name}.svg)

## Functional model

```c
{model}
```
{more}"""
MODELS = {
    "VADD": (
        "Adds or subtracts each lane.",
        "lanewise {\n  if (Active) {\n    if (Mode > MODE_SUB) UndefinedBehaviour();\n"
        "    R[D].u32 = Mode == MODE_SUB ? R[D].u32 - R[S].u32 : R[D].u32 + R[S].u32;\n  }\n}",
        "\nSupporting definitions:\n\n```c\n#define MODE_SUB 1\n```\n\n## Instruction scheduling\n\n"
        "If `VADD` is used, hardware will automatically stall the thread for one cycle. It misses these:\n\n"
        "Cases that it misses:\n* `VROT`: it is taken to read nothing.\n\n"
        "In the above cases, software must leave a gap of at least two cycles.\n",
    ),
    "VROT": (
        "Rotates the lanes.",
        "auto old = R[S];\nfor (unsigned Lane = 0; Lane < 8; ++Lane) {\n"
        "  R[D][Lane].u32 = old[(Lane + Mode) & 7].u32;\n}",
        "",
    ),
    "VSUM": (
        "Makes each lane the sum of itself and those before it.",
        "uint32_t total = 0;\nlanewise {\n  total += R[S].u32;\n  R[D].u32 = total;\n}",
        "",
    ),
    "VTOP": ("Copies to a high register only.", "lanewise {\n  if (D >= 2) R[D].u32 = R[S].u32;\n}", ""),
    "VLOST": ("Calls something that is defined nowhere.", "lanewise {\n  R[D].u32 = Mystery(R[S].u32);\n}", ""),
}
TARGET = '''format = 1
[manual]
paths = ["manual"]
[toolchain]
triple = "riscv32-unknown-elf"
flags = ["-march=rv32im"]
[device]
driver = "tenstorrent"
arch = "BLACKHOLE"
card = 99
start = []
stop = []
[probe]
route = "raw"
probed = ["V*"]
lanes = 8
definitions = "#define lanewise for (unsigned Lane = 0; Lane < 8; ++Lane)"
harness = """static inline void issue(u32 word) { AT(64) = word; }
static void run(u32 word) { issue(word); }

static void reset(void) { VSUM(.D = 1); }"""
instructions = { "VADD VROT" = { modes = ["Mode"] } }
[probe.state.Active]
load = ["AT(0) = v[0];"]
read = ["v[0] = AT(0);"]
[probe.state.R]
fields = ["S", "D"]
registers = 4
load = ["VROT(.D = n); AT(4) = v[0];", "AT(8) = v[0];"]
read = ["v[0] = AT(4);"]
'''


def _diagram(fields, width=32):
    def x(bit):
        return 10 + 20 * (width - bit)

    marks = [f'<rect x="10" y="20" width="{20 * width}" height="30" stroke="black"/>']
    marks += [f'<text x="{x(bit) - 10}" y="15">{bit}</text>' for bit in range(width)]
    for label, high, low in fields:
        marks += [f'<line x1="{x(edge)}" y1="20" x2="{x(edge)}" y2="50"/>' for edge in (high + 1, low)]
        marks.append(f'<text x="{(x(high + 1) + x(low)) / 2}" y="35">{label}</text>')
    return f'<svg xmlns="http://www.w3.org/2000/svg">{"".join(marks)}</svg>'


@pytest.fixture(scope="session")
def diagram():
    """Draws fields, each a label with its highest and lowest bit."""
    return _diagram


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    """The path of the small machine's target file."""
    folder = tmp_path_factory.mktemp("toy")
    (folder / "manual").mkdir()
    (folder / "manual" / "Registers.md").write_text(STATE)
    for opcode, (name, (summary, model, more)) in enumerate(MODELS.items(), 0x40):
        (folder / "manual" / f"{name}.md").write_text(PAGE.format(name=name, summary=summary, model=model, more=more))
        fields = [(f"{opcode:#x}", 31, 24), ("Mode", 13, 12), ("S", 7, 4), ("D", 3, 0)]
        (folder / "manual" / f"{name}.svg").write_text(_diagram(fields))
    (folder / "toy.toml").write_text(TARGET)
    return folder / "toy.toml"


@pytest.fixture(scope="session")
def pages(tmp_path_factory):
    """Copies the coprocessor's pages to a new folder, and gives the manuals for a build."""
    found = [catalog.find(name) for name in ("blackhole", "blackhole-fma")]
    if not all(found):
        pytest.skip("needs the manuals blackhole and blackhole-fma in ISAMINE_MANUALS")

    def copy():
        folder = tmp_path_factory.mktemp("pages")
        for part in ("BlackholeA0/TensixTile/TensixCoprocessor", "WormholeB0/TensixTile/TensixCoprocessor", "Diagrams"):
            shutil.copytree(found[0] / part, folder / part, copy_function=shutil.copyfile)
        return [folder, found[1]]

    return copy


@pytest.fixture(scope="session")
def ttsim():
    if not os.environ.get("TT_METAL_SIMULATOR") or not find_spec("tt_umd"):
        pytest.skip("needs tt-umd, and ttsim's library in TT_METAL_SIMULATOR")
