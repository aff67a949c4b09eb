"""The cycles of a whole grid at one clock: each class of workgroup is simulated, and all are dealt over the units."""

import math
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from cusim.engine.simulate import simulate
from cusim.machine.description import Machine
from cusim.machine.occupancy import occupancy
from cusim.memory.dispatch import last_to_end, places_on_a_die, start_times
from cusim.memory.setting import BUSY_SETTINGS
from cusim.memory.traffic import HitRates, LaunchTraffic
from cusim.predict.classes import anchors, lengths, whole_and_edges
from cusim.predict.options import Options
from cusim.timeline import Timeline
from cusim.workload import ChipLoad, Resources, Workload
from cusim.workload.launch import Launch

_FIXED_HITS: dict[str | int, HitRates] = {"l2": (1.0, 1.0), "hbm": (0.0, 0.0)}
# A last round with less of the time, or more of the places, goes at the pace of the rest.
_SHORT_TAIL, _FULL = 0.08, 0.85


class GridCycles(NamedTuple):
    timeline: Timeline  # of the typical workgroup, with as many more as share its unit
    cycles: float  # from the first workgroup's start to the last one's end
    busy: float  # for which the mean unit holds a workgroup


class Grid:
    """A launch on a GPU: its classes of workgroup, and what the caches make of it. None of that hangs on the clock."""

    def __init__(self, launch: Launch, machine: Machine, options: Options) -> None:
        self.launch, self.machine, self.options = launch, machine, options
        self.count, self.anchors = len(launch.work), anchors(launch.work)
        self.lengths = lengths(launch.work, self.anchors)
        workload = launch.workload_of(self.anchors[0])
        self.resident = _resident(workload, machine, self.count if launch.has_grid else None)
        given = options.l2_hit, options.llc_hit
        l2_hit, llc_hit = _FIXED_HITS.get(options.memory, (None, None))
        hits = l2_hit if given[0] is None else given[0], llc_hit if given[1] is None else given[1]
        # A quiet level has no hit rates, so giving one makes the chip busy.
        self.memory = "loaded" if options.memory in _FIXED_HITS and given != (None, None) else options.memory
        warm = None if options.memory in _FIXED_HITS else options.memory != "cold"
        self.traffic = LaunchTraffic(launch, workload, machine, self.lengths, self.resident, warm, hits)
        self.anchors[0], self._edges = whole_and_edges(launch.work, self.anchors[0], self.traffic.bytes_by_workgroup())
        self.shown = self.anchors[0] if launch.shown is None else launch.shown  # the workgroup of the timeline
        self.places = places_on_a_die(machine.chip, self.resident) * machine.chip.dies
        self.priced = cache(lambda workgroup: self.traffic.priced(launch.workload_of(workgroup), workgroup))

    def on_unit(self, workgroup: int, running: int, mhz: float, rounds: int = 1) -> Workload:
        """The fullest unit, while the chip holds `running` workgroups like this one."""
        workload, resident = self.priced(workgroup), -(-running * self.resident // self.places)
        first_round = self.launch.has_grid and self.count <= self.places and self.memory in BUSY_SETTINGS
        groups = workload.groups[:1] * resident * rounds if workload.resources else workload.groups
        load = ChipLoad(running / resident, mhz, first_round, max(self.count / self.places, 1.0))
        return replace(workload, groups=groups, chip=load)

    def simulate(self, workload: Workload, *, skip: bool = True) -> Timeline:
        return simulate(workload, self.machine, self.memory, seed=self.options.seed, skip=skip)

    def cycles_at(self, mhz: float) -> GridCycles:
        machine, typical, running = self.machine, self.anchors[0], min(self.count, self.places)

        def cycles(workgroup: int, running: int, rounds: int = 1) -> int:
            return self.simulate(self.on_unit(workgroup, running, mhz, rounds)).cycles

        timeline = self.simulate(self.on_unit(typical, running, mhz), skip=self.options.skip)
        times = {self.lengths[each]: cycles(each, running) for each in self.anchors[1:]}
        times[self.lengths[typical]] = timeline.cycles
        durations = np.interp(self.lengths, *zip(*sorted(times.items()), strict=True))
        # Stores that outlive their workgroup queue up once: that spreads the units out for the rounds that follow.
        stores = timeline.last_completion - timeline.stored_cycles if machine.memory.write_rate else 0
        if self.count <= self.places:
            end = float(durations.max())
            if self.resident > 1 and len(times) > 1:
                alone = cycles(int(np.argmax(self.lengths)), self.places // self.resident) / end
                end = last_to_end(durations, self.resident, self.places // self.resident, min(alone, 1.0))
            return GridCycles(timeline, end + stores, float(durations.sum()) / self.places)
        if len(self._edges):
            durations[self._edges] = min(cycles(int(self._edges[0]), running), timeline.cycles)
        # Workgroups that share a unit drift apart, and then one's start and end hide behind another's loop.
        pace = 1.0
        if self.resident > 1 and self.count >= 2 * self.places:
            pace = min(cycles(typical, running, 2) / timeline.cycles - 1, 1.0)
        durations = durations * pace + machine.unit.dispatch / self.resident
        starts = start_times(durations, machine.chip, self.resident)
        tail, end = starts.max(), (starts + durations).max()
        in_tail = float(np.clip(starts + durations - tail, 0, None).sum())
        total = end + timeline.cycles * (1 - pace) - machine.unit.dispatch / self.resident + self._first_misses()
        total += stores
        running = max(round(in_tail / (end - tail)), 1)
        if end - tail > _SHORT_TAIL * end and running < _FULL * self.places:
            saved = (end - tail) * max(1 - cycles(typical, running) / timeline.cycles, 0)
            return GridCycles(timeline, total - saved, (durations.sum() - in_tail * saved / (end - tail)) / self.places)
        return GridCycles(timeline, float(total), float(durations.sum()) / self.places)

    def _first_misses(self) -> float:
        """The cycles that the first of several rounds waits for its code."""
        workload = self.priced(self.anchors[0])
        code_bytes = sum(
            workload.code[at].size
            for at in set().union(*(each.steps.tolist() for each in workload.groups[0][0].segments))
        )
        return math.ceil(code_bytes / 64) * self.machine.unit.instruction_miss * (self.memory in BUSY_SETTINGS)


def _resident(workload: Workload, machine: Machine, workgroups: int | None) -> int:
    """How many workgroups share a unit. A trace shows it by the places of its waves."""
    if workload.resources is None:
        return max(len({wave.place for wave in workload.waves()}) // len(workload.groups[0]), 1)
    if workgroups is not None:
        return resident_workgroups(workload.resources, machine, workgroups)
    most = occupancy(workload.resources, machine).workgroups
    return min(most, workload.resident or most)


def resident_workgroups(resources: Resources, machine: Machine, workgroups: int) -> int:
    """How many of a grid's workgroups share the fullest unit."""
    most = occupancy(resources, machine).workgroups
    return min(most, -(-workgroups // (places_on_a_die(machine.chip, 1) * machine.chip.dies)))
