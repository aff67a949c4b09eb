"""How many workgroups a compute unit holds at once."""

from dataclasses import dataclass

from cusim.errors import InputError
from cusim.machine.description import Machine
from cusim.workload import Resources


class DoesNotFitError(InputError):
    """A workgroup needs more than a compute unit has."""


@dataclass(frozen=True, slots=True)
class Occupancy:
    """`limits` is how many workgroups each resource alone would allow, and `limiter` names the tightest."""

    workgroups: int
    waves_per_simd: int
    limiter: str
    limits: dict[str, int]


def round_up(amount: int, granule: int) -> int:
    return -(-amount // granule) * granule


def allocated_registers(resources: Resources, machine: Machine) -> int:
    """The registers that one wave takes from each lane of its SIMD."""
    unit = machine.unit
    vgprs = round_up(resources.vgprs, unit.accumulator_granule or 1)
    return round_up(max(vgprs + resources.agprs, 1), unit.register_granule)


def occupancy(resources: Resources, machine: Machine) -> Occupancy:
    """The occupancy of a kernel, or an InputError with the numbers if not even one workgroup fits."""
    unit = machine.unit
    _require_one(resources, machine)

    def groups(waves_per_simd: int) -> int:
        return waves_per_simd * unit.simds // resources.waves

    limits = {"registers": groups(unit.registers // allocated_registers(resources, machine))}
    if resources.lds_bytes:
        limits["LDS"] = machine.lds.size // round_up(resources.lds_bytes, machine.lds.granule)
    if resources.sgprs and unit.scalar_registers:
        limits["scalar registers"] = groups(unit.scalar_registers // round_up(resources.sgprs, unit.scalar_granule))
    limits = {"wave slots": groups(unit.wave_slots)} | limits
    limiter = min(limits, key=limits.__getitem__)
    if not limits[limiter]:
        raise DoesNotFitError(f"a workgroup of {resources.waves} waves does not fit the {limiter} of {machine.name}")
    return Occupancy(limits[limiter], -(-limits[limiter] * resources.waves // unit.simds), limiter, limits)


def require_lds(lds_bytes: int, machine: Machine, file: str | None = None, line: int | None = None) -> None:
    if round_up(lds_bytes, machine.lds.granule) > machine.lds.size:
        needs = f"a workgroup needs {lds_bytes:,} bytes of LDS, and {machine.name} has {machine.lds.size:,}"
        raise DoesNotFitError(f"{needs}. Use a smaller tile or fewer stages.", file, line)


def _require_one(resources: Resources, machine: Machine) -> None:
    unit, name = machine.unit, machine.name
    if not 1 <= resources.waves <= unit.workgroup_waves:
        raise DoesNotFitError(f"a workgroup has {resources.waves} waves, and {name} allows 1 to {unit.workgroup_waves}")
    require_lds(resources.lds_bytes, machine)
    most_agprs = unit.wave_registers if unit.accumulator_granule else 0
    if resources.vgprs > unit.wave_registers or resources.agprs > most_agprs:
        raise DoesNotFitError(
            f"a wave needs {resources.vgprs} VGPRs and {resources.agprs} AGPRs, and {name} gives it at most "
            f"{unit.wave_registers} and {most_agprs}. Use a smaller tile for each wave."
        )
    registers, sharing = allocated_registers(resources, machine), -(-resources.waves // unit.simds)
    if registers * sharing > unit.registers:
        raise DoesNotFitError(
            f"{resources.waves} waves put {sharing} on a SIMD, each with {registers} registers: "
            f"{registers * sharing} in all, and {name} has {unit.registers}. Use a smaller tile or fewer waves."
        )
