"""Encodings from tables, diagrams and strings of bits."""

import pytest

from isamine.ingest.layout.encodings.boxes import fields_in
from isamine.verify.assembly.words import Word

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
        "| 0-3 | 4-7 | 8-15 |\n|--|--|--|\n| 1010 | rd | imm |",
        "- Bits 15-12: 1010\n- Bits 11-8: rd, the destination\n- Bits 7-0: imm",
        "- `inst[15:12]` = 1010\n- rd (bits 11:8): the destination\n- `inst[7:0]` = imm",
        "| Bit | Width | Meaning | Note |\n|-|-|-|-|\n| 12 | 4 | | Must be 10 |\n| 8 | 4 | rd | |\n| 0 | 8 | imm | |",
        "| Field | Offset | Size (bits) |\n|--|--|--|\n| imm | 0 | 8 |\n| rd | 8 | 4 |\n| 1010 | 12 | 4 |",
        "| Bit | Width | Field |\n|--|--|--|\n| 15 | 4 | 1010 |\n| 11 | 4 | rd |\n| 7 | 8 | imm |",
        "| MSB | LSB | Name |\n|--|--|--|\n| 15 | 12 | 1010 |\n| 11 | 8 | rd |\n| 7 | 0 | imm |",
    ],
    ids=[
        *("rows", "columns", "art", "art-from-the-top", "wavedrom", "columns-from-the-top", "list", "mixed-list"),
        *("widths", "offsets", "tops", "ends"),
    ],
)
def test_every_way_of_writing_a_layout_gives_the_same_fields(entries, encoding):
    (found,) = entries(page(encoding))["QLI"].encodings
    assert (laid_out(found), found.width) == (EXPECTED, 16)


@pytest.mark.parametrize("remark", ["`4` for `QLD`<br/>`5` for `QLDU`", "QLD = 4, QLDU = 5", "0x4: QLD; 0x5: QLDU"])
def test_a_fields_remark_gives_each_name_its_value(entries, remark):
    table = f"| Bits | Field | Notes |\n|--|--|--|\n| 15:12 | 1010 | |\n| 11:8 | kind | {remark} |\n| 7:0 | imm | |"
    text = page(table).replace("# QLI", "# QLD, QLDU").replace("QLI rd, imm", "QLD imm\n    QLDU imm")
    assert {own.name: own.fixed_word for own in entries(text)["QLD"].encodings} == {"QLD": 0xA400, "QLDU": 0xA500}


def test_a_remark_on_an_operand_fixes_nothing_and_a_layout_in_bytes_is_no_word(entries):
    table = "| Bits | Field | Notes |\n|--|--|--|\n| 15:12 | 1010 | |\n| 11:8 | rd | QLI: 8-bit data |\n| 7:0 | imm | |"
    assert laid_out(entries(page(table))["QLI"].encodings[0]) == EXPECTED
    in_bytes = "| Offset | Size | Field |\n|-|-|-|\n| 0 | 1 | opcode |\n| 1 | 3 | rd |\n| 4 | 4 | imm |"
    assert not any(own.fields for own in entries({"bytes.md": page(in_bytes)})["QLI"].encodings)


def test_a_page_is_not_named_after_its_operands(entries):
    body = page("`1010 dddd kkkk kkkk`").partition("\n")[2]
    table = "| Name | Description |\n|-|-|\n| rd | the result |\n| imm | a number |\n"
    names = {"QLI", "QLO", "QLU"}
    assert entries({f"{name}.md": table + body.replace("QLI", name) for name in names}).keys() == names


