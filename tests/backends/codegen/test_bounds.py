"""No data makes a kernel touch memory outside its arrays, and an access that is provably in range has no check."""

import ctypes
import operator
import random

import numpy as np
import pytest

from isamine.backends.backend import StoredBackend
from isamine.backends.codegen import program
from isamine.backends.codegen.driver import compile_file, compile_kernel, select
from isamine.errors import InputError

SEED, NESTS = 0, 80
LEAST, MOST = -(2**63), 2**63 - 1
M = "memref<20xi32>"
PART = "memref<?xi32, strided<[?], offset: ?>>"
SCATTER = """func.func @scatter(%ix: memref<4xi32>, %o: memref<4xi32>) {
  %v = arith.constant 7 : i32
  affine.for %i = 0 to 4 {
    %j = memref.load %ix[%i] : memref<4xi32>
    %k = arith.index_cast %j : i32 to index
    memref.store %v, %o[%k] : memref<4xi32> }
  return }"""


def function(body, name="f"):
    return f"""func.func @{name}(%a: {M}, %p: index, %q: index) {{
      %c0 = arith.constant 0 : index %c1 = arith.constant 1 : index %c19 = arith.constant 19 : index
      %one = arith.constant 1 : i32 %ones = arith.constant dense<1> : vector<4xi32>
      {body}
      return }}"""


def refuses(kernel, name, *scalars):
    """Whether a call is refused. Either way, the memory around the array stays as it was."""
    memory = np.zeros(220, np.int32)
    try:
        kernel.call(name, memory[100:120], *scalars)
    except InputError as error:
        assert " stopped at " in str(error)
        return True
    finally:
        assert not memory[:100].any() and not memory[120:].any()
    return False


def test_a_bad_index_is_an_error_that_names_its_place(host, command, tmp_path):
    (tmp_path / "k.mlir").write_text(SCATTER)
    compile_file(host, tmp_path / "k.mlir", tmp_path / "k.so")
    np.save(file := tmp_path / "a.npy", bad := np.int32([0, 9, 1, 2]))
    done = command("run", host, tmp_path / "k.so", file, file, "--out", tmp_path / "out")
    assert done.returncode == 2 and not (tmp_path / "out").exists()
    assert "line 6, column 5: an index is outside axis 0, whose size is 4." in " ".join(done.stderr.split())
    scatter, out = ctypes.CDLL(tmp_path / "k.so").scatter, np.zeros(16, "i4")
    assert [scatter(indices.ctypes, out.ctypes) for indices in (bad, bad % 4)] == [1, 0]
    assert out.tolist() == [7] * 3 + [0] * 13


@pytest.mark.parametrize("target", ["host", "arm", "vector_riscv", "gpu"])
def test_each_target_refuses_and_then_runs_again(request, target):
    if target == "gpu":
        request.getfixturevalue("emulator")
    kernel, out = compile_kernel(request.getfixturevalue(target), SCATTER), np.zeros(4, "i4")
    for bad in (4, -(2**30)):
        with pytest.raises(InputError, match="outside axis 0"):
            kernel(np.int32([0, bad, 1, 2]), np.zeros(4, "i4"))
    assert kernel(np.int32([0, 3, 3, 0]), out) is None
    assert out.tolist() == [7, 0, 0, 7]


def test_a_failed_check_stops_the_later_launches_of_a_gpu(gpu, emulator):
    kernel = compile_kernel(gpu, function(f"affine.for %i = 0 to 9 {{ affine.store %one, %a[%i + symbol(%p)] : {M} }}"))
    assert [refuses(kernel, "f", p, 0) for p in (11, 12, 2**20)] == [False, True, True]
    assert kernel.entry().stages == (1, 1)


