"""The tutorial's way from a manual to a report, on an architecture that is not built in."""

import json
import shutil
from pathlib import Path

import pytest

import isamine
from isamine.api.check import check
from isamine.api.init import init
from isamine.api.propose import propose
from isamine.builds.recipe import SKIPPABLE
from isamine.corpora import target
from isamine.corpora.target import count_tokens, human_lines
from isamine.errors import InputError
from isamine.synthesis.strategy import Effort
from isamine.verify import toolchain

TUTORIAL = Path(__file__).parents[2] / "docs" / "tutorial"
SATURATION = "wd.u64[i] = min(ws.u64[i], 2**(m + 1) - 1)"
needs_qemu = pytest.mark.skipif(not shutil.which("qemu-mips64el"), reason="needs the package qemu-user")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    out = tmp_path_factory.mktemp("msa")
    return out, isamine.build(TUTORIAL / "msa.toml", out, only=["SAT_U.D", "MULR_Q.H", "DOTP_S.W"], skip=SKIPPABLE)


def records(out):
    report = json.loads((out / "report.json").read_text())
    return report["human_lines"], {each["name"]: (each["verdict"], each["origin"]) for each in report["instructions"]}


def test_init_recognises_the_architecture_and_replaces_nothing(tmp_path):
    summary = init([TUTORIAL / "msa.md"], tmp_path / "msa.toml")
    first, finished = target.load(tmp_path / "msa.toml"), target.load(TUTORIAL / "msa.toml")
    assert (first.toolchain, first.device, first.probe["route"]) == (finished.toolchain, finished.device, "assembly")
    assert "kinds of its operands" in summary
    with pytest.raises(InputError, match="exists already"):
        init([TUTORIAL / "msa.md"], tmp_path / "msa.toml")


def test_init_names_the_types_that_a_header_assumes(tmp_path):
    init([toolchain.headers() / "hvx_hexagon_protos.h"], tmp_path / "t.toml")
    written = target.load(tmp_path / "t.toml")
    assert (written.toolchain.triple, written.probe["route"]) == ("hexagon-linux", "intrinsic")
    assert "Word32" in written.text


@needs_qemu
@pytest.mark.parametrize(
    ("old", "new", "passed", "said"),
    [
        ("", "", True, "1 were accepted"),
        ("'w[dst]'", "'v[dst]'", False, "no kind for its operand `wd`"),
        ('"qemu-mips64el", "-cpu", "I6400"', '"false"', False, "An empty probe does not run"),
        ("mips64el-linux-gnuabi64", "nothing", False, "cannot build an empty probe"),
    ],
)
def test_check_stops_at_the_first_fault_and_explains_it(old, new, passed, said, tmp_path):
    (tmp_path / "t.toml").write_text((TUTORIAL / "msa.toml").read_text().replace(old, new))
    *before, last = check(tmp_path / "t.toml", manuals=[TUTORIAL / "msa.md"], only=["ADDV.B"])
    assert all(step.passed for step in before)
    assert last.passed == passed
    assert said in str(last)


@needs_qemu
def test_sentences_and_a_simulator_give_accepted_semantics(built):
    accepted = {
        each.name for each in built[1].instructions if (each.verdict, each.evidence) == ("accepted", "simulator")
    }
    assert accepted >= {"MULR_Q.H", "DOTP_S.W"}
    assert isamine.Interpreter(built[0]).run("MULR_Q.H", [[0x4000_8000, 0x4000_8000]]) == [{"wd": 0x2000_7FFF}]


@needs_qemu
def test_a_user_s_term_is_verified_kept_and_counted(built, tmp_path):
    out = shutil.copytree(built[0], tmp_path / "out")
    lines, before = records(out)
    refuted = propose(out, "SAT_U.D", SATURATION.replace("m + 1", "m"))
    assert (refuted.verdict, records(out)) == ("rejected", (lines, before))
    assert refuted.counterexample.device != refuted.counterexample.claimed
    assert propose(out, "SAT_U.D", SATURATION).verdict == "accepted"
    isamine.build(TUTORIAL / "msa.toml", out, only=["SAT_U.D"], skip=SKIPPABLE)
    assert records(out) == (lines + human_lines(count_tokens(SATURATION)), before | {"SAT_U.D": ("accepted", "user")})


@needs_qemu
@pytest.mark.parametrize(("name", "said"), [("SAT_U.D", r"Its inputs are ws \(128 bits\)"), ("NONE", "no instruction")])
def test_a_term_that_cannot_be_judged_is_bad_input(built, name, said):
    with pytest.raises(InputError, match=said):
        propose(built[0], name, "wd.u8[i] = nothing")


@needs_qemu
def test_a_stranger_s_folder_cannot_name_a_target_file(built, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with pytest.raises(InputError, match="have not named"):
        propose(built[0], "SAT_U.D", SATURATION)


@needs_qemu
def test_another_build_s_terms_serve_by_analogy(built, tmp_path):
    effort = Effort(without=["search"], learn_from=[built[0]])
    report = isamine.build(TUTORIAL / "msa.toml", tmp_path, only=["MULR_Q.W"], effort=effort, skip=SKIPPABLE)
    assert report.instructions[0].origin == "analogy"
    assert report.instructions[0].attempts[-1].note == "After MULR_Q.H of msa."
