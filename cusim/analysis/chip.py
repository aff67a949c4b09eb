"""Kernel time and TFLOPS of the whole chip, from the timeline of one compute unit."""

import math
from dataclasses import dataclass

import numpy as np

from cusim.analysis.spans import Spans, total
from cusim.engine.simulate import simulate
from cusim.errors import InputError
from cusim.isa.instruction import MEMORY_KINDS
from cusim.machine.description import Chip
from cusim.machine.occupancy import occupancy
from cusim.timeline import Timeline
from cusim.workload import Problem

_FASTEST_MHZ = 100_000
_SETTLING_STEPS = 100  # each multiplies the error of the clock by `clock_exponent` or less
_FIXED_HITS = {"l2": (1.0, None), "hbm": (0.0, 0.0)}  # what these settings of --memory mean


@dataclass(frozen=True, slots=True)
class Demand:
    """What a launch asks of the chip, at any clock and any hit rates."""

    problem: Problem
    memory: str  # the --memory of the simulation
    rounds: float  # the grid, over the workgroups that the chip holds at once
    cycles: float  # of the unit that gets the most workgroups, with their prologues and epilogues
    waiting: float  # of those, the ones that a busy memory system adds to a quiet L2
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
    tb_per_s: dict[str, float]  # the traffic that reaches "l2", "llc" and "hbm"
    limit: str  # "units", or the level whose bandwidth sets the time


def check_assumptions(clock_mhz: float | None, l2_hit: float | None, llc_hit: float | None) -> None:
    """Refuse a clock or a hit rate that cannot be."""
    if clock_mhz is not None and not 10 <= clock_mhz <= _FASTEST_MHZ:
        raise InputError(f"a clock of {clock_mhz:g} MHz is out of range. Give it in MHz, such as 1700.")
    for level, hit in (("L2", l2_hit), ("last-level cache", llc_hit)):
        if hit is not None and not 0 <= hit <= 1:
            raise InputError(f"a hit rate of {100 * hit:g}% in the {level} cannot be. It lies between 0% and 100%.")


def estimate_chip(
    timeline: Timeline,
    *,
    quiet: Timeline | None = None,
    clock_mhz: float | None = None,
    l2_hit: float | None = None,
    llc_hit: float | None = None,
) -> ChipEstimate | None:
    """The whole launch, or None if its size is unknown. What is not given is assumed, and stands in the result.

    `quiet` is the same workload with memory "l2". A "loaded" timeline needs it, and it is simulated if it is missing.
    """
    check_assumptions(clock_mhz, l2_hit, llc_hit)
    demand = demand_of(timeline, quiet)
    return demand and estimate(demand, timeline.machine.chip, clock_mhz=clock_mhz, l2_hit=l2_hit, llc_hit=llc_hit)


def demand_of(timeline: Timeline, quiet: Timeline | None = None) -> Demand | None:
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
    waiting = 0
    if timeline.memory == "loaded":
        waiting = max(0, timeline.cycles - (quiet or simulate(workload, machine, "l2")).cycles)
    matrix = sum(cycles for name, cycles in busy.items() if name.startswith("matrix")) / machine.unit.simds
    return Demand(
        problem=workload.problem,
        memory=timeline.memory,
        rounds=grid / (units * resident),
        cycles=repeats * timeline.cycles,
        waiting=repeats * waiting,
        matrix_cycles=matrix / groups * grid / units,
        traffic=_bytes_moved(timeline) / groups * grid,
    )


def estimate(
    demand: Demand,
    chip: Chip,
    *,
    clock_mhz: float | None = None,
    l2_hit: float | None = None,
    llc_hit: float | None = None,
) -> ChipEstimate:
    """The time that `chip` takes over `demand`."""
    usual_l2, usual_llc = usual_hit_rates(demand, chip)
    l2_hit, llc_hit = usual_l2 if l2_hit is None else l2_hit, usual_llc if llc_hit is None else llc_hit
    reaching = {"l2": 1.0, "llc": 1 - l2_hit if chip.llc_tb_per_s else 0.0, "hbm": (1 - l2_hit) * (1 - llc_hit)}
    stretch = l2_hit * chip.l2_wait + (1 - l2_hit) * (llc_hit * chip.llc_wait + (1 - llc_hit) * chip.hbm_wait)
    cycles = demand.cycles + demand.waiting * (stretch - 1)
    launch = chip.launch_us * 1e-6
    mhz = clock_mhz or chip.peak_mhz
    for _ in range(_SETTLING_STEPS):  # the clock sets the time, the time the density, and the density the clock
        times = {"units": cycles / (mhz * 1e6)}
        times |= {level: demand.traffic * reaching[level] / rate for level, rate in _bandwidths(chip, mhz).items()}
        seconds = launch + max(times.values())
        utilization = demand.matrix_cycles / (seconds * mhz * 1e6)
        used, mhz = mhz, clock_mhz or sustained_mhz(chip, demand.problem.dtype, utilization)
    return ChipEstimate(
        tflops=demand.problem.flops / seconds / 1e12,
        seconds=seconds,
        launch_seconds=launch,
        cycles=cycles,
        workgroups=demand.problem.workgroups,
        units=chip.units,
        rounds=demand.rounds,
        clock_mhz=used,
        clock_basis="given" if clock_mhz else "peak" if used == chip.peak_mhz else "sustained",
        matrix_utilization=utilization,
        l2_hit=l2_hit,
        llc_hit=llc_hit,
        tb_per_s={level: demand.traffic * share / seconds / 1e12 for level, share in reaching.items()},
        limit=max(times, key=times.__getitem__),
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


def _bandwidths(chip: Chip, mhz: float) -> dict[str, float]:
    """Bytes a second for all units together, at each level whose limit is known."""
    rates = {
        "l2": chip.dies * chip.l2_rate * mhz * 1e6,
        "llc": chip.llc_tb_per_s * 1e12,
        "hbm": chip.hbm_tb_per_s * chip.hbm_efficiency * 1e12,
    }
    return {level: rate for level, rate in rates.items() if rate}


def _bytes_moved(timeline: Timeline) -> float:
    lanes = timeline.machine.unit.lanes
    sizes = np.array([step.width * lanes if step.kind in MEMORY_KINDS else 0 for step in timeline.workload.code])
    return sum(float(sizes[wave.code] @ timeline.weights(wave.issue)) for wave in timeline.waves)
