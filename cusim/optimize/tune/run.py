"""One whole search, from its options to the schedules that it offers."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

from cusim import limits
from cusim.errors import InputError
from cusim.optimize.tune.builds import Builds, build_as_timed
from cusim.optimize.tune.climb import Found, search
from cusim.optimize.tune.design import Fixed, Gemm
from cusim.optimize.tune.problem import Size, families_named, shape_of
from cusim.optimize.tune.space import Space
from cusim.optimize.workers import job_count, local_workers
from cusim.predict.inputs import load_launch
from cusim.predict.options import InputPath
from cusim.predict.prediction import Prediction, predict

_USEFUL_JOBS = 16  # the search's batches are no larger


def check_effort(keep: int, effort: float) -> None:
    if not 1 <= keep <= limits.TUNED_SCENARIOS:
        raise InputError(f"cannot keep {keep} schedules. Give 1 to {limits.TUNED_SCENARIOS}.")
    if not 0 < effort <= limits.TUNING_EFFORT:
        raise InputError(f"the effort cannot be {effort:g}. Give more than 0 and at most {limits.TUNING_EFFORT}.")


def best_schedules(
    gemm: Gemm,
    families: Iterable[str],
    tiles: Iterable[Size],
    waves: int | None,
    *,
    keep: int,
    effort: float,
    build: bool,
    jobs: int | None,
    progress: Callable[[float], None],
) -> tuple[Found, Builds]:
    """`families`, `tiles` and `waves` narrow the search."""
    workers = min(job_count(jobs), _USEFUL_JOBS)
    wanted = [shape_of(tile, "a tile", (3,)) for tile in ([tiles] if isinstance(tiles, str) else tiles)]
    space = Space(gemm, families_named([families] if isinstance(families, str) else families), wanted, waves)
    # A compiler knows only the real GPU, and would refuse what a changed one has room for.
    changed = "--set changes the GPU" if gemm.options.machine_settings else None
    builds = Builds(skipped=changed if build else "--no-build")
    with local_workers(workers if space.outlooks else 1) as running:
        accepts = partial(build_as_timed, gemm=gemm, workers=running, builds=builds)
        found = search(space, running, keep=keep, effort=effort, accepts=accepts, progress=progress)
    if not found.scores:
        raise _nothing_fits(space, builds, narrowed=bool(wanted or families or waves or gemm.fixed != Fixed()))
    return found, builds


def baseline_of(source: InputPath, gemm: Gemm) -> Prediction | None:
    """The scenario's own schedule on the same problem, if it can run that."""
    given = {key: value for key, value in (gemm.options.settings or {}).items() if key == "gpu"}
    same = {"size": str(gemm.size), "dtype": gemm.dtype, "output": gemm.output}
    options = replace(gemm.options, settings=given | same | gemm.options.machine_settings)
    try:
        return predict(load_launch(source, options), options, ranged=True)
    except InputError:
        return None


def _nothing_fits(space: Space, builds: Builds, narrowed: bool) -> InputError:
    gemm, depth = space.gemm, space.shallowest
    if builds.refusals:
        return InputError(
            f"none of the best schedules builds. To have them all the same, use --no-build. First: {builds.refusals[0]}"
        )
    if gemm.size.k % depth:
        padded = -(-gemm.size.k // depth) * depth
        return InputError(f"k = {gemm.size.k} is not a multiple of {depth}, the shallowest tile. Pad it to {padded}.")
    remedy = "Widen --tile, --family, --waves or --set. " if narrowed else ""
    return InputError(
        f"no schedule for {gemm.size} {gemm.dtype} fits {gemm.machine.name}. {remedy}A tile must divide among its "
        "waves and MFMAs and fit the LDS and registers, and its depth must be a power of two that divides K."
    )
