"""Making, checking and timing changes, and telling a gain from noise.

The search times a change on one unit, at the clock and with the cache hits of the unchanged launch. A change that is
recommended is then timed as `cusim run` would time the edited file.
"""

import statistics
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, lru_cache
from typing import NamedTuple

from cusim.analysis.iterations import loop_of
from cusim.checker.findings import Insertion
from cusim.confidence import FEWEST_SAMPLES, MOST_SAMPLES, margin_of_error
from cusim.engine.simulate import simulate
from cusim.errors import InputError
from cusim.machine.description import Machine
from cusim.memory.setting import BUSY_SETTINGS
from cusim.optimize.advice.edits import Edited, Edits, Proposal, Spot, Subject, Topic
from cusim.optimize.advice.further_paths import FurtherPaths
from cusim.optimize.advice.reorder import reordered
from cusim.optimize.advice.safety import SafetyCheck
from cusim.predict.chip import ChipEstimate
from cusim.predict.grid import Grid
from cusim.predict.options import Options
from cusim.predict.prediction import simulate_grid
from cusim.schedule.plan.grid import GridOrder
from cusim.timeline import Timeline
from cusim.workload import Workload

SMALLEST_GAIN = 0.005  # of an iteration. Moving code by a few bytes can be worth as much
# Of the run of workgroups that share a unit. They take turns, so a gain need not show in the mean iteration.
_SHARED_GAIN = 0.02
_FEWEST_TURNS = 2  # issue turns that a change must save: deleting any instruction saves one


class Timing(NamedTuple):
    cycles: float  # per iteration, as `cusim run` gives them; of the whole run if there is no loop
    whole: int  # cycles of the unit's run
    seconds: float | None = None  # of the launch, where that was timed

    def share_saved(self, before: "Timing") -> float:
        return 1 - (self.seconds / before.seconds if self.seconds and before.seconds else self.whole / before.whole)


class Gain(NamedTuple):
    """What a change saves with the user's seed, and whether that is to be believed."""

    after: Timing
    saved: float
    whole_share: float  # that it saves of the launch, or else of the unit's run
    low: float  # the least and the most that it saved with any seed
    high: float
    real: bool


class _Variant(NamedTuple):
    """What several proposals come to."""

    edits: Edits = ()
    laid_out: frozenset[Spot] = frozenset()
    order: GridOrder | None = None


def timing_of(timeline: Timeline, chip: ChipEstimate | None = None) -> Timing:
    loop = loop_of(timeline)
    cycles = loop.cycles_per_iteration if loop else timeline.cycles
    return Timing(cycles, timeline.cycles, chip.seconds if chip else None)


