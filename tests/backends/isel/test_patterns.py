"""Patterns come from terms, and stand on proofs and on the device."""

import json
import random
from dataclasses import replace

import pytest

from isamine.backends.codegen.driver import compile_kernel
from isamine.backends.isel import expansions, patterns, proofs, proposals
from isamine.backends.isel.legalization import LegalizationRule
from isamine.backends.isel.selection import Options, Selector
from isamine.backends.timing import model
from isamine.corpora.target import load
from isamine.errors import InputError
from isamine.ir import graph
from isamine.ir.expr import postorder
from isamine.knowledge import files, isa
from isamine.synthesis.llm_proposer import Llm

from folders import derive, notices, write_exports

WHOLE = "__m256i", ["__m256i"] * 2


def found(folder):
    return {each.operation: each for each in patterns.read(folder).patterns}


def test_instructions_and_sequences_cover_arith_and_all_ran(host):
    known = patterns.read(host)
    assert {each.type: each.missing for each in known.coverage} == dict.fromkeys(
        ("i8", "i16", "i32", "i64", "f32", "f64"), ()
    )
    assert not known.failed and all(each.ran for each in known.patterns)
    assert found(host)["average_u(i8, i8) -> i8"].instructions == ("_mm256_avg_epu8",)
    assert set(found(host)["ult(i8, i8) -> i8"].instructions) == {"_mm256_cmpgt_epi8", "_mm256_xor_si256"}
    assert found(host)["fole(f32, f32) -> i32"].slots[2].value == 2


def test_a_term_that_differs_on_one_input_or_in_one_lane_gives_no_pattern_there(avx2, backend, define):
    rare = define("_mm256_add_epi32", *WHOLE, "r.u32[i] = a.u32[i] + b.u32[i] + (a.u32[i] == 0x12345679)")
    half = define("_mm256_sub_epi32", *WHOLE, "r.u32[i] = a.u32[i] - b.u32[i] if i != 5 else 0")
    derived = found(backend("x86", [rare, half]))
    assert "addi(i32, i32) -> i32" not in derived
    assert derived["subi(i32, i32) -> i32"].lanes == 4


def test_a_pattern_that_the_device_or_the_toolchain_refutes_is_dropped_and_reported(avx2, backend, define):
    term = "r.u32[i] = a.u32[i] + b.u32[i]"
    names = "_mm256_sub_epi32", "_mm256_add_epi32", "no_such_intrinsic"
    known = patterns.read(backend("x86", [define(name, *WHOLE, term) for name in names]))
    assert {name for each in known.patterns for name in each.instructions} == {"_mm256_add_epi32"}
    assert sorted(each.split(": ")[1][:10] for each in known.failed) == ["the device", "the toolch"]


def test_untested_semantics_are_not_run_and_only_fill_gaps(avx2, backend, define):
    term = "r.u32[i] = a.u32[i] + b.u32[i]"
    absent = define("no_such_intrinsic", *WHOLE, term, verdict="untested")
    folder = backend("x86", [absent, define("_mm_add_epi32", "__m128i", ["__m128i"] * 2, term)])
    known = patterns.read(folder)
    assert not known.failed and [each.ran for each in known.patterns if each.lanes] == [False, True]
    text = "func.func @f(%a: i32) -> i32 { %r = arith.addi %a, %a : i32\n return %r : i32 }"
    assert compile_kernel(folder, text, allow=["untested"])(4) == 8


def test_a_departure_from_ieee_is_stated_and_used_only_on_request(avx2, backend, define):
    flushing = define("_mm256_add_ps", "__m256", ["__m256"] * 2, "r.f32[i] = flush(a.f32[i] + b.f32[i])")
    folder = backend("x86", [flushing])
    text = "func.func @f(%a: f32) -> f32 { %r = arith.addf %a, %a : f32\n return %r : f32 }"
    with pytest.raises(InputError, match=r"--allow departures.*subnormal"):
        compile_kernel(folder, text)
    assert compile_kernel(folder, text, allow=["departures"])(1.5) == 3


def test_each_identity_has_been_judged_and_a_sample_stands_again():
    record = json.loads(expansions.PROVED.read_text())
    every = [each for each in expansions.usable() if each.kind != "contracted"]
    judged = {
        proof: [e for e in every if e.name in record[proof].get(expansions.digest(e), ())]
        for proof in ("proved", "tested")
    }
    assert len(judged["proved"]) + len(judged["tested"]) == len(every)
    assert all(proofs.judge(each, 0) for each in random.Random(0).sample(judged["tested"], 25))
    assert {proofs.judge(each, 10**8) for each in random.Random(0).sample(judged["proved"], 25)} == {"proved"}


@pytest.mark.parametrize(
    "text",
    [
        "ult(a, b) = slt(a ^ MAX, b ^ MAX)",
        "a - b = select(eq(a, 0x12345679), 0, a + ~b + 1)",
        "a >> b = a >> (b + N)",
    ],
)
def test_a_false_identity_is_refuted(text):
    like = next(each for each in expansions.usable() if each.type == "i32")
    assert proofs.judge(replace(like, text=text), 10**7) is None


class Scripted:
    """A language model that has one answer for each operation."""

    name, fluent = "scripted", True

    def __init__(self, answers):
        self.answers = answers

    def answer(self, questions):
        asked = [each.messages[-1]["content"].split()[1].partition("(")[0] for each in questions]
        return [self.answers.get(op, "I cannot.") for op in asked]


