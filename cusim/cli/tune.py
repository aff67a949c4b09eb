"""`cusim tune`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cusim.cli import options, output
from cusim.report.progress import showing

_Scenario = Annotated[
    str | None,
    Argument(metavar="[SCENARIO]", help="Take the size, type and GPU from this scenario, and compare with it."),
]
_Size = Annotated[str | None, Option("--size", metavar="N|MxNxK", help="The GEMM's size. Default: 8192.")]
_Dtype = Annotated[
    str | None, Option("--dtype", metavar="TYPE", help="bf16 (the default), f16, fp8, bf8, int8, mxfp8 or mxfp4.")
]
_Out = Annotated[Path, Option("--out", metavar="DIR", help="Where tuned-1.toml and the others go.")]
_Keep = Annotated[int, Option("--keep", metavar="N", help="How many to write. They differ in family, tile or waves.")]
_Family = Annotated[
    list[str] | None,
    Option(
        "--family",
        metavar="NAME",
        help="Only pingpong, interleave, lockstep, producer-consumer or producer-consumer-flags. Repeatable.",
    ),
]
_Tile = Annotated[list[str] | None, Option("--tile", metavar="MxNxK", help="Only this tile. Repeatable.")]
_Waves = Annotated[int | None, Option("--waves", metavar="N", min=1, help="Only workgroups of so many waves.")]
_Effort = Annotated[float, Option("--effort", metavar="FACTOR", help="Scales the length of the search.")]
_NoBuild = Annotated[bool, Option("--no-build", help="Do not compile the best to see that they build.")]


def command(
    source: _Scenario = None,
    size: _Size = None,
    dtype: _Dtype = None,
    gpu: options.Gpu = None,
    out: _Out = Path("tuned"),
    force: options.Force = False,
    keep: _Keep = 3,
    family: _Family = None,
    tile: _Tile = None,
    waves: _Waves = None,
    effort: _Effort = 1.0,
    no_build: _NoBuild = False,
    memory: options.Memory = "loaded",
    values: options.Set = None,
    seed: options.Seed = 0,
    clock: options.Clock = None,
    l2_hit: options.L2Hit = None,
    llc_hit: options.LlcHit = None,
    jobs: options.Jobs = None,
    json: options.Json = False,
) -> None:
    """Search schedules for a GEMM, and write the fastest as race-free scenario files.

    It varies the family, tile, wave grid, MFMA shape, stages, clusters, where fetches go, priorities, the split of K,
    whether B is preshuffled and the order of the grid, and ranks by the predicted time of the whole launch. It needs no
    GPU. Where there is a compiler, it keeps only what builds.

    Examples:
      cusim tune --size 8192 --dtype bf16 --gpu mi355x
      cusim tune --size 4096x4096x1024 --gpu mi300x --family pingpong --effort 0.3 --out best
      cusim tune --size 64x2112x7168 --memory cold --set buffers.B.preshuffled=false
      cusim tune mine.toml
    """
    from cusim.api.tune import tune

    with showing() as show:
        result = tune(
            source,
            size=size,
            dtype=dtype,
            gpu=gpu,
            out=out,
            force=force,
            keep=keep,
            families=[name for each in family or () for name in each.split(",")],
            tiles=[name for each in tile or () for name in each.split(",")],
            waves=waves,
            effort=effort,
            build=not no_build,
            memory=memory,
            settings=options.settings(values),
            seed=seed,
            clock_mhz=clock,
            l2_hit=options.share(l2_hit),
            llc_hit=options.share(llc_hit),
            jobs=jobs,
            progress=lambda share: show(share, f"searching: {share:.0%}"),
        )
    if source is not None and result.baseline is None:
        output.note(f"There is no baseline: {source} does not run this problem on this GPU. `cusim run` says why.")
    if older := sorted(set(out.glob("tuned-[0-9]*.toml")) - set(result.files)):
        output.note(f"warning: not from this search, and left as they were: {', '.join(map(str, older))}")
    output.show(result, json)
