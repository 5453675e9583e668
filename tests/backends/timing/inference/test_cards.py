"""From a bundle to a measured model. A mock reads the real probes, and counts cycles by a table of its own."""

import json
import os
import re
import shutil
import subprocess
import zipfile
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from isamine.backends.timing import model, printing, stage
from isamine.backends.timing.inference import remote
from isamine.backends.timing.predictor import Predictor
from isamine.corpora import catalog
from isamine.corpora.target import load
from isamine.errors import InputError
from isamine.ingest.layout import Hints
from isamine.ingest.manual import ingest
from isamine.knowledge import files
from isamine.knowledge.documents import Source
from isamine.knowledge.entries import Entry, Findings, Part, Passage
from isamine.knowledge.machines import Facts
from isamine.knowledge.store import ManualStore
from isamine.platform import platform_of
from isamine.platforms.amd import probes
from isamine.platforms.amd.timing import WaveBench
from isamine.platforms.tenstorrent import monitor as words
from isamine.progress import silent
from isamine.synthesis.bundle_exchange import Exchange
from isamine.synthesis.definitions import instruction_set
from isamine.verify import devices, routes
from isamine.verify.assembly.assembler import assemble
from isamine.verify.assembly.words import Word
from isamine.verify.instructions import Probe
from isamine.verify.portable import Fault, Identity, runner

from probing import reach

HERE = Source(file="ours.md", line=1)
BLANK = model.TimingModel(target="", triple="", device="")


def entry(name, code, lines=""):
    parts = (Part(role="syntax", label="Syntax", text=lines, source=HERE),) if lines else ()
    return Entry(names=(name,), source=HERE, pseudocode=Passage(text=code, source=HERE), parts=parts)


MANUALS = {
    "nvidia": [
        entry("xor", "d = a ^ b;", "xor.b32 d, a, b;"),
        entry("add", "d = a + b;", "add{.rnd}.f32 d, a, b;\nadd.f64 d, a, b;\n.rnd = { .rn, .rz };"),
        entry("mul", "d = a * b;", "mul.f32 d, a, b;\nmul.f64 d, a, b;"),
        entry("popc", "d = a;", "popc.b32 d, a;"),
        entry("setp", "p = a == b;", "setp.eq.b32 p, a, b;"),
        entry("selp", "d = c ? a : b;", "selp.b32 d, a, b, c;"),
        entry("rem", "d = a % b;", "rem.wrap.u32 d, a, b;"),
    ],
    "r9700": [
        entry("V_ADD_F32", "D0.f32 = S0.f32 + S1.f32"),
        entry("V_FMAC_F32", "D0.f32 = fma(S0.f32, S1.f32, D0.f32)"),
        entry("V_ADD_F64", "D0.f64 = S0.f64 + S1.f64"),
        entry("V_MUL_F64", "D0.f64 = S0.f64 * S1.f64"),
        entry("S_XOR_B32", "D0.u32 = S0.u32 ^ S1.u32;\nSCC = D0.u32 != 0U"),
        entry("V_CMPX_EQ_U32", "EXEC.u64[laneId] = S0.u32 == S1.u32"),
    ],
}
WORDS = ("SFPMUL24", "SFPNOT", "SFPXOR")
COSTS = {
    r".*f64.*": (12, 8, "double"),
    r"xor.*|se[tl]p.*": (4, 2, "logic"),
    r"popc.*": (17, 4, "count"),
    r"s_.*": (2, 1, "scalar"),
    r"v_.*": (5, 1, "vector"),
    r"SFPMUL24": (2, 1, "vector"),
    r"SFPNOT": (3, 1, "vector"),
    r"SFP.*": (1, 1, "vector"),
    r".*": (4, 1, "float"),
}
"""Latency, the cycles for which it holds its unit, and that unit."""


def counted(lines, turns, fence=0, branch=0):
    """The cycles that a core which issues in order takes for so many turns of (mnemonic, writes, reads)."""
    now, ready = 100, {}
    for _ in range(turns):
        now += branch
        for mnemonic, writes, reads in lines:
            latency, busy, unit = next(costs for pattern, costs in COSTS.items() if re.fullmatch(pattern, mnemonic))
            now = max(now + 1, *(ready.get(each, 0) for each in (*reads, unit)))
            ready |= dict.fromkeys(writes, now + latency + fence) | {unit: now + busy}
    return now


