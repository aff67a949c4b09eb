"""An AMD GPU that does not exist. The engine times each launch from its code object and its addresses.

It knows nothing of probes or scenarios, but for where a kernel leaves its clock readings.
"""

from dataclasses import dataclass, field

import numpy as np

from cusim.emulator.grid.launch import kernel_launch
from cusim.machine.load import load_machine, with_values
from cusim.predict.chip import time_launch
from cusim.predict.grid import Grid
from cusim.predict.options import Options


@dataclass(frozen=True)
class Card:
    """What the runtime tells of it, and the `hidden` parameters in which it differs from the built-in `gpu`."""

    name: str = "AMD Instinct MI355X"
    gpu: str = "mi355x"
    units: int = 256
    dies: int = 8
    mhz: int = 2400
    version: int = 70253211
    hidden: dict = field(default_factory=dict)

    def machine(self):
        size = {"chip.units": self.units, "chip.dies": self.dies, "chip.peak_mhz": self.mhz}
        return with_values(load_machine(self.gpu), size | self.hidden)


def time_kernel(machine, kernel, workgroups, threads, lds, numbers, cold):
    """The seconds of a launch, and the timeline of one unit."""
    launch = kernel_launch(kernel, machine, threads // 64, {"grid_x": workgroups, **numbers}, lds)
    grid = Grid(launch, machine, Options(memory="cold" if cold else "loaded"))
    timeline, chip = time_launch(grid)
    if workgroups == 1 and (chip.l2_hit > 0.5 or threads == 64):  # so little traffic leaves the level quiet
        timeline = time_launch(Grid(launch, machine, Options(memory="l2" if chip.l2_hit > 0.5 else "hbm")))[0]
    return chip.seconds, timeline


def clock_reads(timeline):
    """For each wave, the instruction and stored time of every s_memtime."""
    reads_clock = np.array([each.opcode == "s_memtime" for each in timeline.workload.code])
    return [(wave.code[at], wave.issue[at]) for wave in timeline.waves for at in [reads_clock[wave.code]]]


def probe_records(timeline, trips):
    """As `Record` of kernels/probes/run.h."""
    records = []
    for code, times in clock_reads(timeline):
        is_lap = np.bincount(code)[code] > 2
        entry, *passes, end = timeline.unfolded(times[~is_lap])
        start, stop = passes[-2:]
        laps = np.diff(times[is_lap & (times > times[~is_lap][-3])])
        squares = trips * (laps.var() + ((stop - start) / trips) ** 2) if len(laps) else 0
        records.append([end - entry, start, stop, squares])
    return np.round(records)


def stopwatch_records(timeline):
    """As `Stopwatch` of kernels/tiles.h, for a loop that it times in three laps."""
    records = []
    for wave, (_, times) in zip(timeline.waves, clock_reads(timeline), strict=True):
        _, start, stop = times
        heads = wave.issue[wave.heads]
        trips = timeline.weights(heads[(heads >= start) & (heads < stop)]).sum()
        records.append([np.diff(timeline.unfolded(times))[1], trips])
    return np.round(records)
