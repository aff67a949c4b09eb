"""The parameters that follow from readings with no engine."""

import math
from collections.abc import Mapping
from itertools import combinations
from statistics import fmean, harmonic_mean

import numpy as np

from cusim.errors import InputError
from cusim.gpu.calibration.measure import Reading
from cusim.gpu.calibration.simulate_probe import mfma_opcode
from cusim.machine.description import Machine
from cusim.schedule.targets.target import NVIDIA, target_of

Found = dict[str, tuple[float, str, str]]  # by parameter: its value, unit and source
_CLEARLY_SLOWER = 1.5  # a sweep of footprints has left L2 if its times differ so much
_ABOVE_PEAK = 1.05  # a clock or rate cannot be measured higher than this, beside its peak
_LONGEST_LAUNCH_US = 100


class ImpossibleReadingError(InputError):
    """Readings that no GPU of the kind can give."""

    def __init__(self, probes: str, parameter: str, finding: str) -> None:
        super().__init__(
            f"{parameter} cannot be derived: by {probes}, {finding}. No machine file was written. "
            "Measure again on a GPU that nothing else uses, or name the right model with --gpu."
        )


def direct_values(machine: Machine, readings: Mapping[str, Reading]) -> Found:
    found: Found = {}
    for part in (_barrier, _launch, _clock, _streams, _switches, _capacity):
        found |= part(machine, readings)
    return found


def stream_tb_per_s(stream: Reading, machine: Machine) -> float:
    """Of a probe on the whole chip, whose launch holds two passes."""
    moved = 2 * stream.probe.trips * stream.probe.trip_bytes(machine.unit.lanes) * machine.chip.units
    return moved / stream.seconds / 1e12


def _checked(name: str, value: float, unit: str, probes: str, least: float, most: float) -> Found:
    if not least <= value <= most:
        raise ImpossibleReadingError(probes, name, f"it is {value:,g}, where it can be {least:,g} to {most:,g}")
    return {name: (value, unit, f"probe {probes}")}


def _barrier(machine: Machine, readings: Mapping[str, Reading]) -> Found:
    few, many = readings.get("barrier_4"), readings.get("barrier_8")
    if not (few and many):
        return {}
    arrivals = many.probe.roles[0].count("barrier") * (many.probe.waves - few.probe.waves)
    period = machine.issue.period
    each = max(round((many.cycles - few.cycles) / max(arrivals, 1) / period), 0) * period
    return _checked("issue.barrier_arrival", each, "cycles", "barrier_4, barrier_8", 0, 64)


def _launch(machine: Machine, readings: Mapping[str, Reading]) -> Found:
    """The time of a launch beyond its workgroups' lives."""
    short, long = readings.get("launch_short"), readings.get("launch_long")
    if not (short and long and long.busy > short.busy):
        empty = readings.get("empty_launch")  # of format 1, and no faster than the host could launch
        cost = empty and round(empty.seconds * 1e6, 1)
        return _checked("chip.launch_us", cost, "microseconds", "empty_launch", 0, _LONGEST_LAUNCH_US) if cost else {}
    probes, peak = "launch_short, launch_long", machine.chip.peak_mhz
    mhz = (long.busy - short.busy) / max(long.seconds - short.seconds, 1e-12) / 1e6
    _checked("the clock in MHz", round(mhz), "MHz", probes, peak / 10, peak * _ABOVE_PEAK)
    cost = short.seconds * 1e6 - short.busy / mhz
    found = _checked("chip.launch_us", round(cost, 2), "microseconds", probes, 0, _LONGEST_LAUNCH_US)
    if (rounds := readings.get("dispatch")) and rounds.probe.rounds > 1:
        idle = (rounds.seconds * 1e6 - cost) * mhz - rounds.busy
        gap = max(round(idle / (rounds.probe.rounds - 1)), 0)
        found |= _checked("unit.dispatch", gap, "cycles", "dispatch", 0, _LONGEST_LAUNCH_US * peak)
    return found


def _clock(machine: Machine, readings: Mapping[str, Reading]) -> Found:
    """Other types of input keep their ratios to bf16."""
    if not (dense := readings.get("dense_clock")):
        return {}
    chip = machine.chip
    # Matrix pipes that are not always busy draw less power, and so run at a higher clock.
    group, mfmas = machine.matrix_group(mfma_opcode(machine)), dense.probe.roles[0].count("mfma") * dense.probe.waves
    use = min(group.cycles * mfmas / machine.unit.simds / dense.cycles, 1) if group and mfmas else 1
    cycles = dense.busy or 2 * dense.probe.trips * dense.cycles
    mhz = round(cycles / dense.seconds / 1e6 * use**chip.clock_exponent)
    found = _checked("chip.dense_mhz.bf16", mhz, "MHz", "dense_clock", chip.peak_mhz / 10, chip.peak_mhz * _ABOVE_PEAK)
    for name, other in chip.dense_mhz.items() if "bf16" in chip.dense_mhz else ():
        scaled = round(other * mhz / chip.dense_mhz["bf16"])
        found.setdefault(f"chip.dense_mhz.{name}", (scaled, "MHz", "probe dense_clock, in the base's ratio to bf16"))
    return found