def ptx_counts(image, rows):
    """Its compiler refuses `rem`, folds pairs of `xor` unless they are fenced, and takes 3 cycles for a fence."""
    if b"rem.wrap.u32" in image:
        raise Fault("cuModuleLoadData failed.")
    counts = []
    for body in re.findall(r"^body\d+:\n(.*?)^ +add\.u32 %turn", image.decode(), re.MULTILINE | re.DOTALL):
        found = [
            (name, re.findall(r"%\w+", rest)) for name, rest in re.findall(r" ([a-z]\w*\.\S+) (%(?!zero).*);", body)
        ]
        lines, fenced = [(name, registers[:1], registers[1:]) for name, registers in found], "brx" in body
        if not fenced and {name for name, *_ in lines} == {"xor.b32"} and len({w for _, (w,), _ in lines}) == 2:
            lines = lines[:2]
        counts.append(counted(lines, 18, 3 * fenced, 30) - counted(lines, 2, 3 * fenced, 30))
    return np.array([[*counts, 0, 0]] * rows, "<u4").tobytes()


class Waves:
    """Keeps each kernel as its source, and knows the line behind each word."""

    def __init__(self, patch, folder):
        self.lines = {}

        def spy(lines, compiler):
            found = assemble(lines, compiler)
            self.lines |= {assembled.code: line for line, assembled in found.items()}
            return found

        def build(sources, compiler, progress):
            paths = [folder / str(abs(hash(source))) for source in sources]
            return [path.write_text(source) and Probe(path) for path, source in zip(paths, sources, strict=True)]

        patch.setattr("isamine.platforms.amd.timing.assemble", spy)
        patch.setattr(probes, "build", build)

    def __call__(self, image, rows):
        counts = []
        for copies, listed in re.findall(r"\.rept (\d+)\\n \.long ([\w,]+)", image.decode()):
            code, lines = np.array([int(each, 0) for each in listed.split(",")], "<u4").tobytes(), []
            while code:
                size = next(size for size in (4, 8) if code[:size] in self.lines)
                mnemonic, *operands = re.findall(r"[\w]+(?:\[\d+)?", re.sub(r":\d+", "", self.lines[code[:size]]))
                operands, code = [each.replace("[", "") for each in operands], code[size:]
                lines.append((mnemonic, operands[:1], operands[0 if "fmac" in mnemonic else 1 :]))
            counts.append(counted(lines * int(copies), 16))
        return np.array([counts] * rows, "<u4").tobytes()


