"""Searching for the best schedules of a GEMM."""

import os
import textwrap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from cusim import limits
from cusim.api.display import Displayed
from cusim.api.result import Result
from cusim.api.run import run
from cusim.engine.memory import memory_setting
from cusim.errors import CusimError, InputError, MissingToolError, suggestion
from cusim.files import require_writable, write_text
from cusim.gpu.build import build_kernel
from cusim.isa.opcodes import is_nvidia
from cusim.machine.load import FOLDER, machine_file
from cusim.optimize.tune.climb import Found, search
from cusim.optimize.tune.compose import scenario_table
from cusim.optimize.tune.design import Design, Family, Gemm
from cusim.optimize.tune.score import planned
from cusim.optimize.tune.space import Space
from cusim.optimize.workers import job_count, local_workers
from cusim.predict.chip import check_assumptions
from cusim.predict.inputs import InputPath, Settings, machine_with, require_scenario, split_settings
from cusim.report.tables import Block, printable
from cusim.report.tuning import Builds, candidate_keys, heading, tuning_blocks
from cusim.schedule.parse.load import load_scenario, scenario_from_dict
from cusim.schedule.parse.scenario import split_dimensions
from cusim.schedule.parse.settings import dtype_name
from cusim.schedule.parse.write import scenario_text
from cusim.schedule.plan.geometry import mfma_shapes
from cusim.schedule.plan.operations import Shape

Size = int | str | Sequence[int]

_DEFAULTS = {"gpu": "mi355x", "size": 8192, "dtype": "bf16"}
_PROBLEM_KEYS = ("gpu", "size", "m", "n", "k", "dtype", "output")
_LARGEST_SIDE = 1 << 24
_USEFUL_JOBS = 16  # the search's batches are no larger


@dataclass(frozen=True, eq=False, repr=False)
class Tuning(Displayed):
    """The best schedules found, the fastest first."""

    scenarios: tuple[str, ...]  # the text of each one's file
    files: tuple[Path, ...]  # empty if none were written
    baseline: Result | None  # of the scenario that gave the problem
    _gemm: Gemm
    _found: Found
    _builds: Builds

    @property
    def tflops(self) -> float:
        """Of the best."""
        return self._found.scores[0].chip.tflops

    def blocks(self) -> Sequence[Block]:
        baseline = (self.baseline.name, self.baseline.tflops or 0.0) if self.baseline else None
        return tuning_blocks(self._gemm, self._found, self._builds, self.files, baseline)

    def to_dict(self) -> dict[str, Any]:
        gemm, found = self._gemm, self._found
        each = zip(found.scores, self.scenarios, self.files or [None] * len(found.scores), strict=True)
        return {
            "gpu": gemm.machine.name,
            "size": gemm.size._asdict(),
            "dtype": gemm.dtype,
            "output": gemm.output,
            "memory": str(gemm.memory),
            "candidates": [
                {"file": file and str(file), **candidate_keys(score, self._builds), "scenario": text}
                for score, text, file in each
            ],
            "compiler": self._builds.compiler,
            "refused": list(self._builds.refusals),
            "baseline": self.baseline and {"name": self.baseline.name, "tflops": self.baseline.tflops},
            "search": {name: getattr(found, name) for name in ("frames", "fitting", "pruned", "simulated")},
        }

    def __repr__(self) -> str:
        return f"<Tuning: {len(self.scenarios)} schedules, the best at {self.tflops:.0f} TFLOPS>"


