"""The time of a whole launch, at the clock that its power allows."""

from dataclasses import dataclass, replace

import numpy as np

from cusim.analysis.phases import load_latency, memory_share, phase_shares
from cusim.memory.levels import DIRTY_SHARE, WRITE_BYTES, level_rates
from cusim.memory.setting import BUSY_SETTINGS
from cusim.memory.traffic import BufferTraffic, total_traffic
from cusim.predict.clock import arithmetic_of, sustained_mhz
from cusim.predict.grid import Grid, GridCycles
from cusim.timeline import Timeline

_SETTLING_STEPS = 40  # each multiplies the error of the clock by `clock_exponent` or less
_MOST_SIMULATIONS = 3
_SAME_CLOCK = 0.05  # clocks this near to each other need no simulation each
_LIKELY_USE = 0.8  # of the busiest resource, for a first guess at the clock
_SATURATED = 0.85  # a level that is this busy is the limit


@dataclass(frozen=True, slots=True)
class ChipEstimate:
    """One launch over the whole grid. Shares run from 0 to 1."""

    tflops: float
    seconds: float  # device time, as a profiler gives it
    launch_seconds: float
    phases: dict[str, float]  # the seconds of "launch", "start", "loop", "end" and "idle", on the mean unit
    cycles: float  # of the busiest unit
    workgroups: int
    units: int
    rounds: float  # the grid, over the workgroups that the chip holds at once
    clock_mhz: float
    clock_basis: str  # "given", "peak" or "sustained"
    matrix_utilization: float  # of all pipes, over the whole launch
    l2_hit: float  # of all requests, writes included
    llc_hit: float  # of the reads that miss L2
    round_trip_ns: float | None  # the mean of a global load; None if there is none
    unit_gb_per_s: float  # that each working unit takes from L2
    tb_per_s: dict[str, float]  # the traffic that reaches "l2", "llc" and "hbm"
    buffers: list[BufferTraffic]
    limit: str  # "units", or the level whose bandwidth sets the time
    guesses: tuple[str, ...]  # for the missing arguments and trip counts on which the time depends


def time_launch(grid: Grid) -> tuple[Timeline, ChipEstimate]:
    """The clock sets the time, the time the power, and the power the clock. Simulate until they agree."""
    launch = _Demand(grid)
    mhz = launch.first_guess()
    for _ in range(_MOST_SIMULATIONS):
        simulated, run = mhz, grid.cycles_at(mhz)
        waiting = memory_share(run.timeline) if grid.memory in BUSY_SETTINGS else 0.0
        mhz, seconds = launch.settle(run.cycles * (1 - waiting), run.cycles * waiting / (simulated * 1e6))
        if abs(mhz - simulated) <= _SAME_CLOCK * simulated or grid.memory not in BUSY_SETTINGS:
            break
    return run.timeline, launch.estimate(run, mhz, seconds)


def followed_by(first: ChipEstimate, second: ChipEstimate) -> ChipEstimate:
    """Two kernels that do one job. The flops, clock and grid are the first's, and the second counts as its end."""
    seconds, buffers = first.seconds + second.seconds, [*first.buffers, *second.buffers]
    phases = first.phases | {"end": first.phases["end"] + second.seconds}
    rates = {
        name: (rate * first.seconds + second.tb_per_s[name] * second.seconds) / seconds
        for name, rate in first.tb_per_s.items()
    }
    names = dict.fromkeys(each.buffer for each in buffers)
    return replace(
        first,
        seconds=seconds,
        tflops=first.tflops * first.seconds / seconds,
        matrix_utilization=first.matrix_utilization * first.seconds / seconds,
        phases=phases,
        l2_hit=total_traffic(buffers).l2_hit,
        tb_per_s=rates,
        buffers=[total_traffic([each for each in buffers if each.buffer == name], name) for name in names],
    )


