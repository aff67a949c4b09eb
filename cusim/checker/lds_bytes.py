"""The LDS bytes of each access."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from cusim.checker.findings import Span
from cusim.workload import FLAG_BYTES, Access
from cusim.workload.coverage import Reach


class LdsBytes:
    """Bounds for all accesses, and exact bytes on demand. The last entry, for NO_ACCESS, is unknown."""

    def __init__(self, accesses: Sequence[Access], lds_size: int, ranges: Mapping[int, Reach] | None = None) -> None:
        """An access with one of `ranges` may touch any byte of that. It is unknown if that passes `lds_size`."""
        self._size = lds_size
        self._masks: dict[int, int] = {}
        self._shared: dict[tuple[int, int], bool] = {}
        self.known = np.array([each.lds is not None and each.exact for each in accesses] + [False])
        self.start = np.zeros(len(accesses) + 1, np.int64)
        self.stop = np.zeros(len(accesses) + 1, np.int64)
        shapes = defaultdict(list)
        for index, access in enumerate(accesses):
            if access.lds is not None and access.exact:
                shapes[access.lds.size].append((index, access.lds.ravel(), access.size))
            elif flag := access.signal or access.poll:
                self.known[index] = True
                shapes[1].append((index, np.array([flag.address], np.int32), access.size or FLAG_BYTES))
        self._lanes = {index: (lanes, size) for members in shapes.values() for index, lanes, size in members}
        for members in shapes.values():
            indexes, lanes, sizes = map(np.array, zip(*members, strict=True))
            active = (lanes >= 0) & (lanes < lds_size)  # the hardware drops what is out of range
            self.start[indexes] = lanes.min(axis=1, where=active, initial=lds_size)
            self.stop[indexes] = np.where(active.any(axis=1), lanes.max(axis=1, where=active, initial=0) + sizes, 0)
        self.ranged = set(ranges or ())
        self._anywhere = {index: reach for index, reach in (ranges or {}).items() if reach.stop <= lds_size}
        self.known[list(self.ranged - self._anywhere.keys())] = False
        for index, reach in self._anywhere.items():
            self.start[index], self.stop[index] = reach[:2]

    def overlap(self, first: int, second: int) -> bool:
        """Whether two accesses may share a byte."""
        if (first, second) not in self._shared:
            self._shared[first, second] = bool(self._common(first, second, self._anywhere))
        return self._shared[first, second]

    def surely_overlap(self, first: int, second: int) -> bool:
        """Whether they share a byte with the addresses that they have in one launch."""
        return bool(self._common(first, second))

    def shared_span(self, pairs: Iterable[tuple[int, int]]) -> Span:
        """All the bytes that the two of any pair share."""
        mask = 0
        for first, second in set(pairs):
            mask |= self._common(first, second) << int(max(self.start[first], self.start[second]))
        return Span((mask & -mask).bit_length() - 1, mask.bit_length(), mask.bit_count())

    def _common(self, first: int, second: int, anywhere: Collection[int] = ()) -> int:
        shift = int(self.start[second] - self.start[first])
        masks = [
            (1 << int(self.stop[at] - self.start[at])) - 1 & self._anywhere[at].touched
            if at in anywhere
            else self._mask(at)
            for at in (first, second)
        ]
        return masks[0] >> max(shift, 0) & masks[1] >> max(-shift, 0)

    def _mask(self, index: int) -> int:
        """A bit for each byte from the access's start on."""
        if index not in self._masks:
            lanes, size = self._lanes[index]
            inside = (lanes >= self.start[index]) & (lanes < self._size) & (lanes + size <= self.stop[index])
            offsets = lanes[inside] - self.start[index]
            touched = np.zeros(max(self.stop[index] - self.start[index], 0), np.bool_)
            touched[offsets[:, None] + np.arange(size)] = True
            self._masks[index] = int.from_bytes(np.packbits(touched, bitorder="little").tobytes(), "little")
        return self._masks[index]
