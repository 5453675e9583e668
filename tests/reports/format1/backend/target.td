// A draft LLVM target for x86, as isamine mined it. README.md says what is left to fill in.
include "llvm/Target/Target.td"

class IsaRegister<string name, int number> : Register<name> {
  let Namespace = "Isa";
  let HWEncoding = number;
}
class IsaGroup<string name, int number, list<Register> parts, list<SubRegIndex> places> : IsaRegister<name, number> {
  let SubRegs = parts;
  let SubRegIndices = places;
  let CoveredBySubRegs = 1;
}

// 32 of 128 bits: those that the compiler allocates.
def R_VECTOR_0 : IsaRegister<"xmm0", 0>;
def R_VECTOR_1 : IsaRegister<"xmm1", 1>;
def R_VECTOR_2 : IsaRegister<"xmm2", 2>;
def R_VECTOR_3 : IsaRegister<"xmm3", 3>;
def R_VECTOR_4 : IsaRegister<"xmm4", 4>;
def R_VECTOR_5 : IsaRegister<"xmm5", 5>;
def R_VECTOR_6 : IsaRegister<"xmm6", 6>;
def R_VECTOR_7 : IsaRegister<"xmm7", 7>;
def R_VECTOR_8 : IsaRegister<"xmm8", 8>;
def R_VECTOR_9 : IsaRegister<"xmm9", 9>;
def R_VECTOR_10 : IsaRegister<"xmm10", 10>;
def R_VECTOR_11 : IsaRegister<"xmm11", 11>;
def R_VECTOR_12 : IsaRegister<"xmm12", 12>;
def R_VECTOR_13 : IsaRegister<"xmm13", 13>;
def R_VECTOR_14 : IsaRegister<"xmm14", 14>;
def R_VECTOR_15 : IsaRegister<"xmm15", 15>;
def R_VECTOR_16 : IsaRegister<"xmm16", 16>;
def R_VECTOR_17 : IsaRegister<"xmm17", 17>;
def R_VECTOR_18 : IsaRegister<"xmm18", 18>;
def R_VECTOR_19 : IsaRegister<"xmm19", 19>;
def R_VECTOR_20 : IsaRegister<"xmm20", 20>;
def R_VECTOR_21 : IsaRegister<"xmm21", 21>;
def R_VECTOR_22 : IsaRegister<"xmm22", 22>;
def R_VECTOR_23 : IsaRegister<"xmm23", 23>;
def R_VECTOR_24 : IsaRegister<"xmm24", 24>;
def R_VECTOR_25 : IsaRegister<"xmm25", 25>;
def R_VECTOR_26 : IsaRegister<"xmm26", 26>;
def R_VECTOR_27 : IsaRegister<"xmm27", 27>;
def R_VECTOR_28 : IsaRegister<"xmm28", 28>;
def R_VECTOR_29 : IsaRegister<"xmm29", 29>;
def R_VECTOR_30 : IsaRegister<"xmm30", 30>;
def R_VECTOR_31 : IsaRegister<"xmm31", 31>;
def VECTOR_128 : RegisterClass<"Isa", [v16i8, v8i16, v4i32, v2i64], 8, (sequence "R_VECTOR_%u", 0, 31)> { let Size = 128; }

// 1 of 32 bits: an operand that lies in no file.
def R_ADDRESS_32_0 : IsaRegister<"address", 0>;
def ADDRESS_32_32 : RegisterClass<"Isa", [i32], 8, (sequence "R_ADDRESS_32_%u", 0, 0)> { let Size = 32; }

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
def I_MM_ADD_EPI16 : IsaInstruction<(outs VECTOR_128:$out_result), (ins VECTOR_128:$in_left, VECTOR_128:$in_right),
    "_mm_add_epi16 $out_result, $in_left, $in_right"> {
  let isPseudo = 1; // No layout of its bits was mined.
}

