"""Removing LDS bank conflicts."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cusim.analysis.conflicts import bank_conflicts
from cusim.isa.instruction import BANKED_KINDS
from cusim.machine.banks import bank_cycles
from cusim.machine.description import Lds
from cusim.optimize.advice.edits import Proposal, Spot, Subject, Topic
from cusim.optimize.advice.hot_loop import HotLoop
from cusim.optimize.advice.scenario import ScenarioSubject
from cusim.optimize.advice.swizzles import (
    Addresses,
    SearchTooLongError,
    find_swizzle,
    lane_pairs,
    swizzle_text,
    swizzled,
)
from cusim.words import name_lines
from cusim.workload import NO_ACCESS

_Move = Callable[[Addresses], NDArray[np.integer]]
_ROW_BYTES = [1 << bits for bits in range(5, 14)]  # after which a padding may come
_BLOCK_BYTES = 16  # accesses that touch the same block are to the same buffer


class _LdsAccess(NamedTuple):
    """One access of the loop to LDS."""

    spot: Spot
    form: str
    banked: bool  # a load straight to LDS writes whole rows of banks, whatever the layout
    addresses: Addresses
    size: int

    def lost_cycles(self, lds: Lds, move: _Move = np.asarray) -> int:
        """To conflicts, once its addresses are moved."""
        moved = np.where(self.addresses >= 0, move(self.addresses), -1).astype(np.int32)
        cycles, clean = bank_cycles(lds, self.form, moved, self.size)
        return cycles - clean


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
    layout = partial(_layouts, buffers=_buffers(hot) if groups else [], lds=hot.timeline.machine.lds)
    for (opcode, degree), spots in groups.items():
        hint = f"Each {opcode} there holds the banks up to {degree:.3g} times as long as a clean access. "
        yield [Proposal(Topic.BANK_CONFLICT, "remove", tuple(spots), new_layout=True, hint=hint + layout(tuple(spots)))]
    if len(groups) > 1:
        yield [Proposal(Topic.BANK_CONFLICT, "remove", everywhere, new_layout=True, hint=layout(everywhere))]


def _scenario_proposals(subject: ScenarioSubject, spots: tuple[Spot, ...]) -> Iterator[Proposal]:
    """A scenario's layout follows from its swizzle and from the width of its accesses."""
    swizzle = () if subject.settings.swizzle else (subject.setting("swizzle", "true"),)
    width = subject.setting("lds_width", "8" if subject.settings.lds_width == 16 else "16")
    yield from (
        Proposal(Topic.BANK_CONFLICT, "remove", spots, edits) for edits in (swizzle, (*swizzle, width)) if edits
    )


