"""Manuals that give each instruction a section."""

import pytest

from isamine.ingest.layout import Hints

CODE = {"QADD": "d = a + b;", "QSUB": "d = a - b;", "QAND": "d = a & b;", "QXOR": "d = a ^ b;"}


def section(name, title="{name}", operation="Operation"):
    return (
        f"## {title.format(name=name)}\n\n### Syntax\n\n```\n{name} d, a, b\n```\n\n"
        f"### Description\n\nCombines the two sources in the {name} way.\n\n"
        f"### {operation}\n\n```\n{CODE[name]}\n```\n\n### Example\n\n```\n{name} r1, r2, r3\nr1 = 7;\n```\n\n"
    )


def manual(**options):
    return "# Instructions\n\n" + "".join(section(name, **options) for name in CODE)


def code_of(found):
    return {name: entry.pseudocode and entry.pseudocode.text for name, entry in found.items()}


@pytest.mark.parametrize(
    "title",
    ["{name}", "4.2 {name} — Combine", "{name} (vector)", "Arithmetic Instructions: {name}", "Combine two ({name})",
     "{name} Combine two", "`{name}`", "Combine the sources"],
)  # fmt: skip
def test_names_are_found_whatever_the_shape_of_the_headings(entries, title):
    assert code_of(entries(manual(title=title))) == CODE


def test_parts_are_labelled_and_cite_their_lines(entries):
    text = manual()
    entry = entries(text)["QSUB"]
    assert [part.role for part in entry.parts] == ["syntax", "description", "operation", "example"]
    assert (entry.syntax, entry.description) == (("QSUB d, a, b",), "Combines the two sources in the QSUB way.")
    assert text.splitlines()[entry.pseudocode.source.line - 1] == CODE["QSUB"]
    assert text.splitlines()[entry.source.line - 1] == "## QSUB"


def test_an_unknown_label_is_learnt_from_what_stands_under_it(entries):
    assert code_of(entries(manual(operation="Wirkung"))) == CODE


def test_contents_index_registers_and_examples_define_nothing(entries):
    listed = "".join(f"- {name}\n" for name in (*CODE, "QMUL"))
    register = "## {0}\n\nHolds flags.\n\n| Bits | Name |\n|--|--|\n| 31:1 | rest |\n| 0 | carry |\n\n"
    text = (
        f"# Contents\n\n{listed}\n# Registers\n\n{''.join(map(register.format, ['STATUS', 'MODE', 'CAUSE']))}"
        f"{manual()}# Examples\n\n## QSORT\n\n```\nQADD r1, r2, r3\nx = y;\n```\n\n# Index\n\n## QDIV\n\nPage 3.\n"
    )
    assert set(entries(text)) == set(CODE)


def test_a_document_about_something_else_has_no_entries(find):
    text = "# Soup\n\n## Stock\n\nBoil the bones.\n\n## FAQ\n\nAsk the cook.\n\n```\nsalt = 2 * pepper\n```\n"
    assert find(text).entries == ()


CONVERTED = """# 9. Instructions

#### **Q\\_ADD\\_W 0**

Adds the two sources together.

```text
D = A + B;
C = D < A
```

# **Notes**

Functional examples:

```text
Q_ADD_W(0x1, 0x2) => 0x3
```

#### **Q\\_OR\\_W 1**

Sets each bit that either source has.

#### **Q\\_NOT\\_W 2**

Inverts each bit of the source.

`D = ~A`

### **Q\\_GET\\_W 3**

Reads the field that the constant selects.

# **ID = K[5:0]**

```text
Selects the field that is to be read from the unit.
```

```text
D = FIELDS[K[5 : 0]]
```

# 10. Formats

```text
word = fetch(pc);
```
"""


def test_a_converted_manual_gives_each_name_its_own_code_or_none(entries):
    assert code_of(entries(CONVERTED)) == {
        "Q_ADD_W": "D = A + B;\nC = D < A",
        "Q_OR_W": None,
        "Q_NOT_W": "D = ~A",
        "Q_GET_W": "D = FIELDS[K[5 : 0]]",
    }


