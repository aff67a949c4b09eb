"""The orders of a grid that are worth a simulation, by the bytes that each brings past L2 and from HBM."""

from itertools import product
from math import isqrt

import numpy as np
from numpy.typing import NDArray

from cusim.memory.dispatch import places_on_a_die
from cusim.memory.levels import level_rates
from cusim.optimize.tune.design import Frame, Gemm
from cusim.schedule.plan.grid import GridOrder
from cusim.schedule.problems.gemm import DEFAULT_ORDER, gemm_grid

_BANDS = (8, 4, 16, 2, 1, 32)  # of equal orders the first is taken, so the default leads
_NEAR = 1.1  # an order with so many times the least traffic may yet be the fastest
_COUNTED = 8192  # the first so many workgroups stand for a larger grid

Numbers = NDArray[np.int64]


def promising_orders(gemm: Gemm, frame: Frame, resident: int) -> list[GridOrder]:
    """The best first, and no two with the same traffic. The default stays among them."""
    chip, fixed = gemm.machine.chip, gemm.fixed
    places = places_on_a_die(chip, resident)
    bands = (fixed.band,) if fixed.band else (*_BANDS, isqrt(places * frame.tile.n // frame.tile.m) or 1)
    chunks = (None, places, 2 * places, 1) if fixed.chunk is None else (fixed.chunk or None,)
    orders: dict[float, GridOrder] = {}
    for chunk, band in product(chunks, bands):
        order = GridOrder(band, chunk)
        orders.setdefault(_seconds(gemm, frame, order, places), order)
    return [
        orders[seconds]
        for seconds in sorted(orders)
        if seconds <= _NEAR * min(orders) or orders[seconds] == DEFAULT_ORDER
    ]


def _seconds(gemm: Gemm, frame: Frame, order: GridOrder, places: int) -> float:
    """A die's L2 fetches a strip of A or B once in each round. The last-level cache holds those of a few rounds."""
    chip, tile, size = gemm.machine.chip, frame.tile, gemm.size
    grid = gemm_grid(size, tile, frame.split_k, chip.dies, *order)
    workgroups = np.arange(min(grid.constants["WORKGROUPS"], _COUNTED))
    names, rounds = grid.values(workgroups), workgroups // (places * chip.dies)

    def fetched(sharing: Numbers) -> int:
        """If workgroups with the same number share what they fetch."""
        sharing = (sharing * frame.split_k + names.get("split", 0)) << 32
        strips = (len(np.unique(sharing + names[name])) for name in ("tile_row", "tile_column"))
        rows = sum(count * side for count, side in zip(strips, tile[:2], strict=True))
        return gemm.bytes(rows * size.k // frame.split_k)

    rates, in_a_round = level_rates(gemm.machine, chip.peak_mhz), fetched(rounds) / (rounds[-1] + 1)
    stays = gemm.options.memory != "cold" and gemm.bytes((size.m + size.n) * size.k) <= chip.llc_size
    from_hbm = 0 if stays else fetched(rounds // max(int(chip.llc_size / in_a_round), 1))
    return fetched(rounds * chip.dies + workgroups % chip.dies) / rates["llc"] + from_hbm / rates["hbm"]
