"""An exception in a stage costs that stage and what needs it, and the build says so."""

import json
import sys
from contextlib import suppress
from pathlib import Path

import pytest

import isamine
from isamine import cli
from isamine.backends.isel import derivation, patterns
from isamine.backends.kernels import library, records
from isamine.backends.timing import model
from isamine.builds import report, stored
from isamine.knowledge import isa

EXPORTS = {f"backend/{name}" for name in ("dialect.mlir", "patterns.mlir", "target.td", "README.md")}


def broken(*_, **__):
    raise IndexError(f"no such\nregister in {__file__}")


@pytest.mark.parametrize(
    ("stage", "function", "lost"),
    [
        ("corroboration", "isamine.synthesis.rounds.Rounds.corroborate", set()),
        ("facts", "isamine.platform.Platform.facts", set()),
        ("timing", "isamine.backends.timing.stage.run", set()),
        ("patterns", "isamine.backends.isel.derivation.derive", {"backend/patterns.json", *EXPORTS}),
        ("MLIR export", "isamine.backends.export.dialect.Rules", {"backend/dialect.mlir", "backend/patterns.mlir"}),
        ("LLVM export", "isamine.backends.export.tablegen.TargetDefs", {"backend/target.td"}),
        ("kernels", "isamine.platforms.cpu.Intrinsics.kernels", set()),
        ("errata", "isamine.reports.errata.render", {"errata.md", "errata"}),
        ("figures", "isamine.reports.figures.draw", {".figures.json"}),
        ("page", "isamine.reports.page.render", {"report.html"}),
    ],
)
def test_a_stage_fails_alone_and_leaves_no_stale_file(chip, monkeypatch, stage, function, lost):
    def present():
        return {name.partition("/")[0] if name.startswith("errata/") else name for name in chip.contents()}

    before, records = present(), report.read(chip.out).instructions
    monkeypatch.setattr(function, broken)
    with pytest.raises(isamine.StageError, match=stage) as raised:
        chip.build(skip={"timing", "kernels"} - {stage})
    written = report.read(chip.out)
    assert written == raised.value.report and written.instructions == records
    ((name, error),) = [(failure.stage, failure.error) for failure in written.failures]
    assert name == stage and error.startswith("IndexError: no such register in test_failures.py (")
    assert before - present() == lost


def test_the_command_prints_the_summary_and_fails_and_the_next_build_recovers(chip, monkeypatch, capsys):
    line = ["isamine", "build", str(chip.target), "--out", str(chip.out), "--only", "q_add", "--skip", "timing,kernels"]
    monkeypatch.setattr(sys, "argv", line)
    monkeypatch.setattr("gc.set_threshold", lambda _: None)
    with monkeypatch.context() as patch, pytest.raises(SystemExit) as ended:
        patch.setattr("isamine.backends.isel.derivation.derive", broken)
        cli.main()
    printed = capsys.readouterr()
    assert ended.value.code == 1 and printed.err.count("\n") == 1
    assert "3 of 4 accepted on silicon" in printed.out and "The stage 'patterns' failed: IndexError" in printed.out
    isamine.review(chip.out, "q_add", "approve")
    assert report.read(chip.out).failures
    with pytest.raises(SystemExit) as ended:
        cli.main()
    assert ended.value.code == 0 and not report.read(chip.out).failures and patterns.read(chip.out).patterns
    assert "no patterns" not in capsys.readouterr().out


def test_a_kept_kernel_is_withdrawn_while_its_stage_fails_and_then_made_again(chip, monkeypatch):
    chip.build()
    for name in ("first", "second"):
        isamine.kernel(chip.out, "transpose", "4x4xi32", name=name, keep=True)
    (chip.out / records.FOLDER / "first.so").unlink()
    make = library.TemplateKernel
    with monkeypatch.context() as patch, pytest.raises(isamine.StageError, match="kernels"):
        patch.setattr(library, "TemplateKernel", lambda tuner: broken() if tuner.name == "second" else make(tuner))
        chip.build()
    assert [kernel.verdict for kernel in records.listing(chip.out).kernels] == ["accepted", "inconclusive"]
    assert [path.stem for path in (chip.out / records.FOLDER).glob("*.so")] == ["first"]
    chip.build()
    assert [kernel.verdict for kernel in records.listing(chip.out).kernels] == ["accepted", "accepted"]


