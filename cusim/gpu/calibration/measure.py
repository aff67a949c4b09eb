"""Running microbenchmarks on a device."""

from statistics import median
from typing import Annotated, NamedTuple

import ml_dtypes
import numpy as np
from msgspec import Meta, Struct

from cusim.gpu.calibration.probe import Probe
from cusim.gpu.device import Device, DeviceBuffer, DeviceError, DeviceLaunch
from cusim.gpu.trial import Positive
from cusim.machine.description import Machine

LAUNCHES = 5
_PITCHES = 8  # steps into which the longest pitch of rows is cut; more than LAUNCHES
_PAST_L2 = 4  # times the size of a die's L2: a footprint that it cannot keep, and the last-level cache can
# Larger than any last-level cache, and small enough for 32-bit offsets.
DATA_BYTES = 2 << 30
_STATIC_LDS = 32768  # that each kernel declares
_RECORD = 4  # numbers that each wave leaves
_SLACK = 1 << 20  # a trip may run past the end of its region


class CompiledLoop(Struct, frozen=True, forbid_unknown_fields=True):
    """One trip of a role, as the compiler left it."""

    address: Annotated[int, Meta(ge=0, le=1 << 32)]  # of its first instruction
    code: Annotated[str, Meta(min_length=1, max_length=100_000)]


class BuiltProbes(NamedTuple):
    binary: bytes
    compiler: str
    loops: dict[str, tuple[CompiledLoop, ...]]  # by probe; none for NVIDIA


class Reading(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True, omit_defaults=True):
    """What one microbenchmark measured."""

    samples: Annotated[tuple[Positive, ...], Meta(min_length=1)]  # the cycles of a trip, one for each launch
    deviation: Annotated[float, Meta(ge=0, le=1e12)] = 0.0  # of single trips, where the probe times them
    seconds: Positive  # the median launch, which holds both passes
    busy: Annotated[float, Meta(ge=0, le=1e12)] = 0.0  # cycles for which a unit ran; 0 if not recorded
    misplaced: bool = False  # what it read did not lie in the level that it names, so it sets no parameter
    probe: Probe
    loops: tuple[CompiledLoop, ...] = ()  # on AMD, one for each role

    @property
    def cycles(self) -> float:
        return median(self.samples)


def probe_data(device: Device) -> DeviceBuffer:
    """What all probes read. Random operands draw the power that real ones do, which sets the clock."""
    noise = np.random.default_rng(0).standard_normal(1 << 23, np.float32).astype(ml_dtypes.bfloat16)
    return device.tiled(noise.view(np.uint8), DATA_BYTES + _SLACK)


def run_probe(device: Device, machine: Machine, built: BuiltProbes, probe: Probe, data: DeviceBuffer) -> Reading:
    """Run one of the kernels. `machine` has the device's units and dies."""
    lanes, workgroups = machine.unit.lanes, probe.workgroups(machine.chip.units)
    span, count = regions(probe, machine)
    # Taking most of the LDS keeps a further workgroup off the unit, and leaves room for fetches to land.
    lds = max(machine.lds.size * 3 // 4 // probe.resident - _STATIC_LDS, 0)
    launch = DeviceLaunch(built.binary, probe.name, workgroups, probe.waves * lanes, lds)
    cycles, deviations, times, busy = [], [], [], []
    with device:
        records = device.allocate(workgroups * probe.waves * _RECORD * 8)
        for number in range(LAUNCHES):
            # What a cache keeps depends on where the pages lie, so a footprint starts each launch at a new place too.
            moves = probe.megabytes or (probe.footprint == "hbm" and not probe.whole_chip)
            start = number * count * span % DATA_BYTES if moves else 0
            # HBM is a few percent faster when rows lie a power of two apart, so each launch has another pitch.
            pitched = probe.streams and probe.footprint == "hbm"
            used = span * (_PITCHES - number) // _PITCHES if pitched else span
            seconds = device.run(launch, [data, records, probe.trips, start, used, 0], probe.launches)
            table = device.download(records).view(np.int64).reshape(workgroups, probe.waves, _RECORD)
            _, starts, stops, squares = table[:, list(probe.roles[0].waves)].transpose(2, 0, 1)
            total = float((stops.max(axis=1) - starts.min(axis=1)).mean())
            if total <= 0 or not seconds:
                raise DeviceError(f"{probe.name} ran, but {device.identity.name} reported no time for it")
            cycles.append(round(total / probe.trips, 3))
            variance = squares / probe.trips - ((stops - starts) / probe.trips) ** 2
            deviations.append(float(np.sqrt(variance.clip(0).mean())))
            times.append(float(f"{seconds:.5g}"))
            lives = table[..., 0].max(axis=1)
            # The cost of a launch is what it takes beyond a typical unit. Any other probe lasts as long as its slowest.
            busy.append(round(lives.mean() * probe.rounds if probe.launches > 1 else lives.max()))
    middle = int(np.argsort(times)[LAUNCHES // 2])
    return Reading(
        samples=tuple(cycles),
        deviation=round(median(deviations), 2),
        seconds=times[middle],
        busy=busy[middle],
        probe=probe,
        loops=built.loops.get(probe.name, ()),
    )


def regions(probe: Probe, machine: Machine) -> tuple[int, int]:
    """The bytes of each region, and how many there are. Rounding makes a footprint up to a tenth smaller than named."""
    chip, trip = machine.chip, probe.trip_bytes(machine.unit.lanes)
    dies = chip.dies if probe.whole_chip else 1
    on_a_die = -(-probe.workgroups(chip.units) // (dies * probe.share))
    count, step = dies * on_a_die, 2 * trip or 1  # so that every row starts a line
    if probe.megabytes:
        return (probe.megabytes << 20) // count // step * step, count
    if probe.footprint == "llc":
        return min(_PAST_L2 * chip.l2_size // on_a_die, probe.trips * trip) // step * step, count
    if probe.footprint == "hbm":
        room = DATA_BYTES // (count if probe.whole_chip else 8)  # one unit starts each launch at a new place
    else:
        # A quarter of L2 stays there even if it is written to, or if each half of the chip keeps its own copy. What is
        # read must also outgrow L1, and the first pass must touch all that the second does.
        past_l1 = 2 * machine.memory.l1_size * any(role.count("fetch") for role in probe.roles)
        room = min(max(chip.l2_size // 4 // on_a_die, past_l1), probe.trips * trip)
    return 1 << max(room, 1).bit_length() - 1, count
