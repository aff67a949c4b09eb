"""The loosest waits that complete each access in time."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from cusim.analysis.races.counters import COUNTER_NAMES, NO_COUNTER, waited
from cusim.analysis.races.findings import Edit
from cusim.analysis.races.pending import Path
from cusim.analysis.races.workgroup import Workgroup
from cusim.isa.instruction import Kind


class Need(NamedTuple):
    """The instruction at `access` must be complete before the one at `deadline` issues."""

    path: Path
    access: int
    deadline: int


@dataclass
class Wait:
    """One wait to add, and the needs that it meets. The first of them is one that no looser wait would meet."""

    indexes: tuple[int, ...]
    counts: dict[int, int] = field(default_factory=dict)  # by counter
    needs: list[Need] = field(default_factory=list)

    def edit(self, group: Workgroup) -> Edit:
        counts = " ".join(f"{COUNTER_NAMES[counter]}({count})" for counter, count in sorted(self.counts.items()))
        tightens = group.counted.code[self.indexes[0]].kind == Kind.WAIT
        return Edit(f"s_waitcnt {counts}", self.indexes, tightens)


def loosest_waits(needs: Sequence[Need], group: Workgroup) -> list[Wait]:
    """A few waits that meet all `needs`. Each is as late and as loose as its needs allow."""
    by_place: dict[tuple[int, ...], Wait] = {}
    for need, position, counts in _placed(needs, group):
        indexes = group.copies.of(int(need.path.steps[position]))
        wait = by_place.setdefault(indexes, Wait(indexes))
        decides = any(count < wait.counts.get(counter, count + 1) for counter, count in counts.items())
        wait.counts.update({counter: min(count, wait.counts.get(counter, count)) for counter, count in counts.items()})
        wait.needs.insert(0 if decides else len(wait.needs), need)

    # A wait is in the code for every trip and wave, so it may make another needless.
    waits = list(by_place.values())
    for wait in waits[::-1]:
        others = [other for other in waits if other is not wait]
        covers = []
        for need in wait.needs:
            if (cover := next((other for other in others if _meets(other, need, group)), None)) is None:
                break
            covers.append(cover)
        else:
            for cover, need in zip(covers, wait.needs, strict=True):
                cover.needs.append(need)
            waits = others
    return waits


def _placed(needs: Sequence[Need], group: Workgroup) -> list[tuple[Need, int, dict[int, int]]]:
    """For each need, the position before which its wait goes, and the counts."""
    placed = []
    earliest: dict[tuple[Path, int], tuple[int, dict[int, int]]] = {}
    shared: dict[Hashable, int] = {}
    for need in sorted(dict.fromkeys(needs), key=lambda need: need.deadline):
        path, access, deadline = need
        if (path, access) not in earliest:
            if (step_start := deadline - group.copies.offsets[path.steps[deadline]]) > access:
                deadline = step_start  # the user cannot put a wait inside a step
            counts = _counts(path, access, deadline, group)
            # Until the wave issues more on that counter or meets a barrier, one wait does as well as several.
            run = tuple((counter, int(path.issued[counter, deadline])) for counter in counts)
            key = path, run, int(np.searchsorted(path.barriers, deadline))
            if shared.get(key, 0) <= access:
                shared[key] = _existing_wait(path, access, deadline, counts, group) or deadline
            earliest[path, access] = shared[key], counts
        placed.append((need, *earliest[path, access]))
    return placed


def _counts(path: Path, access: int, position: int, group: Workgroup) -> dict[int, int]:
    index = path.steps[access]
    if (counter := int(group.counted.queues[index])) == NO_COUNTER:
        return dict.fromkeys(group.counted.unordered[index], 0)
    return {counter: min(path.younger(counter, access, position), group.counted.loosest[counter])}


def _existing_wait(path: Path, access: int, deadline: int, counts: dict[int, int], group: Workgroup) -> int | None:
    """A wait on the same counter just before `deadline`, which need only be made tighter."""
    for position in range(deadline - 1, access, -1):
        instruction = group.counted.code[path.steps[position]]
        if instruction.kind == Kind.WAIT and any(waited(instruction)[counter] is not None for counter in counts):
            return position
        if instruction.kind not in (Kind.WAIT, Kind.NOP, Kind.PRIORITY, Kind.SALU):
            break
    return None


def _meets(wait: Wait, need: Need, group: Workgroup) -> bool:
    path, access, deadline = need
    wave = group.distinct[path][0]
    for index in wait.indexes:
        positions = group.executions(wave, index)
        last = int(np.searchsorted(positions, deadline, side="right")) - 1
        if last >= 0 and positions[last] > access:
            counts = _counts(path, access, int(positions[last]), group)
            if all(wait.counts.get(counter, count + 1) <= count for counter, count in counts.items()):
                return True
    return False
