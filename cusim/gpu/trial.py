"""One kernel on one device: is its product right, and how long does a K step take?"""

import math
from typing import Annotated, Any

import ml_dtypes  # noqa: F401 (it gives NumPy the names of bfloat16 and the 8-bit types)
import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from cusim.gpu.build import Built
from cusim.gpu.device import Device, DeviceBuffer, DeviceError, DeviceLaunch
from cusim.schedule.generate.source import KernelSource

SAMPLES = 7
# A sample repeats a short kernel for this long, so that the host's share of a launch stays out of its time.
_SAMPLE_SECONDS = 1e-3
_MOST_REPEATS = 100
# Where the inputs' pages lie changes the time by several percent, so each sample allocates this much more before them.
_SHIFT_BYTES = 6 << 20
_POISON = 0xFF  # a NaN in every output type
_GUARD_BYTES = 4096
_ROWS_AT_ONCE = 1024

Positive = Annotated[float, Meta(ge=1e-12, le=1e12)]


class Outcome(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True, omit_defaults=True):
    """What a device showed. A timing kernel has no `correct`, and the emulator gives no samples."""

    correct: bool | None = None
    fault: str = ""  # what was wrong with the product
    cycles: tuple[Positive, ...] = ()  # for each sample: the mean over all waves of the cycles for a steady K step
    workgroup_cycles: tuple[Positive, Positive] | None = None  # the 5th and 95th percentiles over workgroups
    seconds: tuple[Positive, ...] = ()  # for each sample: one launch


def run_trial(device: Device, built: Built, seed: int = 0) -> Outcome:
    """Check the product on random inputs. If the kernel is timed, time it after a warm-up and check it again."""
    source = built.source
    generator = np.random.default_rng(seed)
    kind = _element_type(source.input_dtype, source.target)
    a, b = (
        generator.standard_normal(size // kind.itemsize, np.float32).astype(kind)
        for size in (source.a_bytes, source.b_bytes)
    )
    launch = DeviceLaunch(built.compiled.binary, source.name, source.grid, source.block, source.dynamic_lds)
    with device:
        output = device.upload(np.full(source.c_bytes + _GUARD_BYTES, _POISON, np.uint8))
        counts = device.allocate(source.grid * source.waves * 2 * 8)
        with device:
            device.run(launch, [device.upload(a), device.upload(b), output, counts])
        first = device.download(output)
        if source.computes and (fault := product_fault(source, a, b, first)):
            return Outcome(correct=False, fault=fault)
        correct = True if source.computes else None
        if not source.timed:
            return Outcome(correct=correct)
        cycles, seconds = _samples(device, launch, (a, b), output, counts)
        if source.computes and not np.array_equal(first, device.download(output)):
            return Outcome(correct=False, fault="the product changed from one launch to another, as in a race")
    low, high = np.percentile(cycles, (5, 95)).round(2).tolist()
    means = tuple(cycles.mean(axis=1).round(2).tolist())
    return Outcome(correct=correct, cycles=means, workgroup_cycles=(low, high), seconds=seconds)


def product_fault(source: KernelSource, a: NDArray[Any], b: NDArray[Any], output: NDArray[np.uint8]) -> str:
    """What is wrong with `output` as C = A x B^T and the guard bytes after it; empty if nothing is."""
    if (output[source.c_bytes :] != _POISON).any():
        return "the kernel wrote past the end of C"
    kind = _element_type(source.output_dtype, source.target)
    result = output[: source.c_bytes].view(kind).reshape(source.m, source.n)
    right = b.reshape(source.n, source.k).astype(np.float32).T
    # One rounding to the output type, and summing in another order. A single wrong term, of size about 1, is more.
    relative, absolute = float(np.spacing(np.ones((), kind))), math.sqrt(source.k) / 2048
    wrong, example = 0, ""
    for top in range(0, source.m, _ROWS_AT_ONCE):
        rows = slice(top, top + _ROWS_AT_ONCE)
        wanted = a.reshape(source.m, source.k)[rows].astype(np.float32) @ right
        found = result[rows].astype(np.float32)
        misses = ~np.isclose(found, wanted, rtol=relative, atol=absolute)
        wrong += int(misses.sum())
        if wrong and not example:
            row, column = np.unravel_index(misses.argmax(), misses.shape)
            example = f"C[{top + row}, {column}] is {found[row, column]:.4g}, not {wanted[row, column]:.4g}"
    return f"{wrong:,} of {result.size:,} elements are wrong: {example}" if wrong else ""


def _samples(
    device: Device, launch: DeviceLaunch, inputs: tuple[NDArray[Any], ...], output: DeviceBuffer, counts: DeviceBuffer
) -> tuple[NDArray[np.float64], tuple[float, ...]]:
    """Cycles for a K step by sample and workgroup, and the seconds of a launch by sample."""
    cycles, seconds = [], []
    for sample in range(1, SAMPLES + 1):
        with device:
            device.allocate(sample * _SHIFT_BYTES)
            arguments = [*map(device.upload, inputs), output, counts]
            device.run(launch, arguments)
            once = device.run(launch, arguments) or _SAMPLE_SECONDS
            repeats = min(math.ceil(_SAMPLE_SECONDS / once), _MOST_REPEATS)
            device.run(launch, arguments, repeats)
            seconds.append(float(f"{device.run(launch, arguments, repeats) or 0:.5g}"))
        table = device.download(counts).view(np.uint64).reshape(launch.workgroups, -1, 2)
        if not (table.all() and seconds[-1]):
            raise DeviceError(f"{launch.name} ran, but {device.identity.name} reported no time for it")
        cycles.append((table[..., 0] / table[..., 1]).mean(axis=1))
    return np.array(cycles), tuple(seconds)


def _element_type(name: str, target: str) -> np.dtype[Any]:
    # gfx942 has its own 8-bit types, with no negative zero and a bias that is larger by one.
    eight_bit = {"fp8": "float8_e4m3fn", "bf8": "float8_e5m2"}
    if target == "gfx942":
        eight_bit = {"fp8": "float8_e4m3fnuz", "bf8": "float8_e5m2fnuz"}
    return np.dtype({"bf16": "bfloat16", "f16": "float16", "f32": "float32", **eight_bit}[name])
