"""One pass of a whole launch through each die's L2 and the last-level cache."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cusim.machine.description import Machine
from cusim.memory import lru
from cusim.memory.dispatch import Floats, places_on_a_die, start_times
from cusim.memory.pieces import Pieces
from cusim.memory.policy import Policy
from cusim.memory.sample import Numbers, sample_launch
from cusim.workload.launch import Stream

_FIRST_WORKGROUPS = 12_288  # which stand for a larger grid
_PARTS = 16  # in which the blocks of the workgroups beyond the sample enter a cache


class CachePass(NamedTuple):
    outcomes: Floats  # by stream and outcome: the blocks that the sample stands for
    in_range: list[Floats]  # as in a Sample
    allocated: float  # bytes that the whole launch brings into its last cache


def through_caches(
    streams: Sequence[Stream],
    pieces: Sequence[Pieces],
    policies: Sequence[Policy],
    durations: Floats,
    activity: Floats,
    resident: int,
    machine: Machine,
    warm: bool | None,
) -> CachePass:
    """`durations` are by workgroup, in instructions, and `activity` is in step with each one's accesses.

    With `warm`, the same launch has just run on the same buffers. With None, the pass stops at which blocks are in
    range.
    """
    chip, block = machine.chip, machine.memory.fill
    starts = start_times(durations[: min(len(streams[0].workgroups), _FIRST_WORKGROUPS)], chip, resident)
    places = places_on_a_die(chip, resident) * chip.dies
    touches, in_range, sampled = sample_launch(streams, pieces, starts, block, chip.l2_size // block, places)
    if warm is None:
        return CachePass(np.zeros((len(streams), lru.OUTCOMES)), in_range, 0.0)
    _, _, _, in_l2, stays_in_l2, stays_in_llc = np.array(policies)[touches.stream].T
    dies = np.where(in_l2, touches.workgroup % chip.dies, chip.dies)
    l2_weights, llc_weights = touches.l2_weight * stays_in_l2, touches.weight * stays_in_llc
    standing = standing_for(sampled, activity)[touches.workgroup]

    def cache(weights: Numbers, size: int, sections: list[float]) -> lru.Lru:
        return _left_by_last_launch(lru.Lru(size // block, sections), touches.block, weights * warm, standing)

    l2s = [cache(l2_weights * (dies == die), chip.l2_size, lru.L2_SECTIONS) for die in range(chip.dies)]
    llc = cache(llc_weights, chip.llc_size, lru.LLC_SECTIONS) if chip.llc_size else None
    caches = [*l2s, None]
    in_step = touches.workgroup < places  # the dies start together, and nothing holds them so in later rounds
    columns = dies, touches.block, touches.time, l2_weights, llc_weights, in_step
    rows = zip(*(each.tolist() for each in columns), strict=True)
    outcome = np.array([lru.serve(caches[die], llc, *rest) for die, *rest in rows], np.int64)
    cells, weights = touches.stream * lru.OUTCOMES + outcome, touches.weight * standing
    outcomes = np.bincount(cells, weights, len(streams) * lru.OUTCOMES).reshape(-1, lru.OUTCOMES).astype(np.float64)
    return CachePass(outcomes, in_range, outcomes[:, lru.FROM_HBM].sum() * block)


def standing_for(sampled: int, activity: Floats) -> Floats:
    """For how many workgroups each of the first `sampled` stands. A launch's start happens only once."""
    once = sampled // 2
    rest = activity[once:].sum() / max(activity[once:sampled].sum(), 1)
    return np.append(np.ones(once), np.full(sampled - once, max(rest, 1)))


def _left_by_last_launch(cache: lru.Lru, blocks: Numbers, weights: Numbers, standing: Floats) -> lru.Lru:
    """Fill a cache with the blocks of some weight, in the order of their last use. Those beyond the sample follow."""
    kept = np.flatnonzero(weights)
    last = kept[::-1][np.sort(np.unique(blocks[kept[::-1]], return_index=True)[1])]
    held = last[np.cumsum(weights[last]) <= cache.reach][::-1]
    for block, weight in zip(blocks[held].tolist(), weights[held].tolist(), strict=True):
        cache.add(block, lru.CachedBlock(weight, -1.0, False))
    first = kept[np.unique(blocks[kept], return_index=True)[1]]
    beyond = min(float(weights[first] @ (standing[first] - 1)), cache.reach)
    for part in range(_PARTS):
        cache.add(-1 - part, lru.CachedBlock(math.ceil(beyond / _PARTS), -1.0, False))
    return cache
