"""Checking a workload from ordering alone, so that the verdict holds at any timing."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from cusim import limits
from cusim.check.barriers import unequal_barriers
from cusim.check.counters import counter_table
from cusim.check.executed_flow import ExecutedFlow
from cusim.check.findings import Fault, Finding, Site, Verdict
from cusim.check.lds_bytes import LdsBytes
from cusim.check.lds_races import TOUCHING_LDS, find_races
from cusim.check.merge import race_findings, register_findings
from cusim.check.unroll import kept_length, shorten, write_out
from cusim.check.wait_states import WaitStates
from cusim.check.waivers import Waiver, waivers_for
from cusim.check.workgroup import CheckedWorkgroup, order_workgroup
from cusim.check.write_backs import write_back_findings
from cusim.isa.instruction import Kind
from cusim.machine.description import Machine
from cusim.words import name_waves
from cusim.workload import Wave, Workload

_Case = TypeVar("_Case")


def verdict_on(workload: Workload, machine: Machine, waive: Iterable[str | int] | str = ()) -> Verdict:
    """The verdict under these waivers and those in the file's comments."""
    return check_workload(workload, machine, waive=waivers_for(workload, waive))


def check_workload(workload: Workload, machine: Machine, *, waive: Iterable[Waiver] = ()) -> Verdict:
    """Every race, missing wait and unmatched barrier, each with its smallest fix.

    Wait states are checked in compiled code, but not in a scenario, where the compiler has yet to add them.
    """
    check = _Check(workload, machine, tuple(waive))
    for waves in _distinct_groups(workload):
        check.group(waves)
    check.hazards()
    unused = [str(waiver) for waiver in check.waivers if waiver not in check.used]
    notes = [f"These waivers match no finding: {', '.join(unused)}."] if unused else []
    if workload.compiled and (skipped := _never_executed(workload)):
        notes.append(
            f"No wave's path takes in {skipped} of the LDS instructions and barriers, so they were not checked."
        )

    def listed(findings: list[Finding]) -> tuple[Finding, ...]:
        return tuple(
            sorted(dict.fromkeys(findings), key=lambda each: (list(Fault).index(each.fault), each.first.index))
        )

    faults, waived = ([each for each in found if not each.harmless] for found in (check.findings, check.waived))
    harmless = [each for each in (*check.findings, *check.waived) if each.harmless]
    return Verdict(listed(faults), listed(waived), tuple(notes), listed(harmless))


def is_clean(workload: Workload, machine: Machine) -> bool:
    """Whether `check_workload` would find nothing. This stops at the first fault and looks for no fix."""
    check = _Check(workload, machine, ())
    return not check.has_hazard() and not any(check.has_fault(waves) for waves in _distinct_groups(workload))


@dataclass
class _Check:
    workload: Workload
    machine: Machine
    waivers: tuple[Waiver, ...]
    findings: list[Finding] = field(default_factory=list)
    waived: list[Finding] = field(default_factory=list)
    used: set[Waiver] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.counters = counter_table(self.workload.code, self.machine)
        self.lds_bytes = LdsBytes(self.workload.accesses, self.machine.lds.size)
        self.is_amd_code = self.workload.compiled and not self.machine.issue.scoreboard

    def has_hazard(self) -> bool:
        if not self.is_amd_code:
            return False
        flow = ExecutedFlow(self.workload)
        too_close = (not hazard.harmless for hazard in WaitStates(self.workload, flow).hazards())
        return any(too_close) or any(write_back_findings(self.workload.code, flow))

    def hazards(self) -> None:
        if not self.is_amd_code:
            return
        flow = ExecutedFlow(self.workload)
        wait_states = WaitStates(self.workload, flow)
        self._report(list(wait_states.hazards()), lambda case: (Fault.WAIT_STATES, case[:2]), wait_states.findings)
        write_backs = list(write_back_findings(self.workload.code, flow))
        self._report(write_backs, lambda finding: (finding.fault, finding.involved), lambda findings: findings)

    def has_fault(self, waves: Sequence[Wave]) -> bool:
        group = self._ordered(waves)
        return bool(
            any(path.early_uses for path in group.distinct)
            or any(_stuck_or_unequal(group))
            or any(self._unknown(group))
            or find_races(group, self.workload.accesses, self.lds_bytes, most=1) != ([], True)
        )

    def group(self, waves: Sequence[Wave]) -> None:
        group = self._ordered(waves)
        steps = group.steps
        races, complete = find_races(group, self.workload.accesses, self.lds_bytes, most=limits.LISTED_RACES)
        self._report(
            races,
            lambda race: (race.fault, (steps[wave][position] for wave, position in (race.first, race.second))),
            lambda cases: race_findings(cases, group, self.lds_bytes, self.machine),
        )
        self._report(
            [(path, use) for path in group.distinct for use in path.early_uses],
            lambda case: (Fault.REGISTER, case[0].steps[[case[1].load, case[1].use]]),
            lambda cases: register_findings(cases, group),
        )
        self._report(list(self._unknown(group)), lambda case: (Fault.UNCHECKED, [case[1].index]), _unchecked_findings)
        self._report(
            [*_stuck_or_unequal(group), *(() if complete else [_too_many(group)])],
            lambda finding: (finding.fault, [site.index for site in finding.sites]),
            lambda findings: findings,
        )

    def _ordered(self, waves: Sequence[Wave]) -> CheckedWorkgroup:
        shortened = shorten(waves, self.workload.accesses, self.counters)
        what = "instructions outside loops that the waves go round together"
        limits.require_within(kept_length(shortened), limits.CHECKED_INSTRUCTIONS, what, self.workload.file or None)
        return order_workgroup([write_out(wave) for wave in shortened], self.counters)

    def _report(
        self,
        cases: Sequence[_Case],
        describe: Callable[[_Case], tuple[Fault, Iterable[int]]],
        merge: Callable[[Sequence[_Case]], Iterable[Finding]],
    ) -> None:
        """Waivers apply before merging, so that one for a line hides nothing on another."""
        kept: list[_Case] = [] if self.waivers else list(cases)
        waived: list[_Case] = []
        for case in cases if self.waivers else ():
            fault, indexes = describe(case)
            lines = [self.workload.code[index].line for index in indexes]
            matching = [waiver for waiver in self.waivers if waiver.covers(fault, lines)]
            self.used.update(matching)
            (waived if matching else kept).append(case)
        self.findings += merge(kept)
        self.waived += merge(waived)

    def _unknown(self, group: CheckedWorkgroup) -> Iterator[tuple[str, Site]]:
        """Each instruction whose effect on LDS is not known, with the reason."""
        code = self.workload.code
        touches = np.isin(self.counters.kinds, TOUCHING_LDS)
        opaque, flat = self.counters.kinds == Kind.OPAQUE, np.zeros(len(code), np.bool_)
        reasons = dict.fromkeys(np.flatnonzero(opaque).tolist(), "opcode")
        if any("shared_base" in instruction.text for instruction in code):
            flat[:] = [each.opcode.startswith("flat_") for each in code]
            reasons.update(dict.fromkeys(np.flatnonzero(flat).tolist(), "flat"))
        placed = self.lds_bytes.known | [*(each.lines is not None for each in self.workload.accesses), False]
        waves: dict[int, list[int]] = {}
        for number, wave in enumerate(group.waves):
            unknown = opaque[wave.steps] | (flat[wave.steps] & ~placed[wave.accesses])
            unknown |= touches[wave.steps] & ~self.lds_bytes.known[wave.accesses]
            for index in set(wave.steps[unknown].tolist()):
                waves.setdefault(index, []).append(number)
        return ((reasons.get(index, "address"), Site(index, tuple(waves[index]))) for index in sorted(waves))


