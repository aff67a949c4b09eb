"""Which probes set which parameter through the engine, and what values the hardware can have."""

import math
from collections.abc import Mapping

from cusim.gpu.calibration.measure import Reading
from cusim.gpu.calibration.simulate_probe import clock_mhz, mfma_opcode
from cusim.gpu.calibration.solve import Rule
from cusim.machine.description import Machine
from cusim.machine.load import load_machine
from cusim.schedule.targets.target import NVIDIA, target_of

_STEPS = 64  # of a rate or a share, from each value to its double
_PEAK_SLACK = 0.05
_NOISE = 0.04  # of a probe that rests on a random latency, and on rates that are themselves measured


def rules_for(machine: Machine, readings: Mapping[str, Reading]) -> list[Rule]:
    """In the order in which they are solved, with only those of their probes that were read."""
    nvidia = target_of(machine) is NVIDIA
    rules = [*_unit(machine), *(_nvidia_chip(machine) if nvidia else _amd_chip(machine, readings))]
    taken = (rule._replace(probes=tuple(name for name in rule.probes if name in readings)) for rule in rules)
    return [rule for rule in taken if rule.probes]


def _cycles(machine: Machine, name: str, least: int, most: int, *probes: str) -> Rule:
    """A SIMD's turns come once in a period, so no probe can tell the values between them apart."""
    period = machine.issue.period
    return Rule(name, "cycles", probes, range(-(-least // period) * period, most + 1, period))


def _ratios(name: str, unit: str, least: float, most: float, *probes: str) -> Rule:
    count = round(math.log2(most / least) * _STEPS)
    values = sorted({float(f"{most / 2 ** (step / _STEPS):.3g}") for step in range(count + 1)})
    return Rule(name, unit, probes, values)


def _unit(machine: Machine) -> list[Rule]:
    def cycles(name: str, least: int, most: int, *probes: str) -> Rule:
        return _cycles(machine, name, least, most, *probes)

    opcode, target = mfma_opcode(machine), target_of(machine)
    matrix = next(f"matrix.{name}" for name, group in machine.matrix.items() if opcode in group.opcodes)
    nvidia, read = target is NVIDIA, f"lds.forms.{target.read_forms[16]}"
    documented = load_machine(machine.target).matrix_group(opcode)
    fastest = documented.cycles if documented and not nvidia else 4  # half the rate of wgmma
    by_turns = ("fetch_1_read_1", "fetch_1_read_2", "fetch_2_read_1")
    nvidia_only = [
        cycles("issue.valu_latency", 1, 32, "valu_chain"),
        Rule("issue.by_workgroup", "switch", ("two_workgroups_matrix", "two_workgroups_lds"), (False, True)),
        cycles("lds.barrier_flush", 0, 32, "lds_flush_4", "lds_flush_8"),
        cycles(f"{read}.matrix_delay", 0, 8, "lds_woven_4", "lds_woven_8"),
        cycles("lds.forms.cp_async.matrix_delay", 0, 8, "fetch_woven_4", "fetch_woven_8"),
        cycles("lds.forms.lds_drain.addresses", 1, 16, "lds_between_fetches"),
        cycles("lds.forms.cp_async_commit.addresses", 1, 16, "lds_and_commits"),
        cycles("lds.forms.lds_padding.send", 1, 8, *by_turns)._replace(followers={"lds.forms.lds_drain.send": 1}),
        cycles("lds.forms.cp_async.matrix_block", 0, 8, "lds_fetch_woven_4", "lds_fetch_woven_8"),
        cycles("lds.forms.cp_async.matrix_send", 0, 64, "lds_fetch_beside_matrix"),
    ]
    return [
        cycles("issue.valu", 1, 16, "valu_rate")._replace(slack=_PEAK_SLACK),
        cycles("issue.branch_taken", 1, 64, "valu_short"),
        cycles("issue.transcendental", 1, 64, "transcendental_rate"),
        cycles(f"{matrix}.cycles", fastest, 64, "matrix_rate")._replace(slack=_PEAK_SLACK),
        *([cycles(f"{matrix}.latency", 1, 128, "matrix_chain")] if nvidia else []),
        cycles("issue.barrier", 1, 128, "matrix_barrier_4", "matrix_barrier_8", "matrix_handover"),
        cycles(f"{read}.reply", 1, 32, "lds_burst_1" if nvidia else "lds_rate"),
        Rule("lds.queue", "instructions", ("lds_issue_8",), range(1, 65)),
        *(nvidia_only if nvidia else []),
        cycles("lds.forms.ds_write_b128.send", 1, 64, "lds_write_one"),
        cycles("lds.latency", 4, 256, "lds_latency", "lds_latency_beside_matrix"),
        cycles("memory.l1_latency", 16, 512, "l1_latency"),
        cycles("memory.l2_latency", 64, 2048, "l2_latency"),
        cycles("memory.hbm_latency", 256, 4096, "hbm_latency"),
        _ratios("memory.l2_rate", "bytes/cycle", 4, machine.memory.address_rate, "l2_rate")._replace(slack=_PEAK_SLACK),
        Rule("memory.queue", "instructions", ("lds_behind_fetch" if nvidia else "fetch_issue_4",), range(1, 65)),
    ]


def _nvidia_chip(machine: Machine) -> list[Rule]:
    part_lines = range(1, machine.memory.line + 1)
    rows = {row: (*(f"hbm_rows_{row}_{ahead}" for ahead in range(3)), f"hbm_rows_rate_{row}") for row in (64, 128)}
    return [
        Rule("memory.least_line", "bytes", ("loaded_rate_half_lines",), part_lines),
        _cycles(machine, "memory.loaded_latency", 64, 2048, "loaded_latency"),
        _cycles(machine, "memory.queueing", 0, 1024, "loaded_burst"),
        _ratios("memory.write_cost", "ratio", 0.5, 16, "store_rate", "scatter_rate"),
        Rule("chip.hbm_ns", "nanoseconds", ("cold_latency", "cold_rows_64", "cold_rows_128"), range(100, 2049)),
        # hbm_burst is only a check: its waves go their own ways, where the engine's one pipe ties each to the slowest.
        _cycles(machine, "memory.hbm_queueing", 0, 1024, *rows[128]),
        Rule("memory.streaming_least_line", "bytes", rows[64], part_lines),
    ]


def _amd_chip(machine: Machine, readings: Mapping[str, Reading]) -> list[Rule]:
    def spread(name: str, probe: str) -> Rule:
        return _ratios(name, "log cycles", 0.004, 1, probe)._replace(
            by_deviation=True, slack=math.inf, noise=2 * _NOISE
        )

    def queueing(name: str, probe: str) -> Rule:
        return _cycles(machine, name, 0, 1024, probe)._replace(noise=_NOISE)

    chip, memory = machine.chip, machine.memory
    to_chip = chip.units * chip.peak_mhz / 1e6  # from bytes a cycle of a unit to TB/s
    l2 = _ratios("memory.loaded_rate", "bytes/cycle", 4, memory.address_rate, "loaded_rate")
    l2 = l2._replace(followers={"chip.l2_tb_per_s": to_chip}, slack=_PEAK_SLACK)
    # L2 may keep its own clock. Its rate is then given for the chip, and is below what the units' paths could take.
    if (stream := readings.get("loaded_rate")) and chip.l2_tb_per_s:
        paths = memory.loaded_rate * chip.units * clock_mhz(stream, machine) / 1e6
        seen = stream.probe.trip_bytes(machine.unit.lanes) / stream.cycles / memory.loaded_rate
        if chip.l2_tb_per_s < 0.9 * paths and seen < 0.9:
            l2 = _ratios("chip.l2_tb_per_s", "TB/s", paths / 16, paths, "loaded_rate")
    peak = chip.hbm_tb_per_s
    return [
        l2,
        spread("memory.loaded_spread", "loaded_latency"),
        _cycles(machine, "memory.loaded_latency", 64, 2048, "loaded_latency"),
        queueing("memory.queueing", "loaded_burst"),
        _ratios("memory.write_cost", "ratio", 0.5, 16, "store_rate"),
        _ratios("chip.llc_tb_per_s", "TB/s", peak / 64, 4 * peak, "llc_rate"),
        _ratios("chip.llc_ns", "nanoseconds", 100, 1000, "llc_latency"),
        queueing("memory.llc_queueing", "llc_burst"),
        _ratios("chip.hbm_efficiency", "share", 1 / 32, 1, "hbm_rate")._replace(slack=_PEAK_SLACK, noise=_NOISE),
        *([spread("memory.hbm_spread", "cold_latency")] if memory.hbm_spread else []),
        _ratios("chip.hbm_ns", "nanoseconds", 150, 2000, "cold_latency"),
        queueing("memory.hbm_queueing", "hbm_burst"),
        Rule("memory.in_flight", "bytes", ("hbm_rate_alone",), range(8 << 10, (128 << 10) + 1, 1 << 10), noise=_NOISE),
    ]
