"""The loosest waits that complete each access in time."""

from bisect import bisect_right
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from cusim.checker.counters import NO_COUNTER
from cusim.checker.findings import Insertion
from cusim.checker.pending import CheckedPath
from cusim.checker.workgroup import CheckedWorkgroup
from cusim.isa.instruction import Kind
from cusim.isa.waitcnt import counts_text, outstanding_after

_MOST_COMPARED = 200  # waits; each is set against each


class Deadline(NamedTuple):
    """The instruction at `access` must be complete before the one at `deadline` issues."""

    path: CheckedPath
    access: int
    deadline: int


@dataclass(eq=False)
class AddedWait:
    """One wait to add, and the needs that it meets. The first of them is one that no looser wait would meet."""

    indexes: tuple[int, ...]
    counts: dict[int, int] = field(default_factory=dict)  # by counter
    needs: list[Deadline] = field(default_factory=list)

    def require(self, need: Deadline, counts: dict[int, int]) -> None:
        """Be at least as tight as `counts`, for `need`."""
        tighter = {counter: count for counter, count in counts.items() if count < self.counts.get(counter, count + 1)}
        self.counts.update(tighter)
        self.needs.insert(0 if tighter else len(self.needs), need)

    def edit(self, group: CheckedWorkgroup) -> Insertion:
        counts, present = dict(self.counts), group.counters.code[self.indexes[0]]
        # A scenario's wait for a tile has no count of its own to change.
        tightens = present.kind == Kind.WAIT and (present.address >= 0 or "cnt(" in present.source)
        for counter, count in enumerate((present.vmcnt, present.lgkmcnt)):
            if tightens and count is not None:
                counts[counter] = min(count, counts.get(counter, count))
        return Insertion(f"s_waitcnt {counts_text(counts)}", self.indexes, tightens)


def loosest_waits(needs: Sequence[Deadline], group: CheckedWorkgroup) -> list[AddedWait]:
    """A few waits that meet all `needs`. Each is as late and as loose as its needs allow."""
    by_place: dict[tuple[int, ...], AddedWait] = {}
    for need, position, counts in _placed(needs, group):
        indexes = group.copies.of(int(need.path.steps[position]))
        by_place.setdefault(indexes, AddedWait(indexes)).require(need, counts)

    # A wait is in the code for every trip and wave. It may do another's work as it is, or if it is made tighter.
    waits = list(by_place.values())
    for may_tighten in (False, True):
        for wait in waits[::-1] if len(waits) <= _MOST_COMPARED else ():
            for other in waits:
                if other is not wait and _take_over(other, wait, group, may_tighten):
                    waits.remove(wait)
                    break
    return waits


def _placed(needs: Sequence[Deadline], group: CheckedWorkgroup) -> list[tuple[Deadline, int, dict[int, int]]]:
    """For each need, the position before which its wait goes, and the counts."""
    placed = []
    earliest: dict[tuple[CheckedPath, int], tuple[int, dict[int, int]]] = {}
    shared: dict[Hashable, int] = {}
    for need in sorted(dict.fromkeys(needs), key=lambda need: need.deadline):
        path, access, deadline = need
        if (path, access) not in earliest:
            if (step_start := deadline - group.copies.offsets[path.steps[deadline]]) > access:
                deadline = step_start  # the user cannot put a wait inside a step
            counts = _counts(path, access, deadline, group)
            # Until the wave issues more on that counter or meets a barrier, one wait does as well as several.
            run = tuple((counter, int(path.issued[counter, deadline])) for counter in counts)
            key = path, run, int(path.barriers.searchsorted(deadline))
            if shared.get(key, 0) <= access:
                shared[key] = _existing_wait(path, access, deadline, counts, group) or deadline
            earliest[path, access] = shared[key], counts
        placed.append((need, *earliest[path, access]))
    return placed


def _counts(path: CheckedPath, access: int, position: int, group: CheckedWorkgroup) -> dict[int, int]:
    index = path.steps[access]
    if (counter := int(group.counters.queues[index])) == NO_COUNTER:
        return dict.fromkeys(group.counters.unordered[index], 0)
    return {counter: min(path.younger(counter, access, position), group.counters.loosest[counter])}


def _existing_wait(
    path: CheckedPath, access: int, deadline: int, counts: dict[int, int], group: CheckedWorkgroup
) -> int | None:
    """A wait on the same counter just before `deadline`, which need only be made tighter."""
    for position in range(deadline - 1, access, -1):
        instruction = group.counters.code[path.steps[position]]
        if instruction.kind == Kind.WAIT and any(
            outstanding_after(instruction)[counter] is not None for counter in counts
        ):
            return position
        if instruction.kind not in (Kind.WAIT, Kind.NOP, Kind.PRIORITY, Kind.SALU):
            break
    return None


def _take_over(taker: AddedWait, wait: AddedWait, group: CheckedWorkgroup, may_tighten: bool) -> bool:
    """Give the needs of `wait` to `taker`, if that is executed between the access and the deadline of each."""
    required = []
    for need in wait.needs:
        path, access, deadline = need
        executions = (group.executions(group.distinct[path][0], index) for index in taker.indexes)
        last = max((each[at - 1] for each in executions if (at := bisect_right(each, deadline))), default=-1)
        if last <= access:
            return False
        counts = _counts(path, access, last, group)
        tighter = any(count < taker.counts.get(counter, count + 1) for counter, count in counts.items())
        if tighter and (not may_tighten or _just_issued(path, access, last, group)):
            return False
        required.append((need, counts))
    for need, counts in required:
        taker.require(need, counts)
    return True


def _just_issued(path: CheckedPath, access: int, position: int, group: CheckedWorkgroup) -> bool:
    """Whether a loop has issued the access since its last barrier. To wait for that early would undo a prefetch."""
    in_loop = len(group.executions(group.distinct[path][0], int(path.steps[access]))) > 1
    return in_loop and bool(path.barriers.searchsorted(access) == path.barriers.searchsorted(position))
