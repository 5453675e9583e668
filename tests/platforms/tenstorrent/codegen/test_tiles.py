"""The source of a compute kernel for tt-metal."""

import re

import numpy as np
import pytest

from isamine.errors import InputError

LOOP = """func.func @f(%x: memref<64xi32>, %y: memref<64xi32>) {{
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %n = arith.constant {stop} : index
  scf.for %i = %zero to %n step %one {{
    %v = memref.load %x[{place}] : memref<64xi32>
    %k = arith.index_cast %i : index to i32
    memref.store {value}, %y[%i] : memref<64xi32>
  }}
  return
}}"""


def test_its_words_compute_the_function_at_every_place_in_the_tiles(written, simulate, mapping, tmp_path):
    text = mapping("%p = arith.mulf %a, %b : f32\n%r = arith.addf %p, %c : f32", "f32", 256)
    source = written(text, ".cpp").read_text()
    assert "c_2 in, Float32, argument 3" in source and "c_16 out, Float32, argument 4" in source
    tiles = int(re.search(r">= (\d+),", source)[1])
    assert tiles > 4 and "dst_full_sync_en," in source

    # The runtime's part: the arguments become tiles, and each address moves on by one slot for each turn.
    lines = re.findall(r"TTI_INSN\((\w+)\);  // (\w+)", source)
    turn = "".join(f"run({word} + {'at' if name in ('LD', 'ST') else 0});" for word, name in lines)
    program = written(text).read_text().replace("void isamine_enter(", "void unused(")
    (tmp_path / "tiles.c").write_text(f"""{program}
      static u32 Mem[256][8];
      void isamine_enter(u32 number, u32 *row) {{
        memcpy(Mem, row, 3 * 1024);
        EACH(at, 32) {{ {turn} }}
        memcpy(row + 3 * 256, Mem[3 * 32], 1024);
        EACH(k, 8 * (256 - {32 * tiles})) if (Mem[{32 * tiles} + k / 8][k % 8]) row[3 * 256] = 0;
      }}\n""")
    a, b, c = np.random.default_rng(0).normal(size=(3, 256)).astype("f4")
    simulate(tmp_path / "tiles.c")([a, b, c, out := np.zeros(256, "f4")])
    assert (out == a * b + c).all()


def test_a_loop_over_all_elements_will_do(written):
    assert (
        "copy_tile(tt::CBIndex::c_0, 0, 0)" in written(LOOP.format(stop=64, place="%i", value="%v"), ".cpp").read_text()
    )


@pytest.mark.parametrize(
    ("stop", "place", "value", "reason"),
    [(63, "%i", "%v", "elementwise"), (64, "%one", "%v", "elementwise"), (64, "%i", "%k", "no index")],
)
def test_what_is_not_elementwise_is_refused(stop, place, value, reason, written):
    with pytest.raises(InputError, match=f"@f cannot be a compute kernel: .*{reason}"):
        written(LOOP.format(stop=stop, place=place, value=value), ".cpp")


def test_other_types_are_refused(written, mapping):
    with pytest.raises(InputError, match="i32 or f32"):
        written(mapping("%r = arith.addi %a, %b : i8", "i8", 64), ".cpp")
