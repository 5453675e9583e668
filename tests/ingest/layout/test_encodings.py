"""Encodings from tables, diagrams and strings of bits."""

import pytest

EXPECTED = [("", 15, 12, 0b1010), ("rd", 11, 8, None), ("imm", 7, 0, None)]


def laid_out(encoding):
    return [(field.name, field.high, field.low, field.value) for field in encoding.fields]


def page(encoding):
    return f"# QLI\n\n## Syntax\n\n    QLI rd, imm\n\n## Encoding\n\n{encoding}\n\n## Operation\n\n    rd = imm;\n"


@pytest.mark.parametrize(
    "encoding",
    [
        "| Bits | Field |\n|--|--|\n| 15:12 | 1010 |\n| 11-8 | rd |\n| [7:0] | imm |",
        "| 15:12 | 11:8 | 7:0 |\n|--|--|--|\n| 1010 | rd | imm |",
        "```\n 15  12 11  8 7      0\n+------+-----+--------+\n| 1010 | rd  |  imm   |\n+------+-----+--------+\n```",
        "```\n 0      4     8      15\n| 1010 | rd  |  imm    |\n```",
        "```wavedrom\n{reg: [{bits: 8, name: 'imm'}, {bits: 4, name: \"rd\"}, {bits: 4, name: 0xa}]}\n```",
    ],
    ids=["rows", "columns", "art", "art-counted-from-the-top", "wavedrom"],
)
def test_every_way_of_writing_a_layout_gives_the_same_fields(entries, encoding):
    (found,) = entries(page(encoding))["QLI"].encodings
    assert (laid_out(found), found.width) == (EXPECTED, 16)


def test_a_string_of_bits_is_a_layout(entries):
    (found,) = entries(page("`1010 dddd kkkk kkkk`"))["QLI"].encodings
    assert laid_out(found) == [("", 15, 12, 10), ("d", 11, 8, None), ("k", 7, 0, None)]


def test_a_linked_drawing_is_read_with_its_call_outs_and_unused_bits(entries):
    walls = "".join(f'<path d="M {x} 20 L {x} 50"/>' for x in (80, 100, 120, 280))
    ticks = "".join(f'<path d="M {x} 20 L {x} 23"/>' for x in range(20, 320, 20))
    numbers = "".join(f'<text x="{310 - 20 * bit}" y="17">{bit}</text>' for bit in (15, 12, 11, 10, 9, 2))
    labels = '<text x="40" y="37">0xA</text><text x="200" y="37">imm</text>'
    call_outs = '<path d="M 90 37 V 60 M 110 37 V 80"/><text x="101" y="70">Flip</text><text x="99" y="90">Wrap</text>'
    drawing = f'<svg><rect x="0" y="20" width="320" height="30"/>{walls}{ticks}{numbers}{labels}{call_outs}</svg>'
    (found,) = entries({"isa/QLI.md": page("![](../art/li%20word.svg)"), "art/li word.svg": drawing})["QLI"].encodings
    assert laid_out(found) == [("", 15, 12, 10), ("Flip", 11, 11, None), ("Wrap", 10, 10, None), ("imm", 9, 2, None)]
    assert found.source.file == "art/li word.svg"


FORMATS = """# 1. Formats

Table 1. SHORT Fields

| Field Name | Bits | Description |
|--|--|--|
| SRC | [7:0] 0-9 10-255 | A register. |
| OP | [13:8] | See below. |
| KIND | [15:14] | Must be: 10 |

Table 2. SHORT Opcodes

| Opcode # | Name | Opcode # | Name |
|--|--|--|--|
| 1 | Q_INC | 3 | Q_NEG |
| 2 | Q_DEC | | |

Table 3. LONG Fields

| Field Name | Bits | Description |
|--|--|--|
| OP | [27:16] | See below. |
| KIND | [31:28] | 'b1101 |

Table 4. LONG Opcodes

| 257 | Q_INC | 258 | Q_DEC |
|--|--|--|--|
| 259 | Q_NEG | | |

# 2. Instructions

"""


def test_opcode_tables_fill_in_the_layout_of_each_entry(find):
    numbered = [("Q_INC", 1), ("Q_DEC", 2), ("Q_NEG", 3), ("Q_NEG", 259)]
    found = find(FORMATS + "".join(f"## {name} {op}\n\nChanges it.\n\n    D = f(S)\n\n" for name, op in numbered))
    (short,), (long,) = (entry.encodings for entry in found.entries if entry.names == ("Q_NEG",))
    assert (short.format, laid_out(short)) == ("SHORT", [("KIND", 15, 14, 2), ("OP", 13, 8, 3), ("SRC", 7, 0, None)])
    assert (long.format, long.width, laid_out(long)) == ("LONG", 32, [("KIND", 31, 28, 13), ("OP", 27, 16, 259)])


def test_a_table_of_fields_goes_on_after_a_break_and_a_variant_takes_the_families_that_it_mentions(entries):
    header = "| Field Name | Bits | Description |\n|--|--|--|\n"
    found = entries(
        f"Table 1. PAIR Fields\n\n{header}| OP | [7:0] | See below. |\n\n{header}| SRC | [39:32] | A register. |\n\n"
        f"Table 2. PAIR-GRID Fields\n\n{header}| OP | [7:0] | See below. |\n| TILE | [39:32] | The tile of a MAT. |\n\n"
        "Table 3. PAIR Opcodes\n\n| Opcode | Name |\n|--|--|\n| 1 | Q_ADD_PAIR |\n| 2 | Q_MAT_ADD |\n"
    )
    (plain,), (variant,) = found["Q_ADD_PAIR"].encodings, found["Q_MAT_ADD"].encodings
    assert (plain.format, plain.width, laid_out(plain)) == ("PAIR", 64, [("SRC", 39, 32, None), ("OP", 7, 0, 1)])
    assert (variant.format, laid_out(variant)) == ("PAIR-GRID", [("TILE", 39, 32, None), ("OP", 7, 0, 2)])
