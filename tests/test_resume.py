"""However a build is disturbed or spread out, it ends with the report of an undisturbed one."""

import os
import random
import resource
import signal
import subprocess
import sys
import time

import psutil
import pytest

import isamine
from isamine.builds.recipe import SKIPPABLE
from isamine.errors import InputError
from isamine.knowledge import folder
from isamine.verify import toolchain

HEADER = toolchain.headers() / "avx2intrin.h"
ONLY = ["*_sub*", "*_add_*", "*_max_*", "*_avg_*"]


def line(out, *more):
    globs = [word for glob in ONLY for word in ("--only", glob)]
    return [
        sys.executable,
        "-m",
        "isamine",
        "build",
        "x86",
        "--manual",
        HEADER,
        *globs,
        "--skip",
        "timing,kernels",
        "--out",
        out,
        *more,
    ]


def outputs(out):
    return [(out / name).read_text() for name in ("report.json", "backend/isa.json")]


@pytest.fixture(scope="module")
def undisturbed(avx2, tmp_path_factory):
    out, start = tmp_path_factory.mktemp("undisturbed"), time.monotonic()
    subprocess.run(line(out), check=True, capture_output=True)
    return outputs(out), time.monotonic() - start


def test_a_build_killed_at_random_moments_goes_on_to_the_same_report(undisturbed, tmp_path):
    rng = random.Random(0)
    for _ in range(3):
        with subprocess.Popen(line(tmp_path), stdout=subprocess.PIPE) as build:
            time.sleep(rng.uniform(0.1, 0.8) * undisturbed[1])
            build.kill()
            build.communicate(timeout=60)  # Its workers hold the pipe, so this also waits for them to end.
    subprocess.run(line(tmp_path), check=True, capture_output=True)
    assert outputs(tmp_path) == undisturbed[0]


def test_a_killed_worker_loses_nothing(undisturbed, tmp_path):
    killed = []

    def kill_a_worker(stage, done, total):
        if stage.startswith("Proposing") and done == 1 and total > 4 and not killed:
            killed.extend(each for each in psutil.Process().children() if "LokyProcess" in " ".join(each.cmdline()))
            if killed:
                killed[0].send_signal(signal.SIGKILL)

    isamine.build("x86", tmp_path, skip=SKIPPABLE, manuals=[HEADER], only=ONLY, progress=kill_a_worker)
    if not killed:
        pytest.skip("one core has no workers")
    assert outputs(tmp_path) == undisturbed[0]


def test_a_full_disk_is_one_line_and_a_rerun_finishes(undisturbed, tmp_path):
    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))

    subprocess.run(
        [sys.executable, "-m", "isamine", "ingest", HEADER, "--out", tmp_path], check=True, capture_output=True
    )
    done = subprocess.run(line(tmp_path), preexec_fn=no_room, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1), done.stderr
    subprocess.run(line(tmp_path), check=True, capture_output=True)
    assert outputs(tmp_path) == undisturbed[0]


def test_a_changed_manual_redoes_only_the_changed_entry_and_an_unchanged_one_nothing(avx2, tmp_path):
    manual, steps = tmp_path / "avx2intrin.h", []

    def built(text):
        manual.write_text(text)
        steps.clear()
        count = lambda stage, done, total: steps.extend([stage] * stage.startswith("Proposing"))  # noqa: E731
        report = isamine.build(
            "x86", tmp_path / "out", skip=SKIPPABLE, manuals=[manual], only=["*_avg_*", "*_sub_*"], progress=count
        )
        return {each.name: each for each in report.instructions}

    first = built(HEADER.read_text())
    assert len(steps) == 6
    assert built(HEADER.read_text()) == first and steps == []
    changed = built("\n" + HEADER.read_text().replace("__b[j+15:j] + 1) >> 1", "__b[j+15:j] + 2) >> 1"))
    assert steps == ["Proposing: manual", "Proposing: repair"]
    assert changed["_mm256_avg_epu16"].manual == "contradicted"
    assert changed["_mm256_sub_epi8"].source.line == first["_mm256_sub_epi8"].source.line + 1


def test_a_second_build_in_the_same_folder_is_refused(tmp_path):
    with folder.lock(tmp_path):
        done = subprocess.run(line(tmp_path), capture_output=True, text=True)
    assert done.returncode == 2 and "Another isamine" in done.stderr


def test_a_cluster_that_loses_a_worker_gives_the_same_report(undisturbed, tmp_path):
    distributed = pytest.importorskip("distributed")
    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1, "silence_logs": 50}
    with distributed.LocalCluster(n_workers=2, resources={"x86": 1}, **settings) as cluster:
        victims = [next(iter(cluster.workers.values())).pid]

        def kill_a_worker(stage, done, total):
            if stage.startswith("Proposing") and victims:
                os.kill(victims.pop(), signal.SIGKILL)

        address = cluster.scheduler_address
        isamine.build(
            "x86",
            tmp_path / "out",
            skip=SKIPPABLE,
            manuals=[HEADER],
            only=ONLY,
            scheduler=address,
            progress=kill_a_worker,
        )
        assert not victims and outputs(tmp_path / "out") == undisturbed[0]

        (tmp_path / "other.toml").write_text(isamine.corpora.target.load("x86").text)
        with pytest.raises(InputError, match="--resources other=1"):
            isamine.build(tmp_path / "other.toml", tmp_path / "other", scheduler=address)
