"""Builds a GPU target with no card, and prints the figures of docs/figures.md.

    python benchmarks/gpus.py r9700|rdna3|mi350|nvidia OUT [--ptxas PATH]

`r9700` takes its denominator from `rdna4-key` under ISAMINE_MANUALS. With `--ptxas`, `nvidia` also writes OUT.bundle,
has each probe compiled by NVIDIA's assembler, runs the bundle on the tests' stand-in, and imports the answers.
"""

import argparse
import json
import os
import re
import resource
import subprocess
import sys
import time
import zipfile
from collections import Counter
from pathlib import Path

import isamine
from isamine.backends.interpreter import Interpreter
from isamine.builds.report import Report
from isamine.corpora import catalog, target
from isamine.knowledge.store import ManualStore
from isamine.progress import silent

ALU = re.compile(r"SOP[12KC]|VOP[123CD]|Comparison")
STAND_IN = Path(__file__).parents[1] / "tests" / "platforms" / "gpu" / "stand_in_cuda"


def runnable(out: Path) -> set[str]:
    """The keys whose semantics `eval` has just run."""
    interpreter, ran = Interpreter(out), set()
    for definition in {each.key: each for each in interpreter.definitions.values()}.values():
        interpreter.run(definition.key, [[(each.values or (1,))[0] for each in definition.signature.inputs]])
        ran.add(definition.key)
    return ran


def alu_names(name: str, out: Path) -> dict[str, set[str]]:
    with ManualStore.open(out) as store:
        entries = [each for each in store.entries() if any(ALU.match(e.format) for e in each.encodings)]
    found = {
        "ALU names": {name for each in entries for name in each.names},
        "ALU names with pseudocode": {name for each in entries if each.pseudocode for name in each.names},
    }
    for folder in os.environ.get("ISAMINE_MANUALS", "").split(":") if name == "r9700" else ():
        if (key := Path(folder, "rdna4-key", "instructions.json")).exists():
            records = json.loads(key.read_bytes())
            found["the key's ALU names"] = {r["name"] for r in records if r["pseudocode"] and ALU.match(r["family"])}
    return found


def amd(name: str, out: Path, report: Report) -> None:
    ran = runnable(out)
    credited = {each.name for each in report.instructions if (each.verdict, each.evidence) == ("accepted", "compiler")}
    for label, names in alu_names(name, out).items():
        print(f"of {len(names)} {label}: {len(names & ran)} run, {len(names & credited)} accepted on the compiler")
    with ManualStore.open(out) as store:
        mined = {(n, e.format, e.fields) for each in store.entries() for n in each.names for e in each.encodings}
    remarks = [remark for each in report.instructions for remark in each.remarks]
    mended, open_ = (sum(text in remark for remark in remarks) for text in ("was fixed", "does not confirm its"))
    print(f"of {len(mined)} encodings: {len(mined) - mended - open_} agree with LLVM as printed, {mended} once mended")
    print("disagree with LLVM's code:", *(r.name for r in report.instructions if "LLVM translates" in str(r.remarks)))


def nvidia(out: Path, report: Report, bundle: Path | None, ptxas: str) -> None:
    forms = [form for each in report.instructions for form in each.forms]
    drafted = Counter(form.name for form in forms if form.term)
    print(f"of {len(forms)} forms: {len(runnable(out))} run, of {len(drafted)} names; most: {drafted.most_common(4)}")
    if bundle:
        with zipfile.ZipFile(bundle) as archive:
            images = [archive.read(name) for name in archive.namelist() if name.startswith("images/")]
        start, command = time.perf_counter(), [ptxas, "-arch=sm_90", "-o", os.devnull, out / "probe.ptx"]
        refused = 0
        for image in images:
            (out / "probe.ptx").write_bytes(image)
            refused += subprocess.run(command, capture_output=True).returncode != 0
        (out / "probe.ptx").unlink()
        print(f"bundle: {bundle.stat().st_size / 1e6:.0f} MB, {len(images)} probes, {refused} refused by ptxas", end="")
        print(f" in {time.perf_counter() - start:.0f} s")
        rehearse(out, bundle)


def rehearse(out: Path, bundle: Path) -> None:
    answers, record = out.with_suffix(".answers"), out.with_suffix(".record")
    answers.unlink(missing_ok=True)
    stand_in = {"PYTHONPATH": str(STAND_IN), "STAND_IN_DRAFTS": str(out)}
    subprocess.run([sys.executable, bundle, answers], env=os.environ | stand_in, check=True)
    start, options = cpu_seconds(), {"model": "none", "skip": ["timing", "kernels"]}
    report = isamine.build(
        "nvidia", out.with_name(f"{out.name}-rehearsed"), answers=[answers], record=record, **options
    )
    verdicts = Counter((form.name == "mma", form.verdict) for each in report.instructions for form in each.forms)
    sizes = (f"{path.suffix[1:]} {path.stat().st_size / 1e6:.1f} MB" for path in (answers, record))
    print(f"import: {cpu_seconds() - start:.0f} CPU s,", *sizes)
    for (product, verdict), count in sorted(verdicts.items()):
        print(f"{count} {'products' if product else 'other forms'} {verdict} on the stand-in, which is no evidence")


def cpu_seconds() -> float:
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=["r9700", "rdna3", "mi350", "nvidia"])
    parser.add_argument("out", type=Path)
    parser.add_argument("--ptxas", default="")
    given = parser.parse_args()
    chosen, manuals = given.name, []
    if given.name == "rdna3":  # AMD's own PDF, with the R9700's target file and that generation's architecture.
        chosen, manuals = given.out.with_suffix(".toml"), catalog.locate("rdna3", silent)
        chosen.write_text(target.load("r9700").text.replace("gfx1201", "gfx1100"))
    bundle, start = given.out.with_suffix(".bundle") if given.ptxas else None, time.perf_counter()
    report = isamine.build(chosen, given.out, manuals=manuals, model="none", skip=["timing", "kernels"], bundle=bundle)
    print(f"{time.perf_counter() - start:.0f} s, {cpu_seconds():.0f} CPU s, {report.human_lines} human lines")
    print(f"{len(report.instructions)} names: {report.totals}")
    if given.name == "nvidia":
        nvidia(given.out, report, bundle, given.ptxas)
        print(f"{cpu_seconds():.0f} CPU s in all")
    else:
        amd(given.name, given.out, report)


if __name__ == "__main__":
    main()
