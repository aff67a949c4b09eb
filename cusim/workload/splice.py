"""Replacing instructions of a workload, with its paths and addresses kept in step."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from cusim.isa.instruction import Instruction
from cusim.workload import NO_ACCESS, Segment, Workload


def splice(workload: Workload, runs: Mapping[int, Sequence[Instruction]]) -> tuple[Workload, list[int]]:
    """Put a run in the place of each of some instructions, and say which old index each new one stands for.

    The last instruction of a run takes over the old one's access, and a branch to the old one lands on the first.
    """
    code: list[Instruction] = []
    origins: list[int] = []
    shift = 0
    for index, old in enumerate(workload.code):
        address = old.address + shift
        for new in runs.get(index, (old,)):
            code.append(new if old.address < 0 or new.address == address else _at(new, address))
            origins.append(index)
            address += new.size
        shift = address - old.address - old.size
    starts = np.searchsorted(origins, np.arange(len(workload.code) + 1))
    segments = {segment: _spliced(segment, starts) for wave in workload.waves() for segment in wave.segments}
    groups = tuple(
        tuple(
            replace(
                wave,
                segments=tuple(segments[segment] for segment in wave.segments),
                head=int(max(starts[wave.head], starts[wave.head + 1] - 1)) if wave.head >= 0 else wave.head,
            )
            for wave in group
        )
        for group in workload.groups
    )

    def moved(steps: Sequence[int]) -> tuple[int, ...]:
        return tuple(new for old in steps for new in range(starts[old], starts[old + 1]))

    accesses = tuple(
        replace(access, poll=replace(access.poll, retry=moved(access.poll.retry))) if access.poll else access
        for access in workload.accesses
    )
    return replace(workload, code=tuple(code), groups=groups, accesses=accesses), origins


@lru_cache(maxsize=1 << 16)
def _at(instruction: Instruction, address: int) -> Instruction:
    """Most edits move the rest of a kernel by the same few bytes."""
    return replace(instruction, address=address)


def _spliced(segment: Segment, starts: NDArray[np.intp]) -> Segment:
    lengths = np.diff(starts)[segment.steps]
    after = np.repeat(np.cumsum(lengths), lengths) - np.arange(lengths.sum())  # 1 for the last of each run
    steps = np.repeat(starts[segment.steps + 1], lengths) - after
    accesses = np.where(after == 1, np.repeat(segment.accesses, lengths), NO_ACCESS)
    return Segment(steps.astype(np.int32), accesses.astype(np.int32), segment.repeats)


def without_conflicts(workload: Workload, indexes: Collection[int]) -> Workload:
    """The workload with the LDS addresses of some instructions forgotten, so that no bank conflict is charged."""
    chosen = np.isin(np.arange(len(workload.code)), list(indexes))
    count = len(workload.accesses)
    accesses = (*workload.accesses, *(replace(access, lds=None) for access in workload.accesses))
    segments = {
        each: replace(each, accesses=each.accesses + np.int32(count) * (chosen[each.steps] & (each.accesses >= 0)))
        for wave in workload.waves()
        for each in wave.segments
    }
    groups = tuple(
        tuple(replace(wave, segments=tuple(segments[each] for each in wave.segments)) for wave in group)
        for group in workload.groups
    )
    return replace(workload, groups=groups, accesses=accesses)
