"""Whether a change is safe: the checker's verdict, and what the checker does not cover."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from cusim.checker.breaches import Breach, BreachFinder
from cusim.checker.findings import Fault, Insertion
from cusim.checker.verdict import verdict_from
from cusim.isa.decode import decode
from cusim.isa.instruction import MEMORY_KINDS, Instruction, Kind
from cusim.machine.description import Machine
from cusim.optimize.advice.edits import Edited, Spot
from cusim.words import name_lines
from cusim.workload import Wave
from cusim.workload.coverage import Witness
from cusim.workload.splice import splice

_ROUNDS = 1 << 14  # of barriers that are compared; loops repeat long before
_RACES = Fault.READ_AFTER_WRITE, Fault.WRITE_AFTER_READ, Fault.WRITE_AFTER_WRITE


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
        # A kernel has dozens of paths, and most faults show on the longest. Any other that shows one joins it.
        lengths = [sum(wave.length for wave in group) for group in original.workload.groups]
        self._paths = sorted(range(len(lengths)), key=lambda number: -lengths[number])
        # A change that has passed these is simulated, so one that leaves a spin without its signal must never pass.
        spins = any(access.poll for access in original.workload.accesses)
        self.telling_paths = 1 if original.workload.coverage and not spins else len(lengths)  # the first so many

    @property
    def has_more_paths(self) -> bool:
        return self.telling_paths < len(self._paths)

    def accepts(self, changed: Edited, *, quickly: bool = False) -> bool:
        """`quickly` checks only the telling paths, so that a change may yet be unsafe on another."""
        paths = self._paths[: self.telling_paths if quickly else None]
        if self._fixes and self._at_fixes(changed) != self._at_fixes(self._original):
            return False
        return (
            self._passes(self._as_it_is, changed, paths)
            and (not self._fixes or self._passes(self._once_fixed, self._fixed(changed), paths))
            and not _reverses_order(self._original, changed)
        )

    def _passes(self, baseline: "_Baseline", changed: Edited, paths: Sequence[int]) -> bool:
        for witness, breaches in baseline.new_breaches(changed, paths):
            if any(breaches):
                coverage = changed.workload.coverage
                for number in self._paths[self.telling_paths :]:
                    if coverage and coverage.witnesses[number] is witness:
                        self._paths.remove(number)
                        self._paths.insert(0, number)
                        self.telling_paths += 1
                return False
        return True

    def missing_waits(self, changed: Edited) -> list[Insertion] | None:
        """The waits that would cure the faults which a change adds on the telling paths. None if no waits would."""
        paths = []
        for witness, new in self._as_it_is.new_breaches(changed, self._paths[: self.telling_paths]):
            paths.append((witness, breaches := list(new)))
            if any(each.fault in _RACES and each.fix is None for each in breaches):  # it lacks a barrier
                return None
        fixes = [fix for finding in verdict_from(paths, changed.workload, ()).findings for fix in finding.edits]
        return fixes if all(fix.text.startswith("s_waitcnt") for fix in fixes) else None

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
    """The breaches of a workload, with which to compare those of its changed copies.

    Findings cost far more than breaches, as each comes with a fix, so no change is judged by them.
    """

    def __init__(self, edited: Edited, machine: Machine) -> None:
        self.edited, self._machine = edited, machine
        paths = [(witness, list(each)) for witness, each in BreachFinder(edited.workload, machine).breaches()]
        self.findings = verdict_from(paths, edited.workload, ()).findings
        # By whether the path that is judged was forced. What only such a path shows may not spread to a real one.
        self._known: dict[bool, set[Hashable]] = {False: set(), True: set()}
        for witness, breaches in paths:
            for forced in {True, bool(witness and witness.forced)}:
                self._known[forced].update(_mark(each, edited) for each in breaches if not each.harmless)

    def new_breaches(self, changed: Edited, paths: Sequence[int]) -> Iterator[tuple[Witness | None, Iterator[Breach]]]:
        """Those of each of these groups, and then of their code as a whole. Each is found when it is asked for."""
        workload, coverage = changed.workload, changed.workload.coverage
        if coverage:
            coverage = replace(coverage, witnesses=tuple(coverage.witnesses[number] for number in paths))
            workload = replace(workload, groups=tuple(workload.groups[number] for number in paths), coverage=coverage)
        for witness, breaches in BreachFinder(workload, self._machine).breaches():
            known = self._known[bool(witness and witness.forced)]
            yield witness, (each for each in breaches if not each.harmless and _mark(each, changed) not in known)


def _lines(indexes: Iterable[int], edited: Edited) -> str:
    return name_lines(spot.line for index in indexes if (spot := edited.origins[index])).capitalize()


def _may_synchronize(instruction: Instruction) -> bool:
    """A store, an atomic, a cache control, or a load that is meant to see another unit's store."""
    if "_atomic" in instruction.opcode or instruction.opcode.startswith(("s_store", "s_dcache")):
        return True
    if instruction.kind not in MEMORY_KINDS or instruction.private:
        return False
    return instruction.kind == Kind.STORE or ("sc1" in instruction.modifiers and not instruction.streaming)


def _mark(breach: Breach, edited: Edited) -> Hashable:
    """What is wrong between which spots, in terms that an edit elsewhere leaves alone."""
    return breach.fault, *(edited.origins[index] for index in breach.indexes)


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
