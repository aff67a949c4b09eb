"""What breaks a rule and cannot change a result. It takes a covering workload to tell."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from functools import cache

import numpy as np

from cusim.checker.findings import Fault
from cusim.checker.lds_races import TOUCHING_LDS, Execution, Race
from cusim.checker.liveness import live_along
from cusim.checker.pending import CheckedPath
from cusim.checker.workgroup import CheckedWorkgroup
from cusim.isa.instruction import Kind
from cusim.workload import Access
from cusim.workload.coverage import Coverage, Witness

UNUSED_READ = "No instruction uses the registers of this read."
SAME_BYTES = "The waves write the same values to the same bytes."
EARLY_END = "The waves with fewer barriers end, and a barrier does not wait for a wave that has ended."

_WORK = (*TOUCHING_LDS, Kind.STORE)


class Harmless:
    """Each method gives the reason why something on one group's paths is harmless, or "" if it is not."""

    def __init__(
        self, group: CheckedWorkgroup, accesses: Sequence[Access], coverage: Coverage, witness: Witness
    ) -> None:
        self._group, self._accesses, self._coverage, self._witness = group, accesses, coverage, witness
        self._free, self._lives = cache(self._free_branches), cache(self._live_along)
        self._unused = cache(self._is_unused)
        self._bytes = cache(self._written_bytes)
        self._agree = cache(self._write_alike)

    def read(self, execution: Execution, clash: int = 0) -> str:
        """`clash` is the position of the write that it races with. A free branch after both could lead to a use."""
        path = self._group.paths[execution.wave]
        first_free = bisect_right(self._free(path), max(execution.position, clash))
        return UNUSED_READ * self._unused(path, execution.position, first_free)

    def races(self, races: Sequence[Race]) -> list[str]:
        same = {race for race in races if race.fault == Fault.WRITE_AFTER_WRITE and self._agree(*self._pair(race))}
        twins: dict[Execution, list[Execution]] = defaultdict(list)
        for race in same:
            twins[race.first].append(race.second)
            twins[race.second].append(race.first)

        def reason(race: Race) -> str:
            if race.fault == Fault.WRITE_AFTER_WRITE:
                return SAME_BYTES * (race in same)
            write, read = (race.first, race.second)[:: 1 if race.fault == Fault.READ_AFTER_WRITE else -1]
            return self.read(read, write.position) or SAME_BYTES * any(
                self._stands_for(twin, write, read) for twin in twins.get(write, ())
            )

        return list(map(reason, races))

    def barrier_count(self) -> str:
        """Such as a return for the work-items past the end of an array, while the others go on."""
        group = self._group
        counts = [wave.barriers for wave in group.waves]
        longest = group.paths[counts.index(max(counts))].steps
        for path in (path for path, count in zip(group.paths, counts, strict=True) if count < max(counts)):
            own, other = (
                steps[np.isin(group.counters.kinds[steps], (*_WORK, Kind.BARRIER))] for steps in (path.steps, longest)
            )
            if (
                not np.array_equal(own, other[: len(own)])
                or not np.isin(group.counters.kinds[other[len(own) :]], _WORK).any()
            ):
                return ""
        return EARLY_END

    def _free_branches(self, path: CheckedPath) -> list[int]:
        code, lines = self._group.counters.code, self._witness.free_lines
        branches = np.flatnonzero(self._group.counters.kinds[path.steps] == Kind.BRANCH).tolist()
        return [position for position in branches if code[path.steps[position]].line in lines]

    def _live_along(self, path: CheckedPath, first_free: int) -> list[int]:
        counters, coverage = self._group.counters, self._coverage
        elsewhere = {
            position: coverage.live_after().get(counters.code[path.steps[position]].line, 0)
            for position in self._free(path)[first_free:]
        }
        return live_along(path.steps.tolist(), counters, coverage.masked_lines, elsewhere)

    def _is_unused(self, path: CheckedPath, position: int, first_free: int) -> bool:
        counters, index = self._group.counters, path.steps[position]
        lives = (self._lives(path, first)[position + 1] for first in (len(self._free(path)), first_free))
        return counters.code[index].kind is Kind.LDS_READ and not any(live & counters.writes[index] for live in lives)

    def _pair(self, race: Race) -> tuple[int, int]:
        return self._group.access(race.first), self._group.access(race.second)

    def _written_bytes(self, number: int) -> dict[int, tuple[int, int]]:
        """For each byte of an access: which value it is a part of, if that is known, and which part."""
        access, contents = self._accesses[number], self._coverage.contents.get(number)
        assert access.lds is not None
        values = [0] * access.lds.size if contents is None else contents().ravel().tolist()
        written: dict[int, tuple[int, int]] = {}
        for address, value in zip(access.lds.ravel().tolist(), values, strict=True):
            for part in range(access.size if address >= 0 else 0):
                written[address + part] = (
                    (value, part) if written.get(address + part) in (None, (value, part)) else (number, -1)
                )
        return written

    def _write_alike(self, first: int, second: int) -> bool:
        if not {first, second} <= self._coverage.contents.keys():
            return False
        mine, theirs = self._bytes(first), self._bytes(second)
        return all(mine[byte] == theirs[byte] and mine[byte][1] >= 0 for byte in mine.keys() & theirs.keys())

    def _stands_for(self, twin: Execution, write: Execution, read: Execution) -> bool:
        """Whether a write of the same values is complete before the read, in all the bytes that `write` races on."""
        group = self._group
        path, queues = group.paths[twin.wave], group.counters.queues
        if twin.wave == read.wave:
            in_order = queues[path.steps[twin.position]] == queues[path.steps[read.position]]
            is_before = (twin.position if in_order else path.done[twin.position]) < read.position
        else:
            is_before = path.done[twin.position] < group.orders[read.wave].at(np.array([read.position]))[0, twin.wave]
        needed, raced, present = (self._bytes(self._group.access(each)).keys() for each in (read, write, twin))
        return bool(is_before) and needed & raced <= present
