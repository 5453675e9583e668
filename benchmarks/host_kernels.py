"""Times the host's kernels beside clang, gcc and the libraries, on one core, in one run.

    python benchmarks/host_kernels.py DIR [--only NAME...] [--tune SECONDS] [--keep]

DIR is a build of `x86`. It needs gcc, and `pip install python-graphblas`. With no --tune, each kernel has the schedule
that the timing model chose. Against C, both are called bare. Against a library, ours is called from Python with its
checks. Every peer's result is compared with ours.
"""

import os

# These would hold OpenBLAS to another processor's kernels.
for _variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(_variable, None)
os.environ |= dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")

import argparse
import ctypes
import subprocess
import warnings
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory

import cffi
import kernel_libraries
import numpy as np
import threadpoolctl

import isamine
from isamine.backends.kernels import clock, records
from isamine.backends.kernels.library import joined
from isamine.knowledge import files
from isamine.verify import toolchain

GEMM = (96, 96, 96), (1536, 1536, 1536), (387, 1003, 251)
ROWS = (64, 256), (2048, 4096), (1237, 97)
IMAGE = (128, 256), (2160, 3840), (601, 1013)
SIGNAL = (16384,), (8_000_000,), (300_007,)
SPARSE = (2000, 24_000), (400_000, 6_000_000), (50_021, 230_003)
CSR = "{A1} {B} {B} {A}"
# A name, its template, its operands in terms of the sizes A to E, its options, and its small, large and awkward sizes.
KERNELS = [
    ("gelu", "gelu", "{A}x{B}", {}, ROWS),
    ("row_sums", "sum", "{A}x{B}", {"axes": 1}, ROWS),
    ("softmax", "softmax", "{A}x{B}", {}, ROWS),
    ("layernorm", "layernorm", "{A}x{B} {B} {B}", {}, ROWS),
    ("rmsnorm", "rmsnorm", "{A}x{B} {B}", {}, ROWS),
    ("transpose", "transpose", "{A}x{B}", {}, ROWS),
    ("gemm_f32", "gemm", "{A}x{B} {B}x{C}", {}, GEMM),
    ("gemm_bf16", "gemm", "{A}x{B} {B}x{C}", {"type": "bf16", "departures": True}, GEMM),
    ("linear_relu", "gemm", "{A}x{B} {B}x{C} {C}", {"epilogue": "relu(y + c)"}, GEMM),
    (
        "conv",
        "conv",
        "1x{A}x{B}x{C} 3x3x{C}x{D}",
        {"padding": 1},
        ((16, 16, 16, 32), (64, 64, 128, 256), (37, 29, 19, 45)),
    ),
    ("attention", "attention", "{A}x{B}x{C} " * 3, {}, ((2, 64, 32), (4, 2048, 128), (3, 333, 40))),
    (
        "contraction",
        "aeb,ced->abcd",
        "{A}x{E}x{B} {C}x{E}x{D}",
        {},
        ((8, 8, 8, 16, 16), (48, 48, 48, 48, 256), (13, 21, 17, 23, 67)),
    ),
    ("spmv", "spmv", CSR, {}, SPARSE),
    ("spmv_min_plus", "spmv", CSR, {"semiring": "min-plus"}, SPARSE),
    ("spmm", "spmm", CSR + "x{C}", {}, ((500, 4000, 16), (50_000, 800_000, 64), (5003, 41_007, 27))),
    (
        "spmm_or_and",
        "spmm",
        CSR + "x{C}",
        {"semiring": "or-and"},
        ((500, 4000, 64), (50_000, 800_000, 256), (5003, 41_007, 77)),
    ),
    ("gemm_i8", "gemm", "{A}x{B} {B}x{C}", {"type": "i8"}, GEMM),
    ("gemv_i8", "gemm", "{A}x{B} {B}", {"type": "i8"}, ((256, 512), (4096, 4096), (1237, 999))),
    ("requantize", "requantize", "{A} f32", {}, SIGNAL),
    ("q15_multiply", "q15_multiply", "{A} {A}", {}, SIGNAL),
    ("fir", "conv", "{A} {B}", {"type": "i16"}, ((4096, 8), (2_000_000, 64), (100_003, 21))),
    ("add_saturate", "add_saturate", "{A}x{B} " * 2, {}, IMAGE),
    ("blend", "blend", "{A}x{B} " * 3, {}, IMAGE),
    ("gray", "gray", "{A}x{B}x3", {}, IMAGE),
    ("halve", "halve", "{A}x{B}", {}, IMAGE),
    ("blur", "blur", "{A}x{B}", {}, IMAGE),
    ("sobel", "sobel", "{A}x{B}", {}, IMAGE),
    ("median", "median", "{A}x{B}", {}, IMAGE),
    ("sad", "sad", "{A}x{B} " * 2, {}, IMAGE),
]
FFI, STATUS = cffi.FFI(), np.zeros(1, np.int32)
COMPILERS = {
    "clang": [toolchain.home() / "zig", "clang", "--target=x86_64-linux-gnu", "-fveclib=libmvec"],
    "gcc": ["gcc"],
}


def bare_call(library, function, arrays):
    """The last pointer is for a sparse kernel's status."""
    address = ctypes.cast(ctypes.CDLL(str(library))[function], ctypes.c_void_p).value
    pointers = FFI.new("char *[]", [FFI.from_buffer(each) for each in (*arrays, STATUS)])
    return partial(FFI.cast("void (*)(char **)", address), pointers)


