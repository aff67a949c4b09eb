"""Finds each wave's hot loop, and names the roles of the waves."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cusim.emulator.paths.walk import Walk
from cusim.isa.instruction import Kind
from cusim.isa.loops import hot_body, work_weights


class WaveLoop(NamedTuple):
    head: int  # an instruction that runs once in each trip of the hot loop; -1 if there is no loop
    trips: int
    multiplies: bool  # in that loop
    lag: int  # barriers before the loop's first trip


def hot_loop_of(walk: Walk) -> WaveLoop:
    code, legs = walk.tables.code, walk.tables.legs
    hits = np.zeros(len(code), np.int64)
    for leg, count in Counter(walk.legs).items():
        hits += count * np.bincount(legs[leg].steps, minlength=len(code))
    weights = work_weights(code)
    body = hot_body(hits, weights)
    if not body.any():
        return WaveLoop(-1, 0, False, 0)
    head, lag = int((weights * body).argmax()), 0
    for index in (index for leg in walk.legs for index in legs[leg].steps):
        if index == head:
            break
        lag += code[index].kind is Kind.BARRIER
    return WaveLoop(head, int(hits[head]), code[head].kind is Kind.MFMA, lag)


def role_names(loops: Sequence[WaveLoop]) -> list[str]:
    """Waves that only move data are producers. Of those that multiply, followers pass more barriers before they do."""
    lags = sorted({loop.lag for loop in loops if loop.multiplies})
    heads = sorted({loop.head for loop in loops})
    mixed = bool(lags) and not all(loop.multiplies for loop in loops)

    def name(loop: WaveLoop) -> str:
        if mixed and not loop.multiplies:
            return "producer" if loop.head >= 0 else "idle"
        if len(lags) > 1:
            return "leader" if loop.lag == lags[0] else "follower"
        if mixed:
            return "consumer"
        return f"loop {heads.index(loop.head) + 1}" if len(heads) > 1 else ""

    return [name(loop) for loop in loops]
