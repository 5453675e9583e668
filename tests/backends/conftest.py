"""Small backends whose terms are written here, so that the compiler's tests need no mining. The device checks them."""

import importlib
import os
import shutil
import sys
from pathlib import Path

import pytest

from isamine.corpora.target import load
from isamine.knowledge import files, isa
from isamine.knowledge.documents import Source
from isamine.knowledge.entries import BitField, Declaration, Encoding, Parameter
from isamine.knowledge.machines import Binding
from isamine.knowledge.results import OperandRecord

from folders import derive, write_exports

WIDTHS = (8, 16, 32, 64)
RISCV_SIGNS = {"add": "+", "sub": "-", "xor": "^"}
BITS = {"__m256i": 256, "__m256": 256, "__m256d": 256, "__m128i": 128, "__m128": 128, "int": 32, "const int": 8}


def intrinsic(name, result, parameters, term, values=(0, 31), **details):
    """`parameters` are C types, for operands named a, b and c. A `const int` is an immediate."""

    def bits(type):
        return BITS.get(type) or (128 if type.endswith(("8x16_t", "16x8_t", "32x4_t", "64x2_t")) else 64)

    named = list(zip("abc", parameters, strict=False))
    fields = {
        "name": name,
        "source": Source(file="manual.h", line=7),
        "verdict": "accepted",
        "evidence": "silicon",
        "limits": (),
        "inputs": [
            OperandRecord(name=n, bits=bits(t), values=(values,) if t == "const int" else None) for n, t in named
        ],
        "outputs": [OperandRecord(name="r", bits=bits(result))],
        "term": term,
        "declaration": Declaration(
            name=name,
            result=Parameter(name="", type=result),
            parameters=[Parameter(name=n, type=t) for n, t in named],
        ),
    }
    return isa.Definition(**fields | details)


def x86():
    whole, two = "__m256i", ["__m256i"] * 2
    for n in WIDTHS:
        a, b = f"a.i{n}[i]", f"b.i{n}[i]"
        for name, term in {"add": f"{a} + {b}", "sub": f"{a} - {b}", "cmpgt": f"-({a} > {b})"}.items():
            yield intrinsic(f"_mm256_{name}_epi{n}", whole, two, f"r.i{n}[i] = {term}")
        if n > 8:
            yield intrinsic(f"_mm256_slli_epi{n}", whole, [whole, "int"], f"r.i{n}[i] = {a} << b.u32[0]")
            yield intrinsic(f"_mm256_srli_epi{n}", whole, [whole, "int"], f"r.u{n}[i] = a.u{n}[i] >> b.u32[0]")
            yield intrinsic(f"_mm256_cvtepu{n // 2}_epi{n}", whole, ["__m128i"], f"r.u{n}[i] = a.u{n // 2}[i]")
        if n > 16:
            yield intrinsic(f"_mm256_sllv_epi{n}", whole, two, f"r.i{n}[i] = {a} << b.u{n}[i]")
            yield intrinsic(f"_mm256_srlv_epi{n}", whole, two, f"r.u{n}[i] = a.u{n}[i] >> b.u{n}[i]")
        if n in (16, 32):
            half, each = n // 2, 128 // n
            packed = f"r.u{half}[i] = sat_u{half}({a} if i < {each} else b.i{n}[i - {each}])"
            yield intrinsic(f"_mm_packus_epi{n}", "__m128i", ["__m128i"] * 2, packed)
            yield intrinsic(f"_mm256_mullo_epi{n}", whole, two, f"r.i{n}[i] = {a} * {b}")
    for name, sign in {"and": "&", "or": "|", "xor": "^"}.items():
        yield intrinsic(f"_mm256_{name}_si256", whole, two, f"r.u256[i] = a.u256[i] {sign} b.u256[i]")
    yield intrinsic("_mm256_blendv_epi8", whole, [whole] * 3, "r.u8[i] = b.u8[i] if c.u1[8 * i + 7] else a.u8[i]")
    yield intrinsic("_mm256_adds_epi8", whole, two, "r.i8[i] = sat_i8(a.i8[i] + b.i8[i])")
    yield intrinsic("_mm256_avg_epu8", whole, two, "r.u8[i] = (a.u8[i] + b.u8[i] + 1) >> 1")
    yield intrinsic("_mm256_mul_epu32", whole, two, "r.u64[i] = a.u32[2 * i] * b.u32[2 * i]")
    yield intrinsic("_mm_shuffle_epi32", "__m128i", ["__m128i", "const int"], "r.u32[i] = a.u32[b.u2[i]]", (0, 255))
    for type, suffix, f in (("__m256", "ps", "f32"), ("__m256d", "pd", "f64")):
        a, b = f"a.{f}[i]", f"b.{f}[i]"
        for name, sign in {"add": "+", "sub": "-", "mul": "*", "div": "/"}.items():
            yield intrinsic(f"_mm256_{name}_{suffix}", type, [type] * 2, f"r.{f}[i] = {a} {sign} {b}")
        yield intrinsic(f"_mm256_sqrt_{suffix}", type, [type], f"r.{f}[i] = sqrt({a})")
        yield intrinsic(f"_mm256_fmadd_{suffix}", type, [type] * 3, f"r.{f}[i] = fma({a}, {b}, c.{f}[i])")
        compared = f"r.i{f[1:]}[i] = -({a} == {b} if c == 0 else {a} < {b} if c == 1 else {a} <= {b})"
        yield intrinsic(f"_mm256_cmp_{suffix}", type, [type, type, "const int"], compared, (0, 2))
        source, narrow = (whole, whole) if f == "f32" else ("__m128i", "__m128i")
        yield intrinsic(f"_mm256_cvtepi32_{suffix}", type, [source], f"r.{f}[i] = {f}(a.i32[i])")
        yield intrinsic(f"_mm256_cvtt{suffix}_epi32", narrow, [type], f"r.i32[i] = i32({a})")
    pairs = "r.i32[i] = a.i16[2 * i] * b.i16[2 * i] + a.i16[2 * i + 1] * b.i16[2 * i + 1]"
    yield intrinsic("_mm256_madd_epi16", whole, two, pairs)
    yield intrinsic("_mm256_permutevar8x32_epi32", whole, two, "r.u32[i] = a.u32[b.u32[i] & 7]")
    yield intrinsic(
        "_mm_unpacklo_epi16", "__m128i", ["__m128i"] * 2, "r.u16[i] = b.u16[i // 2] if i & 1 else a.u16[i // 2]"
    )
    yield intrinsic("_mm256_cvtps_pd", "__m256d", ["__m128"], "r.f64[i] = f64(a.f32[i])")
    yield intrinsic("_mm256_cvtpd_ps", "__m128", ["__m256d"], "r.f32[i] = f32(a.f64[i])")


