"""What `python BUNDLE ANSWERS` does: runs each probe of the bundle on the device here, and writes the answers."""

import argparse
import json
import sys
import zipfile
from pathlib import Path

import numpy as np

from . import Absent, Call, Fault, archive
from .worker import Worker

_REPEATED = 512
"""Rows that run a second time, in reverse, to show that a result depends on its own operands alone."""


def _reversed(rows: bytes, count: int, kept: int) -> bytes:
    return np.frombuffer(rows, np.uint8).reshape(count, len(rows) // count)[:kept][::-1].tobytes()


def _answer(worker: Worker, image: bytes, call: Call, rows: bytes) -> bytes:
    answers, kept = worker.run(image, call, rows), min(call.rows, _REPEATED)
    again = worker.run(image, call._replace(rows=kept), _reversed(rows, call.rows, kept))
    if again != _reversed(answers, call.rows, kept):
        raise Fault("The device gives different results for the same operands.")
    return answers


def run(bundle: Path, out: Path) -> str:
    """Writes the answers, and sums them up. Raises Absent if there is no device to begin with."""
    with zipfile.ZipFile(bundle) as given, archive.writing(out) as written:
        manifest = json.loads(given.read(archive.MANIFEST))
        worker = Worker(manifest["settings"], manifest["timeout"])
        identity, done, lost = worker.open(), [], ""
        try:
            for number, job in enumerate(manifest["jobs"]):
                rows, call = given.read(f"inputs/{number}"), Call(job["slot"], job["rows"], job["writes"])
                try:
                    image = given.read(f"images/{job['image']}")
                    answers = worker.run(image, call, rows) if job["timed"] else _answer(worker, image, call, rows)
                except Fault as fault:
                    rows, answers, job = b"", b"", {**job, "rows": 0, "examples": 0, "swept": 0, "fault": str(fault)}
                archive.put(written, f"inputs/{number}", rows)
                archive.put(written, f"answers/{number}", answers)
                done.append(job)
                if sys.stderr.isatty():
                    print(f"\r{len(done):,} of {len(manifest['jobs']):,}", end=" ", file=sys.stderr)
        except (Absent, KeyboardInterrupt) as stop:  # What has been answered is kept, and a second bundle has the rest.
            lost = f" The run stopped early. {stop}".rstrip()
        finally:
            worker.close()
        answered = {**manifest, "device": identity._asdict(), "jobs": done}
        archive.put(written, archive.MANIFEST, json.dumps(answered).encode())
    faults = sum(bool(job["fault"]) for job in done)
    return f"{identity.name} ran {len(done):,} of {len(manifest['jobs']):,} probes, and {faults:,} faulted.{lost}"


def main() -> None:
    parser = argparse.ArgumentParser(description="Run an isamine probe bundle on the device of this machine.")
    parser.add_argument("answers", type=Path, help="the file to write")
    bundle, out = Path(sys.argv[0]), parser.parse_args().answers
    if not archive.is_whole(bundle):
        parser.exit(2, f"{bundle} is truncated or altered. Copy it again.\n")
    if out.exists():
        parser.exit(2, f"{out} exists already. Name a new file.\n")
    try:
        print(run(bundle, out), f"Answers: {out}", sep="\n")
    except (Absent, OSError) as error:
        parser.exit(1, f"{error}\n")
