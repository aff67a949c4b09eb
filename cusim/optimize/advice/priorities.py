"""Other ways to set the waves' priorities."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from cusim.isa.instruction import Kind
from cusim.optimize.advice.edits import Edit, Proposal, Spot, Topic
from cusim.optimize.advice.hot_loop import HotLoop
from cusim.optimize.advice.scenario import ScenarioSubject
from cusim.optimize.advice.trials import Trials
from cusim.schedule.targets.target import target_of


def priority_proposals(trials: Trials, hot: HotLoop) -> Iterator[Proposal]:
    """No priorities, a high one for each cluster of MFMAs, a high one for all else, and a high one for some waves."""
    if not target_of(trials.machine).priorities:
        return
    subject = trials.subject
    present = tuple(hot.spots(Kind.PRIORITY))
    cleared = tuple(subject.removals(spot)[0] for spot in present)
    if present:
        yield Proposal(Topic.PRIORITY, "drop", present, cleared)
    clusters = dict(_clusters(hot))
    if clusters and max(Counter(wave.simd for wave in hot.timeline.waves).values()) > 1:
        for verb, inside, outside in (("raise", 1, 0), ("lower", 0, 1)):
            levels = dict.fromkeys(clusters.values(), outside) | dict.fromkeys(clusters, inside)
            added = (Edit("insert", spot, (subject.priority(level),)) for spot, level in levels.items())
            yield Proposal(Topic.PRIORITY, verb, tuple(clusters), _without_undoing((*cleared, *added)))
        for edit in subject.fixed_priorities() if isinstance(subject, ScenarioSubject) else ():
            yield Proposal(Topic.PRIORITY, "fix", (edit.spot,), _without_undoing((*cleared, edit)))


def _clusters(hot: HotLoop) -> Iterator[tuple[Spot, Spot]]:
    """For each stretch between barriers, its first MFMA and what follows its last."""
    editable = set(hot.spots())
    for trip in ([spot for spot in trip if spot in editable] for trip in hot.trips):
        following = dict(zip(trip, trip[1:] + trip[:1], strict=True))
        for _, stretch in groupby(trip, key=lambda spot: spot.kind == Kind.BARRIER):
            if mfmas := [spot for spot in stretch if hot.instructions(spot, Kind.MFMA)]:
                yield mfmas[0], following[mfmas[-1]]


def _without_undoing(edits: tuple[Edit, ...]) -> tuple[Edit, ...]:
    """One edit, or none, where a priority is put in just where another is taken out."""
    added = {edit.spot: edit.texts for edit in edits if edit.action == "insert"}
    replaced = {edit.spot for edit in edits if edit.action != "insert" and edit.spot in added}
    kept = [edit for edit in edits if edit.spot not in replaced]
    kept += (
        Edit("replace", spot, texts) for spot, texts in added.items() if spot in replaced and texts != (spot.text,)
    )
    return tuple(kept)
