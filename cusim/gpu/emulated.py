"""The emulator as a device: it runs AMD code objects for their results, and keeps no time."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cusim.emulator.execute.launch import launch as emulate
from cusim.gpu.device import Argument, Device, DeviceBuffer, DeviceLaunch, Identity
from cusim.isa.read import read_kernel


class EmulatedDevice(Device):
    """A GPU of one target with one compute unit.

    By default accesses complete as late as the waits allow, so a missing wait gives a wrong result.
    """

    def __init__(self, target: str, completion: str = "late") -> None:
        super().__init__()
        self._completion = completion
        self.identity = Identity(name="emulator", target=target, units=1, peak_mhz=0, l2_bytes=0, runtime="cusim")
        self._arrays: dict[int, NDArray[np.uint8]] = {}

    def allocate(self, size: int) -> DeviceBuffer:
        buffer = DeviceBuffer(max(self._arrays, default=0) + 1, size)
        self._arrays[buffer.address] = np.zeros(size, np.uint8)
        self._on_exit(self._arrays.pop, buffer.address)
        return buffer

    def run(self, launch: DeviceLaunch, arguments: Sequence[Argument], repeats: int = 1) -> None:
        with tempfile.TemporaryDirectory(prefix="cusim-") as folder:
            path = Path(folder, f"{launch.name}.hsaco")
            path.write_bytes(launch.binary)
            kernel = read_kernel(path, kernel=launch.name)
        values = [self._arrays[each.address] if isinstance(each, DeviceBuffer) else each for each in arguments]
        for _ in range(repeats):
            emulate(kernel, launch.workgroups, launch.threads, values, lds=launch.lds, completion=self._completion)

    def _write(self, buffer: DeviceBuffer, array: NDArray[np.uint8]) -> None:
        self._arrays[buffer.address][:] = array

    def _read(self, buffer: DeviceBuffer, array: NDArray[np.uint8]) -> None:
        array[:] = self._arrays[buffer.address]
