"""The Triton kernels compile for each card, and are right on an emulator of the R9700 and on Triton's interpreter."""

import re
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pytest

from isamine import InputError
from isamine.backends.kernels.acceptance import KernelTrial
from isamine.backends.kernels.records import KernelRequest
from isamine.backends.kernels.requests import problem
from isamine.platforms.gpu.kernels.maker import imported
from isamine.verify.devices import DeviceFault

BENCHMARK = Path(__file__).parents[4] / "benchmarks" / "gpu_kernels.py"


def ask(what, *operands, **options):
    return problem(KernelRequest(what=what, operands=operands, **options))


def written(maker, asked, path, **knobs):
    maker.write(asked, {**maker.space(asked, 1).estimated(), **knobs}, 1, "kernel", path)
    return path.read_text()


SMALL = {
    "gemm": ask("gemm", "20x40", "40x18", "18", type="f16", epilogue="relu(y + f32(c))"),
    "bytes": ask("gemm", "17x33xu8", "33x19xi8"),
    "unsigned": ask("gemm", "17x33xu8", "33x19xu8"),
    "einsum": ask("bij,bkj->kbi", "2x5x7", "2x3x7"),
    "conv": ask("conv", "1x5x5x3", "3x3x3x4", type="f16", padding=1, stride=2),
    "filter": ask("conv", "5x6", "3x3", padding=1),
    "attention": ask("attention", "2x19x12", "2x21x12", "2x21x5", type="f16", causal=True),
    "blur": ask("blur", "6x9"),
    "transpose": ask("transpose", "5x3x7"),
    "sad": ask("sad", "3x70", "3x70", axes=(1,)),
    "softmax": ask("softmax", "3x37"),
    "layernorm": ask("layernorm", "3x37", "37", "37"),
    "spmv": ask("spmv", "8", "20", "20", "9", semiring="min-plus"),
    "spmm": ask("spmm", "8", "20", "20", "9x3"),
    "no terms": ask("gemm", "2x0", "0x4"),
    "no results": ask("gemm", "0x3", "3x4"),
    "one": ask("sum", "1x1"),
}


@pytest.mark.parametrize("target", ["r9700", "mi350", "nvidia"])
def test_every_template_compiles(maker_for, tmp_path, target):
    maker = maker_for(target)
    for name in ("bytes", "conv", "attention", "blur", "sad", "layernorm", "spmm"):
        assert re.search(r"s_endpgm|\bret;", written(maker, SMALL[name], tmp_path / "k.s")), name


@pytest.mark.parametrize(
    ("target", "shape", "instruction"),
    [
        ("r9700", (16, 16, 16), "v_wmma_f32_16x16x16_bf16"),
        ("mi350", (32, 32, 16), "v_mfma_f32_"),
        ("nvidia", (16, 8, 16), "mma"),
    ],
)
def test_a_gemm_has_tiles_of_the_mined_shape_and_uses_the_matrix_unit(maker_for, tmp_path, target, shape, instruction):
    maker, asked = maker_for(target), ask("gemm", "256x64", "64x256", type="bf16")
    knobs = maker.space(asked, 1).knobs
    assert [knobs[name].values[0] for name in ("rows", "columns", "depth")] == [max(side, 16) for side in shape]
    assert instruction in written(maker, asked, tmp_path / "k.s")


def test_an_accepted_instruction_is_inlined_only_where_triton_does_not_choose_it(maker_for, tmp_path):
    maker, path = maker_for("r9700"), tmp_path / "k.py"
    assert "v_sad_u32 $0, $1, $2, $3" in written(maker, SMALL["sad"], path)
    assert "inline_asm" not in written(maker_for("r9700", "untested"), SMALL["sad"], path)
    total = ask("elementwise", *["64xi32"] * 3, formula="i32(a + b + c)")
    assert "inline_asm" not in written(maker, total, path)
    assert "v_add3_u32" in written(maker, total, tmp_path / "k.s")


def test_a_part_that_shows_on_one_input_is_not_lost_to_an_inlined_instruction(maker_for, tmp_path):
    nearly = ask("elementwise", "64xu32", "64xu32", formula="u32(abs(a - b) + (a * 3 == 123456789))")
    text = written(maker_for("nvidia"), nearly, tmp_path / "k.py")
    assert "sad.u32" in text and "123456789" in text


@pytest.mark.parametrize("target", ["r9700", "nvidia"])
def test_the_assembly_names_no_file_of_this_machine(maker_for, tmp_path, target):
    assert "kernel.py" not in written(maker_for(target), ask("elementwise", "64", formula="exp(a)"), tmp_path / "k.s")


def test_a_rounding_that_triton_lacks_needs_a_mined_instruction(maker_for, tmp_path):
    asked = ask("elementwise", "64", "64", "64", formula="fma(a, b, c, mode=zero)")
    assert "fma.rz.f32" in written(maker_for("nvidia"), asked, tmp_path / "k.s")
    with pytest.raises(InputError, match="rounds only to nearest"):
        written(maker_for("r9700"), asked, tmp_path / "k.s")


