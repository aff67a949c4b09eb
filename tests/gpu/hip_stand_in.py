"""The Python half of a stand-in HIP runtime, which passes launches to the emulator or to the engine.

hip-python loads its library once for good, so `install` and `run` belong in a process of their own.
"""

import ctypes
import multiprocessing
import os
import shutil
import signal
import struct
import subprocess
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from itertools import count
from pathlib import Path
from unittest.mock import patch

import loky
import numpy as np

from cusim.emulator.execute.launch import launch_packed
from cusim.gpu import build, trial
from cusim.gpu.calibration import run as calibration
from cusim.gpu.calibration.suite import probes_for
from cusim.gpu.survey import steps, take
from cusim.isa.read import decode_kernel
from tests.cli.invoke import invoke
from tests.gpu.simulated_gpu import Card, run_probe, run_scenario

LAUNCH_MILLISECONDS = 2.0
STEP_CYCLES = 1000
OUT_OF_MEMORY, NO_DEVICE, LAUNCH_FAILURE = 2, 100, 719
CODES = {"hipMalloc": OUT_OF_MEMORY, "hipGetDeviceCount": NO_DEVICE}
LARGEST_KEPT = 1 << 30  # a larger buffer keeps no bytes
RUNTIMES, LIBRARIES = [], []
UNROLLS = {}  # by kernel: the K steps of a trip, which only the emulator would find


def put(address, data):
    ctypes.memmove(address, data, len(data))


def words(address, length):
    return struct.unpack(f"{length}Q", ctypes.string_at(address, 8 * length))


class Runtime:
    """One method for each entry point, without its `hip`. Device addresses are not host addresses."""

    def __init__(self, card, failing):
        self.calls = Counter()
        self.card, self.failing = card, failing
        self.buffers, self.modules, self.functions, self.events = {}, {}, {}, {}
        self.handles = count(1 << 40, 1 << 32)
        self.now = 0.0
        self.launched = {}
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
        card = self.card
        put(pointer, f"{card.name}\0".encode())
        put(pointer + 1160, f"{card.machine().target}:sramecc+:xnack-\0".encode())
        for offset, number in {348: card.mhz * 1000, 388: card.units, 616: 4 << 20}.items():
            put(pointer + offset, struct.pack("i", number))

    def DeviceGetAttribute(self, pointer, attribute):
        assert (attribute, self.card.version >= 70_000_000) == (10018, True)  # the number of dies
        put(pointer, struct.pack("i", self.card.dies))

    def RuntimeGetVersion(self, pointer):
        put(pointer, struct.pack("i", self.card.version))

    def Malloc(self, pointer, size):
        self.make(self.buffers, pointer, np.full(size * (size <= LARGEST_KEPT), 0xA5, np.uint8))

    def Free(self, address):
        del self.buffers[address]

    def Memset(self, address, value, size):
        self.buffers[address][:size] = value

    def MemcpyHtoD(self, address, source, size):
        buffer, offset = self.buffers[address >> 32 << 32], address % (1 << 32)
        if len(buffer):
            buffer[offset : offset + size] = np.frombuffer(ctypes.string_at(source, size), np.uint8)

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
        self.now += self.execute(self.functions[function], (gx, gy, gz), (bx, by, bz), lds, kernarg)

    def execute(self, function, grid, block, lds, kernarg):
        """Returns the milliseconds."""
        if (function, kernarg) in self.launched:
            return LAUNCH_MILLISECONDS  # the same launch again would write the same bytes
        self.launched[function, kernarg] = True
        buffers = {f"the buffer at {address:#x}": (address, data) for address, data in self.buffers.items()}
        launch_packed(decoded(*function), grid, block, kernarg, buffers, lds, "early", "forward")
        if self.failing == "one bit":
            self.buffers[struct.unpack("4Q", kernarg)[2]][1] ^= 0x40
        # The emulator keeps no time. The kernel's own count of its timed steps is real.
        counts = self.buffers[struct.unpack("4Q", kernarg)[3]].view(np.uint64).reshape(-1, 2)
        counts[:, 0] = counts[:, 1] * STEP_CYCLES
        return LAUNCH_MILLISECONDS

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


