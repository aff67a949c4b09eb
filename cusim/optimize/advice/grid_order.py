"""Other orders in which workgroups could take their tiles, so that those on one die share more in its L2.

A die takes every eighth workgroup, so an order also decides whether all dies have as much to do.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np

from cusim.memory.levels import level_rates
from cusim.memory.traffic import total_traffic
from cusim.optimize.advice.edits import Proposal, Topic
from cusim.optimize.advice.reorder import Tiles, tiles_of
from cusim.optimize.advice.scenario import ScenarioSubject
from cusim.optimize.advice.trials import Trials
from cusim.predict.grid import Grid
from cusim.schedule.plan.grid import GridOrder

_BANDS = (8, 4, 16, 2, 1, 32)  # of orders that miss alike, the first is taken
_CHUNKS = (None, 1, 32, 64)
_ALIKE = 0.02  # of the launch's time. The caches see a sample, so smaller differences may be chance
_LITTLE = 0.05  # of the launch's time. An order must promise this much to be simulated


def order_proposals(trials: Trials) -> Iterator[Proposal]:
    """The band, and then the chunk, that leave the least to come from beyond L2 and load the dies most evenly."""
    launch, dies = trials.grid.launch, trials.machine.chip.dies
    if not (trials.random and trials.chip) or any(len(each.workgroups) < len(launch.work) for each in launch.streams):
        return
    seconds = trials.chip.seconds
    worth_a_try = _cost(trials.grid, seconds) - _LITTLE * seconds
    if worth_a_try <= 0:
        return
    subject, tiles = trials.subject, tiles_of(launch)

    @cache
    def proposal(order: GridOrder) -> Proposal:
        if not isinstance(subject, ScenarioSubject):
            return Proposal(Topic.GRID_ORDER, "reorder", (), order=order, hint=_hint(order, tiles, dies))
        now = subject.settings.grid
        edits = [subject.setting("grid.band", str(order.band))] * (order.band != now.band)
        edits += [subject.setting("grid.chunk", str(order.chunk or '"even"'))] * ((order.chunk or "even") != now.chunk)
        return Proposal(Topic.GRID_ORDER, "reorder", tuple(edit.spot for edit in edits), tuple(edits))

    @cache
    def cost(order: GridOrder) -> float:
        return _cost(trials.grid_with([proposal(order)]), seconds)

    def cheapest(orders: list[GridOrder]) -> GridOrder:
        return next(each for each in orders if cost(each) <= min(map(cost, orders)) + _ALIKE * seconds)

    bands = [band for band in _BANDS if isinstance(subject, ScenarioSubject) or band < 2 * len(tiles.workgroups)]
    band = cheapest([GridOrder(band, None) for band in bands]).band
    best = cheapest([GridOrder(band, chunk) for chunk in _CHUNKS if dies > 1 or not chunk])
    if cost(best) < worth_a_try:
        yield proposal(best)


def _cost(grid: Grid, seconds: float) -> float:
    """The seconds that the levels past L2 need, and those of a launch of `seconds` in which the mean die is idle."""
    chip, total = grid.machine.chip, total_traffic(grid.traffic.by_buffer(grid.priced(grid.shown), grid.shown))
    rates, work = level_rates(grid.machine, chip.peak_mhz), np.bincount(np.arange(grid.count) % chip.dies, grid.lengths)
    moving = total.llc_bytes / rates["llc"] * bool(chip.llc_size) + total.hbm_bytes / rates["hbm"]
    return moving + seconds * float(1 - work.mean() / work.max())


def _hint(order: GridOrder, tiles: Tiles, dies: int) -> str:
    """How to say it in the kernel's source."""
    each, rest = divmod(tiles.workgroups.size, dies)
    sentences = []
    if tiles.shared:
        sentences.append(
            f"Number the tiles down bands of {order.band} rows, as Triton's GROUP_M = {order.band} does. The tiles of "
            f"a row read the same part of {tiles.shared}."
        )
    else:
        sentences.append("Tile n is the work that workgroup n = x + grid_x * (y + grid_y * z) now does.")
    if order.chunk == 1 or dies == 1:
        return " ".join([*sentences, "Let workgroup n take tile n."])
    if order.chunk:
        whole = order.chunk * dies
        tile = f"n // {whole} * {whole} + n % {dies} * {order.chunk} + n % {whole} // {dies}"
        tile += f", and tile n from n = {tiles.workgroups.size // whole * whole} on" * bool(
            tiles.workgroups.size % whole
        )
    else:
        tile = f"n % {dies} * {each}{f' + min(n % {dies}, {rest})' * bool(rest)} + n // {dies}"
    deal = f"Workgroup n runs on die n % {dies}, and each die has its own L2. So let it take tile {tile}."
    return " ".join([*sentences, deal])
