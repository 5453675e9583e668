"""Manuals of our own writing in the notations of AMD and NVIDIA, and the stand-in for HIP's runtime."""

import os
from dataclasses import replace
from pathlib import Path

import pytest

from isamine.corpora.target import load
from isamine.ir.evaluate import evaluate
from isamine.knowledge.documents import Source
from isamine.knowledge.entries import Entry, Findings, Part, Passage
from isamine.platform import platform_of
from isamine.progress import silent
from isamine.verify import devices, routes

SOURCE = Source(file="ours.md", line=1)


@pytest.fixture(scope="session")
def entry():
    def make(name, code=None, syntax="", **fields):
        parts = (Part(role="syntax", label="Syntax", text=syntax, source=SOURCE),) if syntax else ()
        pseudocode = code and Passage(text=code, source=SOURCE)
        return Entry(names=(name,), source=SOURCE, pseudocode=pseudocode, parts=parts, **fields)

    return make


@pytest.fixture(scope="session")
def asking():
    """The request for some entries. With `probes`, the route goes on as if a card were there."""

    def make(target, entries, probes=False):
        chosen = load(target)
        device = devices.connect(chosen)
        device = replace(device, absence=None if probes else "No card.", timeout=600)
        wanted = {each.names[0]: each for each in entries}
        return routes.Request(wanted, Findings(entries=tuple(entries)), platform_of(chosen), device, silent)

    return make


@pytest.fixture
def draft():
    def semantics(instruction, answers=None):
        program = instruction.understand(instruction.entry.pseudocode.text)
        return program.run(instruction.signature, answers).semantics

    return semantics


@pytest.fixture
def results(draft):
    def run(instruction, *operands):
        signature = instruction.signature
        return signature.writes.unpack(evaluate(draft(instruction), signature.reads.pack([operands]))[0])

    return run


@pytest.fixture
def stand_in(monkeypatch):
    """The launcher's process imports it in the place of hip-python."""
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).with_name("stand_in")))


@pytest.fixture
def emulator(stand_in):
    if not Path(os.environ.get("TINYGRAD", "unset"), "test", "mockgpu", "amd", "emu.py").exists():
        pytest.skip("needs TINYGRAD to name a checkout of tinygrad, whose emulator is not in its wheel")