def test_a_page_with_no_title_defines_the_names_that_it_opens_with(entries):
    def untitled(*names):
        summary = "".join(f"| `{name}` (63=0) | `x = y` |\n| `{name}` (63=1) | `y = x` |\n" for name in names)
        values = "<br/>".join(f"`{number}` for `{name}`" for number, name in enumerate(names))
        return (
            f"## In short\n\n| Instruction | Effect |\n|-|-|\n{summary}\n## Instruction encoding\n\n"
            "| Bit | Width | Meaning | Notes |\n|-|-|-|-|\n| 8 | 8 | Unit | Must be `0x7300 >> 8` |\n"
            f"| 4 | 4 | Kind | {values} |\n| 0 | 4 | reg | |\n\n## Description\n\nMoves a row.\n"
        )

    found = entries({"in.md": untitled("qget", "qgeth"), "out.md": untitled("qput", "qputh"), "z.md": untitled("qz")})
    assert found.keys() == {"qget", "qgeth", "qput", "qputh", "qz"}
    assert {own.name: own.fixed_word for own in found["qput"].encodings} == {"qput": 0x7300, "qputh": 0x7310}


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


def bits(encoding):
    """The word as a string, with a full stop for each bit that is not fixed."""
    places = reversed(range(encoding.width))
    return "".join(str(encoding.fixed_word >> at & 1) if encoding.fixed_mask >> at & 1 else "." for at in places)


def own(entry, name):
    return [bits(encoding) for encoding in entry.encodings if encoding.name in ("", name)]


def table(*rows):
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join([lines[0], "|--" * len(rows[0]) + "|", *lines[1:]]) + "\n\n"


def family(syntax, encoding, description="Adds."):
    lines = "".join(f"    {line}\n" for line in syntax)
    names = ", ".join(dict.fromkeys(line.split()[0] for line in syntax))
    parts = f"### Syntax\n\n{lines}\n### Encoding\n\n{encoding}\n\n### Description\n\n{description}\n\n"
    return f"## {names}\n\n{parts}### Operation\n\n    rd = rd + rs;\n\n"


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        ("0 1 K C 0 0", [("", 2, 1, 0), ("K", 1, None, 0), ("C", 1, None, 0), ("", 2, 0, 0)]),
        ("(1)(1)(0)(0)(0)(1)", [("", 6, 0b110001, 0)]),
        ("imm[11:6]", [("imm", 6, None, 6)]),
        ("imm[0|5:1]", [("imm", 1, None, 0), ("imm", 5, None, 1)]),
        ("010sh[4..2]", [("", 3, 2, 0), ("sh", 3, None, 2)]),
        ("11 & Sd", [("", 2, 3, 0), ("Sd", 4, None, 0)]),
        ("dd0ddd", [("d", 2, None, 3), ("", 1, 0, 0), ("d", 3, None, 0)]),
        ("0x2A", [("", 6, 42, 0)]),
        ("ADD\n101010", [("ADD", 6, 42, 0)]),
        ("lane 1", [("lane 1", 6, None, 0)]),
        ("field1", [("field1", 6, None, 0)]),
    ],
)
def test_a_box_may_hold_constants_and_pieces_of_operands(label, expected):
    assert [(f.name, f.high - f.low + 1, f.value, f.offset) for f in fields_in(label, 9, 4)] == expected


def test_an_operand_in_pieces_is_put_together_again(entries):
    layout = table(("15:13", "12:8", "7:4", "3:0"), ("imm[6:4]", "10101", "imm[3:0]", "rd"))
    word = Word.of(entries(page(layout))["QLI"].encodings[0])
    assert word.encode({"imm": 0b1100011, "rd": 9}) == 0b110_10101_0011_1001
    assert word.decode(0b110_10101_0011_1001) == {"imm": 0b1100011, "rd": 9}


def test_a_constant_with_a_digit_missing_is_not_guessed(entries):
    (found,) = entries(page(table(("15:8", "7:4", "3:0"), ("0000101", "1111", "rd"))))["QLI"].encodings
    assert (bits(found), found.unknown) == ("........1111....", ("0000101",))


