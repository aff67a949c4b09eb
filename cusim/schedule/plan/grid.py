"""Which tile each workgroup takes, as named formulas that NumPy evaluates and the kernel states in C++."""

from typing import Any, NamedTuple

from cusim.schedule.plan.index import WORKGROUP, Index, formula, if_below, least


class GridOrder(NamedTuple):
    """As a scenario's `[grid]` has it."""

    band: int
    chunk: int | None  # None for one run of tiles on each die

    def table(self) -> dict[str, int | str]:
        return {"band": self.band, "chunk": self.chunk or "even"}


class GridFormulas:
    """Definitions in order. A name in capitals is a constant of the kernel; the others depend on the workgroup.

    `sizes` are the constants that a user may edit in the kernel's source.
    """

    def __init__(self, **sizes: int) -> None:
        self.sizes = sizes
        self.formulas: dict[str, Index] = {}
        self.constants: dict[str, int] = dict(sizes)

    def let(self, name: str, value: Index | int) -> Index:
        """Define a name, and return it for use in later formulas."""
        self.formulas[name] = formula(value)
        if name.isupper():
            self.constants[name] = int(formula(value).value(self.constants))
        return Index(name)

    def values(self, workgroup: Any) -> dict[str, Any]:
        """Every name's value for one workgroup, or for an array of them."""
        names = {**self.constants, "workgroup": workgroup}
        for name, definition in self.formulas.items():
            if name not in names:
                names[name] = definition.value(names)
        return names

    def deal(self, count: Index, dies: int, chunk: int | None) -> Index:
        """A workgroup's place in the order of work. Workgroup n runs on die n % `dies`, and each die has its own L2.

        Each die takes `chunk` successive places in its turn. What is less than a round is shared evenly,
        as all is if there is no chunk.
        """
        if dies == 1 or chunk == 1:
            return WORKGROUP
        die, first, dealt = self.let("die", WORKGROUP % self.let("DIES", dies)), formula(0), count
        if chunk and chunk * dies < 1 << 31:
            whole = self.let("ROUND", Index("DIES") * self.let("CHUNK", chunk))
            first = self.let("round_start", WORKGROUP // whole * whole)
            dealt = self.let("round_size", least(whole, count - first))
        start = first + die * (dealt // Index("DIES")) + least(die, dealt % Index("DIES"))
        return self.let("place", start + (WORKGROUP - first) // Index("DIES"))

    def in_bands(self, place: Index, rows: Index, columns: Index, band: int) -> tuple[Index, Index]:
        """The row and column of a tile, where places go down bands of rows so that neighbours share both operands."""
        height = self.let("BAND", min(band, (1 << 31) // columns.value(self.constants)))
        last_height = self.let("LAST_BAND", (rows - 1) % height + 1)
        top = self.let("top", place // (height * columns) * height)
        within = self.let("within", place % (height * columns))
        # Both divisors are constants, which is cheaper than one division by the band's own height.
        row = top + if_below(top, rows - last_height, within % height, within % last_height)
        column = if_below(top, rows - last_height, within // height, within // last_height)
        return self.let("tile_row", row), self.let("tile_column", column)

    def tile_start(self, name: str, number: Index, size: Index, tile: Index) -> Index:
        """The first row of a tile. The last tile moves back to end at the edge, so that no access needs a mask.

        It then writes again, with the same values, some of what its neighbour wrote.
        """
        return self.let(name, least(number * tile, if_below(size, tile, 0, size - tile)))


def tiles_along(size: Index, tile: Index) -> Index:
    return (size - 1) // tile + 1
