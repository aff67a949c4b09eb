"""A GEMM's own steps as operations, and whether they cover its product."""

from collections import Counter
from collections.abc import Iterator
from itertools import product

from cusim.schedule.parse.formats import FORMATS
from cusim.schedule.parse.scenario import Variant
from cusim.schedule.parse.steps import Action, Name
from cusim.schedule.plan import layout
from cusim.schedule.plan.expand import Context, Expander
from cusim.schedule.plan.index import LANE, ZERO
from cusim.schedule.plan.operations import Load, Operation, Origin, Read, Registers, TensorAddress, Tile
from cusim.schedule.plan.product import ProductFault
from cusim.schedule.plan.roles import Role
from cusim.schedule.plan.tensors import Buffer, TileRoute


class GemmExpander(Expander):
    def compute(self, action: Action, t: int) -> Iterator[Operation]:
        return self._store(action) if action.verb == "store" else self._multiply(action, t)

    def to_registers(self, action: Action, name: Name, t: int) -> Iterator[Operation]:
        scales = self.buffers[name.buffer]
        if scales.route is not TileRoute.SCALES:
            yield from super().to_registers(action, name, t)
            return
        tile, piece = Tile(name.buffer, name.part or 0, name.ahead), self.lanes * scales.width
        words = self._scale_words(scales, tile.part, t + tile.ahead)
        own = self.place[name.buffer[1:]] * (len(words) * piece) + LANE * scales.width
        for number, word in enumerate(words):
            k_slice, offset = number * scales.k_slices // len(words), tile.part * scales.part_bytes + number * piece
            if name.k_slice not in (None, k_slice):
                continue
            if scales.stages:
                yield Read(
                    action.origin, tile, k_slice, own, self.stage(scales, t + tile.ahead) + offset, word, scales.width
                )
            else:
                yield Load(action.origin, tile, TensorAddress(ZERO, 0, own, offset), scales.width, word, k_slice)

    def _depth(self, data: Buffer) -> int:
        """The MFMAs along the k of a tile."""
        return data.row_bytes // FORMATS[self.geometry.dtype].bytes(self.geometry.mfma.k)

    def _scale_words(self, scales: Buffer, part: int, step: int) -> list[Registers]:
        data = self.buffers[scales.name[1:]]
        count = data.blocks * self._depth(data) // scales.width
        return self.vectors(f"{scales.name.lower()}{part}", count, 1, "fragment", step)

    def _scale(self, data: Buffer, part: int, block: int, k: int, t: int) -> tuple[Registers, int]:
        """An operand's scales. They go slice by slice, and within a slice block by block."""
        scales, deep = self.buffers[f"S{data.name}"], self._depth(data) // data.k_slices
        word, byte = divmod((k // deep * data.blocks + block) * deep + k % deep, scales.width)
        return self._scale_words(scales, part, t)[word], byte

    def _sums(self, a_part: int, b_part: int) -> list[Registers]:
        (a, b, *_), mfma = self.geometry.buffers, self.geometry.mfma
        return self.vectors(f"c{a_part}{b_part}", a.blocks * b.blocks, mfma.m * mfma.n // self.lanes, "accumulator")

    def _multiply(self, action: Action, t: int) -> Iterator[Operation]:
        a, b, *scaled = self.geometry.buffers
        for a_part, b_part, k_slice in _products(self.context.variant, action):
            left, right, sums = self.fragment(a, a_part, t), self.fragment(b, b_part, t), self._sums(a_part, b_part)
            for i, j, k in self.order(len(left), len(right), len(left[0]), a.k_slices, k_slice):
                mfma = self.multiplied(action, left[i][k], right[j][k], sums[i * len(right) + j])
                if scaled:
                    mfma.scales = self._scale(b, b_part, j, k, t), self._scale(a, a_part, i, k, t)
                yield mfma

    def _store(self, action: Action) -> Iterator[Operation]:
        (a, b, *_), mfma = self.geometry.buffers, self.geometry.mfma
        corners = layout.corners(mfma, self.lanes)
        row, column = self.first_row(a) + corners[0].row, self.first_row(b) + corners[0].column
        for a_part, b_part in product(range(a.parts), range(b.parts)):
            for sums, corner in product(self._sums(a_part, b_part), corners):
                top = a_part * a.rows // a.parts + sums.element // b.blocks * mfma.m + corner.row_offset
                left = b_part * b.rows // b.parts + sums.element % b.blocks * mfma.n + corner.column_offset
                yield from self.stores(
                    action, sums._replace(first=corner.first, width=corner.width), row, top, column, left
                )


def _products(variant: Variant, action: Action) -> list[tuple[int, int, int | None]]:
    """(part of A, part of B, slice of k or None for all) for each product that a `multiply` names."""
    left, right = ([name for name in action.names if name.buffer == buffer] for buffer in "AB")
    if not left or not right:
        raise variant.step_error("it needs a tile of A and a tile of B, as in `multiply A0 B0`.", action.origin)
    found = []
    for a, b in product(left, right):
        if None not in (a.k_slice, b.k_slice) and a.k_slice != b.k_slice:
            message = f"slice k{a.k_slice} of A does not meet slice k{b.k_slice} of B. Name one slice in each step."
            raise variant.step_error(message, action.origin)
        found.append((a.part or 0, b.part or 0, b.k_slice if a.k_slice is None else a.k_slice))
    return found


def coverage_faults(context: Context, role: Role) -> Iterator[ProductFault]:
    """Each part of A must meet each part of B once in every slice of k."""
    variant, (a, b, *_) = context.variant, context.geometry.buffers
    counts: Counter[tuple[int, int, int]] = Counter()

    def spell(a_part: int, b_part: int, k_slice: int) -> str:
        suffix = f".k{k_slice}" if a.k_slices > 1 else ""
        return f"A{a_part}{suffix} B{b_part}{suffix}"

    for action in role.actions("multiply"):
        for a_part, b_part, named in _products(variant, action):
            for k_slice in range(a.k_slices) if named is None else (named,):
                counts[a_part, b_part, k_slice] += 1
                if counts[a_part, b_part, k_slice] > 1:
                    message = f"{spell(a_part, b_part, k_slice)} is multiplied twice in one K step. Remove one."
                    yield ProductFault(message, action.origin)
    for key in product(range(a.parts), range(b.parts), range(a.k_slices)):
        if key not in counts:
            message = f"role '{role.name}' never multiplies {spell(*key)}. Add `multiply {spell(*key)}`."
            yield ProductFault(message, Origin("loop", variant.line("roles", role.name, "loop")))