def test_a_models_sequence_is_used_once_it_is_proved_and_stays(avx2, backend, definitions):
    folder = backend("x86", [definitions[f"_mm256_{name}"] for name in ("add_epi32", "mullo_epi32", "and_si256")])
    assert "subi(i32, i32) -> i32" in patterns.read(folder).missing
    answers = {
        "subi": "```python\nt = muli(b, -1)\naddi(a, t)\n```",
        "shli": "muli(a, b)",
        "ori": "xori(xori(a, b), a & b)",
    }
    before = patterns.read(folder)
    derive(folder, load("x86"), list(proposals.asked(Llm(Scripted(answers)), before.missing, before.patterns)))
    files.write(folder / isa.PATH, isa.read(folder).model_copy(update={"side": "manual"}).contents)
    known = derive(folder, load("x86"))
    assert [each.text.splitlines()[-1][:4] for each in known.proposed] == ["subi"]
    assert (found(folder)["subi(i32, i32) -> i32"].proof, found(folder)["subi(i32, i32) -> i32"].ran) == (
        "proved",
        True,
    )
    text = "func.func @f(%a: i32, %b: i32) -> i32 { %r = arith.subi %a, %b : i32\n return %r : i32 }"
    assert compile_kernel(folder, text)(4, 9) == -5


@pytest.mark.parametrize(
    "text",
    [
        "subi(a, b) = select(eq(a, 0x12345679), 0, a + b * -1)",
        "a = b\nsubi(a, b) = a & 0",
        "b = const(0, T)\nsubi(a, b) = a",
        "subi(a, b) = a + d * -1",
        "subi(a, b) = a + 9**9**9**9",
        "for n in range(10**9): a = a\nsubi(a, b) = a + b * -1",
        "subi(a, b) = __import__('os').getpid()",
        "subi(a, b) = real(a, f64)",
        "subi(a, b) = ",
    ],
)
def test_a_proposal_that_is_false_or_no_identity_is_refused(text):
    assert proposals.judge(LegalizationRule(text, "i32", "", False, "proposed")) is None


@pytest.mark.parametrize("slow", [False, True])
def test_selection_follows_measured_costs(avx2, backend, definitions, monkeypatch, slow):
    names = [f"_mm256_{name}" for name in ("add_epi32", "sub_epi32", "xor_si256")]
    monkeypatch.setattr(model, "costs", lambda out: dict(zip(names, (0.25, 8 if slow else 0.25, 0.25), strict=True)))
    known = patterns.read(backend("x86", [definitions[name] for name in names]))
    selector, (a, b) = Selector(known, Options()), (graph.variable("i32", 8) for _ in range(2))
    steps = [each for each in postorder([selector.select(graph.make("subi", "i32", a, b))]) if each.op == "call"]
    assert {selector.pattern(each).instructions[0] for each in steps} == ({*names} - {names[1]} if slow else {names[1]})


def test_the_summary_says_why_a_backend_has_no_patterns(avx2, backend, define):
    assert "no instruction with semantics" in notices(backend("x86", []))[0]
    odd = define("_mm256_add_epi32", *WHOLE, "r.u32[i] = a.u32[i] * 3 + b.u32[i]")
    assert notices(backend("x86", [odd]))[1] == (
        "No pattern uses _mm256_add_epi32: its term is none of the generic operations."
    )
    names = "_mm256_sub_epi32", "no_such_intrinsic"
    lines = notices(backend("x86", [define(name, *WHOLE, "r.u32[i] = a.u32[i] + b.u32[i]") for name in names]))
    assert lines[0].startswith("The backend has no patterns")
    assert any("_mm256_sub_epi32: the device gave" in line for line in lines)
    assert any("no_such_intrinsic: the toolchain cannot compile" in line for line in lines)


def test_a_backend_holds_no_path_and_finds_its_runner_after_both_have_moved(avx2, define, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    first, second = tmp_path / "first", tmp_path / "second"
    add = define("_mm256_add_epi32", *WHOLE, "r.u32[i] = a.u32[i] + b.u32[i]")
    files.write(first / "out" / isa.PATH, isa.Isa(target="own", instructions=(add,)).model_dump_json())
    (first / "run").write_text('#!/bin/sh\nexec "$1"\n')
    (first / "run").chmod(0o755)
    (first / "own.toml").write_text(
        'format = 1\n[toolchain]\ntriple = "x86_64-linux"\nflags = ["-mavx2"]\n'
        '[probe]\nroute = "intrinsic"\ninclude = ["immintrin.h"]\n'
        '[device]\ndriver = "runner"\ncommand = ["./run"]\nevidence = "silicon"\n'
    )
    derived = derive(first / "out", load(first / "own.toml"))
    write_exports(first / "out")
    assert not notices(first / "out")
    assert not any(str(tmp_path) in path.read_text() for path in (first / "out" / "backend").iterdir())
    first.rename(second)
    text = "func.func @f(%a: i32) -> i32 { %r = arith.addi %a, %a : i32\n return %r : i32 }"
    assert compile_kernel(second / "out", text)(4) == 8

    caches = [tmp_path / "cache" / "isamine" / name for name in ("matches", "targets")]
    for path in (second / "out" / patterns.PATH, *(path for cache in caches for path in cache.iterdir())):
        path.write_bytes(path.read_bytes()[:40])
    assert derive(second / "out", load(second / "own.toml")).patterns == derived.patterns
    assert compile_kernel(second / "out", text)(5) == 10
