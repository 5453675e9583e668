"""A target with no device lists its whole manual, and marks every claim of its backend as untested."""

import json
import os
from pathlib import Path

import pytest

import isamine
from isamine import agent
from isamine.corpora import target
from isamine.synthesis import questions


def present(name):
    folders = os.environ.get("ISAMINE_MANUALS", "").split(":")
    if not any(Path(folder, name).is_dir() for folder in folders if folder):
        pytest.skip(f"needs the manual {name} in ISAMINE_MANUALS")


@pytest.mark.parametrize("name", ["riscv-v", "neon", "hexagon", "xe", "gaudi", "sx-aurora"])
def test_a_target_costs_at_most_sixty_lines_with_either_prompt(name):
    assert target.load(name).human_lines + max(map(questions.human_lines, (False, True))) <= 60


@pytest.mark.parametrize(
    ("name", "instruction", "term"),
    [
        ("xe", "ADD", "dst.i32[i] = src0.i32[i] + src1.i32[i]"),
        ("sx-aurora", "_vel_vaddul_vvvmvl", "result.u64[i] = vy.u64[i] + vz.u64[i] if vm.u1[i] else pt.u64[i]"),
    ],
)
def test_a_formula_becomes_a_marked_draft(name, instruction, term, tmp_path):
    present(target.load(name).manual.catalog[0])
    (record,) = isamine.build(name, tmp_path, only=[instruction], skip=agent.STAGES).instructions
    (definition,) = json.loads((tmp_path / "backend" / "isa.json").read_text())["instructions"]
    assert (record.verdict, record.evidence) == (definition["verdict"], definition["evidence"]) == ("untested", "none")
    assert definition["term"] == term
