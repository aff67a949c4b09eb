"""One kernel on one device: is its result right, and how long does a K step take?"""

import math
from functools import partial
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from cusim.gpu.build import Built
from cusim.gpu.device import Device, DeviceBuffer, DeviceError, DeviceLaunch
from cusim.gpu.reference import packed, random_inputs, result_fault
from cusim.schedule.problems.arguments import shuffle

SAMPLES = 7
# A sample repeats a short kernel for this long, so that the host's share of a launch stays out of its time.
_SAMPLE_SECONDS = 1e-3
_MOST_REPEATS = 100
# Where the inputs' pages lie changes the time by several percent, so each sample allocates this much more before them.
_SHIFT_BYTES = 6 << 20
_POISON = 0xFF  # a NaN in every output type
_GUARD_BYTES = 4096

Positive = Annotated[float, Meta(ge=1e-12, le=1e12)]


class Outcome(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True, omit_defaults=True):
    """What a device showed. A timing kernel has no `correct`, and the emulator gives no samples."""

    correct: bool | None = None
    fault: str = ""  # what was wrong with the result
    cycles: tuple[Positive, ...] = ()  # for each sample: the mean over all waves of the cycles for a steady K step
    workgroup_cycles: tuple[Positive, Positive] | None = None  # the 5th and 95th percentiles over workgroups
    seconds: tuple[Positive, ...] = ()  # for each sample: one launch


def run_trial(device: Device, built: Built, seed: int = 0) -> Outcome:
    """Check the result on random inputs. If the kernel is timed, time it after a warm-up and check it again."""
    plan, size = built.plan, [*built.kernels[-1].source.arguments.values()][-1]
    with device:
        for plain in random_inputs(plan, np.random.default_rng(seed)):
            inputs = [shuffle(plan, name, packed(array)) for name, array in plain.items()]
            poison = (
                np.full([*each.source.arguments.values()][-1] + _GUARD_BYTES, _POISON, np.uint8)
                for each in built.kernels
            )
            outputs = [device.upload(each) for each in poison]
            counts = device.allocate(built.source.grid * plan.resources.waves * 2 * 8)
            with device:
                _run(device, built, [*map(device.upload, inputs)], outputs, counts)
            first = device.download(outputs[-1])
            if any((device.download(each)[-_GUARD_BYTES:] != _POISON).any() for each in outputs):
                return Outcome(correct=False, fault="the kernel wrote past the end of its output")
            if plan.exact and (fault := result_fault(plan, plain, first[:size])):
                return Outcome(correct=False, fault=fault)
        correct = True if plan.exact else None
        if not built.source.timed:
            return Outcome(correct=correct)
        tables, seconds = _samples(device, built, inputs, outputs, counts)
        if plan.exact and not np.array_equal(first, device.download(outputs[-1])):
            return Outcome(correct=False, fault="the result changed from one launch to another, as in a race")
    low, high = np.percentile((tables[..., 0] / tables[..., 1]).mean(axis=2), (5, 95)).round(2).tolist()
    means = tuple((tables[..., 0].sum(axis=(1, 2)) / tables[..., 1].sum(axis=(1, 2))).round(2).tolist())
    return Outcome(correct=correct, cycles=means, workgroup_cycles=(low, high), seconds=seconds)


def _run(
    device: Device,
    built: Built,
    inputs: list[DeviceBuffer],
    outputs: list[DeviceBuffer],
    counts: DeviceBuffer,
    repeats: int = 1,
) -> float:
    """The seconds of the kernels together. Each after the first takes the output of the one before."""
    seconds = 0.0
    for kernel, output in zip(built.kernels, outputs, strict=True):
        source = kernel.source
        launch = DeviceLaunch(kernel.compiled.binary, source.name, source.grid, source.block, source.dynamic_lds)
        seconds += device.run(launch, [*inputs, output, counts], repeats) or 0
        inputs = [output]
    return seconds


def _samples(
    device: Device, built: Built, inputs: list[NDArray[np.uint8]], outputs: list[DeviceBuffer], counts: DeviceBuffer
) -> tuple[NDArray[np.uint64], tuple[float, ...]]:
    """Cycles and K steps by sample, workgroup and wave, and the seconds of a launch by sample."""
    tables, seconds = [], []
    for sample in range(1, SAMPLES + 1):
        with device:
            device.allocate(sample * _SHIFT_BYTES)
            run = partial(_run, device, built, [*map(device.upload, inputs)], outputs, counts)
            run()
            repeats = min(math.ceil(_SAMPLE_SECONDS / (run() or _SAMPLE_SECONDS)), _MOST_REPEATS)
            run(repeats)
            seconds.append(float(f"{run(repeats):.5g}"))
        tables.append(device.download(counts).view(np.uint64).reshape(built.source.grid, -1, 2))
        if not (tables[-1].all() and seconds[-1]):
            raise DeviceError(f"{built.source.name} ran, but {device.identity.name} reported no time for it")
    return np.array(tables), tuple(seconds)