class Trials:
    """Remembers every verdict and timing. A change is a sequence of proposals that are made together."""

    def __init__(self, subject: Subject, machine: Machine, options: Options) -> None:
        self.subject, self.machine, self._options, self.seed = subject, machine, options, options.seed
        self.memory, self.random = options.memory, options.memory in BUSY_SETTINGS
        self.safety = SafetyCheck(subject.original, machine)
        self.edited = lru_cache(maxsize=8)(self._edited)
        self.verdicts: dict[Edits, bool] = {(): True}
        self._passed: set[Edits] = set()
        self._further = FurtherPaths(subject, machine)
        self._grids, self._units = lru_cache(maxsize=4)(self._grid), lru_cache(maxsize=2)(self._unit)
        self._unit_timings, self._launch_timings = cache(self._unit_timing), cache(self._launch_timing)
        self.grid = self._grids(_Variant())
        self.timeline, self.chip = simulate_grid(self.grid, options)
        self.now = timing_of(self.timeline, self.chip)
        self.smallest = max(SMALLEST_GAIN * self.now.cycles, _FEWEST_TURNS * machine.issue.period)

    def _edited(self, edits: Edits) -> Edited | None:
        try:
            changed = self.subject.apply(edits) if edits else self.subject.original
        except InputError:
            return None
        return changed if all(wave.length for wave in changed.workload.waves()) else None

    def is_safe(self, edits: Edits) -> bool:
        if self.seems_safe(edits) and edits not in self.verdicts:
            changed = self.edited(edits)
            assert changed
            is_safe = (not self.safety.has_more_paths or self.safety.accepts(changed)) and self._further.accepts(edits)
            self.verdicts[edits] = is_safe
            if not is_safe:
                self._passed.clear()  # there is a new telling path
        return self.verdicts[edits]

    def seems_safe(self, edits: Edits) -> bool:
        """On the paths that have shown faults so far. It steers a search, whose result `is_safe` must still accept."""
        if edits not in self.verdicts and edits not in self._passed:
            changed = self.edited(edits)
            if changed and self.safety.accepts(changed, quickly=True) and self._further.accepts(edits, quickly=True):
                self._passed.add(edits)
            else:
                self.verdicts[edits] = False
        return self.verdicts.get(edits, True)

    def missing_waits(self, edits: Edits) -> list[tuple[Spot | None, Insertion]] | None:
        """The waits that would cure the faults which edits add, each with its place. None if no waits would."""
        if (changed := self.edited(edits)) is None:
            return None
        found = [self.safety.missing_waits(changed), *self._further.missing_waits(edits)]
        if None in found:
            return None
        return [(changed.origins[fix.before[0]], fix) for fixes in found for fix in fixes or ()]

    def timing(self, change: Sequence[Proposal]) -> Timing:
        """Simulate a change that `seems_safe`."""
        return self._unit_timings(_variant(change), self.seed)

    def quiet_run(self, change: Sequence[Proposal]) -> Timeline:
        """A quick run, with no random latency, by which to choose among many changes."""
        memory = "l2" if self.random else self.memory
        return simulate(self._unit(_variant(change), exact=False), self.machine, memory)

    def grid_with(self, change: Sequence[Proposal]) -> Grid:
        return self._grids(_variant(change))

    def _grid(self, variant: _Variant) -> Grid:
        launch = self.subject.launch(variant.edits, variant.laid_out)
        if variant.order:
            launch = reordered(launch, variant.order, self.machine.chip.dies)
        return Grid(launch, self.machine, self._options)

    def _unit(self, variant: _Variant, *, exact: bool = True) -> Workload:
        """Only a scenario's keys can change what is loaded and stored."""
        grid = self._grids(_Variant(tuple(edit for edit in variant.edits if edit.action == "set")))
        workload = self.subject.workload(variant.edits, variant.laid_out, self.grid.shown, exact=exact)
        workload, now = grid.traffic.priced(workload, self.grid.shown), self.timeline.workload
        return replace(workload, groups=workload.groups * len(now.groups), chip=now.chip)

    def _unit_timing(self, variant: _Variant, seed: int) -> Timing:
        if (variant, seed) == (_Variant(), self.seed):
            return timing_of(self.timeline)
        return timing_of(simulate(self._units(variant), self.machine, self.memory, seed=seed))

    def _launch_timing(self, variant: _Variant, seed: int) -> Timing:
        if (variant, seed) == (_Variant(), self.seed):
            return self.now
        return timing_of(*simulate_grid(self._grids(variant), replace(self._options, seed=seed)))

    def gain(self, change: Sequence[Proposal], over: Sequence[Proposal] = ()) -> Gain:
        """A gain is real if it is not small, if the whole run gains too, and if it holds with other seeds.

        The whole run guards against a change that only favours one workgroup over another, or moves time elsewhere.
        The order of the grid is judged by the launch's time, since fewer misses also allow a higher clock.
        """
        whole_grid = any(proposal.topic == Topic.GRID_ORDER for proposal in change)
        timing = self._launch_timings if whole_grid else self._unit_timings
        pairs: list[tuple[Timing, Timing]] = []
        real = None
        while real is None:
            seed = self.seed + len(pairs)
            pairs.append((timing(_variant(over), seed), timing(_variant(change), seed)))
            saved = [before.cycles - after.cycles for before, after in pairs]
            shares = [after.share_saved(before) for before, after in pairs]
            if whole_grid:
                real = self._judge(shares, SMALLEST_GAIN)
            else:
                real = statistics.fmean(shares) >= SMALLEST_GAIN / 2 and self._judge(saved, self.smallest)
                if real is False and self.chip and self.grid.resident > 1:
                    real = self._judge(shares, _SHARED_GAIN)
        return Gain(pairs[0][1], saved[0], shares[0], min(saved), max(saved), real)

    def promised(self, change: Sequence[Proposal]) -> Gain:
        """`gain`, with the figures of the whole launch if it is real. It stays real only if the launch gains too."""
        if not (gain := self.gain(change)).real:
            return gain
        after = self._launch_timings(_variant(change), self.seed)
        saved, share = self.now.cycles - after.cycles, after.share_saved(self.now)
        low, high = (min(gain.low, saved), max(gain.high, saved)) if self.random else (saved, saved)
        return Gain(after, saved, share, low, high, share >= SMALLEST_GAIN / 2)

    def _judge(self, savings: Sequence[float], smallest: float) -> bool | None:
        """None while more seeds are needed to tell."""
        mean = statistics.fmean(savings)
        if min(mean, savings[0]) < smallest:
            return False
        if not self.random:
            return True
        if len(savings) < FEWEST_SAMPLES:
            return None
        if mean - margin_of_error(savings) >= smallest:
            return True
        return None if len(savings) < MOST_SAMPLES else False


def edits_of(change: Sequence[Proposal]) -> Edits:
    return tuple(dict.fromkeys(edit for proposal in change for edit in proposal.edits))


def _variant(change: Sequence[Proposal]) -> _Variant:
    laid_out = frozenset(spot for proposal in change if proposal.new_layout for spot in proposal.spots)
    return _Variant(edits_of(change), laid_out, next((each.order for each in change if each.order), None))
