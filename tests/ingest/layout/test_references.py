"""Pages that defer to other pages, and the chapters that entries depend on."""

MODEL = (
    "```c\nif (ARCH == NEW) {\n  d = Round(a * b + c);\n}\n```\n\nSupporting definitions:\n\n```c\n#define NEW 2\n```"
)


def page(name, model, scheduling="Takes two cycles."):
    return (
        f"# `{name}` (Arithmetic)\n\n**Summary:** Uses [lanes](../Lanes.md).\n\n## Syntax\n\n    DO_{name}(a, b)\n\n"
        f"## Functional model\n\n{model}\n\n## Instruction scheduling\n\n{scheduling}\n"
    )


FILES = {
    "Lanes.md": "# Lanes\n\nThere are eight.\n",
    "Rounding.md": "# Rounding\n\n```c\nfloat Round(float x) {\n  return x;\n}\n```\n",
    "old/QMAD.md": page("QMAD", MODEL),
    "old/QMUL.md": page("QMUL", "As for [QMAD](QMAD.md#functional-model).", "See [QMAD](QMAD.md)."),
    "old/QMSB.md": page("QMSB", "As for [QMAD](QMAD.md), except that c is negated."),
    "new/QMAD.md": "# `QMAD` (Arithmetic)\n\nSee [the older page](../old/QMAD.md).\n",
}


def by_file(findings):
    return {entry.source.file: entry for entry in findings.entries}


def test_a_part_that_defers_is_borrowed_with_its_definitions_and_citation(find):
    found = by_file(find(FILES))
    assert found["old/QMUL.md"].pseudocode == found["old/QMAD.md"].pseudocode
    parts = {part.role: part for part in found["old/QMUL.md"].parts}
    assert (parts["definitions"].text, parts["definitions"].source.file) == ("#define NEW 2", "old/QMAD.md")
    assert parts["timing"].text == "Takes two cycles."


def test_a_page_that_only_links_to_another_gets_that_entry_with_its_branches(find):
    entry = by_file(find(FILES))["new/QMAD.md"]
    assert entry.pseudocode.text == "if (ARCH == NEW) {\n  d = Round(a * b + c);\n}"
    assert entry.pseudocode.source.file == "old/QMAD.md"


def test_code_is_not_borrowed_when_the_pointer_amends_it(find):
    assert by_file(find(FILES))["old/QMSB.md"].pseudocode is None


def test_an_entry_is_linked_to_the_chapters_that_it_cites_and_calls(find):
    found = find(FILES)
    chapters = {chapter.source: chapter for chapter in found.chapters}
    needed = [chapters[source] for source in by_file(found)["old/QMAD.md"].chapters]
    assert [chapter.title for chapter in needed] == ["Lanes", "Rounding"]
    assert needed[1].listings[0].text.startswith("float Round")
