"""Keeps tests out of the user's cache, and gives them the command line and a demo build."""

import json
import os
import platform
import re
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock

TEST_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SLOWEST = ("test_docs.py", "test_plants.py", "test_resume.py", "test_asking.py", "test_processors.py", "test_blame.py")


def pytest_addoption(parser):
    parser.addoption("--expected-skips", type=Path, action="append", help="fail on a skip that no line here matches")


def pytest_collection_modifyitems(items):
    """The slowest files go first, so that no process is left alone with one at the end."""
    items.sort(key=lambda item: item.path.name not in SLOWEST)


def pytest_sessionfinish(session):
    """A skip that nobody expects would hide that a machine has lost a tool or a manual."""
    files, reporter = (
        session.config.getoption("expected_skips"),
        session.config.pluginmanager.getplugin("terminalreporter"),
    )
    if not files or hasattr(session.config, "workerinput"):
        return
    expected = [line for file in files for line in file.read_text().splitlines() if line and not line.startswith("#")]
    reasons = {skipped.longrepr[2].removeprefix("Skipped: ") for skipped in reporter.stats.get("skipped", ())}
    for reason in sorted(reason for reason in reasons if not any(re.fullmatch(line, reason) for line in expected)):
        reporter.write_line(f"\nUnexpected skip: {reason}", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory):
    """One folder for the whole run, even when several processes share out the tests."""
    base = tmp_path_factory.getbasetemp()
    return base.parent if "PYTEST_XDIST_WORKER" in os.environ else base


@pytest.fixture(scope="session", autouse=True)
def own_cache(shared_folder):
    """Downloaded models are shared with the user. Probes and answers are not."""
    users = Path(os.environ.get("XDG_CACHE_HOME", "~/.cache")).expanduser()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HOME", os.environ.get("HF_HOME", str(users / "huggingface")))
        patch.setenv("XDG_CACHE_HOME", str(shared_folder / "cache"))
        patch.setenv("ISAMINE_MODEL", "none")
        yield


@pytest.fixture(scope="session")
def command():
    """Runs `isamine` as a user does."""

    def run(*arguments, input=None, **environment):
        line = [sys.executable, "-m", "isamine", *map(str, arguments)]
        return subprocess.run(line, input=input, capture_output=True, text=True, env={**os.environ, **environment})

    return run


@pytest.fixture(scope="session")
def avx2():
    if platform.machine() != "x86_64" or sys.platform != "linux" or " avx2" not in Path("/proc/cpuinfo").read_text():
        pytest.skip("needs a Linux host with AVX2")


@pytest.fixture(scope="session")
def demo(avx2, command, shared_folder):
    """The folder, the printed summary and the records of one demo run. Copy the folder before changing it."""
    out, summary = shared_folder / "demo", shared_folder / "demo.txt"
    with FileLock(shared_folder / "demo.lock"):
        if not summary.exists():
            done = command("demo", "--out", out, "--model", TEST_MODEL)
            assert done.returncode == 0, done.stderr
            summary.write_text(done.stdout)
    records = json.loads((out / "report.json").read_text())["instructions"]
    return out, summary.read_text(), {each["name"]: each for each in records}