def test_each_diagram_keeps_its_own_assembly_line_and_decoding(entries):
    def form(number, line, opcode, code):
        layout = table(("15:8", "7:4", "3:0"), (opcode, "Rm", "Rd"))
        return f"## Encoding T{number}\n\n```\n{line}\n```\n\n{layout}```\n{code}\n```\n\n"

    guarded = "if Rd == '1111' then\n    UNDEFINED;\nd = UInt(Rd);"
    forms = form(1, "QMV <Rd>,<Rm>", "00010000", "d = UInt(Rd);") + form(2, "QMV <Rd>,[<Rm>]", "00010001", guarded)
    found = entries(f"# QMV\n\n{forms}## Syntax\n\n    QMV <Rd>, <x>\n\n## Operation\n\n    R[d] = x;\n")["QMV"]
    assert [(encoding.syntax, encoding.decode) for encoding in found.encodings] == [
        ("QMV <Rd>,<Rm>", "d = UInt(Rd);"),
        ("QMV <Rd>,[<Rm>]", guarded),
    ]


def test_a_word_that_is_drawn_in_several_parts_is_one_encoding(entries):
    parts = table(("15:8", "7:0"), ("rd", "10100101")) + table(("47:32", "31:16"), ("imm", "?"))
    (found,) = entries(page(parts))["QLI"].encodings
    assert (found.width, list(Word.of(found).slots)) == (48, ["imm", "rd"])


OTHERS = "".join(family([f"q{name} rd, rs"], "None.") for name in ("and", "xor", "min", "max", "mul"))
SHARED = table(("15:8", "7:4", "3:0"), ("1 0 1 0 0 0 K C", "rs", "rd"))
LINES = ["qadd rd, rs", "qaddc rd, rs", "qaddk rd, rs"]
MAP = table(
    ("Instruction", "0-7", "8-11", "12-15"),
    ("QADD Rd,Rs", "10100000", "Rs", "Rd"),
    ("QADDC Rd,Rs", "10100001", "Rs", "Rd"),
    ("QADDK Rd,Rs", "10100010", "Rs", "Rd"),
)


@pytest.mark.parametrize(
    "manual",
    [
        f"# Summary\n\n{MAP}# Instructions\n\n{family(LINES, SHARED)}",
        family(LINES, SHARED, "The mnemonic qaddc sets the C bit. The K bit is set by qaddk."),
        family(LINES, SHARED, table(("Name", "K", "C"), ("qadd", "0", "0"), ("qaddc", "0", "1"), ("qaddk", "1", "0"))),
        family(LINES, "".join(SHARED.replace("K C", values) for values in ("0 0", "0 1", "1 0"))),
    ],
    ids=["opcode-map", "sentences", "table-of-variants", "a-diagram-each"],
)
def test_each_name_of_an_entry_gets_its_own_bits(entries, manual):
    found = entries(manual + OTHERS)
    assert {name: own(found[name], name) for name in ("qadd", "qaddc", "qaddk")} == {
        "qadd": ["10100000........"],
        "qaddc": ["10100001........"],
        "qaddk": ["10100010........"],
    }


def test_bits_that_tell_names_apart_are_unknown_unless_the_manual_tells_them_all_apart(entries):
    found = entries(family(LINES, SHARED, "The mnemonic qaddc sets the C bit."))["qadd"]
    assert {encoding.unknown for encoding in found.encodings} == {("K", "C")}


def test_an_entry_with_no_diagram_takes_the_row_of_a_map_that_has_its_operands(find):
    rows = table(("Instruction", "Code"), ("QMV Rm,Rn", "0110nnnnmmmm0011"), ("QMV #imm,Rn", "1110nnnniiiiiiii"))
    pages = "".join(
        f"## QMV\n\n### Syntax\n\n    QMV {ops}\n\n### Operation\n\n    Rn = 1;\n\n" for ops in ("Rm, Rn", "#imm, Rn")
    )
    found = find(f"# Summary\n\n{rows}# Instructions\n\n{pages}").entries
    assert [own(entry, "QMV") for entry in found] == [["0110........0011"], ["1110............"]]


