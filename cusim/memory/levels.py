"""How long L2, the last-level cache and HBM take to answer one unit, for each setting of --memory."""

import math
import random
from statistics import NormalDist
from typing import Final

from cusim.isa.instruction import Instruction
from cusim.machine.description import Machine
from cusim.memory.policy import policy_of
from cusim.memory.setting import BUSY_SETTINGS
from cusim.workload import ChipLoad, Mix

_STRATA: Final = 16
_ROUND_TRIPS: Final = 8  # over which the bytes in flight are averaged, as the bursts of different units do not coincide
WRITE_BYTES: Final = 64  # of one request to write
DIRTY_SHARE: Final = 0.5  # of L2, that may hold what has not been written back


class Request:
    """What one execution of an access asks of the levels beyond L1."""

    def __init__(self, instruction: Instruction, lines: int, mix: Mix, machine: Machine) -> None:
        memory, policy = machine.memory, policy_of(instruction, machine)
        wanted = instruction.width * machine.unit.lanes // max(lines, 1)  # bytes of each line
        missed = round(lines * mix.l1_miss)

        def moved(least: int) -> int:
            return missed * min(max(wanted, WRITE_BYTES if policy.writes else least or memory.line), memory.line)

        self.size = moved(memory.least_line)  # bytes on the unit's own path
        self.private = instruction.private
        self.buffered = policy.writes and policy.l2  # L2 takes it at once, and passes it on later
        self.posted = self.buffered and memory.write_rate > 0  # no load waits behind it, once it has left the unit
        # The bytes of each level's rate that it takes, on the mean unit.
        beyond = moved(memory.streaming_least_line or memory.least_line) * mix.others
        self.l2 = self.size * mix.others * (memory.write_cost if policy.writes else 1.0)
        self.cost = memory.write_back_cost if policy.writes and wanted < memory.line else 1.0
        self.llc = beyond * mix.l2_miss * (memory.atomic_cost if policy.atomic else self.cost)
        self.hbm = beyond * mix.hbm * self.cost
        self.waits_past_l2 = 0.0 if self.buffered else mix.waits_past_l2
        self.waits_for_hbm = 0.0 if policy.writes else mix.waits_for_hbm


class Quiet:
    """One level with a fixed latency, and a rate in bytes a cycle. Scratch never leaves L2."""

    def __init__(self, latency: int, rate: float, machine: Machine) -> None:
        self.random = False
        self._latency, self._rate = latency, rate
        self._scratch_latency = machine.memory.scratch_latency or machine.memory.l2_latency
        self._scratch_rate = machine.memory.l2_rate

    def cycles_on_path(self, request: Request) -> int:
        return max(round(request.size / (self._scratch_rate if request.private else self._rate)), 1)

    def latency(self, now: int, request: Request) -> int:
        return self._scratch_latency if request.private else self._latency

    def scalar_latency(self, coherent: bool) -> int:
        """Of a scalar load that misses the scalar cache. A `coherent` one must see what other dies wrote."""
        return self._latency


class Congestion:
    """A seeded normal deviate, which holds for a while because the rest of the chip causes it.

    Each run of draws takes one from every slice of the distribution, so that it has the right mean. The first run
    starts in the middle, so that a short kernel's time does not hang on the seed.
    """

    def __init__(self, window: int, seed: int) -> None:
        self._window = window
        self._generator = random.Random(seed)
        self._left = sorted(self._slices(), key=abs, reverse=True)
        self._deviate, self._until = 0.0, 0

    def at(self, now: int) -> float:
        if not self._window:
            return self._draw()
        while self._until <= now:
            self._deviate, self._until = self._draw(), self._until + self._window
        return self._deviate

    def _slices(self) -> list[float]:
        return [NormalDist().inv_cdf((each + self._generator.uniform(0.01, 0.99)) / _STRATA) for each in range(_STRATA)]

    def _draw(self) -> float:
        if not self._left:
            self._left = self._slices()
            self._generator.shuffle(self._left)
        return self._left.pop()


class LevelQueue:
    """This unit's share of a level that all units use alike.

    At the share u of its rate, an access waits `queueing` * u / (1 - u). By Little's law, u is the work in flight over
    the round trip. Solving for the wait from that work keeps it steady near the full rate, where a measured u would
    swing.
    """

    def __init__(self, latency: float, rate: float, queueing: float, burst: int) -> None:
        self._latency, self._rate, self._queueing, self._burst = latency, rate, queueing, float(burst)
        self._round_trip = max(latency, 1.0)
        self._work = self._span = 0.0  # cycles of the level's time that were asked, and the round trips that they span
        self._seen = self._paid = 0.0
        self.wait = 0.0
        self.backlog = 0.0  # cycles until the rate has paid for all that was asked

    def ask(self, now: float, size: float) -> None:
        cycles = size / self._rate
        self._paid = max(self._paid, now - self._burst) + cycles
        self.backlog = self._paid - now
        kept = math.exp((self._seen - now) / self._round_trip / _ROUND_TRIPS)
        self._work = self._work * kept + cycles
        self._span = self._span * kept + (1 - kept) * _ROUND_TRIPS
        self._seen = now
        flying = self._work / max(self._span, 1.0)
        excess = flying - self._latency
        self.wait = (excess + math.sqrt(excess * excess + 4 * self._queueing * flying)) / 2
        self._round_trip = max(self._latency + self.wait, 1.0)


