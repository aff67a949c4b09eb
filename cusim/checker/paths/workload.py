"""A Workload with a group for each path that the checker needs to see."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import cache

import numpy as np

from cusim.checker.counters import counter_table
from cusim.checker.liveness import live_after_branches
from cusim.checker.paths.accesses import AccessTable
from cusim.checker.paths.flags import Flags
from cusim.checker.paths.search import PathSearch
from cusim.emulator.entry import Size, wave_count
from cusim.emulator.paths.kernel_args import Values
from cusim.emulator.paths.spins import Spins
from cusim.emulator.semantics.indexing import indexed_instructions
from cusim.emulator.symbolic.blocks import Blocks
from cusim.emulator.symbolic.program import SymbolicKernel, UnexpectedMaskError
from cusim.emulator.symbolic.slicing import Depth, slice_blocks
from cusim.isa.instruction import Instruction, Kind
from cusim.isa.kernel import Kernel
from cusim.machine.description import Machine
from cusim.workload import NO_ACCESS, Workload
from cusim.workload.coverage import Coverage, Runs

_CHEAP = 1.5  # times the instructions that paths and addresses take


def cheap_to_compare(kernel: Kernel) -> set[int]:
    """All LDS writes, if to trace their values as well takes few more instructions. Otherwise none."""
    writes = {index for index, step in enumerate(kernel.code) if step.kind is Kind.LDS_WRITE}
    if not writes or any(step.kind is Kind.MFMA for step in kernel.code):
        return set()
    blocks, indexed = Blocks(kernel), indexed_instructions(kernel.code)
    plain, traced = (sum(map(len, slice_blocks(kernel, blocks, indexed, Depth(each)))) for each in ((), writes))
    return writes if traced <= _CHEAP * plain else set()


def covering_workload(
    kernel: Kernel, machine: Machine, block: Size, args: Values, lds: int | None, compared: Collection[int]
) -> Workload:
    """`lds` is the dynamic LDS. The values of the LDS writes among `compared` are traced, to tell if they are equal."""
    blocks = Blocks(kernel)
    spins = Spins(kernel, blocks.flow)
    depth = Depth({*compared, *spins.writes}, through_mfma=bool(compared))
    with np.errstate(all="ignore"):
        try:
            return _cover(SymbolicKernel(kernel, blocks, args, block, lds or 0, depth), spins, machine, block, lds)
        except UnexpectedMaskError:
            depth = depth._replace(masks_anywhere=True)
            return _cover(SymbolicKernel(kernel, blocks, args, block, lds or 0, depth), spins, machine, block, lds)


def _cover(program: SymbolicKernel, spins: Spins, machine: Machine, block: Size, lds: int | None) -> Workload:
    kernel, blocks, flags = program.kernel, program.blocks, Flags(program, spins)
    search, table = PathSearch(program, flags, wave_count(block)), AccessTable(program, flags)
    search.cover_edges()
    for walk in search.walks:
        table.add(walk)
    code = program.code_as_run()
    is_unchecked = any(reach.stop > machine.lds.size for reach in table.ranges.values())
    counters, clashes = counter_table(code, machine), _clashes(code, table)
    given = 0  # groups

    def settle(edited: Runs) -> None:
        walked = len(search.walks)
        search.settle_suspects(counters, clashes, edited, briefly=is_unchecked)
        for walk in search.walks[walked:]:
            table.add(walk)

    def further(edited: Runs) -> Workload | None:
        search.unsettled.clear()
        settle(edited)
        return None if search.unsettled - {blocks.end} else new_paths()

    def new_paths() -> Workload:
        nonlocal given
        start, given = given, len(table.groups)
        code, masked = program.code_as_run(), program.masked_lines()
        unsettled = frozenset(code[blocks.steps[block].start].line for block in search.unsettled - {blocks.end})
        coverage = Coverage(
            tuple(table.groups.values())[start:],
            dict(table.ranges),
            dict(table.contents),
            kernel.lds_bytes + (lds or 0) if kernel.lds_bytes or lds is not None else None,
            masked,
            cache(lambda: live_after_branches(blocks, counter_table(code, machine), masked)),
            unsettled,
            tuple(program.values.arguments(search.walks[0].valuation, table.ranged_by)),
            None if unsettled or is_unchecked else further,
        )
        groups, accesses = table.waves()[start:], tuple(table.accesses)
        return Workload(
            kernel.name, kernel.target, code, groups, accesses, file=kernel.file, compiled=True, coverage=coverage
        )

    settle({})
    for edge in search.unwalked:
        table.add_edge(edge)
    return new_paths()


def _clashes(code: tuple[Instruction, ...], table: AccessTable) -> Mapping[int, int]:
    """For each LDS access, a bit for each that might race with it, to judge by their lowest and highest bytes."""
    spans = np.array([table.span(number) for number in range(len(table.accesses))] + [(0, 1 << 30)])
    waves = len(next(iter(table.groups)))
    starts, stops = np.full((len(code), waves), 1 << 30), np.zeros((len(code), waves), np.int64)
    for wave, segment in {(wave, each) for group in table.groups for wave, path in enumerate(group) for each in path}:
        used = segment.accesses != NO_ACCESS
        np.minimum.at(starts[:, wave], segment.steps[used], spans[segment.accesses[used], 0])
        np.maximum.at(stops[:, wave], segment.steps[used], spans[segment.accesses[used], 1])
    alike = defaultdict(list)
    for index in np.flatnonzero(stops.any(axis=1)).tolist():
        alike[code[index].kind, starts[index].tobytes(), stops[index].tobytes()].append(index)
    firsts, masks = [each[0] for each in alike.values()], [sum(1 << index for index in each) for each in alike.values()]
    kinds = np.array([code[index].kind for index in firsts])
    starts, stops, others = starts[firsts], stops[firsts], ~np.eye(waves, dtype=bool)
    clashes: dict[int, int] = {}
    for at, indexes in enumerate(alike.values()):
        overlap = (starts[:, :, None] < stops[at]) & (starts[at] < stops[:, :, None])
        in_two_queues = (kinds == Kind.LOAD_LDS) != (kinds[at] == Kind.LOAD_LDS)
        clash = (overlap & others).any(axis=(1, 2)) | (overlap.any(axis=(1, 2)) & in_two_queues)
        if kinds[at] in (Kind.LDS_READ, Kind.LDS_ATOMIC):
            clash &= kinds != kinds[at]
        clashes |= dict.fromkeys(indexes, sum(masks[other] for other in np.flatnonzero(clash).tolist()))
    return clashes
