"""What the demo accepts and blames holds up under another compiler, in a check that shares no code with ours."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")


def crosscheck(out, *options):
    script = Path(__file__).parent.parent / "benchmarks" / "crosscheck.py"
    return subprocess.run([sys.executable, script, out, *options], capture_output=True, text=True)


def test_exact_terms_agree_with_the_processor_and_errata_reproduce(demo):
    done = crosscheck(demo[0], "--every", "2", "--calls", "40")
    assert done.returncode == 0, done.stdout + done.stderr
    assert int(re.search(r"(\d+) of \1 terms agree", done.stdout)[1]) >= 70
    assert int(re.search(r"(\d+) of \1 errata reproduce", done.stdout)[1]) >= 4


def test_a_wrong_term_is_caught(demo, tmp_path):
    backend = json.loads((demo[0] / "backend" / "isa.json").read_text())
    (kept,) = backend["instructions"] = [
        each for each in backend["instructions"] if each["name"] == "_mm256_subs_epi16"
    ]
    kept["term"] = kept["term"].replace("sat_i16", "i16")
    (tmp_path / "backend").mkdir()
    (tmp_path / "backend" / "isa.json").write_text(json.dumps(backend))
    done = crosscheck(tmp_path)
    assert done.returncode == 1 and "0 of 1 terms agree" in done.stdout
