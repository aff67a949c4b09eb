"""Predicting over a grid of parameters."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cusim.api.display import Displayed
from cusim.errors import InputError
from cusim.optimize.sweep.grid import Axes
from cusim.optimize.sweep.rows import Row
from cusim.optimize.sweep.run import run_sweep
from cusim.predict.options import Arguments, InputPath, Options, Settings
from cusim.report.plot import PICTURES, check_plot_path
from cusim.report.sweep import plot_kind, sweep_blocks, write_table
from cusim.report.tables import Block

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Sweep(Displayed):
    """A row for each point of a grid: its values, then its figures. `pandas.DataFrame(sweep.rows)` takes them."""

    axes: Axes
    rows: list[Row]
    reused: int  # points that an earlier run had finished
    _title: str

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    def blocks(self) -> Sequence[Block]:
        return sweep_blocks(self._title, self.axes, self.rows)

    def to_dict(self) -> list[dict[str, Any]]:
        return [dict(row) for row in self.rows]

    def save(self, path: str | Path) -> None:
        """Write the table as CSV or JSON, as the suffix says."""
        write_table(self.rows, Path(path))

    def figure(self, metric: str | None = None, *, kind: str | None = None) -> "Figure":
        """A column against the first key that varies, as "lines" or a "heatmap". By default, TFLOPS if it is known."""
        from cusim.report.sweep_plot import sweep_figure

        return sweep_figure(self._title, self.axes, self.rows, metric, kind)

    def plot(self, path: str | Path, metric: str | None = None, *, kind: str | None = None) -> None:
        """Write `figure` as PNG, SVG or PDF."""
        from cusim.report.drawing import save_figure

        check_plot_path(Path(path), PICTURES)
        save_figure(self.figure(metric, kind=kind), Path(path))

    def _picture(self) -> "Figure | None":
        try:
            plot_kind(self.axes, None)
        except InputError:
            return None
        return self.figure()

    def __repr__(self) -> str:
        return f"<Sweep of {len(self)} points over {', '.join(self.axes)}>"


def sweep(
    *sources: InputPath,
    vary: Mapping[str, object],
    gpu: InputPath | None = None,
    waves: int | None = None,
    memory: str | int = "loaded",
    settings: Settings | None = None,
    kernel: str | None = None,
    args: Arguments | None = None,
    lds: int | None = None,
    unknown_cost: int | None = None,
    seed: int = 0,
    skip: bool = True,
    clock_mhz: float | None = None,
    l2_hit: float | None = None,
    llc_hit: float | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    resume: str | Path | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Sweep:
    """`run` each source at every combination of the values in `vary`.

    Its keys are those of `settings`, or "gpu", "memory" or "seed". Its values are lists, or text such as "64:256:64".
    The points run in `jobs` processes, by default one for each core, or on the Dask cluster at `scheduler`. Finished
    points are kept in the file `resume`, and one found there is not run again unless something that it depends on has
    changed. `progress` hears how many points are done, and how many there are.
    """
    options = Options(
        gpu=gpu,
        waves=waves,
        settings=settings,
        kernel=kernel,
        args=args,
        lds=lds,
        unknown_cost=unknown_cost,
        memory=memory,
        seed=seed,
        skip=skip,
        clock_mhz=clock_mhz,
        l2_hit=l2_hit,
        llc_hit=llc_hit,
    )
    return Sweep(*run_sweep(sources, vary, options, jobs, scheduler, resume, progress))
