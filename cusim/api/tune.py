"""Searching for the best schedules of a GEMM."""

import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from cusim.api.display import Displayed
from cusim.api.result import Result
from cusim.errors import InputError
from cusim.files import require_writable, write_text
from cusim.optimize.tune.builds import Builds
from cusim.optimize.tune.climb import Found
from cusim.optimize.tune.compose import scenario_table
from cusim.optimize.tune.design import Gemm
from cusim.optimize.tune.problem import Size, gemm_of
from cusim.optimize.tune.run import baseline_of, best_schedules, check_effort
from cusim.predict.options import InputPath, Options, Settings
from cusim.report.tables import Block, printable
from cusim.report.tuning import candidate_keys, heading, tuning_blocks
from cusim.schedule.parse.load import scenario_from_dict
from cusim.schedule.parse.write import scenario_text
from cusim.stamps import is_generated, require_replaceable, stamped

_FILE_NAME = "tuned-{}.toml"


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
            "memory": str(gemm.options.memory),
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
    force: bool = False,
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

    An earlier search's files in `out` are replaced or deleted. One that was changed since, or that cusim did not write,
    is never deleted, and is replaced only with `force`.
    """
    options = Options(
        gpu=gpu, settings=settings, memory=memory, seed=seed, clock_mhz=clock_mhz, l2_hit=l2_hit, llc_hit=llc_hit
    )
    problem = {key: value for key, value in {"size": size, "dtype": dtype}.items() if value is not None}
    check_effort(keep, effort)
    files = [] if out is None else _files(Path(out), keep, source, force)
    gemm = gemm_of(source, replace(options, settings={**problem, **(settings or {})}), Path(out or "."))
    found, builds = best_schedules(
        gemm, families, tiles, waves, keep=keep, effort=effort, build=build, jobs=jobs, progress=progress
    )
    predicted = None if source is None else baseline_of(source, gemm)
    baseline = Result(*predicted) if predicted else None
    texts = []
    for rank, score in enumerate(found.scores, 1):
        comment = "\n".join(textwrap.fill(printable(line), 118) for line in heading(gemm, score, rank))
        text = scenario_text(scenario_from_dict(scenario_table(score.design, gemm) or {}), comment)
        texts.append(stamped(Path(_FILE_NAME.format(rank)), text, "#"))
    if files:
        _write(dict(zip(files, texts, strict=False)), files[0].parent, source, force)
    return Tuning(tuple(texts), tuple(files[: len(texts)]), baseline, gemm, found, builds)


def _files(folder: Path, keep: int, source: InputPath | None, force: bool) -> list[Path]:
    """Where the schedules will go. What would stop them, or be lost to them, is refused before the search."""
    require_writable(folder, folder=True)
    files = [folder / _FILE_NAME.format(rank) for rank in range(1, keep + 1)]
    for file in files:
        require_writable(file)
        if _is_source(file, source):
            raise InputError("would be replaced by the result. Give another --out", source)
    if not force:
        require_replaceable(files)
    return files


def _write(texts: Mapping[Path, str], folder: Path, source: InputPath | None, force: bool) -> None:
    if not force:  # again, since a search takes long enough for someone to edit a file
        require_replaceable(texts)
    for file, text in texts.items():
        write_text(file, text)
    for file in folder.glob(_FILE_NAME.format("*")):
        if file not in texts and not _is_source(file, source) and is_generated(file):
            file.unlink()


def _is_source(file: Path, source: InputPath | None) -> bool:
    return source is not None and file.resolve() == Path(source).resolve()