def test_a_symbol_has_the_value_that_the_manual_gives_it_or_else_is_unknown(entries):
    chapter = "# Opcodes\n\nMAJOR-A (0x5)\n\n" + table(("funct4", "Use"), ("MINOR", "Moves."))
    layout = table(("15:12", "11:8", "7:0"), ("MAJOR-A", "MINOR", "imm"))
    pages = family(["qli imm"], layout) + OTHERS
    (found,) = entries(f"{chapter}# Instructions\n\n{pages}")["qli"].encodings
    assert (bits(found), found.unknown) == ("0101............", ("MINOR",))


def test_maps_of_one_field_fill_the_format_that_has_the_operands(entries):
    def drawn(name, kind, source):
        boxes = f"{{bits:4,name:{kind},attr:'{name}'}},{{bits:4,name:'rd'}},{{bits:4,name:'{source}'}}"
        return f"```wavedrom\n{{reg:[{boxes},{{bits:4,name:'funct4'}}]}}\n```\n\n"

    legend = table(("Kind", "", "", ""), ("REG", "R", "", ""), ("IMM", "", "I", ""))
    grid = table(("funct4", "", "", ""), ("0011", "R", "I", "qor"), ("0100", "R", "", "UNARY"))
    further = "UNARY space\n\n" + table(("rs", ""), ("0110", "qclr"))
    pages = "".join(family([line], "See the maps.") for line in ("qor.r rd, rs", "qor.i rd, imm", "qclr rd"))
    found = entries(f"# Maps\n\n{drawn('REG', 1, 'rs')}{drawn('IMM', 2, 'imm')}{legend}{grid}{further}# Set\n\n{pages}")
    assert {name: own(entry, name) for name, entry in found.items()} == {
        "qor.r": ["0011........0001"],
        "qor.i": ["0011........0010"],
        "qclr": ["01000110....0001"],
    }


def test_a_legend_shows_which_of_an_entry_s_words_is_its_opcode(entries):
    legend = "<table><tr><td colspan=3>Name</td></tr><tr><td>Length</td><td>Opcode</td><td>Operands</td></tr></table>"
    pages = "".join(
        f"<h2>{name}</h2><p>Combines two values.</p><table><tr><td>3</td><td>{n}</td><td>a, b</td></tr></table>"
        "<h3>Operation</h3><pre>r = a + b;</pre>"
        for n, name in enumerate(("Q_ADD", "Q_SUB", "Q_MUL"), 40)
    )
    (found,) = entries({"manual.html": f"<h1>Form</h1>{legend}<h1>Instructions</h1>{pages}"})["Q_SUB"].encodings
    assert (found.opcode, found.text) == (41, "3 | 41 | a, b")


FORMS = [("qadd{.f} a, b", "0010000Faaaabbbb"), ("qadd_s a", "0111 0000 0000 aaaa")]


@pytest.mark.parametrize("listed", [table(("Form", "Code"), *FORMS), "".join(f"    {a}   {b}\n" for a, b in FORMS)])
def test_a_string_of_bits_belongs_to_the_line_beside_it_whatever_options_that_has(entries, listed):
    found = entries(family([line for line, _ in FORMS], listed) + OTHERS)["qadd"]
    assert [(word.name, word.syntax, word.unknown) for word in found.encodings] == [
        ("qadd", "qadd{.f} a, b", ()),
        ("qadd_s", "qadd_s a", ()),
    ]


def test_a_picture_of_a_byte_of_data_is_no_encoding(entries):
    picture = table(tuple("76543210"), tuple("11100000"))
    found = entries(family(["qset rd"], "None.", f"It leaves this byte.\n\n{picture}") + OTHERS)["qset"]
    assert not any(word.fields for word in found.encodings)


WORD = table(("15:12", "11:8", "7:0"), ("1010", "OP", "imm"))


