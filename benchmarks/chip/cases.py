"""Published measurements of whole kernels, each with the scenario that stands for it."""

import csv
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cusim
from cusim.memory.traffic import total_traffic
from cusim.predict.grid import Grid
from cusim.predict.inputs import load_launch
from cusim.predict.options import Options


@dataclass(frozen=True)
class Case:
    """`use` is "fit" if parameters are fitted to it, "order" for a grid order, or else "target" or "other"."""

    id: str
    use: str
    gpu: str
    dtype: str
    scenario: str
    settings: str
    tflops: float
    clock_mhz: float | None
    l2_hit: float | None
    llc_hit: float | None

    def predict(self, values: Mapping[str, float] = {}) -> dict[str, Any]:
        """The `chip` of `cusim run`, with nothing given but the scenario and machine `values`."""
        settings = dict(setting.split("=") for setting in self.settings.split())
        return cusim.compare(self.scenario, gpu=self.gpu, settings={**settings, **values})[0].to_dict()["chip"]


def published() -> list[Case]:
    def optional(text: str, per: int = 1) -> float | None:
        return float(text) / per if text else None

    with Path(__file__).with_name("published.csv").open(newline="") as file:
        return [
            Case(
                *(row[key] for key in ("id", "use", "gpu", "dtype", "scenario", "settings")),
                float(row["tflops"]),
                optional(row["clock_mhz"]),
                optional(row["l2_hit_percent"], 100),
                optional(row["llc_hit_percent"], 100),
            )
            for row in csv.DictReader(file)
        ]


def cache_hits() -> list[tuple[dict[str, str], float]]:
    """Each row of cache-hits.csv, with the L2 hit rate that a ping-pong of its tile, size and order is predicted."""
    with Path(__file__).with_name("cache-hits.csv").open(newline="") as file:
        return [(row, _l2_hit(row)) for row in csv.DictReader(file)]


def _l2_hit(row: dict[str, str]) -> float:
    settings = {"size": row["size"], "tile": row["tile"], "grid.band": row["band"], "grid.chunk": row["chunk"]}
    options = Options(gpu=row["gpu"], settings=settings, memory="cold")  # reading the counters flushes L2
    grid = Grid(*load_launch("pingpong", options), options)
    buffers = grid.traffic.by_buffer(grid.priced(0), 0)
    return 100 * total_traffic([each for each in buffers if row["counts"] == "all" or not each.written_bytes]).l2_hit
