"""Trying every proposal, and ranking those that are safe."""

from bisect import insort
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from cusim import limits
from cusim.errors import InputError
from cusim.optimize.advice import barriers
from cusim.optimize.advice.alignment import alignment_proposals
from cusim.optimize.advice.banks import conflict_proposals
from cusim.optimize.advice.edits import Proposal, Spot, Topic
from cusim.optimize.advice.grid_order import order_proposals
from cusim.optimize.advice.hot_loop import HotLoop
from cusim.optimize.advice.packed import packed_proposals
from cusim.optimize.advice.priorities import priority_proposals
from cusim.optimize.advice.trials import Gain, Trials, edits_of
from cusim.optimize.advice.waits import Waits
from cusim.timeline import State

NO_GAIN_LISTED = 8  # changes that save nothing; more are not worth a check of all paths
_REDUCTIONS = 12  # runs that may go into finding which edits of a joint change matter
_SECOND_CHANCES = 6  # changes with no gain alone that are tried again on top of the others
_JOINT_FACTOR = 1.5
_ORDERING = (Topic.WAIT, Topic.BARRIER)


class Change(NamedTuple):
    """A proposal that the checker accepts."""

    proposal: Proposal
    gain: Gain


class Combination(NamedTuple):
    """Changes that are safe together and add to each other."""

    changes: Sequence[Change] = ()
    gain: Gain | None = None  # None if there is no change


class Ranking(NamedTuple):
    """Each list has the greatest gain first."""

    changes: Sequence[Change]
    unverified: Sequence[Change]  # gains that rest on what `doubts` says
    doubts: Sequence[str]
    no_gain: Sequence[Change]
    together: Combination
    to_write: Combination  # the best of the changes that can be made in the file's text
    unwritable: Mapping[Change, str]  # the other changes, each with the reason
    notes: Sequence[str]


Alternatives = Callable[[], Iterable[Proposal]]  # rival ways to make one change, the plainest first


def rank(trials: Trials, hot: HotLoop, progress: Callable[[float], None]) -> Ranking:
    """Try all changes. `progress` hears what share of them is done."""
    notes: list[str] = []
    found: list[Change] = []
    singles, joints = _alternatives(trials, hot, notes, found)
    for done, ways in enumerate([*singles, *joints], 1):
        change = _best(ways, trials)
        if change and (done <= len(singles) or _beats_its_parts(change, found)):
            found.append(_reduced(change, trials))
        progress(done / (len(singles) + len(joints) + 1))
    distinct: dict[object, Change] = {}
    for change in found:
        distinct.setdefault(_identity(change.proposal), change)

    def loss(change: Change) -> float:
        return -change.gain.whole_share if trials.chip else -change.gain.saved

    found = sorted((Change(proposal, trials.promised([proposal])) for proposal, _ in distinct.values()), key=loss)
    doubts = trials.safety.doubts(hot.indexes)
    doubtful = [each for each in found if doubts and each.proposal.topic in _ORDERING]
    changes = [each for each in found if each.gain.real and each not in doubtful]
    no_gain = _safe_ones([each for each in found if not each.gain.real and each not in doubtful], trials)
    unverified = [each for each in doubtful if each.gain.real]
    together = _combined(changes, no_gain, trials, hot)
    unwritable = {each: why for each in (*changes, *together.changes) if (why := _why_unwritable(each, trials))}
    to_write = together
    if any(each in unwritable for each in together.changes):
        lists = ([each for each in own if not _why_unwritable(each, trials)] for own in (changes, no_gain))
        to_write = _combined(next(lists), next(lists), trials, hot)
    # A combination may align the loop in a way of its own.
    for each in dict.fromkeys(each for each in (*together.changes, *to_write.changes) if each not in found):
        insort(changes if each.gain.real else no_gain, each, key=loss)
    return Ranking(changes, unverified, doubts if unverified else (), no_gain, together, to_write, unwritable, notes)


def _alternatives(
    trials: Trials, hot: HotLoop, notes: list[str], found: Sequence[Change]
) -> tuple[list[Alternatives], list[Alternatives]]:
    """Changes to one thing, and changes to several that may only pay together. `found` grows as they are tried."""
    waits = Waits(trials, hot)

    def easing(spot: Spot) -> Iterable[Proposal]:
        """One run shows whether a wait matters at all, where finding its safe forms takes a dozen checks."""
        if trials.safety.has_more_paths and sum(not each.gain.real for each in found) >= NO_GAIN_LISTED:
            gain = trials.gain([Proposal(Topic.WAIT, "drop", (spot,), (trials.subject.removals(spot)[-1],))])
            if abs(gain.saved) < trials.smallest / 2 and not gain.real:
                return ()
        return waits.proposals(spot)

    # The mean stall is over all waves, of which one may hold up the rest.
    least = trials.smallest / len(hot.timeline.workload.groups[0])
    sets = barriers.barrier_sets(hot)
    stalling = [spot for spot in waits.spots if waits.stall(spot) >= least]
    holding = [each for each in sets if sum(hot.cycles(spot, *State) for spot in each) >= least]
    most = limits.ADVISED_PLACES
    for what, count in (("waits that stall", len(stalling)), ("barriers and sets of them", len(holding))):
        notes += [f"Of {count} {what}, the {most} that stall the longest were tried one by one."] * (count > most)
    singles: list[Alternatives] = [
        *(partial(easing, spot) for spot in stalling[:most]),
        *(partial(barriers.barrier_proposals, each, trials, hot, waits) for each in holding[:most]),
        partial(priority_proposals, trials, hot),
        *(partial(tuple, ways) for ways in conflict_proposals(trials.subject, hot)),
        partial(packed_proposals, hot),
        partial(alignment_proposals, trials, hot),
        partial(order_proposals, trials),
    ]
    return singles, [partial(barriers.joint_proposals, sets, trials), waits.joint_proposals]


