"""From readings to a machine: each parameter takes the value at which the engine reproduces its own probes."""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cache
from itertools import combinations
from statistics import fmean, harmonic_mean
from typing import NamedTuple

import msgspec
import numpy as np

from cusim.errors import InputError
from cusim.gpu.calibration.measure import Reading
from cusim.gpu.calibration.readings import Readings
from cusim.gpu.calibration.simulate_probe import mfma_opcode, simulated_cycles
from cusim.machine.description import Machine, Provenance
from cusim.machine.load import parameters, with_values
from cusim.schedule.targets.target import NVIDIA, target_of

# A parameter's probes also feel a few of those after it in the list, so the list is gone through again.
_SWEEPS = 2
# Rates are sought on a grid of this many steps from each value to its double.
_RATE_STEPS = 128
_CLEARLY_SLOWER = 1.5  # a sweep of footprints has left L2 if its times differ so much


class Rule(NamedTuple):
    """A parameter, the probes that set it, and its possible values in order."""

    name: str
    unit: str
    probes: tuple[str, ...]
    values: Sequence[float]
    same: tuple[str, ...] = ()  # other parameters that take its value

    def setting(self, value: float) -> dict[str, float]:
        return dict.fromkeys((self.name, *self.same), value)


def derive(base: Machine, readings: Readings, progress: Callable[[str], None]) -> Machine:
    """`base` with every parameter that the readings can set."""
    by_name = {reading.probe.name: reading for reading in readings.readings}
    for name, reading in by_name.items():
        if (waves := reading.probe.waves * reading.probe.resident) > base.unit.simds * base.unit.wave_slots:
            raise InputError(f"the probe {name} has {waves} waves on a unit, more than fit on {base.name}")
    measured = _direct(base, readings, by_name) | _switches(base, by_name) | _capacity(base, by_name)
    machine = with_values(base, {name: value for name, (value, *_) in measured.items()})
    taken = (rule._replace(probes=tuple(name for name in rule.probes if name in by_name)) for rule in _rules(base))
    rules = [rule for rule in taken if rule.probes]
    for sweep in range(_SWEEPS):
        progress(f"solving for {len(rules)} parameters, pass {sweep + 1} of {_SWEEPS}")
        before = parameters(machine)
        for rule in rules:
            if (value := _solve(machine, rule, [by_name[name] for name in rule.probes])) is not None:
                machine = with_values(machine, rule.setting(value))
                measured |= dict.fromkeys(rule.setting(value), (value, rule.unit, "probe " + ", ".join(rule.probes)))
        if parameters(machine) == before:
            break
    notes = {name: Provenance(unit=unit, basis="measured", source=how) for name, (_, unit, how) in measured.items()}
    return msgspec.structs.replace(_with_dense_clock(machine, by_name, notes), provenance=base.provenance | notes)


def _solve(machine: Machine, rule: Rule, readings: list[Reading]) -> float | None:
    """The value at which the probes come out right on average, by bisection. None if they do not depend on it."""

    @cache
    def excess(index: int) -> float:
        changed = with_values(machine, rule.setting(rule.values[index]))
        return sum(math.log(simulated_cycles(reading.probe, changed) / reading.cycles) for reading in readings)

    low, high = 0, len(rule.values) - 1
    if excess(low) == excess(high):
        return None
    rising = excess(high) > excess(low)
    # The present value is usually near, so steps double away from it until they pass the answer.
    trial, step = bisect_left(rule.values, parameters(machine).get(rule.name, 0)), 1
    while high - low > 1:
        middle = trial if low < trial < high else (low + high) // 2
        if (excess(middle) < 0) == rising:
            low, trial = middle, middle + step
        else:
            high, trial = middle, middle - step
        step *= 2
    return rule.values[min(low, high, key=lambda index: abs(excess(index)))]


def _rates(low: float, high: float) -> list[float]:
    steps = round(math.log2(high / low) * _RATE_STEPS)
    return [round(low * 2 ** (step / _RATE_STEPS), 2) for step in range(steps + 1)]


