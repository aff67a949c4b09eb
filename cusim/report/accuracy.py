"""The errors of the predictions over several traces."""

from collections.abc import Mapping, Sequence
from statistics import mean, median

from cusim.predict.replay import ReplayOutcome, relative_error
from cusim.report.replay import compared
from cusim.report.run import evidence
from cusim.report.tables import Block, Facts, Table, percent
from cusim.words import counted


def accuracy_blocks(pairs: Sequence[ReplayOutcome], skipped: Mapping[str, str]) -> list[Block]:
    """One row for each trace, and the errors over those that have a loop."""
    rows = [
        [
            pair.measured.name + ("" if pair.measured.loop else " *"),
            pair.measured.gpu,
            *compared(*pair.cycles),
            *compared(*pair.floors),
            percent(pair.difference.misplaced),
        ]
        for pair in pairs
    ]
    headers = ["trace", "GPU", "measured", "predicted", "error", "p5 measured", "p5 predicted", "error", "misplaced"]
    blocks: list[Block] = [
        f"Cycles per iteration in thread traces, against predictions ({evidence(pairs[0].predicted)})",
        Table(headers, rows, "ll"),
    ]
    looping = [pair for pair in pairs if pair.measured.loop]
    if looping:
        statistics = [
            ("Error of the mean", _statistics([relative_error(*pair.cycles) for pair in looping])),
            ("Error of the 5th percentile", _statistics([relative_error(*pair.floors) for pair in looping])),
            ("Misplaced cycles", _statistics([pair.difference.misplaced for pair in looping])),
        ]
        blocks.append(Facts(statistics, f"Over {counted(len(looping), 'loop')}"))
    notes = ["* has no loop: its cycles are those of the whole run."] * (len(looping) < len(pairs))
    notes += [f"{pair.measured.name} is a simulation that cusim wrote." for pair in pairs if not pair.measured.measured]
    notes += [f"{name} is left out: {reason}." for name, reason in skipped.items()]
    if any(pair.predicted.assumptions for pair in pairs):
        notes.append("GPUs and workgroup sizes that were not given are inferred. Replay one trace for its assumptions.")
    return [*blocks, *(["\n".join(notes)] if notes else [])]


def _statistics(errors: Sequence[float | None]) -> str:
    sizes = [abs(error or 0.0) for error in errors]
    return f"mean {percent(mean(sizes))}, median {percent(median(sizes))}, worst {percent(max(sizes))}"
