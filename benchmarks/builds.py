"""Times the demo, disturbs a build, and runs it on Dask. Every build starts with empty caches, but for the models.

python benchmarks/builds.py demo
python benchmarks/builds.py kills N BUILD_ARGUMENT...
python benchmarks/builds.py workers N BUILD_ARGUMENT...
"""

import os
import random
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil


def start(folder, *arguments):
    models = os.environ.get("HF_HOME", str(Path("~/.cache/huggingface").expanduser()))
    environment = {**os.environ, "HF_HOME": models, "XDG_CACHE_HOME": str(folder / "cache")}
    command = [sys.executable, "-m", "isamine", *arguments, "--out", folder / "out"]
    return psutil.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)


def finish(folder, *arguments):
    """The seconds that a build takes, and the most memory that all its processes hold at once."""
    began, build, peak = time.monotonic(), start(folder, *arguments), 0
    while build.poll() is None:
        try:
            peak = max(peak, sum(each.memory_info().rss for each in (build, *build.children(recursive=True))))
        except psutil.Error:
            continue
        time.sleep(0.2)
    assert build.returncode == 0
    return time.monotonic() - began, peak, build.stdout.read()


def demo(folder):
    seconds, peak, summary = finish(folder, "demo")
    print(f"{summary}{seconds:.1f} s, {peak / 1e9:.2f} GB with the model's weights")
    print(f"unchanged: {finish(folder, 'demo')[0]:.1f} s")


def kills(folder, count, *arguments):
    """Kills one build so many times. The pauses add up to about twice an undisturbed build."""
    seconds, rng = finish(folder / "calm", "build", *arguments)[0], random.Random(0)
    killed = 0
    for _ in range(int(count)):
        build = start(folder / "disturbed", "build", *arguments)
        time.sleep(rng.uniform(0.2, 0.2 + 4 * seconds / int(count)))
        if build.poll() is None:
            build.kill()
            killed += 1
        build.communicate()
    finish(folder / "disturbed", "build", *arguments)
    reports = {(folder / name / "out" / "report.json").read_bytes() for name in ("calm", "disturbed")}
    print(f"killed {killed} times; the report is {'the same' if len(reports) == 1 else 'DIFFERENT'}")


def workers(folder, count, target, *arguments):
    from distributed import LocalCluster

    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=int(count), resources={target: 1}, **settings) as cluster:
        seconds = finish(folder, "build", target, *arguments, "--scheduler", cluster.scheduler_address)[0]
    print(f"{count} Dask workers: {seconds:.1f} s")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        {"demo": demo, "kills": kills, "workers": workers}[sys.argv[1]](Path(scratch), *sys.argv[2:])