def answered(bundle, counts, evidence="silicon"):
    """Runs the bundle's own runner on the mock. Its first sample is cold, so no two runs of it agree."""

    class Mock:
        def __init__(self, settings, timeout, launcher):
            self.runs = 0

        def open(self):
            return Identity("a mock", "", evidence)

        def close(self):
            pass

        def run(self, image, call, rows):
            self.runs += 1
            samples = np.frombuffer(counts(image, call.rows), "<u4").reshape(call.rows, -1).copy()
            samples[0] += np.arange(samples.shape[1], dtype="<u4") * (500 + self.runs)
            return samples.tobytes()

    answers = bundle.with_suffix(f".{evidence}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(runner, "Worker", Mock)
        runner.run(bundle, answers)
    return answers


def requested(name, device, findings=None):
    findings = findings or Findings(entries=tuple(MANUALS[name]))
    wanted = {each.names[0]: each for each in findings.entries if name in MANUALS or each.names[0] in WORDS}
    request = routes.Request(wanted, findings, platform_of(load(name)), device, silent)
    return request, reach(request)


def staged(name, out, answers=(), bundle=None, record=None, findings=None):
    """The timing stage alone, with its export."""
    target = load(name)
    exchange = Exchange(platform_of(target), devices.connect(target), answers, bundle, record)
    request, instructions = requested(name, exchange.device, findings)
    mined = instruction_set(name, [], [], request.platform.facts(request, instructions) or Facts())
    files.write(out / model.PATH, stage.run(request, instructions, mined, exchange, None, 0).model_dump_json())
    (out / printing.MDL_PATH).write_text(printing.mdl(model.read(out), mined))
    exchange.finish([], 0, silent)
    return model.read(out)


def jobs(bundle):
    return json.loads(zipfile.ZipFile(bundle).read("manifest.json"))["jobs"]


@pytest.fixture(scope="module")
def nvidia(tmp_path_factory):
    out = tmp_path_factory.mktemp("nvidia")
    assert staged("nvidia", out, bundle=out / "first.bundle").basis == "documented"
    staged("nvidia", out, [answered(out / "first.bundle", ptx_counts)], out / "second.bundle", out / "record")
    return out


def test_a_cards_answers_give_its_latencies_and_throughputs(nvidia):
    found = model.read(nvidia)
    assert (found.basis, found.verdict) == ("measured", "accepted")
    assert found.cost("add@add.f32") == (4, 1)
    assert found.cost("mul@mul.f64") == (12, 8)
    assert found.cost("popc@popc.b32") == (17, 4)
    assert found.cost("setp@setp.eq.b32") == (4, None)


def test_a_chain_that_the_compiler_folds_is_timed_by_its_fenced_twin(nvidia):
    assert model.read(nvidia).cost("xor@xor.b32") == (4, 2)


def test_mixes_show_which_forms_share_a_unit(nvidia):
    def cycles(*lines):
        return Predictor(nvidia).predict([("loop", "\n".join(lines))])[0].cycles

    assert cycles("add.f64 %d1, %d0, %d0;", "mul.f64 %d2, %d0, %d0;") == 16
    assert cycles("add.f64 %d1, %d0, %d0;", "popc.b32 %r1, %r0;") == 8
    assert cycles("top:", "mul.f32 %f1, %f1, %f0; // scale", "add.f32 %f1, %f1, 0f3F800000;") == 8


def test_a_form_that_the_driver_refuses_costs_no_other_its_figures(nvidia):
    assert model.read(nvidia).omitted == {"rem@rem.wrap.u32": "cuModuleLoadData failed"}
    with pytest.raises(InputError, match=r"rem\.wrap\.u32 .*cuModuleLoadData failed"):
        Predictor(nvidia).predict([("loop", "rem.wrap.u32 %r1, %r1, %r0;")])


def test_one_trip_is_enough_and_its_record_gives_the_same_model(nvidia, tmp_path):
    assert jobs(nvidia / "second.bundle") == []
    assert staged("nvidia", tmp_path, [nvidia / "record"]) == model.read(nvidia)


@pytest.mark.parametrize("evidence", ["simulator", "none"])
def test_only_the_time_of_silicon_is_a_measurement(nvidia, tmp_path, evidence):
    found = staged("nvidia", tmp_path, [answered(nvidia / "first.bundle", ptx_counts, evidence)])
    assert (found.basis, found.forms) == ("documented", {})


def test_counts_that_never_repeat_are_inconclusive(nvidia, tmp_path):
    def noisy(image, rows):
        counts = np.frombuffer(ptx_counts(image, rows), "<u4").reshape(rows, -1)
        return (counts * (1 + np.arange(rows)[:, None] / 10)).astype("<u4").tobytes()

    bundle = Path(shutil.copy(nvidia / "first.bundle", tmp_path))
    found = staged("nvidia", tmp_path, [answered(bundle, noisy)])
    assert found.verdict == "inconclusive"
    assert {row.verdict for row in found.comparisons} == {"inconclusive"}


def test_ptxas_takes_the_timing_probes(nvidia, tmp_path):
    if not (ptxas := os.environ.get("PTXAS")):
        pytest.skip("needs PTXAS to name NVIDIA's assembler")
    for job in jobs(nvidia / "first.bundle")[::12]:
        text = zipfile.ZipFile(nvidia / "first.bundle").read(f"images/{job['image']}")
        (tmp_path / "probe.ptx").write_bytes(text.replace(b".wrap", b""))
        subprocess.run([ptxas, "-arch=sm_90", "probe.ptx"], cwd=tmp_path, check=True)


def test_a_wave_is_found_to_issue_in_order(tmp_path, monkeypatch):
    waves = Waves(monkeypatch, tmp_path)
    staged("r9700", tmp_path, bundle=tmp_path / "bundle")
    found = staged("r9700", tmp_path, [answered(tmp_path / "bundle", waves)])
    assert (found.verdict, found.in_order) == ("accepted", True)
    assert [found.cost(each) for each in ("V_FMAC_F32", "V_MUL_F64", "S_XOR_B32")] == [(5, 1), (12, 8), (2, 1)]
    assert "EXEC" in found.omitted["V_CMPX_EQ_U32"]
    assert "def(E13, $out0)" in (tmp_path / printing.MDL_PATH).read_text()
    # The second sum waits 12 cycles for half of the product, and the next product cannot pass it.
    loop = "v_mul_f64 v[2:3], v[0:1], v[0:1]\nv_add_f32_e32 v4, |v3|, v0 ; late\ns_cbranch_scc1 .top"
    (predicted,) = Predictor(tmp_path).predict([("loop", loop)])
    assert (predicted.cycles, predicted.bottleneck.split()[:3]) == (14, ["stalls", "after", "v_mul_f64"])


def test_timing_kernels_run_on_amds_emulator(monkeypatch):
    if not Path(os.environ.get("TINYGRAD", "unset"), "test", "mockgpu", "amd", "emu.py").exists():
        pytest.skip("needs TINYGRAD to name a checkout of tinygrad")
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[3] / "platforms" / "gpu" / "stand_in"))
    device = replace(devices.connect(load("r9700")), timeout=601)
    bench = WaveBench(*requested("r9700", device))
    (timer,) = bench.timers([remote.timers(BLANK, bench, 0)[0][0][:1]])
    # The emulator has no clock. The launcher's poison would show if a lane had not stored its count.
    assert not device.run(timer.instruction, timer.rows).any()