def neon():
    for n in (16, 32):
        type, a, b = f"uint{n}x{128 // n}_t", f"a.u{n}[i]", f"b.u{n}[i]"
        terms = {"add": f"{a} + {b}", "sub": f"{a} - {b}", "mul": f"{a} * {b}", "cgt": f"-({a} > {b})"}
        for name, term in (terms | {"and": f"{a} & {b}", "eor": f"{a} ^ {b}"}).items():
            yield intrinsic(f"v{name}q_u{n}", type, [type] * 2, f"r.u{n}[i] = {term}")
        yield intrinsic(f"vshrq_n_u{n}", type, [type, "const int"], f"r.u{n}[i] = {a} >> b", (1, n))
        yield intrinsic(f"vshlq_n_u{n}", type, [type, "const int"], f"r.u{n}[i] = {a} << b", (0, n - 1))
    yield intrinsic("vmovl_u16", "uint32x4_t", ["uint16x4_t"], "r.u32[i] = a.u16[i]")
    yield intrinsic("vmovn_u32", "uint16x4_t", ["uint32x4_t"], "r.u16[i] = a.u32[i]")


def riscv():
    """Statements of assembly, with masks of one bit for each lane. The terms hold for the state at rest."""
    state = [OperandRecord(name="vl", bits=8, values=[(0, 4)])]
    a, b = "vs2.i32[i]", "vs1.i32[i]"
    terms = {f"v{name}.vv": f"vd.i32[i] = {a} {sign} {b}" for name, sign in RISCV_SIGNS.items()}
    terms["vmslt.vv"] = f"vd.u1[i] = {a} < {b} if i < vl else 1"
    terms["vmerge.vvm"] = f"vd.i32[i] = {b} if v0.u1[i] else {a}"
    for name, term in terms.items():
        registers = ["vs2", "vs1", *["v0"] * ("v0" in term)]
        yield isa.Definition(
            name=name,
            form="e32",
            syntax=f"{name} vd, {', '.join(registers)}",
            source=Source(file="manual.adoc", line=7),
            verdict="accepted",
            evidence="simulator",
            limits=(),
            inputs=[*(OperandRecord(name=each, bits=128) for each in registers), *state],
            outputs=[OperandRecord(name="vd", bits=128)],
            term=term,
        )


def threaded(name, syntax, sizes, term, **details):
    """An instruction on one thread's registers. `sizes` has the bits of each operand, those of the result first."""
    result, *inputs = (OperandRecord(name=each, bits=bits) for each, bits in sizes.items())
    fields = {"source": Source(file="manual.md", line=7), "verdict": "accepted", "evidence": "compiler", "limits": ()}
    return isa.Definition(name=name, syntax=syntax, inputs=inputs, outputs=[result], term=term, **fields | details)


