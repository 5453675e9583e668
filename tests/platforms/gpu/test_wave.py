"""AMD's notation, operands, encodings, probes and compiler evidence, on pseudocode of our own writing."""

import numpy as np
import pytest

from isamine.knowledge.documents import Source
from isamine.knowledge.entries import BitField, Encoding
from isamine.verify import inputs
from isamine.verify.comparison import differences
from isamine.verify.compiler_evidence import expressions
from isamine.verify.recorded import draw

from probing import reach

CODE = {
    "S_ADD_CO_U32": "wide = 64'U(S1.u32) + 64'U(S0.u32);\nD0.u32 = wide.u32;\nSCC = wide[32]",
    "S_BREV_B32": "D0.u32 = S0.u32[0 : 31]",
    "S_CMOVK_I32": "if SCC == 1'1U then D0.i32 = 32'I(S0.i16) endif",
    "S_GETPC_B64": "D0.u64 = PC + 4ULL",
    "V_ADD_NC_U32": "D0.u32 = S1.u32 + S0.u32",
    "V_MUL_F32": "D0.f32 = S1.f32 * S0.f32",
    "V_LSHLREV_B32": "count = S0[4 : 0].u32;\nD0.u32 = S1.u32 << count",
    "V_MAX_I32": "D0.i32 = S1.i32 > S0.i32 ? S1.i32 : S0.i32",
    "V_MAX3_I32": "D0.i32 = v_max_i32(S2.i32, v_max_i32(S1.i32, S0.i32))",
    "V_CMP_LG_F32": "D0.u64[laneId] = S1.f32 <> S0.f32",
    "V_CNDMASK_B32": "if VCC.u64[laneId] then D0.u32 = S1.u32 else D0.u32 = S0.u32 endif",
    "V_PK_ADD_F16": "for h in 0 : 1 do D0[h * 16 +: 16].f16 = S0[h * 16 +: 16].f16 + S1[h * 16 +: 16].f16 endfor",
    "V_READLANE_B32": "D0.b32 = VGPR[S1[4 : 0].u32][SRC0.u32]",
    "V_WMMA_F32_16X16X16_F16": 'eval "D0.f32(16x16) = S0.f16(16x16) * S1.f16(16x16) + S2.f32(16x16)"',
    "V_XOR_B32": None,
    "V_OR_B32": "D0.b32 = S1.b32 | S0.b32",
    "DS_NOP": "MEM[ADDR].u32 = 0U",
}
NAN, ONE, TWO = 0x7FC00000, 0x3F800000, 0x40000000


@pytest.fixture
def reached(asking, entry):
    def reaching(*names, probes=False, **changed):
        entries = [entry(name, changed.get(name, CODE[name])) for name in names]
        request = asking("r9700", entries, probes)
        return request, {each.key: each for each in reach(request)}

    return reaching


def test_drafts_compute_what_the_text_says_on_the_operands_of_one_lane(reached, results):
    _, found = reached(*CODE)
    assert results(found["S_ADD_CO_U32"], 0xFFFFFFFF, 3) == {"D0": 2, "SCC": 1}
    assert results(found["S_BREV_B32"], 0x12345678) == {"D0": 0x1E6A2C48}
    assert [results(found["S_CMOVK_I32"], 0x8000, 7, flag)["D0"] for flag in (0, 1)] == [7, 0xFFFF8000]
    assert results(found["V_MAX3_I32"], -5, 3, -1) == {"D0": 3}
    assert [results(found["V_CMP_LG_F32"], ONE, other)["D0"] for other in (ONE, TWO, NAN)] == [0, 1, 0]
    assert results(found["V_PK_ADD_F16"], 0x3C004000, 0x3C003C00) == {"D0": 0x40004200}


def test_an_instruction_that_reads_another_lane_has_the_whole_wave_for_an_operand(reached, results):
    _, found = reached("V_READLANE_B32")
    assert results(found["V_READLANE_B32"], sum(lane * 3 << 32 * lane for lane in range(32)), 32 + 5) == {"D0": 15}


def test_an_entry_with_no_pseudocode_gets_a_siblings_operands_and_none_of_its_code(reached):
    _, found = reached("V_XOR_B32", "V_OR_B32", "DS_NOP")
    assert [each.name for each in found["V_XOR_B32"].signature.inputs] == ["S0", "S1"]
    assert found["V_XOR_B32"].entry.pseudocode is None
    assert found["DS_NOP"].signature is None
    assert "memory" in found["DS_NOP"].obstacle.reason