INTERPRET = """
from functools import partial
from runpy import run_path
from isamine.platforms.gpu.kernels.maker import imported

fault = trial.fault(partial(run_path(benchmark)["through_torch"], imported(path), "cpu"))
assert fault is None, fault
"""


@pytest.fixture(scope="module")
def interpreter():
    """Triton decides whether to interpret as it is imported, so that takes another process."""
    setting = "import os; os.environ['TRITON_INTERPRET'] = '1'"
    with ProcessPoolExecutor(1, get_context("spawn"), exec, (setting,)) as pool:
        yield pool


@pytest.fixture
def assert_right(interpreter, maker_for, tmp_path, monkeypatch):
    """Runs a kernel as the benchmark does on a card, but with PyTorch's tensors in the host's memory."""
    maker = maker_for("nvidia", "untested")
    monkeypatch.setattr("isamine.platforms.gpu.kernels.maker.compiled", lambda *arguments: ((), 0))

    def check(asked, **knobs):
        written(maker, asked, tmp_path / "k.py", **knobs)
        given = {"trial": KernelTrial(asked, 0), "path": tmp_path / "k.py", "benchmark": str(BENCHMARK)}
        interpreter.submit(exec, INTERPRET, given).result()

    return check


@pytest.mark.parametrize("name", SMALL)
def test_each_template_is_right_on_the_interpreter(assert_right, name):
    assert_right(SMALL[name])


@pytest.mark.parametrize(
    "asked", [ask("sum", "150", epilogue="y * 2.0"), ask("max", "150x2", axes=(0,)), ask("softmax", "2x21")]
)
def test_a_long_axis_may_take_several_turns_and_several_blocks(assert_right, asked):
    assert_right(asked, columns=8)


@pytest.mark.parametrize(
    ("types", "formula"),
    [
        ("i32 i32", "i32(a // b + a % b)"),
        ("u8 i8", "i64(a << b) ^ (b >> a)"),
        ("i16 i16", "sat_i16(a * b + 0x4000 >> 15)"),
        ("u32 u32", "u32(a * u16(b) >> 16) + popcount(a) + bit_length(b)"),
        ("i64 u32", "i64(a * a) < b"),
        ("f32 f16", "max(a, f32(b)) / sqrt(abs(a)) if a < 1e-40 else -a"),
    ],
)
def test_a_formula_means_what_its_term_does(assert_right, types, formula):
    assert_right(ask("elementwise", *(f"200x{each}" for each in types.split()), formula=formula))


@pytest.mark.parametrize("name", ["gemm", "sad"])
def test_the_compiled_code_is_right_on_the_emulator(emulated, tmp_path, name):
    assert {"gemm": "v_wmma_f32_16x16x16_f16", "sad": "v_sad_u32"}[name] in written(
        emulated, SMALL[name], tmp_path / "k.s"
    )
    written(emulated, SMALL[name], tmp_path / "k.py")
    call = emulated.load(SMALL[name], tmp_path / "k.py")
    assert KernelTrial(SMALL[name], 0).fault(partial(emulated.run, call)) is None
    assert emulated.clock(call, []) is None


def test_a_gemm_whose_waves_share_their_tiles_is_right_on_the_emulator(emulated, tmp_path):
    asked = ask("gemm", "32x64", "64x32", type="f16")
    written(emulated, asked, tmp_path / "k.py", rows=32, columns=32, depth=32, waves=4, stages=2)
    assert KernelTrial(asked, 0).fault(partial(emulated.run, emulated.load(asked, tmp_path / "k.py"))) is None


def test_a_kernel_that_writes_past_its_output_faults(emulated, tmp_path):
    asked = ask("elementwise", "5xu8", formula="a")
    text = written(emulated, asked, tmp_path / "k.py")
    (tmp_path / "k.py").write_text(text.replace("j < 5", "j < 6").replace("result = result0", "result = result0 * 0"))
    with pytest.raises(DeviceFault, match="outside its output"):
        emulated.load(asked, tmp_path / "k.py")([np.zeros(5, np.uint8), np.zeros(5, np.uint8)])


@pytest.mark.parametrize(("starts", "column", "words"), [([0, 9], 0, "row starts"), ([0, 2], 3, "column index")])
def test_a_sparse_module_checks_its_indices_before_it_launches(maker_for, tmp_path, starts, column, words):
    torch = pytest.importorskip("torch")
    written(maker_for("nvidia"), ask("spmv", "2", "2", "2", "3"), tmp_path / "k.py")
    indices = (torch.tensor(values, dtype=torch.int32) for values in (starts, [0, column]))
    with pytest.raises(ValueError, match=words):
        imported(tmp_path / "k.py").run(*indices, torch.ones(2), torch.ones(3), torch.ones(1))