def _rules(machine: Machine) -> list[Rule]:
    def cycles(name: str, most: int, *probes: str) -> Rule:
        return Rule(name, "cycles", probes, range(1, most + 1))

    def rate(name: str, most: int, *probes: str) -> Rule:
        return Rule(name, "bytes/cycle", probes, _rates(1, most))

    matrix = next(f"matrix.{name}" for name, group in machine.matrix.items() if mfma_opcode(machine) in group.opcodes)
    nvidia, read = target_of(machine) is NVIDIA, f"lds.forms.{target_of(machine).read_forms[16]}"
    by_turns = ("fetch_1_read_1", "fetch_1_read_2", "fetch_2_read_1")
    part_lines = range(1, machine.memory.line + 1)
    hbm_rows = {row: (*(f"hbm_rows_{row}_{ahead}" for ahead in range(3)), f"hbm_rows_rate_{row}") for row in (64, 128)}
    nvidia_only = [
        cycles("issue.valu_latency", 32, "valu_chain"),
        Rule("issue.by_workgroup", "switch", ("two_workgroups_matrix", "two_workgroups_lds"), (False, True)),
        Rule("lds.barrier_flush", "cycles", ("lds_flush_4", "lds_flush_8"), range(33)),
        Rule(f"{read}.matrix_delay", "cycles", ("lds_woven_4", "lds_woven_8"), range(9)),
        Rule("lds.forms.cp_async.matrix_delay", "cycles", ("fetch_woven_4", "fetch_woven_8"), range(9)),
        cycles("lds.forms.lds_drain.addresses", 16, "lds_between_fetches"),
        cycles("lds.forms.cp_async_commit.addresses", 16, "lds_and_commits"),
        Rule("lds.forms.lds_padding.send", "cycles", by_turns, range(1, 9), same=("lds.forms.lds_drain.send",)),
        Rule("lds.forms.cp_async.matrix_block", "cycles", ("lds_fetch_woven_4", "lds_fetch_woven_8"), range(9)),
        Rule("lds.forms.cp_async.matrix_send", "cycles", ("lds_fetch_beside_matrix",), range(65)),
        Rule("chip.hbm_ns", "nanoseconds", ("cold_latency", "cold_rows_64", "cold_rows_128"), range(1, 2049)),
    ]
    return [
        cycles("issue.valu", 16, "valu_rate"),
        cycles("issue.branch_taken", 64, "valu_short"),
        cycles("issue.transcendental", 64, "transcendental_rate"),
        cycles(f"{matrix}.cycles", 64, "matrix_rate"),
        *([cycles(f"{matrix}.latency", 128, "matrix_chain")] if nvidia else []),
        cycles("issue.barrier", 128, "matrix_barrier_4", "matrix_barrier_8", "matrix_handover"),
        cycles(f"{read}.reply", 32, "lds_burst_1" if nvidia else "lds_rate"),
        Rule("lds.queue", "instructions", ("lds_issue_8",), range(1, 65)),
        *(nvidia_only if nvidia else []),
        Rule("memory.queue", "instructions", ("lds_behind_fetch",), range(1, 65)),
        cycles("lds.forms.ds_write_b128.send", 64, "lds_write_one"),
        cycles("lds.latency", 256, "lds_latency", "lds_latency_beside_matrix"),
        cycles("memory.l1_latency", 512, "l1_latency"),
        cycles("memory.l2_latency", 2048, "l2_latency"),
        cycles("memory.hbm_latency", 4096, "hbm_latency"),
        rate("memory.l2_rate", 256, "l2_rate"),
        Rule("memory.least_line", "bytes", ("loaded_rate_half_lines",), part_lines),
        cycles("memory.loaded_latency", 4096, "loaded_latency"),
        cycles("memory.queueing", 1024, "loaded_burst"),
        # hbm_burst is only a check: its waves go their own ways, where the engine's one pipe ties each to the slowest.
        cycles("memory.hbm_queueing", 1024, *hbm_rows[128]),
        Rule("memory.streaming_least_line", "bytes", hbm_rows[64], part_lines),
    ]