def compiled(name, sizes, arrays, scratch):
    """A call of the plain C from each compiler, with wide vectors and with its own choice.

    `-march=native` takes the features from the processor, even where the compiler does not know its model.
    `-ffast-math` gives them more freedom than we have, and the C library's vector `expf`.
    """
    defines = [f"-D{letter}={sizes.get(letter, 1)}L" for letter in "ABCDE"]
    defines += [f"-DNAME={name}", f"-DARGUMENTS={','.join(f'p[{n}]' for n in range(len(arrays)))}"]
    calls = {}
    for compiler, command in COMPILERS.items():
        for width in ("512", "256"):
            made = Path(scratch, f"{name}-{'-'.join(map(str, sizes.values()))}-{compiler}{width}")
            flags = "-O3", "-march=native", f"-mprefer-vector-width={width}", "-ffast-math", "-fPIC", "-w", "-c"
            subprocess.run(
                [*command, *flags, *defines, Path(__file__).with_suffix(".c"), "-o", f"{made}.o"], check=True
            )
            subprocess.run(["gcc", "-shared", f"{made}.o", "-lmvec", "-lm", "-o", made], check=True)
            calls[f"{compiler} {width}"] = bare_call(made, "run", arrays)
    return calls


def agrees(found, ours, who):
    found, ours = kernel_libraries.as_array(found, ours.astype(np.float64))
    finite = np.isfinite(ours)
    scale = 0.02 * np.abs(ours[finite]).max() if (ours[finite] % 1).any() else 0
    if not (np.abs(found - ours)[finite] <= scale).all():
        raise SystemExit(f"{who} gives another result.")


def measure(options, name, what, operands, settings, sizes, scratch):
    named = dict(zip("ABCDE", sizes, strict=False))
    shapes = operands.format(**named, A1=sizes[0] + 1).split()
    made = isamine.kernel(options.directory, what, *shapes, tune=options.tune, **settings)
    inputs = made.autotuner.sample.cases[0][1]
    if name == "requantize":
        inputs = [inputs[0] >> 16, np.array(0.005, np.float32)]
    ours = made(*inputs)
    *inputs, out = arrays = clock.aligned([*inputs, ours])
    plain, libraries = compiled(name, named, arrays, scratch), getattr(kernel_libraries, name)(*arrays)
    for who, call in (plain | libraries).items():
        out[...] = 0
        found = call()
        agrees(out if found is None else found, ours, f"For {name}, {who}")
    rivals = {**plain, **libraries}
    first = dict(zip(rivals, clock.least(list(map(clock.of, rivals.values())), 0.01, 1), strict=True))
    compiler, library = (min(some, key=first.get) for some in (plain, libraries))
    calls = [
        bare_call(made.draft.path, f"{made.autotuner.name}.packed", arrays),
        plain[compiler],
        partial(made, *inputs, out=out),
        libraries[library],
    ]
    bare, theirs, checked, best = clock.least(list(map(clock.of, calls)), 0.15)
    figures = {"seconds": bare, "roof": made.maker.roofline(made.problem, 1)}
    listed = made.listed.model_copy(update={**figures, "peers": {compiler.split()[0]: theirs, library: best}})
    if options.keep:
        title = f"{name}_{'x'.join(map(str, sizes))}"
        entered = [listed.model_copy(update={"name": title})]
        listing = joined(records.listing(options.directory), made.maker.device.name, entered)
        files.write(options.directory / records.LIST, listing.model_dump_json(indent=1))
    print(
        f"| {name} | {'x'.join(map(str, sizes))} | {bare * 1e6:,.1f} | {listed.share:.0%} "
        f"| {theirs / bare:.2f} {compiler} | {best / checked:.2f} {library} |",
        flush=True,
    )
    return name, theirs / bare, best / checked, library.endswith("*"), listed.share


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--only", nargs="+")
    parser.add_argument("--tune", type=float, default=0)
    parser.add_argument("--keep", action="store_true", help="list the figures in the backend, for its report")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    for pool in threadpoolctl.threadpool_info():
        if pool["internal_api"] == "openblas":
            print(
                f"OpenBLAS {pool['version']} runs its {pool['architecture']} kernels on {pool['num_threads']} thread."
            )
    print(
        f"PyTorch {kernel_libraries.torch.__version__} runs {kernel_libraries.torch.backends.cpu.get_cpu_capability()}."
    )
    print(
        "\n| kernel | sizes | us | of the limit | times the faster compiler | times the best library |\n"
        + "| --- " * 6
        + "|"
    )
    with TemporaryDirectory() as scratch:
        rows = [
            measure(options, name, *rest, sizes, scratch)
            for name, *rest, every in KERNELS
            if not options.only or name in options.only
            for sizes in every
        ]
    whole = [name for name, *_ in KERNELS[[each[0] for each in KERNELS].index("gemm_i8") :]]
    groups = {
        "all, against C": [row[1] for row in rows],
        "integer, against C": [row[1] for row in rows if row[0] in whole],
        "all, against libraries": [row[2] for row in rows],
        "those with a routine of their own, against libraries": [row[2] for row in rows if not row[3]],
        "all, of the limit": [row[4] for row in rows],
    }
    print()
    for title, ratios in groups.items():
        if ratios:
            print(f"{title}: geometric mean {geometric_mean(ratios):.2f} of {len(ratios)}, least {min(ratios):.2f}")


if __name__ == "__main__":
    main()
