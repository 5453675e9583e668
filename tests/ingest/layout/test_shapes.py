"""Small manuals in the many shapes that vendors give them."""

import pymupdf
import pytest

from isamine.ingest.layout import find_entries
from isamine.ingest.readers import reader_for

SIGNS = {"add": "+", "sub": "-", "mul": "*", "xor": "^"}
SAYS = "Combines the two sources and writes the result to the destination."
MARKDOWN = "# K9\n\nThe core has sixteen registers of one width.\n\n## Instructions\n\n"


def repeated(template, opening=""):
    return opening + "".join(template.format(op=op, sign=sign, says=SAYS) for op, sign in SIGNS.items())


def summed_up(found):
    return {
        name: (entry.syntax, entry.pseudocode and entry.pseudocode.text, entry.description)
        for entry in found.entries
        for name in entry.names
    }


EXPECTED = {f"q.{op}": ((f"q.{op} rd, rs, rt",), f"rd = rs {sign} rt", SAYS) for op, sign in SIGNS.items()}
SHAPES = {
    "definition-list.html": (
        "<dt><code>q.{op} rd, rs, rt</code></dt><dd><p>{says}</p><pre>rd = rs {sign} rt</pre></dd>",
        "<h1>K9 guide</h1><h2>Arithmetic</h2><dl>",
    ),
    "definition-list.adoc": ("`q.{op} rd, rs, rt`::\n{says}\n+\n----\nrd = rs {sign} rt\n----\n\n", "= K9\n\n"),
    "bold-syntax.md": ("**q.{op} rd, rs, rt**\n\n{says}\n\n```\nrd = rs {sign} rt\n```\n\n", MARKDOWN),
    "syntax-as-heading.md": ("### `q.{op} rd, rs, rt`\n\n{says}\n\n    rd = rs {sign} rt\n\n", MARKDOWN),
    "hanging.txt": ("q.{op} rd, rs, rt\n    {says}\n    Operation: rd = rs {sign} rt\n    Cycles: 2\n\n", ""),
    "man-pages.txt": (
        "NAME\n    q.{op} - combine\n\nSYNOPSIS\n    q.{op} rd, rs, rt\n\n"
        "DESCRIPTION\n    {says}\n\nOPERATION\n    rd = rs {sign} rt\n\n",
        "",
    ),
    "labels-down-a-table.md": (
        "### Combine words\n\n| | |\n|-|-|\n| Mnemonic | `q.{op} rd, rs, rt` |\n| Purpose | {says} |\n"
        "| Operation | `rd = rs {sign} rt` |\n\n",
        MARKDOWN,
    ),
    "titled-form.md": (
        "| q.{op} | Combine |\n|-|-|\n| Syntax: | q.{op} rd, rs, rt |\n| Description: | {says} |\n"
        "| Operation: | rd = rs {sign} rt |\n\n",
        MARKDOWN,
    ),
    "unlabelled-description.html": (
        "<h3>q.{op}</h3><p><b>Syntax:</b> q.{op} rd, rs, rt</p><p><b>Operation:</b> rd = rs {sign} rt</p><p>{says}</p>",
        "",
    ),
    "titles-in-words.md": ("### Combine words\n\n`q.{op} rd, rs, rt`\n\n{says}\n\n    rd = rs {sign} rt\n\n", MARKDOWN),
}


@pytest.mark.parametrize("file", SHAPES)
def test_every_shape_gives_the_same_entries(find, file):
    assert summed_up(find({file: repeated(*SHAPES[file])})) == EXPECTED


def test_a_page_s_syntax_has_the_prefix_that_its_file_name_drops(find):
    page = "<p><b>Syntax:</b> q.{0} rd, rs, rt</p><p><b>Description:</b> {1}</p><p><b>Operation:</b> rd = rs {2} rt</p>"
    assert summed_up(find({f"{op}.html": page.format(op, SAYS, sign) for op, sign in SIGNS.items()})) == EXPECTED


def test_syntax_that_hangs_out_over_its_description_opens_an_entry_in_a_pdf():
    with pymupdf.open() as document:
        page = document.new_page()
        page.insert_text((72, 90), "The core has sixteen registers of one width.", fontsize=10)
        for top, (op, sign) in zip(range(130, 600, 70), SIGNS.items(), strict=False):
            page.insert_text((72, top), f"q.{op} rd, rs, rt", fontname="cobo", fontsize=10)
            page.insert_text((100, top + 14), SAYS, fontsize=10)
            page.insert_text((100, top + 34), f"rd = rs {sign} rt", fontname="cour", fontsize=9)
        blocks = reader_for("k9.pdf").read(document.tobytes(), "k9.pdf")
    assert summed_up(find_entries(blocks)) == EXPECTED


