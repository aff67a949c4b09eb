"""An AMD GPU that does not exist. The engine times each launch from its code object and its addresses.

It knows nothing of probes or scenarios, but for where a kernel leaves its clock readings.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from cusim.emulator.grid.launch import kernel_launch
from cusim.machine.load import load_machine, with_values
from cusim.memory.traffic import total_traffic
from cusim.predict.chip import time_launch
from cusim.predict.grid import Grid
from cusim.predict.options import Options

SOME_UNITS = 8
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
        base = load_machine(self.gpu)
        for name in ("l2_tb_per_s", "llc_tb_per_s"):
            size[f"chip.{name}"] = getattr(base.chip, name) * self.dies / base.chip.dies
        return with_values(base, size | self.hidden)


def run_probe(machine, kernel, workgroups, threads, lds, trips, span, cold):
    """The seconds, and by workgroup and wave the `Record` of kernels/probes/run.h.

    A real chip averages out the luck of its units. That is done here where it is cheap.
    """
    simulated, rounds = min(trips, MOST_TRIPS), workgroups // machine.chip.units
    numbers = {2: simulated, 3: 0, 4: span, 5: 0}
    cold |= simulated < trips  # it is so long in order to outgrow the caches
    units = SOME_UNITS if rounds > 1 or (rounds and threads == 64) else 1
    times, timelines = zip(*_launch(machine, kernel, workgroups, threads, lds, numbers, cold, units), strict=True)
    records = np.array([_records(each, simulated)[: threads // 64] for each in timelines])
    fixed, scale = machine.chip.launch_us * 1e-6, trips / simulated
    return fixed + (np.mean(times) - fixed) * scale, np.round(records[np.arange(workgroups) % units] * scale)


def _records(timeline, trips):
    records = []
    for code, times in _clock_reads(timeline):
        is_lap = np.bincount(code)[code] > 2
        entry, before, after, *_, start, stop, end = times[~is_lap]
        laps = np.diff(times[is_lap & (times > start)])
        squares = trips * (laps.var() + ((stop - start) / trips) ** 2) if len(laps) else 0
        records.append([end - entry + after - before, start, stop, squares])
    return records


def run_scenario(machine, kernel, workgroups, threads, lds, unroll):
    """The seconds, and for each wave what `Stopwatch` of kernels/tiles.h leaves after three laps."""
    ((seconds, timeline),) = _launch(machine, kernel, workgroups, threads, lds, {}, False, 1)
    records = []
    for wave, (_, (_, start, stop)) in zip(timeline.waves, _clock_reads(timeline), strict=True):
        heads = wave.issue[wave.heads]
        records.append([stop - start, unroll * np.count_nonzero((heads >= start) & (heads < stop))])
    return seconds, np.round(np.reshape(records, (-1, threads // 64, 2)).mean(axis=0))


def _launch(machine, kernel, workgroups, threads, lds, numbers, cold, units):
    """The seconds and the timeline for each of some seeds that no prediction has. No access to memory is skipped."""
    launch = kernel_launch(kernel, machine, threads // 64, {"grid_x": workgroups, **numbers}, lds)
    skip = bool(numbers) and all(len(stream.trips) <= 2 for stream in launch.streams)

    def grid_of(memory):
        return Grid(launch, machine, Options(memory=memory, skip=skip))

    grid = grid_of("cold" if cold else "loaded")
    if workgroups == 1:  # so little traffic may leave its level quiet
        hits = skip or total_traffic(grid.traffic.by_buffer(grid.priced(0), 0)).l2_hit > 0.5
        grid = grid_of("l2") if hits else grid_of("hbm") if threads == 64 else grid
    for seed in range(1, units + 1):
        grid.options = replace(grid.options, seed=seed)
        timeline, chip = time_launch(grid)
        yield chip.seconds, timeline


def _clock_reads(timeline):
    """For each wave, the instruction and the time of every s_memtime."""
    reads_clock = np.array([each.opcode == "s_memtime" for each in timeline.workload.code])
    return [
        (wave.code[at], timeline.unfolded(wave.issue[at])) for wave in timeline.waves for at in [reads_clock[wave.code]]
    ]
