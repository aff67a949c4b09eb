"""Bytes at addresses: global memory, LDS and scratch."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cusim.emulator.semantics.registers import Lanes

Bytes = NDArray[np.uint8]


class FaultError(Exception):
    """An access that the hardware would refuse, or that would touch what is not the kernel's."""


class Region:
    """One allocation."""

    def __init__(self, name: str, base: int, data: Bytes) -> None:
        self.name, self.base, self.end, self.data = name, base, base + len(data), data
        self._windows: dict[int, NDArray[Any]] = {}

    def windows(self, size: int) -> NDArray[Any]:
        """A view whose element i is the `size` bytes from byte i on."""
        if size not in self._windows:
            self._windows[size] = np.ndarray(len(self.data) - size + 1, f"V{size}", self.data, strides=(1,))
        return self._windows[size]


class AddressSpace:
    """An address space. Accesses have any shape of addresses, and `reached` says which of them take place."""

    def __init__(self, regions: Mapping[str, tuple[int, Bytes]]) -> None:
        self._regions = sorted((Region(name, *place) for name, place in regions.items()), key=lambda r: r.base)
        self._bases = [region.base for region in self._regions]

    def read(self, addresses: Lanes, size: int, reached: Lanes | None = None) -> Bytes:
        """A row of bytes for each lane, with zeros for what is not reached."""
        values = np.zeros(addresses.shape, f"V{size}")
        for region, chosen in self._parts(addresses, size, reached):
            values[chosen] = region.windows(size)[addresses[chosen] - region.base]
        return values.view(np.uint8).reshape(len(addresses), -1)

    def write(self, addresses: Lanes, size: int, reached: Lanes | None, rows: Bytes) -> None:
        values = np.ascontiguousarray(rows).view(f"V{size}").reshape(addresses.shape)
        for region, chosen in self._parts(addresses, size, reached):
            if not region.data.flags.writeable:
                raise FaultError(f"writes to {region.name}, which is read-only")
            region.windows(size)[addresses[chosen] - region.base] = values[chosen]

    def update(self, addresses: Lanes, size: int, reached: Lanes | None, change: Callable[[Bytes], Bytes]) -> Bytes:
        """An atomic, with one address for each lane. Lanes that share one take turns. Returns what each lane found."""
        waiting = np.arange(len(addresses)) if reached is None else np.flatnonzero(reached)
        found = np.zeros((len(addresses), size), np.uint8)
        while len(waiting):
            first = np.unique(addresses[waiting], return_index=True)[1]
            turn = np.zeros(addresses.shape, np.bool_)
            turn[waiting[first]] = True
            old = self.read(addresses, size, turn)
            self.write(addresses, size, turn, change(old))
            found |= old
            waiting = np.delete(waiting, first)
        return found

    def _parts(self, addresses: Lanes, size: int, reached: Lanes | None) -> Iterator[tuple[Region, Any]]:
        """Each region that is touched, with an index that picks its addresses."""
        chosen: Any = ... if reached is None else reached
        while (wanted := addresses[chosen]).size:
            lowest = int(wanted.min())
            region = self._regions[max(bisect_right(self._bases, lowest) - 1, 0)]
            if not region.base <= lowest <= region.end - size:
                raise FaultError(self._outside(lowest, size, int(np.argwhere(addresses == lowest)[0, 0])))
            if wanted.max() <= region.end - size:
                yield region, chosen
                return
            remaining, inside = True if chosen is ... else chosen, addresses <= region.end - size
            yield region, remaining & inside
            chosen = remaining & ~inside

    def _outside(self, address: int, size: int, lane: int) -> str:
        nearest = min(self._regions, key=lambda region: abs(address - region.base))
        offset = address - nearest.base
        if abs(offset) >> 31:
            return f"is out of bounds in lane {lane}: address {address:#x} is in no buffer"
        span = f"bytes {offset:,} to {offset + size - 1:,}"
        return f"is out of bounds in lane {lane}: {span} of {nearest.name}, which has {len(nearest.data):,}"