def test_one_entry_may_have_several_names_and_one_name_several_entries(find):
    both = section("QADD", title="QADD/QADDS — Add").replace("QADD d, a, b", "QADD d, a, b\nQADDS d, a, b")
    found = find(both + section("QSUB", "{name} — Words") + section("QSUB", "{name} — Bytes"))
    assert [entry.names for entry in found.entries] == [("QADD", "QADDS"), ("QSUB",), ("QSUB",)]


def test_a_table_of_forms_gives_names_features_and_opcodes(entries):
    table = "| Opcode/Instruction | Feature |\n|--|--|\n| 0F 1A /r {0} a, b | QX |\n| VX.0F 1A /r W{0} a, b, c | QY |"
    text = "".join(f"# {name}—Combine\n\n{table.format(name)}\n\n## Operation\n\n    {CODE[name]}\n\n" for name in CODE)
    entry = entries(text)["WQADD"]
    assert entry.names == ("QADD", "WQADD")
    assert (entry.syntax, entry.requires) == (("QADD a, b", "WQADD a, b, c"), ("QX", "QY"))
    assert entry.encodings[0].text.startswith("0F 1A /r")


def test_listings_labelled_with_names_go_each_to_its_own(entries):
    text = "".join(
        f"## {op}.{{W/D}}\n\nSyntax:\n\n```\n{op}.W d, a\n{op}.D d, a\n```\n\nThe first works on a single word.\n\n"
        f"```\n{op}.W:\n    d = {op}(a[31:0])\n```\n\nThe second works on both words.\n\n"
        f"```\n{op}.D:\n    d = {op}(a)\n```\n\n"
        for op in ("QNEG", "QABS", "QREV")
    )
    found = code_of(entries(text))
    assert (len(found), found["QABS.W"], found["QABS.D"]) == (6, "d = QABS(a[31:0])", "d = QABS(a)")


def test_records_without_headings_are_parted_by_their_first_label(entries):
    text = "".join(f"Instruction: {name}\nDescription: Combines both of the sources.\nOperation: {code}\n\n"
                   for name, code in CODE.items())  # fmt: skip
    assert code_of(entries({"isa.txt": text})) == CODE


def test_a_page_with_no_title_is_named_by_its_file(entries):
    page = "## Opcode\n\n{} = 0x{}\n\n## Semantics\n\n```\n{}\n```\n"
    found = entries({f"ops/{name}.md": page.format(name, at, CODE[name]) for at, name in enumerate(CODE, 10)})
    assert code_of(found) == CODE
    assert found["QSUB"].encodings[0].opcode == 0x11


def test_prose_alone_is_enough_under_a_heading_about_instructions(entries):
    text = "# Instruction reference\n\n" + "".join(f"## {name}\n\nCombines the two sources.\n\n" for name in CODE)
    assert code_of(entries(text)) == dict.fromkeys(CODE)


def test_hints_add_and_drop_names_and_rename_labels(entries):
    text = manual().replace("### Example", "### Model") + "# Other\n\n## Halt\n\nNothing.\n\n## QHALT\n\nStops.\n"
    found = entries(text, Hints(names=("QH*",), ignore=("QX*",), labels={"Operation": "notes", "Model": "operation"}))
    assert set(found) == {"QADD", "QSUB", "QAND", "QHALT"}
    assert found["QADD"].pseudocode.text.endswith("r1 = 7;")


def test_a_preferred_folder_replaces_entries_of_the_same_name(find):
    files = {"new/isa.md": section("QADD"), "old/isa.md": manual()}
    found = {entry.names[0]: entry.source.file for entry in find(files, Hints(prefer=("new/*",))).entries}
    assert found == {"QADD": "new/isa.md", "QSUB": "old/isa.md", "QAND": "old/isa.md", "QXOR": "old/isa.md"}
    assert len(find(files).entries) == 5
