"""Each template gives right results on the host, under the cost model's schedule and under others."""

import shlex
import zlib
from pathlib import Path

import numpy as np
import pytest

import isamine
from isamine.backends.backend import StoredBackend
from isamine.backends.codegen.manifest import Manifest
from isamine.backends.kernels import requests
from isamine.backends.kernels.autotuner import Autotuner
from isamine.backends.kernels.maker import maker_of
from isamine.ir.types import BF16
from isamine.knowledge.results import OperandRecord
from isamine.verify.devices import DeviceFault

PRODUCTS = """
gemm 33x70 70x71 71 'epilogue=gelu(y + c)'
gemm 3x13x21 21x37 type=i8
gemm 13x300xu8 300x37xi8 37xf32 'epilogue=sat_i8(round(f32(y) * c))'
gemm 13x64xu8 64x37xu8
gemm 13x67 67x37 type=bf16 'epilogue=bf16(y)'
gemm 37x67 67 type=i8
ki,jk->ji 70x19 35x70 type=bf16
conv 1x9x9x3 3x3x3x21 type=i8
conv 300 15 type=i16
conv 30x200xu8 5x5xi8
sad 333 333
""".strip().splitlines()
OTHERS = """
gemm 13x67 67x9 type=f64
gemm 67 67x37
aeb,ced->abcd 5x9x7 4x9x6
ab,bc,cd->ad 5x9 9x20 20x7
i,j->ij 5 37
ii-> 9x9
ij,jk,kl->il 40x3 3x3 3x40
ij,k->ik 9x10 20
ij,jk->ik 9x1 20x20 type=bf16
gemm 40x2 2x40 'epilogue=1.0 / y + f32(1 if y == 0.0 else 2)'
elementwise 999 formula=1.0/tanh(a)
sum 20xu64
sum 20xu32 formula=a*a
gelu 77 type=bf16
conv 1x9x9x3 3x3x3x21 padding=1 stride=2
conv 2x5x9x19 7x5x3x3 padding=1 channels=first
conv 30x40 5x5
ij->ji 37x41
transpose 37x141 type=u8
transpose 5x37x3 axes=2,0,1
transpose 5x7x9x2 axes=2,1,0,3 type=i16
sobel 9x130
blur 9x7
gray 5x77x3
halve 9x141
blend 333 333 333
q15_multiply 333 333
requantize 333 f32
swiglu 3x33 33
elementwise 2000 'formula=tanh(a) + log2(a)'
sum 37x141 axes=1
sum 300x141 axes=0 type=u8
sum 777 777 'formula=a * b' 'epilogue=y / 777.0'
max 37x41 axes=1
min 5x37x41 axes=0,2 type=i16
softmax 9x77
softmax 9x77 type=bf16
layernorm 9x77 77 77
rmsnorm 9x77 77
attention 2x20x8 2x130x8 2x130x20
attention 70x16 70x16 70x16 causal=1 type=bf16
spmv 101 900 900 77
spmv 101xi64 900xi64 900 77 semiring=min-plus
spmv 101 900 900 77 semiring=or-and
spmm 11 40 40 9x37
spmm 11 40 40 9x3 semiring=or-and
gemm 33x70 70x171 threads=2
conv 1x9x9x3 3x3x3x21 padding=1 threads=3
sum 370x141 axes=0 threads=3
sum 777 threads=2
transpose 137x141 threads=2
gelu 3333 threads=2
spmv 1001 9000 9000 77 threads=2
attention 70x16 70x16 70x16 causal=1 threads=2
""".strip().splitlines()
EDGES = """
gemm 3x0 0x4
gemm 0x3 3x4
gemm 1x1 1x1
gemm 1x9 9x1 type=i8
ab,bc,cd->ad 2x0 0x3 3x2
conv 1x1x1x1 1x1x1x1
conv 0x5x5x2 3x3x2x4
transpose 1x1
transpose 0x7
relu 0
relu f32
sobel 2x9
sum 5x0 axes=1
sum 0x5 axes=1
max 1x1
softmax 9x1
softmax 3x0
layernorm 1x1
attention 1x3x5 1x0x5 1x0x4
attention 1x1 1x1 1x1 causal=1
attention 3x0 2x0 2x4
spmv 11 0 0 9
spmv 1 0 0 0
spmm 3 2 2 1x1
""".strip().splitlines()


