"""A Launch from a compiled kernel."""

import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, reduce
from operator import or_

import numpy as np

from cusim import limits
from cusim.emulator.entry import Size
from cusim.emulator.grid.cohort import Cohort, Numbers, Place
from cusim.emulator.grid.edges import with_edges
from cusim.emulator.grid.evaluate import GridRun
from cusim.emulator.grid.runs import StreamMaker
from cusim.emulator.paths.compiled import walk_kernel
from cusim.emulator.paths.kernel_args import BLOCK_SIZES, GRID_SIZES, WORKGROUP_IDS, Values, given_size
from cusim.emulator.paths.streams import by_placeholders, first_address, walked_streams
from cusim.emulator.paths.walk import SCRATCH, MemoryUse, Walk
from cusim.emulator.paths.workgroup import WalkedWorkgroup
from cusim.errors import InputError
from cusim.isa.instruction import MEMORY_KINDS, Kind
from cusim.isa.kernel import Kernel
from cusim.machine.description import Machine
from cusim.words import name_lines
from cusim.workload import Wave, Workload
from cusim.workload.launch import ABSENT, SCRATCH_BUFFER, Launch, Stream

_FIRST = 12_288  # workgroups whose addresses are evaluated
_SAMPLED = 4_096  # more, for their work alone
_CONTENDED = 64  # atomics on one address; a split K has fewer
_OPENING = 1_500  # instructions, within which a wave has met the masks of its loads
_LONGER = 1.05  # a workgroup with this much more work than the first may run accesses that the first does not


def kernel_launch(kernel: Kernel, machine: Machine, waves: int | None, args: Values, lds: int | None) -> Launch:
    """The whole grid, if `args` gives its size, and otherwise one workgroup. Options are those of `kernel_workload`."""
    grid = given_size(args, GRID_SIZES, kernel.file)
    if grid is None:
        workload, group = walk_kernel(kernel, machine, waves, args, lds)
        return Launch.without_grid(workload, walked_streams(group.walks, workload.groups[0], workload.code))
    count = math.prod(grid)
    limits.require_within(count, limits.LAUNCHED_WORKGROUPS, "workgroups", kernel.file)
    given: dict[str | int, float] = dict(args.items())
    first = walk_kernel(kernel, machine, waves, given | dict.fromkeys(WORKGROUP_IDS, 0), lds)
    given |= dict(zip(BLOCK_SIZES, first[1].block, strict=True))

    @cache
    def walked(number: int) -> tuple[Workload, WalkedWorkgroup]:
        ids = dict(zip(WORKGROUP_IDS, map(int, _ids(np.array(number), grid)), strict=True))
        return walk_kernel(kernel, machine, None, given | ids, lds) if number else first

    numbers = np.arange(min(count, _FIRST))
    if count > _FIRST:
        numbers = np.append(
            numbers, sorted(random.Random(0).sample(range(_FIRST, count), min(count - _FIRST, _SAMPLED)))
        )
    with np.errstate(all="ignore"):
        runs = {
            wave: _evaluated(kernel, *first, wave, _ids(numbers, grid)) for wave in _one_wave_of_each_part(first[1])
        }
        digests = runs[0].masks.digests
        if (last := len(first[1].walks) - 1) > 0:  # an edge may lie beyond the first wave's lanes
            digests = digests * 3 + _evaluated(kernel, *first, last, _ids(numbers, grid), _OPENING).masks.digests
    nearest = np.minimum(np.searchsorted(numbers, np.arange(count)), len(numbers) - 1)
    work = runs[0].work[nearest]
    longest = int(numbers[np.argmax(runs[0].work)])
    sources = [first, walked(longest)] if work[longest] > _LONGER * work[0] else [first]
    streams, unknown = _streams(sources, runs, min(count, _FIRST))
    streams = with_edges(streams, digests[:_FIRST], lambda number: _lanes(*walked(number)))
    assumptions = (*first[0].assumptions, *_assumptions(kernel, streams, unknown))
    chosen = [int(args.get(name, 0)) for name in WORKGROUP_IDS]  # type: ignore[call-overload]
    for name, number, size in zip(WORKGROUP_IDS, chosen, grid, strict=True):
        if not 0 <= number < size:
            raise InputError(f"{name}={number} lies outside the grid. Give 0 to {size - 1}", kernel.file)
    shown = int(np.ravel_multi_index(chosen, grid, order="F")) if args.keys() & WORKGROUP_IDS else None
    return Launch(
        tuple(streams),
        work,
        lambda at: replace(walked(at)[0], assumptions=assumptions),
        accesses=np.sum([run.accesses() for run in runs.values()], axis=0)[nearest] if count > _FIRST else None,
        shown=shown,
        guesses=_guesses(sources[-1][1]),
    )


