"""What needs attention comes in order, and says only what is so."""

from isamine.reports.attention import concerns


def test_a_stale_review_comes_before_an_erratum_and_that_before_a_refutation(stored, amend):
    amend(stored, "_mm_xor_si128", verdict="rejected", term=None, reason="Refuted.")
    built = amend(stored, "_mm_add_epi16", term="result.u8[i] = 0")
    found = [(each.slug, [built.instructions[place].name for place in each.members]) for each in concerns(built)]
    assert found[:3] == [("stale", ["_mm_add_epi16"]), ("errata", ["_mm_avg_epu8"]), ("rejected", ["_mm_xor_si128"])]


def test_pseudocode_that_only_a_compiler_bears_out_is_listed_as_that_alone(stored, amend):
    built = amend(stored, "_mm_add_epi16", evidence="compiler", manual="unchecked")
    assert [each.slug for each in concerns(built) if 0 in each.members] == ["compiler"]