def _direct(machine: Machine, readings: Readings, by_name: dict[str, Reading]) -> dict[str, tuple[float, str, str]]:
    """The parameters that need no engine: value, unit and source."""
    device = readings.device
    found: dict[str, tuple[float, str, str]] = {
        "chip.units": (device.units, "compute units", "the device's driver"),
        "chip.peak_mhz": (device.peak_mhz, "MHz", "the device's driver"),
    }
    if (few := by_name.get("barrier_4")) and (many := by_name.get("barrier_8")):
        arrivals = many.probe.roles[0].count("barrier") * (many.probe.waves - few.probe.waves)
        each = max(round((many.cycles - few.cycles) / arrivals), 0)
        found["issue.barrier_arrival"] = (each, "cycles", "probe barrier_4, barrier_8")
    spreads = {"loaded_spread": "loaded_latency"}
    if target_of(machine) is NVIDIA:  # AMD's last-level cache would hold all that this probe reads
        spreads["hbm_spread"] = "cold_latency"
    for name, probe in spreads.items():
        if laps := by_name.get(probe):
            spread = math.sqrt(math.log1p((laps.deviation / laps.cycles) ** 2))
            found[f"memory.{name}"] = (round(spread, 3), "log cycles", f"probe {probe}")
    if empty := by_name.get("empty_launch"):
        found["chip.launch_us"] = (round(empty.seconds * 1e6, 1), "us", "probe empty_launch")
    if stream := by_name.get("hbm_rate"):
        moved = 2 * stream.probe.trips * stream.probe.trip_bytes(machine.unit.lanes) * device.units
        share = min(round(moved / stream.seconds / 1e12 / machine.chip.hbm_tb_per_s, 3), 1)
        found["chip.hbm_efficiency"] = (share, "share", "probe hbm_rate")
    for name in ("hbm_rate", "loaded_rate"):
        if stream := by_name.get(name):
            rate = round(stream.probe.trip_bytes(machine.unit.lanes) / stream.cycles, 2)
            found[f"memory.{name}"] = (rate, "bytes/cycle", f"probe {name}")
    return found


def _switches(machine: Machine, by_name: dict[str, Reading]) -> dict[str, tuple[float, str, str]]:
    """As `_direct`, for the mechanisms that a GPU either has or lacks."""
    found: dict[str, tuple[float, str, str]] = {}
    few, many = by_name.get("lds_and_fetch_1"), by_name.get("lds_and_fetch_8")
    if target_of(machine) is NVIDIA and few and many:
        # Reads keep the banks full. The further bytes would add their own time if they had to go through them too.
        lanes, read = machine.unit.lanes, machine.lds.forms["ldmatrix_x4"]
        through = (many.probe.trip_bytes(lanes) - few.probe.trip_bytes(lanes)) / read.banks / machine.lds.bank_bytes
        own = many.cycles - few.cycles < through / 2
        found["memory.direct_port"] = (own, "switch", "probe lds_and_fetch_1, lds_and_fetch_8")
    if machine.issue.single and (one := by_name.get("matrix_alone")) and (two := by_name.get("matrix_beside_matrix")):
        # Beside a younger wave, a wave keeps its own pace if age wins, and has half of it if they take turns.
        paces = [each.cycles / each.probe.roles[0].count("mfma") for each in (one, two)]
        found["issue.fair"] = (paces[1] > 1.5 * paces[0], "switch", "probe matrix_alone, matrix_beside_matrix")
    return found


def _capacity(machine: Machine, by_name: dict[str, Reading]) -> dict[str, tuple[float, str, str]]:
    """As `_direct`, for the size at which a problem falls out of L2.

    One sweep reads common lines, and one private ones. At worst, all of a GEMM's lines are as common ones. At best,
    those who share one operand all lie in one half of the chip, so that half of its bytes are as private ones.
    """
    sweeps: dict[int, dict[int, float]] = {}
    names = [name for name, each in by_name.items() if name.startswith("footprint_") and each.probe.megabytes]
    for each in (by_name[name] for name in names):
        # Near the edge, only some places in memory miss, and a median would hide them.
        sweeps.setdefault(each.probe.share, {})[each.probe.megabytes] = fmean(each.samples)
    if not (target_of(machine) is NVIDIA and sweeps):
        return {}
    starts, ends = zip(*(_edge(times, by_name.get("cold_latency")) for times in sweeps.values()), strict=True)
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


def _with_dense_clock(machine: Machine, by_name: dict[str, Reading], notes: dict[str, Provenance]) -> Machine:
    if not (dense := by_name.get("dense_clock")):
        return machine
    mhz = round(2 * dense.probe.trips * dense.cycles / dense.seconds / 1e6)
    notes["chip.dense_mhz.bf16"] = Provenance(unit="MHz", basis="measured", source="probe dense_clock")
    chip = msgspec.structs.replace(machine.chip, dense_mhz=machine.chip.dense_mhz | {"bf16": mhz})
    return msgspec.structs.replace(machine, chip=chip)
