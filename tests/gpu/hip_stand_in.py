"""The Python half of a stand-in HIP runtime, which passes launches to the emulator.

hip-python loads its library once for good, so `install` and `run` belong in a process of their own.
"""

import ctypes
import os
import struct
import tempfile
from collections import Counter
from functools import cache
from itertools import count
from pathlib import Path

import numpy as np

from cusim.emulator.execute.launch import launch_packed
from cusim.gpu import build
from cusim.isa.read import read_kernel
from tests.cli.invoke import invoke

LAUNCH_MILLISECONDS = 2.0
STEP_CYCLES = 1000
OUT_OF_MEMORY, NO_DEVICE, LAUNCH_FAILURE = 2, 100, 719
CODES = {"hipMalloc": OUT_OF_MEMORY, "hipGetDeviceCount": NO_DEVICE}
# Offsets in hipDeviceProp_tR0600, and what an MI355X has there.
PROPERTIES = {
    0: b"AMD Instinct MI355X\0",
    348: struct.pack("i", 2_400_000),
    388: struct.pack("i", 256),
    616: struct.pack("i", 4 << 20),
    1160: b"gfx950:sramecc+:xnack-\0",
}
RUNTIMES = []


def put(address, data):
    ctypes.memmove(address, data, len(data))


def words(address, length):
    return struct.unpack(f"{length}Q", ctypes.string_at(address, 8 * length))


class Runtime:
    """One method for each entry point, without its `hip`. Device addresses are not host addresses."""

    def __init__(self, failing):
        self.calls = Counter()
        self.failing = failing
        self.buffers, self.modules, self.functions, self.events = {}, {}, {}, {}
        self.handles = count(1 << 40, 1 << 32)
        self.now = 0.0
        self.launched = set()
        self.complaints = []

    def __call__(self, name, arguments):
        name = name.decode()
        self.calls[name] += 1
        if f"{name}:{self.calls[name]}" == self.failing:
            return CODES.get(name, LAUNCH_FAILURE)
        method = getattr(self, name.removeprefix("hip"))
        try:
            method(*arguments[: method.__code__.co_argcount - 1])
        except Exception as error:  # ctypes would swallow it
            self.complaints.append(f"{name}: {error!r}")
            return LAUNCH_FAILURE
        return 0

    def make(self, table, pointer, value):
        handle = next(self.handles)
        table[handle] = value
        put(pointer, struct.pack("Q", handle))

    def GetDeviceCount(self, pointer):
        put(pointer, struct.pack("i", 1))

    def SetDevice(self, device):
        assert device == 0

    def GetDevicePropertiesR0600(self, pointer):
        for offset, data in PROPERTIES.items():
            put(pointer + offset, data)

    def RuntimeGetVersion(self, pointer):
        put(pointer, struct.pack("i", 70253211))

    def Malloc(self, pointer, size):
        self.make(self.buffers, pointer, np.full(size, 0xA5, np.uint8))

    def Free(self, address):
        del self.buffers[address]

    def Memset(self, address, value, size):
        self.buffers[address][:size] = value

    def MemcpyHtoD(self, address, source, size):
        self.buffers[address][:size] = np.frombuffer(ctypes.string_at(source, size), np.uint8)

    def MemcpyDtoH(self, to, address, size):
        put(to, self.buffers[address][:size].tobytes())

    def ModuleLoadData(self, pointer, image):
        # An ELF file ends with its table of sections.
        table, entry, entries = struct.unpack("<40xQ10xHH2x", ctypes.string_at(image, 64))
        self.make(self.modules, pointer, ctypes.string_at(image, table + entry * entries))

    def ModuleUnload(self, module):
        del self.modules[module]

    def ModuleGetFunction(self, pointer, module, name):
        self.make(self.functions, pointer, (self.modules[module], ctypes.string_at(name).decode()))

    def ModuleLaunchKernel(self, function, gx, gy, gz, bx, by, bz, lds, stream, parameters, extra):
        first, segment, second, size, _ = words(extra, 5)
        assert (stream, parameters, first, second) == (0, 0, 1, 2)
        kernarg = ctypes.string_at(segment, words(size, 1)[0])
        self.now += LAUNCH_MILLISECONDS
        if (self.functions[function], kernarg) in self.launched:
            return  # the same launch again would write the same bytes
        self.launched.add((self.functions[function], kernarg))
        image, name = self.functions[function]
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "kernel.hsaco").write_bytes(image)
            kernel = read_kernel(Path(folder, "kernel.hsaco"), kernel=name)
        buffers = {f"the buffer at {address:#x}": (address, data) for address, data in self.buffers.items()}
        launch_packed(kernel, (gx, gy, gz), (bx, by, bz), kernarg, buffers, lds, "early", "forward")
        if self.failing == "one bit":
            self.buffers[struct.unpack("4Q", kernarg)[2]][1] ^= 0x40
        # The emulator keeps no time. The kernel's own count of its timed steps is real.
        counts = self.buffers[struct.unpack("4Q", kernarg)[3]].view(np.uint64).reshape(-1, 2)
        counts[:, 0] = counts[:, 1] * STEP_CYCLES

    def EventCreate(self, pointer):
        self.make(self.events, pointer, None)

    def EventDestroy(self, event):
        del self.events[event]

    def EventRecord(self, event):
        assert event in self.events
        self.events[event] = self.now

    def EventSynchronize(self, event):
        assert self.events[event] is not None

    def EventElapsedTime(self, pointer, start, stop):
        put(pointer, struct.pack("f", self.events[stop] - self.events[start]))


@ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.POINTER(ctypes.c_uint64))
def handler(name, arguments):
    return RUNTIMES[-1](name, arguments)


def install(library):
    os.environ["ROCM_PATH"] = str(library.parent.parent)
    ctypes.c_void_p.in_dll(ctypes.CDLL(str(library)), "handler").value = ctypes.cast(handler, ctypes.c_void_p).value
    # Every test builds the same kernel.
    build.compile_kernel = cache(build.compile_kernel)
    checked, verified = {}, build.verified
    build.verified = lambda plan, source, *rest: (
        checked.get(source) or checked.setdefault(source, verified(plan, source, *rest))
    )


def run(arguments, failing=""):
    """A command line's outcome, the calls it made, and what it left behind. `failing` is as in "hipMalloc:3"."""
    RUNTIMES.append(runtime := Runtime(failing))
    outcome = invoke(*arguments)
    return outcome, runtime.calls, [*runtime.complaints, *runtime.buffers, *runtime.modules, *runtime.events]