def test_the_first_layout_of_a_matrix_result_is_the_one_that_users_of_the_card_report(reached, results):
    instruction = reached("V_WMMA_F32_16X16X16_F16")[1]["V_WMMA_F32_16X16X16_F16"]
    layouts = {each.operand: each for each in instruction.layouts({})}
    places = {
        name: [
            tuple(eval(formula, {"lane": lane, "slot": slot}) for formula in (each.row, each.column))
            for lane in range(32)
            for slot in range(8)
        ]
        for name, each in layouts.items()
    }
    assert places["D0"] == [(lane // 16 * 8 + slot, lane % 16) for lane in range(32) for slot in range(8)]
    a, b, c = np.random.default_rng(0).integers(-4, 5, (3, 16, 16))

    def stored(matrix, name, dtype):
        return int.from_bytes(np.array([matrix[place] for place in places[name]], dtype).tobytes(), "little")

    given = stored(a, "S0", "<f2"), stored(b, "S1", "<f2"), stored(c, "S2", "<f4")
    assert results(instruction, *given) == {"D0": stored(a @ b + c, "D0", "<f4")}


def vop2(name, opcode, low=25):
    fields = (
        BitField(name="ENCODING", high=31, low=31, value=0),
        BitField(name="OP", high=low + 5, low=low, value=opcode),
    )
    return Encoding(source=Source(file="ours.md", line=1), name=name, format="VOP2", width=32, fields=fields)


OPCODES = {"V_ADD_F32": 3, "V_SUB_F32": 4, "V_MUL_F32": 8, "V_MIN_I32": 17, "V_MAX_I32": 18, "V_AND_B32": 27}
OPCODES |= {"V_OR_B32": 28, "V_XOR_B32": 29}


def test_a_wrong_opcode_is_reported_and_its_neighbours_are_not(asking, entry):
    entries = [entry(name, encodings=(vop2(name, code + (name == "V_MUL_F32")),)) for name, code in OPCODES.items()]
    remarks = {each.name: each.remarks for each in reach(asking("r9700", entries)) if each.remarks}
    assert remarks == {"V_MUL_F32": ("LLVM does not confirm its VOP2 encoding: OP is 8, not 9.",)}


def test_a_field_that_a_whole_format_draws_one_bit_off_is_mended(asking, entry):
    entries = [entry(name, encodings=(vop2(name, code, low=24),)) for name, code in OPCODES.items()]
    for each in reach(asking("r9700", entries)):
        assert each.encodings == (vop2(each.name, OPCODES[each.name]).model_copy(update={"check": "confirmed"}),)
        assert "LLVM has OP in bits 30:25, not 29:24" in each.remarks[0]


@pytest.fixture
def judged(reached, draft, monkeypatch):
    def judge(texts, *names, **changed):
        monkeypatch.setattr(expressions, "texts", lambda: [(text, expressions.LlvmType("i32")) for text in texts])
        request, found = reached(*names, **changed)
        return request.platform.corroborate(request, [(each, draft(each)) for each in found.values()])

    return judge


SHIFT_AND_MAX = ["shl(a, and_(b, 31))", "smax(a, b)", "add(a, b)"], "V_LSHLREV_B32", "V_MAX_I32", "V_ADD_NC_U32"


def test_the_compilers_code_vouches_for_right_drafts(judged):
    judgements = judged(*SHIFT_AND_MAX, "V_OR_B32")
    assert {key: each.verdict for key, each in judgements.items()} == dict.fromkeys(SHIFT_AND_MAX[1:], "accepted")
    assert "smax(a, b)" in judgements["V_MAX_I32"].limits[0]


def test_a_wrong_draft_is_reported_with_the_expression_and_is_not_rejected(judged):
    judgements = judged(*SHIFT_AND_MAX, V_LSHLREV_B32=CODE["V_LSHLREV_B32"].replace("4 : 0", "3 : 0"))
    assert judgements["V_LSHLREV_B32"].verdict == "untested"
    assert "shl(a, and_(b, 31))" in judgements["V_LSHLREV_B32"].reason
    assert judgements["V_MAX_I32"].verdict == "accepted"


def test_code_that_gives_an_instruction_only_a_constant_does_not_vouch_for_it(judged):
    assert judged(["shl(a, 3)"], "V_LSHLREV_B32") == {}


def test_every_shared_expression_has_a_meaning():
    every = [expressions.Expression(text, kind) for text, kind in dict.fromkeys(expressions.texts())]
    assert len(every) > 500
    assert all(each.semantics.signature.inputs for each in every)


def test_what_would_move_the_program_counter_is_drafted_but_never_probed(reached):
    _, found = reached("S_GETPC_B64", "V_MUL_F32", probes=True)
    assert (found["S_GETPC_B64"].probe, found["S_GETPC_B64"].obstacle.verdict) == (None, "untested")
    assert [key for key, each in found.items() if each.probe] == [
        f"V_MUL_F32{s}" for s in ("", "@neg", "@abs", "@clamp")
    ]


def test_probes_run_through_the_launcher_on_an_emulator(emulator, reached, draft):
    names = "S_ADD_CO_U32", "S_CMOVK_I32", "V_CMP_LG_F32", "V_CNDMASK_B32", "V_PK_ADD_F16", "V_READLANE_B32"
    request, found = reached(*names, "V_WMMA_F32_16X16X16_F16", probes=True)
    assert request.device.evidence == "none"
    for each in found.values():
        rows = draw(request.device, each, "examples", lambda: inputs.generate(each.signature, 40, inputs.generator(0)))  # noqa: B023
        assert not differences(draft(each), rows, request.device.run(each, rows)).wrong.any(), each.key


@pytest.mark.parametrize(
    ("name", "type", "side", "depth", "run"),
    [("V_MFMA_F32_32X32X2_F32", "f32", 32, 2, 4), ("V_MFMA_F64_16X16X4_F64", "f64", 16, 4, 1)],
)
def test_the_rows_of_a_cdna_result_come_in_the_groups_that_amd_documents(asking, entry, name, type, side, depth, run):
    code = f"D = A ({side}x{depth}) * B ({depth}x{side}) + C ({side}x{side})"
    (instruction,) = reach(asking("mi350", [entry(name, code)]))
    result, groups = instruction.layouts({})[-1], 64 // side
    assert result.element == type
    for lane, slot in ((lane, slot) for lane in range(64) for slot in range(side // groups)):
        place = [eval(formula, {"lane": lane, "slot": slot}) for formula in (result.row, result.column)]
        assert place == [(slot // run * groups + lane // side) * run + slot % run, lane % side]
