"""Barriers that are missing: between two accesses, or from some waves' count."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cusim.checker.counters import counter_table
from cusim.checker.findings import Fault, Finding, Insertion, Site
from cusim.checker.lds_races import Race
from cusim.checker.unroll import Unrolled
from cusim.checker.waits import Deadline, loosest_waits
from cusim.checker.workgroup import CheckedWorkgroup, order_workgroup
from cusim.isa.instruction import Instruction, Kind
from cusim.machine.description import Machine
from cusim.words import counted, name_waves

_BARRIER = Instruction("s_barrier", "s_barrier", Kind.BARRIER, "s_barrier")


class RaceFix(NamedTuple):
    """Edits, and the races that they are shown to order."""

    edits: tuple[Insertion, ...]
    races: list[Race]


def add_barrier(race: Race, races: Sequence[Race], group: CheckedWorkgroup, machine: Machine) -> RaceFix | None:
    """Try a barrier before the second access or after the first, or both for waves that have code of their own."""
    first, second = race.first, race.second
    before = group.copies.of_step(group.steps[second.wave][second.position])
    after = _after_accesses(first.wave, first.position, group)
    for places in ([before], [after], [before, after]):
        if fix := _try_barriers(places, race, races, group, machine):
            return fix
    return None


def unequal_barriers(group: CheckedWorkgroup) -> Finding | None:
    """The finding for waves that execute different numbers of barriers."""
    counts = [wave.barriers for wave in group.waves]
    fewest, most = min(counts), max(counts)
    if fewest == most or not group.steps[counts.index(fewest)]:
        return None
    short = tuple(wave for wave, count in enumerate(counts) if count == fewest)
    long = tuple(wave for wave, count in enumerate(counts) if count == most)
    barriers = group.paths[long[0]].barriers
    unmatched = group.steps[long[0]][barriers[min(len(group.paths[short[0]].barriers), len(barriers) - 1)]]
    tally = "; ".join(
        f"{count:,} in {name_waves(wave for wave, each in enumerate(counts) if each == count)}"
        for count in sorted(set(counts), reverse=True)
    )
    return Finding(
        Fault.BARRIER_COUNT,
        f"The waves execute different numbers of barriers ({tally}), so a barrier waits for waves to end.",
        Site(unmatched, long),
        Site(group.steps[short[0]][-1], short),
        advice=f"Give {name_waves(short)} {counted(most - fewest, 'more barrier')}, or "
        f"{name_waves(long)} as many fewer. Do this first, as it changes which barriers pair.",
    )


def deadlocks(group: CheckedWorkgroup) -> Iterator[Finding]:
    """The finding for waves that can never pass a spin."""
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


def _after_accesses(wave: int, position: int, group: CheckedWorkgroup) -> tuple[int, ...]:
    """The instruction after the run of like accesses that starts at `position`."""
    steps, code = group.steps[wave], group.counters.code
    kind = code[steps[position]].kind
    skipped = (kind, Kind.SALU, Kind.VALU, Kind.NOP, Kind.WAIT)
    index = next((index for index in steps[position:] if code[index].kind not in skipped), steps[-1])
    return group.copies.of_step(index)


def _try_barriers(
    places: Sequence[tuple[int, ...]], race: Race, races: Sequence[Race], group: CheckedWorkgroup, machine: Machine
) -> RaceFix | None:
    """Put the barriers in and order the waves again. They must order `race`, and keep or bring the waves in step."""
    indexes = [index for place in places for index in place]
    code = group.counters.code
    marks = [np.isin(wave.steps, indexes) for wave in group.waves]
    gained = [int(mark.sum()) for mark in marks]
    evened = {wave.barriers + count for wave, count in zip(group.waves, gained, strict=True)}
    if len(set(gained)) > 1 and (len(evened) > 1 or max(gained) > 1):
        return None
    added = np.zeros(len(code), np.int32)
    for barrier, place in enumerate(places, len(code)):
        added[list(place)] = barrier
    moved = [np.arange(len(mark)) + np.cumsum(mark) for mark in marks]
    waves = [
        Unrolled(
            np.insert(wave.steps, np.flatnonzero(mark), added[wave.steps[mark]]),
            wave.accesses,
            [step._replace(position=int(positions[step.position])) for step in wave.flags],
            wave.barriers,
        )
        for wave, mark, positions in zip(group.waves, marks, moved, strict=True)
    ]
    edited = order_workgroup(waves, counter_table([*code, *[_BARRIER] * len(places)], machine))
    if any(order.stuck is not None for order in edited.orders):
        return None

    ordered, needs = [], []
    reached = [order.at(positions) for order, positions in zip(edited.orders, moved, strict=True)]
    for each in races:
        (wave, position), second = each.first, each.second
        access, deadline = int(moved[wave][position]), int(reached[second.wave][second.position, wave])
        if deadline > access:
            ordered.append(each)
            if edited.paths[wave].done[access] >= deadline:
                needs.append(Deadline(edited.paths[wave], access, deadline))
    if race not in ordered:
        return None
    waits = [wait.edit(edited) for wait in loosest_waits(needs, edited)]
    edits = [
        each if each.before[0] < len(code) else replace(each, before=places[each.before[0] - len(code)])
        for each in waits
    ]
    return RaceFix((*edits, *(Insertion(_BARRIER.text, place) for place in places)), ordered)
