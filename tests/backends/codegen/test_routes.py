"""A route that extends another has its code generator and its kernels."""

import json

import numpy as np
import pytest

import isamine
from isamine.knowledge import isa
from isamine.knowledge.documents import Source
from isamine.knowledge.results import OperandRecord

FIELDS = {"source": Source(file="manual.html"), "verdict": "accepted", "evidence": "silicon", "limits": ()}


@pytest.fixture(scope="module")
def reference(avx2, backend):
    """Two forms whose encoding reaches only 16 registers."""
    first, second = (OperandRecord(name=name, bits=128) for name in ("xmm1", "xmm2"))
    forms = [
        isa.Definition(
            name=name,
            syntax=f"{name} xmm1, xmm2",
            inputs=[first, second],
            outputs=[first],
            term=f"xmm1.i32[i] = xmm1.i32[i] {sign} xmm2.i32[i]",
            **FIELDS,
        )
        for name, sign in (("PADDD", "+"), ("PSUBD", "-"))
    ]
    return backend("x86-sdm", forms)


def test_the_operation_route_compiles_with_more_values_than_registers(reference):
    v = "vector<160xi32>"
    text = f"""func.func @f(%a: memref<160xi32>, %n: index) {{
      %c0 = arith.constant 0 : index
      %start = vector.load %a[%c0] : memref<160xi32>, {v}
      %r = affine.for %i = 0 to %n iter_args(%x = %start) -> {v} {{
        %y = arith.addi %x, %x : {v} affine.yield %y : {v} }}
      vector.store %r, %a[%c0] : memref<160xi32>, {v}
      return }}"""
    isamine.compile_kernel(reference, text)(a := np.arange(160, dtype="i4"), 3)
    assert a.tolist() == list(range(0, 1280, 8))


def test_the_operation_route_makes_kernels(reference):
    a, b = np.arange(74, dtype="i4").reshape(2, 37)
    assert (isamine.kernel(reference, "elementwise", a, b, formula="i32(a - b)")(a, b) == -37).all()


def test_a_pattern_sets_a_flag_as_its_probe_did(avx2, backend):
    """Only the load of the last flag writes the others."""
    first, second, carry = (OperandRecord(name=n, bits=bits) for n, bits in (("r32", 32), ("r_m32", 32), ("CF", 1)))
    move = isa.Definition(
        name="CMOVC",
        syntax="CMOVC r32, r/m32",
        inputs=[first, second, carry],
        outputs=[first],
        term="r32.u32[i] = r_m32.u32[0] if CF.u1[0] else r32.u32[0]",
        **FIELDS,
    )
    found = json.loads((backend("x86-sdm", [move]) / "backend" / "patterns.json").read_text())
    assert not found["failed"]
    assert "select(i1, i32, i32) -> i32" in {pattern["operation"] for pattern in found["patterns"] if pattern["ran"]}
