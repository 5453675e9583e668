"""The commands ingest, list, search and show, as a user runs them."""

import json
import subprocess
import sys

import pytest

from isamine import show
from isamine.knowledge import files, isa

HEADER = """/// Adds two vectors \x1b[31m[bold]with saturation → no wrap.
/// \\code{.operation}
/// result := SATURATE(a + b)
/// \\endcode
/// \\param a A vector.
quad q_adds(quad a, quad b);

/// Waits for an interrupt.
void q_wait(void);
"""


def isamine(*arguments):
    command = [sys.executable, "-c", "from isamine.cli import main; main()", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    root = tmp_path_factory.mktemp("my manual")
    (root / "q.h").write_text(HEADER)
    (root / "bad.xml").write_text("<a>")
    assert isamine("ingest", root, "--out", root / "out").returncode == 0
    return root / "out"


def test_ingest_prints_what_it_found_and_what_it_could_not_read(out):
    found, unread, stored = isamine("ingest", out.parent, "--out", out).stdout.splitlines()
    assert found.startswith("Found 2 instructions in 1 file: 2 entries, 1 with pseudocode")
    assert unread.startswith("Not read: bad.xml is truncated")
    assert stored.endswith("was up to date.")


def test_list_and_search_print_the_same_records(out):
    adds, wait = json.loads(isamine("list", out, "--json").stdout)
    assert (adds["source"], adds["pseudocode"]) == ({"file": "q.h", "line": 1}, "result := SATURATE(a + b)")
    assert (wait["name"], wait["pseudocode"]) == ("q_wait", None)
    assert (adds.pop("parsed"), wait.pop("parsed")) == (True, False)
    assert json.loads(isamine("search", out, "go to", "sleep", "--json").stdout) == [wait, adds]


def test_show_cites_each_part_and_prints_the_manuals_text_as_text(out):
    shown = isamine("show", out, "q_adds").stdout
    assert "quad q_adds(quad a, quad b)" in shown
    assert "Operation (q.h:3)\n    result := SATURATE(a + b)" in shown
    assert "[bold]" in shown
    assert "\x1b" not in shown


def test_show_says_whether_a_build_has_checked_an_encoding(tmp_path):
    parts = "### Syntax\n\n    {0} rd\n\n### Encoding\n\n`1010 {1:04b} dddd dddd`\n\n### Operation\n\n    rd = 0;\n\n"
    names, out = ("QCLR", "QSET", "QNOT"), tmp_path / "out"
    (tmp_path / "q.md").write_text("".join(f"## {name}\n\n{parts.format(name, n)}" for n, name in enumerate(names)))
    assert isamine("ingest", tmp_path / "q.md", "--out", out).returncode == 0
    marks = {"QCLR": {"check": "confirmed"}, "QSET": {"check": "contradicted", "mismatch": "it has 32 bits, not 16"}}
    words = {name: (show(out, name).entries[0].encodings[0].model_copy(update=marks[name]),) for name in marks}
    files.write(out / isa.PATH, isa.Isa(target="q", instructions=(), encodings=words).contents)
    assert "Confirmed by the assembler." in isamine("show", out, "QCLR").stdout
    assert "Contradicted by the assembler: it has 32 bits, not 16." in isamine("show", out, "QSET").stdout
    assert "Not checked against an assembler." in isamine("show", out, "QNOT").stdout


def test_bad_input_gets_one_line_and_status_2(out, tmp_path):
    for arguments in (["show", out, "q_none"], ["list", tmp_path], ["ingest", tmp_path / "no.h", "--out", tmp_path]):
        result = isamine(*arguments)
        assert (result.returncode, result.stdout, len(result.stderr.splitlines())) == (2, "", 1)