def radeon():
    def line(name, term, *bits):
        sizes = dict(zip(("D0", "S0", "S1", "S2"), bits, strict=False))
        kinds = [f"{{{each}:{'s1' if n == 1 else f'v{-(-n // 32)}'}}}" for each, n in sizes.items()]
        return threaded(name.upper(), f"{name}_e64 {', '.join(kinds)}", sizes, f"D0.{term}")

    a, b = "S0.u32[0]", "S1.u32[0]"
    terms = {"add_nc_u32": f"{a} + {b}", "sub_nc_u32": f"{a} - {b}", "mul_lo_u32": f"{a} * {b}"}
    terms |= {"and_b32": f"{a} & {b}", "xor_b32": f"{a} ^ {b}", "mul_hi_u32": f"{a} * {b} >> 32"}
    terms |= {"lshlrev_b32": f"{b} << S0.u5[0]", "lshrrev_b32": f"{b} >> S0.u5[0]"}
    for name, term in terms.items():
        yield line(f"v_{name}", f"u32[i] = {term}", 32, 32, 32)
    yield line("v_pk_add_u16", "u16[i] = S0.u16[i] + S1.u16[i]", 32, 32, 32)
    yield line("v_cndmask_b32", f"u32[i] = {b} if S2.u1[0] else {a}", 32, 32, 32, 1)
    yield line("v_cmp_lt_u32", f"u1[i] = {a} < {b}", 1, 32, 32)
    for name, sign in {"and": "&", "xor": "^"}.items():
        sizes, term = (
            dict.fromkeys(("D0", "S0", "S1"), 32),
            f"D0.u32[i] = {a} {sign} {b}\nSCC.u1[i] = {a} {sign} {b} != 0",
        )
        scalar = threaded(f"S_{name.upper()}_B32", f"s_{name}_b32 {{D0:s1}}, {{S0:s1}}, {{S1:s1}}", sizes, term)
        yield scalar.model_copy(update={"outputs": (*scalar.outputs, OperandRecord(name="SCC", bits=1))})


@pytest.fixture(scope="session")
def gpu(backend):
    """Derived with no card, so none of its patterns has run."""
    return backend("r9700", radeon())


@pytest.fixture(scope="session")
def nvidia(backend):
    lines = [
        ("add.s32", {"d": 32, "a": 32, "b": 32}, "d.u32[i] = a.u32[0] + b.u32[0]"),
        ("setp.lt.u32", {"d": 1, "a": 32, "b": 32}, "d.u1[i] = a.u32[0] < b.u32[0]"),
        ("selp.b32", {"d": 32, "a": 32, "b": 32, "c": 1}, "d.u32[i] = a.u32[0] if c.u1[0] else b.u32[0]"),
    ]
    spelled = [
        (name, f"{name} {', '.join(f'{{{each}}}' for each in sizes)}", sizes, term) for name, sizes, term in lines
    ]
    return backend("nvidia", [threaded(*each, verdict="untested", evidence="none") for each in spelled])


@pytest.fixture
def emulator(monkeypatch):
    """The launcher's process then takes the stand-in for hip-python."""
    if not Path(os.environ.get("TINYGRAD", "unset"), "test", "mockgpu", "amd", "emu.py").exists():
        pytest.skip("needs TINYGRAD to name a checkout of tinygrad, whose emulator is not in its wheel")
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1] / "platforms" / "gpu" / "stand_in"))


@pytest.fixture(scope="session")
def tensix(backend):
    """Two words whose fields number the registers."""
    found = []
    for opcode, (name, sign) in enumerate({"ADD": "+", "XOR": "^"}.items(), 1):
        places = {"": (31, 24), "VC": (11, 8), "VD": (7, 4)}
        fields = [
            BitField(name=n, high=high, low=low, value=None if n else opcode) for n, (high, low) in places.items()
        ]
        registers = [OperandRecord(name=each, bits=1024) for each in ("VC", "VD")]
        plain = threaded(name, "", {"VD": 1024}, f"VD.u32[i] = VC.u32[i] {sign} VD.u32[i]")
        bindings = [Binding(operand=n, state="LReg", index=(n,), count=32, written=n == "VD") for n in ("VC", "VD")]
        encoding = Encoding(source=plain.source, width=32, fields=fields)
        found.append(
            plain.model_copy(update={"inputs": tuple(registers), "bindings": tuple(bindings), "encodings": (encoding,)})
        )
    return backend("blackhole", found)


@pytest.fixture(scope="session")
def vector_riscv(backend):
    if not shutil.which("qemu-riscv64"):
        pytest.skip("needs qemu-riscv64")
    return backend("riscv-v", riscv())


@pytest.fixture(scope="session")
def backend(tmp_path_factory):
    """Writes definitions as a target's `isa.json`, and derives the rest of the backend."""

    def make(target, definitions):
        out = tmp_path_factory.mktemp("backend")
        files.write(out / isa.PATH, isa.Isa(target=target, instructions=tuple(definitions)).model_dump_json())
        derive(out, load(target))
        write_exports(out)
        return out

    return make


@pytest.fixture(scope="session")
def definitions():
    return {each.name: each for each in x86()}


@pytest.fixture(scope="session")
def define():
    return intrinsic


@pytest.fixture(scope="session")
def host(avx2, backend):
    return backend("x86", x86())


@pytest.fixture(scope="session")
def arm(backend):
    if not shutil.which("qemu-aarch64"):
        pytest.skip("needs qemu-aarch64")
    return backend("neon", neon())


@pytest.fixture(scope="session")
def benchmark():
    """The benchmark's module, with its random programs and their reference."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "path", [str(Path(__file__).parents[2] / "benchmarks"), *sys.path])
        module = importlib.import_module("compiler")
    if lacking := module.programs.absent():
        pytest.skip(f"needs {', '.join(lacking)}")
    return module
