"""An AMD GPU, through the HIP runtime and hip-python."""

import ctypes
from collections.abc import Sequence
from importlib import import_module, metadata
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cusim.errors import MissingToolError
from cusim.gpu.device import Argument, Device, DeviceBuffer, DeviceError, DeviceLaunch, Identity

OLDEST_ROCM = (6, 3)  # the first that loads code objects of version 6, which clang writes
_TELLS_DIES = (7, 0)


class AmdDevice(Device):
    """The first GPU that HIP_VISIBLE_DEVICES leaves."""

    def __init__(self) -> None:
        super().__init__()
        try:
            self._hip: Any = import_module("hip").hip
        except (ImportError, AttributeError):
            raise MissingToolError("hip-python is not installed (pip install 'cusim[amd]')") from None
        try:
            count = self._call("hipGetDeviceCount")
        except DeviceError as error:
            raise MissingToolError(f"the HIP runtime finds no GPU ({error})") from None
        except (RuntimeError, OSError):
            raise MissingToolError("ROCm's HIP runtime is not installed, or ROCM_PATH does not name it") from None
        if not count:
            raise MissingToolError("the HIP runtime finds no GPU")
        self._call("hipSetDevice", 0)
        self.identity = self._identify()
        self._modules: dict[bytes, Any] = {}

    def allocate(self, size: int) -> DeviceBuffer:
        address = int(self._call("hipMalloc", size))
        self._on_exit(self._call, "hipFree", address)
        self._call("hipMemset", address, 0, size)
        return DeviceBuffer(address, size)

    def run(self, launch: DeviceLaunch, arguments: Sequence[Argument], repeats: int = 1) -> float:
        function = self._call("hipModuleGetFunction", self._module(launch.binary), launch.name.encode())
        # hip-python packs these into the kernel's argument segment, which HIP takes as `extra`.
        values = tuple(
            ctypes.c_uint64(each.address) if isinstance(each, DeviceBuffer) else ctypes.c_uint32(each)
            for each in arguments
        )
        shape = (launch.workgroups, 1, 1, launch.threads, 1, 1, launch.lds)
        with self:
            start, stop = self._event(), self._event()
            self._call("hipEventRecord", start, None)
            for _ in range(repeats):
                self._call("hipModuleLaunchKernel", function, *shape, None, None, values)
            self._call("hipEventRecord", stop, None)
            self._call("hipEventSynchronize", stop)
            return float(self._call("hipEventElapsedTime", start, stop)) / 1e3 / repeats

    def _write(self, buffer: DeviceBuffer, array: NDArray[np.uint8]) -> None:
        self._call("hipMemcpyHtoD", buffer.address, array.ctypes.data, buffer.size)

    def _read(self, buffer: DeviceBuffer, array: NDArray[np.uint8]) -> None:
        self._call("hipMemcpyDtoH", array.ctypes.data, buffer.address, buffer.size)

    def _event(self) -> Any:
        event = self._call("hipEventCreate")
        self._on_exit(self._call, "hipEventDestroy", event)
        return event

    def _module(self, binary: bytes) -> Any:
        if binary not in self._modules:
            self._modules[binary] = self._call("hipModuleLoadData", np.frombuffer(binary, np.uint8).ctypes.data)
            self._on_exit(lambda: self._call("hipModuleUnload", self._modules.pop(binary)))
        return self._modules[binary]

    def _identify(self) -> Identity:
        major, rest = divmod(self._call("hipRuntimeGetVersion"), 10_000_000)
        if (version := (major, rest // 100_000)) < OLDEST_ROCM:
            found, least = ("{}.{}".format(*each) for each in (version, OLDEST_ROCM))
            raise MissingToolError(f"ROCm {found} is too old to load cusim's kernels. Install ROCm {least} or later")
        dies = self._hip.hipDeviceAttribute_t.hipDeviceAttributeNumberOfXccs
        try:
            properties = self._call("hipGetDeviceProperties", 0)
        except TypeError:  # before version 10, the caller supplies the structure
            properties = self._hip.hipDeviceProp_t()
            self._call("hipGetDeviceProperties", properties, 0)
        return Identity(
            name=_text(properties.name),
            target=_text(properties.gcnArchName).split(":")[0],  # gfx942:sramecc+:xnack-
            units=int(properties.multiProcessorCount),
            dies=int(self._call("hipDeviceGetAttribute", dies, 0)) or None if version >= _TELLS_DIES else None,
            peak_mhz=int(properties.clockRate) // 1000,
            l2_bytes=int(properties.l2CacheSize),
            runtime=f"HIP {major}.{version[1]}, hip-python {metadata.version('hip-python')}",
        )

    def _call(self, name: str, *arguments: object) -> Any:
        try:
            status, *results = getattr(self._hip, name)(*arguments)
        except ValueError as error:  # a return code that is newer than the bindings
            raise DeviceError(f"{name} failed: {error}") from None
        if int(status):
            raise DeviceError(f"{name} failed with {status.name}")
        return results[0] if results else None


def _text(value: bytes | str) -> str:
    return (value.decode(errors="replace") if isinstance(value, bytes) else str(value)).split("\0")[0]
