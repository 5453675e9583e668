"""Runs a PTX probe on all its threads at once, with every access checked for its bounds and its alignment.

What a probe does around its instruction is interpreted. A matrix product follows the fragments that NVIDIA documents.
Any other instruction computes its draft in the build that STAND_IN_DRAFTS names, or else nonsense.
"""

import functools
import operator
import os
import re
import sys
from contextlib import contextmanager
from zipfile import is_zipfile

import ml_dtypes
import numpy as np

_PLAIN = {"mov": lambda a: a, "cvta": lambda a: a, "cvt": lambda a: a, "mad": lambda a, b, c: a * b + c}
_PLAIN |= {"shl": operator.lshift, "shr": operator.rshift, "or": operator.or_, "add": operator.add}
_PLAIN |= {"selp": lambda a, b, p: np.where(p, a, b)}
_FLOATS = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "tf32": np.float32, "f64": np.float64}
_FLOATS |= {"e4m3": ml_dtypes.float8_e4m3fn, "e5m2": ml_dtypes.float8_e5m2}
_INSTALLED = {}


def _unloaded():
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] == "isamine"}


@contextmanager
def _installed_isamine():
    """A bundle's own few modules have the package's name, and hide the rest of it."""
    bundled, path = _unloaded(), sys.path
    sys.path = [place for place in path if not is_zipfile(place)]
    sys.modules.update(_INSTALLED)
    try:
        yield
    finally:
        _INSTALLED.update(_unloaded())
        sys.modules.update(bundled)
        sys.path = path


@functools.cache
def _drafts():
    from isamine import Interpreter

    return Interpreter(os.environ["STAND_IN_DRAFTS"])


def fragment(operand, rows, bits, slot, lane):
    """The row and the column of one of a lane's elements."""
    group, place, packed = lane // 4, lane % 4, max(32 // bits, 1)
    register, along = slot // packed, place * packed + slot % packed
    if operand == "a":
        return group + register % (rows // 8) * 8, along + register // (rows // 8) * 4 * packed
    if operand == "b":
        return along + register * 4 * packed, group
    return group + slot // 2 * 8, place * 2 + slot % 2


def _elements(registers, word):
    """By warp, lane and slot."""
    data = np.stack(registers, 1).astype("<u8" if word == "f64" else "<u4").view(np.uint8)
    if word in ("u4", "s4"):
        numbers = np.stack([data & 15, data >> 4], 2).astype(np.int64)
        numbers, bits = numbers - 16 * (numbers > 7) * (word == "s4"), 4
    else:
        numbers = data.view(_FLOATS.get(word) or f"{word[0].replace('s', 'i')}{int(word[1:]) // 8}")
        bits = numbers.itemsize * 8
    return numbers.astype(np.float64).reshape(len(data) // 32, 32, -1), bits


def _product(words, sources):
    m, n, k = map(int, re.findall(r"\d+", words[3]))
    matrices = []
    for name, word, registers, shape in zip("abc", words[-3:], sources, ((m, k), (k, n), (m, n)), strict=True):
        numbers, bits = _elements(registers, word)
        places = fragment(name, m, bits, np.arange(numbers.shape[2])[None], np.arange(32)[:, None])
        matrices.append(np.zeros((len(numbers), *shape)))
        matrices[-1][:, places[0], places[1]] = numbers
    result = (matrices[0] @ matrices[1] + matrices[2])[:, places[0], places[1]]
    packed = np.ascontiguousarray(result.astype(_FLOATS.get(words[-4], np.int32)))
    return list(packed.view("<u8" if words[-4] == "f64" else "<u4").reshape(len(result) * 32, -1).T)


@_installed_isamine()
def _drafted(form, sources):
    from isamine.ir.evaluate import evaluate

    if form not in _drafts().definitions:
        return [sum(sources) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(31)] * 2
    semantics = _drafts().semantics(form)
    reads, writes = semantics.signature.reads, semantics.signature.writes
    parts = [each[:, None].view(np.uint8)[:, : o.size] for each, o in zip(sources, reads.operands, strict=True)]
    results = evaluate(semantics, np.concatenate(parts, 1))
    return [
        np.pad(results[:, at], ((0, 0), (0, 8 - at.stop + at.start))).view("<u8")[:, 0]
        for at in writes.columns.values()
    ]


class Kernel:
    def __init__(self, text):
        self.name = re.search(r"\.entry (\w+)", text)[1]
        declared = re.findall(r"\.reg \.(\w+) (.*);", text)
        self.bits = {name: int(kind[1:].replace("red", "1")) for kind, names in declared for name in names.split(", ")}
        self.lines = re.findall(r"^(\w+:)$|^ +(@%\w+ )?([a-z][\w.]*) (.*);", text, re.MULTILINE)

    def run(self, blocks, pointers, buffers):
        threads = np.arange(blocks * 32, dtype=np.uint64)
        held = {"%tid.x": threads % 32, "%ctaid.x": threads // 32, "ins": pointers[0], "outs": pointers[1]}
        at = 0
        while at < len(self.lines):
            (_, guard, form, rest), at = self.lines[at], at + 1
            active = held[guard[1:-1]] != 0 if guard else threads >= 0
            if form.startswith("bra") and active.any():
                assert active.all()
                at = [line[0] for line in self.lines].index(f"{rest}:")
            elif form and active.any():
                self._step(form, re.findall(r"\{.*?\}|[^, ]+", rest), held, active, buffers)

    def _step(self, form, operands, held, active, buffers):
        def value(text):
            if text.startswith("{"):
                return [held[name] for name in re.findall(r"%\w+", text)]
            parts = [held[each] if each in held else int(each) for each in text.strip("[]").split("+")]
            return sum(parts, np.zeros(len(active), np.uint64))

        def memory(address):
            size, base = int(words[-1][1:]) // 8, int(address[0]) >> 40 << 40
            assert not (address % size).any()
            return buffers[base], (address - base)[:, None].astype(np.int64) + np.arange(size)

        words, sources = form.split("."), [value(each) for each in operands[1:]]
        if words[0] == "mma":
            results = _product(words, sources)
        elif all(re.search(r"_\d+$|^\d+$", each) for each in operands):
            results = _drafted(form, sources)
        elif words[0] == "st":
            buffer, places = memory(value(operands[0]))
            buffer[places] = sources[0][:, None].view(np.uint8)[:, : places.shape[1]]
            return
        elif words[:2] == ["ld", "global"]:
            buffer, places = memory(sources[0])
            results = [np.ascontiguousarray(buffer[places]).view(f"<u{places.shape[1]}")[:, 0]]
        elif words[0] == "setp":
            results = [getattr(operator, words[1])(*sources)]
        else:
            results = sources if words[0] == "ld" else [_PLAIN[words[0]](*sources)]
        for name, result in zip(re.findall(r"%\w+", operands[0]), results, strict=False):
            kept = result.astype(np.uint64) & np.uint64((1 << self.bits[name]) - 1)
            held[name] = np.where(active, kept, held.get(name, np.uint64(0)))
