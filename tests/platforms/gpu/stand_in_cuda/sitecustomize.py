"""A stand-in for NVIDIA's driver library, under the real cuda-bindings. It is never evidence.

Python runs this file as it starts. The calls have the C prototypes of CUDA's driver API, and are as strict about their
order as its documentation is.
"""

import ctypes
import subprocess
import sys
import tempfile
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p

import numpy as np
from threads import Kernel

_LIBRARY = """
void *(*find)(const char *);
int cuGetProcAddress_v2(const char *name, void **place, int version, unsigned long long flags, int *status) {
    *place = find(name);
    return 0;
}
"""
INVALID_VALUE, NOT_INITIALIZED, INVALID_CONTEXT, NOT_FOUND, LAUNCH_FAILED = 1, 3, 201, 500, 719
CONTEXT = 0xC0DE
calls, kernels, buffers, state = {}, {}, {}, set()


def call(*types, needs="context"):
    def register(function):
        def guarded(*arguments):
            if needs and needs not in state:
                return INVALID_CONTEXT if needs == "context" else NOT_INITIALIZED
            try:
                return function(*arguments) or 0
            except Exception as error:
                print(repr(error), file=sys.stderr)
                return LAUNCH_FAILED

        calls[function.__name__.encode()] = ctypes.CFUNCTYPE(c_int, *types)(guarded)

    return register


@call(c_uint, needs=None)
def cuInit(flags):
    state.add("driver")
    return INVALID_VALUE * bool(flags)


@call(POINTER(c_int), needs=None)
def cuDriverGetVersion(version):
    version[0] = 0


@call(POINTER(c_int), needs="driver")
def cuDeviceGetCount(count):
    count[0] = 1


@call(POINTER(c_int), c_int, needs="driver")
def cuDeviceGet(device, number):
    device[0] = number


@call(POINTER(c_int), c_int, c_int, needs="driver")
def cuDeviceGetAttribute(value, attribute, device):
    value[0] = {75: 9, 76: 0}[attribute]


@call(c_void_p, c_int, c_int, needs="driver")
def cuDeviceGetName(name, room, device):
    ctypes.memmove(name, b"Stand-in\0".ljust(room, b"?"), room)


@call(POINTER(c_void_p), c_int, needs="driver")
def cuDevicePrimaryCtxRetain(context, device):
    context[0] = CONTEXT


@call(c_void_p, needs="driver")
def cuCtxSetCurrent(context):
    state.update(["context"] * (context == CONTEXT))


@call(POINTER(c_void_p), c_char_p)
def cuModuleLoadData(module, image):
    module[0] = max(kernels, default=0) + 1
    kernels[module[0]] = Kernel(image.decode())


@call(c_void_p)
def cuModuleUnload(module):
    del kernels[module]


@call(POINTER(c_void_p), c_void_p, c_char_p)
def cuModuleGetFunction(function, module, name):
    function[0] = module
    return NOT_FOUND * (name.decode() != kernels[module].name)


@call(POINTER(c_uint64), c_size_t)
def cuMemAlloc(address, size):
    address[0] = max(buffers, default=0) + (1 << 40)
    buffers[address[0]] = np.zeros(size, np.uint8)
    return INVALID_VALUE * (not size)


@call(c_uint64)
def cuMemFree(address):
    del buffers[address]


@call(c_uint64, c_void_p, c_size_t)
def cuMemcpyHtoD(address, source, size):
    buffers[address][:size] = np.frombuffer(ctypes.string_at(source, size), np.uint8)


@call(c_void_p, c_uint64, c_size_t)
def cuMemcpyDtoH(destination, address, size):
    ctypes.memmove(destination, buffers[address][:size].reshape(size).tobytes(), size)


@call(c_void_p, *[c_uint] * 7, c_void_p, POINTER(POINTER(c_uint64)), c_void_p)
def cuLaunchKernel(function, x, y, z, width, height, depth, shared, stream, parameters, extra):
    assert (y, z, width, height, depth, extra) == (1, 1, 32, 1, 1, None)
    kernels[function].run(x, [parameters[number][0] for number in range(2)], buffers)


@call()
def cuCtxSynchronize():
    pass


@ctypes.CFUNCTYPE(c_void_p, c_char_p)
def find(name):
    return ctypes.cast(calls[name], c_void_p).value if name in calls else None


def install():
    from cuda.bindings import driver

    with tempfile.NamedTemporaryFile(suffix=".so") as file:
        command = ["gcc", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-xc", "-", "-o", file.name]
        subprocess.run(command, input=_LIBRARY.encode(), check=True)
        library = ctypes.CDLL(file.name, ctypes.RTLD_GLOBAL)
    c_void_p.in_dll(library, "find").value = ctypes.cast(find, c_void_p).value
    driver.STAND_IN = True


install()
