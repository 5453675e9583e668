"""Code for a coprocessor, whose core is this machine and whose instructions are a C function of the prelude."""

import platform
import sys

import accelerators
import numpy as np
import pytest

import isamine
from isamine.backends.isel import derivation, patterns
from isamine.corpora import target
from isamine.knowledge.isa import Isa
from isamine.platform import platform_of

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
TARGET = f"""format = 1
[manual]
paths = ["unit.c"]
[toolchain]
triple = "{platform.machine()}-linux-gnu"
[probe]
route = "accelerator"
registers = ["first", "second"]
issue = "step(word, first, second)"
prelude = "unit.c"
[device]
driver = "host"
"""
UNIT = """static signed char tiles[16][4];
static int totals[4];
static void step(unsigned word, unsigned long long first, unsigned long long second) {
  signed char *memory = (signed char *)first, *tile = tiles[second & 15], *other = tiles[second >> 4 & 15];
  for (int n = 0; n < 4; n++) {
    int r = n / 2, c = n % 2;
    if (word == 1) tile[n] = memory[r * (second >> 4) + c];
    if (word == 2) totals[n] = (first ? totals[n] : 0) + tile[2 * r] * other[c] + tile[2 * r + 1] * other[2 + c];
    for (int b = 0; b < 4 && word == 3; b++) memory[r * second + 4 * c + b] = totals[n] >> 8 * b;
  }
}
"""
OPERATIONS = {
    "load at:64 t:4 pitch:60": "for r, c in grid(2, 2):\n    T[t, 2 * r + c] = M[at + r * pitch + c]",
    "multiply adds:1 unused:63 a:4 b:4": "assert unused == 0\nfor r, c in grid(2, 2):\n"
    "    Y[r, c] = (Y[r, c] if adds else 0) + sum(T[a, 2 * r + k] * T[b, 2 * k + c] for k in range(2))",
    "store at:64 pitch:64": "for r, c, b in grid(2, 2, 4):\n    M[at + r * pitch + 4 * c + b] = Y[r, c] >> 8 * b",
}
PRODUCT = """func.func @f(%a: tensor<4x6xi8>, %b: tensor<6x3xi8>) -> tensor<4x3xi32> {
  %c = stablehlo.dot %a, %b : (tensor<4x6xi8>, tensor<6x3xi8>) -> tensor<4x3xi32>
  return %c : tensor<4x3xi32>
}"""


def test_the_core_fills_in_the_addresses_of_its_arrays_and_packs_the_rest(tmp_path, arrays):
    (tmp_path / "unit.c").write_text(UNIT)
    (tmp_path / "unit.toml").write_text(TARGET)
    (tmp_path / "product.mlir").write_text(PRODUCT)
    unit, state = platform_of(target.load(str(tmp_path / "unit.toml"))), ["T i8 16 4", "Y i32 2 2", f"M i8 {1 << 64}"]
    where = {"registers": ("first", "second"), "origin": unit.programs().device.origin}
    isa = Isa(target="unit", instructions=(), machine=accelerators.described(state, OPERATIONS, 160, **where))
    found = derivation.derive(unit, isa, None)
    assert [pattern.ran for pattern in found.patterns] == [True] * 4
    (tmp_path / "backend").mkdir()
    (tmp_path / patterns.ISA).write_bytes(isa.contents)
    (tmp_path / patterns.PATH).write_text(found.model_dump_json())
    remarks = isamine.compile_file(tmp_path, tmp_path / "product.mlir", tmp_path / "product.o")
    assert remarks[0] == "@f: host: packing 1 operand into tiles."
    a, b = arrays((4, 6), (6, 3))
    assert (isamine.Kernel(tmp_path, tmp_path / "product.o")(a, b) == a.astype(np.int32) @ b).all()
