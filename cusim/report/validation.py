"""What `cusim validate` prints and draws."""

from collections.abc import Sequence
from pathlib import Path

from cusim.errors import InputError
from cusim.gpu.comparison import APART, Validated, errors, pairs, rates
from cusim.report.tables import Block, Facts, Table, number, percent, signed_percent

_VERDICTS = {True: "right", False: "WRONG", None: "timing only"}


def validation_blocks(runs: Sequence[Validated]) -> list[Block]:
    """A table of the runs, what was wrong, and how well the predictions agree."""
    timed = any(run.measured_cycles for run in runs)
    blocks: list[Block] = [timed_table(runs) if timed else _untimed_table(runs)]
    blocks += [f"{_label(run)}: {run.fault}." for run in runs if run.fault]
    both = {"cycles": errors(run.error for run in runs), "time": errors(run.time_error for run in runs)}
    if facts := [
        (f"error in {name}", f"mean {each[0]:.1%}, worst {each[1]:.1%}") for name, each in both.items() if each
    ]:
        blocks.append(Facts([*facts, *_order(runs)]))
    elif all(run.device == "emulator" for run in runs):
        blocks.append("The emulator checks the product at a small size. It measures no time.")
    return [*blocks, *dict.fromkeys(run.note for run in runs if run.note)]


def timed_table(runs: Sequence[Validated]) -> Table:
    """Predicted and measured cycles for each K step, and time for the launch."""
    headers = ["scenario", "tile", "size", "product", "cycles", "measured", "error", "spread"]
    headers += ["us", "measured", "error", "TFLOPS"]
    rows = [
        [
            _label(run),
            run.tile or "-",
            run.size or "-",
            _VERDICTS[run.correct],
            number(run.predicted_cycles),
            number(run.measured_cycles),
            signed_percent(run.error),
            percent(run.spread),
            number(run.predicted_seconds * 1e6, 1),
            number(run.measured_seconds and run.measured_seconds * 1e6, 1),
            signed_percent(run.time_error),
            number(run.tflops),
        ]
        for run in runs
    ]
    gpus, devices = _listed([run.gpu for run in runs]), _listed([run.device for run in runs])
    title = f"Cycles per iteration and time of the launch: predicted for {gpus}, measured on {devices}"
    return Table(headers, rows, "llllrrrrrrrr", title)


def write_validation_plot(runs: Sequence[Validated], path: Path) -> None:
    """Predicted against measured cycles, and the errors in cycles and time, as PNG, SVG or PDF."""
    from cusim.report.agreement import AgreementPoint, write_agreement

    points = [
        AgreementPoint(run.case or run.name, measured, predicted, run.name, low, high, run.time_error)
        for run in runs
        for low, high in [run.workgroup_cycles or (None, None)]
        if (measured := run.measured_cycles) and (predicted := run.predicted_cycles)
    ]
    if not points:
        raise InputError("there is nothing to plot, as no run has a measured time")
    write_agreement(points, path, measured_on=_listed([run.device for run in runs]))


def _untimed_table(runs: Sequence[Validated]) -> Table:
    headers = ["scenario", "gpu", "checked at", "product", "predicted cycles per iteration"]
    rows = [
        [_label(run), run.gpu, run.checked_size or "-", _VERDICTS[run.correct], number(run.predicted_cycles)]
        for run in runs
    ]
    return Table(headers, rows, "llllr", f"Run on: {_listed([run.device for run in runs])}")


def _order(runs: Sequence[Validated]) -> list[tuple[str, str]]:
    facts = []
    rated = [(run.name, both) for run in runs if (both := rates(run))]
    if len(rated) > 1 and len({run.case for run in runs}) == 1:
        for side, label in enumerate(("measured", "predicted")):
            ranked = sorted(((both[side], name) for name, both in rated), reverse=True)
            facts.append((f"fastest first, {label}", ", ".join(name for _, name in ranked)))
    if apart := pairs(runs):
        right = sum(pair.predicted_rightly for pair in apart)
        facts.append(("order", f"right for {right} of the {len(apart)} pairs that measure over {APART:.0%} apart"))
    missed = [pair for pair in apart if not pair.predicted_rightly]
    return facts + [("misordered", f"{_label(pair.faster)} measures faster than {pair.slower.name}") for pair in missed]


def _label(run: Validated) -> str:
    return f"{run.case}: {run.name}" if run.case else run.name


def _listed(names: list[str]) -> str:
    return ", ".join(dict.fromkeys(names))