def _buffers(hot: HotLoop) -> list[list[_LdsAccess]]:
    """The loop's accesses in groups that must share a layout, since they share bytes or an instruction."""
    workload, looping = hot.timeline.workload, set(hot.indexes)
    pairs = {
        pair
        for wave in workload.groups[0]
        for segment in wave.segments
        for pair in zip(segment.steps.tolist(), segment.accesses.tolist(), strict=True)
        if pair[1] != NO_ACCESS and pair[0] in looping
    }
    by_spot = defaultdict(list)
    for index, number in sorted(pairs):
        access, instruction, spot = workload.accesses[number], hot.code[index], hot.origins[index]
        if spot and access.lds is not None and access.lds.max() >= 0:
            banked = instruction.kind in BANKED_KINDS
            by_spot[spot].append(_LdsAccess(spot, instruction.form, banked, access.lds, access.size))
    buffers: list[tuple[set[int], list[_LdsAccess]]] = []
    for accesses in by_spot.values():
        blocks = set((_touched(accesses) // _BLOCK_BYTES).tolist())
        joined = [each for each in buffers if not blocks.isdisjoint(each[0])]
        buffers = [each for each in buffers if blocks.isdisjoint(each[0])]
        buffers.append((blocks.union(*(own for own, _ in joined)), [a for _, own in joined for a in own] + accesses))
    return [accesses for _, accesses in buffers]


def _touched(accesses: Sequence[_LdsAccess]) -> Addresses:
    return np.concatenate([each.addresses[each.addresses >= 0] for each in accesses])


def _layouts(spots: Sequence[Spot], buffers: Sequence[Sequence[_LdsAccess]], lds: Lds) -> str:
    """Sentences on the layouts that free these spots of conflicts: one for all their buffers, or else one for each."""
    own = [buffer for buffer in buffers if any(each.spot in spots for each in buffer)]
    together = [each for buffer in own for each in buffer]
    cure = _cure(spots, together, lds)
    if cure.found or len(own) == 1:
        return _sentence(cure, together)
    alike: dict[_Cure, list[_LdsAccess]] = defaultdict(list)
    for buffer in own:
        alike[_cure(spots, buffer, lds)] += buffer
    return " ".join(_sentence(*each) for each in alike.items())


class _Cure(NamedTuple):
    swizzle: str
    padding: str
    certain: bool  # that where no swizzle was found, there is none

    @property
    def found(self) -> bool:
        return bool(self.swizzle or self.padding)


def _sentence(cure: _Cure, accesses: Sequence[_LdsAccess]) -> str:
    where = f"the LDS bytes of {name_lines(each.spot.line for each in accesses)}"
    if not cure.found:
        none = "removes" if cure.certain else "was found that removes"
        return f"No XOR swizzle or padding of {where} {none} these conflicts, so the gain is an upper bound."
    text = f"In all accesses to {where}, {'; or '.join(filter(None, (cure.swizzle, cure.padding)))}."
    if cure.swizzle and not all(each.banked for each in accesses):
        text += " A load straight to LDS cannot scatter, so swizzle its global addresses instead."
    return text


def _cure(spots: Sequence[Spot], accesses: Sequence[_LdsAccess], lds: Lds) -> _Cure:
    """A swizzle and a padding under which `spots` have no conflict, and no other access has more than it has now."""
    piece = 1 << (max(lds.bank_bytes, *(each.size for each in accesses)) - 1).bit_length()
    banked = [each for each in accesses if each.banked]
    allowed = [0 if each.spot in spots else each.lost_cycles(lds) for each in banked]

    def cures(move: _Move) -> bool:
        return all(each.lost_cycles(lds, move) <= most for each, most in zip(banked, allowed, strict=True))

    swizzle, certain = "", True
    whole = all((_touched([each]) % piece + each.size <= piece).all() for each in accesses)  # none spans two pieces
    required = [each for each, most in zip(banked, allowed, strict=True) if not most]
    for clean in [banked, required][: whole * (1 + (len(required) < len(banked)))]:
        try:
            found = find_swizzle(lane_pairs(lds, ((each.form, each.addresses) for each in clean), piece), piece)
        except SearchTooLongError:
            found, certain = None, False
        if found and cures(partial(swizzled, swizzle=found)):
            swizzle = f"turn each address a into {swizzle_text(found)}"
            break
        certain &= not found
    direct = max((each.addresses.size * each.size for each in accesses if not each.banked), default=0)
    return _Cure(swizzle, next((text for text, move in _paddings(piece, direct) if cures(move)), ""), certain)


def _paddings(piece: int, unbroken: int) -> Iterator[tuple[str, _Move]]:
    """The least wasteful first. No padding can lie within the `unbroken` bytes that one load straight to LDS writes."""
    rows = [row for row in _ROW_BYTES if row >= unbroken]
    for row, pad in sorted(product(rows, (piece, 2 * piece, 4 * piece)), key=lambda each: each[1] / each[0]):

        def move(address: Addresses, row: int = row, pad: int = pad) -> Addresses:
            return address + address // row * pad

        if 2 * pad <= row:
            yield f"leave {pad} bytes unused after every {row:,}, if the LDS has room", move
