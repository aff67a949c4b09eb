"""Runs a whole grid of a kernel on NumPy buffers, one workgroup after another. It models order, not time."""

import math
import random
from collections.abc import Callable, Mapping, Sequence
from enum import Enum, auto
from functools import cache, partial
from itertools import product

import numpy as np

from cusim import limits
from cusim.emulator.arguments import Packer, with_hidden
from cusim.emulator.entry import (
    ARGUMENTS_ADDRESS,
    PACKET_ADDRESS,
    Size,
    as_size,
    dispatch_packet,
    hidden_arguments,
    start_wave,
    wave_count,
)
from cusim.emulator.execute.endless_loops import find_endless_loop
from cusim.emulator.execute.memory import AddressSpace, Bytes, FaultError
from cusim.emulator.execute.running import COMPLETIONS, Lateness, RunningWave
from cusim.emulator.execute.transfers import transfer_of
from cusim.emulator.jumps import EndlessError, endless, indirect_jump
from cusim.emulator.semantics.effects import decoding, effect_of, refusal
from cusim.emulator.semantics.indexing import Indexed, indexed_instructions, require_straight_code
from cusim.emulator.semantics.registers import UnsupportedError
from cusim.emulator.semantics.scalar import CONDITIONS
from cusim.errors import DeadlockError, InputError, suggestion
from cusim.isa.instruction import LDS_KINDS, M0, MEMORY_KINDS, VECTOR_KINDS, VGPR, Instruction, Kind
from cusim.isa.kernel import Kernel
from cusim.isa.mode import ROUNDING, SKIP_VECTOR
from cusim.isa.waitcnt import outstanding_after
from cusim.machine.load import load_machine

_SPIN_LENGTH = 64  # instructions in the longest loop that may be waiting for another wave
_LONG_PATH = 20_000  # instructions of one wave, after which it pays to look for an endless loop
_NO_EFFECT = (
    "s_nop",
    "v_nop",
    "s_sleep",
    "s_wakeup",
    "s_setprio",
    "s_icache_inv",
    "s_ttracedata",
    "s_set_gpr_idx_off",
    "v_clrexcp",
    "s_incperflevel",
    "s_decperflevel",
)
_SKIPPABLE = VECTOR_KINDS | LDS_KINDS | MEMORY_KINDS
_UNSTATED_SCRATCH = 1 << 14  # bytes for each lane, where a listing uses scratch and cannot say how much


class Stop(Enum):
    """Why a wave stops, so that the next one runs."""

    BARRIER = auto()
    END = auto()
    LOOPED = auto()  # it took the back edge of a short loop, which may be polling a flag
    STUCK = auto()  # it did so again with no register changed


Step = Callable[[RunningWave], Stop | None]
EndlessLoopFinder = Callable[[Size, int], EndlessError | None]  # of a workgroup's id and a wave's number


def launch(
    kernel: Kernel,
    grid: int | Sequence[int],
    block: int | Sequence[int],
    args: Sequence[object],
    *,
    lds: int | None = 0,
    completion: str = "early",
    order: str | int = "forward",
) -> None:
    """Run `grid` workgroups of `block` work-items with `lds` bytes of dynamic LDS (None: all that there is).

    Arrays among `args` are passed as pointers and changed in place. `completion` is a key of COMPLETIONS. Between
    barriers the waves run one at a time, in the `order` "forward" or "reverse", or shuffled with that seed.
    """
    packer = Packer(kernel)
    launch_packed(kernel, grid, block, packer.segment(args), packer.buffers, lds, completion, order)


def launch_packed(
    kernel: Kernel,
    grid: int | Sequence[int],
    block: int | Sequence[int],
    kernarg: bytes,
    buffers: Mapping[str, tuple[int, Bytes]],
    lds: int | None,
    completion: str,
    order: str | int,
) -> None:
    """As `launch`, from an argument segment and the named buffers at the addresses that it holds."""
    grid, block = as_size(grid, "grid"), as_size(block, "block")
    if completion not in COMPLETIONS:
        raise InputError(f"'{completion}' is no completion. {suggestion(str(completion), COMPLETIONS)}")
    if not isinstance(order, int) and order not in ("forward", "reverse"):
        raise InputError(f"'{order}' is no order of waves. Give 'forward', 'reverse' or an integer seed.")
    lds_bytes = _require_fit(kernel, grid, block, lds)
    dynamic_lds = lds_bytes - kernel.lds_bytes
    segment = with_hidden(kernel, kernarg, hidden_arguments(grid, block, dynamic_lds))
    constants = {
        "the argument segment": (ARGUMENTS_ADDRESS, segment),
        "the dispatch packet": (PACKET_ADDRESS, dispatch_packet(kernel, grid, block, lds_bytes)),
    }
    memory = AddressSpace(
        {name: (at, np.frombuffer(data, np.uint8)) for name, (at, data) in constants.items()} | {**buffers}
    )
    runner = _Runner(kernel, order, partial(find_endless_loop, kernel, segment, grid, block, dynamic_lds))
    with np.errstate(all="ignore"):
        for z, y, x in product(*map(range, reversed(grid))):
            waves = _waves(kernel, wave_count(block), memory, lds_bytes, COMPLETIONS[completion])
            for number, wave in enumerate(waves):
                start_wave(
                    wave, kernel, block, (x, y, z), number, lambda at: int.from_bytes(segment[at : at + 4], "little")
                )
            runner.run(waves, (x, y, z), str(x if grid[1:] == (1, 1) else (x, y, z)))


