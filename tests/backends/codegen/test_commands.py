"""`isamine compile`, `isamine run` and the Python callable, as a user meets them."""

import ctypes
import shutil

import numpy as np
import pytest

import isamine
from isamine.backends.codegen.driver import compile_file, compile_kernel
from isamine.errors import InputError

SCALE = """func.func @scale(%a: memref<3x7xf32>, %k: f32, %c: memref<3x7xf32>) {
  linalg.map ins(%a : memref<3x7xf32>) outs(%c : memref<3x7xf32>) (%x: f32, %old: f32) {
    %r = arith.mulf %x, %k : f32
    linalg.yield %r : f32
  }
  return
}
"""
A = np.arange(21, dtype=np.float32).reshape(3, 7)


def test_a_library_is_called_from_c_and_by_run(host, command, tmp_path):
    (tmp_path / "k.mlir").write_bytes(SCALE.replace("\n", "\r\n").encode("utf-8-sig"))
    assert command("compile", host, tmp_path / "k.mlir", "-o", tmp_path / "k.so").returncode == 0
    result = np.zeros_like(A)
    pointers = [ctypes.c_void_p(each.ctypes.data) for each in (A, result)]
    ctypes.CDLL(str(tmp_path / "k.so")).scale(pointers[0], ctypes.c_float(2), pointers[1])
    assert (result == 2 * A).all()

    np.save(tmp_path / "a.npy", np.asfortranarray(A.astype(">f4")))
    done = command("run", host, tmp_path / "k.so", tmp_path / "a.npy", "-1.5", tmp_path / "a.npy", "--out", tmp_path)
    assert (done.returncode, done.stdout) == (0, f"{tmp_path / 'argument3.npy'}\n")
    assert (np.load(tmp_path / "argument3.npy") == -1.5 * A).all()


def test_an_operation_with_no_pattern_is_named_with_its_place(gpu, command, tmp_path):
    (tmp_path / "k.mlir").write_text(SCALE.replace("mulf", "remf").replace("f32", "f64"))
    (tmp_path / "k.so").write_text("earlier")
    done = command("compile", gpu, tmp_path / "k.mlir", "-o", tmp_path / "k.so")
    assert done.returncode == 2
    assert f"{tmp_path / 'k.mlir'}:3:10: arith.remf: the backend has no pattern for remf(f64, f64)" in done.stderr
    assert sorted(each.name for each in tmp_path.iterdir()) == ["k.mlir", "k.so"]
    assert (tmp_path / "k.so").read_text() == "earlier"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SCALE.replace("%k :", "%q :"), "<text>:3:25: use of undeclared SSA value"),
        (SCALE.replace("3x7", "?x7"), "<text>:1:1: func.func: .* static shape"),
        (SCALE.replace("f32", "f80"), "the type .*f80.* is not supported"),
        (SCALE.replace("@scale", '@"a\\22); evil(\\22"'), "must be a C identifier"),
        ("func.func private @g()\nfunc.func @f() {\n call @g() : () -> ()\n return }", "<text>:3:2: func.call"),
        ("", "no public func.func"),
    ],
)
def test_bad_mlir_is_refused(host, text, message):
    with pytest.raises(InputError, match=message):
        compile_kernel(host, text)


def test_the_callable_checks_its_arguments(host):
    kernel, out = compile_kernel(host, SCALE), np.zeros_like(A)
    frozen = np.frombuffer(bytes(84), np.float32).reshape(3, 7)
    for arguments, message in [
        ((A, 2), "takes 3 arguments"),
        ((A.tolist(), 2, out), "must be a NumPy array"),
        ((A.astype(float), 2, out), "must hold float32"),
        ((A[:2], 2, out), r"shape \(3, 7\)"),
        ((np.asfortranarray(A), 2, out), "contiguous"),
        ((A, "2", out), "must be a number"),
        ((A, 2, frozen), "read-only"),
        ((out, 2, out), "overlap"),
    ]:
        with pytest.raises(InputError, match=message):
            kernel(*arguments)


def test_untested_semantics_are_used_only_on_request(avx2, backend, define):
    product = define("_mm256_mul_ps", "__m256", ["__m256"] * 2, "r.f32[i] = a.f32[i] * b.f32[i]", verdict="untested")
    folder, out = backend("x86", [product]), np.zeros_like(A)
    with pytest.raises(InputError, match="--allow untested"):
        compile_kernel(folder, SCALE)
    compile_kernel(folder, SCALE, allow=["untested"])(A, 3, out)
    assert (out == 3 * A).all()


def test_an_instruction_that_a_review_excludes_is_in_no_pattern(avx2, command, tmp_path):
    names = "--only", "_mm256_mul_ps", "--only", "_mm_mul_ps"
    assert command("build", "x86", "--out", tmp_path, "--skip", "timing,kernels", *names).returncode == 0
    assert "_mm256_mul_ps" in (tmp_path / "backend" / "patterns.mlir").read_text()
    isamine.review(tmp_path, "_mm256_mul_ps", "exclude")
    for name in ("patterns.json", "patterns.mlir", "dialect.mlir", "target.td"):
        text = (tmp_path / "backend" / name).read_text()
        assert "_mm_mul_ps" in text and "_mm256_mul_ps" not in text


def test_patterns_are_refused_once_their_instructions_have_changed(host, tmp_path):
    shutil.copytree(host / "backend", tmp_path / "backend")
    with (tmp_path / "backend" / "isa.json").open("a") as file:
        file.write("\n")
    with pytest.raises(InputError, match="has changed"):
        compile_kernel(tmp_path, SCALE)


def test_a_folder_cannot_bring_its_own_flags_or_commands(host, tmp_path):
    shutil.copytree(host / "backend", tmp_path / "backend")
    path = tmp_path / "backend" / "patterns.json"
    path.write_text(path.read_text().replace("x86intrin.h", "other.h"))
    (tmp_path / "k.mlir").write_text(SCALE)
    with pytest.raises(InputError, match="not built on this machine"):
        compile_file(tmp_path, tmp_path / "k.mlir", tmp_path / "k.so")