def _streams(machine: Machine, readings: Mapping[str, Reading]) -> Found:
    found: Found = {}
    nvidia = target_of(machine) is NVIDIA
    rates = {"hbm_rate": "hbm_rate"} | ({"loaded_rate": "loaded_rate", "write_rate": "store_alone"} if nvidia else {})
    for name, probe in rates.items():
        if stream := readings.get(probe):
            rate = round(stream.probe.trip_bytes(machine.unit.lanes) / stream.cycles, 2)
            most = machine.memory.address_rate * _ABOVE_PEAK
            found |= _checked(f"memory.{name}", rate, "bytes/cycle", probe, 0.1, most)
    if not nvidia:
        return found
    for name, probe in {"loaded_spread": "loaded_latency", "hbm_spread": "cold_latency"}.items():
        if laps := readings.get(probe):
            spread = math.sqrt(math.log1p((laps.deviation / laps.cycles) ** 2))
            found |= _checked(f"memory.{name}", round(spread, 3), "log cycles", probe, 0, 4)
    if stream := readings.get("hbm_rate"):
        share = round(stream_tb_per_s(stream, machine) / machine.chip.hbm_tb_per_s, 3)
        found |= _checked("chip.hbm_efficiency", share, "share", "hbm_rate", 0.01, 1)
    return found


def _switches(machine: Machine, readings: Mapping[str, Reading]) -> Found:
    """The mechanisms that a GPU either has or lacks."""
    found: Found = {}
    few, many = readings.get("lds_and_fetch_1"), readings.get("lds_and_fetch_8")
    if target_of(machine) is NVIDIA and few and many:
        # Reads keep the banks full. The further bytes would add their own time if they had to go through them too.
        lanes, read = machine.unit.lanes, machine.lds.forms["ldmatrix_x4"]
        through = (many.probe.trip_bytes(lanes) - few.probe.trip_bytes(lanes)) / read.banks / machine.lds.bank_bytes
        own = many.cycles - few.cycles < through / 2
        found["memory.direct_port"] = (own, "switch", "probe lds_and_fetch_1, lds_and_fetch_8")
    if machine.issue.single and (one := readings.get("matrix_alone")) and (two := readings.get("matrix_beside_matrix")):
        # Beside a younger wave, a wave keeps its own pace if age wins, and has half of it if they take turns.
        paces = [each.cycles / each.probe.roles[0].count("mfma") for each in (one, two)]
        found["issue.fair"] = (paces[1] > 1.5 * paces[0], "switch", "probe matrix_alone, matrix_beside_matrix")
    return found


def _capacity(machine: Machine, readings: Mapping[str, Reading]) -> Found:
    """The size at which a problem falls out of L2.

    One sweep reads common lines, and one private ones. At worst, all of a GEMM's lines are as common ones. At best,
    those who share one operand all lie in one half of the chip, so that half of its bytes are as private ones.
    """
    sweeps: dict[int, dict[int, float]] = {}
    names = [name for name, each in readings.items() if name.startswith("footprint_") and each.probe.megabytes]
    for each in (readings[name] for name in names):
        # Near the edge, only some places in memory miss, and a median would hide them.
        sweeps.setdefault(each.probe.share, {})[each.probe.megabytes] = fmean(each.samples)
    if not (target_of(machine) is NVIDIA and sweeps):
        return {}
    starts, ends = zip(*(_edge(times, readings.get("cold_latency")) for times in sweeps.values()), strict=True)
    size = round((min(starts) + harmonic_mean(ends)) / 2) << 20
    return {"chip.l2_size": (size, "bytes", "probe " + ", ".join(names))}


def _edge(times: dict[int, float], missing: Reading | None) -> tuple[int, int]:
    """The sizes between which a sweep's time rises. `missing` times a load that L2 does not hold."""
    fastest, slowest = min(times.values()), max(times.values())

    def misfit(ends: tuple[int, int]) -> float:
        return sum(
            (fastest + (slowest - fastest) * float(np.interp(size, ends, (0, 1))) - time) ** 2
            for size, time in times.items()
        )

    if slowest > _CLEARLY_SLOWER * fastest:
        return min(combinations(range(min(times), max(times) + 1), 2), key=misfit)
    # If L2 keeps them all, or none, the nearer end of the sweep is the best that is known.
    end = min(times) if missing and fastest >= missing.cycles else max(times)
    return end, end
