"""The cache lines of one execution of a stream."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cusim.workload.launch import ABSENT, Stream

_WAVE_SHIFT = 50


class Pieces(NamedTuple):
    """One entry for each block of memory that each wave touches, by wave and then by address."""

    offsets: NDArray[np.int64]  # of its first byte, to be added as `Stream.lanes` is
    sizes: NDArray[np.int64]  # the bytes that are wanted of it


def pieces_of(stream: Stream, block: int) -> Pieces:
    """The blocks are those of the stream's first execution; later ones are taken to straddle as many."""
    wave, lane = np.nonzero(stream.lanes != ABSENT)
    if not len(wave):
        return Pieces(wave, wave)
    phase = int(stream.trips[0] + stream.workgroups[np.argmax(stream.workgroups != ABSENT)]) % block
    first = stream.lanes[wave, lane] + phase
    sizes = np.minimum(block - first % block, stream.width)
    if (straddles := sizes < stream.width).any():
        wave, first = np.append(wave, wave[straddles]), np.append(first, (first + sizes)[straddles])
        sizes = np.append(sizes, stream.width - sizes[straddles])
    order = np.lexsort((first, wave))
    first, key = first[order], ((wave << _WAVE_SHIFT) + first // block)[order]
    starts = np.flatnonzero(np.diff(key, prepend=key[0] - 1))
    return Pieces(first[starts] - phase, np.minimum(np.add.reduceat(sizes[order], starts), block))
