"""Making, checking and timing changes, and telling a gain from noise."""

import statistics
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from cusim.analysis.iterations import loop_of
from cusim.confidence import FEWEST_SAMPLES, MOST_SAMPLES, margin_of_error
from cusim.engine.simulate import fill_unit, simulate
from cusim.errors import InputError
from cusim.machine.description import Machine
from cusim.memory.setting import BUSY_SETTINGS
from cusim.optimize.advice.edits import Edited, Edits, Proposal, Spot, Subject
from cusim.optimize.advice.safety import SafetyCheck
from cusim.timeline import Timeline
from cusim.workload import Workload
from cusim.workload.splice import without_conflicts

SMALLEST_GAIN = 0.005  # of an iteration. Moving code by a few bytes can be worth as much
_FEWEST_TURNS = 2  # issue turns that a change must save: deleting any instruction saves one


class Timing(NamedTuple):
    cycles: float  # per iteration, as `cusim run` gives them; of the whole run if there is no loop
    whole: int


class Gain(NamedTuple):
    """What a change saves with the user's seed, and whether that is to be believed."""

    after: Timing
    saved: float
    whole_share: float  # of the whole run that it saves
    low: float  # the least and the most that it saved with any seed
    high: float
    real: bool


def timing_of(timeline: Timeline) -> Timing:
    loop = loop_of(timeline)
    return Timing(loop.cycles_per_iteration if loop else timeline.cycles, timeline.cycles)


def unit_timeline(workload: Workload, machine: Machine, memory: str | int, seed: int) -> Timeline:
    """The run whose cycles `cusim run` reports."""
    return simulate(fill_unit(workload, machine), machine, memory, seed=seed)


class Trials:
    """Remembers every verdict and timing. A change is a sequence of proposals that are made together."""

    def __init__(self, subject: Subject, machine: Machine, memory: str | int, seed: int) -> None:
        self.subject, self.machine, self.memory, self.seed = subject, machine, memory, seed
        self.safety = SafetyCheck(subject.original, machine)
        self.random = memory in BUSY_SETTINGS
        self.timeline = unit_timeline(subject.original.workload, machine, memory, seed)
        self.now = timing_of(self.timeline)
        self.smallest = max(SMALLEST_GAIN * self.now.cycles, _FEWEST_TURNS * machine.issue.period)
        self.edited = lru_cache(maxsize=8)(self._edited)
        self._exact = lru_cache(maxsize=2)(subject.exact)
        self.verdicts: dict[Edits, bool] = {(): True}
        self._timings: dict[tuple[Edits, frozenset[Spot], int], Timing] = {((), frozenset(), seed): self.now}

    def _edited(self, edits: Edits) -> Edited | None:
        try:
            changed = self.subject.apply(edits) if edits else self.subject.original
        except InputError:
            return None
        return changed if all(wave.length for wave in changed.workload.waves()) else None

    def is_safe(self, edits: Edits) -> bool:
        if edits not in self.verdicts:
            changed = self.edited(edits)
            self.verdicts[edits] = changed is not None and self.safety.accepts(changed)
        return self.verdicts[edits]

    def timing(self, change: Sequence[Proposal], seed: int | None = None) -> Timing:
        """Simulate a change that `is_safe` has accepted."""
        key = edits_of(change), _laid_out_anew(change), self.seed if seed is None else seed
        if key not in self._timings:
            workload = (None if key[1] else self._exact(key[0])) or self._workload(change)
            self._timings[key] = timing_of(unit_timeline(workload, self.machine, self.memory, key[2]))
        return self._timings[key]

    def quiet_run(self, change: Sequence[Proposal]) -> Timeline:
        """A quick run, with no random latency, by which to choose among many changes."""
        memory = "l2" if self.random else self.memory
        return unit_timeline(self._workload(change), self.machine, memory, self.seed)

    def _workload(self, change: Sequence[Proposal]) -> Workload:
        changed = self.edited(edits_of(change))
        assert changed
        spots = _laid_out_anew(change)
        indexes = [index for index, spot in enumerate(changed.origins) if spot in spots]
        return without_conflicts(changed.workload, indexes) if indexes else changed.workload

    def gain(self, change: Sequence[Proposal], over: Sequence[Proposal] = ()) -> Gain:
        """A gain is real if it is not small, if the whole run gains too, and if it holds with other seeds.

        The whole run guards against a change that only favours one workgroup over another, or moves time elsewhere.
        """
        pairs: list[tuple[Timing, Timing]] = []
        real = None
        while real is None:
            seed = self.seed + len(pairs)
            pairs.append((self.timing(over, seed), self.timing(change, seed)))
            real = self._judge(pairs)
        saved = [before.cycles - after.cycles for before, after in pairs]
        before, after = pairs[0]
        return Gain(after, saved[0], 1 - after.whole / before.whole, min(saved), max(saved), real)

    def _judge(self, pairs: Sequence[tuple[Timing, Timing]]) -> bool | None:
        """None while more seeds are needed to tell."""
        saved = [before.cycles - after.cycles for before, after in pairs]
        whole = statistics.fmean(1 - after.whole / before.whole for before, after in pairs)
        mean = statistics.fmean(saved)
        if min(mean, saved[0]) < self.smallest or whole < SMALLEST_GAIN / 2:
            return False
        if not self.random:
            return True
        if len(saved) < FEWEST_SAMPLES:
            return None
        if mean - margin_of_error(saved) >= self.smallest:
            return True
        return None if len(saved) < MOST_SAMPLES else False


def edits_of(change: Sequence[Proposal]) -> Edits:
    return tuple(dict.fromkeys(edit for proposal in change for edit in proposal.edits))


def _laid_out_anew(change: Sequence[Proposal]) -> frozenset[Spot]:
    return frozenset(spot for proposal in change if proposal.new_layout for spot in proposal.spots)
