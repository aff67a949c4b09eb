"""Removing LDS bank conflicts."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cusim.analysis.conflicts import bank_conflicts
from cusim.isa.instruction import BANKED_KINDS
from cusim.machine.banks import bank_cycles
from cusim.optimize.advice.edits import Proposal, Spot, Subject, Topic
from cusim.optimize.advice.hot_loop import HotLoop
from cusim.optimize.advice.scenario import ScenarioSubject
from cusim.workload import NO_ACCESS

Addresses = NDArray[np.int32]
_XOR_BITS = (1, 2, 3, 4, 5)
_ADDRESS_BITS = 14  # rows of a tile lie within so many


class _LdsAccess(NamedTuple):
    """One access of the loop to LDS."""

    spot: Spot | None
    form: str
    banked: bool  # a load straight to LDS writes whole rows of banks, whatever the layout
    addresses: Addresses
    size: int


def conflict_proposals(subject: Subject, hot: HotLoop) -> Iterator[Sequence[Proposal]]:
    """For each group of instructions with the same conflict, the ways to be rid of it; then for all together."""
    groups: dict[tuple[str, float], dict[Spot, None]] = defaultdict(dict)
    for conflict in bank_conflicts(hot.timeline, hot.steady):
        spot = hot.origins[conflict.instruction]
        if spot and (conflict.in_loop or not hot.steady.pacers):
            groups[hot.code[conflict.instruction].opcode, conflict.degree][spot] = None
    everywhere = tuple(dict.fromkeys(spot for spots in groups.values() for spot in spots))
    if isinstance(subject, ScenarioSubject):
        yield list(_scenario_proposals(subject, everywhere)) if everywhere else ()
        return
    uses = _uses(hot) if groups else []
    for (opcode, degree), spots in groups.items():
        hint = f"Each {opcode} there holds the banks up to {degree:.3g} times as long as a clean access. "
        hint += _layout(tuple(spots), uses, hot)
        yield [Proposal(Topic.BANK_CONFLICT, "remove", tuple(spots), new_layout=True, hint=hint)]
    if len(groups) > 1:
        yield [
            Proposal(Topic.BANK_CONFLICT, "remove", everywhere, new_layout=True, hint=_layout(everywhere, uses, hot))
        ]


def _scenario_proposals(subject: ScenarioSubject, spots: tuple[Spot, ...]) -> Iterator[Proposal]:
    """A scenario's layout follows from its swizzle and from the width of its accesses."""
    swizzle = () if subject.settings.swizzle else (subject.setting("swizzle", "true"),)
    width = subject.setting("lds_width", "8" if subject.settings.lds_width == 16 else "16")
    yield from (
        Proposal(Topic.BANK_CONFLICT, "remove", spots, edits) for edits in (swizzle, (*swizzle, width)) if edits
    )


def _uses(hot: HotLoop) -> list[_LdsAccess]:
    workload, looping = hot.timeline.workload, set(hot.indexes)
    pairs = {
        pair
        for wave in workload.groups[0]
        for segment in wave.segments
        for pair in zip(segment.steps.tolist(), segment.accesses.tolist(), strict=True)
        if pair[1] != NO_ACCESS and pair[0] in looping
    }
    return [
        _LdsAccess(
            hot.origins[index], hot.code[index].form, hot.code[index].kind in BANKED_KINDS, access.lds, access.size
        )
        for index, number in sorted(pairs)
        if (access := workload.accesses[number]).lds is not None and access.lds.max() >= 0
    ]


def _layout(spots: Sequence[Spot], uses: Sequence[_LdsAccess], hot: HotLoop) -> str:
    """Sentences on a swizzle and a padding under which no access of the loop to these bytes has a conflict."""
    own = [use for use in uses if use.spot in spots]
    touched = np.unique(np.concatenate([use.addresses[use.addresses >= 0] for use in own]))
    start, stop = int(touched[0]), int(touched[-1]) + max(use.size for use in own)
    sharing = own + [
        use for use in uses if use.spot not in spots and ((use.addresses >= start) & (use.addresses < stop)).any()
    ]
    granule = 1 << (max(4, *(use.size for use in sharing)) - 1).bit_length()

    def cures(move: Callable[[Addresses], Addresses]) -> bool:
        moved = ((use, np.where(use.addresses >= 0, move(use.addresses), -1)) for use in sharing if use.banked)
        lds = hot.timeline.machine.lds
        return all(len(set(bank_cycles(lds, use.form, addresses, use.size))) == 1 for use, addresses in moved)

    direct = [use.addresses.size * use.size for use in sharing if not use.banked]
    ways = [
        next((text for text, move in each if cures(move)), "") for each in (_swizzles(granule), _pads(granule, direct))
    ]
    where = f"LDS bytes {start:#x} to {stop - 1:#x}"
    if not any(ways):
        return f"No single XOR swizzle or padding of {where} removes every conflict, so the gain is an upper bound."
    text = f"In all accesses to {where}, {'; or '.join(filter(None, ways))}."
    if direct and ways[0]:
        text += " A load straight to LDS cannot scatter, so swizzle its global addresses instead."
    return text


def _swizzles(granule: int) -> Iterator[tuple[str, Callable[[Addresses], Addresses]]]:
    low = granule.bit_length() - 1
    for bits, first in product(_XOR_BITS, range(low, low + 3)):
        for shift in range(bits, _ADDRESS_BITS - first):
            mask = (1 << bits) - 1 << first

            def move(address: Addresses, shift: int = shift, mask: int = mask) -> Addresses:
                return address ^ (address >> shift & mask)

            yield f"turn each address a into a ^ ((a >> {shift}) & {mask:#x})", move


def _pads(granule: int, pieces: Sequence[int]) -> Iterator[tuple[str, Callable[[Addresses], Addresses]]]:
    """The least wasteful first. No padding can lie within the piece that one load straight to LDS writes."""
    rows = [1 << bits for bits in range(5, _ADDRESS_BITS) if 1 << bits >= max(pieces, default=0)]
    for row, pad in sorted(product(rows, (granule, 2 * granule, 4 * granule)), key=lambda each: each[1] / each[0]):

        def move(address: Addresses, row: int = row, pad: int = pad) -> Addresses:
            return address + address // row * pad

        if 2 * pad <= row:
            yield f"leave {pad} bytes unused after every {row:,}, if the LDS has room", move
