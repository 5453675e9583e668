"""Search finds an instruction by its name's parts, its pseudocode, its mined term, or an example of its results."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from isamine.errors import InputError
from isamine.ir.terms import OPERATORS
from isamine.knowledge import files, folder, isa, term_traits, traits
from isamine.knowledge.documents import Source
from isamine.knowledge.entries import Entry, Findings, Passage
from isamine.knowledge.lookup import search
from isamine.knowledge.results import OperandRecord
from isamine.knowledge.store import write_store

PAGE = Source("q.pdf", page=1)
TERMS = {
    "K0": "d.u8[i] = a.u8[i] + b.u8[i]",
    "K1": "d.u8[i] = 255 if a.u8[i] + b.u8[i] > 255 else a.u8[i] + b.u8[i]",
    "K2": "d.i8[i] = sat_i8(a.i8[i] + b.i8[i])",
    "K3": "d.u16[i] = sat_u16(a.u16[i] + b.u16[i])",
    "K4": "d.u16[i] = b.u16[i] - a.u16[i]",
    "K5": "d.u16[i] = (a.u16[i] | b.u16[i]) - ((a.u16[i] ^ b.u16[i]) >> 1)",
    "K6": "d.u16[i] = a.u16[i // 2] if i % 2 == 0 else b.u16[i // 2]",
    "K7": "d.i32[i] = a.i16[2 * i] * b.i16[2 * i] + a.i16[2 * i + 1] * b.i16[2 * i + 1]",
    "K8": "d.u8[i] = a.u8[0]",
    "K9": "d.f32[i] = round(a.f32[i], mode=down)",
    "K10": "d.u32[i] = 32 - bit_length(a.u32[i])",
    "K11": "d.u16[i] = a.u16[i] << n.u4[0]",
    "K12": "d.i16[i] = a.i16[i] if a.i16[i] < b.i16[i] else b.i16[i]",
    "K13": "d.u16[i] = a.u16[i] if a.u16[i] < b.u16[i] else b.u16[i]",
    "K14": "d.f32[i] = fma(a.f32[i], b.f32[i], c.f32[i])",
    "K15": "d.u8[i] = a.u8[b.u8[i] % 8]",
    "DRAFT": "d.u32[i] = a.u32[i] ^ b.u32[i]",
}


def definition(name, term):
    inputs = [OperandRecord(name=operand, bits=64) for operand in "abc" if f"{operand}." in term]
    inputs += [OperandRecord(name="n", bits=4, values=((0, 15),))] * ("n." in term)
    verdict, evidence = ("untested", "none") if name == "DRAFT" else ("accepted", "silicon")
    operands = {"inputs": tuple(inputs), "outputs": (OperandRecord(name="d", bits=64),)}
    return isa.Definition(name=name, source=PAGE, verdict=verdict, evidence=evidence, limits=(), term=term, **operands)


def write_build(out, terms):
    files.write(
        out / isa.PATH, isa.Isa(target="q", instructions=tuple(map(definition, terms, terms.values()))).contents
    )


def stored(out, entries):
    write_store(out, Findings(entries=tuple(entries)), {})
    return out


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Neither the names nor the prose say anything."""
    entries = (Entry(names=(name,), description="See the data sheet.", source=PAGE) for name in TERMS)
    out = stored(tmp_path_factory.mktemp("built"), entries)
    write_build(out, TERMS)
    return out


@pytest.fixture(scope="module")
def terse(tmp_path_factory):
    families = [
        ("ldsb", "ldub", "ldsh", "lduh"),
        ("stb", "sth"),
        ("blt", "bltu", "bge", "bgeu"),
        ("subsat.s8", "subsat.u8", "subsat.s16", "subsat.u16"),
        ("sll", "srl", "sra"),
    ]
    entries = [Entry(names=names, description="Format B.", source=PAGE) for names in families]
    code = {"P1": "r = a & ~b", "P2": "r = a ^ b", "P3": "r = CountLeadingZeros(a)", "P4": "mem[a + 4] = b"}
    entries += [Entry(names=(name,), source=PAGE, pseudocode=Passage(text=code[name], source=PAGE)) for name in code]
    prose = {"T1": "Converts an integer to a float.", "T2": "Converts a float to an integer."}
    entries += [Entry(names=(name,), description=text, source=PAGE) for name, text in prose.items()]
    return stored(tmp_path_factory.mktemp("terse"), entries)


def found(out, query, limit=20):
    return [instruction.name for instruction in search(out, query, limit)]


@pytest.mark.parametrize(
    ("query", "name"),
    [
        ("load a halfword with sign extension", "ldsh"),
        ("read an unsigned byte from memory", "ldub"),
        ("jump if unsigned less than", "bltu"),
        ("subtract uint16 lanes and clamp", "subsat.u16"),
        ("signed right shift", "sra"),
        ("clear the bits of a mask", "P1"),
        ("exclusive or", "P2"),
        ("clz", "P3"),
        ("sitofp", "T1"),
        ("float -> int", "T2"),
        ("float to int", "T2"),
    ],
)
def test_abbreviations_and_pseudocode_stand_in_for_a_description(terse, query, name):
    assert found(terse, query)[0] == name


