"""Whether a schedule survived its compiler: each wave's path through the AMD code must be the plan's, step for step."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain, cycle, islice
from typing import NamedTuple

from cusim.errors import CusimError
from cusim.isa.instruction import Instruction, Kind
from cusim.isa.waitcnt import COUNTER_NAMES, FIELD_LIMITS, counts_text
from cusim.machine.occupancy import occupancy
from cusim.schedule.lower import lower
from cusim.schedule.plan import operations as ops
from cusim.schedule.targets.amd import read_opcode
from cusim.workload import Workload

_ADDRESS_KINDS = frozenset({Kind.VALU, Kind.PACKED, Kind.TRANSCENDENTAL})
# The compiler may add these anywhere. Every other instruction must be one of the plan's.
_FREE_KINDS = _ADDRESS_KINDS | {Kind.SALU, Kind.SMEM, Kind.BRANCH, Kind.NOP, Kind.STORE, Kind.END}
_ANY_VALU = "a VALU instruction"
_NOTABLE = 0.05  # of the vector instructions that a loop should have, the share that is worth a remark
_DRAIN_LDS = "s_waitcnt lgkmcnt(0)"


class ScheduleLostError(CusimError):
    """The compiled code is not the schedule that the scenario describes."""

    exit_code = 1


class SpillError(ScheduleLostError):
    """The compiler ran out of registers."""


class _Expected(NamedTuple):
    signature: str
    origin: ops.Origin
    in_loop: bool


def verify_amd(plan: ops.Plan, workload: Workload) -> list[str]:
    """Raise ScheduleLostError unless `workload`, from the compiled kernel, runs the plan. Returns lesser remarks."""
    resources = workload.resources or plan.resources
    if resources.scratch_bytes:
        raise SpillError(
            f"{workload.file}: the compiler spilled {resources.scratch_bytes} bytes of registers for each lane. "
            "Use a smaller tile for each wave, or hold fewer fragments at once."
        )
    waves = workload.groups[0]
    added: Counter[str] = Counter()
    for program in plan.programs:
        for number in program.waves:
            path = waves[number].expand().steps.tolist()
            added |= _match_path(plan, _expected(plan, program, number), workload, path, number)
    remarks = []
    own = _planned_vector_work(plan)
    frequent = {opcode: count // plan.steps for opcode, count in (added - own).items() if count >= plan.steps > 2}
    if frequent and added.total() > own.total() * (1 + _NOTABLE):
        listed = ", ".join(f"{count} {opcode}" for opcode, count in sorted(frequent.items()))
        remarks.append(f"The compiler added vector instructions to each K step: {listed}.")
    planned, built = (occupancy(each, plan.machine).workgroups for each in (plan.resources, resources))
    if planned != built:
        remarks.append(f"A compute unit holds {built} of the kernel's workgroups, and {planned} of the scenario's.")
    return remarks


def _planned_vector_work(plan: ops.Plan) -> Counter[str]:
    """The vector instructions that the scenario has after its prologue and before its epilogue, in the busiest wave."""
    workload, counts = lower(plan), Counter[str]()
    last = {each.origin for program in plan.programs for each in program.epilogue}
    for wave in workload.waves():
        own: Counter[str] = Counter()
        for segment in wave.segments[1:]:
            for each in (workload.code[step] for step in segment.steps.tolist()):
                own[each.opcode] += segment.repeats * (
                    each.kind in _ADDRESS_KINDS and (each.source, each.line) not in last
                )
        counts |= own
    del counts["v_readfirstlane_b32"]
    return counts


def _match_path(
    plan: ops.Plan, expected: Iterator[_Expected], workload: Workload, path: list[int], wave: int
) -> Counter[str]:
    """Walks one wave's path beside the plan. Returns the vector instructions of its loop."""
    signatures = {index: _signature(workload.code[index]) for index in set(path)}
    added: Counter[str] = Counter()
    due, in_loop, scalar_load = next(expected, None), False, False
    for index in path:
        instruction, signature = workload.code[index], signatures[index]
        if due is not None and due.signature in (signature, instruction.kind in _ADDRESS_KINDS and _ANY_VALU):
            added[instruction.opcode] += in_loop and instruction.kind in _ADDRESS_KINDS
            matched, due = due, next(expected, None)
            in_loop = matched.in_loop and due is not None and due.in_loop
        elif instruction.kind in _FREE_KINDS:
            scalar_load |= instruction.kind == Kind.SMEM
            if in_loop and instruction.kind in _ADDRESS_KINDS and instruction.opcode != "v_readfirstlane_b32":
                added[instruction.opcode] += 1
        elif signature == _DRAIN_LDS and scalar_load:
            scalar_load = False  # the compiler's own wait, for the kernel's arguments or the clock
        else:
            raise _mismatch(plan, due, wave, f"`{instruction.text}` at {workload.file}:{instruction.line}")
    if due is not None:
        raise _mismatch(plan, due, wave, f"the end of {workload.file}")
    return added


