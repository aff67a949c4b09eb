"""`cusim sweep`."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Option

from cusim.cli import options, output
from cusim.errors import InputError
from cusim.files import require_writable
from cusim.report.progress import showing

_Vary = Annotated[
    list[str] | None,
    Option(
        "--vary",
        metavar="KEY=VALUES",
        help="A key of --set, or gpu, memory or seed, over A,B,C or START:STOP:STEP or START:STOP:xFACTOR. Repeatable.",
    ),
]
_Out = Annotated[list[Path] | None, Option("--out", metavar="FILE", help="Write the table: .csv or .json. Repeatable.")]
_Plot = Annotated[Path | None, Option("--plot", metavar="FILE", help="Draw it: .png, .svg or .pdf.")]
_Metric = Annotated[
    str | None, Option("--metric", metavar="COLUMN", help="What --plot shows. Default: tflops, where it is known.")
]
_Kind = Annotated[
    str | None, Option("--kind", metavar="lines|heatmap", help="The kind of --plot. Default: lines, if they are few.")
]
_Scheduler = Annotated[
    str | None, Option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster with this scheduler.")
]
_Resume = Annotated[
    Path | None,
    Option("--resume", metavar="FILE", help="Keep finished points here for good, and reuse those that it holds."),
]


def command(
    sources: options.Inputs,
    vary: _Vary = None,
    out: _Out = None,
    plot: _Plot = None,
    metric: _Metric = None,
    kind: _Kind = None,
    gpu: options.Gpu = None,
    waves: options.Waves = None,
    memory: options.Memory = "loaded",
    values: options.Set = None,
    kernel: options.Kernel = None,
    arg: options.Arg = None,
    lds: options.Lds = None,
    unknown_cost: options.UnknownCost = None,
    seed: options.Seed = 0,
    no_skip: options.NoSkip = False,
    clock: options.Clock = None,
    l2_hit: options.L2Hit = None,
    llc_hit: options.LlcHit = None,
    jobs: options.Jobs = None,
    scheduler: _Scheduler = None,
    resume: _Resume = None,
    json: options.Json = False,
) -> None:
    """Predict at every point of a grid of scenario and machine parameters.

    A point that does not fit is a row with its reason. After Ctrl-C or a kill, the same command goes on where it
    stopped.

    Examples:
      cusim sweep pingpong lockstep --vary memory=500:4000:500 --plot latency.png
      cusim sweep interleave --vary tile.m=64:256:x2 --vary stages=2:4 --out grid.csv --plot grid.png --kind heatmap
      cusim sweep pingpong --vary lds.latency=40:200:20 --scheduler tcp://127.0.0.1:8786 --json
    """
    from cusim.api.sweep import sweep
    from cusim.optimize.sweep.journal import digest

    varied, settings = options.varied(vary), options.settings(values)
    _check_outputs(sources, varied, out or [], plot, metric, kind)
    if resume:
        require_writable(resume)
    journal = resume or _journal(out, digest(os.getcwd(), sources, varied, settings, gpu, memory, seed))
    finished: list[int] = []
    try:
        with showing() as show:

            def progress(done: int, total: int) -> None:
                if done and not finished:
                    output.note(f"resuming: {done:,} of {total:,} points were finished earlier")
                finished.append(done)
                show(done / total, f"{done:,} of {total:,} points")

            result = sweep(
                *sources,
                vary=varied,
                gpu=gpu,
                waves=waves,
                memory=memory,
                settings=settings,
                kernel=kernel,
                args=options.arguments(arg),
                lds=lds,
                unknown_cost=unknown_cost,
                seed=seed,
                skip=not no_skip,
                clock_mhz=clock,
                l2_hit=options.share(l2_hit),
                llc_hit=options.share(llc_hit),
                jobs=jobs,
                scheduler=scheduler,
                resume=journal,
                progress=progress,
            )
        for path in out or ():
            result.save(path)
            output.note(f"Wrote {path}")
        output.show(result, json)
        if plot:
            result.plot(plot, metric, kind=kind)
            output.note(f"Wrote {plot}")
    except BaseException:
        if journal and any(finished):
            output.note(f"{finished[-1]:,} of the points are kept in {journal}. The same command goes on from there.")
        raise
    if journal and not resume:
        journal.unlink(missing_ok=True)


def _check_outputs(
    sources: list[str], varied: dict[str, str], out: list[Path], plot: Path | None, metric: str | None, kind: str | None
) -> None:
    """Refuse now what would otherwise fail after the last point."""
    from cusim.optimize.sweep.run import sweep_axes
    from cusim.report.plot import PICTURES, check_plot_path
    from cusim.report.sweep import check_metric, check_table_path, plot_kind

    for path in out:
        check_table_path(path)
        require_writable(path)
    if plot:
        check_plot_path(plot, PICTURES)
        require_writable(plot)
        check_metric(metric)
        plot_kind(sweep_axes(sources, varied), kind)
    elif metric or kind:
        raise InputError("--metric and --kind choose what --plot draws. Add --plot FILE.")


def _journal(out: list[Path] | None, name: str) -> Path | None:
    """Where finished points stay until the sweep ends: beside its table, or else in the user's cache."""
    if out:
        return out[0].with_name(f"{out[0].name}.progress")
    with suppress(OSError, RuntimeError):
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cusim"
        folder.mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            return folder / f"sweep-{name}.progress"
    output.note("warning: there is no cache folder to keep finished points in. To be able to resume, give --out.")
    return None
