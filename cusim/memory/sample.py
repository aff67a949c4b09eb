"""A sample of all the accesses of a launch, small enough to run through the caches one by one.

It holds every access to each p-th block of a buffer, for a prime p, and that block then stands for p in a cache. So all
sharing and reuse of a sampled block is exact, and the cost does not grow with the launch.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cusim.memory.dispatch import Floats
from cusim.memory.lru import L2_SECTIONS
from cusim.memory.pieces import Pieces
from cusim.workload.launch import ABSENT, SCRATCH_BUFFER, Stream

Numbers = NDArray[np.int64]

_WANTED, _MOST = 60_000, 400_000  # accesses in a sample
_FEWEST_OF_A_BUFFER = 3_000
_FEWEST_IN_L2 = 48  # sampled blocks
_TABLE = 60_000  # blocks of one workgroup, beyond which only some trips of its loops are kept
_RUN = 8  # trips that are kept together, as successive ones may share a line
_BUFFER_SHIFT, _SCRATCH_SHIFT = 48, 32


class Touches(NamedTuple):
    """Accesses to one block each, in the order in which they happen."""

    time: Floats
    workgroup: Numbers
    block: Numbers  # tells buffers apart too
    stream: Numbers  # an index
    weight: Numbers  # the blocks that it stands for
    l2_weight: Numbers  # fewer, where trips are left out that L2 could not hold anyway


class Sample(NamedTuple):
    touches: Touches
    in_range: list[Floats]  # for each stream, by workgroup: the share of its blocks that are in range and executed
    workgroups: int  # the first so many are in the sample


class _Table(NamedTuple):
    """What one workgroup touches with streams that move together."""

    first: Stream
    members: list[int]
    addresses: Numbers
    stream: Numbers
    trip: Numbers
    progress: Numbers
    weight: Numbers


def sample_launch(
    streams: Sequence[Stream], pieces: Sequence[Pieces], starts: Floats, block: int, l2_blocks: int, places: int
) -> Sample:
    """`starts` has each workgroup's start, in instructions, and `places` is how many the chip holds at once."""
    longest = sum(len(piece.offsets) * len(stream.trips) for stream, piece in zip(streams, pieces, strict=True))
    thinning = max(longest // _TABLE, 1)
    tables = [_table(streams, pieces, members, thinning) for members in _moving_together(streams, len(starts))]
    in_range = [np.zeros(0)] * len(streams)
    by_buffer: defaultdict[str, float] = defaultdict(float)
    for table in tables:
        share = _in_range(table, len(starts))
        by_buffer[table.first.buffer] += share.sum() * len(table.addresses)
        for member in table.members:
            in_range[member] = share
    total = sum(by_buffer.values())
    # Once the trips that are kept overflow L2 by themselves, more weight would only hide what near trips share.
    l2_thinning = min(thinning, math.ceil(sum(L2_SECTIONS) * l2_blocks / _TABLE))
    sparsest = max(l2_blocks / _FEWEST_IN_L2 / l2_thinning, total / len(starts) * min(2 * places, len(starts)) / _MOST)
    sparse = max(min(total / _WANTED, sparsest), 1)
    workgroups = (
        len(starts) if total <= _MOST * sparse else max(int(len(starts) * _MOST * sparse / total) // places, 2) * places
    )
    numbers = {name: number for number, name in enumerate(by_buffer)}
    parts = []
    for table in tables:
        name = table.first.buffer
        prime = _prime_from(min(sparse, by_buffer[name] / _FEWEST_OF_A_BUFFER))
        touches = _touches(table, starts[:workgroups], block, prime, places, l2_thinning)
        parts.append(touches._replace(block=touches.block + (numbers[name] << _BUFFER_SHIFT)))
    whole = Touches(*map(np.concatenate, zip(*parts, strict=True)))
    order = np.lexsort((whole.block, whole.time))
    return Sample(Touches._make(column[order] for column in whole), in_range, min(workgroups, len(starts)))


def _moving_together(streams: Sequence[Stream], workgroups: int) -> Iterator[list[int]]:
    digests: dict[int, int] = {}
    groups: defaultdict[Hashable, list[int]] = defaultdict(list)
    for number, stream in enumerate(streams):
        arrays = (stream.workgroups, stream.ends, stream.executions)
        digests |= {
            id(each): hash(each[:workgroups].tobytes())
            for each in arrays
            if each is not None and id(each) not in digests
        }
        trips = stream.executions is not None and len(stream.trips)
        groups[stream.buffer, trips, *(digests.get(id(each)) for each in arrays)].append(number)
    return iter(groups.values())


def _table(streams: Sequence[Stream], pieces: Sequence[Pieces], members: list[int], thinning: int) -> _Table:
    columns = []
    for member in members:
        stream, offsets = streams[member], pieces[member].offsets
        # A trip that comes back to an address is kept with the first there, so a small ring stays small.
        _, firsts, visited = np.unique(stream.trips, return_index=True, return_inverse=True)
        weight = thinning if len(firsts) > _RUN * thinning else 1
        trips = np.flatnonzero(firsts.argsort().argsort()[visited] // _RUN % weight == 0)
        each = (member, trips[:, None], stream.progress[trips, None], weight)
        columns.append([part.ravel() for part in np.broadcast_arrays(stream.trips[trips, None] + offsets, *each)])
    return _Table(streams[members[0]], members, *map(np.concatenate, zip(*columns, strict=True)))


def _in_range(table: _Table, workgroups: int) -> Floats:
    stream = table.first
    shifts = stream.workgroups[:workgroups]
    share: Floats = (shifts != ABSENT) * 1.0
    if stream.ends is not None and len(table.addresses):
        limits = stream.ends[:workgroups] - np.where(shifts == ABSENT, 0, shifts)
        share *= np.searchsorted(np.sort(table.addresses), limits) / len(table.addresses)
    if stream.executions is not None:
        share *= stream.executions[:workgroups] / len(stream.trips)
    return share


def _touches(table: _Table, starts: Floats, block: int, prime: int, places: int, l2_thinning: int) -> Touches:
    """Sorted by their remainders, the addresses that land in sampled blocks are one slice for each workgroup."""
    stream, modulus = table.first, prime * block
    running = np.flatnonzero(stream.workgroups[: len(starts)] != ABSENT)
    shifts = running % places << _SCRATCH_SHIFT if stream.buffer == SCRATCH_BUFFER else stream.workgroups[running]
    order = np.argsort(table.addresses % modulus)
    remainders = table.addresses[order] % modulus
    low, high = (
        np.searchsorted(np.append(remainders, remainders + modulus), -shifts % modulus + end) for end in (0, block)
    )
    owner = np.repeat(np.arange(len(running)), high - low)
    rows = np.append(order, order)[np.arange(len(owner)) - np.repeat(np.cumsum(high - low) - high, high - low)]
    workgroup, address = running[owner], table.addresses[rows] + shifts[owner]
    kept = np.ones(len(rows), bool) if stream.ends is None else address < stream.ends[workgroup]
    if stream.executions is not None:
        kept &= table.trip[rows] < stream.executions[workgroup]
    rows, workgroup = rows[kept], workgroup[kept]
    time = starts[workgroup] + table.progress[rows]
    weights = table.weight[rows] * prime, np.minimum(table.weight[rows], l2_thinning) * prime
    return Touches(time, workgroup, address[kept] // block, table.stream[rows], *weights)


def _prime_from(least: float) -> int:
    """Strides are often powers of two, so 2 will not do."""
    if least < 2:
        return 1
    return next(n for n in count(int(least) | 1, 2) if all(n % factor for factor in range(3, int(n**0.5) + 1, 2)))
