"""Nothing that goes into a built folder loses the work that is there."""

import shutil
from pathlib import Path

import pytest

import isamine
from isamine.backends.isel import patterns
from isamine.backends.kernels import library, records
from isamine.backends.timing import model
from isamine.builds import recipe, report
from isamine.builds.stored import cited_entries
from isamine.corpora.target import count_tokens, human_lines
from isamine.knowledge import isa

STORED = Path(__file__).parents[1] / "reports" / "format1"
OTHER = "/// Does nothing.\n///\n/// \\param a\n///    A number.\n/// \\returns It.\nint z_same(int a);\n"


def timed(chip):
    """Gives the build a measured model, as if its timing stage had run."""
    built = report.read(chip.out)
    forms = {name: model.TimedForm(member_of=0) for name in ("q_add", "q_sub", "q_xor")}
    costs = (model.SchedClass(latency=2, throughput=1, uses={}),)
    common = {"target": "chip", "triple": "x86_64-linux", "device": built.device, "basis": "measured"}
    made = model.TimingModel(**common, classes=costs, forms=forms, names={name: (name,) for name in forms})
    (chip.out / model.PATH).write_text(made.model_dump_json())
    return made


def test_only_keeps_all_else_even_with_an_empty_cache(chip, monkeypatch, tmp_path):
    timing = timed(chip)
    assert chip.build().instructions and model.read(chip.out) == timing  # --skip timing keeps it too.
    isamine.kernel(chip.out, "transpose", "4x4xi32", name="mine", keep=True)
    isamine.review(chip.out, "q_xor", "exclude")
    found = isamine.audit(chip.out, mutants=5)
    before, mined, selected = report.read(chip.out), isa.read(chip.out), patterns.read(chip.out)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "empty"))
    after = chip.build(only=["q_add"], skip=["kernels"])
    assert (after.instructions, after.reviews, after.audit) == (before.instructions, before.reviews, found)
    assert (isa.read(chip.out), patterns.read(chip.out).patterns) == (mined, selected.patterns)
    assert [kernel.verdict for kernel in records.listing(chip.out).kernels] == ["accepted"]
    assert recipe.read(chip.out).only == () and any("Kept from earlier builds: 3." in each for each in after.notices)
    isamine.review(chip.out, "q_xor", None)
    assert model.read(chip.out) == timing and isamine.evaluate(chip.out, "q_xor", 5, 3) == 6


def test_only_adds_to_a_partial_build_in_the_manuals_order(chip):
    whole = report.read(chip.out).instructions
    shutil.rmtree(chip.out)
    chip.build(only=["q_xor"])
    assert chip.build(only=["q_add"]).instructions == (whole[0], whole[2])
    assert recipe.read(chip.out).only == ("q_xor", "q_add")


def test_only_updates_a_folder_of_the_first_release(avx2, tmp_path, monkeypatch):
    out = shutil.copytree(STORED, tmp_path / "out")
    before = report.read(out)
    monkeypatch.setattr("isamine.verify.devices.host.model", lambda: before.device)
    manuals = [STORED.with_name("quill.h")]
    after = isamine.build("x86", out, manuals=manuals, only=["_mm_add_epi16"], skip=["timing", "kernels"])
    assert after.instructions[1:] == before.instructions[1:] and after.reviews == before.reviews
    isamine.review(out, "_mm_imagined_si128", None)
    assert isamine.evaluate(out, "_mm_imagined_si128", -1) == 0


def test_kept_records_follow_their_entries_and_a_changed_entry_is_verified_again(chip):
    before = report.read(chip.out).by_key["q_sub"]
    chip.manual.write_text("\n\n" + chip.manual.read_text().replace(" XOR ", " OR "))
    after = chip.build(only=["q_add"])
    moved = after.by_key["q_sub"]
    assert (moved.source.line, moved.edits[0].source.line) == (before.source.line + 2, before.edits[0].source.line + 2)
    assert after.by_key["q_xor"].manual == "contradicted"
    assert len(cited_entries(chip.out, after)) == 4