def numbered(header, numbers):
    rows = [(f"Q_OP{at}", "Does one thing to the accumulator.", number) for at, number in enumerate(numbers)]
    return f"# Instructions\n\n{WORD}{table(('Instruction', 'Description', header), *rows)}"


@pytest.mark.parametrize(
    ("header", "numbers"),
    [
        ("Opcode", ["2", "10", "11"]),
        ("Opcode", ["2", "A", "B"]),
        ("Opcode", ["0010", "1010", "1011"]),
        ("Opcode (binary)", ["10", "1010", "1011"]),
        ("Hex", ["0x2", "0xA", "0xB"]),
        ("Decimal (Hex)", ["2 (0x2)", "10 (0xA)", "11 (0xB)"]),
    ],
)
def test_a_column_of_numbers_in_any_radix_fills_in_the_layout_above_it(entries, header, numbers):
    found = entries(numbered(header, numbers))
    assert [own(found[name], name) for name in found] == [[f"1010{op}........"] for op in ("0010", "1010", "1011")]


def test_a_number_whose_two_spellings_disagree_is_not_taken(entries):
    found = entries(numbered("Decimal (Hex)", ["2 (0x2)", "10 (0xB)", "12 (0xC)"]))
    assert not found["Q_OP1"].encodings
    for stated, unknown in (("10 (0xA)", ()), ("10 (0xB)", ("OP",))):
        (word,) = entries(page(f"Opcode {stated}\n\n{WORD}"))["QLI"].encodings
        assert word.unknown == unknown


def test_digits_are_hexadecimal_where_the_other_entries_show_that_their_column_is(entries):
    codes = {"qadd": ["37"], "qsub": ["3F"], "qmul": ["4A"], "qnop": ["90", "0F 1F"]}
    tables = {name: table(("Opcode", "Instruction"), *((code, name) for code in codes[name])) for name in codes}
    found = entries("".join(family([f"{name} rd"], tables[name]) for name in codes))
    assert [word.opcode for word in found["qadd"].encodings] == [0x37]
    assert [word.text for word in found["qnop"].encodings] == ["90", "0F 1F"]


def test_a_further_opcode_with_no_value_is_unknown(entries):
    layout = table(("15:12", "11:8", "7:0"), ("1010", "Minor opcode", "imm"))
    assert [word.unknown for word in entries(page(layout))["QLI"].encodings] == [("Minor opcode",)]


@pytest.mark.parametrize(
    ("prose", "expected"),
    [
        ("It is encoded with `MINOR=3`.", "0011"),
        ("The `MINOR` field must be set to r2, otherwise the encoding is reserved.", "0010"),
        ("The MINOR field must be zero.", "0000"),
        ("qli has MINOR=1.\n\nThe next instruction has MINOR=2.", "0001"),
        ("It has MINOR=1. It has MINOR=2.", "...."),
        ("It saturates if MINOR=1.", "...."),
        ("The encoding with MINOR=1 is reserved.", "...."),
        ("It is encoded with MINOR=16.", "...."),
    ],
)
def test_a_sentence_gives_an_unknown_field_its_value_unless_it_leaves_a_choice(entries, prose, expected):
    chapter = "# Opcodes\n\n" + table(("funct4", "Use"), ("MINOR", "Moves."))
    pages = family(["qli imm"], table(("15:12", "11:8", "7:0"), ("0101", "MINOR", "imm")), prose) + OTHERS
    (found,) = entries(f"{chapter}# Instructions\n\n{pages}")["qli"].encodings
    assert (bits(found)[4:8], bool(found.unknown)) == (expected, expected == "....")


def test_a_bit_whose_one_value_is_reserved_has_the_other(entries):
    prose = "Encodings with K=0 are reserved. They are all encoded with C=0."
    found = entries(family(LINES[:2], SHARED, prose) + OTHERS)["qadd"]
    assert own(found, "qadd") == ["10100010........"]
