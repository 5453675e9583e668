"""Checks a build of x86 intrinsics against the processor through gcc. It imports nothing from isamine.

    python benchmarks/crosscheck.py DIR [--every N] [--calls N]

Each accepted term with no limits on its values must agree bit for bit with the intrinsic, and each erratum's
C file must reproduce.
"""

import argparse
import ctypes
import json
import random
import re
import struct
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

PRELUDE = "#include <string.h>\n#include <x86intrin.h>\n#define __int64 long long\n#define __int32 int\n"
GCC = ["gcc", "-march=native", "-Werror=implicit-function-declaration"]
CONSTANTS = 6
"""The combinations of immediates that are compiled for one intrinsic."""
FLOATS = [0.0, 1.0, 0.5, 2.5, 1e-40, 5e-324, 2.0**31, 2.0**63, 3e38, float("inf"), float("nan")]


def lane(rng, bits):
    top = 1 << bits - 1
    kind = rng.randrange(5)
    if kind == 0:
        return rng.choice([0, 1, 2, top - 1, top, top + 1, 2 * top - 2, 2 * top - 1])
    if kind == 1:
        return (rng.choice([1, -1]) * (1 << rng.randrange(bits)) + rng.randrange(-1, 2)) % (2 * top)
    if kind == 2 and bits >= 32:
        return int.from_bytes(
            struct.pack("<f" if bits == 32 else "<d", rng.choice([1, -1]) * rng.choice(FLOATS)), "little"
        )
    return rng.randrange(2 * bits + 2) if kind == 3 else rng.getrandbits(bits)


def operands(rng, inputs, constants):
    """Values in one lane size, where a lane often repeats that of an earlier operand."""
    size, seen, constants, values = rng.choice([8, 16, 32, 64]), {}, iter(constants), []
    for operand in inputs:
        if operand["values"]:
            values.append(next(constants))
            continue
        bits = min(size, operand["bits"])
        for low in range(0, operand["bits"], bits):
            if (low, bits) not in seen or rng.random() < 0.75:
                seen[low, bits] = lane(rng, bits)
        values.append(sum(seen[low, bits] << low for low in range(0, operand["bits"], bits)))
    return values


def combinations(rng, definition):
    domains = [
        [value for first, last in each["values"] for value in range(first, last + 1)]
        for each in definition["inputs"]
        if each["values"]
    ]
    ends = [tuple(domain[end] for domain in domains) for end in (0, -1)]
    return sorted({*ends, *(tuple(map(rng.choice, domains)) for _ in range(CONSTANTS - 2))})


def function(number, definition, cases):
    """C that takes each operand from a slot of 256 bytes."""
    lines = [f'#line 1 "intrinsic{number}"', f"void f{number}(int which, char *in, char *out) {{"]
    parameters = list(zip(definition["declaration"]["parameters"], definition["inputs"], strict=True))
    for n, (parameter, operand) in enumerate(parameters):
        if not operand["values"]:
            lines.append(f"{parameter['type'].replace('const ', '')} x{n}; memcpy(&x{n}, in + {256 * n}, sizeof x{n});")
    for which, case in enumerate(cases):
        constants = iter(case)
        arguments = ", ".join(str(next(constants)) if o["values"] else f"x{n}" for n, (_, o) in enumerate(parameters))
        call = f"{definition['name']}({arguments})"
        lines.append(f"if (which == {which}) {{ __auto_type r = {call}; memcpy(out, &r, sizeof r); }}")
    return "\n".join([*lines, "}"])


def library(functions, path):
    """Compiles the functions, dropping from the dictionary those that gcc refuses."""
    while True:
        source = PRELUDE + "\n".join(functions.values())
        done = subprocess.run(
            [*GCC, "-shared", "-fPIC", "-xc", "-", "-o", path], input=source, capture_output=True, text=True
        )
        if done.returncode == 0:
            return ctypes.CDLL(str(path))
        refused = {int(number) for number in re.findall(r"intrinsic(\d+):", done.stderr)} & functions.keys()
        if not refused:
            sys.exit(done.stderr)
        for number in refused:
            del functions[number]


def semantics(out, every, calls, scratch):
    """Prints the tally, and returns the names that disagree."""
    rng = random.Random(1)
    definitions = json.loads((out / "backend" / "isa.json").read_text())["instructions"]
    # A verdict on the intrinsic, and not on the instruction that it names, is just what gcc can check.
    exact = [
        each
        for each in definitions
        if each["verdict"] == "accepted" and all("is then on the intrinsic" in limit for limit in each["limits"])
    ][::every]
    cases = [combinations(rng, each) for each in exact]
    functions = {number: function(number, each, cases[number]) for number, each in enumerate(exact)}
    compiled = library(functions, scratch / "intrinsics.so")
    lines, expected = [], []
    for number in functions:
        definition = exact[number]
        for call in range(calls):
            which = call % len(cases[number])
            values = operands(rng, definition["inputs"], cases[number][which])
            result = ctypes.create_string_buffer(256)
            compiled[f"f{number}"](which, b"".join(value.to_bytes(256, "little") for value in values), result)
            lines.append(" ".join([definition["name"], *map(hex, values)]))
            expected.append(int.from_bytes(result.raw[: definition["outputs"][0]["bits"] // 8], "little"))
    command = [sys.executable, "-m", "isamine", "eval", out, "-"]
    answers = subprocess.run(command, input="\n".join(lines), stdout=subprocess.PIPE, text=True, check=True).stdout
    wrong = {
        line.split()[0]: f"{line}: gcc gives {theirs:#x}, and the term {ours}"
        for line, theirs, ours in zip(lines, expected, answers.split(), strict=True)
        if int(ours, 16) != theirs
    }
    print(*wrong.values(), sep="\n", end="\n" * bool(wrong))
    agreeing, lacking = len(functions) - len(wrong), len(exact) - len(functions)
    print(f"{agreeing} of {len(functions)} terms agree on {len(lines)} calls. gcc lacks {lacking} more.")
    return list(wrong)


def errata(out, every, scratch):
    """Prints the tally, and returns the files that compile and do not reproduce."""
    sources, failed, compiled = sorted((out / "errata").glob("*.c"))[::every], [], 0
    for source in sources:
        if subprocess.run([*GCC, source, "-o", scratch / "erratum"], capture_output=True).returncode == 0:
            compiled += 1
            failed += [source.name] * bool(subprocess.run([scratch / "erratum"], capture_output=True).returncode)
    print(
        f"{compiled - len(failed)} of {compiled} errata reproduce. gcc lacks {len(sources) - compiled} more.", *failed
    )
    return failed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--every", type=int, default=1, help="check one in so many")
    parser.add_argument("--calls", type=int, default=120, help="for each intrinsic")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        wrong = semantics(options.out, options.every, options.calls, Path(scratch))
        wrong += errata(options.out, options.every, Path(scratch))
    sys.exit(bool(wrong))


if __name__ == "__main__":
    main()
