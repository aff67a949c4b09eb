"""The shape of a workgroup, where the file leaves it open: the one that fits the kernel's use of LDS."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cusim.emulator.entry import Size
from cusim.emulator.paths.walk import Walk
from cusim.emulator.semantics.registers import LANES
from cusim.isa.instruction import VGPR, Kind
from cusim.isa.kernel import Kernel

_ROWS = (64, 32, 16, 128, 8, 256)  # work-items along x, the likeliest first
_LAYERS = ((8, 8), (4, 4), (16, 4), (16, 16), (32, 4))
_Z_BIT = 20
_UNPACKING = {"v_and_b32": 0x3FF, "v_bfe_u32": 10, "v_lshrrev_b32": 10}


class ShapeErrors(NamedTuple):
    """Signs that a kernel was not written for a shape, each as a share of the addresses."""

    repeated: float = 0  # that two work-items write with one instruction
    outside: float = 0  # past the LDS that the workgroup has
    unwritten: float = 0  # read, and written by nobody

    @property
    def misses(self) -> bool:
        """These are surer signs than repeated writes, which a test of data may well keep apart."""
        return bool(self.outside or self.unwritten)


def has_rows(kernel: Kernel) -> bool:
    """Whether its block may have a second dimension. Only then does a compiler take the fields of v0 apart."""
    users = (step for step in kernel.code if VGPR in step.reads and step.opcode in _UNPACKING)
    unpacks = any(operand.value == _UNPACKING[step.opcode] for step in users for operand in step.operands)
    return kernel.entry.workitem_dimensions == 2 or (kernel.entry.workitem_dimensions > 2 and unpacks)


def has_layers(kernel: Kernel) -> bool:
    """Whether it takes a z from v0."""
    users = (step for step in kernel.code if VGPR in step.reads and step.opcode in ("v_bfe_u32", "v_lshrrev_b32"))
    return kernel.entry.workitem_dimensions > 2 and any(
        each.value == _Z_BIT for step in users for each in step.operands
    )


def shapes(waves: int, with_rows: bool, with_layers: bool) -> Iterator[Size]:
    """The usual blocks of so many waves."""
    items = waves * LANES
    if with_rows:
        yield from ((row, items // row, 1) for row in _ROWS if row < items and items % row == 0)
    yield items, 1, 1
    if with_layers:
        yield from ((x, y, items // (x * y)) for x, y in _LAYERS if x * y < items and items % (x * y) == 0)


def shape_errors(walks: Sequence[Walk], assumed: int, size: int, most: int) -> ShapeErrors:
    """`size` is 0 if the LDS size is not known. Reads after a write with unknown addresses say nothing."""
    tables = walks[0].tables
    writes: set[int] = set()
    reads: set[int] = set()
    firsts: defaultdict[int, dict[int, int]] = defaultdict(dict)  # by instruction and wave
    for walk in walks:
        writes_known = True
        for leg in (tables.legs[number] for number in dict.fromkeys(walk.legs)):
            for offset, use in leg.uses:
                index, (addresses, _, placeholders) = leg.steps[offset], tables.lds_uses[use]
                kind, known = tables.code[index].kind, addresses is not None and not placeholders & ~assumed
                if kind in (Kind.LDS_WRITE, Kind.LOAD_LDS):
                    writes_known &= known
                    if known:
                        writes.add(use)
                        firsts[index].setdefault(walk.wave, use)
                elif kind is Kind.LDS_READ and known and writes_known:
                    reads.add(use)

    def starts(uses: Sequence[int]) -> NDArray[np.int32]:
        every = np.concatenate([np.ravel(each) for use in uses if (each := tables.lds_uses[use][0]) is not None])
        return every[every >= 0]

    if not writes or not reads:
        return ShapeErrors()
    written = np.zeros(most + 1, np.bool_)
    for width in {tables.lds_uses[use].size for use in writes}:
        of_width = np.unique(starts([use for use in writes if tables.lds_uses[use].size == width]))
        written[np.minimum(of_width[:, None] + np.arange(width), most)] = True
    together = [starts(list(by_wave.values())) for by_wave in firsts.values()]
    read, every = np.unique(starts(list(reads))), np.unique(starts([*writes, *reads]))
    return ShapeErrors(
        sum(len(each) - len(np.unique(each)) for each in together) / max(sum(map(len, together)), 1),
        np.count_nonzero(every >= (size or most)) / max(len(every), 1),
        np.count_nonzero(~written[np.minimum(read, most)]) / max(len(read), 1),
    )
