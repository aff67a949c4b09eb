"""Lane addresses for a traced workload, whose paths are already known."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise, takewhile

import numpy as np
from numpy.typing import NDArray

from cusim.emulator.entry import PLACEHOLDER_VALUE, guess_block, workitem_ids
from cusim.emulator.paths.segments import SegmentBuilder
from cusim.emulator.paths.steps import take_step
from cusim.emulator.paths.streams import walked_streams
from cusim.emulator.paths.unknowns import placeholder_mask
from cusim.emulator.paths.walk import Walk, WalkTables
from cusim.emulator.semantics.registers import ALL_LANES
from cusim.emulator.semantics.scalar import CONDITIONS
from cusim.isa.instruction import VCC, VGPR, Instruction, Kind
from cusim.workload import Segment, Wave, Workload
from cusim.workload.launch import Launch, Stream

_DEALING_ORDER = (0, 2, 1, 3)  # in which the dispatcher goes round the SIMDs
_ARGUMENT_DWORDS = 256  # that are told apart


def with_addresses(workload: Workload) -> Launch:
    """The same paths, with their loops folded and with what each access touches.

    A trace has no arguments and no workgroup ids. Every workgroup is taken to be the first of its grid, and every
    argument to be a large, aligned number.
    """
    tables = WalkTables(workload.code, workload.target, _any_constant)
    builder, arguments = SegmentBuilder(tables), _preloaded(workload.code)
    walks: dict[tuple[int, int, bytes], Walk] = {}
    segments: dict[Walk, tuple[Segment, ...]] = {}
    longest: tuple[int, list[Stream]] = 0, []
    groups = []
    with np.errstate(all="ignore"):
        for group in workload.groups:
            members = []
            for wave, number in zip(group, _wave_numbers(group), strict=True):
                steps = wave.expand().steps
                key = (number, len(group), steps.tobytes())
                if key not in walks:
                    walks[key] = _start(tables, number, len(group), arguments)
                    _walk_traced_path(walks[key], steps)
                members.append(walks[key])
            segments |= {walk: builder.segments(walk) for walk in members if walk not in segments}
            pairs = zip(group, members, strict=True)
            groups.append(tuple(replace(wave, segments=segments[walk] or wave.segments) for wave, walk in pairs))
            if (length := sum(walk.length for walk in members)) > longest[0]:
                longest = length, walked_streams(members, groups[-1], builder.code())
    found = replace(workload, code=builder.code(), groups=tuple(groups), accesses=tuple(builder.accesses))
    return Launch.without_grid(found, longest[1])


def _any_constant(address: int, _: int) -> tuple[int, int]:
    return PLACEHOLDER_VALUE, placeholder_mask(VCC + address // 4 % _ARGUMENT_DWORDS)


def _preloaded(code: Sequence[Instruction]) -> set[int]:
    """The SGPRs that start with arguments. A kernel that has any begins with a header that loads them and jumps."""
    header = list(takewhile(lambda step: step.kind in (Kind.SMEM, Kind.WAIT), code))
    if len(header) < len(code) and code[len(header)].opcode == "s_branch":
        return {register for step in header for register in step.writes}
    return set()


def _wave_numbers(group: Sequence[Wave]) -> list[int]:
    """Each wave's index in its workgroup. Waves that start in the same cycle are told apart by their SIMDs."""
    simds = [wave.place[0] for wave in group if wave.place and wave.place[0] in _DEALING_ORDER]
    if len(simds) < len(group):
        return list(range(len(group)))
    earlier: Counter[int] = Counter()
    ranks = []
    for simd in simds:
        ranks.append((earlier[simd], (_DEALING_ORDER.index(simd) - _DEALING_ORDER.index(simds[0])) % 4))
        earlier[simd] += 1
    return [sorted(ranks).index(rank) for rank in ranks]


def _start(tables: WalkTables, number: int, waves: int, arguments: set[int]) -> Walk:
    walk = Walk(tables, number)
    for register in range(VCC):
        walk.s[register] = PLACEHOLDER_VALUE if register in arguments else 0
        walk.unknown[register] = placeholder_mask(register)
    walk.v[0], walk.unknown[VGPR] = workitem_ids(guess_block(tables.code, waves), number), 0
    return walk


def _walk_traced_path(walk: Walk, steps: NDArray[np.int32]) -> None:
    code = walk.tables.code
    ends = (np.flatnonzero(steps[1:] <= steps[:-1]) + 1).tolist()
    for start, end in pairwise([0, *ends, len(steps)] if len(steps) else []):
        key = steps[start:end].tobytes()
        if walk.replay(key) is not None:
            continue
        for index, following in pairwise([*steps[start:end].tolist(), -1]):
            take_step(walk, index)
            opcode = code[index].opcode
            if not walk.exec and opcode.startswith("s_cbranch_exec") and following >= 0:
                had_lanes = CONDITIONS[opcode].when == (following != index + 1)
                if had_lanes:  # the trace knows better than the placeholders
                    walk.run(lambda wave: wave.set_exec(ALL_LANES))
        walk.end_leg(key, 0)
