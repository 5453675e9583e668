"""Tenstorrent's pages, against ttsim or against its recorded answers."""

import ctypes
import json
import platform
import random
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import isamine
from isamine.corpora.target import load
from isamine.knowledge import isa
from isamine.platforms.tenstorrent import launcher, monitor, route
from isamine.synthesis.strategy import Effort
from isamine.verify import devices, toolchain
from isamine.verify.assembly.words import Word

RECORD = Path(__file__).parents[4] / "evidence" / "blackhole.answers"
UNIT = Path("BlackholeA0", "TensixTile", "TensixCoprocessor")


def build(out, manuals, only, **options):
    report = isamine.build("blackhole", out, manuals=manuals, only=only, skip=["timing", "kernels"], **options)
    return report, {each.name: each for each in report.instructions}


def test_the_target_file_has_no_packed_line():
    target = load("blackhole")
    assert max(map(len, target.text.splitlines())) <= 120


@pytest.fixture(scope="module")
def draft(pages, tmp_path_factory):
    out, manuals = tmp_path_factory.mktemp("draft"), pages()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(launcher.SIMULATOR, str(out / "none.so"))
        build(out, manuals, ["SFPMUL", "SFPMUL24", "SFPLOAD", "SFPAND", "SFPOR", "SFPLZ", "SFPEXMAN", "GMPOOL"])
    return out, manuals


def test_the_product_is_bit_for_bit_the_manuals_own_model(draft, tmp_path):
    out, (_, fma) = draft
    library = tmp_path / "fma.so"
    compiler = toolchain.Compiler(f"{platform.machine()}-linux", ["-fPIC"])
    assert not compiler.run((fma / "fma.c").read_text(), "-c", "-o", tmp_path / "fma.o").failure
    assert not toolchain.zig("ld.lld", "-shared", "-o", library, tmp_path / "fma.o").returncode
    model = ctypes.CDLL(str(library)).fma_model_bh
    a, b = np.random.default_rng(0).integers(1 << 32, size=(2, 64, 32), dtype=np.uint32)
    calls = [[*(int.from_bytes(each.tobytes(), "little") for each in pair), 0, -1] for pair in zip(a, b, strict=True)]
    results = isamine.Interpreter(out).run("SFPMUL@Mod1=0", calls)
    ours = np.frombuffer(b"".join(each["VD"].to_bytes(128, "little") for each in results), "<i4")
    assert ours.tolist() == [model(int(x), int(y), 0) for x, y in zip(a.flat, b.flat, strict=True)]


def test_documented_hazards_and_latencies_are_in_the_backend(draft):
    mined = isa.read(draft[0])
    missed = {each.before[0] for each in mined.hazards if "SFPMUL" in each.after and each.before and each.cycles == 1}
    assert missed == {"SFPAND", "SFPOR", "SFPIADD", "SFPSHFT", "SFPCONFIG", "SFPSWAP", "SFPSHFT2"}
    assert [each.cycles for each in mined.hazards if each.before == ("SFPLOAD",)] == [3]
    assert {each.cycles for each in mined.latencies if each.name == "SFPMUL"} == {2}


def test_a_diagram_with_anothers_opcode_is_remarked_on(draft):
    results = json.loads((draft[0] / "report.json").read_text())["instructions"]
    assert "ELWSUB" in next(each for each in results if each["name"] == "GMPOOL")["remarks"][0]


def test_recorded_answers_replay_and_say_so(pages, tmp_path, monkeypatch):
    monkeypatch.delenv(launcher.SIMULATOR, raising=False)
    only = ["SFPABS", "SFPIADD", "SFPSWAP", "SFPPUSHC", "SFPSHFT2", "SFPMUL24"]
    report, results = build(tmp_path, pages(), only, answers=[RECORD])
    assert report.totals == {"accepted on simulator": len(only)}
    assert report.device.startswith("ttsim") and report.device.endswith("recorded")
    refused = next(form for form in results["SFPABS"].forms if form.form == "Mod1=2")
    assert refused.verdict == "inconclusive" and "reserved bit" in refused.reason


def test_a_bundle_runs_beside_the_simulator(ttsim, pages, tmp_path):
    manuals, bundle, answers = pages(), tmp_path / "probes.zip", tmp_path / "answers.zip"
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv(launcher.SIMULATOR)
        assert build(tmp_path / "out", manuals, ["SFPXOR"], bundle=bundle)[0].totals == {"untested": 1}
    subprocess.run([sys.executable, bundle, answers], check=True, cwd=tmp_path)
    assert build(tmp_path / "out", manuals, ["SFPXOR"], answers=[answers])[0].totals == {"accepted on simulator": 1}


