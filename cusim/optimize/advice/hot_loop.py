"""The hot loop of the unchanged input, as the proposals need to see it."""

from collections.abc import Iterator

import numpy as np

from cusim.analysis.iterations import steady_state
from cusim.analysis.profile import profile_of
from cusim.isa.instruction import Instruction, Kind
from cusim.optimize.advice.edits import Edited, Spot
from cusim.timeline import State, Timeline


class HotLoop:
    """The steps of the hot loop and what they cost. An input with no loop is taken whole."""

    def __init__(self, original: Edited, timeline: Timeline) -> None:
        self.timeline = timeline
        self.code = original.workload.code
        self.origins = original.origins
        self.steady = steady_state(timeline)
        self.profile = profile_of(timeline, self.steady)
        self.indexes: list[int] = np.flatnonzero(self.profile.hits).tolist()
        # A spin is recognised by its shape, which an edit would spoil.
        self._spinning = {index for each in timeline.workload.accesses if each.poll for index in each.poll.retry}
        self.trips = list(dict.fromkeys(self._trips()))  # the spots of one trip, for each path that waves take

    def _trips(self) -> Iterator[tuple[Spot, ...]]:
        for wave, trips in zip(self.timeline.waves, self.steady.trips, strict=True):
            if trips or not self.steady.pacers:
                steps = wave.code[trips.heads[0] : trips.heads[1]] if trips else wave.code
                yield tuple(dict.fromkeys(spot for index in steps.tolist() if (spot := self.origins[index])))

    def spots(self, kind: Kind | None = None) -> list[Spot]:
        """The spots of the loop that can be edited, of one kind or of all."""
        spots = dict.fromkeys(spot for index in self.indexes if (spot := self.origins[index]) and spot.indexes)
        return [spot for spot in spots if kind in (None, spot.kind) and self._spinning.isdisjoint(spot.indexes)]

    def instructions(self, spot: Spot, *kinds: Kind) -> list[Instruction]:
        return [self.code[index] for index in spot.indexes if self.code[index].kind in kinds]

    def cycles(self, spot: Spot, *states: State) -> float:
        """The cycles that a wave spends at a spot in these states, in an iteration."""
        return float(self.profile.states[np.ix_(spot.indexes, states)].sum())
