"""Whether a change is safe: the checker's verdict, and what the checker does not cover."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from cusim.checker.findings import Fault, Finding
from cusim.checker.verdict import check_workload, is_clean
from cusim.isa.decode import decode
from cusim.isa.instruction import MEMORY_KINDS, Instruction, Kind
from cusim.machine.description import Machine
from cusim.optimize.advice.edits import Edited, Spot
from cusim.words import name_lines
from cusim.workload import Wave
from cusim.workload.splice import splice

_ROUNDS = 1 << 14  # of barriers that are compared; loops repeat long before


class SafetyCheck:
    """Accepts a change that gives the checker nothing new to report. Waivers play no part, so none can hide a race.

    A change could also make a known fault worse. So it has to be safe with the checker's own fixes made, too.
    """

    def __init__(self, original: Edited, machine: Machine) -> None:
        self._original, self._as_it_is = original, _Baseline(original, machine)
        self._fixes: dict[Spot, dict[str, None]] = defaultdict(dict)
        for fix in (fix for finding in self._as_it_is.findings for fix in finding.edits):
            for spot in filter(None, (original.origins[index] for index in fix.before)):
                self._fixes[spot][fix.text] = None
        self._once_fixed = _Baseline(self._fixed(original), machine) if self._fixes else self._as_it_is

    def accepts(self, changed: Edited) -> bool:
        if self._fixes and (
            self._at_fixes(changed) != self._at_fixes(self._original)
            or not self._once_fixed.accepts(self._fixed(changed))
        ):
            return False
        return self._as_it_is.accepts(changed) and not _reverses_order(self._original, changed)

    def new_findings(self, changed: Edited) -> list[Finding]:
        return self._as_it_is.new_findings(changed)

    def _fixed(self, edited: Edited) -> Edited:
        workload, origins = edited
        runs = {}
        for index, spot in enumerate(origins):
            if spot in self._fixes and (not index or origins[index - 1] is not spot):
                old, texts = workload.code[index], sorted(self._fixes[spot], key=lambda text: "barrier" in text)
                runs[index] = [*(decode(text, workload.target, line=old.line) for text in texts), old]
        fixed, indexes = splice(workload, runs)
        return Edited(fixed, [origins[index] for index in indexes])

    def _at_fixes(self, edited: Edited) -> list[str]:
        """The waits and barriers next to a fix, which may look needless only because of it."""
        placed = zip(edited.workload.code, edited.origins, strict=True)
        return [each.text for each, spot in placed if spot in self._fixes and each.kind in (Kind.WAIT, Kind.BARRIER)]

    def doubts(self, hot: Iterable[int]) -> list[str]:
        """Why the verdict on a wait or barrier among these instructions may not be the whole truth, in sentences."""
        code, doubts = self._original.workload.code, []
        for finding in self._once_fixed.findings:
            if finding.fault != Fault.WAIT_STATES:
                unfixed = f"This {finding.fault} finding has no known fix, and a change may make it more likely."
                cause = finding.cause if finding.fault == Fault.UNCHECKED else unfixed
                doubts.append(f"{_lines(finding.involved, self._once_fixed.edited)}: {cause}")
        shared = [index for index in hot if _may_synchronize(code[index])]
        if shared and self._original.workload.compiled:  # a scenario stores only its own tile of the product
            doubts.append(
                f"{_lines(shared, self._original)}: A wait or barrier may be there to order these accesses to global "
                "memory, where races are not checked."
            )
        return doubts


class _Baseline:
    """The findings of a workload, with which to compare those of its changed copies."""

    def __init__(self, edited: Edited, machine: Machine) -> None:
        self.edited, self._machine = edited, machine
        self.findings = check_workload(edited.workload, machine).findings
        self._known = _marks(self.findings, edited)
        # Most faults show on the longest path, which is quicker to check than all.
        lengths = [sum(wave.length for wave in group) for group in edited.workload.groups]
        self._longest = lengths.index(max(lengths))
        self._first = _Baseline(_one_path(edited, self._longest), machine) if len(lengths) > 1 else None

    def accepts(self, changed: Edited) -> bool:
        if self._first and not self._first.accepts(_one_path(changed, self._longest)):
            return False
        return not self.new_findings(changed) if self.findings else is_clean(changed.workload, self._machine)

    def new_findings(self, changed: Edited) -> list[Finding]:
        findings = check_workload(changed.workload, self._machine).findings
        return [finding for finding in findings if not _marks([finding], changed) <= self._known]


def _one_path(edited: Edited, number: int) -> Edited:
    workload, one = edited.workload, slice(number, number + 1)
    coverage = workload.coverage and replace(workload.coverage, witnesses=workload.coverage.witnesses[one])
    return edited._replace(workload=replace(workload, groups=workload.groups[one], coverage=coverage))


def _lines(indexes: Iterable[int], edited: Edited) -> str:
    return name_lines(spot.line for index in indexes if (spot := edited.origins[index])).capitalize()


def _may_synchronize(instruction: Instruction) -> bool:
    """A store, an atomic, a cache control, or a load that is meant to see another unit's store."""
    if "_atomic" in instruction.opcode or instruction.opcode.startswith(("s_store", "s_dcache")):
        return True
    if instruction.kind not in MEMORY_KINDS or instruction.private:
        return False
    return instruction.kind == Kind.STORE or ("sc1" in instruction.modifiers and not instruction.streaming)


def _marks(findings: Iterable[Finding], edited: Edited) -> set[Hashable]:
    """What is wrong with which spot, in terms that an edit elsewhere leaves alone."""
    return {
        (finding.fault, edited.origins[index], None if finding.lds is None else (finding.lds.start, finding.lds.stop))
        for finding in findings
        for index in finding.involved
    }


def _reverses_order(original: Edited, changed: Edited) -> bool:
    """Whether what one wave did before another now comes after it, as when roles lose different barriers.

    That is no race, so the checker passes it, and yet a read may then see other data.
    """
    remaining = {
        spot for each, spot in zip(changed.workload.code, changed.origins, strict=True) if each.kind == Kind.BARRIER
    }
    is_barrier = np.array([each.kind == Kind.BARRIER for each in original.workload.code])
    kept = np.array([spot in remaining for spot in original.origins])
    if kept[is_barrier].all():
        return False
    for group in original.workload.groups:
        # For each wave, the round that each of its old rounds has become.
        rounds = [np.append(0, np.cumsum(kept[_barriers(wave, is_barrier)])) for wave in group]
        table = np.array([each[: min(map(len, rounds))] for each in rounds])
        if (table.max(axis=0)[:-1] > table.min(axis=0)[1:]).any():
            return True
    return False


def _barriers(wave: Wave, is_barrier: NDArray[np.bool_]) -> NDArray[np.int32]:
    """The first `_ROUNDS` barriers that a wave executes, in order."""
    trips = [(segment.steps[is_barrier[segment.steps]], segment.repeats) for segment in wave.segments]
    runs = [np.tile(trip, min(repeats, _ROUNDS // len(trip) + 1)) for trip, repeats in trips if len(trip)]
    return np.concatenate([np.zeros(0, np.int32), *runs])[:_ROUNDS]