def _assumptions(kernel: Kernel, streams: Sequence[Stream], unknown: Sequence[int]) -> Iterator[str]:
    """`unknown` has the accesses with no stream."""
    if lines := [kernel.code[index].line for index in unknown]:
        yield f"The addresses at {name_lines(lines)} depend on data. They get this GPU's typical hit rates."
    atomics = {index for index, each in enumerate(kernel.code) if "atomic" in each.opcode}
    shared = [stream.instruction for stream in streams if stream.instruction in atomics and _is_contended(stream)]
    if lines := [kernel.code[index].line for index in (*shared, *atomics.intersection(unknown))]:
        yield (
            f"The atomics at {name_lines(lines)} are priced by their traffic. Those on one address also wait for each "
            "other, which is not simulated, so the launch may take longer."
        )


def _is_contended(stream: Stream) -> bool:
    """Whether many lanes and workgroups have the same address."""
    sharing = (np.unique(each[each != ABSENT], return_counts=True)[1] for each in (stream.lanes, stream.workgroups))
    return math.prod(int(each.max(initial=0)) for each in sharing) >= _CONTENDED


def _lanes(workload: Workload, group: WalkedWorkgroup) -> dict[int, Numbers]:
    """Of each access that a workgroup runs, even with no lane on."""
    streams = walked_streams(group.walks, workload.groups[0], workload.code, whole=True)
    lanes = {index: np.full((1, 1), ABSENT) for walk in group.walks for index in walk.memory_uses}
    return lanes | {stream.instruction: stream.lanes for stream in streams}


def _guesses(group: WalkedWorkgroup) -> tuple[str, ...]:
    uses = (use for walk in group.walks for each in walk.memory_uses.values() for use in each)
    in_addresses = (use.placeholders for use in uses if use.placeholders != SCRATCH)
    given, trips = group.finder.given, group.finder.guessed_trips()
    if trips and (names := list(dict.fromkeys(given.unknown_arguments()))):
        trips[-1] += f" (--arg NAME=N gives any of {', '.join(names)})"
    return (*given.guessed_numbers(reduce(or_, in_addresses, group.finder.assumed)), *trips)


def _ids(numbers: Numbers, grid: Size) -> tuple[Numbers, ...]:
    return np.unravel_index(numbers, grid, "F")


def _one_wave_of_each_part(group: WalkedWorkgroup) -> Iterator[int]:
    """The first wave, and each that runs an access that none before it does."""
    met: set[int] = set()
    for number, walk in enumerate(group.walks):
        if not number or not met.issuperset(walk.memory_uses):
            met.update(walk.memory_uses)
            yield number


def _evaluated(
    kernel: Kernel,
    workload: Workload,
    group: WalkedWorkgroup,
    wave: int,
    ids: Sequence[Numbers],
    most: int | None = None,
) -> GridRun:
    walk = Walk(group.finder.tables, wave)
    group.finder.given.start(walk, wave)
    registers = kernel.entry.sgprs
    varying: dict[Place, Numbers] = {
        registers[name]: values
        for name, values in zip(WORKGROUP_IDS, ids, strict=True)
        if name in registers and values.any()
    }
    return GridRun(
        kernel, Cohort(walk, np.arange(len(ids[0])), varying), _decisions(workload, workload.groups[0][wave]), most
    )


def _decisions(workload: Workload, wave: Wave) -> dict[int, list[bool]]:
    steps = wave.expand().steps
    decisions: dict[int, list[bool]] = {}
    at = np.flatnonzero(np.array([step.kind is Kind.BRANCH for step in workload.code])[steps[:-1]])
    for index, following in zip(steps[at].tolist(), steps[at + 1].tolist(), strict=True):
        decisions.setdefault(index, []).append(following != index + 1)
    return decisions


def _streams(
    sources: Sequence[tuple[Workload, WalkedWorkgroup]], runs: dict[int, GridRun], count: int
) -> tuple[list[Stream], list[int]]:
    """The lanes come from the walks, and how they move from the runs. Also the accesses with neither."""
    maker, given = StreamMaker(count), sources[0][1].finder.given
    streams: dict[int, list[Stream]] = {}
    executed: set[int] = set()

    def name(use: MemoryUse) -> str:
        return given.buffer_at(first_address(use)) or by_placeholders(use)

    for workload, group in reversed(sources):
        for stream in walked_streams(group.walks, workload.groups[0], workload.code, name, whole=True):
            index = stream.instruction
            wave = next(at for at, walk in enumerate(group.walks) if walk.memory_uses.get(index))
            if index in streams:
                continue
            if stream.buffer == SCRATCH_BUFFER:
                streams[index] = [replace(stream, workgroups=np.zeros(count, np.int64))]
            elif wave in runs and (executions := runs[wave].executions.get(index)):
                streams[index] = list(maker.streams(stream, executions))
        steps = {step for wave in workload.waves() for each in wave.segments for step in each.steps.tolist()}
        code = workload.code
        executed |= {at for at in steps if code[at].kind in MEMORY_KINDS and code[at].width}
    masked = {
        index for _, group in sources for walk in group.walks for index, uses in walk.memory_uses.items() if not uses
    }
    unknown = sorted(executed - streams.keys() - masked)
    return [stream for each in streams.values() for stream in each], unknown
