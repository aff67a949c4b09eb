"""The LDS bytes of each access."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from cusim.check.findings import Span
from cusim.workload import FLAG_BYTES, Access


class LdsBytes:
    """Bounds for all accesses, and exact bytes on demand. The last entry, for NO_ACCESS, is unknown."""

    def __init__(self, accesses: Sequence[Access], lds_size: int) -> None:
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

    def overlap(self, first: int, second: int) -> bool:
        """Whether two accesses share a byte."""
        if (first, second) not in self._shared:
            self._shared[first, second] = bool(self._common(first, second))
        return self._shared[first, second]

    def shared_span(self, pairs: Iterable[tuple[int, int]]) -> Span:
        """All the bytes that the two of any pair share."""
        mask = 0
        for first, second in set(pairs):
            mask |= self._common(first, second) << int(max(self.start[first], self.start[second]))
        return Span((mask & -mask).bit_length() - 1, mask.bit_length(), mask.bit_count())

    def _common(self, first: int, second: int) -> int:
        shift = int(self.start[second] - self.start[first])
        return self._mask(first) >> max(shift, 0) & self._mask(second) >> max(-shift, 0)

    def _mask(self, index: int) -> int:
        """A bit for each byte from the access's start on."""
        if index not in self._masks:
            lanes, size = self._lanes[index]
            offsets = lanes[(lanes >= 0) & (lanes < self._size)] - self.start[index]
            touched = np.zeros(self.stop[index] - self.start[index], np.bool_)
            touched[offsets[:, None] + np.arange(size)] = True
            self._masks[index] = int.from_bytes(np.packbits(touched, bitorder="little").tobytes(), "little")
        return self._masks[index]
