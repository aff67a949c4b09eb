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

MOST_TRIPS = 1000  # of a probe; a longer one is scaled up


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


def run_probe(machine, kernel, workgroups, threads, lds, trips, span, cold):
    """The seconds, and for each wave the `Record` of kernels/probes/run.h."""
    simulated = min(trips, MOST_TRIPS)
    numbers = {2: simulated, 3: 0, 4: span, 5: 0}
    seconds, timeline = _launch(machine, kernel, workgroups, threads, lds, numbers, cold)
    records = []
    for code, times in _clock_reads(timeline):
        is_lap = np.bincount(code)[code] > 2
        entry, *_, start, stop, before, after = times[~is_lap]
        laps = np.diff(times[is_lap & (times > start)])
        squares = simulated * (laps.var() + ((stop - start) / simulated) ** 2) if len(laps) else 0
        records.append([2 * after - before - entry, start, stop, squares])
    fixed, scale = machine.chip.launch_us * 1e-6, trips / simulated
    return fixed + (seconds - fixed) * scale, np.round(np.array(records[: threads // 64]) * scale)


def run_scenario(machine, kernel, workgroups, threads, lds, unroll):
    """The seconds, and for each wave what `Stopwatch` of kernels/tiles.h leaves after three laps."""
    seconds, timeline = _launch(machine, kernel, workgroups, threads, lds, {}, cold=False)
    records = []
    for wave, (_, (_, start, stop)) in zip(timeline.waves, _clock_reads(timeline), strict=True):
        heads = wave.issue[wave.heads]
        records.append([stop - start, unroll * np.count_nonzero((heads >= start) & (heads < stop))])
    return seconds, np.round(np.reshape(records, (-1, threads // 64, 2)).mean(axis=0))


def _launch(machine, kernel, workgroups, threads, lds, numbers, cold):
    """With another seed than any prediction has, and with every access to memory simulated."""
    launch = kernel_launch(kernel, machine, threads // 64, {"grid_x": workgroups, **numbers}, lds)
    touches_memory = not numbers or any(len(stream.trips) > 2 for stream in launch.streams)

    def timed(memory):
        return time_launch(Grid(launch, machine, Options(memory=memory, seed=7, skip=not touches_memory)))

    if workgroups == 1 and not touches_memory:
        timeline, chip = timed("l2")
        return chip.seconds, timeline
    timeline, chip = timed("cold" if cold else "loaded")
    if workgroups == 1 and (chip.l2_hit > 0.5 or threads == 64):  # so little traffic leaves the level quiet
        timeline, chip = timed("l2" if chip.l2_hit > 0.5 else "hbm")
    return chip.seconds, timeline


def _clock_reads(timeline):
    """For each wave, the instruction and the time of every s_memtime."""
    reads_clock = np.array([each.opcode == "s_memtime" for each in timeline.workload.code])
    return [
        (wave.code[at], timeline.unfolded(wave.issue[at])) for wave in timeline.waves for at in [reads_clock[wave.code]]
    ]
