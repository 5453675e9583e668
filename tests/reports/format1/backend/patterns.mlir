// Rewrites from arith, math and vector to the dialect isa_x86 of dialect.mlir.
module {
  // addi(i16, i16) -> i16: proved, and run on the device
  // _mm_add_epi16: quill.h:3; accepted, evidence: silicon
  pdl.pattern : benefit(3) {
    %1 = pdl.type : vector<8xi16>
    %2 = pdl.operand : %1
    %3 = pdl.operand : %1
    %4 = pdl.operation "arith.addi"(%2, %3 : !pdl.value, !pdl.value) -> (%1 : !pdl.type)
    %5 = pdl.result 0 of %4
    pdl.rewrite %4 {
      %6 = pdl.operation "isa_x86.mm_add_epi16"(%2, %3 : !pdl.value, !pdl.value) -> (%1 : !pdl.type)
      %7 = pdl.result 0 of %6
      pdl.replace %4 with (%7 : !pdl.value)
    }
  }
  // average_u(i8, i8) -> i8: proved, and run on the device
  // _mm_avg_epu8: quill.h:13; accepted, evidence: silicon
  pdl.pattern : benefit(9) {
    %1 = pdl.type : vector<16xi8>
    %2 = pdl.operand : %1
    %3 = pdl.type : vector<16xi16>
    %4 = pdl.operation "arith.extui"(%2 : !pdl.value) -> (%3 : !pdl.type)
    %5 = pdl.result 0 of %4
    %6 = pdl.operand : %1
    %7 = pdl.operation "arith.extui"(%6 : !pdl.value) -> (%3 : !pdl.type)
    %8 = pdl.result 0 of %7
    %9 = pdl.operation "arith.addi"(%5, %8 : !pdl.value, !pdl.value) -> (%3 : !pdl.type)
    %10 = pdl.result 0 of %9
    %11 = pdl.attribute = dense<0x1> : vector<16xi16>
    %12 = pdl.operation "arith.constant" {"value" = %11} -> (%3 : !pdl.type)
    %13 = pdl.result 0 of %12
    %14 = pdl.operation "arith.addi"(%10, %13 : !pdl.value, !pdl.value) -> (%3 : !pdl.type)
    %15 = pdl.result 0 of %14
    %16 = pdl.operation "arith.shrui"(%15, %13 : !pdl.value, !pdl.value) -> (%3 : !pdl.type)
    %17 = pdl.result 0 of %16
    %18 = pdl.operation "arith.trunci"(%17 : !pdl.value) -> (%1 : !pdl.type)
    %19 = pdl.result 0 of %18
    pdl.rewrite %18 {
      %20 = pdl.operation "isa_x86.mm_avg_epu8"(%2, %6 : !pdl.value, !pdl.value) -> (%1 : !pdl.type)
      %21 = pdl.result 0 of %20
      pdl.replace %18 with (%21 : !pdl.value)
    }
  }
  // average_u(i8, i8) -> i8: proved, and run on the device
  // _mm_avg_epu8: quill.h:13; accepted, evidence: silicon
  pdl.pattern : benefit(9) {
    %1 = pdl.type : vector<16xi8>
    %2 = pdl.operand : %1
    %3 = pdl.type : vector<16xi32>
    %4 = pdl.operation "arith.extui"(%2 : !pdl.value) -> (%3 : !pdl.type)
    %5 = pdl.result 0 of %4
    %6 = pdl.operand : %1
    %7 = pdl.operation "arith.extui"(%6 : !pdl.value) -> (%3 : !pdl.type)
    %8 = pdl.result 0 of %7
    %9 = pdl.operation "arith.addi"(%5, %8 : !pdl.value, !pdl.value) -> (%3 : !pdl.type)
    %10 = pdl.result 0 of %9
    %11 = pdl.attribute = dense<0x1> : vector<16xi32>
    %12 = pdl.operation "arith.constant" {"value" = %11} -> (%3 : !pdl.type)
    %13 = pdl.result 0 of %12
    %14 = pdl.operation "arith.addi"(%10, %13 : !pdl.value, !pdl.value) -> (%3 : !pdl.type)
    %15 = pdl.result 0 of %14
    %16 = pdl.operation "arith.shrui"(%15, %13 : !pdl.value, !pdl.value) -> (%3 : !pdl.type)
    %17 = pdl.result 0 of %16
    %18 = pdl.operation "arith.trunci"(%17 : !pdl.value) -> (%1 : !pdl.type)
    %19 = pdl.result 0 of %18
    pdl.rewrite %18 {
      %20 = pdl.operation "isa_x86.mm_avg_epu8"(%2, %6 : !pdl.value, !pdl.value) -> (%1 : !pdl.type)
      %21 = pdl.result 0 of %20
      pdl.replace %18 with (%21 : !pdl.value)
    }
  }
  // average_u(i8, i8) -> i8: proved, and run on the device
  // _mm_avg_epu8: quill.h:13; accepted, evidence: silicon
  pdl.pattern : benefit(9) {
    %1 = pdl.type : vector<16xi8>
    %2 = pdl.operand : %1
    %3 = pdl.type : vector<16xi64>
    %4 = pdl.operation "arith.extui"(%2 : !pdl.value) -> (%3 : !pdl.type)
    %5 = pdl.result 0 of %4
    %6 = pdl.operand : %1
    %7 = pdl.operation "arith.extui"(%6 : !pdl.value) -> (%3 : !pdl.type)
    %8 = pdl.result 0 of %7
    %9 = pdl.operation "arith.addi"(%5, %8 : !pdl.value, !pdl.value) -> (%3 : !pdl.type)
    %10 = pdl.result 0 of %9
    %11 = pdl.attribute = dense<0x1> : vector<16xi64>
    %12 = pdl.operation "arith.constant" {"value" = %11} -> (%3 : !pdl.type)
    %13 = pdl.result 0 of %12
    %14 = pdl.operation "arith.addi"(%10, %13 : !pdl.value, !pdl.value) -> (%3 : !pdl.type)
    %15 = pdl.result 0 of %14
    %16 = pdl.operation "arith.shrui"(%15, %13 : !pdl.value, !pdl.value) -> (%3 : !pdl.type)
    %17 = pdl.result 0 of %16
    %18 = pdl.operation "arith.trunci"(%17 : !pdl.value) -> (%1 : !pdl.type)
    %19 = pdl.result 0 of %18
    pdl.rewrite %18 {
      %20 = pdl.operation "isa_x86.mm_avg_epu8"(%2, %6 : !pdl.value, !pdl.value) -> (%1 : !pdl.type)
      %21 = pdl.result 0 of %20
      pdl.replace %18 with (%21 : !pdl.value)
    }
  }
  // trunci(i64) -> i32: proved, and run on the device
  // _mm_shuffle_epi32: quill.h:33; accepted, evidence: silicon
  pdl.pattern : benefit(2) {
    %1 = pdl.type : vector<2xi64>
    %2 = pdl.operand : %1
    %3 = pdl.type : vector<2xi32>
    %4 = pdl.operation "arith.trunci"(%2 : !pdl.value) -> (%3 : !pdl.type)
    %5 = pdl.result 0 of %4
    pdl.rewrite %4 {
      %6 = pdl.attribute = 8 : i64
      %7 = pdl.operation "isa_x86.mm_shuffle_epi32"(%2 : !pdl.value) {"order" = %6} -> (%3 : !pdl.type)
      %8 = pdl.result 0 of %7
      pdl.replace %4 with (%8 : !pdl.value)
    }
  }
  // xori(i8, i8) -> i8: proved, and run on the device
  // _mm_xor_si128: quill.h:45; accepted, evidence: silicon
  pdl.pattern : benefit(3) {
    %1 = pdl.type : vector<16xi8>
    %2 = pdl.operand : %1
    %3 = pdl.operand : %1
    %4 = pdl.operation "arith.xori"(%2, %3 : !pdl.value, !pdl.value) -> (%1 : !pdl.type)
    %5 = pdl.result 0 of %4
    pdl.rewrite %4 {
      %6 = pdl.operation "isa_x86.mm_xor_si128"(%2, %3 : !pdl.value, !pdl.value) -> (%1 : !pdl.type)
      %7 = pdl.result 0 of %6
      pdl.replace %4 with (%7 : !pdl.value)
    }
  }
  // xori(i16, i16) -> i16: proved, and run on the device
  // _mm_xor_si128: quill.h:45; accepted, evidence: silicon
  pdl.pattern : benefit(3) {
    %1 = pdl.type : vector<8xi16>
    %2 = pdl.operand : %1
    %3 = pdl.operand : %1
    %4 = pdl.operation "arith.xori"(%2, %3 : !pdl.value, !pdl.value) -> (%1 : !pdl.type)
    %5 = pdl.result 0 of %4
    pdl.rewrite %4 {
      %6 = pdl.operation "isa_x86.mm_xor_si128"(%2, %3 : !pdl.value, !pdl.value) -> (%1 : !pdl.type)
      %7 = pdl.result 0 of %6
      pdl.replace %4 with (%7 : !pdl.value)
    }
  }
  // xori(i32, i32) -> i32: proved, and run on the device
  // _mm_xor_si128: quill.h:45; accepted, evidence: silicon
  pdl.pattern : benefit(3) {
    %1 = pdl.type : vector<4xi32>
    %2 = pdl.operand : %1
    %3 = pdl.operand : %1
    %4 = pdl.operation "arith.xori"(%2, %3 : !pdl.value, !pdl.value) -> (%1 : !pdl.type)
    %5 = pdl.result 0 of %4
    pdl.rewrite %4 {
      %6 = pdl.operation "isa_x86.mm_xor_si128"(%2, %3 : !pdl.value, !pdl.value) -> (%1 : !pdl.type)
      %7 = pdl.result 0 of %6
      pdl.replace %4 with (%7 : !pdl.value)
    }
  }
  // xori(i64, i64) -> i64: proved, and run on the device
  // _mm_xor_si128: quill.h:45; accepted, evidence: silicon
  pdl.pattern : benefit(3) {
    %1 = pdl.type : vector<2xi64>
    %2 = pdl.operand : %1
    %3 = pdl.operand : %1
    %4 = pdl.operation "arith.xori"(%2, %3 : !pdl.value, !pdl.value) -> (%1 : !pdl.type)
    %5 = pdl.result 0 of %4
    pdl.rewrite %4 {
      %6 = pdl.operation "isa_x86.mm_xor_si128"(%2, %3 : !pdl.value, !pdl.value) -> (%1 : !pdl.type)
      %7 = pdl.result 0 of %6
      pdl.replace %4 with (%7 : !pdl.value)
    }
  }
  // subi(i16, i16) -> i16: proved, and run on the device
  // _mm_xor_si128: quill.h:45; accepted, evidence: silicon
  // _mm_add_epi16: quill.h:3; accepted, evidence: silicon
  pdl.pattern : benefit(3) {
    %1 = pdl.type : vector<8xi16>
    %2 = pdl.operand : %1
    %3 = pdl.operand : %1
    %4 = pdl.operation "arith.subi"(%2, %3 : !pdl.value, !pdl.value) -> (%1 : !pdl.type)
    %5 = pdl.result 0 of %4
    pdl.rewrite %4 {
      %6 = pdl.attribute = dense<0xffff> : vector<8xi16>
      %7 = pdl.operation "arith.constant" {"value" = %6} -> (%1 : !pdl.type)
      %8 = pdl.result 0 of %7
      %9 = pdl.operation "isa_x86.mm_xor_si128"(%3, %8 : !pdl.value, !pdl.value) -> (%1 : !pdl.type)
      %10 = pdl.result 0 of %9
      %11 = pdl.operation "isa_x86.mm_add_epi16"(%2, %10 : !pdl.value, !pdl.value) -> (%1 : !pdl.type)
      %12 = pdl.result 0 of %11
      %13 = pdl.attribute = dense<0x1> : vector<8xi16>
      %14 = pdl.operation "arith.constant" {"value" = %13} -> (%1 : !pdl.type)
      %15 = pdl.result 0 of %14
      %16 = pdl.operation "isa_x86.mm_add_epi16"(%12, %15 : !pdl.value, !pdl.value) -> (%1 : !pdl.type)
      %17 = pdl.result 0 of %16
      pdl.replace %4 with (%17 : !pdl.value)
    }
  }
  // xori(i16, i16) -> i16: proved, and run on the device
  // _mm_xor_si128: quill.h:45; accepted, evidence: silicon
  pdl.pattern : benefit(2) {
    %1 = pdl.type : vector<8xf16>
    %2 = pdl.operand : %1
    %3 = pdl.operation "arith.negf"(%2 : !pdl.value) -> (%1 : !pdl.type)
    %4 = pdl.result 0 of %3
    pdl.rewrite %3 {
      %5 = pdl.type : vector<8xi16>
      %6 = pdl.operation "arith.bitcast"(%2 : !pdl.value) -> (%5 : !pdl.type)
      %7 = pdl.result 0 of %6
      %8 = pdl.attribute = dense<0x8000> : vector<8xi16>
      %9 = pdl.operation "arith.constant" {"value" = %8} -> (%5 : !pdl.type)
      %10 = pdl.result 0 of %9
      %11 = pdl.operation "isa_x86.mm_xor_si128"(%7, %10 : !pdl.value, !pdl.value) -> (%5 : !pdl.type)
      %12 = pdl.result 0 of %11
      %13 = pdl.operation "arith.bitcast"(%12 : !pdl.value) -> (%1 : !pdl.type)
      %14 = pdl.result 0 of %13
      pdl.replace %3 with (%14 : !pdl.value)
    }
  }
  // xori(i16, i16) -> i16: proved, and run on the device
  // _mm_xor_si128: quill.h:45; accepted, evidence: silicon
  pdl.pattern : benefit(2) {
    %1 = pdl.type : vector<8xbf16>
    %2 = pdl.operand : %1
    %3 = pdl.operation "arith.negf"(%2 : !pdl.value) -> (%1 : !pdl.type)
    %4 = pdl.result 0 of %3
    pdl.rewrite %3 {
      %5 = pdl.type : vector<8xi16>
      %6 = pdl.operation "arith.bitcast"(%2 : !pdl.value) -> (%5 : !pdl.type)
      %7 = pdl.result 0 of %6
      %8 = pdl.attribute = dense<0x8000> : vector<8xi16>
      %9 = pdl.operation "arith.constant" {"value" = %8} -> (%5 : !pdl.type)
      %10 = pdl.result 0 of %9
      %11 = pdl.operation "isa_x86.mm_xor_si128"(%7, %10 : !pdl.value, !pdl.value) -> (%5 : !pdl.type)
      %12 = pdl.result 0 of %11
      %13 = pdl.operation "arith.bitcast"(%12 : !pdl.value) -> (%1 : !pdl.type)
      %14 = pdl.result 0 of %13
      pdl.replace %3 with (%14 : !pdl.value)
    }
  }
  // xori(i32, i32) -> i32: proved, and run on the device
  // _mm_xor_si128: quill.h:45; accepted, evidence: silicon
  pdl.pattern : benefit(2) {
    %1 = pdl.type : vector<4xf32>
    %2 = pdl.operand : %1
    %3 = pdl.operation "arith.negf"(%2 : !pdl.value) -> (%1 : !pdl.type)
    %4 = pdl.result 0 of %3
    pdl.rewrite %3 {
      %5 = pdl.type : vector<4xi32>
      %6 = pdl.operation "arith.bitcast"(%2 : !pdl.value) -> (%5 : !pdl.type)
      %7 = pdl.result 0 of %6
      %8 = pdl.attribute = dense<0x80000000> : vector<4xi32>
      %9 = pdl.operation "arith.constant" {"value" = %8} -> (%5 : !pdl.type)
      %10 = pdl.result 0 of %9
      %11 = pdl.operation "isa_x86.mm_xor_si128"(%7, %10 : !pdl.value, !pdl.value) -> (%5 : !pdl.type)
      %12 = pdl.result 0 of %11
      %13 = pdl.operation "arith.bitcast"(%12 : !pdl.value) -> (%1 : !pdl.type)
      %14 = pdl.result 0 of %13
      pdl.replace %3 with (%14 : !pdl.value)
    }
  }
  // xori(i64, i64) -> i64: proved, and run on the device
  // _mm_xor_si128: quill.h:45; accepted, evidence: silicon
  pdl.pattern : benefit(2) {
    %1 = pdl.type : vector<2xf64>
    %2 = pdl.operand : %1
    %3 = pdl.operation "arith.negf"(%2 : !pdl.value) -> (%1 : !pdl.type)
    %4 = pdl.result 0 of %3
    pdl.rewrite %3 {
      %5 = pdl.type : vector<2xi64>
      %6 = pdl.operation "arith.bitcast"(%2 : !pdl.value) -> (%5 : !pdl.type)
      %7 = pdl.result 0 of %6
      %8 = pdl.attribute = dense<0x8000000000000000> : vector<2xi64>
      %9 = pdl.operation "arith.constant" {"value" = %8} -> (%5 : !pdl.type)
      %10 = pdl.result 0 of %9
      %11 = pdl.operation "isa_x86.mm_xor_si128"(%7, %10 : !pdl.value, !pdl.value) -> (%5 : !pdl.type)
      %12 = pdl.result 0 of %11
      %13 = pdl.operation "arith.bitcast"(%12 : !pdl.value) -> (%1 : !pdl.type)
      %14 = pdl.result 0 of %13
      pdl.replace %3 with (%14 : !pdl.value)
    }
  }
  // shuffle(i16, i16) -> i16: proved, and run on the device
  // _mm_unpacklo_epi16: quill.h:23; accepted, evidence: silicon
  pdl.pattern : benefit(6) {
    %1 = pdl.type : vector<8xi16>
    %2 = pdl.operand : %1
    %3 = pdl.operand : %1
    %4 = pdl.attribute = array<i64: 0, 8, 1, 9, 2, 10, 3, 11>
    %5 = pdl.operation "vector.shuffle"(%2, %3 : !pdl.value, !pdl.value) {"mask" = %4} -> (%1 : !pdl.type)
    %6 = pdl.result 0 of %5
    pdl.rewrite %5 {
      %7 = pdl.operation "isa_x86.mm_unpacklo_epi16"(%2, %3 : !pdl.value, !pdl.value) -> (%1 : !pdl.type)
      %8 = pdl.result 0 of %7
      pdl.replace %5 with (%8 : !pdl.value)
    }
  }
}
