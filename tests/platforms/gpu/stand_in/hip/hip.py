"""A stand-in for HIP's runtime that runs real code objects on tinygrad's emulator. It is never evidence.

It has the calls that the launcher uses, with the arguments and results of hip-python's, and is stricter than a card.
STAND_IN_CARD gives the card's architecture, and STAND_IN_FAULT makes every launch `fail`, `hang` or `crash`.
"""

import ctypes
import enum
import os
import struct
import sys
import time
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

from .mends import mend

STAND_IN = True
hipError_t = enum.IntEnum(
    "hipError_t", {"hipSuccess": 0, "hipErrorInvalidValue": 1, "hipErrorNotFound": 500, "hipErrorLaunchFailure": 719}
)
OK = hipError_t.hipSuccess
CARD = os.environ.get("STAND_IN_CARD", "gfx1201")
_GUARD = b"\xee" * 4096
_buffers = {}


def hipInit(flags):
    return (OK if flags == 0 else hipError_t.hipErrorInvalidValue,)


def hipGetDeviceCount():
    return OK, 1


def hipDriverGetVersion():
    return OK, 0


def hipGetDeviceProperties(number):
    return OK, SimpleNamespace(name="Stand-in on an emulator", gcnArchName=f"{CARD}:xnack-")


def hipSetDevice(number):
    return (OK if number == 0 else hipError_t.hipErrorInvalidValue,)


def hipModuleLoadData(image):
    """Maps the segments of a shared object, and finds its symbols."""
    programs, sections = struct.unpack_from("<QQ", image, 32)
    program_count, _, section_count = struct.unpack_from("<HHH", image, 56)
    segments = [struct.unpack_from("<IIQQQQQQ", image, programs + 56 * n) for n in range(program_count)]
    memory = ctypes.create_string_buffer(max(each[3] + each[6] for each in segments) + 64)
    for kind, _, offset, address, _, size, _, _ in segments:
        if kind == 1:
            memory[address : address + size] = image[offset : offset + size]
    headers = [struct.unpack_from("<IIQQQQIIQQ", image, sections + 64 * n) for n in range(section_count)]
    table = next(header for header in headers if header[1] == 11)
    symbols = {}
    for name, _, _, _, value, _ in struct.iter_unpack("<IBBHQQ", image[table[4] : table[4] + table[5]]):
        start = headers[table[6]][4] + name
        symbols[image[start : image.index(0, start)]] = value
    return OK, SimpleNamespace(memory=memory, symbols=symbols)


def hipModuleUnload(module):
    module.symbols.clear()
    return (OK,)


def hipModuleGetFunction(module, name):
    if name + b".kd" not in module.symbols:
        return hipError_t.hipErrorNotFound, None
    return OK, SimpleNamespace(module=module, descriptor=module.symbols[name + b".kd"])


def hipMalloc(size):
    buffer = ctypes.create_string_buffer(bytes(size) + _GUARD, size + len(_GUARD))
    _buffers[ctypes.addressof(buffer)] = buffer
    return OK, ctypes.addressof(buffer)


def hipFree(address):
    return (OK if _buffers.pop(address).raw.endswith(_GUARD) else hipError_t.hipErrorLaunchFailure,)


def hipMemcpyHtoD(address, data, size):
    ctypes.memmove(address, data.ctypes.data, size)
    return (OK,)


def hipMemcpyDtoH(data, address, size):
    ctypes.memmove(data.ctypes.data, address, size)
    return (OK,)


def hipDeviceSynchronize():
    return (hipError_t.hipErrorLaunchFailure if os.environ.get("STAND_IN_FAULT") == "fail" else OK,)


def hipModuleLaunchKernel(kernel, x, y, z, width, height, depth, shared, stream, parameters, extra):
    match os.environ.get("STAND_IN_FAULT"):
        case "hang":
            time.sleep(600)
        case "crash":
            print("Memory access fault", flush=True)
            os._exit(134)
        case "fail":
            return (OK,)
    if os.environ["TINYGRAD"] not in sys.path:
        sys.path.insert(0, os.environ["TINYGRAD"])
        os.environ["CC"] = str(Path(__file__).parents[1] / "cc")
        os.environ["ZIG"] = str(Path(find_spec("ziglang").origin).with_name("zig"))
    from test.mockgpu.amd import emu

    family = {"gfx12": "rdna4", "gfx11": "rdna3"}.get(CARD[:5], "cdna")
    mend(emu, family)
    memory, at = kernel.module.memory, kernel.descriptor
    fixed, scratch, _, entry, _, resources, enabled = struct.unpack_from("<III4xq24xIIH", memory, at)
    resources |= -(-(fixed + shared) // 512) << 15  # The runtime fills in the size of the shared memory.
    arguments = (ctypes.c_void_p * len(extra))(*extra)
    address = ctypes.addressof(arguments)
    # The bits of `enabled` ask for scalar registers, of which only the fourth kind, the arguments' address, matters.
    before = sum(count for bit, count in enumerate((4, 2, 2)) if enabled >> bit & 1)
    registers = [0] * before + [address & 0xFFFFFFFF, address >> 32]
    start = ctypes.addressof(memory) + at + entry
    emu.run_asm(start, len(memory), x, y, z, width, height, depth, address, resources, scratch, family, registers)
    return (OK,)
