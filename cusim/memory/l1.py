"""One workgroup's accesses through its unit's L1."""

from collections import OrderedDict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cusim.memory.pieces import Pieces
from cusim.workload.launch import ABSENT, Stream

_TRIPS = 9  # of each stream. Of a longer loop the first only warms the cache; eight hold whole periods of 2, 4 and 8
_BUFFER_SHIFT = 44


class UnitUse(NamedTuple):
    """Of one stream, as means over its waves and executions."""

    lines: float  # in range
    l1_miss: float


def through_l1(
    streams: Sequence[Stream],
    pieces: Sequence[Pieces],
    cached: Sequence[bool],
    workgroup: int,
    line: int,
    capacity: int,
) -> list[UnitUse | None]:
    """Through an LRU cache of `capacity` lines. None for a stream that the workgroup does not run."""
    buffers = {name: number for number, name in enumerate({stream.buffer: None for stream in streams})}
    counts: dict[int, float] = {}
    executions = []
    for number, (stream, piece) in enumerate(zip(streams, pieces, strict=True)):
        made = len(stream.trips) if stream.executions is None else stream.executions[workgroup]
        if stream.workgroups[workgroup] == ABSENT or not made:
            continue
        addresses = stream.trips[: min(made, _TRIPS), None] + stream.workgroups[workgroup] + piece.offsets
        kept = np.ones(addresses.shape, bool) if stream.ends is None else addresses < stream.ends[workgroup]
        counts[number] = kept.mean(axis=0).sum() / len(stream.lanes)
        if cached[number]:
            lines = addresses // line + (buffers[stream.buffer] << _BUFFER_SHIFT)
            for trip, (progress, row, mask) in enumerate(zip(stream.progress.tolist(), lines, kept, strict=False)):
                executions.append((progress, number, trip > 0 or made <= _TRIPS, row[mask].tolist()))
    cache: OrderedDict[int, None] = OrderedDict()
    asked, hits = [0] * len(streams), [0] * len(streams)
    for _, number, is_counted, touched in sorted(executions, key=lambda each: each[:2]):
        for each in touched:
            if each in cache:
                cache.move_to_end(each)
                hits[number] += is_counted
            else:
                cache[each] = None
                if len(cache) > capacity:
                    cache.popitem(last=False)
        asked[number] += is_counted * len(touched)
    return [
        UnitUse(counts[at], 1 - hits[at] / max(asked[at], 1)) if at in counts else None for at in range(len(streams))
    ]