def _require_fit(kernel: Kernel, grid: Size, block: Size, lds: int | None) -> int:
    """The bytes of LDS that a workgroup gets."""
    machine = load_machine(kernel.target)
    limits.require_within(math.prod(grid), limits.EMULATED_WORKGROUPS, "workgroups", kernel.file)
    most = kernel.max_workgroup_size or machine.unit.workgroup_waves * machine.unit.lanes
    if math.prod(block) > most or kernel.workgroup_size not in (None, block):
        allowed = kernel.workgroup_size or f"at most {most} work-items"
        raise InputError(f"{kernel.name} was compiled for a block of {allowed}, not {block}", kernel.file)
    if kernel.entry.mode & ROUNDING:
        raise InputError(f"{kernel.name} sets a rounding mode. The emulator only rounds to nearest.", kernel.file)
    room = machine.lds.size - kernel.lds_bytes
    if not isinstance(lds, int | np.integer | None) or not 0 <= (lds or 0) <= room:
        raise InputError(f"{kernel.name} can have 0 to {room:,} bytes of dynamic LDS, not {lds!r}", kernel.file)
    return kernel.lds_bytes + (room if lds is None else lds)


def _waves(kernel: Kernel, count: int, memory: AddressSpace, lds_bytes: int, late: Lateness) -> list[RunningWave]:
    lds = AddressSpace({"the workgroup's LDS": (0, np.full(lds_bytes, 0xFF, np.uint8))})
    scratch = kernel.scratch_bytes or _UNSTATED_SCRATCH * any(step.private for step in kernel.code)
    return [RunningWave(memory, lds, scratch, late, kernel.entry.start) for _ in range(count)]


class _Runner:
    """Runs workgroups of one kernel."""

    def __init__(self, kernel: Kernel, order: str | int, find_endless: EndlessLoopFinder) -> None:
        self._find_endless: EndlessLoopFinder | None = find_endless  # slow, so it is called once
        self._kernel, self._order, self._random = kernel, order, random.Random(order)
        self._steps: list[Step] = [*[self._bind] * len(kernel.code), _end]
        self._indexed = indexed_instructions(kernel.code)
        self._may_skip = any(each.opcode.startswith(("s_setvskip", "s_setreg")) for each in kernel.code)

    def run(self, waves: list[RunningWave], workgroup: Size, name: str) -> None:
        stops = dict.fromkeys(waves[::-1] if self._order == "reverse" else waves, Stop.LOOPED)
        wave = waves[0]
        try:
            while live := [wave for wave, stop in stops.items() if stop is not Stop.END]:
                ready = [wave for wave in live if stops[wave] is not Stop.BARRIER] or live
                if isinstance(self._order, int):
                    self._random.shuffle(ready)
                for wave in ready:
                    stops[wave] = self._advance(wave, _LONG_PATH) or self._advance_to_limit(wave, workgroup, waves)
                if all(stops[wave] is Stop.STUCK for wave in ready):
                    # An access that nobody waits for finishes some time, and may be what the spins need.
                    wave, queue = next(((wave, q) for wave in live for q in wave.queues if q), (wave, None))
                    if not queue:
                        raise self._deadlock(waves, stops, name)
                    wave.drain(queue, len(queue) - 1)
        except UnsupportedError as error:
            raise refusal(self._kernel.code[wave.at], error, self._kernel.file) from None
        except FaultError as fault:
            instruction = self._kernel.code[wave.at]
            message = f"'{instruction.text}' {fault} (workgroup {name}, wave {waves.index(wave)})"
            raise InputError(message, self._kernel.file, instruction.line) from None

    def _advance(self, wave: RunningWave, most: int) -> Stop | None:
        """Up to the wave's next stop; None if it has executed `most` instructions in all before that."""
        steps = self._steps
        for executed in range(wave.executed + 1, most + 1):
            wave.at = at = wave.pc
            wave.pc = at + 1
            if stop := steps[at](wave):
                wave.executed = executed
                return stop
        wave.executed = max(wave.executed, most)
        return None

    def _advance_to_limit(self, wave: RunningWave, workgroup: Size, waves: list[RunningWave]) -> Stop:
        find_endless, self._find_endless = self._find_endless, None
        if find_endless and (error := find_endless(workgroup, waves.index(wave))):
            raise error
        if stop := self._advance(wave, limits.EMULATED_INSTRUCTIONS):
            return stop
        raise endless(self._kernel, wave.at, f"{limits.EMULATED_INSTRUCTIONS:,} instructions")

    def _deadlock(self, waves: list[RunningWave], stops: dict[RunningWave, Stop], name: str) -> DeadlockError:
        doing = {Stop.STUCK: "spins", Stop.BARRIER: "waits at the barrier"}
        states = [
            f"wave {number} {doing[stops[wave]]} at line {self._kernel.code[wave.at].line}"
            for number, wave in enumerate(waves)
            if stops[wave] in doing
        ]
        return DeadlockError(f"workgroup {name} can never end: {', '.join(states)}", self._kernel.file)

    def _bind(self, wave: RunningWave) -> Stop | None:
        """Decode an instruction when a wave first reaches it, so that only code that runs must be supported."""
        with decoding():
            step = _step(self._kernel, wave.at, self._indexed.get(wave.at))
        if self._may_skip and self._kernel.code[wave.at].kind in _SKIPPABLE:
            step = _unless_skipped(step)
        self._steps[wave.at] = step
        return step(wave)


