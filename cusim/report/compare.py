"""Several runs side by side."""

from collections.abc import Sequence

from cusim.analysis.idle import Cause
from cusim.analysis.limit import CAUSE_NAMES, unit_loads
from cusim.analysis.summary import Summary
from cusim.predict.chip import ChipEstimate
from cusim.report.chip import NO_GRID, guesses_in_words, microseconds
from cusim.report.run import assumptions_block, evidence, shared_pace
from cusim.report.tables import Block, Facts, Table, number, percent

_SMALLEST_SHARE = 0.002
_UNLIKE = "These iterations do different amounts of work, so compare the time or the utilization, not their cycles."


def compare_blocks(summaries: Sequence[Summary], chips: Sequence[ChipEstimate | None]) -> list[Block]:
    """A column for each run."""
    settings = dict.fromkeys(f"{each.gpu} ({evidence(each)})" for each in summaries)
    names = [each.name for each in summaries]
    rows = [row for row in _rows(summaries, chips) if set(row[1:]) != {"-"}]
    gpus = ["GPU", *(each.gpu for each in summaries)]
    memories = ["Memory", *("as measured" if each.measured else each.memory for each in summaries)]
    rows[:0] = [row for row in (gpus, memories) if len(set(row[1:])) > 1]
    idle = Table(["cause", *names], _idle_rows(summaries), title="Why the matrix pipe is idle, as a share of the loop")
    notes: dict[str, list[str]] = {}
    for each in summaries:
        for text in each.assumptions:
            notes.setdefault(text, []).append(each.name)
    return [
        "On " + " and ".join(settings),
        Table(["", *names], rows),
        *[_UNLIKE] * (len({each.loop.flops for each in summaries if each.loop}) > 1),
        *[NO_GRID]
        * any(chip is None and each.occupancy.limiters != () for chip, each in zip(chips, summaries, strict=True)),
        *(
            f"{name}: {guesses_in_words(chip)}."
            for name, chip in zip(names, chips, strict=True)
            if chip and chip.guesses
        ),
        *([idle] if idle.rows else []),
        Facts([(each.name, each.limit) for each in summaries]),
        *assumptions_block([text if who == names else f"{', '.join(who)}: {text}" for text, who in notes.items()]),
    ]


def _rows(summaries: Sequence[Summary], chips: Sequence[ChipEstimate | None]) -> list[list[str]]:
    loops = [each.loop for each in summaries]
    loads = [unit_loads(each.units) for each in summaries]
    units = dict.fromkeys(name for load in loads for name in load)
    return [
        ["Time of the launch, us", *(microseconds(chip.seconds) if chip else "-" for chip in chips)],
        ["TFLOPS", *(number(chip.tflops if chip else None) for chip in chips)],
        ["Clock, MHz", *(number(chip.clock_mhz if chip else None) for chip in chips)],
        ["L2 hits", *(percent(chip.l2_hit if chip else None) for chip in chips)],
        [
            "Last-level cache hits",
            *(percent(chip.llc_hit if chip and chip.tb_per_s["llc"] else None) for chip in chips),
        ],
        ["Cycles per iteration", *(number(loop.cycles_per_iteration if loop else None) for loop in loops)],
        ["  its work, MFLOP", *(number(loop.flops / 1e6, 1) if loop and loop.flops else "-" for loop in loops)],
        ["  95% confidence", *(f"+/- {number(loop.error, 1)}" if loop and loop.error else "-" for loop in loops)],
        ["  over all workgroups", *(number(shared_pace(each)) for each in summaries)],
        ["  matrix pipe needed", *(number(loop.mfma_cycles if loop else None) for loop in loops)],
        ["MFMAs per wave and iteration", *(f"{loop.mfma_per_iteration:,.6g}" if loop else "-" for loop in loops)],
        ["Matrix utilization, loop", *(percent(each.mfma_utilization) for each in summaries)],
        ["Matrix utilization, overall", *(percent(each.overall_mfma_utilization) for each in summaries)],
        ["Overlap", *(percent(each.overlap) for each in summaries)],
        *([f"Load on {name}", *(percent(load.get(name), 0) for load in loads)] for name in units),
        ["Workgroups x waves", *(f"{s.occupancy.workgroups} x {s.occupancy.waves_per_workgroup}" for s in summaries)],
        ["Occupancy limited by", *(", ".join(each.occupancy.limiters) or "-" for each in summaries)],
        ["Bank-conflicting instructions", *(number(len(each.conflicts) or None) for each in summaries)],
        ["Cycles, whole run", *(number(each.cycles) for each in summaries)],
    ]


def _idle_rows(summaries: Sequence[Summary]) -> list[list[str]]:
    shares = {
        cause: [float(each.idle.loop[cause].sum()) if each.idle else None for each in summaries] for cause in Cause
    }
    worst = {cause: max(share or 0.0 for share in row) for cause, row in shares.items()}
    causes = sorted((cause for cause in Cause if worst[cause] >= _SMALLEST_SHARE), key=lambda cause: -worst[cause])
    return [[CAUSE_NAMES[cause], *map(percent, shares[cause])] for cause in causes]
