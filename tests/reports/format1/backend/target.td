// A draft LLVM target for x86, as isamine mined it. README.md says what is left to fill in.
include "llvm/Target/Target.td"

// One class for each size of operand. The number of registers, and how they overlap, is not mined.
class IsaRegister<string name, int number> : Register<name> {
  let Namespace = "Isa";
  let HWEncoding = number;
}
foreach n = 0...15 in def R32_#n : IsaRegister<"r32_"#n, n>;
def Reg32 : RegisterClass<"Isa", [i32], 8, (sequence "R32_%u", 0, 15)> { let Size = 32; }
foreach n = 0...15 in def R128_#n : IsaRegister<"r128_"#n, n>;
def Reg128 : RegisterClass<"Isa", [v16i8, v8i16, v4i32, v2i64], 8, (sequence "R128_%u", 0, 15)> { let Size = 128; }

class IsaInstruction<dag results, dag operands, string text> : Instruction {
  let Namespace = "Isa";
  let OutOperandList = results;
  let InOperandList = operands;
  let AsmString = text;
  let hasSideEffects = 0;
  let mayLoad = 0;
  let mayStore = 0;
}

// _mm_add_epi16: quill.h:3; accepted, evidence: silicon
def I_MM_ADD_EPI16 : IsaInstruction<(outs Reg128:$out_result), (ins Reg128:$in_left, Reg128:$in_right),
    "_mm_add_epi16 $out_result, $in_left, $in_right"> {
  let isPseudo = 1; // No layout of its bits was mined.
}

// _mm_avg_epu8: quill.h:13; accepted, evidence: silicon
def I_MM_AVG_EPU8 : IsaInstruction<(outs Reg128:$out_result), (ins Reg128:$in_left, Reg128:$in_right),
    "_mm_avg_epu8 $out_result, $in_left, $in_right"> {
  let isPseudo = 1; // No layout of its bits was mined.
}

// _mm_unpacklo_epi16: quill.h:23; accepted, evidence: silicon
def I_MM_UNPACKLO_EPI16 : IsaInstruction<(outs Reg128:$out_result), (ins Reg128:$in_left, Reg128:$in_right),
    "_mm_unpacklo_epi16 $out_result, $in_left, $in_right"> {
  let isPseudo = 1; // No layout of its bits was mined.
}

// _mm_shuffle_epi32: quill.h:33; accepted, evidence: silicon
def I_MM_SHUFFLE_EPI32 : IsaInstruction<(outs Reg128:$out_result), (ins Reg128:$in_source, i32imm:$in_order),
    "_mm_shuffle_epi32 $out_result, $in_source, $in_order"> {
  let isPseudo = 1; // No layout of its bits was mined.
}

// _mm_xor_si128: quill.h:45; accepted, evidence: silicon
def I_MM_XOR_SI128 : IsaInstruction<(outs Reg128:$out_result), (ins Reg128:$in_left, Reg128:$in_right),
    "_mm_xor_si128 $out_result, $in_left, $in_right"> {
  let isPseudo = 1; // No layout of its bits was mined.
}

// The generator of encoders needs one instruction that has a word.
def PLACEHOLDER : IsaInstruction<(outs), (ins), ""> { let isCodeGenOnly = 1; let Size = 1; bits<8> Inst = 0; }

// average_u(i8, i8) -> i8: proved, and run on the device
// _mm_avg_epu8: quill.h:13; accepted, evidence: silicon
def : Pat<(v16i8 (avgceilu v16i8:$x0, v16i8:$x1)), (I_MM_AVG_EPU8 Reg128:$x0, Reg128:$x1)>;

// xori(i8, i8) -> i8: proved, and run on the device
// _mm_xor_si128: quill.h:45; accepted, evidence: silicon
def : Pat<(v16i8 (xor v16i8:$x0, v16i8:$x1)), (I_MM_XOR_SI128 Reg128:$x0, Reg128:$x1)>;

// addi(i16, i16) -> i16: proved, and run on the device
// _mm_add_epi16: quill.h:3; accepted, evidence: silicon
def : Pat<(v8i16 (add v8i16:$x0, v8i16:$x1)), (I_MM_ADD_EPI16 Reg128:$x0, Reg128:$x1)>;

// xori(i16, i16) -> i16: proved, and run on the device
// _mm_xor_si128: quill.h:45; accepted, evidence: silicon
def : Pat<(v8i16 (xor v8i16:$x0, v8i16:$x1)), (I_MM_XOR_SI128 Reg128:$x0, Reg128:$x1)>;

// xori(i32, i32) -> i32: proved, and run on the device
// _mm_xor_si128: quill.h:45; accepted, evidence: silicon
def : Pat<(v4i32 (xor v4i32:$x0, v4i32:$x1)), (I_MM_XOR_SI128 Reg128:$x0, Reg128:$x1)>;

// xori(i64, i64) -> i64: proved, and run on the device
// _mm_xor_si128: quill.h:45; accepted, evidence: silicon
def : Pat<(v2i64 (xor v2i64:$x0, v2i64:$x1)), (I_MM_XOR_SI128 Reg128:$x0, Reg128:$x1)>;

def : ProcessorModel<"generic", NoSchedModel, []>;

defm : RemapAllTargetPseudoPointerOperands<Reg32>;
def IsaInstrInfo : InstrInfo;
def Isa : Target { let InstructionSet = IsaInstrInfo; }
