"""Dropping barriers."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from cusim import limits
from cusim.analysis.barriers import barrier_rounds
from cusim.isa.instruction import Kind
from cusim.optimize.advice.edits import Edits, Proposal, Spot, Topic
from cusim.optimize.advice.hot_loop import HotLoop
from cusim.optimize.advice.trials import Trials
from cusim.optimize.advice.waits import Waits
from cusim.timeline import State

Barriers = tuple[Spot, ...]


def barrier_sets(hot: HotLoop) -> list[Barriers]:
    """Each barrier of the loop alone, and then with those that it meets, which roles and staggered waves need."""
    spots = sorted(hot.spots(Kind.BARRIER), key=lambda spot: -hot.cycles(spot, State.BARRIER))
    rounds = barrier_rounds(hot.timeline)[0]
    codes = [
        hot.timeline.waves[wave].code[own].tolist() for wave, own in zip(rounds.waves, rounds.records, strict=True)
    ]
    meetings = ({hot.origins[index] for index in indexes} for indexes in dict.fromkeys(zip(*codes, strict=False)))
    together = [tuple(spot for spot in spots if spot in met) for met in meetings if met <= set(spots)]
    return list(dict.fromkeys([*((spot,) for spot in spots), *together]))


def barrier_proposals(barriers: Barriers, trials: Trials, hot: HotLoop, waits: Waits) -> Iterator[Proposal]:
    """Dropping these barriers, and then also easing the waits that only served them, as in `__syncthreads()`."""
    plainest, safest = (tuple(trials.subject.removals(spot)[way] for spot in barriers) for way in (0, -1))
    ways = [edits for edits in dict.fromkeys((plainest, safest)) if trials.seems_safe(edits)]
    yield from (Proposal(Topic.BARRIER, "drop", barriers, edits) for edits in ways)
    if not ways:
        return
    edits = ways[0]
    for trip in hot.trips:
        for wait, barrier in pairwise(trip):
            if barrier in barriers and wait in waits.spots and all(edit.spot is not wait for edit in edits):
                eased = waits.loosest(wait, edits)
                edits += (eased,) if eased and eased != waits.loosest(wait) else ()
    if edits != ways[0]:
        yield Proposal(Topic.BARRIER, "drop", barriers, edits)


def joint_proposals(sets: Sequence[Barriers], trials: Trials) -> Iterator[Proposal]:
    """Dropping as many barriers as can go together, since dropping one may only move its wait to the next."""
    every = tuple(dict.fromkeys(spot for barriers in sets for spot in barriers))
    edits: Edits = tuple(trials.subject.removals(spot)[0] for spot in every)
    if len(every) > limits.ADVISED_PLACES and trials.seems_safe(edits):
        yield Proposal(Topic.BARRIER, "drop", every, edits)
        return
    edits, parts = (), 0
    for barriers in sets[: limits.ADVISED_PLACES]:
        more = tuple(trials.subject.removals(spot)[0] for spot in barriers)
        if set(more).isdisjoint(edits) and trials.seems_safe(more) and trials.seems_safe(edits + more):
            edits, parts = edits + more, parts + 1
    if parts > 1:
        yield Proposal(Topic.BARRIER, "drop", tuple(edit.spot for edit in edits), edits, reducible=True)
