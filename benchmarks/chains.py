"""Compiles the timing probes of an NVIDIA bundle with ptxas, and counts those whose loops all survive its optimizer.

    python benchmarks/chains.py BUNDLE [--sample 200] [--ptxas PATH] [--nvdisasm PATH]

A loop survives if its long run has at least one more machine instruction than its short run for each further line of
PTX, and nothing spills. Of a chain's two versions, the fenced one must survive.
"""

import argparse
import json
import random
import re
import subprocess
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

NOT_TIMED = ("LDG", "STG", "NOP")


def runs(text):
    """The lines of each run's body, and whether it is fenced."""
    bodies = re.findall(r"^body\d+:\n(.*?)^ +add\.u32 %turn", text, re.MULTILINE | re.DOTALL)
    return [([line.split(":")[-1].split()[0] for line in body.splitlines()], "brx" in body) for body in bodies]


def lost(text, options, folder):
    """The lines of the first loop that does not survive, or the compiler's complaint."""
    source, code = Path(folder, "probe.ptx"), Path(folder, "probe.cubin")
    source.write_text(text)
    architecture = re.search(r"\.target (\w+)", text)[1]
    done = subprocess.run([options.ptxas, f"-arch={architecture}", source, "-o", code], capture_output=True, text=True)
    if done.returncode:
        return f"refused: {done.stderr.splitlines()[0]}"
    listing = subprocess.run([options.nvdisasm, "-c", code], capture_output=True, text=True, check=True).stdout
    # A run reaches from its look at the clock to the last branch before the store of its count.
    loops = [part.partition("STG.E desc")[0].rpartition(" BRA")[0] for part in listing.split("SR_CLOCKLO")[1:]]
    parts = [re.findall(r"\*/\s+(?:@\S+ )?([A-Z]\w*)", loop) for loop in loops]
    sizes, found = [sum(each not in NOT_TIMED for each in part) for part in parts], runs(text)
    for short in range(0, len(found), 2):
        (lines, fenced), (longer, _) = found[short : short + 2]
        is_plain_chain = not fenced and short + 2 < len(found) and found[short + 2][1]
        if not is_plain_chain and sizes[short + 1] - sizes[short] < len(longer) - len(lines):
            return f"folded: {' '.join(dict.fromkeys(lines[2 * fenced :]))}"
        if "STL" in parts[short + 1]:
            return f"spilled: {' '.join(dict.fromkeys(lines[2 * fenced :]))}"
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("bundle")
    parser.add_argument("--sample", type=int, default=200)
    parser.add_argument("--ptxas", default="ptxas")
    parser.add_argument("--nvdisasm", default="nvdisasm")
    options = parser.parse_args()
    with zipfile.ZipFile(options.bundle) as bundle, TemporaryDirectory() as folder:
        jobs = [job for job in json.loads(bundle.read("manifest.json"))["jobs"] if job["timed"]]
        sample = random.Random(0).sample(jobs, min(options.sample, len(jobs)))
        texts = [bundle.read(f"images/{job['image']}").decode() for job in sample]
        problems = [lost(text, options, folder) for text in texts]
    kept = [text for text, problem in zip(texts, problems, strict=True) if not problem]
    forms = {line for text in kept for lines, fenced in runs(text) for line in lines[2 * fenced :]}
    print(*filter(None, problems), sep="\n")
    print(f"{problems.count(None)} of {len(sample)} sampled probes keep every loop, with {len(forms)} forms in them.")
    print(f"The bundle has {len(jobs):,} timing probes.")


if __name__ == "__main__":
    main()
