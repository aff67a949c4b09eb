"""The steady state of the hot loop: which trips belong to it, and how long they take."""

from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from cusim.analysis.spans import Spans, between, union
from cusim.isa.instruction import Kind
from cusim.machine.matrix import mfma_cycles, mfma_flops
from cusim.timeline import Timeline, Times, WaveTimeline


class Trips(Struct, frozen=True, eq=False):
    """One wave's steady trips. Trip k is the records after `heads[k]` up to and including `heads[k + 1]`."""

    heads: NDArray[np.int64]
    times: Times  # when each head issued
    weights: NDArray[np.float64]  # how many trips of the whole run each stands for

    @property
    def records(self) -> slice:
        return slice(int(self.heads[0]) + 1, int(self.heads[-1]) + 1)


class Steady(Struct, frozen=True, eq=False):
    """The part of a run that counts as its loop."""

    trips: tuple[Trips | None, ...]  # for each wave of the timeline; None if it does not go round a loop
    pacers: tuple[int, ...]  # the waves whose trips are the iterations: those that multiply, if any does
    windows: dict[int, Spans]  # for each SIMD that holds a pacer; the whole run if there is no loop


class Loop(Struct, frozen=True):
    """Cycles per iteration in the steady state, as one wave sees them."""

    cycles_per_iteration: float  # the mean
    p5: float | None  # these four are None for a trace of totals
    median: float | None
    p95: float | None
    deviation: float | None
    error: float  # half the 95% confidence interval of the mean, where the loop was sampled
    iterations: float  # that the figures rest on, for each wave
    mfma_per_iteration: float  # of one wave that multiplies
    mfma_cycles: float  # that one workgroup needs of a matrix pipe in each iteration
    flops: float = 0.0  # of one workgroup's MFMAs in each iteration


def kinds_of(timeline: Timeline) -> NDArray[np.uint8]:
    """The Kind of each instruction of the code."""
    return np.array([instruction.kind for instruction in timeline.workload.code], np.uint8)


def steady_state(timeline: Timeline) -> Steady:
    """Every wave's trips but its first and last, which fill and drain the pipeline."""
    trips = tuple(_trips(wave, timeline) for wave in timeline.waves)
    is_mfma = kinds_of(timeline) == Kind.MFMA
    looping = {number: own for number, own in enumerate(trips) if own}
    multiplying = {n: own for n, own in looping.items() if is_mfma[timeline.waves[n].code[own.records]].any()}
    pacers = multiplying or looping
    if not pacers:
        simds = sorted({wave.simd for wave in timeline.waves})
        return Steady(trips, (), dict.fromkeys(simds, between(0, timeline.stored_cycles)))
    # One wave of a workgroup sets the window on each SIMD, which then holds a whole number of periods.
    firsts: dict[int, dict[int, Spans]] = {}
    for number, own in pacers.items():
        wave = timeline.waves[number]
        firsts.setdefault(wave.simd, {}).setdefault(wave.group, between(own.times[0], own.times[-1]))
    return Steady(trips, tuple(pacers), {simd: union(firsts[simd].values()) for simd in sorted(firsts)})


def _trips(wave: WaveTimeline, timeline: Timeline) -> Trips | None:
    heads = wave.heads
    if len(heads) < 2:
        return None
    weights = timeline.weights(wave.issue[heads[:-1]])
    # A short loop keeps what trips it has, and a trip that stands for folded copies is steady wherever it lies.
    if len(weights) > 1 and weights[0] == 1:
        heads, weights = heads[1:], weights[1:]
    if len(weights) > 1 and weights[-1] == 1:
        heads, weights = heads[:-1], weights[:-1]
    return Trips(heads, wave.issue[heads], weights)


def percentiles(values: NDArray[Any], weights: NDArray[np.float64], *percents: float) -> list[float]:
    """The least values with so many percent of the weight at or below them. (np.percentile would import numpy.ma.)"""
    order = np.argsort(values)
    reached = np.cumsum(weights[order])
    return [float(values[order[np.searchsorted(reached, reached[-1] * percent / 100)]]) for percent in percents]


def loop_of(timeline: Timeline, steady: Steady | None = None) -> Loop | None:
    """The statistics of the hot loop, or None if no wave goes round one."""
    steady = steady or steady_state(timeline)
    paced = [(timeline.waves[number], own) for number in steady.pacers if (own := steady.trips[number])]
    if not paced:
        return None
    per_trip = timeline.workload.iterations_per_trip
    cycles = np.concatenate([np.diff(own.times) for _, own in paced]) / per_trip
    weights = np.concatenate([own.weights for _, own in paced])
    mean = float(np.average(cycles, weights=weights))
    p5, median, p95 = percentiles(cycles, weights, 5, 50, 95)

    holds = mfma_cycles(timeline.workload.code, timeline.machine)
    each_flops, mfmas, pipe, flops = mfma_flops(timeline.workload.code), 0.0, 0.0, 0.0
    for wave, own in paced:
        held, starts = holds[wave.code[own.records]], own.heads[:-1] - own.heads[0]
        mfmas += float(np.add.reduceat(held > 0, starts, dtype=np.int64) @ own.weights)
        pipe += float(np.add.reduceat(held, starts) @ own.weights)
        flops += float(np.add.reduceat(each_flops[wave.code[own.records]], starts) @ own.weights)
    iterations = float(weights.sum()) * per_trip
    sharing = len(paced) / len({(wave.group, wave.simd) for wave, _ in paced})
    return Loop(
        cycles_per_iteration=mean,
        p5=p5,
        median=median,
        p95=p95,
        deviation=float(np.sqrt(np.average((cycles - mean) ** 2, weights=weights))),
        error=mean * max((fold.error for fold in timeline.folds), default=0.0),
        iterations=iterations / len(paced),
        mfma_per_iteration=mfmas / iterations,
        mfma_cycles=pipe / iterations * sharing,
        flops=flops / iterations * len(paced) / len({wave.group for wave, _ in paced}),
    )