@pytest.fixture(scope="module")
def blackhole(tmp_path_factory):
    """A folder with a bundle, and what Tenstorrent's pages hold."""
    found = [catalog.find("blackhole")]
    if not all(found):
        pytest.skip("needs the manual blackhole in ISAMINE_MANUALS")
    out = tmp_path_factory.mktemp("blackhole")
    ingest(found, out, silent, Hints(**load("blackhole").manual.hints))
    with ManualStore.open(out) as store:
        parts = {"entries": store.entries(), "chapters": store.chapters(), "timings": store.timings()}
    staged("blackhole", out, bundle=out / "bundle", findings=Findings(**parts))
    return out, Findings(**parts)


def test_a_card_judges_the_latencies_of_blackholes_pages(blackhole):
    out, findings = blackhole
    layouts = {each.names[0]: Word.of(each.encodings[0]) for each in findings.entries if each.names[0] in WORDS}

    def line(word):
        name, fields = next((name, found) for name, each in layouts.items() if (found := each.decode(int(word))))
        return name, [fields["VD"]], [fields[each] for each in ("VA", "VB", "VC") if fields.get(each)]

    def monitor(steps, rows):
        for routine, number, count, at in steps:
            if routine == max(step[0] for step in steps):
                rows[:, at] = rows[0, number] * counted([line(word) for word in rows[0, at + 1 :][:count]], 1)
        return rows

    answers = answered(out / "bundle", lambda image, rows: words.run(words.load(image), monitor, bytes(rows), rows))
    rows = staged("blackhole", out, [answers], findings=findings).comparisons
    verdicts = {(row.name, row.documented.latency, row.measured.latency, row.verdict) for row in rows}
    assert verdicts == {("SFPMUL24", 2, 2, "accepted"), ("SFPNOT", 1, 3, "rejected"), ("SFPXOR", 1, 1, "accepted")}
    assert Predictor(out).predict([("loop", "SFPNOT VC=1, VD=2\nSFPXOR VC=2, VD=0x1")])[0].cycles == 4


def test_blackholes_timing_probes_run_on_ttsim_whose_time_is_not_used(blackhole):
    if not os.environ.get("TT_METAL_SIMULATOR") or not find_spec("tt_umd"):
        pytest.skip("needs tt-umd, and ttsim's library in TT_METAL_SIMULATOR")
    out, findings = blackhole
    runner.run(out / "bundle", out / "answers")
    assert sum(not job["fault"] for job in jobs(out / "answers")) >= len(WORDS)
    assert staged("blackhole", out, [out / "answers"], findings=findings).basis == "documented"
