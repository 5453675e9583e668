"""The assembler that is made from a manual's diagrams guesses no bits."""

import pytest

import isamine
from isamine import InputError
from isamine.backends.assembler import Assembler
from isamine.ingest.layout.encodings.boxes import fields_in
from isamine.knowledge import files, isa
from isamine.knowledge.documents import Source
from isamine.knowledge.entries import Encoding

import drawn_manuals
from drawn_manuals import entry

TARGET = """format = 1
[probe]
route = "stub"
[device]
driver = "stub"
command = ["./absent", "{socket}"]
byte_order = "big"
evidence = "simulator"
"""
PROGRAM = """top:
    vadd v1, v2, v3  # A comment.
    QPUT #-2,R5 ; Another.
    QPUT R4,R5
    QGET 8(R1), R2
    QJUMP top
    QJUMP end
    QSKIP (end - .) / 2
end: QWIDE 7 0x1234
    VADD vd=1, vb=3
"""


def test_a_field_whose_value_was_not_found_has_to_be_given(tmp_path):
    fields = (*fields_in("1010", 15, 12), *fields_in("minor", 11, 8), *fields_in("rd", 7, 0))
    word = Encoding(source=Source("q.md", line=1), width=16, fields=fields, unknown=("minor",))
    files.write(tmp_path / isa.PATH, isa.Isa(target="q", instructions=(), encodings={"QMIN": (word,)}).contents)
    assembler = Assembler(tmp_path)
    with pytest.raises(InputError, match="No value of minor was found for QMIN"):
        assembler.assemble("QMIN rd=1")
    assert assembler.assemble("QMIN rd=1, minor=2") == [(0xA201, 16)]
    assert assembler.disassemble("a301") == [".word 0xa301"]


@pytest.fixture(scope="module")
def chip(tmp_path_factory):
    folder = tmp_path_factory.mktemp("assembler")
    manual = drawn_manuals.write(
        folder / "chip.md",
        entry("VADD vd, va, vb", "0001000 vd:3 va:3 vb:3"),
        entry("QPUT #imm, Rn", "0010 n:4 s:8", "imm = sign_extend(s);\nR[n] = imm;"),
        entry("QPUT Rm, Rn", "00110000 n:4 m:4", "R[n] = R[m];"),
        entry("QGET disp(Rm), Rn", "0100 n:4 m:4 d:4", "disp = d << 2;\nR[n] = Mem32(R[m] + disp);"),
        entry("QJUMP label", "01010000 s:8", "PC = PC + 4 + (sign_extend(s) << 1);"),
        entry("QSKIP label", "01100000 s:8"),
        entry("QWIDE row count", "01110000 row:8 count:16"),
    )
    (folder / "chip.toml").write_text(TARGET)
    isamine.build(folder / "chip.toml", folder / "out", manuals=[manual], model="none", skip=["timing", "kernels"])
    return folder / "out"


def test_the_manuals_syntax_assembles_with_labels_to_raw_words_and_back(chip, command, tmp_path):
    raw = tmp_path / "code.bin"
    assert command("asm", chip, "-o", raw, input=PROGRAM).returncode == 0
    assert raw.read_bytes().hex(" ", 2) == "1053 25fe 3054 4212 50fa 5000 6001 7007 1234 1043"
    listing = command("disasm", chip, raw).stdout
    assert listing.splitlines() == [
        *("L0: VADD v1, v2, v3", "QPUT #-2, R5", "QPUT R4, R5", "QGET 8(R1), R2", "QJUMP L0", "QJUMP Le", "QSKIP 1"),
        *("Le: QWIDE 7 4660", "VADD v1, v0, v3"),
    ]
    assert Assembler(chip).machine_code(listing) == raw.read_bytes()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("VADD v1, v2", "is written as `VADD vd, va, vb`"),
        ("VADD v1, v2, v8", "vb takes 0 to 7, not 8"),
        ("QPUT #200, R1", "-128 to 127"),
        ("QGET 6(R1), R2", "0 to 60 in steps of 4"),
        ("QGET -4(R1), R2", "0 to 60"),
        ("QJUMP nowhere", "nowhere is no number and no label"),
        ("QJUMP . + 260", "-256 to 254"),
        ("top: QSKIP top", "does not show how label reaches an address"),
        ("top: top: QSKIP 0", "top is taken"),
        ("QWIDE 1/0 2", "is no number"),
    ],
)
def test_an_operand_that_does_not_fit_is_refused(chip, text, message):
    with pytest.raises(InputError, match=f"^input:1: .*{message}"):
        Assembler(chip).assemble(text)


def test_raw_words_that_are_cut_short_are_refused(chip):
    with pytest.raises(InputError, match="ends inside a word, at byte 2"):
        Assembler(chip).disassemble(b"\x10\x53\x10")
