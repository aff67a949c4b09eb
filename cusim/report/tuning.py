"""The report of a search for schedules."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cusim.optimize.tune.builds import Builds
from cusim.optimize.tune.climb import Found
from cusim.optimize.tune.design import Gemm
from cusim.optimize.tune.score import Score
from cusim.report.chip import chip_dict, chip_facts
from cusim.report.tables import Block, Facts, Table, number, signed_percent
from cusim.schedule.problems.gemm import DEFAULT_ORDER
from cusim.words import counted


def candidate_keys(score: Score, builds: Builds) -> dict[str, Any]:
    """One schedule, for JSON."""
    design, frame, resources = score.design, score.design.frame, score.resources
    return {
        "family": design.family.value,
        "tile": str(frame.tile),
        "wave_grid": "x".join(map(str, frame.grid)),
        "waves": resources.waves,
        "mfma": str(frame.mfma),
        "stages": frame.stages,
        "clusters": design.clusters,
        "split_k": frame.split_k,
        "preshuffled": frame.preshuffled,
        "grid": (design.order or DEFAULT_ORDER).table(),
        "registers": resources.vgprs + resources.agprs,
        "lds_bytes": resources.lds_bytes,
        "cycles_per_iteration": score.cycles_per_iteration,
        "seconds": score.chip.seconds,
        "tflops": score.chip.tflops,
        "chip": chip_dict(score.chip),
        "notes": list(builds.remarks.get(design, ())),
    }


def heading(gemm: Gemm, score: Score, rank: int) -> list[str]:
    """The lines of the comment at the top of a tuned scenario."""
    changed = "".join(f", {key}={value}" for key, value in gemm.options.machine_settings.items())
    return [
        f"Number {rank} from `cusim tune` for {_problem(gemm)} (memory {gemm.options.memory}{changed}).",
        f"Predicted, not measured: {score.chip.tflops:,.1f} TFLOPS at {score.chip.clock_mhz:,.0f} MHz.",
        *_needs(score),
    ]


def tuning_blocks(
    gemm: Gemm, found: Found, builds: Builds, files: Sequence[Path], baseline: tuple[str, float] | None
) -> list[Block]:
    """`baseline` is the name and TFLOPS of a scenario to compare the best with."""
    headers = ["File" if files else "Rank", "Family", "Tile", "Wave grid", "MFMA", "Stages", "Clusters", "Registers"]
    headers += ["Cycles/step", "Time, us", "TFLOPS"]
    rows = []
    for rank, score in enumerate(found.scores):
        keys = candidate_keys(score, builds)
        names = ("family", "tile", "wave_grid", "mfma", "stages", "clusters", "registers")
        figures = [number(score.cycles_per_iteration), number(1e6 * score.chip.seconds, 1), number(keys["tflops"], 1)]
        rows.append([str(files[rank] if files else rank + 1), *(str(keys[name]) for name in names), *figures])
    best = found.scores[0].chip
    blocks: list[Block] = [
        Table(headers, rows, "lllll", f"{_problem(gemm)}, simulated with memory {gemm.options.memory}")
    ]
    for row, score in zip(rows, found.scores, strict=True):
        blocks += [f"{row[0]}: {remark}" for remark in (*_needs(score), *builds.remarks.get(score.design, ()))]
    if baseline:
        name, tflops = baseline
        blocks.append(
            f"The best is {signed_percent(best.tflops / tflops - 1)} on {name}, which has {tflops:,.1f} TFLOPS."
        )
    frames = f"{found.frames:,} of tile, split, wave grid, MFMA, stages and route; {found.fitting:,} fit"
    searched = [
        ("Combinations", f"{frames}, and resource bounds rule out {found.pruned:,} of those"),
        ("Simulated", f"{counted(found.simulated, 'schedule')}; those above are race-free"),
        ("Compiled", _compiled(builds)),
    ]
    return [*blocks, chip_facts(best)._replace(title="The best on the whole chip"), Facts(searched, "Search")]


def _needs(score: Score) -> list[str]:
    """What a caller must do beyond one launch on plain matrices."""
    frame = score.design.frame
    split = f"K is split in {frame.split_k}, so a second kernel adds up the parts. To forbid that: --set split_k=1"
    shuffled = "B must be preshuffled, as `cusim build` says. To forbid that: --set buffers.B.preshuffled=false"
    return [split] * (frame.split_k > 1) + [shuffled] * frame.preshuffled


def _compiled(builds: Builds) -> str:
    if builds.skipped:
        return f"none ({builds.skipped})"
    dropped = f"; {counted(len(builds.refusals), 'other')} did not build as planned" if builds.refusals else ""
    return f"those above, with {builds.compiler}{dropped}"


def _problem(gemm: Gemm) -> str:
    return f"{gemm.size} {gemm.dtype} on {gemm.machine.name}"