class TimedRuntime(Runtime):
    """Launches take the engine's time, and compute nothing. `failing` may also be "fault:KERNEL" or "hang:KERNEL"."""

    def execute(self, function, grid, block, lds, kernarg):
        if self.failing == f"fault:{function[1]}":  # as HIP ends the process at a memory fault
            os.kill(os.getpid(), signal.SIGKILL)
        if self.failing == f"hang:{function[1]}":
            time.sleep(600)
        if function[1] in UNROLLS:
            run, numbers, records = run_scenario, (UNROLLS[function[1]],), struct.unpack("4Q", kernarg)[3]
        else:
            _, records, trips, start, span, _ = struct.unpack("2Q4I", kernarg)
            run, numbers = run_probe, (trips, span, start > 0)
        if (key := (function, grid, numbers)) not in self.launched:
            self.launched[key] = run(self.card.machine(), decoded(*function), grid[0], block[0], lds, *numbers)
        seconds, table = self.launched[key]
        self.buffers[records].view(np.uint64).reshape(grid[0], *table.shape[-2:])[:] = table
        return seconds * 1e3


def decoded(image, name):
    return decode_kernel(image, Path("kernel.hsaco"), name, None, None)


@ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.POINTER(ctypes.c_uint64))
def handler(name, arguments):
    return RUNTIMES[-1](name, arguments)


def started(folder, compiler):
    """A process in which hip-python finds the stand-in."""
    library = folder / "lib" / "libamdhip64.so"
    library.parent.mkdir()
    flags = ["-shared", "-fPIC", "-nostdlib", "-ffreestanding", "-Wl,-soname,libamdhip64.so"]
    compiler = shutil.which("cc") or shutil.which("gcc") or compiler
    subprocess.run([compiler, *flags, Path(__file__).with_suffix(".c"), "-o", library], check=True)
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), install, (library,))


def install(library):
    LIBRARIES.append(library)
    os.environ["ROCM_PATH"] = str(library.parent.parent)
    ctypes.c_void_p.in_dll(ctypes.CDLL(str(library)), "handler").value = ctypes.cast(handler, ctypes.c_void_p).value
    # Every test builds the same kernel.
    build.compile_kernel = cache(build.compile_kernel)
    checked, verified = {}, build.verified

    def verified_once(plan, source, *rest):
        UNROLLS[source.name] = plan.unroll
        return checked.get(source.text) or checked.setdefault(source.text, verified(plan, source, *rest))

    build.verified = verified_once


def run(arguments, failing="", card=Card()):  # noqa: B008
    """A command line's outcome, the calls it made, and what it left behind. `failing` is as in "hipMalloc:3"."""
    RUNTIMES.append(runtime := Runtime(card, failing))
    outcome = invoke(*arguments)
    return outcome, runtime.calls, [*runtime.complaints, *runtime.buffers, *runtime.modules, *runtime.events]


def run_timed(arguments, card, probes=None, failing="", **survey):
    """A command line's outcome on a simulated GPU. `probes` names the only ones to run; `survey` changes its limits."""

    def chosen(machine):
        return tuple(each for each in probes_for(machine) if probes is None or each.name in probes)

    RUNTIMES.append(runtime := TimedRuntime(card, failing))
    workers = partial(loky.ProcessPoolExecutor, initializer=_in_worker, initargs=(LIBRARIES[0], card, failing))
    with (
        patch.object(calibration, "probes_for", chosen),
        patch.object(trial, "result_fault", _no_fault),
        patch.multiple(take, probes_for=chosen, ProcessPoolExecutor=workers, **survey),
        patch.dict(take.STEP_SECONDS, {steps.read: 1} if failing.startswith("hang") else {}),
    ):
        outcome = invoke(*arguments)
    assert not runtime.complaints, runtime.complaints
    return outcome


def _in_worker(library, card, failing):
    install(library)
    RUNTIMES.append(TimedRuntime(card, failing))
    trial.result_fault = _no_fault


def _no_fault(*_):
    return ""
