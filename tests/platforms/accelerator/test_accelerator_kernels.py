"""`kernel` for accelerators. Each kernel is judged by the usual trial, on inputs that are made to catch it out."""

import pytest

from isamine.backends.kernels import requests
from isamine.backends.kernels.kernel import make
from isamine.errors import InputError


@pytest.fixture
def remarks(design):
    def made(name, what, *operands, **options):
        backend = design(name)
        kernel, _ = make(
            backend.platform.kernels(backend), requests.request(what, operands, **options), None, 1, 0, None
        )
        assert kernel.listed.verdict == "accepted"
        return "\n".join(kernel.maker.remarks(kernel.problem, kernel.name))

    return made


@pytest.mark.parametrize(
    ("name", "what", "operands", "epilogue"),
    [
        ("lines", "gemm", "5x6xi8 6x5xi8 5xi8", "relu(sat_i8(sat_i8(y + 8 >> 4) + c))"),
        ("lines", "gemm", "5x6xi8 6x5xi8 5xi8", "sat_i8(y + c + 8 >> 4)"),
        ("strided", "ik,jk->ij", "3x16xi16 5x16xi16 5xi32", "relu(sat_i16(i32(y + c) >> 9))"),
        ("floats", "gemm", "3x9 9x5 5", "relu(y + c)"),
        ("systolic", "gemm", "5x6xi8 6x5xi8 5xi32", "relu(sat_i8(round(f32(i32(y + c)) * 0.01)))"),
    ],
)
def test_bias_scale_and_relu_are_fused(remarks, name, what, operands, epilogue):
    said = remarks(name, what, *operands.split(), epilogue=epilogue)
    assert "with its epilogue" in said
    assert "host: elementwise" not in said


def test_a_bias_that_could_overflow_the_accumulator_is_added_on_the_host(remarks):
    said = remarks("systolic", "gemm", "4x4xi8", "4x4xi8", "4xi32", epilogue="sat_i8(round(f32(y + c) * 0.01))")
    assert "host: elementwise" in said


@pytest.mark.parametrize(
    ("name", "what", "operands", "options"),
    [
        ("strided", "bki,bkj->bji", "2x5x3xi8 2x5x3xi8", {}),
        ("lines", "gemm", "6x5xi8 5xi8", {}),
        ("lines", "conv", "1x2x4x4xi8 3x2x3x3xi8", {"padding": 1, "stride": 2, "channels": "first"}),
        ("lines", "elementwise", "5x7xi8 7xi8", {"formula": "max(sat_i8(a + b), 5)"}),
    ],
)
def test_other_shapes_of_work_run_on_the_accelerator(remarks, name, what, operands, options):
    assert "accelerator: " in remarks(name, what, *operands.split(), **options)


@pytest.mark.parametrize(
    ("what", "operands", "message"),
    [("gemm", "4x4 4x4", "multiplies i8 by i8, not f32 by f32"), ("softmax", "4x4", "contractions only")],
)
def test_a_kernel_of_which_nothing_would_run_on_the_accelerator_is_refused(remarks, what, operands, message):
    with pytest.raises(InputError, match=message):
        remarks("lines", what, *operands.split())


def test_arrays_with_no_rows_are_given_tiles_and_their_operands_stay_in_place(remarks):
    said = remarks("flat", "gemm", "19x21xi16", "21x5xi16")
    assert said.startswith(f"accelerator: a product of 19x21xi16 by 21x5xi16. It moves {2 * 21 * 24 + 4 * 19 * 5:,}")
    assert "host" not in said


def test_the_start_of_an_epilogue_stays_on_the_accelerator_when_its_end_cannot(remarks):
    said = remarks("lines", "gemm", "4x4xi8", "4x4xi8", epilogue="f32(sat_i8(y + 8 >> 4)) * 0.5")
    assert "1 narrow" in said
    assert "host: elementwise work on 16 elements of f32" in said
