"""Backends for the three GPU targets, with a few instructions that we have described ourselves."""

import os
from dataclasses import replace
from pathlib import Path

import pytest

from isamine.backends.backend import NewBackend
from isamine.backends.isel.patterns import Patterns
from isamine.backends.kernels.maker import maker_of
from isamine.backends.kernels.records import Tunings
from isamine.corpora.target import load
from isamine.knowledge import isa
from isamine.knowledge.documents import Source
from isamine.knowledge.results import MatrixLayout, OperandRecord
from isamine.platform import platform_of
from isamine.platforms.gpu.kernels.maker import compiled

DISTANCE = "d.u32[i] = abs(a.{0}[0] - b.{0}[0]) + c.u32[0]"
MIDDLE = "d.i32[i] = max(min(a.i32[0], b.i32[0]), min(max(a.i32[0], b.i32[0]), c.i32[0]))"
AMD = {
    "v_sad_u32 {d:v1}, {a:v1}, {b:v1}, {c:v1}": DISTANCE.format("u32"),
    "v_med3_i32 {d:v1}, {a:v1}, {b:v1}, {c:v1}": MIDDLE,
    "v_add3_u32 {d:v1}, {a:v1}, {b:v1}, {c:v1}": "d.u32[i] = a.u32[0] + b.u32[0] + c.u32[0]",
}
NVIDIA = {
    "sad.u32 {d}, {a}, {b}, {c}": DISTANCE.format("u32"),
    "fma.rz.f32 {d}, {a}, {b}, {c}": "d.f32[i] = fma(a.f32[0], b.f32[0], c.f32[0], mode=zero)",
}
TARGETS = {"r9700": (AMD, (16, 16, 16)), "mi350": (AMD, (32, 32, 16)), "nvidia": (NVIDIA, (16, 8, 16))}


def definition(name, verdict, **fields):
    inputs, outputs = (tuple(OperandRecord(name=each, bits=32) for each in side) for side in ("abc", "d"))
    common = {"source": Source("ours.md"), "evidence": "none", "limits": (), "inputs": inputs, "outputs": outputs}
    return isa.Definition(name=name, verdict=verdict, **common, **fields)


def product(m, n, k, element):
    sides = ("a", m, k, element), ("b", k, n, element), ("c", m, n, "f32"), ("d", m, n, "f32")
    layouts = [MatrixLayout(operand=o, rows=r, columns=c, element=e, row="0", column="0") for o, r, c, e in sides]
    return definition(f"product of {element}", "untested", term="", layouts=layouts)


@pytest.fixture(scope="session")
def maker_for():
    pytest.importorskip("triton")

    def make(name, verdict="accepted"):
        target, (lines, shape) = load(name), TARGETS[name]
        scalars = [definition(line.split()[0], verdict, syntax=line, term=term) for line, term in lines.items()]
        mined = isa.Isa(target=name, instructions=(*scalars, product(*shape, "f16"), product(*shape, "bf16")))
        known = {"target_path": str(target.path), "target_text": target.text}
        empty = Patterns(isa="", context="", device="", device_flags=(), **known)
        return maker_of(NewBackend(platform_of(target), empty, mined, None, Tunings()))

    return make


@pytest.fixture(scope="module")
def emulated(maker_for):
    """The R9700's maker, with the stand-in for HIP's runtime as its card."""
    if not Path(os.environ.get("TINYGRAD", "unset"), "test", "mockgpu", "amd", "emu.py").exists():
        pytest.skip("needs TINYGRAD to name a checkout of tinygrad, whose emulator is not in its wheel")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(Path(__file__).parents[3] / "platforms" / "gpu" / "stand_in"))
        patch.setenv("AMDGCN_USE_BUFFER_OPS", "0")  # The emulator has no buffer instructions.
        compiled.cache_clear()
        maker = maker_for("r9700")
        maker.device = replace(maker.device, timeout=600)
        yield maker
