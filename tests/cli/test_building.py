"""`build` refuses bad input in one line, and never harms what it finds."""

import json
import shutil
import subprocess
import sys

import pytest

from isamine.corpora import target
from isamine.errors import InputError
from isamine.verify import toolchain

HEADER = toolchain.headers() / "avx2intrin.h"


def refused(done, cause):
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1), done.stderr
    assert cause in done.stderr


@pytest.mark.parametrize(("content", "cause"), [(None, "manual.h"), (b"", "empty"), (b"\x00\xff" * 99, "manual.h")])
def test_a_missing_empty_or_unreadable_manual_leaves_nothing_behind(command, tmp_path, content, cause):
    if content is not None:
        (tmp_path / "manual.h").write_bytes(content)
    refused(command("build", "x86", "--manual", tmp_path / "manual.h", "--out", tmp_path / "out"), cause)
    assert not (tmp_path / "out").exists()


def test_an_unknown_target_stage_or_name_is_refused(command, tmp_path):
    refused(command("build", "z80", "--out", tmp_path), "x86")
    refused(command("build", "x86", "--skip", "lunch", "--out", tmp_path), "lunch")
    refused(command("build", "x86", "--manual", HEADER, "--only", "nothing*", "--out", tmp_path), "nothing*")
    refused(command("eval", tmp_path / "nowhere", "name"), "isamine build")


@pytest.mark.parametrize("arguments", [["demo"], ["build", "x86"]])
def test_someone_elses_folder_is_never_overwritten(command, tmp_path, arguments):
    (tmp_path / "report.html").write_text("mine")
    refused(command(*arguments, "--out", tmp_path), "not isamine's")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("report.html", "mine")]


def test_a_model_that_cannot_be_loaded_is_explained_and_the_other_work_is_kept(avx2, command, tmp_path):
    (tmp_path / "model").mkdir()
    (manual := tmp_path / "manual.h").write_text(
        "/// Adds bytes.\n/// \\code{.operation}\n/// FOR i := 0 TO 31\n///   j := i*8\n"
        "///   result[j+7:j] := a[j+7:j] + b[j+7:j]\n/// ENDFOR\n/// \\endcode\n"
        "__m256i _mm256_add_epi8(__m256i a, __m256i b);\n"
        "/// Takes the greater of signed bytes.\n__m256i _mm256_max_epi8(__m256i a, __m256i b);\n"
    )
    options = ("--manual", manual, "--skip", "timing,kernels", "--without", "search", "--without", "analogy")
    refused(command("build", "x86", *options, "--model", tmp_path / "model", "--out", tmp_path / "out"), "--model")
    report = json.loads((tmp_path / "out" / "report.json").read_text())
    assert report["instructions"][0]["verdict"] == "accepted"
    assert "cannot be loaded" in report["notices"][-1]


@pytest.mark.parametrize("file", ["report.json", "backend/isa.json"])
def test_a_folder_from_a_newer_version_is_refused_and_left_untouched(demo, command, tmp_path, file):
    out = shutil.copytree(demo[0], tmp_path / "out")
    (out / file).write_text('{"format": 99}')
    refused(command("build", "x86", "--out", out), "Upgrade isamine")
    assert (out / file).read_text() == '{"format": 99}'


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("triple =", "tripple =", r"toolchain"),
        ("format = 1", "format = 2", "Upgrade"),
        ("[probe]", "[probe", "not valid TOML"),
        ("[toolchain]", "[toolchain]\nflags = 3", r"\.toml:\d+: toolchain\.flags"),
    ],
)
def test_a_faulty_target_file_is_refused_with_the_place(tmp_path, old, new, message):
    (tmp_path / "t.toml").write_text(target.load("x86").text.replace(old, new))
    with pytest.raises(InputError, match=message):
        target.load(tmp_path / "t.toml")


def test_help_loads_no_heavy_library():
    code = "import sys, isamine.cli; print([m for m in ('numpy', 'torch', 'z3', 'pydantic') if m in sys.modules])"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"
