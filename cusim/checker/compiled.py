"""Checking a compiled kernel for every launch that the given arguments leave open."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from cusim.checker.breaches import BreachFinder
from cusim.checker.findings import Fault, Verdict
from cusim.checker.paths.workload import cheap_to_compare, covering_workload
from cusim.checker.verdict import verdict_from
from cusim.checker.waivers import waivers_for
from cusim.emulator.paths.kernel_args import Values
from cusim.emulator.paths.workgroup import LaunchRequest
from cusim.isa.instruction import Kind
from cusim.isa.kernel import Kernel
from cusim.machine.description import Machine
from cusim.workload import Workload


def check_kernel(
    kernel: Kernel,
    machine: Machine,
    *,
    waves: int | None = None,
    args: Values | None = None,
    lds: int | None = None,
    waive: Iterable[str | int] | str = (),
) -> tuple[Verdict, Workload]:
    """The verdict, and the workload with all the paths that it rests on."""
    notes = list(kernel.assumptions)
    with np.errstate(all="ignore"):
        block = LaunchRequest(kernel, machine, args or {}, lds).block(waves, notes)
    traced = cheap_to_compare(kernel)
    workload = covering_workload(kernel, machine, block, args or {}, lds, traced)
    finder = BreachFinder(workload, machine)
    paths = [(witness, list(each)) for witness, each in finder.breaches()]
    # To trace what is written often takes most of a kernel's instructions, and is then done only for writes that race.
    pairs = {each.indexes for _, breaches in paths for each in breaches if each.fault == Fault.WRITE_AFTER_WRITE}
    alike = (
        pair for pair in pairs if {workload.code[index].kind for index in pair} in ({Kind.LDS_WRITE}, {Kind.LOAD_LDS})
    )
    compared = {index for pair in alike for index in pair}
    if not (finder.gave_up or compared <= traced):
        workload = covering_workload(kernel, machine, block, args or {}, lds, compared | traced)
        paths = [(witness, list(each)) for witness, each in BreachFinder(workload, machine).breaches()]
    verdict = verdict_from(paths, workload, waivers_for(workload, waive))
    keys = workload.coverage.open_arguments if workload.coverage else ()
    if keys and any(finding.fault == Fault.UNCHECKED for finding in verdict.findings):
        options = " ".join(f"--arg {key}=N" for key in keys)
        notes.append(f"LDS addresses depend on values that were not given ({options}).")
    return verdict, replace(workload, assumptions=tuple(notes))
