"""Dropping, loosening, moving and splitting waits."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence

from cusim import limits
from cusim.checker.counters import counter_table
from cusim.isa.instruction import Kind
from cusim.isa.waitcnt import LGKM, VM, wait_counts
from cusim.optimize.advice.edits import Counts, Edit, Edits, Proposal, Spot, Topic
from cusim.optimize.advice.hot_loop import HotLoop
from cusim.optimize.advice.trials import Trials
from cusim.timeline import State

_STATES = {VM: (State.WAIT_MEMORY,), LGKM: (State.WAIT_LDS, State.WAIT_SCALAR)}
_LEAST_SPLIT = 4  # accesses
_MOST_THINNED = 8  # added waits


class Waits:
    """Finds what can be done about the waits of the loop."""

    def __init__(self, trials: Trials, hot: HotLoop) -> None:
        self._trials, self._hot, self._subject = trials, hot, trials.subject
        self._counted = counter_table(hot.code, trials.machine)
        spots = [spot for spot in hot.spots(Kind.WAIT) if self._counts(spot)]
        self.spots = sorted(spots, key=lambda spot: -self.stall(spot))  # the longest first

    def stall(self, spot: Spot) -> float:
        return self._hot.cycles(spot, *_STATES[VM], *_STATES[LGKM])

    def proposals(self, spot: Spot) -> Iterator[Proposal]:
        """The ways to ease one wait, the plainest first."""
        removals = self._subject.removals(spot)
        if edit := self.loosest(spot):
            for each in removals if edit in removals else [edit]:
                yield Proposal(Topic.WAIT, "drop" if edit in removals else "loosen", (spot,), (each,))
            if edit in removals:
                return
        if edits := self._moved_down(spot):
            yield Proposal(Topic.WAIT, "move", (spot,), edits)
        counts = self._counts(spot)
        for counter in (counter for counter in counts if self._hot.cycles(spot, *_STATES[counter])):
            others = {other: count for other, count in counts.items() if other != counter}
            if edits := self._repaired({spot: others}):
                yield Proposal(Topic.WAIT, "move", (spot,), edits)
            later = self._since_last_wait(spot, counter)
            half = min(counts[counter] + later // 2, self._counted.loosest[counter])
            if later >= _LEAST_SPLIT and (edits := self._repaired({spot: {**others, counter: half}})):
                yield Proposal(Topic.WAIT, "split", (spot,), edits)

    def joint_proposals(self) -> Iterator[Proposal]:
        """Easing one wait often only passes its stall on to the next, as in an unrolled loop."""
        stalling = [spot for spot in self.spots if self.stall(spot)]
        if not stalling:
            return
        edits: Edits = ()
        for spot in self.spots[: limits.ADVISED_PLACES]:
            edits += (edit,) if (edit := self.loosest(spot, edits)) else ()
        if len(edits) > 1:
            yield Proposal(Topic.WAIT, "loosen", tuple(edit.spot for edit in edits), edits, reducible=True)
        if len(stalling) > 1 and (edits := self._repaired({spot: {} for spot in stalling})):
            verb = "move" if any(edit.action == "insert" for edit in edits) else "loosen"
            yield Proposal(Topic.WAIT, verb, tuple(edit.spot for edit in edits if edit.action != "insert"), edits)

    def loosest(self, spot: Spot, made: Edits = ()) -> Edit | None:
        """The loosest that a wait can be where it stands, once other edits are made; None if it is that already."""

        def is_safe(counts: Counts) -> bool:
            return self._trials.seems_safe((*made, self._edit(spot, counts)))

        if is_safe({}):
            return self._edit(spot, {})
        counts = self._counts(spot)
        for counter, count in self._counts(spot).items():
            others = {other: each for other, each in counts.items() if other != counter}
            looser = [{**others, counter: each} for each in range(count + 1, self._counted.loosest[counter] + 1)]
            if is_safe(others):
                counts = others
            elif looser and is_safe(looser[0]):
                counts = looser[bisect_left(looser, True, lo=1, key=lambda each: not is_safe(each)) - 1]
        return None if counts == self._counts(spot) else self._edit(spot, counts)

    def _counts(self, spot: Spot) -> dict[int, int]:
        """The counts of a wait: of its unrolled copies, the tightest."""
        return _tightest(*((each.vmcnt, each.lgkmcnt) for each in self._hot.instructions(spot, Kind.WAIT)))

    def _edit(self, spot: Spot, counts: Counts) -> Edit:
        return Edit("replace", spot, (self._subject.wait(counts),)) if counts else self._subject.removals(spot)[0]

    def _before_and_after(self, spot: Spot) -> tuple[Sequence[Spot], Sequence[Spot]]:
        """What comes before a spot in its trip, and what after."""
        trip = next((trip for trip in self._hot.trips if spot in trip), (spot,))
        return trip[: trip.index(spot)], trip[trip.index(spot) + 1 :]

    def _since_last_wait(self, spot: Spot, counter: int) -> int:
        """How many accesses on a counter a wave has issued since it last waited on it."""
        before, after = self._before_and_after(spot)
        issued = 0.0
        for other in reversed([*after, *before]):
            if other.kind == Kind.WAIT and counter in self._counts(other):
                break
            issued += sum(self._hot.profile.hits[at] for at in other.indexes if self._counted.queues[at] == counter)
        return round(issued)

    def _moved_down(self, spot: Spot) -> Edits:
        """A wait for tiles, as far down the loop as it can stand. It keeps its names, so its count follows."""
        if "cnt" in spot.text:
            return ()
        places = [
            (self._edit(spot, {}), Edit("insert", later, (spot.text,))) for later in self._before_and_after(spot)[1][1:]
        ]
        if not places or not self._trials.seems_safe(places[0]):
            return ()
        return places[bisect_left(places, True, lo=1, key=lambda edits: not self._trials.seems_safe(edits)) - 1]

    def _repaired(self, eased: dict[Spot, Counts]) -> Edits:
        """Ease some waits too far, and add what the checker then asks for: the latest, loosest waits that will do."""
        fixes = self._trials.missing_waits(tuple(self._edit(spot, counts) for spot, counts in eased.items()))
        if fixes is None:
            return ()
        waits, added = dict(eased), dict[Spot, Counts]()
        for spot, fix in fixes:
            if spot is None:
                return ()
            table = waits if spot.kind == Kind.WAIT and (fix.tightens or spot in eased) else added
            present = table.get(spot, self._counts(spot) if table is waits else {})
            asked = wait_counts(fix.text.removeprefix("s_waitcnt "))
            table[spot] = _tightest(asked, (present.get(VM), present.get(LGKM)))
        edits = [self._edit(spot, counts) for spot, counts in waits.items() if counts != self._counts(spot)]
        put_back = {after[0] for spot in eased if (after := self._before_and_after(spot)[1])}
        if not any(edit.spot in eased for edit in edits) or (len(eased) == 1 and not put_back.isdisjoint(added)):
            return ()
        inserts = [Edit("insert", spot, (self._subject.wait(counts),)) for spot, counts in added.items()]
        # Each finding has its own fix, and one wait may cure several.
        for insert in inserts[::-1] if 1 < len(inserts) <= _MOST_THINNED else ():
            if self._trials.seems_safe((*edits, *(other for other in inserts if other is not insert))):
                inserts.remove(insert)
        return (*edits, *inserts)


def _tightest(*waits: tuple[int | None, int | None]) -> dict[int, int]:
    given = {counter: [count for wait in waits if (count := wait[counter]) is not None] for counter in (VM, LGKM)}
    return {counter: min(counts) for counter, counts in given.items() if counts}