ACCESSES = {
    "vector_store": (f"vector.store %ones, %a[%p] : {M}, vector<4xi32>", [(16, 0)], [(17, 0), (-1, 0), (MOST, 0)]),
    "promised_transfer": (
        f"vector.transfer_write %ones, %a[%p] {{in_bounds = [true]}} : vector<4xi32>, {M}",
        [(16, 0)],
        [(17, 0), (-1, 0)],
    ),
    "padded_transfer": (f"vector.transfer_write %ones, %a[%p] : vector<4xi32>, {M}", [(18, 0), (-2, 0), (MOST, 0)], []),
    "masked_store": (
        f"""%m = vector.create_mask %q : vector<4xi1>
        vector.maskedstore %a[%p], %m, %ones : {M}, vector<4xi1>, vector<4xi32>""",
        [(18, 2), (999, 0)],
        [(18, 3), (-1, 1)],
    ),
    "vector_scatter": (
        f"""%m = vector.constant_mask [4] : vector<4xi1> %n = arith.index_cast %q : index to i32
        %at = vector.broadcast %n : i32 to vector<4xi32>
        vector.scatter %a[%p][%at], %m, %ones : {M}, vector<4xi32>, vector<4xi1>, vector<4xi32>""",
        [(4, 15), (4, -4)],
        [(4, 16), (4, -5)],
    ),
    "position": (
        f"""%v = vector.load %a[%c0] : {M}, vector<4xi32> %x = vector.extract %v[%p] : i32 from vector<4xi32>
        memref.store %x, %a[%c0] : {M}""",
        [(3, 0)],
        [(4, 0), (-1, 0)],
    ),
    "subview": (
        f"%v = memref.subview %a[%p][%q][%c1] : {M} to {PART} linalg.fill ins(%one : i32) outs(%v : {PART})",
        [(0, 20), (19, 1), (20, 0)],
        [(1, 20), (-1, 2), (5, -1), (2, MOST)],
    ),
    "stride": (
        f"%v = memref.subview %a[%c1][%p][%q] : {M} to {PART} linalg.fill ins(%one : i32) outs(%v : {PART})",
        [(3, 9), (2, -1), (1, LEAST)],
        [(3, 10), (3, -1), (5, 2**62)],
    ),
    "reinterpreted": (
        f"""%v = memref.reinterpret_cast %a to offset: [%p], sizes: [%q], strides: [%c1] : {M} to {PART}
        linalg.fill ins(%one : i32) outs(%v : {PART})""",
        [(10, 10)],
        [(10, 11), (-1, 1)],
    ),
    "unequal_copy": (
        f"""%v = memref.subview %a[%c0][%p][%c1] : {M} to {PART} %w = memref.subview %a[%c19][%q][%c1] : {M} to {PART}
        memref.copy %v, %w : {PART} to {PART}""",
        [(1, 1)],
        [(9, 1)],
    ),
    "step": (
        f"scf.for %i = %c1 to %p step %q {{ memref.store %one, %a[%i] : {M} }}",
        [(20, 1), (25, 9), (LEAST, 1)],
        [(21, 1), (5, 0), (5, -1), (MOST, MOST - 1)],
    ),
    "far_bounds": (
        f"scf.for %i = %p to %q step %c1 {{ memref.store %one, %a[%i] : {M} }}",
        [(3, 20), (MOST, LEAST + 50), (99, 99)],
        [(-1, 4), (LEAST, MOST)],
    ),
    "division": (
        f"%r = arith.remsi %p, %q : index %d = arith.divsi %r, %q : index memref.store %one, %a[%d] : {M}",
        [(LEAST, -1), (7, 2)],
        [(7, 0)],
    ),
}


@pytest.fixture(scope="module")
def accesses(host):
    return compile_kernel(host, "".join(function(body, name) for name, (body, _, _) in ACCESSES.items()))


@pytest.mark.parametrize("name", ACCESSES)
def test_each_kind_of_access_is_refused_just_where_it_is_outside(accesses, name):
    _, good, bad = ACCESSES[name]
    assert [refuses(accesses, name, *scalars) for scalars in good + bad] == [False] * len(good) + [True] * len(bad)


def test_a_store_to_a_constant_is_refused(host):
    text = function(f"%g = memref.get_global @g : {M} memref.copy %a, %g : {M} to {M}")
    with pytest.raises(InputError, match="writes to a constant global"):
        compile_kernel(host, f'memref.global "private" constant @g : {M} = dense<{list(range(20))}> {text}')


def test_tensors_are_checked_and_results_still_come_back(host):
    text = """func.func @f(%t: tensor<2x3xi32>, %p: index, %q: index) -> (tensor<2x3xi32>, i32) {
      %x = tensor.extract %t[%p, %q] : tensor<2x3xi32>
      %u = tensor.insert %x into %t[%q, %p] : tensor<2x3xi32>
      return %u, %x : tensor<2x3xi32>, i32 }"""
    kernel, t = compile_kernel(host, text), np.arange(6, dtype="i4").reshape(2, 3)
    changed, element = kernel(t, 0, 1)
    assert (changed.tolist(), element) == ([[0, 1, 2], [1, 4, 5]], 1)
    for q, line in ((3, 2), (2, 3)):
        with pytest.raises(InputError, match=f"line {line}"):
            kernel(t, 0, q)


@pytest.mark.parametrize(
    "body",
    [
        f"affine.for %i = 0 to 20 step 4 {{ affine.vector_store %ones, %a[%i] : {M}, vector<4xi32> }}",
        f"affine.for %i = 0 to 99 {{ affine.store %one, %a[%i mod 7 + %i floordiv 8] : {M} }}",
        f"""affine.for %i = 0 to 20 step 8 {{ affine.for %j = 0 to min affine_map<(i) -> (8, 20 - i)>(%i) {{
          affine.store %one, %a[%i + %j] : {M} }} }}""",
        f"""affine.for %i = 0 to 20 step 8 {{ %n = affine.min affine_map<(i) -> (8, 20 - i)>(%i)
          %v = memref.subview %a[%i][%n][%c1] : {M} to {PART} linalg.fill ins(%one : i32) outs(%v : {PART}) }}""",
        f"%l = arith.maxsi %p, %c0 : index %h = arith.minsi %l, %c19 : index memref.store %one, %a[%h] : {M}",
        f"%in = arith.cmpi ult, %p, %c19 : index scf.if %in {{ memref.store %one, %a[%p] : {M} }}",
        f"""%x = memref.load %a[%c0] : {M} %k = arith.constant 15 : i32 %y = arith.andi %x, %k : i32
        %i = arith.index_cast %y : i32 to index memref.store %one, %a[%i] : {M}""",
    ],
)
def test_what_is_provably_in_range_has_no_check(host, body):
    (selected,) = select(StoredBackend(host), function(body), "text")
    assert selected.refusals == ()


