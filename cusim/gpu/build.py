"""From a plan to a kernel that is known to run it: generate, compile, and check what the compiler made."""

from dataclasses import dataclass, replace
from pathlib import Path

from cusim.checker.findings import Fault, Finding
from cusim.checker.verdict import check_workload
from cusim.checker.wait_states import most_wait_states
from cusim.emulator.paths.compiled import kernel_workload
from cusim.gpu.compile import Compiled, compile_kernel
from cusim.gpu.verify_compiled import ScheduleLostError, SpillError, verify_amd
from cusim.gpu.verify_sass import is_sass, verify_sass
from cusim.isa.opcodes import is_nvidia
from cusim.isa.read import parse_kernel
from cusim.schedule.generate.program import Workarounds
from cusim.schedule.generate.source import KernelSource, generate
from cusim.schedule.lower import lower
from cusim.schedule.plan.operations import Plan
from cusim.schedule.plan.tensors import Attention
from cusim.schedule.targets.target import NVIDIA
from cusim.workload import Resources, Workload

_RACES = "The scenario has races or missing waits, and so has its kernel: `cusim check` lists them."


@dataclass(frozen=True, slots=True)
class Built:
    """A compiled kernel. `resources` are read from AMD code only. `remarks` are sentences for the user."""

    plan: Plan
    source: KernelSource
    compiled: Compiled
    resources: Resources | None = None
    remarks: tuple[str, ...] = ()
    then: "Built | None" = None  # the kernel that adds up the parts of a split K

    @property
    def kernels(self) -> list["Built"]:
        """In the order of their launches."""
        return [self, self.then] if self.then else [self]


class _WaitStatesError(ScheduleLostError):
    """The compiled code lacks wait states, which `guard` of them after each MFMA may supply."""

    def __init__(self, message: str, guard: int = 0) -> None:
        super().__init__(message)
        self.guard = guard


def build_kernel(plan: Plan, *, timed: bool = False, stem: str = "", texts: dict[str, str] | None = None) -> Built:
    """Generate and compile the plan's kernel. Raises ScheduleLostError if the compiler changed the schedule.

    Messages call its files `stem` with a suffix. `texts` receives their contents by name, even if the build fails.
    """
    texts = {} if texts is None else texts
    built = _build(plan, timed, stem, texts)
    return replace(built, then=_build(plan.then, False, stem and f"{stem}-reduce", texts)) if plan.then else built


def _build(plan: Plan, timed: bool, stem: str, texts: dict[str, str]) -> Built:
    def attempt(workarounds: Workarounds) -> Built:
        source = generate(plan, timed=timed, workarounds=workarounds)
        name = stem or source.name
        texts[f"{name}.hip"] = source.text
        compiled = compile_kernel(source.text, source.target, Path(name).name, exact_block=True, flags=source.flags)
        file = f"{name}.{listing_suffix(source, compiled)}"
        texts[file] = compiled.assembly
        return verified(plan, source, compiled, file)

    # A softmax must find its scores in place. Once any builtin MFMA uses AGPRs all do, and a small one moves its sums.
    moving = plan.target is not NVIDIA and (plan.resources.agprs > 0 or plan.mfma.m < 32)
    workarounds = Workarounds(in_place=moving and isinstance(plan.size, Attention))
    while True:
        try:
            return attempt(workarounds)
        except ScheduleLostError as error:
            # The compiler may move accumulators. It can then run out of registers, or give the old ones to a load
            # with no wait states, since it adds none before inline assembly.
            if isinstance(error, _WaitStatesError) and error.guard > workarounds.guard:
                workarounds = workarounds._replace(guard=error.guard)
            elif isinstance(error, SpillError | _WaitStatesError) and not workarounds.in_place:
                workarounds = Workarounds(in_place=True)
            else:
                raise


def listing_suffix(source: KernelSource, compiled: Compiled) -> str:
    return "s" if not is_nvidia(source.target) else "sass" if is_sass(compiled.assembly) else "ptx"


def verified(plan: Plan, source: KernelSource, compiled: Compiled, file: str) -> Built:
    """The kernel, once its assembly is seen to hold the plan. Messages call the assembly `file`."""
    if plan.target is NVIDIA:
        remarks = [_RACES] if check_workload(lower(plan), plan.machine).findings else []
        if is_sass(compiled.assembly):
            verify_sass(plan, compiled.assembly, file)
        else:
            remarks.append("Without nvdisasm, the order of the compiled code is unchecked.")
        return Built(plan, source, compiled, remarks=tuple(remarks))
    workload = kernel_workload(parse_kernel(compiled.assembly, file=file), plan.machine, args={"workgroup_id_x": 0})
    remarks = verify_amd(plan, workload)
    # The order can be right and a register still be copied while a load to it is pending.
    if findings := check_workload(workload, plan.machine).findings:
        own = {finding.fault for finding in check_workload(lower(plan), plan.machine).findings}
        if new := [finding for finding in findings if finding.fault not in own]:
            message = f"the compiled kernel has a fault that the scenario lacks. {_describe(new[0], workload)}"
            if any(finding.fault is not Fault.WAIT_STATES for finding in new):
                raise ScheduleLostError(message)
            raise _WaitStatesError(message, most_wait_states(workload))
        remarks.append(_RACES)
    return Built(plan, source, compiled, workload.resources, tuple(remarks))


def _describe(finding: Finding, workload: Workload) -> str:
    instructions = [workload.code[site.index] for site in (finding.first, finding.second) if site]
    return " ".join([finding.cause, *(f"See `{each.text}` at {workload.file}:{each.line}." for each in instructions)])
