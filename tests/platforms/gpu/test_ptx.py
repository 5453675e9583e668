"""PTX's syntax, pseudocode and probes, on entries of our own writing."""

import os
import shutil
import subprocess
import sys
from itertools import combinations
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import isamine
from isamine.corpora import catalog
from isamine.platforms.nvidia.pseudocode import syntax
from isamine.progress import silent
from isamine.verify.comparison import says_approximate
from isamine.verify.trial import Trial

from probing import reach

ONE, TINY, NAN = 0x3F800000, 0x33000000, 0x7FC00000
ENTRIES = {
    "sub": ("sub{.rnd}{.ftz}{.sat}.f32 d, a, b;\nsub{.sat}.s32 d, a, b;\n.rnd = { .rn, .rz };", "d = a - b;"),
    "mul": (
        "mul.half.type d, a, b;\n.half = { .hi, .wide };\n.type = { .u16, .s64 };",
        "n = bitwidth of type;\nw = b * a;\nd = w<2n-1..n>; // for .hi\nd = w; // for .wide",
    ),
    "neg": ("neg.f16x2 d, a;", "h[0] = a[0:15];\nh[1] = a[16:31];\nfor (k = 0; k < 2; k++) d[k] = -h[k];"),
    "setp": (
        "setp.CmpOp.BoolOp.type p[|q], a, b, {!}c;\n.CmpOp = { lt, ltu };\n.BoolOp = { xor };\n.type = { .s32, .f32 };",
        "r = a CmpOp b;\np = BoolOp(r, c);\nq = BoolOp(!r, c);",
    ),
    "cvt": (
        "cvt{.irnd}{.sat}.dtype.atype d, a;\n.irnd = {.rmi};\n.dtype = .atype = {.s8, .s32, .f32};",
        "d = convert(a);",
    ),
    "rcp": ("rcp.approx{.ftz}.f32 d, a;\nrcp.rn.f32 d, a;", "d = 1 / a;"),
    "ld": ("ld.u32 d, [a];", "d = a;"),
    "mma": ("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 d, a, b, c;", None),
}


@pytest.fixture(scope="module")
def forms(asking, entry):
    said = "One form is an approximation. It works out D = A*B+C."
    entries = [entry(name, code, lines, description=said) for name, (lines, code) in ENTRIES.items()]
    return {each.form or each.name: each for each in reach(asking("nvidia", entries, probes=True))}


@pytest.mark.parametrize(
    ("form", "operands", "expected"),
    [
        ("sub.rn.f32", (ONE, TINY), [ONE]),
        ("sub.rz.f32", (ONE, TINY), [ONE - 1]),
        ("sub.f32", (3, 1), [2]),
        ("sub.ftz.f32", (3, 1), [0]),
        ("sub.sat.f32", (NAN, ONE), [0]),
        ("sub.sat.s32", (-(2**31), 1), [2**31]),
        ("mul.wide.u16", (0xFFFF, 0xFFFF), [0xFFFE0001]),
        ("mul.hi.s64", (-1, 5), [2**64 - 1]),
        ("neg.f16x2", (0x3C00C000,), [0xBC004000]),
        ("setp.lt.xor.s32", (-1, 0, 0), [1, 0]),
        ("setp.lt.xor.f32", (NAN, ONE, 0), [0, 1]),
        ("setp.ltu.xor.f32", (NAN, ONE, 0), [1, 0]),
        ("cvt.rmi.s32.f32", (0xBFC00000,), [2**32 - 2]),
        ("cvt.sat.s8.s32", (300,), [127]),
        ("cvt.s8.s32", (300,), [44]),
    ],
)
def test_a_forms_words_decide_its_meaning(forms, results, form, operands, expected):
    assert list(results(forms[form], *operands).values()) == expected


def test_forms_that_do_not_exist_or_that_take_addresses_get_no_probe(forms):
    assert not {"setp.ltu.xor.s32", "cvt.s32.f32", "mul.wide.s64"} & forms.keys()
    assert forms["ld"].obstacle.verdict == "unproposed"


def test_only_the_approximate_form_of_an_entry_is_excused_from_being_exact(forms):
    assert [says_approximate(forms[form].entry) for form in ("rcp.approx.f32", "rcp.rn.f32")] == [True, False]


