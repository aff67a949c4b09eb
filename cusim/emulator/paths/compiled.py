"""A Workload from a compiled kernel."""

import math
from collections.abc import Iterator
from functools import reduce
from operator import or_

import numpy as np

from cusim import limits
from cusim.emulator.paths.branches import PathFinder
from cusim.emulator.paths.kernel_args import GRID_SIZES, Values, given_size
from cusim.emulator.paths.roles import role_names
from cusim.emulator.paths.segments import SegmentBuilder
from cusim.emulator.paths.spins import keep_polled_signals
from cusim.emulator.paths.workgroup import LaunchRequest, WalkedWorkgroup
from cusim.isa.instruction import Kind
from cusim.isa.kernel import Kernel
from cusim.machine.description import Machine
from cusim.machine.occupancy import require_lds
from cusim.workload import Access, Resources, Wave, Workload


def kernel_workload(
    kernel: Kernel, machine: Machine, *, waves: int | None = None, args: Values | None = None, lds: int | None = None
) -> Workload:
    """The paths and addresses of one workgroup, with a sentence for everything that had to be assumed.

    `args` holds kernel arguments by name, by index, or by byte offset ("@24"). `lds` is the dynamic LDS in bytes.
    """
    return walk_kernel(kernel, machine, waves, args or {}, lds)[0]


def walk_kernel(
    kernel: Kernel, machine: Machine, waves: int | None, args: Values, lds: int | None
) -> tuple[Workload, WalkedWorkgroup]:
    """As `kernel_workload`, with the walks that it rests on."""
    notes = list(kernel.assumptions)
    with np.errstate(all="ignore"):
        group = LaunchRequest(kernel, machine, args, lds).workgroup(waves, notes)
    finder, walks = group.finder, group.walks
    limits.require_within(
        sum(walk.length for walk in walks), limits.SIMULATED_INSTRUCTIONS, "instructions", kernel.file
    )
    keep_polled_signals(walks)
    builder = SegmentBuilder(finder.tables, finder.assumed)
    members = tuple(
        Wave(builder.segments(walk), loop.head, role)
        for walk, loop, role in zip(walks, group.loops, role_names(group.loops), strict=True)
    )
    notes += _assumptions(group)
    lds_bytes = _lds_bytes(finder, machine, builder.accesses, lds, notes)
    resources = Resources(len(walks), kernel.vgprs, kernel.agprs, kernel.sgprs, lds_bytes, kernel.scratch_bytes)
    return Workload(
        kernel.name,
        kernel.target,
        builder.code(),
        (members,),
        tuple(builder.accesses),
        resources,
        file=kernel.file,
        assumptions=tuple(notes),
        resident=_resident(kernel, machine, args),
        compiled=True,
    ), group


def _resident(kernel: Kernel, machine: Machine, args: Values) -> int | None:
    """A unit's share of the grid, if that is given. Bare instructions are otherwise one workgroup."""
    if grid := given_size(args, GRID_SIZES, kernel.file):
        return -(-math.prod(grid) // machine.chip.units)
    return 1 if kernel.bare else None


def _assumptions(group: WalkedWorkgroup) -> Iterator[str]:
    finder = group.finder
    if clauses := list(finder.given.assumptions(finder.assumed)):
        trips = max(loop.trips for loop in group.loops)
        result = f" The hot loop then runs {trips} times." if trips else ""
        yield f"The path depends on values that were not given. Assumed: {'; '.join(clauses)}.{result}"
    yield from finder.assumptions()
    code, legs = finder.tables.code, finder.tables.legs
    inexact = reduce(or_, (use.placeholders for use in finder.tables.lds_uses)) & ~finder.assumed
    if clauses := list(finder.given.assumptions(inexact)):
        yield f"LDS addresses depend on values that were not given. Assumed, for timing only: {'; '.join(clauses)}."
    unknown = {
        code[leg.steps[offset]].line
        for leg in legs
        for offset, use in leg.uses
        if finder.tables.lds_uses[use].addresses is None
        and code[leg.steps[offset]].kind in (Kind.LDS_READ, Kind.LDS_WRITE)
    }
    if unknown:
        where = f"line {min(unknown)}" + (f" and {len(unknown) - 1} more" if len(unknown) > 1 else "")
        yield f"The LDS addresses at {where} are unknown. They are taken to have no bank conflicts."


def _lds_bytes(finder: PathFinder, machine: Machine, accesses: list[Access], lds: int | None, notes: list[str]) -> int:
    """Static and dynamic LDS together. A kernel with static LDS has no more unless `lds` gives it."""
    kernel = finder.kernel
    reached = max(
        (int(a.lds.max()) + a.size for a in accesses if a.lds is not None and a.exact and a.lds.max() >= 0), default=0
    )
    total = kernel.lds_bytes + (lds or 0)
    if lds is None and not total and reached:
        if not (finder.guesses or finder.given.is_guessed_number(finder.assumed)):  # or a guess may be to blame
            require_lds(reached, machine, kernel.file)
        total = min(reached, machine.lds.size)
        notes.append(f"Dynamic LDS is taken to be {total:,} bytes, from the addresses used (--lds BYTES).")
    if reached > total:
        notes.append(f"LDS addresses reach byte {reached:,}, past the {total:,} that the workgroup has.")
    return total
