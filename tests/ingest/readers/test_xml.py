"""The reader of XML: records under schemas that it has not been told of, and documents."""

import pytest

from isamine.corpora.catalog import find
from isamine.errors import InputError
from isamine.ingest.layout import find_entries
from isamine.ingest.readers import xml
from isamine.knowledge.entries import Entry

BUILTINS = """<?xml version="1.0"?>
<list>
<builtin name="q_turn">
  <returns type="quad" name="out" elemType="U8"/>
  <arg type="quad" name="v" elemType="U8"/>
  <arg type="int" name="steps" immBits="2"/>
  <summary>Turns the
     lanes.</summary>
  <pseudocode>

    IF steps &gt; 0
      out := v
  </pseudocode>
  <asm mnemonic="QTURN" operands="q, i2"/>
  <feature>QUAD</feature>
</builtin>
<builtin name="q_rest"><returns type="void"/><arg type="void"/><summary>Rests.</summary></builtin>
</list>"""


def read(text):
    return xml.read(text.encode(), "q.xml")


def test_a_record_has_its_parts_labelled():
    turn, rest = read(BUILTINS)
    assert (turn.names, turn.source.line, turn.description) == (("q_turn",), 3, "Turns the lanes.")
    assert (turn.syntax, turn.requires) == (("QTURN q, i2",), ("QUAD",))
    assert (turn.pseudocode.text, turn.pseudocode.source.line) == ("IF steps > 0\n  out := v", 11)
    assert [(p.name, p.type, p.element, p.constant, p.bits) for p in turn.declarations[0].parameters] == [
        ("v", "quad", "U8", False, None),
        ("steps", "int", "", True, 2),
    ]
    assert (rest.pseudocode, rest.declarations[0].parameters) == (None, ())


def test_instructions_are_told_from_more_numerous_named_things():
    registers = "".join(f"<Reg><Name>r{n}</Name><Description>A register.</Description></Reg>" for n in range(50))
    instructions = "".join(
        f"<Instruction><InstructionName>Q{n}</InstructionName><Aliases><Name>OLD{n}</Name></Aliases>"
        f"<Description>Does {n}.</Description><Encodings><Encoding><EncodingName>SHORT</EncodingName>"
        f"<Opcode>0x1{n}</Opcode></Encoding></Encodings></Instruction>"
        for n in range(2)
    )
    found = read(f"<Chip><Regs>{registers}</Regs><Instructions>{instructions}</Instructions></Chip>")
    assert [entry.names for entry in found] == [("Q0", "OLD0"), ("Q1", "OLD1")]
    assert [(encoding.format, encoding.opcode) for encoding in found[1].encodings] == [("SHORT", 0x11)]


def test_records_share_what_their_group_says():
    found = read(
        '<chip><family name="MIX"><ins name="MIX.8" opcode="1"/><ins name="MIX.16" opcode="2"/><desc>Mixes.</desc>'
        '</family><ins name="REST" opcode="0"><desc>Rests.</desc></ins></chip>'
    )
    assert [(entry.names[0], entry.description) for entry in found] == [
        ("MIX.8", "Mixes."),
        ("MIX.16", "Mixes."),
        ("REST", "Rests."),
    ]


def test_a_file_may_be_one_instruction_with_a_diagram_of_its_bits():
    (entry,) = read(
        '<instructionsection id="MIX_reg"><vars><var key="mnemonic" value="MIX"/></vars>'
        "<desc><para>Mixes.</para><para>Twice.</para></desc>"
        '<diagram><box hibit="7" width="3"><c>1</c><c>0</c><c>1</c></box><box hibit="4" width="5" name="Rd"/></diagram>'
        '<code><text section="Decode">d = Rd;</text><text section="Execute">R[d] = <a>Mix</a>(R[d]);</text></code>'
        "</instructionsection>"
    )
    assert (entry.names, entry.description, entry.pseudocode.text) == (
        ("MIX",),
        "Mixes.\n\nTwice.",
        "R[d] = Mix(R[d]);",
    )
    assert [(f.name, f.high, f.low, f.value) for f in entry.encodings[0].fields] == [("", 7, 5, 5), ("Rd", 4, 0, None)]