_UNKNOWN = {
    "address": (
        "LDS addresses are unknown, so races on them can be neither found nor ruled out.",
        "If they depend on a kernel argument, give it with --arg; if on code outside the file, check the whole kernel.",
    ),
    "flat": (
        "A flat instruction may reach LDS through a generic pointer, at an unknown address.",
        "Keep the pointer in the shared address space, so that the compiler emits ds_ instructions.",
    ),
    "opcode": (
        "An unknown opcode may touch LDS or a counter.",
        "If it touches neither, waive this finding.",
    ),
}


def _unchecked_findings(cases: Sequence[tuple[str, Site]]) -> Iterator[Finding]:
    for reason, (cause, advice) in _UNKNOWN.items():
        if sites := [site for each, site in cases if each == reason]:
            waves = tuple(sorted({wave for site in sites for wave in site.waves}))
            others = tuple(site.index for site in sites[1:])
            yield Finding(Fault.UNCHECKED, cause, Site(sites[0].index, waves), advice=advice, others=others)


def _too_many(group: CheckedWorkgroup) -> Finding:
    wave = max(range(len(group.steps)), key=lambda wave: len(group.steps[wave]))
    cause = "So many LDS accesses are unordered that the search for races stopped early."
    advice = "Mend the races listed, or check a smaller problem."
    return Finding(Fault.UNCHECKED, cause, Site(group.steps[wave][0], tuple(range(len(group.steps)))), advice=advice)


def _stuck_or_unequal(group: CheckedWorkgroup) -> Iterator[Finding]:
    if unequal := unequal_barriers(group):
        yield unequal
    stuck: dict[int, list[int]] = {}
    for wave, order in enumerate(group.orders):
        if order.stuck is not None:
            stuck.setdefault(group.steps[wave][order.stuck], []).append(wave)
    if stuck:
        spins_first = sorted(stuck, key=lambda index: group.counters.code[index].kind == Kind.BARRIER)
        first, *rest = (Site(index, tuple(stuck[index])) for index in spins_first)
        yield Finding(
            Fault.DEADLOCK,
            f"The flag that {name_waves(first.waves)} spin{'s' * (len(first.waves) == 1)} on never reaches the value "
            "awaited. What follows was not checked.",
            first,
            rest[0] if rest else None,
            advice="Signal the flag as often as it is awaited, and before the signalling wave itself has to wait.",
            others=tuple(site.index for site in rest[1:]),
        )


def _distinct_groups(workload: Workload) -> Iterable[tuple[Wave, ...]]:
    return {tuple(wave.segments for wave in group): group for group in workload.groups if group}.values()


def _never_executed(workload: Workload) -> int:
    """LDS instructions and barriers that lie on no path, as behind a branch that these arguments do not take."""
    missed = np.isin([instruction.kind for instruction in workload.code], (*TOUCHING_LDS, Kind.BARRIER))
    for segment in {segment for wave in workload.waves() for segment in wave.segments if segment.repeats}:
        missed[segment.steps] = False
    for access in workload.accesses:
        missed[list(access.poll.retry if access.poll else ())] = False
    return int(missed.sum())
