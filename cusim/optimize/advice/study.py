"""All the advice on one input."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from cusim.analysis.summary import Summary, summarize
from cusim.checker.findings import Fault, Verdict
from cusim.optimize.advice.code_warnings import CodeWarning, code_warnings
from cusim.optimize.advice.editable import EditableInput
from cusim.optimize.advice.hot_loop import HotLoop
from cusim.optimize.advice.rank import Ranking, rank
from cusim.optimize.advice.speedup_bounds import SpeedupBound, speedup_bounds
from cusim.optimize.advice.trials import Trials

_RANKING_SHARE = 0.85  # of the work


class Study(NamedTuple):
    editable: EditableInput
    summary: Summary  # of the input as it is
    cycles: float  # per iteration, or of the whole run if there is no loop
    seconds: float | None  # of the launch, if its grid is known
    ranking: Ranking
    bounds: Sequence[SpeedupBound]  # the fastest first
    warnings: Sequence[CodeWarning]
    notes: Sequence[str]

    @property
    def faults(self) -> Verdict:
        """The findings that the user has to fix: those that are neither waived nor merely unchecked."""
        findings = self.editable.verdict.findings
        return Verdict(tuple(finding for finding in findings if finding.fault != Fault.UNCHECKED))


def study(editable: EditableInput, progress: Callable[[float], None]) -> Study:
    subject, workload, options = editable.subject, editable.workload, editable.options
    trials = Trials(subject, editable.machine, options)
    hot = HotLoop(subject.original, trials.timeline)
    ranking = rank(trials, hot, lambda share: progress(share * _RANKING_SHARE))
    bounds = sorted(speedup_bounds(trials, hot), key=lambda each: each.cycles)
    progress(1.0)
    summary = summarize(replace(trials.timeline, workload=replace(trials.timeline.workload, code=workload.code)))
    warnings = list(code_warnings(hot))
    notes = (*summary.assumptions, *workload.assumptions, *editable.verdict.notes, *ranking.notes)
    return Study(editable, summary, trials.now.cycles, trials.now.seconds, ranking, bounds, warnings, notes)
