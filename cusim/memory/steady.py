"""One latency and one rate that stand for the levels in a run too short to average out their queues and noise."""

import math
from typing import NamedTuple

from cusim.machine.description import Machine
from cusim.memory.levels import level_cycles, level_rates, level_spreads
from cusim.memory.setting import BUSY_SETTINGS
from cusim.workload import ChipLoad, Mix

_FULLEST = 0.8  # the share of a rate up to which queueing is let grow; beyond it the rate itself is the limit
_SLOW_SPELL = 0.75  # deviations above the median: a wait is for the slowest of several loads


class SteadyMemory(NamedTuple):
    latency: int
    rate: float  # bytes a cycle


def steady_memory(machine: Machine, setting: str | int, load: ChipLoad, mix: Mix, demand: float) -> SteadyMemory:
    """For a unit that would take `demand` bytes a cycle."""
    memory = machine.memory
    if setting == "hbm":
        return SteadyMemory(memory.hbm_latency, memory.hbm_rate)
    if setting not in BUSY_SETTINGS:
        return SteadyMemory(setting if isinstance(setting, int) else memory.l2_latency, memory.l2_rate)
    shares = (1.0, mix.l2_miss, mix.hbm)
    whole = level_rates(machine, load.mhz).values()
    rates = [
        rate / (load.mhz * 1e6 * load.units * share) if share else math.inf
        for rate, share in zip(whole, shares, strict=True)
    ]
    uses = [min(demand / rate, _FULLEST) for rate in rates]
    waits = [
        each * use / (1 - use)
        for each, use in zip((memory.queueing, memory.llc_queueing, memory.hbm_queueing), uses, strict=True)
    ]
    trips = zip(level_cycles(machine, load.mhz), level_spreads(machine), strict=True)
    l2, llc, hbm = (
        cycles * math.exp(_SLOW_SPELL * spread) + max(waits[: n + 1]) for n, (cycles, spread) in enumerate(trips)
    )
    latency = l2 + mix.waits_past_l2 * (llc - l2) + mix.waits_for_hbm * (hbm - llc)
    return SteadyMemory(round(latency), min(*rates, memory.l2_rate))
