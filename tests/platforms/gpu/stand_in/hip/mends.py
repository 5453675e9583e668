"""What tinygrad's emulator lacks, or gets wrong, in the code that compilers write."""

import contextlib
import ctypes
import functools
from types import SimpleNamespace

import numpy as np

_SPARE = 255
_LITERAL = 255
_EXCHANGE, _UNMOVED = 0x16, 0xE4
"""Controls of DPP: `row_xmask`, which the emulator lacks, and the permutation that moves nothing."""


def _pair(scalars, number):
    return ctypes.c_uint64.from_address(scalars.value + 4 * number)


def _words(buffer, count):
    return np.ctypeslib.as_array((ctypes.c_uint32 * count).from_address(buffer.value))


def _runner(function, buffers):
    """A runner gets the buffers that it numbers: 0 is the scalar registers, and 1 the vector ones."""
    return SimpleNamespace(arg=SimpleNamespace(globals=buffers)), SimpleNamespace(fxn=function)


def _jumping(emu, instruction, name):
    """Calls and constants need the instructions that read and set the program counter."""

    def run(scalars):
        counter = _pair(scalars, emu.PC_LO_IDX)
        after = counter.value + 4
        counter.value = after if "GET" in name else _pair(scalars, instruction.ssrc0.offset).value
        if "SET" not in name:
            _pair(scalars, instruction.sdst.offset).value = after

    return _runner(run, [0])


def _skipped(emu, instruction):
    def run(scalars):
        _pair(scalars, emu.PC_LO_IDX).value += instruction.size()

    return _runner(run, [0])


def _permuting(emu, instruction, code, across):
    """The emulator's own ignores EXEC, and overwrites its source while it reads it."""

    def run(scalars, vectors):
        words, registers, lanes = _words(scalars, 256), _words(vectors, 256 * 32).reshape(256, 32), np.arange(32)
        places = instruction.src1.offset, instruction.src2.offset
        low, high = (int.from_bytes(code[8:12], "little") if at == _LITERAL else int(words[at]) for at in places)
        sources = [lane & 16 ^ 16 * across | (high << 32 | low) >> lane % 16 * 4 & 15 for lane in range(32)]
        enabled = int(words[emu.EXEC_LO.offset]) >> lanes & 1 == 1
        registers[instruction.vdst.offset % 256, enabled] = registers[instruction.src0.offset % 256, sources][enabled]
        _pair(scalars, emu.PC_LO_IDX).value += instruction.size()

    return _runner(run, [0, 1])


def _from_a_copy(emu, compiled, lanes, flipped=0):
    """The emulator goes lane by lane, so a source that is also the result has to be copied first.

    The register's number is the instruction's fifth byte, which the emulator reads as it runs. Each lane of the copy
    comes from the lane whose number differs in the `flipped` bits.
    """
    (program, runtime), order = compiled, np.arange(lanes) ^ flipped

    def run(scalars, vectors, *buffers):
        field = ctypes.c_uint8.from_address(_pair(scalars, emu.PC_LO_IDX).value + 4)
        registers, source = _words(vectors, 256 * lanes).reshape(256, lanes), field.value
        kept, registers[_SPARE], field.value = registers[_SPARE].copy(), registers[source, order], _SPARE
        runtime.fxn(*buffers)
        registers[_SPARE], field.value = kept, source

    return _runner(run, [0, 1, *program.arg.globals])


def _into_a_half(emu, compiled, instruction, shift):
    """The emulator's load of 16 bits from shared memory overwrites the whole register."""
    program, runtime = compiled

    def run(scalars, vectors, *buffers):
        register = _words(vectors, 256 * 32).reshape(256, 32)[instruction.vdst.offset % 256]
        kept = register & np.uint32(0xFFFF0000 >> shift)
        runtime.fxn(*buffers)
        enabled = int(_words(scalars, 256)[emu.EXEC_LO.offset]) >> np.arange(32) & 1 == 1
        register[enabled] = (kept | (register & 0xFFFF) << shift)[enabled]

    return _runner(run, [0, 1, *program.arg.globals])


@functools.cache
def mend(emu, family):
    compiled, begun = emu._get_runner, emu._init_wave

    @functools.cache
    def runner(code, family):
        instruction = emu.decode_inst(code, family)
        name, kind = getattr(getattr(instruction, "op", None), "name", ""), type(instruction).__name__
        if name in ("GLOBAL_INV", "GLOBAL_WB"):
            return _skipped(emu, instruction)
        if name in ("S_GETPC_B64", "S_SETPC_B64", "S_SWAPPC_B64"):
            return _jumping(emu, instruction, name)
        if name.startswith("DS_LOAD") and "_D16" in name:
            return _into_a_half(emu, compiled(code, family), instruction, 16 * name.endswith("_HI"))
        if name in ("V_PERMLANE16_B32", "V_PERMLANEX16_B32"):
            return _permuting(emu, instruction, code, "X" in name)
        if kind.endswith("DPP16") and instruction.dpp >> 4 == _EXCHANGE:
            plain = compiled(code[:5] + bytes([_UNMOVED, code[6] & ~1]) + code[7:], family)
            return _from_a_copy(emu, plain, emu._wave_size(family), instruction.dpp & 15)
        if kind.endswith("DPP16") or (kind.startswith("VOPD") and instruction.srcy0 == instruction.vdstx):
            return _from_a_copy(emu, compiled(code, family), emu._wave_size(family))
        return compiled(code, family)

    def numbered(code, first_thread, *rest):
        """From RDNA 4 on, a wave finds its number in a register of the trap handler's."""
        wave = begun(code, first_thread, *rest)
        if family == "rdna4":
            wave._write_sgpr(emu.ttmp[8].offset, first_thread // wave.wave_size << 25)
        return wave

    emu._get_runner, emu._init_wave = runner, numbered
    emu._MXCSRContext = contextlib.nullcontext  # It would flush subnormals, which the kernels ask to keep.
