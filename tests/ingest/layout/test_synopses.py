"""Manuals that define instructions by listing their syntax."""

SPECIFICATION = """= Q vectors

== Adding

These add each element to its partner.

----
# Plain sums
qadd.vv qd, qs1, qs2   # qd[i] = qs1[i] + qs2[i]
qadd.vx qd, qs1, rs    # vector and scalar

# qd[i] = qs1[i] - qs2[i]
qsub.vv qd, qs1, qs2
----

----
# Example of a loop
qload.v q8, (a0)
qadd.vv q8, q8, q16
----

include::more.adoc[]
"""
MORE = """== Masks

----
qand.mm qd, qs1, qs2
qor.mm qd, qs1, rs
qmove.m qd, qs1   # Pseudoinstruction for qand.mm
----

----
# Syntax pattern of all the above
qop.vv qd, qs1, qs2
----
"""
NAMES = {"qadd.vv", "qadd.vx", "qsub.vv", "qand.mm", "qor.mm"}


def test_lines_with_placeholders_define_and_examples_patterns_and_aliases_do_not(entries):
    assert set(entries({"spec.adoc": SPECIFICATION, "more.adoc": MORE})) == NAMES


def test_a_formula_in_a_comment_is_the_pseudocode_of_its_own_line_only(entries):
    found = entries({"spec.adoc": SPECIFICATION, "more.adoc": MORE})
    assert found["qadd.vv"].pseudocode.text == "qd[i] = qs1[i] + qs2[i]"
    assert found["qsub.vv"].pseudocode.text == "qd[i] = qs1[i] - qs2[i]"
    assert found["qadd.vx"].pseudocode is None
    assert found["qadd.vx"].source.line == 10
    assert "These add each element" in found["qadd.vx"].description


def test_a_chapter_that_the_main_document_leaves_out_defines_nothing(entries):
    withdrawn = "== Dots\n\n----\nqdot.vv qd, qs1, qs2\n----\n"
    assert set(entries({"spec.adoc": SPECIFICATION, "more.adoc": MORE, "dots.adoc": withdrawn})) == NAMES