def autotuner_for(folder, line):
    what, *words = shlex.split(line)
    options = dict(word.split("=", 1) for word in words if "=" in word)
    if "axes" in options:
        options["axes"] = options["axes"].split(",")
    threads = int(options.pop("threads", 1))
    request = requests.request(what, [word for word in words if "=" not in word], **options)
    return Autotuner(maker_of(StoredBackend(folder)), request, "kernel", threads, seed=zlib.crc32(line.encode()))


def accepts(folder, line, others=1):
    autotuner = autotuner_for(folder, line)
    space, schedules = autotuner.space, [autotuner.space.estimated()]
    for _ in range(2000):
        drawn = {name: int(autotuner.rng.choice(knob.values)) for name, knob in space.knobs.items()}
        if len(schedules) <= others and drawn not in schedules and space.holds(drawn):
            schedules.append(drawn)
    for schedule in schedules:
        listed = autotuner.judge(autotuner.draft(schedule))
        assert listed.verdict == "accepted", (schedule, listed.reason)
    return listed


@pytest.fixture(scope="module")
def dotted(host, backend, definitions, define):
    """A backend with dot products and masks."""
    flags = Path("/proc/cpuinfo").read_text()
    if not all(each in flags for each in ("avx512vl", "avx512_vnni", "avx512_bf16")):
        pytest.skip("needs a host with AVX-512's dot products")
    whole = "__m256i"
    quads = "r.i32[i] = a.i32[i] + sum(b.u8[4 * i + k] * c.i8[4 * i + k] for k in range(4))"
    low, high = (", ".join(f"flush(as_f32({each}.u16[2 * i + {k}] << 16))" for each in "bc") for k in (0, 1))
    pairs = f"r.f32[i] = flush(fma({low}, flush(fma({high}, flush(a.f32[i])))))"
    wide = [OperandRecord(name=name, bits=256) for name in "abc"]
    more = [
        define("_mm256_dpbusd_epi32", whole, [whole] * 3, quads),
        define("_mm256_dpbf16_ps", "__m256", ["__m256", "__m256bh", "__m256bh"], pairs, inputs=wide),
        define(
            "_mm256_mask_blend_epi8",
            whole,
            ["__mmask32", whole, whole],
            "r.u8[i] = c.u8[i] if a.u1[i] else b.u8[i]",
            inputs=[OperandRecord(name="a", bits=32), *wide[1:]],
        ),
    ]
    return backend("x86", [*definitions.values(), *more])


@pytest.mark.parametrize("line", PRODUCTS + OTHERS)
def test_a_template_is_right_under_any_schedule(host, line):
    assert accepts(host, line).evidence == "silicon"


@pytest.mark.parametrize("line", PRODUCTS)
def test_it_is_right_with_dot_products_and_masked_tails(dotted, line):
    accepts(dotted, line + " departures=1" * ("bf16" in line))


@pytest.mark.parametrize("line", EDGES)
def test_empty_and_single_axes_work(host, line):
    accepts(host, line, others=0)


@pytest.mark.parametrize("line", ["gemm 9x21 21x11 type=i16", "transpose 9x13 type=u32", "sum 5x19 axes=1 type=u16"])
def test_the_same_templates_serve_another_target(arm, line):
    assert accepts(arm, line, others=0).evidence == "simulator"


def test_another_target_has_guard_pages_too(arm):
    autotuner = autotuner_for(arm, "elementwise 8xu32 formula=u32(a+a)")
    longer = autotuner_for(arm, "elementwise 9xu32 formula=u32(a+a)")
    path = longer.write(longer.space.estimated(), ".o")
    entries = Manifest.find(autotuner.write(autotuner.space.estimated(), ".o")).entries
    runner = autotuner.maker.generator.load(path, entries, autotuner.maker.device)
    with pytest.raises(DeviceFault):
        runner(0, [np.zeros(8, np.uint32), np.zeros(8, np.uint32)])