def edit(page, old, new):
    text = page.read_text()
    assert old in text
    page.write_text(text.replace(old, new, 1))


def redraw(folder, diagram, encoding, places):
    fields = [(f.name or f"{f.value:#x}", *places.get(f.name, (f.high, f.low))) for f in encoding.fields]
    (folder / encoding.source.file).write_text(diagram(fields))


def test_the_two_historical_errors_are_found(ttsim, pages, draft, diagram, tmp_path):
    manuals = pages()
    edit(manuals[0] / UNIT / "SFPABS.md", "x > 0xff800000u", "x >= 0xff800000u")
    redraw(manuals[0], diagram, isa.read(draft[0]).encodings["SFPLOAD"][0], {"AddrMod": (15, 14)})
    edit(manuals[0] / UNIT / "SFPLOAD.md", "/* u3 */ AddrMod", "/* u2 */ AddrMod")
    # Two of the load's modes show it as well as all sixteen.
    target = tmp_path / "blackhole.toml"
    fewer = "[probe.instructions]\nSFPLOAD = { choices = { Mod0 = [4, 6], Imm10 = [20] } }"
    target.write_text(load("blackhole").text.replace("[probe.instructions]", fewer))

    report = isamine.build(target, tmp_path / "out", manuals=manuals, only=["SFPABS", "SFPLOAD"], skip=["timing"])

    absolute, loading = report.errata
    assert (absolute.verdict, loading.verdict) == ("accepted", "accepted")
    lanes = int(absolute.counterexample.inputs["VC"], 16).to_bytes(128, "little")
    assert set(np.frombuffer(lanes, "<u4").tolist()) == {0, 0xFF800000}
    assert [each.new for each in loading.edits] == ["AddrMod at bits 14:13"]


def planted(rng, text):
    """A mask or a shift that is off, or another bitwise operator, in a line that every form runs."""
    sites = list(re.finditer(r"(?<=& )0x7fffff\b|(?<=\(c >> )23|(?<=u32 )[&|^](?= LReg)|(?<== )~", text))
    site = rng.choice(sites)
    others = {"&": "|^", "|": "&^", "^": "&|", "~": "-"}.get(site[0])
    return text[: site.start()] + (rng.choice(others) if others else str(int(site[0], 0) - 1)) + text[site.end() :]


def test_seeded_plants_in_models_and_diagrams_are_found(ttsim, pages, draft, diagram, tmp_path):
    rng, manuals = random.Random(0), pages()
    models = rng.sample(["SFPOR", "SFPXOR", "SFPNOT", "SFPSETMAN", "SFPSETSGN"], 3)
    for page in (manuals[0] / UNIT / f"{name}.md" for name in models):
        page.write_text(planted(rng, page.read_text()))
    right = {name: isa.read(draft[0]).encodings[name][0] for name in rng.sample(["SFPAND", "SFPLZ", "SFPEXMAN"], 2)}
    for encoding in right.values():
        slots = Word.of(encoding).slots
        exchanged = {"VC": (7, 4), "VD": (11, 8)}
        redraw(manuals[0], diagram, encoding, exchanged if "VB" in slots or rng.random() < 0.5 else {"VC": (12, 9)})

    _, results = build(tmp_path, manuals, [*models, *right, "SFPNOP"], effort=Effort(without=["search", "analogy"]))

    assert {name for name, each in results.items() if each.manual == "disputed"} == {*models, *right}
    assert all(results[name].counterexample and results[name].origin != "manual" for name in models)
    for name, encoding in right.items():
        assert Word.of(isa.read(tmp_path).encodings[name][0]).slots == Word.of(encoding).slots


def test_every_way_to_set_state_agrees_with_every_way_to_read_it(ttsim, pages, tmp_path, monkeypatch):
    seen, reach = [], route.reach
    monkeypatch.setattr(route, "reach", lambda request: seen.extend(reach(request)) or seen)
    build(tmp_path, pages(), ["SFPNOP"])
    image = monitor.load(seen[0].probe.image.read_bytes())
    assert [len(plans) for _, plans in image.checks] == [5, 5]
    each = [(complaint, [plan]) for complaint, plans in image.checks for plan in plans]
    strict = tmp_path / "strict.json"
    strict.write_text(json.dumps(image._replace(checks=each)))
    instruction = replace(seen[0], probe=replace(seen[0].probe, image=strict))
    rows = np.full((1, instruction.signature.reads.size), 0x5A, np.uint8)
    assert (devices.connect(load("blackhole")).run(instruction, rows) == rows).all()