def _best(ways: Alternatives, trials: Trials) -> Change | None:
    """The safe way that gains most. A later one has to be clearly better than a plainer one before it.

    Only a winner that gains is checked on all paths. If that shows a fault, the search is made again with that path.
    """
    while True:
        best = None
        for way in ways():
            if (way.edits or way.new_layout or way.order) and trials.seems_safe(way.edits):
                gain = trials.gain([way], [best.proposal] if best and best.gain.real else [])
                if best is None or gain.real:
                    best = Change(way, trials.gain([way]))
        if best is None or not best.gain.real or trials.is_safe(best.proposal.edits):
            return best


def _safe_ones(no_gain: Sequence[Change], trials: Trials) -> list[Change]:
    """Those that are safe on all paths. Of a kernel with many paths, only the first few."""
    safe: list[Change] = []
    for each in no_gain:
        edits = each.proposal.edits
        if (len(safe) < NO_GAIN_LISTED or not (edits and trials.safety.has_more_paths)) and trials.is_safe(edits):
            safe.append(each)
    return safe


def _beats_its_parts(joint: Change, found: Sequence[Change]) -> bool:
    """A joint change that adds little to its best part would only hide which edit matters."""
    parts = [each.gain.saved for each in found if each.gain.real and each.proposal.topic == joint.proposal.topic]
    return joint.gain.real and joint.gain.saved >= _JOINT_FACTOR * max(parts, default=0)


def _reduced(change: Change, trials: Trials) -> Change:
    """The change without the edits that add nothing. Ever smaller runs of edits are left out, the last first."""
    proposal = change.proposal
    if not proposal.reducible:
        return change
    for _, run in zip(range(_REDUCTIONS), _runs(len(proposal.edits)), strict=False):
        edits = tuple(edit for edit in proposal.edits if edit not in change.proposal.edits[run])
        fewer = replace(proposal, edits=edits, spots=tuple(edit.spot for edit in edits))
        if (
            edits
            and trials.seems_safe(edits)
            and trials.timing([fewer]).cycles < change.gain.after.cycles + trials.smallest
            and trials.is_safe(edits)
        ):
            proposal = fewer
    gain = trials.gain([proposal])
    return Change(proposal, gain) if gain.real else change


def _runs(count: int) -> Iterator[slice]:
    size = count
    while size > 1:
        size = (size + 1) // 2
        yield from (slice(start, start + size) for start in reversed(range(0, count, size)))


def _identity(proposal: Proposal) -> object:
    return frozenset(proposal.edits), proposal.new_layout and frozenset(proposal.spots), proposal.order


def _combined(changes: Sequence[Change], no_gain: Sequence[Change], trials: Trials, hot: HotLoop) -> Combination:
    """Add changes to the best while they stay safe and gain more. One stall can hide another until it is gone."""
    if not changes:
        return Combination()
    # The order of the grid comes last, since each trial of it simulates the whole launch.
    orders = [each for each in changes if each.proposal.topic == Topic.GRID_ORDER]
    in_loop = [each for each in changes if each not in orders]
    chosen = in_loop[:1]
    hidden = [each for each in no_gain if each.proposal.topic != Topic.GRID_ORDER]
    hidden = sorted(hidden, key=lambda each: each.proposal.topic != Topic.BANK_CONFLICT)[:_SECOND_CHANCES]
    for change in (*in_loop[1:], *hidden) if in_loop else ():
        made = _proposals(chosen)
        more = [*made, change.proposal]
        taken = {edit.spot for edit in edits_of(made)}
        apart = taken.isdisjoint(edit.spot for edit in change.proposal.edits)
        if apart and _gains_safely(more, made, trials):
            chosen.append(change)
    # Edits move the code after them, so the best alignment is now another.
    others = [each for each in chosen if each.proposal.topic != Topic.ALIGNMENT]
    for proposal in alignment_proposals(trials, hot, _proposals(others)) if edits_of(_proposals(others)) else ():
        more = [*_proposals(others), proposal]
        if _gains_safely(more, _proposals(chosen), trials):
            chosen = [*others, Change(proposal, trials.promised([proposal]))]
    chosen += [each for each in orders if trials.gain(_proposals([*chosen, each]), _proposals(chosen)).real]
    gain = trials.promised(_proposals(chosen))
    if gain.real and (not trials.chip or gain.whole_share >= changes[0].gain.whole_share):
        return Combination(chosen, gain)
    return Combination(changes[:1], changes[0].gain)


def _gains_safely(change: Sequence[Proposal], over: Sequence[Proposal], trials: Trials) -> bool:
    edits = edits_of(change)
    return trials.seems_safe(edits) and trials.gain(change, over).real and trials.is_safe(edits)


def _proposals(changes: Iterable[Change]) -> list[Proposal]:
    return [each.proposal for each in changes]


def _why_unwritable(change: Change, trials: Trials) -> str:
    if change.proposal.new_layout:
        return "a new LDS layout has to be made in the kernel's source"
    if change.proposal.order:
        return "a new order of the grid has to be made in the kernel's source"
    try:
        trials.subject.text(change.proposal.edits, Path())
    except InputError as error:
        return str(error)
    return ""