def _unless_skipped(step: Step) -> Step:
    return lambda wave: None if wave.mode & SKIP_VECTOR else step(wave)


def _trap(wave: RunningWave) -> Stop:
    raise FaultError("aborts the kernel, as a failed assertion does")


def _end(wave: RunningWave) -> Stop:
    for queue in wave.queues:
        wave.drain(queue, 0)
    return Stop.END


def _wait(instruction: Instruction) -> Step:
    vmcnt, lgkmcnt = outstanding_after(instruction)

    def step(wave: RunningWave) -> None:
        if lgkmcnt is not None:
            wave.drain(wave.lds_queue, lgkmcnt)
        if lgkmcnt == 0:  # scalar loads return in any order, so no other count says anything about them
            wave.drain(wave.scalar_queue, 0)
        if vmcnt is not None:
            wave.drain(wave.memory_queue, vmcnt)

    return step


def _branch(kernel: Kernel, index: int) -> Step:
    instruction = kernel.code[index]
    if index not in kernel.branches or instruction.opcode not in CONDITIONS:
        jump = indirect_jump(kernel, index)
        return lambda wave: setattr(wave, "pc", jump(wave))
    target, condition = kernel.branches[index], CONDITIONS[instruction.opcode]
    body = kernel.code[target : index + 1]
    may_spin = 0 < len(body) <= _SPIN_LENGTH and not any(step.kind in (Kind.MFMA, Kind.BARRIER) for step in body)
    rows = [register - VGPR for step in body for register in step.writes if register >= VGPR]

    def step(wave: RunningWave) -> Stop | None:
        if not condition.holds(wave):
            return None
        wave.pc = target
        if not may_spin:
            return None
        before, wave.spin = wave.spin, (index, wave.s.copy(), wave.v[rows].tobytes())
        return Stop.STUCK if wave.spin == before else Stop.LOOPED

    return step


def _barrier(wave: RunningWave) -> Stop:
    wave.spin = None
    return Stop.BARRIER


def _step(kernel: Kernel, index: int, move: Indexed | None) -> Step:
    instruction = kernel.code[index]
    kind = instruction.kind
    if instruction.opcode in _NO_EFFECT:
        return lambda _: None
    if kind in (Kind.END, Kind.BARRIER):
        return _end if kind is Kind.END else _barrier
    if kind is Kind.WAIT:
        return _wait(instruction)
    if kind is Kind.BRANCH:
        return _branch(kernel, index)
    if kind in LDS_KINDS or kind in MEMORY_KINDS or kind is Kind.SMEM:
        return transfer_of(instruction)
    if instruction.opcode == "s_trap":
        return _trap
    if instruction.opcode == "s_set_gpr_idx_on":
        require_straight_code(kernel.code, index)
    if move:
        effect_at = cache(lambda m0: effect_of(move.at(m0), kernel.target))
        return lambda wave: effect_at(wave.s[M0])(wave)
    return effect_of(instruction, kernel.target)
