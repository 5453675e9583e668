"""A small chip whose manual is also its implementation, with a target file and a finished build of it."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

import isamine

ENTRY = """
/// {words}
///
/// \\code{{.operation}}
/// FOR j := 0 TO 3
///   result[j*32+31:j*32] := a[j*32+31:j*32] {symbol} b[j*32+31:j*32]
/// ENDFOR
/// \\endcode
static inline words {name}(words a, words b) {{ return a {operator} b; }}
"""
UNEXPLAINED = """
/// Does something else to the 32-bit lanes.
///
/// \\param a
///    A 128-bit vector of [4 x i32].
/// \\param b
///    A 128-bit vector of [4 x i32].
/// \\returns A 128-bit vector of [4 x i32].
static inline words q_other(words a, words b) { return a * 3 + b; }
"""
MANUAL = "".join(
    [
        "typedef unsigned words __attribute__((vector_size(16)));\n",
        ENTRY.format(name="q_add", words="Adds the 32-bit lanes.", symbol="+", operator="+"),
        ENTRY.format(name="q_sub", words="Subtracts the 32-bit lanes.", symbol="+", operator="-"),
        ENTRY.format(name="q_xor", words="Takes the exclusive or of the 32-bit lanes.", symbol="XOR", operator="^"),
        UNEXPLAINED,
    ]
)
TARGET = """format = 1
[manual]
paths = ["chip.h"]
[toolchain]
triple = "x86_64-linux"
flags = ["-I{folder}"]
[probe]
route = "intrinsic"
include = ["chip.h"]
"""
ADD = """func.func @add(%a: tensor<8xi32>, %b: tensor<8xi32>) -> tensor<8xi32> {
  %sum = arith.addi %a, %b : tensor<8xi32>
  return %sum : tensor<8xi32>
}
"""


@dataclass(frozen=True)
class Chip:
    folder: Path
    term = "result.u32[i] = a.u32[i] * 3 + b.u32[i]"
    """That of the one instruction that is left open."""
    program = ADD

    @property
    def target(self):
        return self.folder / "chip.toml"

    @property
    def manual(self):
        return self.folder / "chip.h"

    @property
    def out(self):
        return self.folder / "out"

    def build(self, **options):
        quick = {
            "model": "none",
            "skip": ["timing", "kernels"],
            "effort": isamine.Effort(without=["search", "analogy"]),
        }
        return isamine.build(self.target, self.out, **quick | options)

    def contents(self):
        files = (path for path in self.out.rglob("*") if path.is_file() and path.name != ".isamine.lock")
        return {path.relative_to(self.out).as_posix(): path.read_bytes() for path in files}


@pytest.fixture(scope="session")
def original(avx2, tmp_path_factory):
    chip = Chip(tmp_path_factory.mktemp("original"))
    chip.manual.write_text(MANUAL)
    chip.target.write_text(TARGET)
    chip.build()
    return chip


@pytest.fixture
def chip(original, tmp_path):
    """A copy with its build. Its target file names the original's headers, so that the probes are in the cache."""
    copy = Chip(shutil.copytree(original.folder, tmp_path / "project"))
    copy.target.write_text(TARGET.replace("{folder}", str(original.folder)))
    return copy


@pytest.fixture
def unbuilt(avx2, tmp_path):
    """One that has nothing in common with another, in a folder whose name has a space."""
    chip = Chip(tmp_path / "my project")
    chip.folder.mkdir()
    chip.manual.write_text(MANUAL)
    chip.target.write_text(TARGET.replace("{folder}", str(chip.folder)))
    return chip
