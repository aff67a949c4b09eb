"""Checking a workload from ordering alone, so that the verdict holds at any timing."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

from cusim.checker.breaches import Breach, BreachFinder, Merge, doubtful
from cusim.checker.findings import Fault, Finding, Verdict
from cusim.checker.same_fault import merge_same_faults
from cusim.checker.unchecked import Doubt
from cusim.checker.waivers import Waiver, waivers_for
from cusim.machine.description import Machine
from cusim.workload import Workload
from cusim.workload.coverage import Witness

_OVERLAP = Doubt.OVERLAP.value[0]  # says nothing new about an access that surely races too


def verdict_on(workload: Workload, machine: Machine, waive: Iterable[str | int] | str = ()) -> Verdict:
    """The verdict under these waivers and those in the file's comments."""
    return check_workload(workload, machine, waive=waivers_for(workload, waive))


def check_workload(workload: Workload, machine: Machine, *, waive: Iterable[Waiver] = ()) -> Verdict:
    """Every fault on the workload's paths, each with its smallest fix.

    Wait states are checked in compiled code, but not in a scenario, where the compiler has yet to add them.
    """
    return verdict_from(BreachFinder(workload, machine).breaches(), workload, waive)


def verdict_from(
    paths: Iterable[tuple[Witness | None, Iterable[Breach]]], workload: Workload, waive: Iterable[Waiver]
) -> Verdict:
    """From the breaches on each path."""
    report = _Report(workload, tuple(waive))
    for witness, breaches in paths:
        report.add(breaches, witness)
    return report.verdict()


def is_clean(workload: Workload, machine: Machine) -> bool:
    """Whether `check_workload` would find nothing. This stops at the first fault and looks for no fix."""
    check = BreachFinder(workload, machine, first_only=not workload.coverage)
    return all(breach.harmless for _, breaches in check.breaches() for breach in breaches)


class _Report:
    """Merges breaches into findings. Waivers apply first, so that one for a line hides nothing on another."""

    def __init__(self, workload: Workload, waivers: Sequence[Waiver]) -> None:
        self._workload, self._waivers = workload, waivers
        self._used: set[Waiver] = set()
        self._seen: set[Hashable] = set()  # on earlier paths
        self._found: dict[bool, list[Finding]] = {False: [], True: []}  # by whether they are waived
        self._faulty: set[tuple[int, ...]] = set()
        self._at_fault: set[int] = set()  # their instructions

    def add(self, breaches: Iterable[Breach], witness: Witness | None) -> None:
        cases: dict[tuple[Merge, bool], list[object]] = {}
        seen = set()
        for breach in breaches:
            if witness and witness.forced:
                if breach.harmless or not self._at_fault.isdisjoint(breach.indexes):
                    continue
                breach = breach if breach.fault == Fault.UNCHECKED else doubtful(Doubt.PATH, breach.indexes, ())
            elif not breach.harmless:
                self._faulty.add(breach.indexes)
                self._at_fault.update(breach.indexes)
            if (key := (breach.fault, breach.indexes, breach.harmless, breach.fix)) not in self._seen:
                seen.add(key)
                cases.setdefault((breach.merge, self._is_waived(breach)), []).append(breach.case)
        self._seen |= seen
        for (merge, is_waived), members in cases.items():
            self._found[is_waived] += (replace(each, witness=witness) for each in merge(members))

    def _is_waived(self, breach: Breach) -> bool:
        if not self._waivers:
            return False
        lines = [self._workload.code[index].line for index in breach.indexes]
        matching = [waiver for waiver in self._waivers if waiver.covers(breach.fault, lines)]
        self._used.update(matching)
        return bool(matching) and not breach.harmless

    def verdict(self) -> Verdict:
        def listed(findings: Iterable[Finding]) -> tuple[Finding, ...]:
            merged = merge_same_faults(findings, self._workload.code, compiled=self._workload.compiled)
            return tuple(sorted(merged, key=lambda each: (list(Fault).index(each.fault), each.first.index)))

        unused = [str(waiver) for waiver in self._waivers if waiver not in self._used]
        notes = [f"These waivers match no finding: {', '.join(unused)}."] if unused else []
        mended = {index for each in self._found[False] if each.edits for index in each.involved}
        found = [each for each in self._found[False] if each.cause != _OVERLAP or not mended >= set(each.involved)]
        harmless = (
            each for each in found if each.harmless and tuple(site.index for site in each.sites) not in self._faulty
        )
        return Verdict(
            listed(each for each in found if not each.harmless),
            listed(self._found[True]),
            tuple(notes),
            listed(harmless),
        )
