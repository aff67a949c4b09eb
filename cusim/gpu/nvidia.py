"""An NVIDIA GPU, through the driver interface of cuda-bindings."""

from collections.abc import Sequence
from importlib import import_module, metadata
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cusim.errors import MissingToolError
from cusim.gpu.device import Argument, Device, DeviceBuffer, DeviceError, DeviceLaunch, Identity


class NvidiaDevice(Device):
    """The first GPU that CUDA_VISIBLE_DEVICES leaves."""

    def __init__(self) -> None:
        super().__init__()
        try:
            self._driver: Any = import_module("cuda.bindings.driver")
        except ImportError:
            raise MissingToolError("cuda-bindings is not installed (pip install 'cusim[nvidia]')") from None
        try:
            self._call("cuInit", 0)
            self._device = self._call("cuDeviceGet", 0)
        except DeviceError as error:
            raise MissingToolError(f"the NVIDIA driver finds no GPU ({error})") from None
        except (RuntimeError, OSError):
            raise MissingToolError("the NVIDIA driver is not installed") from None
        self.identity = self._identify()
        context = self._call("cuDevicePrimaryCtxRetain", self._device)
        self._on_exit(self._call, "cuDevicePrimaryCtxRelease", self._device)
        self._call("cuCtxSetCurrent", context)
        self._events = [self._call("cuEventCreate", 0) for _ in range(2)]
        for event in self._events:
            self._on_exit(self._call, "cuEventDestroy", event)
        self._modules: dict[bytes, Any] = {}

    def allocate(self, size: int) -> DeviceBuffer:
        address = int(self._call("cuMemAlloc", size))
        self._on_exit(self._call, "cuMemFree", address)
        self._call("cuMemsetD8", address, 0, size)
        return DeviceBuffer(address, size)

    def run(self, launch: DeviceLaunch, arguments: Sequence[Argument], repeats: int = 1) -> float:
        function = self._call("cuModuleGetFunction", self._module(launch.binary), launch.name.encode())
        dynamic = self._driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        self._call("cuFuncSetAttribute", function, dynamic, launch.lds)
        # The driver takes a pointer to each argument. A little-endian 64-bit cell serves for 32-bit ones too.
        cells = np.array([each.address if isinstance(each, DeviceBuffer) else each for each in arguments], np.uint64)
        pointers = cells.ctypes.data + cells.itemsize * np.arange(len(cells), dtype=np.uint64)
        shape = (launch.workgroups, 1, 1, launch.threads, 1, 1, launch.lds)
        start, stop = self._events
        self._call("cuEventRecord", start, 0)
        for _ in range(repeats):
            self._call("cuLaunchKernel", function, *shape, 0, pointers.ctypes.data, 0)
        self._call("cuEventRecord", stop, 0)
        self._call("cuEventSynchronize", stop)
        return float(self._call("cuEventElapsedTime", start, stop)) / 1e3 / repeats

    def _write(self, buffer: DeviceBuffer, array: NDArray[np.uint8]) -> None:
        self._call("cuMemcpyHtoD", buffer.address, array.ctypes.data, buffer.size)

    def _read(self, buffer: DeviceBuffer, array: NDArray[np.uint8]) -> None:
        self._call("cuMemcpyDtoH", array.ctypes.data, buffer.address, buffer.size)

    def _module(self, binary: bytes) -> Any:
        if binary not in self._modules:
            image = np.frombuffer(binary, np.uint8)
            self._modules[binary] = self._call("cuModuleLoadData", image.ctypes.data)
            self._on_exit(lambda: self._call("cuModuleUnload", self._modules.pop(binary)))
        return self._modules[binary]

    def _identify(self) -> Identity:
        def attribute(name: str) -> int:
            key = getattr(self._driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
            return int(self._call("cuDeviceGetAttribute", key, self._device))

        major, minor = divmod(self._call("cuDriverGetVersion") // 10, 100)
        return Identity(
            name=self._call("cuDeviceGetName", 256, self._device).split(b"\0")[0].decode(errors="replace"),
            target=f"sm_{attribute('COMPUTE_CAPABILITY_MAJOR')}{attribute('COMPUTE_CAPABILITY_MINOR')}",
            units=attribute("MULTIPROCESSOR_COUNT"),
            peak_mhz=attribute("CLOCK_RATE") // 1000,
            l2_bytes=attribute("L2_CACHE_SIZE"),
            runtime=f"CUDA driver {major}.{minor}, cuda-bindings {metadata.version('cuda-bindings')}",
        )

    def _call(self, name: str, *arguments: object) -> Any:
        status, *results = getattr(self._driver, name)(*arguments)
        if int(status):
            raise DeviceError(f"{name} failed with {status.name}")
        return results[0] if results else None
