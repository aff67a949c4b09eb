"""All the advice on one input."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from cusim.analysis.summary import Summary, summarize
from cusim.check.findings import Fault, Verdict
from cusim.machine.description import Machine
from cusim.optimize.advice.cautions import Caution, cautions
from cusim.optimize.advice.edits import Subject
from cusim.optimize.advice.hot_loop import HotLoop
from cusim.optimize.advice.rank import Ranking, rank
from cusim.optimize.advice.speedup_bounds import Freed, freed_resources
from cusim.optimize.advice.trials import Bench
from cusim.workload import Workload

_RANKING_SHARE = 0.85  # of the work


class Study(NamedTuple):
    summary: Summary  # of the input as it is
    cycles: float  # per iteration, or of the whole run if there is no loop
    faults: int  # findings of the checker that have to be mended before any change can pass it
    ranking: Ranking
    freed: Sequence[Freed]  # the fastest first
    cautions: Sequence[Caution]
    notes: Sequence[str]


def study(
    subject: Subject,
    workload: Workload,
    machine: Machine,
    verdict: Verdict,
    memory: str | int,
    seed: int,
    progress: Callable[[float], None],
) -> Study:
    """`workload` is the unchanged input with the lines of its file, and `verdict` the checker's under any waivers."""
    bench = Bench(subject, machine, memory, seed)
    hot = HotLoop(subject.original, bench.timeline)
    faults = sum(finding.fault != Fault.UNCHECKED for finding in verdict.findings)
    ranking = Ranking() if faults else rank(bench, hot, lambda share: progress(share * _RANKING_SHARE))
    freed = sorted(freed_resources(bench, hot), key=lambda each: each.cycles)
    progress(1.0)
    summary = summarize(replace(bench.timeline, workload=replace(bench.timeline.workload, code=workload.code)))
    notes = (*workload.assumptions, *verdict.notes, *ranking.notes)
    return Study(summary, bench.now.cycles, faults, ranking, freed, list(cautions(hot)), notes)
