"""The math functions keep to the error bounds that the docs state, special values included."""

import importlib

import numpy as np
import pytest

import isamine
from isamine.backends.backend import StoredBackend
from isamine.backends.codegen import mathlib, program
from isamine.backends.codegen.driver import compile_kernel, select
from isamine.backends.codegen.mlir import stablehlo


@pytest.fixture(scope="module")
def sweep(pytestconfig):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(pytestconfig.rootpath / "benchmarks")
        return importlib.import_module("mathlib")


def beyond(sweep, folder, cases, **options):
    found = sweep.measure(folder, cases, 2000, block=64, **options)
    return [(name, type, error, where) for name, type, error, where in found if error > sweep.bounds()[name, type]]


def test_every_function_has_a_stated_bound(sweep):
    stated = {name for name, type in sweep.bounds() if type == "f32"}
    assert stated == {*mathlib.FUNCTIONS, *stablehlo.SPECIAL, "rsqrt", "logistic"} - {"ipowi"}


@pytest.mark.parametrize("type", ["f32", "f64"])
def test_each_function_is_within_its_bound(sweep, host, type):
    assert beyond(sweep, host, [case for case in sweep.bounds() if case[1] == type]) == []


def test_narrow_floats_are_rounded_once(sweep, host):
    assert beyond(sweep, host, [("logistic", "f16"), ("powf", "bf16"), ("sin", "bf16"), ("asinh", "f16")]) == []


def test_fast_math_does_not_fuse_what_the_functions_rely_on(sweep, host):
    assert beyond(sweep, host, [("powf", "f32"), ("tan", "f32")], allow=["fast-math"]) == []


def test_the_measure_notices_a_wrong_value_sign_or_nan(sweep):
    x, wrong = np.float32([1, -0.0, np.inf, 1e8]), np.float32([np.sin(1) + 2.0**-22, 0, 0, 0])
    assert (sweep.errors("sin", "f32", [x], wrong) > 3).all()


@pytest.mark.parametrize(
    ("name", "args", "right"),
    [
        ("powf", [[-2, 0, 1, 10], [2, 0, np.inf, 2]], [4, 1, 1, 100]),
        ("sin", [[32767, 1e8, -0.0, 0]], [0.18750655, 0.93163903, -0.0, 0]),
        ("log", [[1e-40, 0, -0.0, 1]], [-92.10341, -np.inf, -np.inf, 0]),
        ("atan2", [[0, -0.0, 0, -0.0], [0, 0, -0.0, -1]], [0, -0.0, np.pi, -np.pi]),
    ],
)
def test_known_values_come_out_exactly(sweep, host, name, args, right):
    assert (
        compile_kernel(host, sweep.program(name, "f32", 4))(*np.float32(args)).tobytes() == np.float32(right).tobytes()
    )


def test_a_constant_exponent_keeps_the_special_values(host):
    t, exponents = "tensor<6xf32>", (0.5, -1.0, 2.0, 3.0, 2.5)
    lines = (
        f"%c{n} = arith.constant dense<{y}> : {t} %r{n} = math.powf %x, %c{n} : {t}" for n, y in enumerate(exponents)
    )
    types = ", ".join([t] * 5)
    text = f"func.func @f(%x: {t}) -> ({types}) {{ {' '.join(lines)} return %r0, %r1, %r2, %r3, %r4 : {types} }}"
    x = np.float32([-0.0, 0, -np.inf, np.inf, 4, 0.25])
    with np.errstate(all="ignore"):
        right = np.power(x.astype(float), np.array(exponents)[:, None].repeat(6, 1)).astype("f4")
    assert np.array(compile_kernel(host, text)(x)).tobytes() == right.tobytes()


def test_the_exact_reduction_runs_only_where_a_lane_needs_it(sweep, host):
    (function,) = select(StoredBackend(host), sweep.program("sin", "f32", 64), "text")
    (branch,) = (statement for statement in program.walk(function.body) if isinstance(statement, program.Branch))
    assert branch.results[0].lanes > 1


def test_sines_in_a_reduction_and_of_one_another(host):
    text = """func.func @f(%a: memref<37xf32>) -> f32 {
      %zero = arith.constant 0.0 : f32
      %total = affine.for %i = 0 to 37 iter_args(%sum = %zero) -> f32 {
        %x = affine.load %a[%i] : memref<37xf32>
        %s = math.sin %x : f32 %c = math.cos %s : f32
        %next = arith.addf %sum, %c fastmath<reassoc> : f32
        affine.yield %next : f32 }
      %r = math.sin %total : f32
      return %r : f32 }"""
    a = np.geomspace(1, 1e30, 37).astype("f4")
    assert compile_kernel(host, text)(a) == pytest.approx(np.sin(np.cos(np.sin(a.astype(float))).sum()), abs=1e-5)


@pytest.mark.parametrize(("name", "ulps"), [("exp2", 1), ("exp", 3), ("sigmoid", 4), ("log", 3)])
def test_a_kernels_formula_keeps_subnormals_and_its_accuracy(sweep, host, name, ulps):
    x = np.geomspace(1e-44, 1e38, 4000, dtype="f4") if name == "log" else np.linspace(-152, 130, 4000, dtype="f4")
    found = isamine.kernel(host, "elementwise", x, formula=f"{name}(a)")(x)
    assert sweep.errors(name.replace("sigmoid", "logistic"), "f32", [x], found).max() <= ulps
