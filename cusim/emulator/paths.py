"""A Workload from a compiled kernel."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from cusim import limits
from cusim.emulator.entry import STAND_IN_VALUE, guess_block, wave_count
from cusim.emulator.explore import ASSUMED_TRIPS, Explorer, ImplausibleError, keep_polled_signals
from cusim.emulator.given import Given, Values
from cusim.emulator.roles import Part, part_of, role_names
from cusim.emulator.segments import Assembly, cache_lines
from cusim.emulator.state import LANES
from cusim.emulator.walk import Walk
from cusim.errors import InputError
from cusim.isa.instruction import Kind
from cusim.isa.kernel import Kernel
from cusim.machine.description import Machine
from cusim.machine.occupancy import allocated_registers
from cusim.workload import Access, Resources, Wave, Workload

_STEADY_TRIPS = 8  # a loop with fewer says little about its steady state


@dataclass(frozen=True, slots=True)
class _Workgroup:
    explorer: Explorer
    walks: list[Walk]
    parts: list[Part]

    @property
    def matrix_trips(self) -> int:
        return max(part.trips * part.multiplies for part in self.parts)


def kernel_workload(
    kernel: Kernel, machine: Machine, *, waves: int | None = None, args: Values | None = None, lds: int | None = None
) -> Workload:
    """The paths and addresses of one workgroup, with a sentence for everything that had to be assumed.

    `args` holds kernel arguments by name, by index, or by byte offset ("@24"). `lds` is the dynamic LDS in bytes.
    """
    most = machine.unit.workgroup_waves
    if waves is not None and not 1 <= waves <= most:
        raise InputError(f"a workgroup has 1 to {most} waves on {machine.name}, not {waves}", kernel.file)
    if lds is not None and lds < 0:
        raise InputError(f"dynamic LDS cannot be {lds} bytes", kernel.file)
    notes = list(kernel.assumptions)
    with np.errstate(all="ignore"):
        waves = _wave_count(kernel, machine, waves, args or {}, notes)
        group = _workgroup(kernel, machine, waves, args or {}, lds or 0)
    explorer, walks = group.explorer, group.walks
    limits.require_within(
        sum(walk.length for walk in walks), limits.SIMULATED_INSTRUCTIONS, "instructions", kernel.file
    )
    keep_polled_signals(walks)
    assembly = Assembly(explorer.program, explorer.assumed)
    lines = cache_lines(walks, machine.memory.l1_size // machine.memory.line)
    members = tuple(
        Wave(assembly.segments(walk, touched), part.head, role)
        for walk, touched, part, role in zip(walks, lines, group.parts, role_names(group.parts), strict=True)
    )
    notes += _assumptions(group)
    lds_bytes = _lds_bytes(kernel, machine, assembly.accesses, lds, notes)
    resources = Resources(waves, kernel.vgprs, kernel.agprs, kernel.sgprs, lds_bytes, kernel.scratch_bytes)
    return Workload(
        kernel.name,
        kernel.target,
        assembly.code(),
        (members,),
        tuple(assembly.accesses),
        resources,
        file=kernel.file,
        assumptions=tuple(notes),
    )


def _workgroup(kernel: Kernel, machine: Machine, waves: int, args: Values, lds: int) -> _Workgroup:
    """Takes the numbers that nobody gave for sizes, then for trip counts, then for unknown, until a loop does work."""
    required = kernel.workgroup_size
    block = required if required and wave_count(required) == waves else guess_block(kernel.code, waves)
    tried = []
    for number in (STAND_IN_VALUE, ASSUMED_TRIPS, None):
        explorer = Explorer(kernel, Given(kernel, args, block, lds, number), machine.memory.line)
        with suppress(ImplausibleError):
            walks = [explorer.walk(index) for index in range(waves)]
            group = _Workgroup(explorer, walks, [part_of(walk) for walk in walks])
            if group.matrix_trips >= _STEADY_TRIPS:
                return group
            tried.append(group)
            if not explorer.assumed or not explorer.has_matrix_loop:
                break
    return tried[0]


def _wave_count(kernel: Kernel, machine: Machine, asked: int | None, args: Values, notes: list[str]) -> int:
    unit = machine.unit
    stated = wave_count(kernel.workgroup_size or (kernel.max_workgroup_size or unit.workgroup_waves * LANES, 1, 1))
    if asked:
        if asked > stated or (kernel.workgroup_size and asked != stated):
            notes.append(f"The kernel was compiled for {stated} waves, and is run with {asked} as asked.")
        return asked
    if kernel.workgroup_size or stated < unit.workgroup_waves:  # the largest size is also HIP's default bound
        return min(stated, unit.workgroup_waves)
    fitting = unit.simds * (unit.registers // allocated_registers(Resources(1, kernel.vgprs, kernel.agprs), machine))
    pair = 2 * unit.simds
    waves = unit.simds
    if fitting >= pair:
        probed = stated if kernel.max_workgroup_size and fitting >= stated else pair
        parts = _workgroup(kernel, machine, probed, args, 0).parts
        kinds = {step.kind for step in kernel.code}
        if "producer" in role_names(parts):
            waves = probed
        elif set(parts[unit.simds : pair]) - set(parts[: unit.simds]) or {Kind.BARRIER, Kind.PRIORITY} <= kinds:
            waves = pair
    notes.append(f"The file does not fix the size of a workgroup. It is taken to have {waves} waves (--waves N).")
    return waves


def _assumptions(group: _Workgroup) -> Iterator[str]:
    explorer = group.explorer
    if clauses := list(explorer.given.assumptions(explorer.assumed)):
        trips = max(part.trips for part in group.parts)
        result = f" The hot loop then runs {trips} times." if trips else ""
        yield f"The path depends on values that were not given. Assumed: {'; '.join(clauses)}.{result}"
    yield from (guess for _, guess in sorted(explorer.guesses.items()))
    code, legs = explorer.program.code, explorer.program.legs
    unknown = {
        code[leg.steps[offset]].line
        for leg in legs
        for offset, use in leg.uses
        if explorer.program.lds_uses[use].addresses is None
        and code[leg.steps[offset]].kind in (Kind.LDS_READ, Kind.LDS_WRITE)
    }
    if unknown:
        where = f"line {min(unknown)}" + (f" and {len(unknown) - 1} more" if len(unknown) > 1 else "")
        yield f"The LDS addresses at {where} are unknown. They are taken to have no bank conflicts."


def _lds_bytes(kernel: Kernel, machine: Machine, accesses: list[Access], lds: int | None, notes: list[str]) -> int:
    """Static and dynamic LDS together."""
    reached = max(
        (int(a.lds.max()) + a.size for a in accesses if a.lds is not None and a.exact and a.lds.max() >= 0), default=0
    )
    total = kernel.lds_bytes + (lds or 0)
    if lds is None and reached > total:
        total = max(min(reached, machine.lds.size), total)
        dynamic = total - kernel.lds_bytes
        notes.append(f"Dynamic LDS is taken to be {dynamic:,} bytes, from the addresses used (--lds BYTES).")
    if reached > total:
        notes.append(f"LDS addresses reach byte {reached:,}, past the {total:,} that the workgroup has.")
    return total
