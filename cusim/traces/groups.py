"""Telling which traced waves form a workgroup. A trace has no workgroup id."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from cusim.errors import InputError
from cusim.machine.description import Machine
from cusim.traces.trace import TICK, Trace, TracedWave
from cusim.words import counted

Group = Sequence[TracedWave]


def check_waves(size: int | None, machine: Machine) -> None:
    """Refuse a --waves that no workgroup can have."""
    if size is not None and not 1 <= size <= machine.unit.workgroup_waves:
        raise InputError(f"--waves is {size}, but a workgroup has 1 to {machine.unit.workgroup_waves} waves")


def workgroups(
    trace: Trace, machine: Machine, is_barrier: NDArray[np.bool_], size: int | None
) -> tuple[list[Group], list[str]]:
    """The workgroups in start order, and what was assumed. `is_barrier` has an entry for each row of the code."""
    check_waves(size, machine)
    waves = {wave.name: wave for wave in trace.waves}
    if trace.origin and size is None and sorted(waves) == sorted(n for group in trace.origin.groups for n in group):
        return [[waves[name] for name in group] for group in trace.origin.groups if group], []
    notes = []
    if size is None:
        size, reason = _infer_size(trace, machine, is_barrier)
        notes.append(f"A workgroup has {counted(size, 'wave')}, judging by {reason}. Set it with --waves.")
    elif size > len(waves) or not _apart(_runs(trace.waves, size)):
        raise InputError(
            f"its {len(waves)} waves cannot be workgroups of {size}, as no {size} of them ran at once. "
            "Correct --waves, or leave it out",
            trace.file,
        )
    elif trace.timed and not all(_meet(group, is_barrier) for group in _runs(trace.waves, size)):
        notes.append(f"Workgroups of {size} waves, as --waves says, do not leave their barriers together. Check it.")
    if rest := len(waves) % size:
        notes.append(f"The last workgroup has only {rest} of its {size} waves. Is the trace cut short?")
    return _runs(trace.waves, size), notes


def _runs(waves: Group, size: int) -> list[Group]:
    return [waves[first : first + size] for first in range(0, len(waves), size)]


def _apart(groups: Sequence[Group]) -> bool:
    """The waves of a workgroup are resident together, so each has a slot of its own."""
    return all(len({(wave.simd, wave.slot) for wave in group}) == len(group) for group in groups)


def _infer_size(trace: Trace, machine: Machine, is_barrier: NDArray[np.bool_]) -> tuple[int, str]:
    waves = trace.waves
    sizes = range(min(len(waves), machine.unit.workgroup_waves), 0, -1)
    possible = [size for size in sizes if _apart(_runs(waves, size))]
    if trace.timed and any(is_barrier[wave.rows].any() for wave in waves):
        for size in possible:
            if size > 1 and all(_meet(group, is_barrier) for group in _runs(waves, size)):
                return size, "which waves leave barriers together"
    dealt = [size for size in possible if len(waves) % size == 0 and _dealt(_runs(waves, size), machine.unit.simds)]
    return dealt[0], "the order in which waves reach the SIMDs"


def _meet(group: Group, is_barrier: NDArray[np.bool_]) -> bool:
    """Whether no wave is let through a barrier before the last one comes to it."""
    barriers = {wave: np.flatnonzero(is_barrier[wave.rows]) for wave in group}
    rounds = max(len(barriers[wave]) for wave in group)
    last_arrival = np.full(rounds, np.iinfo(np.int64).min)
    first_release = np.full(rounds, np.iinfo(np.int64).max)
    for wave in group:
        at = barriers[wave]
        last_arrival[: len(at)] = np.maximum(last_arrival[: len(at)], wave.tried[at])
        first_release[: len(at)] = np.minimum(first_release[: len(at)], wave.issued[at])
    return bool((last_arrival - 2 * TICK <= first_release).all())


def _dealt(groups: Sequence[Group], simds: int) -> bool:
    """Whether each group looks like one deal over the SIMDs.

    The dispatcher goes round the SIMDs in a fixed order within a workgroup, and starts the next workgroup one SIMD
    further on. Waves that start in the same tick can read swapped, so a majority decides.
    """
    size = len(groups[0])
    if size <= simds:
        return _mostly([len({wave.simd for wave in group}) == size for group in groups])
    rounds = [range(first, min(first + simds, size)) for first in range(simds, size, simds)]
    return all(_mostly([group[k].simd == group[k - simds].simd for group in groups for k in turn]) for turn in rounds)


def _mostly(votes: Sequence[bool]) -> bool:
    return 2 * sum(votes) > len(votes)
