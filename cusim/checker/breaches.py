"""Every execution on a workload's paths that breaks a rule."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from typing import Any, NamedTuple

from cusim import limits
from cusim.checker.barriers import deadlocks, unequal_barriers
from cusim.checker.bounds import LdsBounds
from cusim.checker.counters import counter_table
from cusim.checker.executed_flow import ExecutedFlow
from cusim.checker.findings import Fault, Finding
from cusim.checker.harmless import UNUSED_READ, Harmless
from cusim.checker.lds_bytes import LdsBytes
from cusim.checker.lds_races import Execution, Race, find_races
from cusim.checker.merge import harmless_findings, race_findings, register_findings
from cusim.checker.unchecked import Doubt, Unchecked, unchecked_findings, unknown_accesses
from cusim.checker.unroll import kept_length, shorten, write_out
from cusim.checker.wait_states import WaitStates
from cusim.checker.workgroup import CheckedWorkgroup, order_workgroup
from cusim.checker.write_backs import write_back_findings
from cusim.machine.description import Machine
from cusim.workload import Wave, Workload
from cusim.workload.coverage import Witness

Merge = Callable[[Sequence[Any]], Iterable[Finding]]


class Breach(NamedTuple):
    """One execution that breaks a rule. Those with the same `merge` are made into findings together."""

    fault: Fault
    indexes: tuple[int, ...]  # of its instructions
    merge: Merge
    case: object  # what `merge` takes
    harmless: bool = False
    fix: Hashable = None  # differs where the same instructions need another fix


def doubtful(doubt: Doubt, indexes: tuple[int, ...], waves: tuple[int, ...]) -> Breach:
    return Breach(Fault.UNCHECKED, indexes, unchecked_findings, Unchecked(doubt, indexes, waves), fix=doubt)


def _whole(finding: Finding) -> Breach:
    indexes = tuple(site.index for site in finding.sites)
    return Breach(finding.fault, indexes, list, finding, bool(finding.harmless))


class BreachFinder:
    """Finds the breaches of one workload, lazily. With `first_only`, one race on a path is enough."""

    def __init__(self, workload: Workload, machine: Machine, *, first_only: bool = False) -> None:
        self._workload, self._machine, self._most_races = workload, machine, 1 if first_only else limits.LISTED_RACES
        self._counters, coverage = counter_table(workload.code, machine), workload.coverage
        self._bounds = LdsBounds(workload, coverage, machine) if coverage else None
        size = self._bounds.size if self._bounds else machine.lds.size
        self._lds_bytes = LdsBytes(workload.accesses, size, coverage.ranges if coverage else None)
        self.gave_up = False  # a path had too many races to list, so those of later paths are not sought

    def breaches(self) -> Iterator[tuple[Witness | None, Iterator[Breach]]]:
        """Those of each path, the surely possible paths first, and then those of the code as a whole."""
        workload = self._workload
        witnesses = workload.coverage.witnesses if workload.coverage else [None] * len(workload.groups)
        pairs = zip(workload.groups, witnesses, strict=True)
        distinct = {tuple(wave.segments for wave in group): (group, witness) for group, witness in pairs if group}
        for waves, witness in sorted(distinct.values(), key=lambda each: bool(each[1] and each[1].forced)):
            yield witness, self._of_group(self._ordered(waves), witness)
        yield None, chain(self._hazards(), self._unsettled())

    def _ordered(self, waves: Sequence[Wave]) -> CheckedWorkgroup:
        shortened = shorten(waves, self._workload.accesses, self._counters)
        what = "instructions outside loops that the waves go round together"
        limits.require_within(kept_length(shortened), limits.CHECKED_INSTRUCTIONS, what, self._workload.file or None)
        return order_workgroup([write_out(wave) for wave in shortened], self._counters)

    def _of_group(self, group: CheckedWorkgroup, witness: Witness | None) -> Iterator[Breach]:
        coverage = self._workload.coverage
        harmless = Harmless(group, self._workload.accesses, coverage, witness) if coverage and witness else None
        merge = partial(register_findings, group=group)
        for path in group.distinct:
            for use in path.early_uses:
                indexes = tuple(path.steps[[use.load, use.use]].tolist())
                younger = path.younger(self._counters.queues[indexes[0]], use.load, use.use)
                yield Breach(Fault.REGISTER, indexes, merge, (path, use), fix=younger)
        if unequal := unequal_barriers(group):
            yield _whole(replace(unequal, harmless=harmless.barrier_count()) if harmless else unequal)
        yield from map(_whole, deadlocks(group))
        yield from (doubtful(*each) for each in unknown_accesses(group, self._lds_bytes.known))
        if self._bounds and harmless and witness:
            merges = {reason: partial(self._bounds.findings, harmless=reason) for reason in ("", UNUSED_READ)}
            for overrun in self._bounds.overruns(group, witness):
                reason = harmless.read(overrun.execution)
                yield Breach(Fault.OUT_OF_BOUNDS, (overrun.instruction,), merges[reason], overrun, bool(reason))
        if not self.gave_up:
            yield from self._races(group, harmless)

    def _races(self, group: CheckedWorkgroup, harmless: Harmless | None) -> Iterator[Breach]:
        lds_bytes, steps = self._lds_bytes, group.steps
        races, complete = find_races(group, self._workload.accesses, lds_bytes, most=self._most_races)
        merges: dict[str, Merge] = {"": partial(race_findings, group=group, lds_bytes=lds_bytes, machine=self._machine)}
        fixes = cache(partial(_wait_for, group=group))
        for race, reason in zip(races, harmless.races(races) if harmless else [""] * len(races), strict=True):
            indexes = tuple(steps[wave][position] for wave, position in (race.first, race.second))
            if lds_bytes.ranged and not self._is_certain(race, indexes, group):
                if not reason:
                    pairs = zip((race.first, race.second), indexes, strict=True)
                    open_ones = tuple(at for each, at in pairs if group.access(each) in lds_bytes.ranged)
                    yield doubtful(Doubt.OVERLAP, open_ones, (race.first.wave, race.second.wave))
                continue
            if reason not in merges:
                merges[reason] = partial(harmless_findings, reason=reason, group=group, lds_bytes=lds_bytes)
            yield Breach(race.fault, indexes, merges[reason], race, bool(reason), fixes(race.first, race.deadline))
        if not complete:
            self.gave_up = True
            longest = max(steps, key=len)
            yield doubtful(Doubt.TOO_MANY, (longest[0],), tuple(range(len(steps))))

    def _is_certain(self, race: Race, indexes: tuple[int, ...], group: CheckedWorkgroup) -> bool:
        """Writes that data scatters may well be meant never to meet, so one instruction's count only as doubtful."""
        accesses = group.access(race.first), group.access(race.second)
        if self._lds_bytes.ranged.isdisjoint(accesses):
            return True
        return race.fault != Fault.WRITE_AFTER_WRITE and self._lds_bytes.surely_overlap(*accesses)

    def _hazards(self) -> Iterator[Breach]:
        if self._workload.compiled and not self._counters.scoreboard:
            flow = ExecutedFlow(self._workload)
            wait_states = WaitStates(self._workload, flow)
            for hazard in wait_states.hazards():
                yield Breach(Fault.WAIT_STATES, hazard[:2], wait_states.findings, hazard, hazard.harmless)
            yield from map(_whole, write_back_findings(self._workload.code, flow))

    def _unsettled(self) -> Iterator[Breach]:
        lines = self._workload.coverage.unsettled_lines if self._workload.coverage else ()
        firsts = {step.line: index for index, step in enumerate(self._workload.code) if step.line in lines}
        return (doubtful(Doubt.SEARCH, (index,), ()) for index in firsts.values())


def _wait_for(first: Execution, deadline: int, group: CheckedWorkgroup) -> Hashable:
    """Where a wait would cure a race, and its count. None if it takes a barrier."""
    position, path = first.position, group.paths[first.wave]
    if deadline <= position:
        return None
    deadline = min(deadline, len(path.steps) - 1)
    return int(path.steps[deadline]), path.younger(group.counters.queues[path.steps[position]], position, deadline)
