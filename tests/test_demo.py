"""The whole loop on clang's AVX2 header and the host's processor."""

import json
import re
from pathlib import Path

import pytest

import isamine
from isamine.ingest.manual import read_manuals
from isamine.platforms.cpu.intrinsics.route import SUBSTITUTED
from isamine.verify import toolchain

ERRATA = {
    "_mm256_mpsadbw_epu8": "FOR k := 0 TO 7",
    "_mm256_blendv_epi8": "IF __M[7+j] == 0",
    "_mm256_blend_epi16": "result[15+j:j] := V1[15+j:j]",
    "_mm256_cvtepi16_epi64": "__V[63:48]",
    "_mm256_cvtepu16_epi64": "__V[63:48]",
    "_mm256_subs_epi16": "result[j+15:j] :=",
    "_mm256_unpackhi_epi16": "__a[207:192]",
    "_mm256_unpacklo_epi16": "result[255:240]",
    "_mm256_unpacklo_epi32": "__b[191:160]",
}
ONES = 2**256 - 1


def on_registers(records):
    entries = read_manuals([toolchain.headers() / "avx2intrin.h"]).entries
    plain = [
        each.declarations[0] for each in entries if not any("*" in p.type for p in each.declarations[0].parameters)
    ]
    return {each.name: records[each.name] for each in plain}


def test_every_register_intrinsic_is_accepted_on_silicon(demo):
    records = on_registers(demo[2])
    assert len(demo[2]) == 190 and len(records) == 149
    assert [
        name for name, each in records.items() if (each["verdict"], each["evidence"]) != ("accepted", "silicon")
    ] == []
    assert all(each["inputs"] >= 4096 for each in records.values())
    assert sum(not limit.endswith(SUBSTITUTED) for each in records.values() for limit in each["limits"]) <= 1
    assert (records["_mm256_avg_epu8"]["exhaustive"], records["_mm256_avg_epu16"]["exhaustive"]) == (True, False)
    assert all(each["source"].keys() == {"file", "line"} for each in records.values())
    assert all(each["reason"] for each in demo[2].values() if each["verdict"] != "accepted")


def test_the_cheap_proposers_leave_nothing_for_the_model(demo):
    assert {each["origin"] for each in demo[2].values()} >= {"manual", "repair", "analogy", "search"}
    assert not any(attempt["origin"] == "llm" for each in demo[2].values() for attempt in each["attempts"])


def test_the_headers_errors_are_found_and_mended_and_nothing_else_is_blamed(demo):
    blamed = {name: each for name, each in on_registers(demo[2]).items() if each["manual"] == "contradicted"}
    assert blamed.keys() == ERRATA.keys()
    lines = (toolchain.headers() / "avx2intrin.h").read_text().splitlines()
    for name, each in blamed.items():
        assert (each["verdict"], each["origin"]) == ("accepted", "repair")
        assert ERRATA[name] in each["edits"][0]["new"]
        assert each["edits"][0]["old"] in lines[each["edits"][0]["source"]["line"] - 1]


@pytest.mark.parametrize("name", ERRATA)
def test_a_counterexample_is_minimal_and_the_mended_semantics_side_with_the_device(demo, name):
    example = demo[2][name]["counterexample"]
    operands = [int(value, 16) for value in example["inputs"].values()]
    assert sum(value.bit_count() for value in operands) <= 2
    assert (
        hex(isamine.evaluate(demo[0], name, *operands)) == example["device"]["result"] != example["claimed"]["result"]
    )


@pytest.mark.parametrize(
    "name", ["_mm256_mul_epi32", "_mm256_mul_epu32", "_mm256_mulhrs_epi16", "_mm256_unpackhi_epi8"]
)
def test_unclear_entries_are_confirmed(demo, name):
    assert (demo[2][name]["manual"], demo[2][name]["origin"]) == ("confirmed", "manual")


@pytest.mark.parametrize(
    ("name", "operands", "result"),
    [
        ("_mm256_blendv_epi8", (0, ONES, 0x8000), 0xFF00),
        ("_mm256_subs_epi16", (0x100, 0), 0x100),
        ("_mm256_cvtepi16_epi64", (1 << 64,), 0),
        ("_mm256_mul_epi32", (0xFFFFFFFF, 2), 2**64 - 2),
        ("_mm256_mul_epu32", (0xFFFFFFFF, 2), 2**33 - 2),
        ("_mm256_sll_epi16", (ONES, 1 << 32 | 1), 0),
        ("_mm256_srai_epi16", (0x8000, -1), 0xFFFF),
        ("_mm256_alignr_epi8", (1, 2 << 120, 15), 0x102),
    ],
)
def test_eval_gives_known_results(demo, command, name, operands, result):
    assert command("eval", demo[0], name, *map(hex, operands)).stdout == f"{result:#x}\n"


def test_eval_answers_a_line_for_each_line_of_input(demo, command):
    calls = "_mm256_add_epi8 0xff 1\r\n_mm256_abs_epi8 0xff\n\n_mm256_add_epi8 2 3\n"
    assert command("eval", demo[0], "-", input=calls).stdout == "0x0\n0x1\n0x5\n"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["_mm256_add_epi9", "1", "2"], "Did you mean"),
        (["_mm256_add_epi8", "1"], "takes 2 operands"),
        (["_mm256_add_epi8", "1", "two"], "not an integer"),
        (["_mm256_abs_epi8", hex(2**256)], "has 256 bits"),
        (["_mm256_extracti128_si256", "1", "2"], "takes 0 to 1"),
    ],
)
def test_eval_refuses_a_bad_call_in_one_line(demo, command, arguments, cause):
    done = command("eval", demo[0], *arguments)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert cause in done.stderr


def test_the_summary_gives_totals_errata_and_the_report(demo):
    out, summary, _ = demo
    assert re.search(r"1\d\d of 190 accepted on silicon", summary)
    assert "_mm256_blendv_epi8" in summary
    assert summary.splitlines()[-1] == f"Report: {out / 'report.html'}"
    assert "_mm256_blendv_epi8" in (out / "report.html").read_text()


def test_the_backend_holds_exactly_the_accepted_semantics(demo):
    backend = json.loads((demo[0] / "backend" / "isa.json").read_text())["instructions"]
    assert {each["name"] for each in backend} == {
        name for name, each in demo[2].items() if each["verdict"] == "accepted"
    }


def test_no_source_file_names_an_instruction():
    pattern = re.compile(r"\b(_mm\d*_[a-z]+_|[VS]_[A-Z0-9]+_[BFIU]\d+|SFP[A-Z]{2,}|Q6_V)")
    assert [str(path) for path in Path(isamine.__file__).parent.rglob("*.py") if pattern.search(path.read_text())] == []