def test_an_approximation_is_judged_on_its_stated_range_alone(forms, draft):
    def run(instruction, rows):
        numbers = rows.view("<f4")
        assert (numbers > 1e-16).all() and (numbers < 1e16).all()
        return (1 / numbers * np.float32(1 + 2**-20)).view(np.uint8)

    form = forms["rcp.approx.ftz.f32"]
    judgement = Trial(form, SimpleNamespace(run=run), 0).judge(draft(form))
    assert judgement.verdict == "accepted"
    for said in (
        "from 1e-15 to 1e+15 only",
        "relative error measured is 2^-19.",
        "No input showed the effect of `bits(",
    ):
        assert said in " ".join(judgement.limits)


def test_the_first_layout_of_a_product_has_four_lanes_to_a_row(forms):
    *_, result = forms["mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"].layouts({})
    for lane, slot in ((lane, slot) for lane in range(32) for slot in range(4)):
        place = [eval(formula, {"lane": lane, "slot": slot}) for formula in (result.row, result.column)]
        assert place == [lane // 4 + slot // 2 * 8, lane % 4 * 2 + slot % 2]


def test_a_thinned_line_still_has_every_pair_of_words():
    (every,) = syntax.lines("op.x.y.z d;\n.x = {a, b, c, d};\n.y = {e, f, g, h};\n.z = {i, j, k, l};")
    kept = syntax.thinned(every, 4)
    assert len(kept) < len(every) / 2
    assert len({pair for form in kept for pair in combinations(form.words, 2)}) == 3 * 16


def test_nvidias_assembler_takes_every_probe(forms):
    ptxas = pytest.importorskip("triton").knobs.nvidia.ptxas.path
    for form in filter(lambda each: each.probe, forms.values()):
        command = [ptxas, "-arch=sm_90", "-o", os.devnull, form.probe.image]
        assert subprocess.run(command, capture_output=True, text=True).stderr == "", form.key


MATRICES = """mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 d, a, b, c;
mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 d, a, b, c;
mma.sync.aligned.m16n8k64.row.col.s32.s4.u4.s32 d, a, b, c;
mma.sync.aligned.m8n8k16.row.col.s32.u8.s8.s32 d, a, b, c;"""


def test_a_bundle_goes_through_the_real_binding_and_its_answers_settle_the_layouts(tmp_path):
    """The stand-in for the driver multiplies matrices by the documented fragments, and is never evidence."""
    pytest.importorskip("cuda.bindings")
    if not shutil.which("gcc"):
        pytest.skip("needs gcc for the stand-in's library")
    entries = {name: ENTRIES[name] for name in ("sub", "neg", "setp", "rcp")} | {"mma": (MATRICES, None)}
    (tmp_path / "ours.md").write_text(
        "".join(
            f"## {name}\n\n### Syntax\n\n```\n{lines}\n```\n\n### Description\n\nIt works out D = A*B+C.\n\n"
            + f"### Semantics\n\n```\n{code}\n```\n\n" * bool(code)
            for name, (lines, code) in entries.items()
        )
    )

    def build(out, **options):
        manuals, skip = [tmp_path / "ours.md"], ["timing", "kernels"]
        return isamine.build("nvidia", tmp_path / out, manuals=manuals, model="none", skip=skip, **options)

    build("drafts", bundle=tmp_path / "bundle")
    stand_in = {"PYTHONPATH": str(Path(__file__).with_name("stand_in_cuda")), "STAND_IN_DRAFTS": tmp_path / "drafts"}
    subprocess.run([sys.executable, tmp_path / "bundle", tmp_path / "answers"], env=os.environ | stand_in, check=True)
    report = build("out", answers=[tmp_path / "answers"])
    forms = [form for each in report.instructions for form in each.forms or [each]]
    assert len(forms) == 25 and {(form.verdict, form.evidence) for form in forms} == {("accepted", "none")}
    assert report.device == "Stand-in (sm_90), driver 0, recorded"
    products = [each for each in isamine.Interpreter(tmp_path / "out").definitions.values() if each.name == "mma"]
    assert {len(each.layouts) for each in products} == {4}


def test_a_cards_recorded_answers_replay_and_say_so(tmp_path):
    record = Path(__file__).parents[3] / "evidence" / "nvidia.answers"
    if not record.exists() or "ISAMINE_MANUALS" not in os.environ:
        pytest.skip("needs a card's answers in evidence/, and the PTX manual in ISAMINE_MANUALS")
    options = {"model": "none", "skip": ["timing", "kernels"], "only": ["mma", "popc", "sad"], "answers": [record]}
    report = isamine.build("nvidia", tmp_path, manuals=catalog.locate("ptx", silent), **options)
    assert report.totals == {"accepted on silicon": 3} and report.device.endswith(", recorded")