def test_a_loop_to_an_argument_is_checked_outside_and_still_vectorized(host):
    (selected,) = select(StoredBackend(host), function(ACCESSES["far_bounds"][0]), "text")
    inner = [s for loop in selected.body if isinstance(loop, program.Loop) for s in loop.body]
    assert selected.refusals and all(isinstance(statement, program.StoreOp) for statement in inner)
    assert inner[0].value.lanes > 1


def wrapped(value):
    return (value - LEAST) % 2**64 + LEAST


OPERATIONS = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "minsi": min,
    "maxsi": max,
    "andi": operator.and_,
    "floordivsi": operator.floordiv,
    "ceildivsi": lambda a, b: -(-a // b),
    "remui": lambda a, b: a % 2**64 % (b % 2**64),
}
PREDICATES = {"slt": operator.lt, "sge": operator.ge, "eq": operator.eq, "ule": lambda a, b: a % 2**64 <= b % 2**64}


def nest(rng, names, depth):
    """Random loops and conditions around a store: their text, and a function that says whether they stay in range."""
    names, lines, steps = list(names), [], []
    for _ in range(rng.randrange(1, 4)):
        name, op, args = f"%v{len(names)}", rng.choice(list(OPERATIONS)), (rng.choice(names[-4:]), rng.choice(names))
        lines.append(f"{name} = arith.{op} {', '.join(args)} : index")
        steps.append((name, OPERATIONS[op], args))
        names.append(name)
    first, second, counter = rng.choice(names), rng.choice(names[-3:]), f"%v{len(names)}"
    kind, step = rng.choice(["for"] * 8 + list(PREDICATES)) if depth else "store", rng.choice(["%c1", "%c1", "%c3"])
    text, inner = nest(rng, [*names, *[counter] * (kind == "for")], depth - 1) if depth else ("", None)
    if kind == "for":
        lines.append(f"scf.for {counter} = {first} to {second} step {step} {{ {text} }}")
    elif depth:
        lines.append(f"%t{depth} = arith.cmpi {kind}, {second}, {first} : index scf.if %t{depth} {{ {text} }}")
    else:
        lines.append(f"memref.store %one, %a[{names[-1]}] : {M}")

    def is_safe(values):
        for name, operation, args in steps:
            values = values | {name: wrapped(operation(*map(values.get, args)))}
        if kind == "for":
            if values[second] - values[first] > 99 or values[second] > MOST - 3:
                raise TimeoutError
            return all(inner(values | {counter: at}) for at in range(values[first], values[second], values[step]))
        return (
            not PREDICATES[kind](values[second], values[first]) or inner(values)
            if depth
            else 0 <= values[names[-1]] < 20
        )

    return "\n".join(lines), is_safe


def test_random_nests_are_refused_just_where_an_interpreter_finds_a_fault(host):
    rng, constants = random.Random(SEED), {"%c0": 0, "%c1": 1, "%c3": 3, "%c19": 19}
    nests = [nest(rng, [*constants, "%p", "%q"], rng.randrange(4)) for _ in range(NESTS)]
    texts = (function(f"%c3 = arith.constant 3 : index {text}", f"f{n}") for n, (text, _) in enumerate(nests))
    kernel, outcomes = compile_kernel(host, "".join(texts)), set()
    for number, (text, is_safe) in enumerate(nests):
        for _ in range(60):
            p, q = (rng.choice([*range(-4, 24), LEAST, MOST, 2**62, -(2**62), 2**32]) for _ in range(2))
            try:
                safe = is_safe(constants | {"%p": p, "%q": q})
            except (ZeroDivisionError, TimeoutError):  # A quotient that nothing uses is not checked.
                continue
            outcomes.add(safe)
            assert refuses(kernel, f"f{number}", p, q) != safe, (text, p, q)
    assert outcomes == {True, False}


@pytest.mark.parametrize("value", [LEAST, LEAST + 1, -5, -1, 0, 1, MOST])
def test_divisions_of_indices_are_right_at_the_extremes(divisions, value):
    divisions(value, out := np.zeros(5, np.int64))
    assert out.tolist() == [-(-value // 5), value // 5, value % 5, -(-value // 5), value // 5]


@pytest.fixture(scope="module")
def divisions(host):
    lines = [f"affine.apply affine_map<()[s] -> (s {op} 5)>()[%i]" for op in ("ceildiv", "floordiv", "mod")]
    lines += [f"arith.{op} %i, %five : index" for op in ("ceildivsi", "floordivsi")]
    body = " ".join(f"%r{n} = {line} affine.store %r{n}, %o[{n}] : memref<5xindex>" for n, line in enumerate(lines))
    head = "func.func @f(%i: index, %o: memref<5xindex>)"
    return compile_kernel(host, f"{head} {{ %five = arith.constant 5 : index {body} return }}")
