"""Writes the stored folder of the current format, on an x86-64 host: `python tests/reports/store_fixture.py`.

A folder of a released format is never written again: its test shows that later versions still open it.
"""

import os
import shutil
from pathlib import Path

import isamine
from isamine.knowledge import folder

if __name__ == "__main__":
    os.chdir(Path(__file__).parent)
    out = Path(f"format{folder.FORMAT}")
    shutil.rmtree(out, ignore_errors=True)
    isamine.build("x86", out, manuals=["quill.h"], model="none", skip=["timing", "kernels"])
    isamine.audit(out, mutants=40)
    isamine.review(out, "_mm_add_epi16", "approve", note="Read against the manual.")
    isamine.review(out, "_mm_imagined_si128", "exclude", note="No device has it.")
    for unread in (folder.LOCK, "report.html"):
        (out / unread).unlink()
    for path in (out / "recipe.json", out / "backend" / "patterns.json"):
        path.write_text(path.read_text().replace(f"{Path.cwd().parents[1]}/", ""))