def test_the_mined_instructions_decide_how_a_product_is_made(host, dotted, tmp_path):
    def source(folder, type, **options):
        isamine.kernel(folder, "gemm", (16, 32), (32, 32), type=type, **options, out=tmp_path / "kernel.c")
        return (tmp_path / "kernel.c").read_text()

    assert "_mm256_madd_epi16" in source(host, "i8") and "_mm256_fmadd_ps" in source(host, "bf16")
    assert "_mm256_dpbusd_epi32" in source(dotted, "i8") and "_mm256_dpbf16_ps" not in source(dotted, "bf16")
    assert "_mm256_dpbf16_ps" in source(dotted, "bf16", departures=True)


def test_a_kernel_keeps_subnormal_factors_unless_departures_are_allowed(dotted):
    a, b = (np.full((16, 16), 2.0**power, BF16.dtype) for power in (-130, 126))
    for departures, expected in ((False, 1), (True, 0)):
        assert (isamine.kernel(dotted, "gemm", a, b, departures=departures)(a, b) == expected).all()


def test_compile_keeps_subnormal_factors_unless_departures_are_allowed(dotted):
    text = """
    func.func @f(%a: memref<16x16xbf16>, %b: memref<16x16xbf16>, %c: memref<16x16xf32>) {
      linalg.matmul ins(%a, %b : memref<16x16xbf16>, memref<16x16xbf16>) outs(%c : memref<16x16xf32>)
      return
    }"""
    a, b = (np.full((16, 16), 2.0**power, BF16.dtype) for power in (-130, 126))
    for allow, expected in (((), 1), (["departures"], 0)):
        isamine.compile_kernel(dotted, text, allow=allow)(a, b, c := np.zeros((16, 16), np.float32))
        assert (c == expected).all()


@pytest.mark.parametrize("line", ["relu 4200x1024", "transpose 1040x1040 type=f64", "rmsnorm 1100x1024"])
def test_stores_may_pass_the_caches_by(host, line):
    autotuner = autotuner_for(host, line)
    schedule = {**autotuner.space.estimated(), "stream": 1}
    assert autotuner.space.holds(schedule)
    assert autotuner.measure(autotuner.draft(schedule)) < np.inf


def formula(rng, depth):
    if not depth or rng.random() < 0.1:
        return str(rng.choice(["a", "b", "c", "a", "b", str(rng.integers(-300, 300)), "1", "255"]))
    x, y = formula(rng, depth - 1), formula(rng, depth - 1)
    type, count = f"{rng.choice(list('iu'))}{rng.choice([5, 8, 16, 32])}", rng.integers(1, 17)
    forms = [f"({x} {sign} {y})" for sign in ("+", "+", "-", "-", "&", "|", "^", "<", "==")]
    forms += [f"(i16({x}) * u8({y}))", f"({x} >> {count})", f"(i16({x}) << {count})", f"({x} // {count * 15})"]
    forms += [f"min({x}, {y})", f"max({x}, {y})", f"abs({x} - {y})", f"({x} + {y} + 1 >> 1)", f"({x} % 7)", f"(~{x})"]
    forms += [f"{type}({x})", f"sat_{type}({x} + {y})", f"({x} if a > b else {y})", f"(i16({x}) * i16({y}) >> 16)"]
    return str(rng.choice(forms))


@pytest.mark.parametrize("seed", range(25))
def test_a_random_integer_formula_is_exact_in_whatever_lanes_it_takes(host, seed):
    rng = np.random.default_rng(seed)
    shapes = " ".join(f"70x{rng.choice(['u8', 'u8', 'i8', 'i16', 'u16', 'i32'])}" for _ in range(3))
    accepts(host, f"elementwise {shapes} 'formula={formula(rng, 3)} ^ (a & b & c & 1)'")
