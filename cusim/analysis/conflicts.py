"""The LDS instructions whose lanes collide in the banks."""

import numpy as np
from msgspec import Struct

from cusim.analysis.iterations import Steady, kinds_of
from cusim.analysis.profile import RecordRange, stretches, whole_stretches
from cusim.isa.instruction import BANKED_KINDS
from cusim.machine.banks import bank_cycles
from cusim.timeline import Timeline
from cusim.workload import NO_ACCESS


class Conflict(Struct, frozen=True):
    """One instruction with bank conflicts."""

    instruction: int  # index into Workload.code
    degree: float  # its worst access holds the banks this many times as long as one without conflicts
    cycles: float  # extra cycles of the banks for a workgroup: in each iteration if `in_loop`, or else in its whole run
    in_loop: bool


def bank_conflicts(timeline: Timeline, steady: Steady) -> tuple[Conflict, ...]:
    """Those of the loop first, and the dearest first."""
    if not any(access.lds is not None for access in timeline.workload.accesses):
        return ()
    costs = _Costs(timeline)
    found = costs.conflicts(list(whole_stretches(timeline)), in_loop=False)
    if steady.pacers and found:
        found |= costs.conflicts(list(stretches(timeline, steady)), in_loop=True)
    return tuple(sorted(found.values(), key=lambda each: (not each.in_loop, -each.cycles, each.instruction)))


class _Costs:
    """The banks' cycles for each pair of an instruction and an access, worked out once."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._banked = np.isin(kinds_of(timeline), list(BANKED_KINDS))
        self._known: dict[tuple[str, int], tuple[int, int]] = {}

    def conflicts(self, parts: list[RecordRange], in_loop: bool) -> dict[int, Conflict]:
        count = len(self._timeline.workload.accesses)
        pairs, weights = [], []
        for part in parts:
            code, access = part.wave.code[part.records], part.wave.access[part.records]
            chosen = np.flatnonzero(self._banked[code] & (access != NO_ACCESS))
            pairs.append(code[chosen].astype(np.int64) * count + access[chosen])
            weights.append(part.weights[chosen] / part.iterations)
        distinct, inverse = np.unique(np.concatenate(pairs), return_inverse=True)
        runs = np.bincount(inverse, np.concatenate(weights)) / len({part.wave.group for part in parts})
        found: dict[int, Conflict] = {}
        for pair, often in zip(distinct.tolist(), runs.tolist(), strict=True):
            instruction, number = divmod(pair, count)
            cycles, free = self._cycles(instruction, number)
            if cycles > free:
                so_far = found.get(instruction, Conflict(instruction, 1.0, 0.0, in_loop))
                degree, lost = max(so_far.degree, cycles / free), round(so_far.cycles + often * (cycles - free), 6)
                found[instruction] = Conflict(instruction, degree, lost, in_loop)
        return found

    def _cycles(self, instruction: int, number: int) -> tuple[int, int]:
        workload = self._timeline.workload
        form, access = workload.code[instruction].form, workload.accesses[number]
        if (form, number) not in self._known:
            self._known[form, number] = bank_cycles(self._timeline.machine.lds, form, access.lds, access.size)
        return self._known[form, number]
