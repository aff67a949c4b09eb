"""What the loop would take if one resource cost nothing. None of these is a kernel that could be written."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace as changed

from cusim.analysis.conflicts import bank_conflicts
from cusim.analysis.iterations import steady_state
from cusim.engine.simulate import simulate
from cusim.isa.instruction import LDS_KINDS, MEMORY_KINDS, Kind
from cusim.machine.description import Machine
from cusim.optimize.advice.hot_loop import HotLoop
from cusim.optimize.advice.trials import Trials, timing_of
from cusim.timeline import Timeline
from cusim.workload import Workload
from cusim.workload.splice import splice, without_conflicts

_ENDLESS = 1 << 30
_DEEP = 1 << 10  # entries of a queue
_REMOVED = {
    "barriers": {Kind.BARRIER},
    "valu": {Kind.VALU, Kind.PACKED, Kind.TRANSCENDENTAL},
    "scalar": {Kind.SALU, Kind.NOP},
}


class SpeedupBound(NamedTuple):
    resource: str
    cycles: float


def speedup_bounds(trials: Trials, hot: HotLoop) -> Iterator[SpeedupBound]:
    """A bound for each resource that the loop uses."""
    in_step = len(trials.timeline.workload.groups) == 1 and bool(hot.spots(Kind.BARRIER))
    for resource, workload, machine, memory in _variants(trials, hot):
        timeline = simulate(workload, machine, memory, seed=trials.seed)
        cycles = timing_of(timeline).cycles
        # Waves that no barrier holds together may take turns, so that each looks fast though all are not.
        if resource == "barriers" or not in_step:
            cycles = trials.now.cycles * _span(timeline) / _span(trials.timeline)
        yield SpeedupBound(resource, cycles)


def _variants(trials: Trials, hot: HotLoop) -> Iterator[tuple[str, Workload, Machine, str | int]]:
    workload, machine, memory = trials.timeline.workload, trials.machine, trials.memory
    kinds = {hot.code[index].kind for index in hot.indexes}
    if Kind.MFMA in kinds:
        yield "matrix", workload, _free_matrix(machine), memory
    if kinds & MEMORY_KINDS:
        yield "memory_latency", workload, _no_latency(machine), 0 if isinstance(memory, int) else memory
        cached = replace(workload, accesses=tuple(replace(access, lines=0) for access in workload.accesses))
        yield "memory", cached, _free_memory(machine), 0
    if kinds & LDS_KINDS:
        clean = without_conflicts(workload, range(len(workload.code)))
        yield "lds", clean, _free_lds(machine), memory
        if any(each.in_loop or not hot.steady.pacers for each in bank_conflicts(hot.timeline, hot.steady)):
            yield "bank_conflicts", clean, machine, memory
    for resource, removed in _REMOVED.items():
        less = _without(workload, hot, removed)
        if kinds & removed and all(wave.length for wave in less.waves()):
            yield resource, less, machine, memory


def _without(workload: Workload, hot: HotLoop, removed: set[Kind]) -> Workload:
    """The workload with these kinds of instruction taken out of its loop.

    Barriers go from the whole kernel, since all waves must have as many. A loop's head stays: it counts the trips.
    """
    heads = {wave.head for wave in workload.waves()}
    indexes = range(len(hot.code)) if Kind.BARRIER in removed else set(hot.indexes) - heads
    return splice(workload, {index: () for index in indexes if hot.code[index].kind in removed})[0]


def _span(timeline: Timeline) -> float:
    """From the first wave's entry into the loop to the start of the last wave's last trip."""
    waves = [timeline.waves[number] for number in steady_state(timeline).pacers]
    heads = [wave.issue[wave.heads[[0, -1]]] for wave in waves]
    return float(np.ptp(timeline.unfolded(np.concatenate(heads)))) if heads else timeline.cycles


def _free_matrix(machine: Machine) -> Machine:
    free = {"valu_after": 0, "packed_after": 0, "memory_after": 0, "hold": 0, "latency": 0}
    groups = {name: changed(group, cycles=machine.issue.period, **free) for name, group in machine.matrix.items()}
    return changed(machine, matrix=groups)


def _no_latency(machine: Machine) -> Machine:
    latencies = ("l1_latency", "l2_latency", "hbm_latency", "loaded_latency", "scratch_latency", "queueing")
    return changed(machine, memory=changed(machine.memory, **dict.fromkeys(latencies, 0)))


def _free_memory(machine: Machine) -> Machine:
    endless = dict.fromkeys(("address_rate", "l2_rate", "in_flight"), _ENDLESS)
    return changed(machine, memory=changed(_no_latency(machine).memory, queue=_DEEP, wake=0, **endless))


def _free_lds(machine: Machine) -> Machine:
    forms = {name: changed(form, send=0, reply=0, addresses=0) for name, form in machine.lds.forms.items()}
    return changed(machine, lds=changed(machine.lds, forms=forms, latency=0, queue=_DEEP, queue_release=0))
