"""The clock that the power limit allows."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from cusim.isa.instruction import VECTOR_KINDS, Kind
from cusim.isa.matrix import FORMAT_BITS, matrix_shape
from cusim.machine.description import Chip, Machine
from cusim.workload import Workload

_TYPES = {"bf8": "fp8", "i8": "int8", "bf6": "fp6"}  # as `dense_mhz` names them
_LIKE = {"int8": "fp8", "fp6": "fp4", "fp4": "fp8"}  # what stands in where it has no entry


class Arithmetic(NamedTuple):
    """What one workgroup computes."""

    flops: float  # of its MFMAs
    matrix_cycles: float  # that it needs of a unit's mean matrix pipe
    power_cycles: float  # the same, weighted by power, with the VALU's. A pipe that is busy with bf16 counts as 1


def arithmetic_of(workload: Workload, machine: Machine) -> Arithmetic:
    counts, forms = workload.executions().tolist(), Counter[tuple[str, str, int]]()
    valu = 0.0
    for instruction, count in zip(workload.code, counts, strict=True):
        if count and instruction.kind is Kind.MFMA:
            shape = matrix_shape(instruction)
            forms[instruction.form, shape.a_format, 2 * shape.m * shape.n * shape.k * shape.blocks] += int(count)
        elif instruction.kind in VECTOR_KINDS:
            valu += count * machine.issue.valu
    flops = matrix = power = 0.0
    for (form, dtype, each), count in forms.items():
        cycles = group.cycles if (group := machine.matrix_group(form)) else 0
        flops += count * each
        matrix += count * cycles
        # An MFMA of an older, narrower shape leaves part of the pipe dark.
        power += count * min(each / _peak_flops(machine, dtype), cycles) * matrix_power(machine.chip, dtype)
    simds = machine.unit.simds
    return Arithmetic(flops, matrix / simds, (power + valu * machine.chip.valu_power) / simds)


def _peak_flops(machine: Machine, dtype: str) -> float:
    """In a cycle of one matrix pipe."""
    rates = [1.0]
    for group in machine.matrix.values():
        for form in group.opcodes:
            shape = matrix_shape(form)
            if FORMAT_BITS[shape.a_format] == max(FORMAT_BITS[dtype] // 4 * 4, 4) and not form.startswith("v_smfmac"):
                rates.append(2 * shape.m * shape.n * shape.k * shape.blocks / group.cycles)
    return max(rates)


def matrix_power(chip: Chip, dtype: str) -> float:
    """Of matrix pipes that are busy with a type, beside bf16."""
    name = _TYPES.get(dtype, dtype)
    while name not in chip.dense_mhz and name in _LIKE:
        name = _LIKE[name]
    if not (chip.clock_exponent and chip.dense_mhz):
        return 1.0
    return float(
        (_dense_mhz(chip) / chip.dense_mhz.get(name, min(chip.dense_mhz.values()))) ** (1 / chip.clock_exponent)
    )


def _dense_mhz(chip: Chip) -> float:
    return chip.dense_mhz.get("bf16", min(chip.dense_mhz.values()))


def sustained_mhz(chip: Chip, arithmetic: float, memory_use: Mapping[str, float]) -> float:
    """`arithmetic` is the power cycles in a cycle of the mean unit, and `memory_use` the share of each level's rate."""
    if not chip.dense_mhz or not (arithmetic or chip.clock_exponent):
        return chip.peak_mhz
    weights = {"l2": chip.l2_power, "llc": chip.llc_power, "hbm": chip.hbm_power}
    power = arithmetic + sum(weights[level] * use for level, use in memory_use.items())
    return min(chip.peak_mhz, float(_dense_mhz(chip) / max(power, 1e-9) ** chip.clock_exponent))
