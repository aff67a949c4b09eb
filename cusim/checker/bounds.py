"""LDS accesses outside the workgroup's LDS. The hardware drops such a write, and such a read gives 0."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cusim.checker.findings import Fault, Finding, Site, Span
from cusim.checker.lds_races import Execution
from cusim.checker.workgroup import CheckedWorkgroup
from cusim.machine.description import Machine
from cusim.machine.occupancy import require_lds
from cusim.workload import Workload
from cusim.workload.coverage import BELOW_LDS, Coverage, Witness

_BELOW = BELOW_LDS // 2  # addresses from here on stand for negative ones


class Overrun(NamedTuple):
    execution: Execution
    instruction: int
    access: int


class LdsBounds:
    def __init__(self, workload: Workload, coverage: Coverage, machine: Machine) -> None:
        self._workload, self._coverage, self._machine = workload, coverage, machine
        self.size = machine.lds.size if coverage.lds_bytes is None else coverage.lds_bytes
        stops = [
            0 if each.lds is None or each.lds.max() < 0 else each.lds.max() + each.size for each in workload.accesses
        ]
        self._stops = np.array([*stops, 0], np.int64)
        self._stops[list(coverage.ranges)] = 0

    def overruns(self, group: CheckedWorkgroup, witness: Witness) -> Iterator[Overrun]:
        """Where the launch sets the size, a kernel that needs more than the GPU has is refused."""
        for number, wave in enumerate(group.waves):
            for position in np.flatnonzero(self._stops[wave.accesses] > self.size).tolist():
                index, access = int(wave.steps[position]), int(wave.accesses[position])
                if self._coverage.lds_bytes is not None or self._stops[access] > _BELOW:
                    yield Overrun(Execution(number, position), index, access)
                    continue
                # A loop that fills LDS as far as an open argument says is limited by the launch, which would fail.
                has_grown = group.executions(number, index)[0] < position and (witness.arguments or witness.needs_data)
                if not (has_grown or witness.forced):
                    require_lds(
                        int(self._stops[access]), self._machine, self._workload.file, self._workload.code[index].line
                    )

    def findings(self, overruns: Sequence[Overrun], harmless: str) -> Iterator[Finding]:
        """One for the addresses past the end, and one for those below 0."""
        for is_below in (False, True):
            if cases := [each for each in overruns if (self._stops[each.access] > _BELOW) == is_below]:
                yield replace(self._finding(cases, is_below=is_below), harmless=harmless)

    def _finding(self, cases: Sequence[Overrun], *, is_below: bool) -> Finding:
        outside: set[int] = set()
        for access in (self._workload.accesses[number] for number in {each.access for each in cases}):
            assert access.lds is not None
            every = access.lds[access.lds >= 0][:, None] + np.arange(access.size)
            every = every[(every > _BELOW) & (every < BELOW_LDS)] - BELOW_LDS if is_below else every[every >= self.size]
            outside.update(every.tolist())
        first, waves = cases[0].instruction, tuple(sorted({each.execution.wave for each in cases}))
        where = "below 0" if is_below else f"past the {self.size:,} bytes that the workgroup has"
        remedy = "" if is_below else " If the launch adds dynamic LDS, give its size with --lds."
        return Finding(
            Fault.OUT_OF_BOUNDS,
            f"An LDS address lies {where}.",
            Site(first, waves),
            advice=f"Correct the index or the array's size.{remedy}",
            lds=Span(min(outside), max(outside) + 1, len(outside)),
            others=tuple(sorted({each.instruction for each in cases} - {first})),
        )