def tune(
    source: InputPath | None = None,
    *,
    size: Size | None = None,
    dtype: str | None = None,
    gpu: InputPath | None = None,
    out: str | Path | None = None,
    keep: int = 3,
    families: Iterable[str] = (),
    tiles: Iterable[Size] = (),
    waves: int | None = None,
    effort: float = 1.0,
    build: bool = True,
    memory: str | int = "loaded",
    settings: Settings | None = None,
    seed: int = 0,
    clock_mhz: float | None = None,
    l2_hit: float | None = None,
    llc_hit: float | None = None,
    jobs: int | None = None,
    progress: Callable[[float], None] = lambda _: None,
) -> Tuning:
    """Search schedules for a GEMM, and write the best `keep` into the folder `out` as tuned-1.toml and so on.

    The GEMM is 8192-cubed bf16 on an MI355X, or that of the scenario `source`, whose schedule serves only as a
    baseline. `size`, `dtype`, `gpu` and `settings` change it. `families`, `tiles` and `waves` narrow the search, and
    `effort` scales its length. With `build`, a schedule is kept only if it compiles, where there is a compiler.
    `progress` hears what share of the work is done. The result does not depend on `jobs`.
    """
    check_assumptions(clock_mhz, l2_hit, llc_hit)
    _check_options(keep, effort)
    files = [] if out is None else _files(Path(out), keep, source)
    workers = min(job_count(jobs), _USEFUL_JOBS)
    problem, changes = split_settings(settings)
    problem = {key: value for key, value in {"size": size, "dtype": dtype}.items() if value is not None} | problem
    gemm = _gemm(source, problem, gpu, changes, Path(out or "."))._replace(
        memory=memory_setting(memory), seed=seed, clock_mhz=clock_mhz, l2_hit=l2_hit, llc_hit=llc_hit
    )
    wanted = [_shape(tile, "a tile", (3,)) for tile in ([tiles] if isinstance(tiles, str) else tiles)]
    space = Space(gemm, _families([families] if isinstance(families, str) else families), wanted, waves)
    baseline = None
    if source is not None:
        same = {"size": str(gemm.size), "dtype": gemm.dtype, "output": gemm.output, **changes}
        baseline = _baseline(source, gpu or problem.get("gpu"), same, gemm)
    # A compiler knows only the real GPU, and would refuse what a changed one has room for.
    builds = Builds(skipped="--no-build" if not build else "--set changes the GPU" if changes else None)
    with local_workers(workers if space.outlooks else 1) as running:
        accepts = partial(_builds, gemm=gemm, builds=builds)
        found = search(space, running, keep=keep, effort=effort, accepts=accepts, progress=progress)
    if not found.scores:
        raise _nothing_fits(space, builds, narrowed=bool(wanted or families or waves))
    texts = []
    for rank, score in enumerate(found.scores, 1):
        comment = "\n".join(textwrap.fill(printable(line), 118) for line in heading(gemm, score, rank, changes))
        texts.append(scenario_text(scenario_from_dict(scenario_table(score.design, gemm) or {}), comment))
    for file, text in zip(files, texts, strict=False):
        write_text(file, text)
    return Tuning(tuple(texts), tuple(files[: len(texts)]), baseline, gemm, found, builds)


def _builds(design: Design, gemm: Gemm, builds: Builds) -> bool:
    """Whether the design builds as it was timed, or cannot be tried. What the compiler says goes into `builds`."""
    if builds.skipped:
        return True
    resolved = planned(design, gemm)
    assert resolved
    try:
        built = build_kernel(resolved, stem="kernel")
        if is_nvidia(gemm.machine.target):  # ptxas may spill only when `cusim validate` adds its stopwatch
            build_kernel(resolved, timed=True, stem="kernel")
    except MissingToolError:
        builds.skipped = f"there is no compiler for {gemm.machine.target}"
        return True
    except CusimError as error:
        builds.refusals.append(str(error))
        return False
    ours, theirs = resolved.resources, built.resources
    if built.remarks and theirs and theirs.vgprs + theirs.agprs > ours.vgprs + ours.agprs:
        builds.refusals.append(built.remarks[0])  # copies or a lower occupancy, which the prediction lacks
        return False
    builds.compiler, builds.remarks[design] = built.compiled.compiler, built.remarks
    return True


def _check_options(keep: int, effort: float) -> None:
    if not 1 <= keep <= limits.TUNED_SCENARIOS:
        raise InputError(f"cannot keep {keep} schedules. Give 1 to {limits.TUNED_SCENARIOS}.")
    if not 0 < effort <= limits.TUNING_EFFORT:
        raise InputError(f"the effort cannot be {effort:g}. Give more than 0 and at most {limits.TUNING_EFFORT}.")


