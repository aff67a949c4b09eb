"""Running every point of a sweep that an earlier run has not finished."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from cusim.errors import InputError
from cusim.optimize.cluster import cluster_workers
from cusim.optimize.sweep.grid import Axes, axes_of, points_of
from cusim.optimize.sweep.journal import Journal
from cusim.optimize.sweep.points import INPUT, Points, evaluate
from cusim.optimize.sweep.rows import COLUMNS, Row
from cusim.optimize.workers import job_count, local_workers
from cusim.predict.options import InputPath, Options


def run_sweep(
    sources: Sequence[InputPath],
    vary: Mapping[str, object],
    options: Options,
    jobs: int | None,
    scheduler: str | None,
    resume: str | Path | None,
    progress: Callable[[int, int], None],
) -> tuple[Axes, list[Row], int, str]:
    """The axes, a row for each point, how many of those `resume` held already, and a title."""
    workers = job_count(jobs)
    if scheduler is not None and jobs is not None:
        raise InputError("--jobs is for this computer's cores. With --scheduler, the cluster's workers set the pace.")
    axes = sweep_axes(sources, vary)
    grid, maker = points_of(axes), Points({str(each): each for each in sources}, axes, options)
    points = [maker.at(values) for values in grid]
    names = [point.digest for point in points]

    journal = Journal(None if resume is None else Path(resume))
    kept = {name for name, row in journal.rows.items() if tuple(row) == COLUMNS}
    left = [number for number, name in enumerate(names) if name not in kept]
    reused = len(grid) - len(left)
    progress(reused, len(grid))
    with local_workers(min(workers, len(left))) if scheduler is None else cluster_workers(scheduler) as running:
        for done, (number, row) in enumerate(running.finish(evaluate, (points[each] for each in left)), 1):
            journal.add(names[left[number]], row)
            progress(reused + done, len(grid))
    rows = [{**values, **journal.rows[name]} for values, name in zip(grid, names, strict=True)]

    gpus = {point.read.machine.name for point in points}
    title = ("Sweep" if INPUT in axes else str(sources[0])) + (f" on {gpus.pop()}" if len(gpus) == 1 else "")
    return (axes, rows, reused, f"{title}, simulated" + ("" if "memory" in axes else f" with memory {options.memory}"))


def sweep_axes(sources: Sequence[InputPath], vary: Mapping[str, object]) -> Axes:
    """The axes of a sweep. Several sources are one more, which changes slowest."""
    if not sources:
        raise InputError("there is nothing to sweep. Give a scenario or a kernel, as in `cusim sweep pingpong`")
    if not vary:
        raise InputError("there is nothing to vary. Give a key and its values, as in --vary stages=1,2,3")
    if INPUT in vary:
        raise InputError(f"--vary {INPUT}: name the inputs themselves, as in `cusim sweep pingpong lockstep`")
    names = list(dict.fromkeys(map(str, sources)))
    return axes_of({INPUT: names, **vary} if len(names) > 1 else vary)