def _mismatch(plan: ops.Plan, due: _Expected | None, wave: int, found: str) -> ScheduleLostError:
    if due is None:
        wanted = "has finished its schedule"
    else:
        wanted = f"should come to `{due.signature}` of step '{due.origin.text}' ({plan.file}:{due.origin.line})"
    return ScheduleLostError(
        f"the schedule did not survive compilation: wave {wave} {wanted}, but comes to {found}. "
        "Try another compiler, by setting CUSIM_LLVM."
    )


def _expected(plan: ops.Plan, program: ops.Program, wave: int) -> Iterator[_Expected]:
    def resolved(operations: tuple[ops.Operation, ...], in_loop: bool) -> list[_Expected]:
        return [
            _Expected(signature, operation.origin, in_loop)
            for operation in operations
            for signature in _signatures(plan, operation, wave)
        ]

    steps = islice(cycle([resolved(body, True) for body in program.loop]), plan.steps)
    return chain(resolved(program.prologue, False), chain.from_iterable(steps), resolved(program.epilogue, False))


def _signatures(plan: ops.Plan, operation: ops.Operation, wave: int) -> list[str]:
    """What `_signature` gives for the instructions that stand for an operation in this wave."""
    match operation:
        case ops.Barrier(waves=waves) | ops.Priority(waves=waves) if waves is not None and wave not in waves:
            return []
        case ops.Barrier():
            return ["s_barrier"]
        case ops.Priority(level=level):
            return [f"s_setprio {level}"]
        case ops.Wait(vmcnt=vmcnt, lgkmcnt=lgkmcnt):
            return [] if vmcnt is None and lgkmcnt is None else [_wait(vmcnt, lgkmcnt)]
        case ops.Fetch(width=width):
            return [f"{width}-byte load to LDS"]
        case ops.Load(width=width):
            return [f"{width}-byte load"]
        case ops.Read():
            return [read_opcode(operation)]
        case ops.Valu(function=function) if function.endswith("_across") and plan.machine.target == "gfx942":
            return ["ds_bpermute_b32", _DRAIN_LDS]
        case ops.Valu(function=function):
            return {"same": [], "power_of_2": ["v_exp_f32"]}.get(function, [_ANY_VALU])
        case ops.Write(registers=registers):
            return [f"ds_write_b{32 * registers.width}"]
        case ops.Mfma():
            return [plan.mfma_opcode]
        case ops.ClearFlags():
            return ["ds_write_b32", _DRAIN_LDS] if wave == 0 else []
        case ops.RaiseFlag():
            return ["ds_add_u32"]
        case ops.Await():
            return ["ds_read_b32", _DRAIN_LDS]
        case ops.Plain(opcode=opcode):
            return [opcode]
    return []


def _signature(instruction: Instruction) -> str:
    """An instruction without its registers and addresses."""
    match instruction.kind:
        case Kind.WAIT:
            return _wait(instruction.vmcnt, instruction.lgkmcnt)
        case Kind.PRIORITY:
            return f"s_setprio {instruction.immediate}"
        case Kind.LOAD_LDS:
            return f"{instruction.width}-byte load to LDS"
        case Kind.LOAD:
            return f"{instruction.width}-byte load"
    return instruction.opcode


def _wait(vmcnt: int | None, lgkmcnt: int | None) -> str:
    # A counter's largest value waits for nothing.
    counts = {at: count for at, count in enumerate((vmcnt, lgkmcnt)) if count != FIELD_LIMITS[COUNTER_NAMES[at]]}
    return f"s_waitcnt {counts_text(counts)}".rstrip()
