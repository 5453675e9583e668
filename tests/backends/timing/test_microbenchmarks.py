"""Finding forms and running loops on the host. Nothing here asserts on a time."""

import numpy as np
import pytest

from isamine.backends.timing.microbenchmarks import assembly_spec, forms
from isamine.backends.timing.microbenchmarks.clock import Clock, TimedLoop, converge
from isamine.corpora.target import load
from isamine.knowledge.entries import Declaration, Parameter
from isamine.knowledge.results import OperandRecord
from isamine.verify import devices
from isamine.verify.assembly.assembler import assemble
from isamine.verify.toolchain import Compiler

TRIPLE = "x86_64-linux"
DIALECT = assembly_spec.load(TRIPLE)


@pytest.fixture
def clock(avx2):
    return Clock(devices.connect(load("x86")), TRIPLE, DIALECT, patience=0)


@pytest.mark.parametrize(
    ("line", "form"),
    [
        ("vaddps -8(%rdi, %rax, 4){1to16}, %zmm1, %zmm2 {%k1} {z}", "vaddps mem{1to16},zmm,zmm{k}{z}"),
        ("vpshufd $(1+2), %xmm1, %xmm2", "vpshufd imm,xmm,xmm"),
        ("vpgatherdd %ymm1, (%rdi,%ymm2,4), %ymm3", "vpgatherdd ymm,mem[ymm],ymm"),
        ("{vex} vpdpbusd .LC0(%rip), %ymm1, %ymm2", "vpdpbusd mem,ymm,ymm"),
    ],
)
def test_a_line_has_a_form_that_can_be_written_again(line, form):
    assert DIALECT.syntax.parse(line).form == form
    (written,) = assemble([DIALECT.write(form, range(1, 6))], Compiler(TRIPLE)).values()
    assert DIALECT.syntax.parse(written.text).form == form


def test_registers_that_overlap_are_one_place():
    first, second = (DIALECT.syntax.parse(line).places for line in ("a %xmm3, %r9d, %al", "a %zmm3, %r9, %rax"))
    assert first == second


def test_the_compiler_tells_which_instruction_an_intrinsic_is():
    vector = Parameter(name="a", type="__m256i")
    calls = [
        (Declaration(name=name, result=vector, parameters=(vector, vector)), [OperandRecord(name="a", bits=256)] * 2)
        for name in ("_mm256_mullo_epi32", "no_such_intrinsic")
    ]
    made = forms.compiled(calls, "#include <immintrin.h>", Compiler(TRIPLE, ("-mavx2",)), DIALECT)
    assert made == {"_mm256_mullo_epi32": ("vpmulld ymm,ymm,ymm",)}


def test_an_instruction_with_a_prefix_or_without_operands_is_not_taken_for_none():
    vector, nothing = Parameter(name="a", type="__m256i"), Parameter(name="", type="void")
    product = Declaration(name="_mm256_dpbusd_avx_epi32", result=vector, parameters=(vector,) * 3)
    calls = [
        (product, [OperandRecord(name="a", bits=256)] * 3),
        (Declaration(name="_mm_pause", result=nothing, parameters=()), []),
    ]
    made = forms.compiled(calls, "#include <immintrin.h>", Compiler(TRIPLE, ("-mavxvnni",)), DIALECT)
    assert made == {"_mm256_dpbusd_avx_epi32": ("vpdpbusd ymm,ymm,ymm",), "_mm_pause": ("pause",)}


def test_one_mnemonic_leads_to_its_siblings_and_shapes_and_never_to_a_system_instruction(clock):
    clock.dialect = DIALECT.model_copy(update={"moves": "", "plain": "", "scalars": "add"})
    found = forms.candidates(clock, ["vfmadd213ps ymm,ymm,ymm"], ["syscall", "wrmsr", "clflush", "the"], False)
    assert {"vfmadd231pd mem,xmm,xmm", "vfmadd132ss xmm,xmm,xmm", "addq imm,mem"} <= found.keys()
    assert all(form.startswith(("vfmadd", "add")) for form in found)


def test_running_a_form_shows_what_it_writes(clock):
    written = {"vpaddd ymm,ymm,ymm": (2,), "vmovups ymm,mem": (1,), "cmpq r64,r64": (2,), "adcq r64,r64": (1, 2)}
    found, refused = forms.observed(clock, dict.fromkeys([*written, "imulq r64", "ud2"], ""))
    assert {form.text: form.written for form in found} == written
    assert [form.text for form in found if form.reads_flags] == ["adcq r64,r64"]
    assert refused.keys() == {"imulq r64", "ud2"}


def test_a_loop_that_faults_costs_only_its_own_figure_and_nothing_converges_without_a_free_core(clock):
    before, broken, after = clock.time([TimedLoop((line,)) for line in ("imulq %rbx, %rbx", "ud2", "addq %rsi, %rbx")])
    assert before.cycles and after.cycles and not broken.cycles
    assert not before.converged


def test_the_longest_mix_of_long_instructions_fits_the_harness(clock):
    (figure,) = clock.time([TimedLoop(("imulq $100000, 1024(%r14), %r9",) * 150)])
    assert figure.cycles


@pytest.mark.parametrize(
    ("samples", "cycles"),
    [
        ([4, 4.01, 3.99], 4),
        ([2.5, 4, 5.3, 4.01, 3.99], 4),
        ([6, 6, 6, 4, 4, 4], 4),
        ([4, 4.3, 4.6, 5], None),
        ([4], None),
    ],
)
def test_a_figure_converges_on_the_fastest_three_samples_that_agree(samples, cycles):
    figure = converge(samples)
    assert (figure.cycles if figure.converged else None) == cycles


class SharedCore:
    """Answers as the harness does, on a core that another thread halves for the first `busy` runs."""

    def __init__(self, busy):
        self.name, self.busy = "a shared core", busy

    def run(self, instruction, rows):
        self.busy -= 1
        crowding, slowed = (1000, 2) if self.busy > 0 else (500, 1)
        taken = rows[:, :2].copy().view("<u2")[:, 0] >= crowding
        answers = [[crowding, 16 * each, 3000 * slowed, 12000 * slowed, 1000, 4000] for each in taken]
        return np.array(answers, "<u4").view(np.uint8)


@pytest.mark.parametrize(("busy", "expected"), [(0, (3, True)), (8, (3, True)), (10**6, (6, False))])
def test_a_shared_core_is_waited_out_or_else_gives_no_converged_figure(busy, expected):
    clock = Clock(SharedCore(busy), TRIPLE, DIALECT, patience=0.5)
    clock.floor, clock.kinds = 500, ["r64"]
    (figure,) = clock.time([TimedLoop(("imulq %rbx, %rbx",))])
    assert (figure.cycles, figure.converged) == expected
