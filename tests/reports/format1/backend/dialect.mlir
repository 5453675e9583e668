// The instructions of x86, as isamine mined them. Load with: mlir-opt --irdl-file=dialect.mlir
irdl.dialect @isa_x86 {
  // _mm_add_epi16: quill.h:3; accepted, evidence: silicon
  irdl.operation @mm_add_epi16 {
    %in_left.1 = irdl.is vector<16xi8>
    %in_left.2 = irdl.is vector<8xi16>
    %in_left = irdl.any_of(%in_left.1, %in_left.2)
    %in_right.1 = irdl.is vector<16xi8>
    %in_right.2 = irdl.is vector<8xi16>
    %in_right = irdl.any_of(%in_right.1, %in_right.2)
    %out_result.1 = irdl.is vector<16xi8>
    %out_result.2 = irdl.is vector<8xi16>
    %out_result = irdl.any_of(%out_result.1, %out_result.2)
    irdl.operands(in_left: %in_left, in_right: %in_right)
    irdl.results(out_result: %out_result)
  }
  // _mm_avg_epu8: quill.h:13; accepted, evidence: silicon
  irdl.operation @mm_avg_epu8 {
    %in_left = irdl.is vector<16xi8>
    %in_right = irdl.is vector<16xi8>
    %out_result = irdl.is vector<16xi8>
    irdl.operands(in_left: %in_left, in_right: %in_right)
    irdl.results(out_result: %out_result)
  }
  // _mm_unpacklo_epi16: quill.h:23; accepted, evidence: silicon
  irdl.operation @mm_unpacklo_epi16 {
    %in_left.1 = irdl.is vector<16xi8>
    %in_left.2 = irdl.is vector<8xi16>
    %in_left = irdl.any_of(%in_left.1, %in_left.2)
    %in_right.1 = irdl.is vector<16xi8>
    %in_right.2 = irdl.is vector<8xi16>
    %in_right = irdl.any_of(%in_right.1, %in_right.2)
    %out_result.1 = irdl.is vector<16xi8>
    %out_result.2 = irdl.is vector<8xi16>
    %out_result = irdl.any_of(%out_result.1, %out_result.2)
    irdl.operands(in_left: %in_left, in_right: %in_right)
    irdl.results(out_result: %out_result)
  }
  // _mm_shuffle_epi32: quill.h:33; accepted, evidence: silicon
  irdl.operation @mm_shuffle_epi32 {
    %in_source.1 = irdl.is vector<16xi8>
    %in_source.2 = irdl.is vector<2xi64>
    %in_source = irdl.any_of(%in_source.1, %in_source.2)
    %out_result.1 = irdl.is vector<16xi8>
    %out_result.2 = irdl.is vector<2xi32>
    %out_result = irdl.any_of(%out_result.1, %out_result.2)
    %is_order = irdl.base "#builtin.integer"
    irdl.operands(in_source: %in_source)
    irdl.results(out_result: %out_result)
    irdl.attributes { "order" = %is_order }
  }
  // _mm_xor_si128: quill.h:45; accepted, evidence: silicon
  irdl.operation @mm_xor_si128 {
    %in_left.1 = irdl.is vector<16xi8>
    %in_left.2 = irdl.is vector<2xi64>
    %in_left.3 = irdl.is vector<4xi32>
    %in_left.4 = irdl.is vector<8xi16>
    %in_left = irdl.any_of(%in_left.1, %in_left.2, %in_left.3, %in_left.4)
    %in_right.1 = irdl.is vector<16xi8>
    %in_right.2 = irdl.is vector<2xi64>
    %in_right.3 = irdl.is vector<4xi32>
    %in_right.4 = irdl.is vector<8xi16>
    %in_right = irdl.any_of(%in_right.1, %in_right.2, %in_right.3, %in_right.4)
    %out_result.1 = irdl.is vector<16xi8>
    %out_result.2 = irdl.is vector<2xi64>
    %out_result.3 = irdl.is vector<4xi32>
    %out_result.4 = irdl.is vector<8xi16>
    %out_result = irdl.any_of(%out_result.1, %out_result.2, %out_result.3, %out_result.4)
    irdl.operands(in_left: %in_left, in_right: %in_right)
    irdl.results(out_result: %out_result)
  }
}
