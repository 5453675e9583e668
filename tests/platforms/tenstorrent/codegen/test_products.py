"""Kernels on the small unit, whose matrix instruction is found by its terms."""

import pytest

from isamine.backends.backend import StoredBackend
from isamine.backends.kernels import requests
from isamine.backends.kernels.acceptance import KernelTrial
from isamine.backends.kernels.maker import maker_of
from isamine.backends.kernels.records import KernelRequest
from isamine.errors import InputError
from isamine.knowledge import isa
from isamine.platforms.tenstorrent.codegen import products


@pytest.fixture(scope="module")
def maker(unit):
    return maker_of(StoredBackend(unit))


def test_the_shape_and_the_layout_of_numbers_are_measured(maker):
    found = maker.product
    assert [each.key for each in found.forms] == ["MAC@Half=0", "MAC@Half=1"]
    assert [each.state for each in found.operands] == ["P", "Q", "S"] and found.shape == (2, 4, 4)
    assert [(each.places, each.sign) for each in found.codes] == [
        (tuple(range(*ends)), None) for ends in ((0, 9), (4, 16), (0, 32))
    ]


def test_forms_that_add_up_to_something_else_are_no_product(maker, unit):
    mined = isa.read(unit)
    wrong = [each.model_copy(update={"term": each.term.replace("12 + i", "8 + i")}) for each in mined.instructions]
    assert not products.find(mined.model_copy(update={"instructions": wrong}), maker.generator.settings)


@pytest.mark.parametrize(
    ("what", "operands", "options"),
    [
        ("gemm", "5x9xi8 9x7xi8", {}),
        ("gemm", "3x6xu8 6x5xi8 5xi32", {"epilogue": "max(y + c, 0)"}),
        ("gemm", "3x0xi8 0x2xi8", {}),
        ("gemm", "0x4xi8 4x1xi8", {}),
        ("bik,bjk->jbi", "2x3x5xi8 2x1x5xi8", {}),
        ("conv", "1x5x6x3xi8 2x3x3x4xi8", {}),
        ("elementwise", "3x11 11 f32", {"formula": "a * c + b"}),
        ("blend", "19 19 19", {}),
    ],
)
def test_a_kernel_passes_the_acceptance_check(what, operands, options, maker, simulate, tmp_path):
    problem = requests.problem(KernelRequest(what=what, operands=operands.split(), **options))
    maker.write(problem, {}, 1, "kernel", tmp_path / "kernel.c")
    call = simulate(tmp_path / "kernel.c")
    assert KernelTrial(problem, seed=0).fault(lambda calls: maker.run(call, calls)) is None


@pytest.mark.parametrize(
    ("what", "operands", "message"),
    [
        ("gemm", "4x4xi16 4x4xi8", "integers up to 255, not i16 by i8"),
        ("gemm", "4x4 4x4", "not f32 by f32"),
        ("gemm", "1x200000xi8 200000x1xi8", "131,071 such products"),
        ("softmax", "4x4", "elementwise kernels and for contractions only"),
    ],
)
def test_what_the_unit_cannot_do_is_refused(what, operands, message, maker, tmp_path):
    with pytest.raises(InputError, match=message):
        maker.write(
            requests.problem(KernelRequest(what=what, operands=operands.split())), {}, 1, "kernel", tmp_path / "k.c"
        )
