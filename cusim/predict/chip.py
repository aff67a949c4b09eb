"""Kernel time and TFLOPS of the whole chip, from the timeline of one compute unit."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from cusim.analysis.spans import Spans, total
from cusim.engine.simulate import simulate
from cusim.isa.instruction import MEMORY_KINDS
from cusim.machine.description import Chip
from cusim.machine.occupancy import occupancy
from cusim.predict.options import Options
from cusim.timeline import Timeline
from cusim.workload import Problem

_SETTLING_STEPS = 100  # each multiplies the error of the clock by `clock_exponent` or less
_MOST_SIMULATIONS = 3
_SAME_CLOCK = 0.03  # clocks this near to each other need no simulation each
_SATURATED = 0.9  # a level that is this busy is the limit
_LONGEST_LATENCY = 100_000
_FIXED_HITS = {"l2": (1.0, None), "hbm": (0.0, 0.0)}  # what these settings of --memory mean


@dataclass(frozen=True, slots=True)
class Demand:
    """What a launch asks of the chip, at any clock and any hit rates."""

    problem: Problem
    memory: str  # the --memory of the simulation
    rounds: float  # the grid, over the workgroups that the chip holds at once
    cycles: float  # of the unit that gets the most workgroups, with their prologues and epilogues
    cycles_at: Callable[[int, float], float]  # the same, for a memory of this latency and these bytes a cycle
    matrix_cycles: float  # for which the mean matrix pipe of the chip is busy
    traffic: float  # bytes that all units together move to and from L2


@dataclass(frozen=True, slots=True)
class ChipEstimate:
    """One launch over the whole grid. Shares run from 0 to 1."""

    tflops: float
    seconds: float  # with the launch
    launch_seconds: float
    cycles: float  # of the busiest unit, at these hit rates
    workgroups: int
    units: int
    rounds: float
    clock_mhz: float
    clock_basis: str  # "given", "peak" or "sustained"
    matrix_utilization: float  # of all pipes, over the whole launch
    l2_hit: float
    llc_hit: float  # of what misses L2
    round_trip_ns: float | None  # of an access at these hit rates; None if the simulation's own memory is all there is
    unit_gb_per_s: float | None  # what the caches and HBM can give each unit at these hit rates; None if unknown
    tb_per_s: dict[str, float]  # the traffic that reaches "l2", "llc" and "hbm"
    limit: str  # "units", or the level whose bandwidth sets the time


def estimate_chip(timeline: Timeline, options: Options) -> ChipEstimate | None:
    """The whole launch, or None if its size is unknown. What is not given is assumed, and stands in the result."""
    if (demand := demand_of(timeline)) is None:
        return None
    return estimate(demand, timeline.machine.chip, options)


def demand_of(timeline: Timeline) -> Demand | None:
    """Scale one unit's run up to the grid."""
    workload, machine = timeline.workload, timeline.machine
    if workload.problem is None or not timeline.cycles:
        return None
    groups, grid, units = len(workload.groups), workload.problem.workgroups, machine.chip.units
    resident = min(groups, occupancy(workload.resources, machine).workgroups) if workload.resources else groups
    busy = {name: total(Spans(unit.start, unit.end), timeline) for name, unit in timeline.units.items()}
    whole, rest = divmod(math.ceil(grid / units), resident)
    # A last round with fewer workgroups on a unit is shorter only as far as they would have competed for something.
    last = 1 - max(busy.values()) / timeline.cycles * (1 - rest / resident) if rest else 0.0
    repeats = (whole + last) / math.ceil(groups / resident)
    matrix = sum(cycles for name, cycles in busy.items() if name.startswith("matrix")) / machine.unit.simds
    return Demand(
        problem=workload.problem,
        memory=timeline.memory,
        rounds=grid / (units * resident),
        cycles=repeats * timeline.cycles,
        cycles_at=lambda latency, rate: repeats * _cycles_at(timeline, latency, rate),
        matrix_cycles=matrix / groups * grid / units,
        traffic=_bytes_moved(timeline) / groups * grid,
    )


def estimate(demand: Demand, chip: Chip, options: Options) -> ChipEstimate:
    """The time that `chip` takes over `demand`.

    Memory keeps its own time, so a higher clock or more misses make it slower in cycles. Only the engine can tell how
    much of that a schedule hides, and so the unit is simulated again, with that round trip and share of the bandwidth.
    """
    clock_mhz, l2_hit, llc_hit = options.clock_mhz, options.l2_hit, options.llc_hit
    usual_l2, usual_llc = usual_hit_rates(demand, chip)
    hits = usual_l2 if l2_hit is None else l2_hit, usual_llc if llc_hit is None else llc_hit
    simulated: dict[float, float] = {}  # cycles, by the clock
    result = _settled(demand, chip, clock_mhz, hits, simulated)
    while result.round_trip_ns and len(simulated) < _MOST_SIMULATIONS:
        mhz = result.clock_mhz
        if any(abs(mhz - known) <= _SAME_CLOCK * mhz for known in simulated):
            break
        latency = min(round(result.round_trip_ns * mhz / 1000), _LONGEST_LATENCY)
        rate = (result.unit_gb_per_s or math.inf) * 1000 / mhz
        simulated[mhz] = max(demand.cycles, demand.cycles_at(latency, rate))
        result = _settled(demand, chip, clock_mhz, hits, simulated)
    return result


