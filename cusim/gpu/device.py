"""What cusim needs of a device: buffers, a loaded kernel, and a timed launch."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from cusim.errors import CusimError


class DeviceError(CusimError):
    """A call to a GPU's runtime failed. The message names the call and its return code."""

    exit_code = 1


class Identity(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """What a device says of itself."""

    name: str
    target: str  # gfx950, sm_90
    units: int
    dies: int | None = None  # None where the runtime does not tell
    peak_mhz: int
    l2_bytes: int
    runtime: str  # the versions of the driver and of its Python bindings


@dataclass(frozen=True, slots=True)
class DeviceBuffer:
    """Device memory."""

    address: int
    size: int


@dataclass(frozen=True, slots=True)
class DeviceLaunch:
    """A kernel and the one-dimensional grid that it runs on."""

    binary: bytes
    name: str
    workgroups: int
    threads: int
    lds: int = 0  # dynamic LDS


Argument = DeviceBuffer | int  # a pointer, or a 32-bit unsigned number


class Device(ABC):
    """Use it in a `with` block, which releases all that was made on it, also after a failure."""

    identity: Identity

    def __init__(self) -> None:
        self._held = [ExitStack()]

    def __enter__(self) -> Self:
        self._held.append(ExitStack())
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        """Blocks nest. Each releases what was made inside it, and the outermost also closes the device."""
        with ExitStack() as releases:
            if kind is not None:
                # After a fault every call fails, and the first error is the one to report.
                releases.enter_context(suppress(DeviceError))
            if len(self._held) == 2:
                releases.push(self._held[0])
            releases.push(self._held.pop())

    def upload(self, array: NDArray[Any]) -> DeviceBuffer:
        """A new buffer with the bytes of `array`."""
        buffer = self.allocate(array.nbytes)
        self._write(buffer, np.ascontiguousarray(array).reshape(-1).view(np.uint8))
        return buffer

    def tiled(self, array: NDArray[np.uint8], size: int) -> DeviceBuffer:
        """A new buffer that is full of copies of `array`."""
        buffer = self.allocate(size)
        for start in range(0, size, len(array)):
            part = array[: size - start]
            self._write(DeviceBuffer(buffer.address + start, len(part)), part)
        return buffer

    def download(self, buffer: DeviceBuffer) -> NDArray[np.uint8]:
        """A copy of the bytes of `buffer`."""
        array = np.empty(buffer.size, np.uint8)
        self._read(buffer, array)
        return array

    def _on_exit(self, release: Callable[..., object], *arguments: object) -> None:
        self._held[-1].callback(release, *arguments)

    @abstractmethod
    def allocate(self, size: int) -> DeviceBuffer:
        """A new buffer of zero bytes."""

    @abstractmethod
    def run(self, launch: DeviceLaunch, arguments: Sequence[Argument], repeats: int = 1) -> float | None:
        """Run a kernel `repeats` times in a row. Returns the mean seconds, or None if the device keeps no time."""

    @abstractmethod
    def _write(self, buffer: DeviceBuffer, array: NDArray[np.uint8]) -> None: ...

    @abstractmethod
    def _read(self, buffer: DeviceBuffer, array: NDArray[np.uint8]) -> None: ...