def test_records_of_another_manual_target_or_device_are_not_mixed_in(chip):
    before, text = chip.contents(), chip.target.read_text()
    (other := chip.folder / "other.h").write_text(OTHER)
    with pytest.raises(isamine.InputError, match="lacks q_add"):
        chip.build(only=["z_same"], manuals=[other])
    with pytest.raises(isamine.InputError, match="holds a build of chip"):
        isamine.build("x86", chip.out, only=["_mm_add_epi8"])
    chip.target.write_text(text + '[device]\ndriver = "runner"\ncommand = ["env"]\nevidence = "simulator"\n')
    with pytest.raises(isamine.InputError, match="cannot be mixed"):
        chip.build(only=["q_add"])
    chip.target.write_text(text + '[device]\ndriver = "none"\n')
    with pytest.raises(isamine.InputError, match="no device would lose"):
        chip.build()
    assert chip.contents() == before


@pytest.mark.parametrize("moment", ["isamine.platforms.cpu.Intrinsics.reach", "isamine.reports.page.render"])
def test_an_interrupted_build_leaves_the_earlier_one_whole(chip, monkeypatch, moment):
    before = chip.contents()

    def interrupt(*_, **__):
        # This is also what a kill leaves.
        assert {name: data for name, data in chip.contents().items() if not name.startswith(".next/")} == before
        raise KeyboardInterrupt

    (other := chip.folder / "other.h").write_text(OTHER)
    monkeypatch.setattr(moment, interrupt)
    with pytest.raises(KeyboardInterrupt):
        chip.build(manuals=[other])
    assert chip.contents() == before


def test_ingest_may_add_to_a_builds_manuals_but_takes_none_away(chip):
    before = chip.contents()
    (other := chip.folder / "other.h").write_text(OTHER)
    with pytest.raises(isamine.InputError, match="4 of its records cite"):
        isamine.ingest_manuals([other], chip.out)
    assert chip.contents() == before
    (chip.out / "review.toml").write_text("<<<<<<< a conflict, which is no concern of ingest")
    isamine.ingest_manuals([chip.manual, other], chip.out)
    assert isamine.show(chip.out, "q_add").entries and isamine.show(chip.out, "z_same").entries


def test_a_proposal_adds_its_term_and_needs_no_manual(chip):
    timing, before = timed(chip), chip.build()
    chip.manual.unlink()
    assert isamine.propose(chip.out, "q_other", chip.term).verdict == "accepted"
    after = report.read(chip.out)
    assert (after.instructions[:3], after.human_lines) == (
        before.instructions[:3],
        before.human_lines + human_lines(count_tokens(chip.term)),
    )
    assert isamine.evaluate(chip.out, "q_other", 2, 1) == 7 and model.read(chip.out) == timing


def test_timing_runs_again_for_all_only_when_an_instruction_gains_semantics(chip, monkeypatch):
    shutil.rmtree(chip.out)
    chip.build(only=["q_add", "q_sub"])
    draft, seen = timed(chip).model_copy(update={"basis": "documented"}), []
    (chip.out / model.PATH).write_text(draft.model_dump_json())

    def run(request, instructions, mined, *_):
        seen.append((list(request.entries), [definition.key for definition in mined.instructions]))
        raise IndexError

    monkeypatch.setattr("isamine.backends.timing.stage.run", run)
    chip.build(only=["q_add"], skip=["kernels"])
    with pytest.raises(isamine.StageError, match="timing") as raised:
        chip.build(only=["q_xor"], skip=["kernels"])
    assert seen == [(["q_add", "q_sub", "q_xor"],) * 2] and model.read(chip.out) == draft
    assert any("earlier build's" in notice for notice in raised.value.report.notices)


def test_an_exclusion_remakes_only_the_kernels_that_depend_on_the_instruction(chip, monkeypatch):
    for name, formula in {"sum": "i32(a + b)", "flipped": "a ^ b"}.items():
        isamine.kernel(chip.out, "elementwise", "64xi32", "64xi32", formula=formula, name=name, keep=True)
    before, made, make = chip.contents(), [], library.TemplateKernel
    monkeypatch.setattr(library, "TemplateKernel", lambda tuner: made.append(tuner.name) or make(tuner))

    isamine.review(chip.out, ["q_xor"], "exclude")
    assert made == ["flipped"]
    assert chip.contents()["backend/kernels/sum.so"] == before["backend/kernels/sum.so"]
    assert "backend/kernels/flipped.so" not in chip.contents()

    isamine.review(chip.out, ["q_xor"], None)
    assert made == ["flipped", "flipped"]
    assert chip.contents()["backend/kernels/flipped.so"] == before["backend/kernels/flipped.so"]
