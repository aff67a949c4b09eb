"""Workgroups at the edge of a problem, whose masks leave out lanes that the others have."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from cusim.emulator.grid.cohort import Cohort, Numbers
from cusim.emulator.semantics.registers import DWORD
from cusim.workload.launch import ABSENT, Stream

_LOOKS = 4  # executions of an instruction at which its mask is noted, as the workgroups may come to it in parts
_MOST_CLASSES = 4  # whole tiles, two edges and their corner; each takes a walk
_FEW = 0.02  # of the workgroups; so few are not worth a walk
_MIXER = 0x5851_F42D_4C95_7F2D


class MaskDigests:
    """For each workgroup, a digest of the masks with which it first meets each access, branch and v_cndmask."""

    def __init__(self, workgroups: int) -> None:
        self.digests = np.zeros(workgroups, np.int64)
        self._looks = Counter[int]()
        self._noted: dict[int, NDArray[np.bool_]] = {}

    def note(self, cohort: Cohort, index: int, register: int) -> None:
        """`register` is the first of the mask's two."""
        self._looks[index] += 1
        if self._looks[index] <= _LOOKS:
            noted = self._noted.setdefault(index, np.zeros(len(self.digests), np.bool_))
            low, high = (np.asarray(cohort.value(register + half), np.int64) for half in (0, 1))
            off = ~(low | high << 32)  # so that a full mask adds nothing, like one that was never met
            self.digests[cohort.ids] += (off ^ off >> 32 & DWORD) * _MIXER * (2 * index + 1) * ~noted[cohort.ids]
            noted[cohort.ids] = True


def with_edges(
    streams: list[Stream], digests: Numbers, lanes_of: Callable[[int], Mapping[int, Numbers]]
) -> list[Stream]:
    """Give each class of workgroups its own streams, where one that is walked in full has other lanes.

    `lanes_of` gives a workgroup's `Stream.lanes`, by instruction.
    """
    _, firsts, classes, sizes = np.unique(digests, return_index=True, return_inverse=True, return_counts=True)
    for number in np.argsort(-sizes, kind="stable")[:_MOST_CLASSES] if len(sizes) > 1 else ():
        if sizes[number] >= _FEW * len(digests):
            streams = list(_split(streams, classes == number, lanes_of(int(firsts[number]))))
    return streams


def _split(streams: list[Stream], members: NDArray[np.bool_], lanes: Mapping[int, Numbers]) -> Iterator[Stream]:
    parts: dict[int, tuple[Numbers, Numbers]] = {}  # streams that move together go on sharing their arrays
    for stream in streams:
        own = lanes.get(stream.instruction, stream.lanes)
        if _count(own) == _count(stream.lanes):
            yield stream
            continue
        if (key := id(stream.workgroups)) not in parts:
            parts[key] = np.where(members, ABSENT, stream.workgroups), np.where(members, stream.workgroups, ABSENT)
        for each, workgroups in zip((stream.lanes, own), parts[key], strict=True):
            if _count(each) and (workgroups != ABSENT).any():
                yield replace(stream, lanes=each, workgroups=workgroups)


def _count(lanes: Numbers) -> int:
    """The lanes that are on. Compilers also mask a lane of a buffer access by an offset of 2 GiB."""
    return int(np.count_nonzero((lanes != ABSENT) & (lanes < 1 << 30)))
