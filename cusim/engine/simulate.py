"""The engine's entry point: a workload and a machine in, a timeline out."""

import operator

import numpy as np
from librt.strings import BytesWriter

from cusim import limits
from cusim.engine.operations import MATRIX, TAG_SHIFT
from cusim.engine.skip import Skipper
from cusim.engine.unit import ComputeUnit
from cusim.engine.wave import RECORD
from cusim.machine.description import Machine
from cusim.memory.setting import memory_setting
from cusim.timeline import Busy, Timeline, WaveTimeline
from cusim.workload import Workload


def simulate(
    workload: Workload, machine: Machine, memory: str | int = "loaded", *, seed: int = 0, skip: bool = True
) -> Timeline:
    """Run a workload on one compute unit. With `skip`, loops are folded once their behaviour is known."""
    setting = memory_setting(memory)
    stored = sum(len(segment.steps) for wave in workload.waves() for segment in wave.segments)
    count = stored if skip else sum(wave.length for wave in workload.waves())
    limits.require_within(count, limits.SIMULATED_INSTRUCTIONS, "instructions to simulate", workload.file or None)
    unit = ComputeUnit(workload, machine, setting, operator.index(seed))  # `random` refuses NumPy's integers
    skipper = Skipper(unit) if skip else None
    unit.run()
    usages = {"lds": unit.lds.banks}
    usages |= {f"lds_bus{number}": bus.reply for number, bus in enumerate(unit.lds.buses)}
    usages |= {"address": unit.memory.address, "memory": unit.memory.path}
    waves = _wave_timelines(unit)
    units = _matrix_pipes(unit, waves) | {name: usage.busy() for name, usage in usages.items()}
    folds = tuple(skipper.folds) if skipper else ()
    return Timeline(workload, machine, waves, units, memory=str(setting), folds=folds)


def _wave_timelines(unit: ComputeUnit) -> tuple[WaveTimeline, ...]:
    operations = unit.operations.all
    code = np.array([operation.index for operation in operations], np.int32)
    access = np.array([operation.access for operation in operations], np.int32)
    hold = np.array([operation.issue_cycles for operation in operations], np.int64)
    timelines = []
    for wave, running in zip(unit.workload.waves(), unit.waves, strict=True):
        tags, ready, issue, complete = np.frombuffer(running.log.getvalue(), "<i8").reshape(-1, RECORD).T
        number = tags >> TAG_SHIFT
        gap, stall = (tags >> 4 & 15).astype(np.uint8), (tags & 15).astype(np.uint8)
        place = (running.group, running.index, running.simd, running.slot, running.begin)
        times = (ready.copy(), issue.copy(), issue + hold[number], complete.copy())
        timelines.append(WaveTimeline(wave, *place, code[number], access[number], *times, gap, stall))
        running.log = BytesWriter()  # a long run has no room for each log twice
    return tuple(timelines)


def _matrix_pipes(unit: ComputeUnit, waves: tuple[WaveTimeline, ...]) -> dict[str, Busy]:
    busy, latency = np.zeros((2, len(unit.workload.code)), np.int64)
    for operation in unit.operations.all:
        if operation.port == MATRIX:
            busy[operation.index], latency[operation.index] = operation.busy, operation.latency
    rows = [[np.zeros((3, 0), np.int64)] for _ in unit.simds]
    for number, wave in enumerate(waves):
        mfmas = np.flatnonzero(busy[wave.code])
        start = wave.complete[mfmas] - latency[wave.code[mfmas]]
        rows[wave.simd].append(np.stack([start, start + busy[wave.code[mfmas]], np.full(len(mfmas), number)]))
    pipes = {}
    for simd, parts in enumerate(rows):
        table = np.concatenate(parts, axis=1)
        start, end, owner = table[:, np.argsort(table[0], kind="stable")]
        pipes[f"matrix{simd}"] = Busy(start, end, owner.astype(np.int32))
    return pipes