// _mm_avg_epu8: quill.h:13; accepted, evidence: silicon
def I_MM_AVG_EPU8 : IsaInstruction<(outs VECTOR_128:$out_result), (ins VECTOR_128:$in_left, VECTOR_128:$in_right),
    "_mm_avg_epu8 $out_result, $in_left, $in_right"> {
  let isPseudo = 1; // No layout of its bits was mined.
}

// _mm_unpacklo_epi16: quill.h:23; accepted, evidence: silicon
def I_MM_UNPACKLO_EPI16 : IsaInstruction<(outs VECTOR_128:$out_result), (ins VECTOR_128:$in_left, VECTOR_128:$in_right),
    "_mm_unpacklo_epi16 $out_result, $in_left, $in_right"> {
  let isPseudo = 1; // No layout of its bits was mined.
}

// _mm_shuffle_epi32: quill.h:33; accepted, evidence: silicon
def I_MM_SHUFFLE_EPI32 : IsaInstruction<(outs VECTOR_128:$out_result), (ins VECTOR_128:$in_source, i32imm:$in_order),
    "_mm_shuffle_epi32 $out_result, $in_source, $in_order"> {
  let isPseudo = 1; // No layout of its bits was mined.
}

// _mm_xor_si128: quill.h:45; accepted, evidence: silicon
def I_MM_XOR_SI128 : IsaInstruction<(outs VECTOR_128:$out_result), (ins VECTOR_128:$in_left, VECTOR_128:$in_right),
    "_mm_xor_si128 $out_result, $in_left, $in_right"> {
  let isPseudo = 1; // No layout of its bits was mined.
}

// The generator of encoders needs one instruction that has a word.
def PLACEHOLDER : IsaInstruction<(outs), (ins), ""> { let isCodeGenOnly = 1; let Size = 1; bits<8> Inst = 0; }

// average_u(i8, i8) -> i8: proved, and run on the device
// _mm_avg_epu8: quill.h:13; accepted, evidence: silicon
def : Pat<(v16i8 (avgceilu v16i8:$x0, v16i8:$x1)), (I_MM_AVG_EPU8 VECTOR_128:$x0, VECTOR_128:$x1)>;

// xori(i8, i8) -> i8: proved, and run on the device
// _mm_xor_si128: quill.h:45; accepted, evidence: silicon
def : Pat<(v16i8 (xor v16i8:$x0, v16i8:$x1)), (I_MM_XOR_SI128 VECTOR_128:$x0, VECTOR_128:$x1)>;

// addi(i16, i16) -> i16: proved, and run on the device
// _mm_add_epi16: quill.h:3; accepted, evidence: silicon
def : Pat<(v8i16 (add v8i16:$x0, v8i16:$x1)), (I_MM_ADD_EPI16 VECTOR_128:$x0, VECTOR_128:$x1)>;

// xori(i16, i16) -> i16: proved, and run on the device
// _mm_xor_si128: quill.h:45; accepted, evidence: silicon
def : Pat<(v8i16 (xor v8i16:$x0, v8i16:$x1)), (I_MM_XOR_SI128 VECTOR_128:$x0, VECTOR_128:$x1)>;

// xori(i32, i32) -> i32: proved, and run on the device
// _mm_xor_si128: quill.h:45; accepted, evidence: silicon
def : Pat<(v4i32 (xor v4i32:$x0, v4i32:$x1)), (I_MM_XOR_SI128 VECTOR_128:$x0, VECTOR_128:$x1)>;

// xori(i64, i64) -> i64: proved, and run on the device
// _mm_xor_si128: quill.h:45; accepted, evidence: silicon
def : Pat<(v2i64 (xor v2i64:$x0, v2i64:$x1)), (I_MM_XOR_SI128 VECTOR_128:$x0, VECTOR_128:$x1)>;

def : ProcessorModel<"generic", NoSchedModel, []>;

defm : RemapAllTargetPseudoPointerOperands<ADDRESS_32_32>;
def IsaInstrInfo : InstrInfo;
def Isa : Target { let InstructionSet = IsaInstrInfo; }
