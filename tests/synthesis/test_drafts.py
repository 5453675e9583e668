"""A target with no device lists its whole manual, and marks every claim of its backend as untested."""

import json
import os
import re
from pathlib import Path

import pytest

import isamine
from isamine.builds.recipe import SKIPPABLE
from isamine.corpora import target
from isamine.synthesis import idioms

TUTORIAL = Path(__file__).parents[2] / "docs" / "tutorial" / "msa.toml"


def present(name):
    folders = os.environ.get("ISAMINE_MANUALS", "").split(":")
    if not any(Path(folder, name).is_dir() for folder in folders if folder):
        pytest.skip(f"needs the manual {name} in ISAMINE_MANUALS")


@pytest.mark.parametrize("name", ["riscv-v", "neon", "hexagon", "xe", "gaudi", "sx-aurora", TUTORIAL])
def test_a_target_costs_at_most_120_lines_with_its_idioms(name):
    chosen = target.load(name)
    assert target.human_lines(chosen.human_tokens + idioms.human_tokens(chosen.name)) <= 120


def test_idioms_count_for_the_target_that_they_were_written_for():
    assert [bool(idioms.human_tokens(name)) for name in ("hexagon", "msa", "another")] == [True, True, False]


def test_every_instruction_is_listed_and_every_draft_is_marked(tmp_path):
    present("intel-visa")
    records = isamine.build("xe", tmp_path, skip=SKIPPABLE).instructions
    drafts = [each.name for each in records if each.term or any(form.term for form in each.forms)]
    assert len(records) == 127
    assert drafts and {each.evidence for each in records} == {"none"}
    for file in ("dialect.mlir", "target.td"):
        text = (tmp_path / "backend" / file).read_text()
        assert all(re.search(rf"// {name}\b.*untested", text) for name in drafts)


LANES = """# Lanes

## {name}

### Syntax

    {syntax} (<exec_size>) <dst> <src0>

### Operation

```
for (i = 0; i < exec_size; i += {step}) {{
    dst[i] = -src0[i];
}}
```
"""


@pytest.mark.parametrize(
    ("name", "syntax", "step", "remarks"),
    [
        ("LANE_NEG", "LANE_NEG", 1, ()),
        ("NEG", "(<P>) NEG", 1, ()),
        ("NEG", "NEG", 2, ("The pseudocode gives only 128 of the 256 bits of dst.",)),
    ],
)
def test_a_draft_needs_no_plain_syntax_line_and_says_what_its_text_leaves_out(name, syntax, step, remarks, tmp_path):
    (manual := tmp_path / "lanes.md").write_text(LANES.format(name=name, syntax=syntax, step=step))
    (record,) = isamine.build("xe", tmp_path / "out", manuals=[manual], skip=SKIPPABLE).instructions
    assert record.term.startswith("dst.i32[i] = -src0.i32[")
    assert record.remarks == remarks


@pytest.mark.parametrize(
    ("name", "instruction", "term"),
    [
        ("xe", "ADD", "dst.i32[i] = src0.i32[i] + src1.i32[i]"),
        ("sx-aurora", "_vel_vaddul_vvvmvl", "result.u64[i] = vy.u64[i] + vz.u64[i] if vm.u1[i] else pt.u64[i]"),
    ],
)
def test_a_formula_becomes_a_marked_draft(name, instruction, term, tmp_path):
    present(target.load(name).manual.catalog[0])
    (record,) = isamine.build(name, tmp_path, only=[instruction], skip=SKIPPABLE).instructions
    (definition,) = json.loads((tmp_path / "backend" / "isa.json").read_text())["instructions"]
    assert (record.verdict, record.evidence) == (definition["verdict"], definition["evidence"]) == ("untested", "none")
    assert definition["term"] == term