def _files(folder: Path, keep: int, source: InputPath | None) -> list[Path]:
    """Where the schedules will go. What would stop them, or be lost to them, is refused before the search."""
    require_writable(folder, folder=True)
    files = [folder / f"tuned-{rank}.toml" for rank in range(1, keep + 1)]
    for file in files:
        require_writable(file)
        if source is not None and file.resolve() == Path(source).resolve():
            raise InputError("would be replaced by the result. Give another --out", source)
    return files


def _gemm(
    source: InputPath | None, given: dict[str, Any], gpu: InputPath | None, changes: Settings, folder: Path
) -> Gemm:
    """The problem, from the defaults or a scenario, under what the user gave."""
    if foreign := [key for key in given if key not in _PROBLEM_KEYS]:
        raise InputError(
            f"--set {foreign[0]}: tune chooses the schedule itself, so only the machine's parameters and the problem "
            f"can be set. {suggestion(foreign[0], _PROBLEM_KEYS)} To narrow the search, use --tile or --family."
        )
    if source is not None:
        require_scenario(source)
    scenario = None if source is None else load_scenario(source)
    gpu = gpu or given.get("gpu") or (scenario.gpu if scenario else str(_DEFAULTS["gpu"]))
    machine, keys = machine_with(gpu, changes), dict(_DEFAULTS)
    if scenario:
        own = scenario.on(machine).settings
        if not (own.m and own.n and own.k):
            raise InputError("is not a GEMM, so there is nothing to tune. Give a scenario with m, n and k", source)
        keys |= {"size": (own.m, own.n, own.k), "dtype": own.dtype, "output": own.output}
    keys |= given
    whole = _shape(keys["size"], "the size", (1, 3))
    size = Shape(*(_shape(keys.get(name, side), name, (1,)).m for name, side in whole._asdict().items()))
    dtype = _dtype(keys["dtype"], "dtype", ("bf16", "f16", "fp8", "bf8"))
    if not mfma_shapes(machine, dtype):
        raise InputError(f"{machine.name} has no MFMA for {dtype}. Choose another type or GPU.")
    output = _dtype(keys.get("output") or ("f16" if dtype == "f16" else "bf16"), "output", ("bf16", "f16", "f32"))
    file = machine_file(gpu)
    name = file.stem if file.parent == FOLDER else Path(os.path.relpath(file.resolve(), folder.resolve())).as_posix()
    return Gemm(size, dtype, output, machine, name)


def _shape(value: object, what: str, counts: tuple[int, ...]) -> Shape:
    sides = split_dimensions(list(value) if isinstance(value, tuple) else value)
    if len(sides) not in counts or not all(0 < side <= _LARGEST_SIDE for side in sides):
        forms = " or ".join({1: "one number", 3: "MxNxK"}[count] for count in counts)
        raise InputError(f"{what} cannot be {value!r}. Write {forms}, from 1 to {_LARGEST_SIDE:,}.")
    return Shape(*(sides * 3)[:3])


def _dtype(value: object, key: str, allowed: tuple[str, ...]) -> str:
    name = dtype_name(str(value)) or ""
    if name not in allowed:
        raise InputError(f"{key} cannot be '{value}'. Choose from: {', '.join(allowed)}.")
    return name


def _families(names: Iterable[str]) -> list[Family]:
    known = {family.value: family for family in Family}
    chosen = {name.strip().lower().replace("ping-pong", "pingpong").replace("/", "-") for name in names}
    if unknown := sorted(chosen - known.keys()):
        raise InputError(f"no family of schedules is named '{unknown[0]}'. {suggestion(unknown[0], known)}")
    return [family for family in Family if family in chosen or not chosen]


def _baseline(source: InputPath, gpu: Any, settings: Settings, gemm: Gemm) -> Result | None:
    """The scenario's own schedule on the same problem, if it can run that."""
    assumed: dict[str, Any] = gemm.assumed
    try:
        return run(source, gpu=gpu, memory=gemm.memory, settings=settings, seed=gemm.seed, **assumed)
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
    remedy = "Widen --tile, --family or --waves. " if narrowed else ""
    return InputError(
        f"no schedule for {gemm.size} {gemm.dtype} fits {gemm.machine.name}. {remedy}A tile must divide among its "
        "waves and MFMAs and fit the LDS and registers, and its depth must be a power of two that divides K."
    )