def _settled(
    demand: Demand, chip: Chip, clock_mhz: float | None, hits: tuple[float, float], simulated: dict[float, float]
) -> ChipEstimate:
    """The clock sets the time, the time the density and the density the clock. Go round until they agree."""
    l2_hit, llc_hit = hits
    reaching = {"l2": 1.0, "llc": 1 - l2_hit if chip.llc_tb_per_s else 0.0, "hbm": (1 - l2_hit) * (1 - llc_hit)}
    level, bandwidth = _narrowest(chip, reaching)
    moving = demand.traffic / bandwidth
    round_trip = l2_hit * chip.l2_ns + (1 - l2_hit) * (llc_hit * chip.llc_ns + (1 - llc_hit) * chip.hbm_ns)
    clocks, lengths = zip(*sorted(simulated.items() or [(0, demand.cycles)]), strict=True)
    launch = chip.launch_us * 1e-6
    following = clock_mhz or chip.peak_mhz
    for _ in range(_SETTLING_STEPS):
        mhz = following
        cycles = float(np.interp(mhz, clocks, lengths))
        seconds = launch + max(cycles / (mhz * 1e6), moving)
        utilization = demand.matrix_cycles / (seconds * mhz * 1e6)
        following = clock_mhz or sustained_mhz(chip, demand.problem.dtype, utilization)
    return ChipEstimate(
        tflops=demand.problem.flops / seconds / 1e12,
        seconds=seconds,
        launch_seconds=launch,
        cycles=cycles,
        workgroups=demand.problem.workgroups,
        units=chip.units,
        rounds=demand.rounds,
        clock_mhz=mhz,
        clock_basis="given" if clock_mhz else "peak" if mhz == chip.peak_mhz else "sustained",
        matrix_utilization=utilization,
        l2_hit=l2_hit,
        llc_hit=llc_hit,
        round_trip_ns=round_trip if round_trip and demand.memory == "loaded" else None,
        unit_gb_per_s=bandwidth / min(chip.units, demand.problem.workgroups) / 1e9 if bandwidth < math.inf else None,
        tb_per_s={name: demand.traffic * share / seconds / 1e12 for name, share in reaching.items()},
        limit=level if moving >= _SATURATED * (seconds - launch) else "units",
    )


def sustained_mhz(chip: Chip, dtype: str, utilization: float) -> float:
    """The clock that the power limit allows with the matrix pipes busy for that share of the time."""
    if not chip.dense_mhz or utilization <= 0:
        return chip.peak_mhz
    dense = chip.dense_mhz.get("fp8" if dtype == "bf8" else dtype, min(chip.dense_mhz.values()))
    return min(chip.peak_mhz, dense / math.pow(utilization, chip.clock_exponent))


def usual_hit_rates(demand: Demand, chip: Chip) -> tuple[float, float]:
    """The hit rates of L2 and the last-level cache for a grid in a good order, or those that --memory stands for."""
    footprint = demand.problem.unique_bytes
    l2_hit = min(chip.l2_hit, max(0.0, 1 - footprint / demand.traffic)) if demand.traffic else chip.l2_hit
    llc_hit = chip.llc_hit * (
        math.pow(chip.llc_reach / footprint, chip.llc_falloff) if footprint > chip.llc_reach else 1
    )
    fixed_l2, fixed_llc = _FIXED_HITS.get(demand.memory, (None, None))
    return l2_hit if fixed_l2 is None else fixed_l2, llc_hit if fixed_llc is None else fixed_llc


def _narrowest(chip: Chip, reaching: dict[str, float]) -> tuple[str, float]:
    """The level that fills first if these shares of the traffic reach each, and the bytes a second that fill it."""
    peaks = {"l2": chip.l2_tb_per_s, "llc": chip.llc_tb_per_s, "hbm": chip.hbm_tb_per_s * chip.hbm_efficiency}
    rates = {level: 1e12 * peak / reaching[level] for level, peak in peaks.items() if peak and reaching[level]}
    return min(rates.items(), key=lambda entry: entry[1], default=("l2", math.inf))


def _cycles_at(timeline: Timeline, latency: int, rate: float) -> int:
    machine = timeline.machine
    memory = replace(machine.memory, l2_rate=min(rate, machine.memory.l2_rate))  # the rate of any fixed latency
    return simulate(timeline.workload, replace(machine, memory=memory), latency).cycles


def _bytes_moved(timeline: Timeline) -> float:
    lanes = timeline.machine.unit.lanes
    sizes = np.array([step.width * lanes if step.kind in MEMORY_KINDS else 0 for step in timeline.workload.code])
    return sum(float(sizes[wave.code] @ timeline.weights(wave.issue)) for wave in timeline.waves)
