"""A scenario that races computes a wrong product, so it is neither timed nor built."""

from cusim.checker.findings import Fault
from cusim.checker.fix_text import fix_sentence
from cusim.checker.verdict import check_workload
from cusim.checker.waivers import waivers_in
from cusim.errors import InputError
from cusim.machine.description import Machine
from cusim.workload import Workload


def refuse_races(workload: Workload, machine: Machine, text: str) -> None:
    """Raise an InputError with the first finding that no comment in the scenario's `text` waives."""
    verdict = check_workload(workload, machine, waive=waivers_in(text, workload))
    if findings := [finding for finding in verdict.findings if finding.fault != Fault.UNCHECKED]:
        first = next((finding for finding in findings if finding.edits), findings[0])
        steps = [workload.code[site.index] for site in first.sites]
        between = " and ".join(f"`{step.source}` on line {step.line}" for step in steps)
        more = f" `cusim check` lists all {len(findings)} findings." if len(findings) > 1 else ""
        raise InputError(
            f"the result may be wrong: {first.fault} at {between}. {first.cause} {fix_sentence(first, workload)}{more} "
            "To time it as it is, set `timing_only = true`.",
            workload.file,
            steps[-1].line,
        )
