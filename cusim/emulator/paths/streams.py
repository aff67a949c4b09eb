"""The global accesses of one walked workgroup, as streams."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from cusim.emulator.paths.walk import SCRATCH, MemoryUse, Walk
from cusim.isa.instruction import MEMORY_KINDS, Instruction
from cusim.workload import Wave
from cusim.workload.launch import ABSENT, SCRATCH_BUFFER, Stream

_MOST_TRIPS = 4096


def first_address(use: MemoryUse) -> int:
    """That of the lowest active lane."""
    return int(use.addresses[np.argmax(use.addresses != ABSENT)])


def lanes_from(origin: int, uses: Sequence[MemoryUse]) -> NDArray[np.int64]:
    """`Stream.lanes`, from one use for each wave."""
    addresses = np.stack([use.addresses for use in uses])
    return np.where(addresses == ABSENT, ABSENT, addresses - origin)


def _in_range(use: MemoryUse) -> MemoryUse:
    if use.end is None or not (kept := (use.addresses != ABSENT) & (use.addresses < use.end)).any():
        return use  # a placeholder for a size can put every lane out of range
    return use._replace(addresses=np.where(kept, use.addresses, ABSENT))


def by_placeholders(use: MemoryUse) -> str:
    """Keeps apart the addresses that come from different placeholders, which may have the same value."""
    return f"memory {use.placeholders:x}"


def walked_streams(
    walks: Sequence[Walk],
    waves: Sequence[Wave],
    code: Sequence[Instruction],
    name: Callable[[MemoryUse], str] = by_placeholders,
    whole: bool = False,
) -> list[Stream]:
    """An address is taken to go on in later trips as it did between the last two that the walk noted.

    Lanes that are out of range in the first trip are left out, unless the streams are wanted `whole`.
    """
    streams, paths = [], {}
    for index in sorted({index for walk in walks for index in walk.memory_uses if code[index].kind in MEMORY_KINDS}):
        running = {at: uses for at, walk in enumerate(walks) if (uses := walk.memory_uses.get(index))}
        if not running:
            continue
        wave, uses = next(iter(running.items()))
        if wave not in paths:
            paths[wave] = waves[wave].expand().steps
        progress = np.flatnonzero(paths[wave] == index)[:_MOST_TRIPS]
        noted = np.array([first_address(use) for use in uses])
        later = noted[-1] + (noted[-1] - noted[-2:][0]) * np.arange(1, len(progress) - len(noted) + 1)
        first, private = uses[0], uses[0].placeholders == SCRATCH
        lanes = lanes_from(noted[0], [each[0] if whole else _in_range(each[0]) for each in running.values()])
        buffer, width = (SCRATCH_BUFFER, 4) if private else (name(first), code[index].width)
        trips = np.concatenate([noted, later])[: len(progress)]
        streams.append(Stream(index, buffer, width, lanes, trips, progress, np.zeros(1, np.int64)))
    return streams