def test_stacked_terms_share_a_definition_and_carry_one_with_no_operands(find):
    text = repeated("`{op}.8 vd, va`\n`{op}.16 vd, va`\n: {says}\n\n") + "`idle`\n: Waits for one whole cycle.\n"
    assert [entry.names for entry in find(text).entries] == [*((f"{op}.8", f"{op}.16") for op in SIGNS), ("idle",)]


def test_a_prototype_as_a_term_is_declared(entries):
    term = '<dt>int32_t q_{op}(int32_t a, int32_t b)<a href="#{op}">¶</a></dt><dd>{says}</dd>'
    (declared,) = entries({"api.html": repeated(term, "<dl>")})["q_mul"].declarations
    assert [parameter.name for parameter in declared.parameters] == ["a", "b"]


@pytest.mark.parametrize(("heading", "count"), [("Vector instructions", 4), ("Glossary", 0), ("Instruction fields", 0)])
def test_bare_terms_are_instructions_only_under_a_heading_that_says_so(entries, heading, count):
    assert len(entries(repeated("- `q_{op}` - {says}\n", f"## {heading}\n\n"))) == count


def test_a_box_that_opens_with_a_name_is_an_entry(entries):
    box = "<table><tr><td colspan=2><b>Op_{op}</b><br>{says}</td></tr><tr><td>Result</td><td>Source</td></tr></table>"
    found = entries({"spec.html": repeated(box, "<h2>Instructions</h2>")})
    assert {name: entry.description for name, entry in found.items()} == {f"Op_{op}": SAYS for op in SIGNS}


def test_names_spelt_like_words_are_not_swallowed_by_the_manual_s_title(entries):
    sections = [f"### {op.title()}\n\n#### Operation\n\n    d = a {sign} b\n\n" for op, sign in SIGNS.items()]
    found = entries(MARKDOWN + "".join(sections))
    assert {name: entry.pseudocode.text for name, entry in found.items()} == {
        op.title(): f"d = a {sign} b" for op, sign in SIGNS.items()
    }


def test_a_few_sections_that_look_like_entries_do_not_hide_the_listings_under_them(entries):
    def chapter(unit):
        lines = "".join(f"    v{op}.{unit[0]} vd, va, vb\n" for op in SIGNS)
        return f"## The register `{unit}`\n\n{SAYS}\n\n### Operation\n\n    {unit} = 0;\n\n### In use\n\n{lines}\n"

    found = entries("".join(map(chapter, ("bank", "half", "wide"))))
    assert set(found) == {f"v{op}.{size}" for op in SIGNS for size in "bhw"}


def test_sections_of_examples_do_not_discredit_the_levels_of_headings(entries):
    text = repeated("## q.{op}\n\n    q.{op} rd, rs, rt\n\n{says}\n\n    rd = rs {sign} rt\n\n")
    text += "## Closing remarks\n\nNothing more is said here.\n\n## Example\n\nOne.\n\n## Example\n\nTwo.\n"
    assert entries(text)["q.xor"].description == SAYS


def test_a_function_that_a_page_discusses_is_no_instruction(entries):
    assert not entries("## Why `model_of` is right\n\n```\nint model_of(int x) {\n  x = x + 1;\n  return x;\n}\n```\n")


def test_the_word_that_stands_for_any_mnemonic_is_no_name(entries):
    section = "## Combining: q.{op}\n\n### Syntax\n\n    q.{op} rd, rs\n\n### Operation\n\n    rd = rs {sign} 1;\n\n"
    prefix = "## Guarding: ?\n\n### Syntax\n\n    @p instruction;\n\n### Operation\n\n    if (p) go();\n"
    assert set(entries(repeated(section) + prefix)) == set(EXPECTED)


def test_a_timing_table_may_have_titles_over_its_headers(find):
    header = "<tr><th colspan=3>{} instructions</th></tr><tr><th>Instruction</th><th>IPC</th><th>Latency</th></tr>"
    rows = "<tr><td>Q{}</td><td>1</td><td>{} cycles</td></tr>"
    table = header.format("Whole") + rows.format("ADD", 2) + header.format("Real") + rows.format("DIV", 9)
    found = find({"units.html": f"<table>{table}</table>"}).timings
    assert [(row.names, row.latency, row.throughput) for row in found] == [
        (("QADD",), "2 cycles", "1"),
        (("QDIV",), "9 cycles", "1"),
    ]


def test_a_latency_that_an_entry_states_is_a_timing_and_no_part_of_its_code(find):
    section = "### q.{op}\n\n- **Syntax:** q.{op} rd\n- **Operation:** rd = rd {sign} 1\n- **Latency:** 3 cycles\n\n"
    found = find(repeated(section))
    assert found.entries[0].pseudocode.text == "rd = rd + 1"
    assert [(row.names, row.latency) for row in found.timings] == [((name,), "3 cycles") for name in EXPECTED]
