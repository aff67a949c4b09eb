"""All the advice on one input."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from cusim import limits
from cusim.analysis.summary import Summary, summarize
from cusim.check.findings import Fault, Verdict
from cusim.files import read_bytes
from cusim.isa.read import is_binary
from cusim.machine.description import Machine
from cusim.optimize.advice.code_warnings import CodeWarning, code_warnings
from cusim.optimize.advice.edits import InputForm, Subject
from cusim.optimize.advice.hot_loop import HotLoop
from cusim.optimize.advice.kernel import KernelSubject
from cusim.optimize.advice.rank import Ranking, rank
from cusim.optimize.advice.scenario import ScenarioSubject
from cusim.optimize.advice.speedup_bounds import SpeedupBound, speedup_bounds
from cusim.optimize.advice.trials import Trials
from cusim.predict.inputs import names_scenario
from cusim.predict.options import InputPath, Options
from cusim.schedule.parse.load import builtin_scenarios, load_scenario
from cusim.workload import Workload

_RANKING_SHARE = 0.85  # of the work


class Study(NamedTuple):
    summary: Summary  # of the input as it is
    form: InputForm
    cycles: float  # per iteration, or of the whole run if there is no loop
    findings: int  # findings of the checker that have to be fixed before any change is tried
    ranking: Ranking
    bounds: Sequence[SpeedupBound]  # the fastest first
    warnings: Sequence[CodeWarning]
    notes: Sequence[str]


def study(
    source: InputPath,
    options: Options,
    workload: Workload,
    machine: Machine,
    verdict: Verdict,
    progress: Callable[[float], None],
) -> Study:
    """`workload` is the unchanged input with the lines of its file, and `verdict` the checker's under any waivers."""
    subject, form = _editable(source, options, workload, machine)
    trials = Trials(subject, machine, options.memory, options.seed)
    hot = HotLoop(subject.original, trials.timeline)
    findings = sum(finding.fault != Fault.UNCHECKED for finding in verdict.findings)
    ranking = Ranking() if findings else rank(trials, hot, lambda share: progress(share * _RANKING_SHARE))
    bounds = sorted(speedup_bounds(trials, hot), key=lambda each: each.cycles)
    progress(1.0)
    summary = summarize(replace(trials.timeline, workload=replace(trials.timeline.workload, code=workload.code)))
    notes = (*workload.assumptions, *verdict.notes, *ranking.notes)
    return Study(summary, form, trials.now.cycles, findings, ranking, bounds, list(code_warnings(hot)), notes)


def _editable(source: InputPath, options: Options, workload: Workload, machine: Machine) -> tuple[Subject, InputForm]:
    if names_scenario(source):
        form = InputForm.BUILT_IN if Path(workload.file) in builtin_scenarios().values() else InputForm.SCENARIO
        return ScenarioSubject(load_scenario(source, options.scenario_settings), machine), form
    binary = is_binary(read_bytes(Path(source), limits.ASSEMBLY_BYTES))
    return KernelSubject(workload), InputForm.CODE_OBJECT if binary else InputForm.ASSEMBLY