def test_a_models_patterns_come_before_the_kernels_and_the_exports(chip, monkeypatch):
    class Silent:
        name = "silent"

        def answer(self, questions):
            return [""] * len(questions)

    monkeypatch.setattr("isamine.pipeline.BuildJob.model_for_patterns", property(lambda job: job.strategy.llm))
    order, stages = [], ["isel.proposals.asked", "export.render", "kernels.library.make"]
    for function in stages:
        monkeypatch.setattr(f"isamine.backends.{function}", lambda *_, name=function: order.append(name) or broken())
    with pytest.raises(isamine.StageError):
        chip.build(model=Silent(), skip=["timing"])
    assert list(dict.fromkeys(order)) == stages


def test_each_stage_that_yields_nothing_says_why(unbuilt):
    unbuilt.target.write_text(unbuilt.target.read_text() + '[device]\ndriver = "none"\n')
    said = "\n".join(unbuilt.build(only=["q_other"], skip=["kernels"]).notices)
    assert "No instruction has semantics. For 1 of 1 the cause is: " in said
    assert "The timing model has no figures. Nothing was measured." in said
    assert "The backend has no patterns" in said


def test_a_backend_without_kernels_says_why(chip, monkeypatch):
    def lacking(*_):
        raise isamine.InputError("No template fits.")

    monkeypatch.setattr(library, "Autotuner", lacking)
    (notice,) = [notice for notice in chip.build(skip=["timing"]).notices if "kernels" in notice]
    assert notice.startswith("The backend has no kernels.") and notice.endswith("the cause is: No template fits.")


@pytest.mark.parametrize(("evidence", "standing"), [("silicon", "contradicted"), ("simulator", "disputed")])
def test_a_report_of_format_1_is_migrated(chip, evidence, standing):
    path = chip.out / report.PATH
    stored = json.loads(path.read_text().replace('"silicon"', f'"{evidence}"'))
    del stored["failures"]
    path.write_text(json.dumps(stored | {"format": 1}))
    read = report.read(chip.out)
    assert (read.format, read.failures) == (2, ())
    assert [(erratum.name, erratum.manual) for erratum in read.errata] == [("q_sub", standing)]


@pytest.mark.parametrize(("before", "after"), [("approve", "exclude"), ("exclude", "approve")])
@pytest.mark.parametrize("killed_at", [stored.MINED, isa.PATH])
def test_a_review_that_is_killed_while_it_renames_loses_no_semantics(chip, monkeypatch, before, after, killed_at):
    isamine.review(chip.out, "q_xor", before)
    whole, rename = stored.Stored(chip.out).mined, Path.replace

    def renamed(path, place):
        if place == chip.out / killed_at:
            raise KeyboardInterrupt
        return rename(path, place)

    monkeypatch.setattr(Path, "replace", renamed)
    with suppress(KeyboardInterrupt):
        isamine.review(chip.out, "q_xor", after)
    assert stored.Stored(chip.out).mined == whole


def test_a_review_does_not_delete_a_timing_model_that_it_cannot_read(chip):
    (chip.out / model.PATH).write_text("{")
    before = chip.contents()
    with pytest.raises(isamine.InputError, match=model.PATH.name):
        isamine.review(chip.out, "q_xor", "exclude")
    assert chip.contents() == before
    assert len(chip.build(only=["q_add"]).instructions) == 4


def test_what_a_model_proposed_outlives_a_damaged_instruction_set(chip, monkeypatch):
    earlier, derive, given = patterns.read(chip.out), derivation.derive, []
    (chip.out / isa.PATH).write_text("{")
    monkeypatch.setattr(derivation, "derive", lambda *args, **more: given.append(args[3]) or derive(*args, **more))
    chip.build()
    assert given == [earlier]


def test_a_kernel_that_is_kept_after_the_decisions_were_edited_follows_them(chip):
    isamine.kernel(chip.out, "transpose", "4x4xi32", name="first", keep=True)
    (chip.out / "review.toml").write_text('format = 1\n[instructions.q_xor]\ndecision = "exclude"\n')
    isamine.kernel(chip.out, "transpose", "4x4xi32", name="second", keep=True)
    assert [kernel.name for kernel in records.listing(chip.out).kernels] == ["first", "second"]
    assert "q_xor" not in [definition.name for definition in isa.read(chip.out).instructions]