@pytest.mark.parametrize(
    ("query", "name"),
    [
        ("saturating add of unsigned bytes", "K1"),
        ("saturating add of signed bytes", "K2"),
        ("saturating 16-bit add", "K3"),
        ("rounded mean", "K5"),
        ("zip two vectors", "K6"),
        ("dot product", "K7"),
        ("splat", "K8"),
        ("floor", "K9"),
        ("count leading zeros", "K10"),
        ("shl by a constant", "K11"),
        ("signed min", "K12"),
        ("unsigned min", "K13"),
        ("fused multiply add of floats", "K14"),
        ("table lookup", "K15"),
        ("xor", "DRAFT"),
    ],
)
def test_a_mined_term_describes_an_instruction_that_the_manual_does_not(built, query, name):
    assert found(built, query)[0] == name


def test_search_follows_a_new_build_and_outlives_a_damaged_one(built, tmp_path):
    out = shutil.copytree(built, tmp_path / "copy")
    assert found(out, "splat")[0] == "K8"
    write_build(out, TERMS | {"K8": TERMS["K0"], "K3": TERMS["K8"]})
    assert found(out, "splat")[0] == "K3"
    (out / isa.PATH).write_text("{")
    assert len(found(out, "splat")) == len(TERMS)


def test_the_operators_that_have_words_are_the_irs():
    assert term_traits._WORDS.keys() <= OPERATORS.keys()
    assert all(map(traits.of_prose, term_traits._WORDS.values()))


def test_implications_speak_of_traits_that_exist():
    known = traits.vocabulary()
    assert {trait for causes, effect in known.implications for trait in (*causes, effect)} <= known.kinds.keys()


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ("200, 100 -> 255", ["K1"]),
        ("1, 2 -> 3", ["K0", "K1", "K2", "K3"]),
        ("1, 2 -> 3; 100, 100 -> 127", ["K2"]),
        ("-7, 300 → -7", ["K12", "K6"]),
        ("[1, 2, 3, 4], [5, 6, 7, 8] -> [1, 5, 2, 6]", ["K6"]),
        ("-2.5 -> -3", ["K9"]),
        ("nan -> nan", ["K9"]),
        ("0x00010000 -> 15", ["K10"]),
        ("1000, 1000 -> 7", []),
        ("0x10000, 0x30000 -> 0x20000", []),
    ],
)
def test_an_example_finds_just_the_accepted_terms_that_give_its_result(built, query, names):
    assert found(built, query) == names


def test_an_example_says_which_order_and_which_immediate_it_took(built):
    assert [(hit.name, hit.operands) for hit in search(built, "1000, 300 -> 700")] == [("K4", "a = 300, b = 1000")]
    assert [(hit.name, hit.operands) for hit in search(built, "300 -> 2400")] == [("K11", "a = 300, n = 3")]
    assert found(built, "300, 3 -> 2400") == ["K11"]
    assert found(built, "300 -> 2400; 300 -> 600") == []


def test_words_before_an_example_order_its_matches(built):
    assert found(built, "saturating 16-bit: 1, 2 -> 3", 1) == ["K3"]


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("1, 2 ->", "one result"),
        ("-> 2", "one result"),
        ("1 -> 2 -> 3", "one result"),
        ("[1, 2 -> 3", "not a number"),
        ("[] -> 3", "not a number"),
        ("1 -> 2; 1, 2 -> 3", "different numbers"),
    ],
)
def test_a_malformed_example_is_refused(built, query, cause):
    with pytest.raises(InputError, match=cause):
        search(built, query)


def test_an_example_needs_a_build(terse):
    with pytest.raises(InputError, match="needs a build"):
        search(terse, "1, 2 -> 3")


def test_the_command_prints_an_examples_operands(built, command):
    assert command("search", built, "--", "-300 -> -2400").stdout == f"K11  {PAGE}  a = -300, n = 3\n"
    assert "operands" not in json.loads(command("search", built, "splat", "--json").stdout)[0]


def test_a_store_without_traits_is_searched_as_well_as_one_with_them(terse, tmp_path):
    out = shutil.copytree(terse, tmp_path / "copy")
    with closing(sqlite3.connect(out / folder.STORE)) as connection:
        connection.execute("DROP TABLE traits")
    assert found(out, "load a signed halfword", 3) == found(terse, "load a signed halfword", 3)


def test_a_build_of_the_first_release_is_searched_by_words_and_by_example():
    released = Path(__file__).parents[1] / "reports" / "format1"
    assert found(released, "mean of unsigned bytes")[0] == "_mm_avg_epu8"
    assert "_mm_avg_epu8" in found(released, "10, 21 -> 16")