def test_a_list_of_other_things_has_no_entries():
    shop = "".join(f"<item><name>{name}</name><description>Fruit.</description></item>" for name in ("fig", "lime"))
    assert not any(isinstance(item, Entry) for item in read(f"<shop>{shop}</shop>"))


def test_docbook_becomes_blocks_in_which_layout_induction_finds_the_entries():
    sections = "\n".join(
        f"<section><title>{name}</title><section><title>Syntax</title><synopsis>{name} rd, rs</synopsis></section>"
        f"<section><title>Description</title><para>Applies <function>{name}</function> to rs.</para></section>"
        f"<section><title>Operation</title><programlisting>rd = rs {sign} 1;</programlisting></section></section>"
        for name, sign in zip(("QINC", "QDEC", "QDBL", "QHLV", "QODD"), ("+", "-", "&lt;&lt;", ">>", "|"), strict=True)
    )
    found = find_entries(read(f'<book xmlns="urn:example"><info><title>Quad</title></info>\n{sections}</book>')).entries
    assert [entry.names[0] for entry in found] == ["QINC", "QDEC", "QDBL", "QHLV", "QODD"]
    assert (found[2].pseudocode.text, found[2].source.line) == ("rd = rs << 1;", 4)


def test_merged_cells_are_repeated():
    (table,) = read(
        '<informaltable><tgroup><colspec colname="a"/><colspec colname="b"/><tbody>'
        '<row><entry namest="a" nameend="b">wide</entry></row>'
        '<row><entry morerows="1">tall</entry><entry>1</entry></row>'
        "<row><entry>2<superscript>n</superscript></entry></row></tbody></tgroup></informaltable>"
    )
    assert table.rows == (("wide", "wide"), ("tall", "1"), ("tall", "2^n"))


def test_entities_are_not_expanded_in_text_or_in_attributes(tmp_path):
    (tmp_path / "other").write_text("hidden")
    declarations = f'<!ENTITY own "hidden"><!ENTITY file SYSTEM "{(tmp_path / "other").as_uri()}">'
    (entry,) = read(
        f'<!DOCTYPE ins [{declarations}]><ins name="Q" title="&own;"><desc>&own; &file; &mdash;</desc>'
        "<operation><![CDATA[a = b &own;]]></operation></ins>"
    )
    assert (entry.title, entry.description, entry.pseudocode.text) == ("&own;", "&own; &file; —", "a = b &own;")


@pytest.mark.parametrize(
    ("text", "cause"),
    [(BUILTINS[:300], "is truncated"), ("<a><b></a>", "not well-formed"), ("<a>" * 500, "nested"), (" ", "empty")],
)
def test_a_broken_file_names_its_fault(text, cause):
    with pytest.raises(InputError, match=rf"q\.xml .*{cause}"):
        read(text)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_gives_the_same_entries(encoding):
    assert xml.read(BUILTINS.replace("\n", "\r\n").encode(encoding), "q.xml") == read(BUILTINS)


def test_the_intrinsics_guide_is_read_whole_with_exact_lines():
    if not (path := find("intel-intrinsics")):
        pytest.skip("intel-intrinsics is not in ISAMINE_MANUALS")
    found = xml.read(path.read_bytes(), path.name)
    lines = path.read_text().replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&").split("\n")
    assert len(found) == sum(len(entry.declarations) for entry in found) == 7146
    for pseudocode in (entry.pseudocode for entry in found if entry.pseudocode):
        for number, line in enumerate(pseudocode.text.split("\n"), pseudocode.source.line):
            assert "".join(line.split()) in "".join(lines[number - 1].split())