class _Demand:
    """What a launch asks of the chip at any clock."""

    def __init__(self, grid: Grid) -> None:
        self._grid, self._chip = grid, grid.machine.chip
        workload = grid.priced(grid.anchors[0])
        self._buffers = grid.traffic.by_buffer(workload, grid.anchors[0])
        self._total = total = total_traffic(self._buffers)
        self._bytes = {"l2": total.l2_bytes, "llc": total.llc_bytes * bool(self._chip.llc_size), "hbm": total.hbm_bytes}
        known = sorted(
            (grid.lengths[each], arithmetic_of(grid.launch.workload_of(each), grid.machine)) for each in grid.anchors
        )
        lengths, columns = [length for length, _ in known], zip(*(each for _, each in known), strict=True)
        flops, self._matrix, self._power = (float(np.interp(grid.lengths, lengths, each).sum()) for each in columns)
        self._flops = workload.problem.flops if workload.problem else flops
        self._fixed = self._chip.launch_us * 1e-6
        # A chip of several dies writes its L2s back before the next kernel may start.
        extra = grid.machine.memory.write_back_cost - 1
        self._surcharge = {"l2": 0.0, "llc": total.llc_partial * extra, "hbm": total.hbm_partial * extra}
        dirty = min(DIRTY_SHARE * self._chip.l2_size * self._chip.dies / max(total.llc_written, 1), 1)
        writing = (total.llc_written + self._surcharge["llc"]) / level_rates(grid.machine, 1)["llc"]
        self._drain = dirty * writing * (self._chip.dies > 1)
        memory = grid.machine.memory
        if memory.write_rate:  # no workgroup waits for its stores, so only the whole launch feels their cost
            self._surcharge["l2"] = total.write_requests * WRITE_BYTES * memory.write_cost - total.written_bytes

    def first_guess(self) -> float:
        grid = self._grid
        busiest = self._matrix / grid.count * -(-grid.count // self._chip.units)
        waiting = max(self._moving(self._chip.peak_mhz).values()) * (1 - _LIKELY_USE)
        return self.settle(busiest / _LIKELY_USE, waiting)[0]

    def settle(self, cycles: float, waiting: float) -> tuple[float, float]:
        """The clock and the seconds of a grid that takes so many cycles, and so many seconds more for memory."""
        following = self._grid.options.clock_mhz or self._chip.peak_mhz
        for _ in range(_SETTLING_STEPS):
            mhz = following
            moving = self._moving(mhz)
            seconds = max(self._fixed + max(cycles / (mhz * 1e6) + waiting + self._drain, *moving.values()), 1e-9)
            use = {level: time / seconds for level, time in moving.items()}
            power = self._power / (self._chip.units * seconds * mhz * 1e6)
            following = self._grid.options.clock_mhz or sustained_mhz(self._chip, power, use)
        return float(mhz), float(seconds)

    def _moving(self, mhz: float) -> dict[str, float]:
        """The seconds that each level needs for its traffic."""
        rates = level_rates(self._grid.machine, mhz)
        return {level: (self._bytes[level] + self._surcharge[level]) / rate for level, rate in rates.items()}

    def estimate(self, run: GridCycles, mhz: float, seconds: float) -> ChipEstimate:
        grid, chip, running = self._grid, self._chip, seconds - self._fixed
        busy = (running - self._drain) * min(run.busy / max(run.cycles, 1), 1)
        phases = {name: busy * share for name, share in phase_shares(run.timeline).items()}
        phases["end"] += self._drain
        level, moving = max(self._moving(mhz).items(), key=lambda each: each[1])
        round_trip = load_latency(run.timeline)
        return ChipEstimate(
            tflops=self._flops / seconds / 1e12,
            seconds=seconds,
            launch_seconds=self._fixed,
            phases={"launch": self._fixed, **phases, "idle": running - self._drain - busy},
            cycles=running * mhz * 1e6,
            workgroups=grid.count,
            units=chip.units,
            rounds=grid.count / grid.places,
            clock_mhz=mhz,
            clock_basis="given" if grid.options.clock_mhz else "peak" if mhz == chip.peak_mhz else "sustained",
            matrix_utilization=self._matrix / (chip.units * seconds * mhz * 1e6),
            l2_hit=self._total.l2_hit,
            llc_hit=self._total.llc_hit if chip.llc_size else 0.0,
            round_trip_ns=round_trip and round_trip * 1000 / mhz,
            unit_gb_per_s=self._bytes["l2"] / seconds / min(chip.units, grid.count) / 1e9,
            tb_per_s={name: size / seconds / 1e12 for name, size in self._bytes.items()},
            buffers=self._buffers,
            limit=level if moving >= _SATURATED * running else "units",
            guesses=grid.launch.guesses,
        )
