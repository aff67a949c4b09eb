"""Running microbenchmarks on a device."""

from collections.abc import Sequence
from statistics import median
from typing import Annotated

import ml_dtypes
import numpy as np
from msgspec import Meta, Struct

from cusim.gpu.calibration.probe import Probe
from cusim.gpu.device import Argument, Device, DeviceBuffer, DeviceError, DeviceLaunch
from cusim.gpu.trial import Positive
from cusim.machine.description import Machine

LAUNCHES = 5
_PITCHES = 8  # steps into which the longest pitch of rows is cut; more than LAUNCHES
_EMPTY_LAUNCHES = 100  # in a row, as one alone would time the host
# Larger than any last-level cache, and small enough for 32-bit offsets.
DATA_BYTES = 2 << 30
_STATIC_LDS = 32768  # that each kernel declares
_SLACK = 1 << 20  # a trip may run past the end of its region


class Reading(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True, omit_defaults=True):
    """What one microbenchmark measured."""

    samples: Annotated[tuple[Positive, ...], Meta(min_length=1)]  # the cycles of a trip, one for each launch
    deviation: Annotated[float, Meta(ge=0, le=1e12)] = 0.0  # of single trips, where the probe times them
    seconds: Positive  # the median launch, which holds both passes
    probe: Probe

    @property
    def cycles(self) -> float:
        return median(self.samples)


def measure(device: Device, machine: Machine, binary: bytes, probes: Sequence[Probe]) -> tuple[Reading, ...]:
    """Run the kernels of `binary`, which holds `probes`."""
    with device:
        # Random operands draw the power that real ones do, which sets the clock.
        noise = np.random.default_rng(0).standard_normal(1 << 20).astype(ml_dtypes.bfloat16)
        data = device.upload(np.resize(noise, (DATA_BYTES + _SLACK) // noise.itemsize))
        return tuple(_reading(device, machine, binary, probe, data) for probe in probes)


def _reading(device: Device, machine: Machine, binary: bytes, probe: Probe, data: DeviceBuffer) -> Reading:
    lanes = machine.unit.lanes
    workgroups = device.identity.units * probe.resident if probe.whole_chip else 1
    regions = -(-workgroups // probe.share)
    span = _span(probe, regions, device.identity.l2_bytes * (machine.chip.dies if probe.whole_chip else 1), lanes)
    # Taking most of the LDS keeps a further workgroup off the unit, and leaves room for fetches to land.
    lds = max(machine.lds.size * 3 // 4 // probe.resident - _STATIC_LDS, 0)
    launch = DeviceLaunch(binary, probe.name, workgroups, probe.waves * lanes, lds)
    cycles, deviations, times = [], [], []
    with device:
        records = device.allocate(workgroups * probe.waves * 3 * 8)
        for number in range(LAUNCHES):
            # What a cache keeps depends on where the pages lie, so a footprint starts each launch at a new place too.
            moves = probe.megabytes or (probe.footprint == "hbm" and not probe.whole_chip)
            start = number * regions * span % DATA_BYTES if moves else 0
            # HBM is a few percent faster when rows lie a power of two apart, so each launch has another pitch.
            used = span * (_PITCHES - number) // _PITCHES if probe.streams and not probe.megabytes else span
            arguments: list[Argument] = [data, records, probe.trips, start, used, probe.share, regions, 0]
            seconds = device.run(launch, arguments, _EMPTY_LAUNCHES if probe.trips == 1 else 1)
            table = device.download(records).view(np.int64).reshape(workgroups, probe.waves, 3)
            starts, stops, squares = table[:, list(probe.roles[0].waves)].transpose(2, 0, 1)
            total = float((stops.max(axis=1) - starts.min(axis=1)).mean())
            if total <= 0 or not seconds:
                raise DeviceError(f"{probe.name} ran, but {device.identity.name} reported no time for it")
            cycles.append(round(total / probe.trips, 3))
            variance = squares / probe.trips - ((stops - starts) / probe.trips) ** 2
            deviations.append(float(np.sqrt(variance.clip(0).mean())))
            times.append(float(f"{seconds:.5g}"))
    return Reading(samples=tuple(cycles), deviation=round(median(deviations), 2), seconds=median(times), probe=probe)


def _span(probe: Probe, regions: int, l2_bytes: int, lanes: int) -> int:
    """The bytes of each region. Rounding makes a footprint of private regions up to a tenth smaller than named."""
    if probe.megabytes:
        step = 2 * probe.trip_bytes(lanes) or 1  # so that every row starts a line
        return (probe.megabytes << 20) // regions // step * step
    if probe.footprint == "hbm":
        room = DATA_BYTES // (regions if probe.whole_chip else 8)  # one unit starts each launch at a new place
    else:
        # A quarter of the L2 stays resident even where each half of the chip keeps its own copy, and the first pass
        # must touch all that the second does.
        room = min(l2_bytes // 4 // regions, probe.trips * probe.trip_bytes(lanes))
    return 1 << max(room, 1).bit_length() - 1