class SharedLevels(Quiet):
    """The levels of a busy chip. Beyond L2 they keep their own time, so a higher clock makes them slower in cycles."""

    def __init__(self, machine: Machine, load: ChipLoad, seed: int) -> None:
        memory, chip = machine.memory, machine.chip
        super().__init__(memory.l2_latency, memory.l2_rate, machine)
        self.random = True
        rates = level_rates(machine, load.mhz)
        l2, llc, hbm = (rates[level] / (load.mhz * 1e6 * load.units) for level in ("l2", "llc", "hbm"))
        self._l2_cycles, self._llc_cycles, self._hbm_cycles = level_cycles(machine, load.mhz)
        self._l2 = LevelQueue(self._l2_cycles, l2, memory.queueing, memory.demand_window)
        self._posted = LevelQueue(self._l2_cycles, l2, memory.queueing, memory.demand_window)
        self._llc = LevelQueue(self._llc_cycles, llc, memory.llc_queueing, memory.demand_window)
        self._hbm = LevelQueue(self._hbm_cycles, hbm, memory.hbm_queueing, memory.demand_window)
        # L2 fills with dirty lines once in a launch. From then on a write has to push an older one out.
        room = DIRTY_SHARE * chip.l2_size * chip.dies / (load.units * load.rounds)
        self._dirty_cycles = room / (llc if chip.llc_size else hbm)
        busy = min(load.units / chip.units, 1.0)
        self._l2_spread, self._llc_spread, self._hbm_spread = (each * busy for each in level_spreads(machine))
        self._congestion, self._first_round = Congestion(memory.spread_window, seed), load.first_round

    def latency(self, now: int, request: Request) -> int:
        l2, llc, hbm = self._posted if request.posted else self._l2, self._llc, self._hbm
        l2.ask(now, request.l2)
        llc.ask(now, request.llc)
        hbm.ask(now, request.hbm)
        deviate = self._congestion.at(now)
        near = (
            self._scratch_latency if request.private else self._l2_cycles * math.exp(self._l2_spread * deviate)
        ) + l2.wait
        from_llc = max(self._llc_cycles * math.exp(self._llc_spread * deviate) + max(l2.wait, llc.wait), near)
        far = self._hbm_cycles * math.exp(self._hbm_spread * deviate)
        from_hbm = max(far + max(l2.wait, llc.wait, hbm.wait), from_llc)
        latency = near + request.waits_past_l2 * (from_llc - near) + request.waits_for_hbm * (from_hbm - from_llc)
        # Whatever the waits come to, no level moves more than its rate.
        beyond = max(llc.backlog if request.llc else -math.inf, hbm.backlog if request.hbm else -math.inf)
        beyond -= self._dirty_cycles * request.cost if request.buffered else 0.0
        least = max(l2.backlog, beyond + request.waits_past_l2 * self._llc_cycles)
        return max(round(max(latency, least)), super().latency(now, request))

    def scalar_latency(self, coherent: bool) -> int:
        return round(self._llc_cycles if coherent or self._first_round else self._l2_cycles)


def level_cycles(machine: Machine, mhz: float) -> tuple[float, float, float]:
    """The round trips to L2, the last-level cache and HBM on a busy chip, before queueing."""
    chip, l2 = machine.chip, float(machine.memory.loaded_latency)
    hbm = max(chip.hbm_ns * mhz / 1000, l2)
    return l2, min(max(chip.llc_ns * mhz / 1000, l2), hbm) if chip.llc_size else hbm, hbm


def level_spreads(machine: Machine) -> tuple[float, float, float]:
    """The standard deviations of the logarithms of those round trips."""
    cache, hbm = machine.memory.loaded_spread, machine.memory.hbm_spread or machine.memory.loaded_spread
    return cache, cache if machine.chip.llc_size else hbm, hbm


def level_rates(machine: Machine, mhz: float) -> dict[str, float]:
    """The bytes a second that "l2", "llc" and "hbm" can move for the whole chip."""
    chip = machine.chip
    return {
        "l2": min(machine.memory.loaded_rate * chip.units * mhz * 1e6, chip.l2_tb_per_s * 1e12 or math.inf),
        "llc": chip.llc_tb_per_s * 1e12 if chip.llc_size and chip.llc_tb_per_s else math.inf,
        "hbm": chip.hbm_tb_per_s * chip.hbm_efficiency * 1e12,
    }


def levels(machine: Machine, setting: str | int, load: ChipLoad | None, seed: int) -> Quiet:
    memory, chip = machine.memory, machine.chip
    if setting in BUSY_SETTINGS:
        return SharedLevels(machine, load or ChipLoad(chip.units, chip.typical_mhz), seed)
    if isinstance(setting, int):
        return Quiet(setting, memory.l2_rate, machine)
    if setting == "hbm":
        return Quiet(memory.hbm_latency, memory.hbm_rate, machine)
    return Quiet(memory.l2_latency, memory.l2_rate, machine)
