"""One SIMD, which gives its waves their turns."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from operator import attrgetter
from typing import Final

from cusim.engine.lds import LdsUnit
from cusim.engine.memory import MemoryPipe
from cusim.engine.operations import BARRIER, BRANCH, END, LDS, MATRIX, MEMORY, SCALAR, SCALAR_LOAD, VECTOR, PricedStep
from cusim.engine.wave import NEVER, ResidentWave
from cusim.isa.instruction import Kind
from cusim.machine.description import Machine
from cusim.machine.occupancy import round_up
from cusim.timeline import State

_ARBITRATION: Final = int(State.ARBITRATION)
_MATRIX_BUSY: Final = int(State.MATRIX_BUSY)
_VALU_BUSY: Final = int(State.VALU_BUSY)
_LDS_QUEUE: Final = int(State.LDS_QUEUE)
_MEMORY_QUEUE: Final = int(State.MEMORY_QUEUE)
_GROUP: Final = attrgetter("group")
_COUNTED: Final = 64  # no counter tells more accesses apart


class Surroundings(ABC):
    """What the SIMDs of a compute unit share."""

    def __init__(self, machine: Machine, memory: MemoryPipe) -> None:
        self.machine, self.memory = machine, memory
        self.lds = LdsUnit(machine)
        # Called once, with the cycle and the SIMD, at the start of the next turn of any SIMD.
        self.pause: Callable[[int, int], None] | None = None

    @abstractmethod
    def arrive(self, wave: ResidentWave, now: int) -> None: ...
    @abstractmethod
    def end(self, wave: ResidentWave, now: int) -> None: ...
    @abstractmethod
    def poll(self, wave: ResidentWave) -> None: ...


class Simd:
    """Issues by priority, then age.

    It runs ahead of the unit's clock while nothing outside can change what its waves do, and waits for the clock before
    it touches anything shared.
    """

    def __init__(self, number: int, unit: Surroundings) -> None:
        machine = unit.machine
        issue = machine.issue
        self.number, self.unit = number, unit
        self.waves: list[ResidentWave] = []  # in the order in which they win
        self.exposed = True  # another SIMD can release a barrier or start a workgroup without this one
        self.next_turn = 0  # the cycle that it waits for
        self._due = False  # whether it takes a turn in that cycle, or only looks at its waves
        self._unserved: list[ResidentWave] | None = None  # the rest of a turn that had to wait for the clock
        self.matrix_at = 0
        self._stolen = 0  # cycles of the register file that accesses take from the next MFMA
        self.bus = unit.lds.buses[number // machine.lds.simds_per_bus]
        self._period = issue.period
        self._single, self._fair, self._by_workgroup = issue.single, issue.single and issue.fair, issue.by_workgroup
        # An MFMA is in flight for this long after it has left the pipe.
        self._matrix_tail = max([0, *(group.latency - group.cycles for group in machine.matrix.values())])
        self._scoreboard = issue.scoreboard
        self._to_memory = round_up(issue.scalar_to_memory, issue.period)
        self._to_branch = round_up(issue.scalar_to_branch, issue.period)
        self._clauses = machine.memory.clauses
        self._counter_limit = machine.memory.counter_limit
        # The next turn in which each can issue. `_after` times are the ends of an MFMA's shadow.
        self._vector_at = self._side_at = self._scalar_at = self._branch_at = self._any_at = 0
        self._valu_after = self._packed_after = self._memory_after = 0

    def rank(self) -> None:
        self.waves = sorted(self.waves, key=lambda wave: (-wave.priority, 0 if self._fair else wave.number))

    def wake(self, at: int) -> None:
        """Tell the SIMD that one of its waves can now go on at `at`."""
        if at < self.next_turn:
            self.next_turn, self._due = 0, False  # so it looks at its waves again before any other SIMD goes on

    def proceed(self) -> None:
        """Take the turn that the clock has come to, and run ahead until `next_turn` needs the clock again."""
        unit, now, due = self.unit, self.next_turn, self._due
        if due and unit.pause is not None and not self._unserved:
            unit.pause(now, self.number)
        while True:
            if not due:
                now = NEVER
                for wave in self.waves:
                    now = min(now, wave.at)
                if self.exposed or unit.pause is not None:
                    self.next_turn, self._due = now, True
                    return
            waves, self._unserved = self._unserved or self.waves, None
            for index, wave in enumerate(waves):
                if wave.at > now:
                    continue
                port = END if wave.finished else wave.operation.port
                if port >= LDS and not due:
                    self.next_turn, self._due, self._unserved = now, True, waves[index:]
                    return
                if self._single and port <= MEMORY:
                    self._issue_alone(port, wave, now)
                else:
                    self._issue(port, wave, wave.operation, now)
                if wave.reranked:
                    wave.reranked = False
                    self.rank()
            due = False

    def _issue(self, port: int, wave: ResidentWave, operation: PricedStep, now: int) -> None:
        if port == MATRIX:
            self._matrix(wave, operation, now)
        elif port == VECTOR:
            self._vector(wave, operation, now)
        elif port == LDS:
            self._lds(wave, operation, now)
        elif port == MEMORY:
            self._memory(wave, operation, now)
        elif port in (SCALAR, SCALAR_LOAD):
            self._scalar(wave, operation, now)
        elif port == BRANCH:
            self._branch(wave, operation, now)
        elif port == BARRIER:
            wave.at, wave.stall = NEVER, State.BARRIER
            self.unit.arrive(wave, now)
        elif wave.finished:
            self.unit.end(wave, now)
        else:  # s_endpgm first waits for all counters
            wave.retire(wave.drained(now, 0, 0), 0)

    def _issue_alone(self, port: int, wave: ResidentWave, now: int) -> None:
        """Try a turn on a SIMD that issues one instruction at a time."""
        if self._any_at > now:
            self._refuse(wave, self._any_at, _ARBITRATION)
            return
        records = len(wave.log)
        self._issue(port, wave, wave.operation, now)
        if len(wave.log) > records:
            self._any_at = now + self._period
            if self._fair and self.waves[-1] is not wave:
                others = [other for other in self.waves if other is not wave]
                self.waves = [*others, wave]
                if self._by_workgroup:
                    self.waves.sort(key=_GROUP)

    def _refuse(self, wave: ResidentWave, until: int, state: int) -> None:
        wave.at = until + -until % self._period
        # A long wait in a queue stays the reason, though a turn is lost after it.
        if not wave.stall or (state != _ARBITRATION and wave.stall != _LDS_QUEUE and wave.stall != _MEMORY_QUEUE):
            wave.stall = state

    def _matrix(self, wave: ResidentWave, operation: PricedStep, now: int) -> None:
        if self.matrix_at > now:
            return self._refuse(wave, self.matrix_at, _MATRIX_BUSY)
        if self._vector_at > now:
            return self._refuse(wave, self._vector_at, _VALU_BUSY)
        if operation.streak and not self.exposed:
            # Until another wave stirs, nothing can come between these MFMAs.
            until = NEVER
            for other in self.waves:
                if other.at < until and other is not wave:
                    until = other.at
            if until > now + operation.busy:
                now = wave.stream(now, (until - now - 1) // operation.busy)
        start = now + operation.prefix if now == wave.ready else now
        self.matrix_at = end = start + operation.busy + self._stolen
        self._stolen = 0
        self._vector_at = held = start + self._period
        self._valu_after = start + operation.valu_after
        self._packed_after = start + operation.packed_after
        self._memory_after = start + operation.memory_after
        wave.retire(now, start + operation.latency, held)
        if wave.operation.port == MATRIX and wave.at < end and not wave.finished:
            wave.at, wave.stall = end + -end % self._period, _MATRIX_BUSY
        return None

    def _vector(self, wave: ResidentWave, operation: PricedStep, now: int) -> None:
        shadow = self._packed_after if operation.kind is Kind.PACKED else self._valu_after
        if shadow > now:
            return self._refuse(wave, shadow, _MATRIX_BUSY)
        if self._vector_at > now:
            return self._refuse(wave, self._vector_at, _VALU_BUSY)
        if operation.side_busy and self._side_at > now:
            return self._refuse(wave, self._side_at, _VALU_BUSY)
        if self.matrix_at <= now:
            # A ready MFMA beats a VALU instruction whatever their ages.
            for other in self.waves:
                if other.at <= now and other.operation.port == MATRIX and other.priority >= wave.priority:
                    return self._refuse(wave, now + 1, _ARBITRATION)
        self._vector_at = now + operation.busy
        if operation.side_busy:
            self._side_at = now + operation.side_busy
        return wave.retire(now, now + operation.latency if operation.latency else 0)

    def _scalar(self, wave: ResidentWave, operation: PricedStep, now: int) -> None:
        if self._scalar_at > now:
            return self._refuse(wave, self._scalar_at, _ARBITRATION)
        self._scalar_at = now + self._period
        complete = 0
        if operation.kind is Kind.SMEM:
            complete = self.unit.memory.serve_scalar(operation, now)
            wave.scalar += [complete] * (1 if operation.instruction.width <= 4 else 2)
        else:
            wave.after_scalar(now + self._to_memory, now + self._to_branch)
        return wave.retire(now, complete)

    def _branch(self, wave: ResidentWave, operation: PricedStep, now: int) -> None:
        if self._branch_at > now:
            return self._refuse(wave, self._branch_at, _ARBITRATION)
        self._branch_at = now + self._period
        return wave.retire(now, 0)

    def _lds(self, wave: ResidentWave, operation: PricedStep, now: int) -> None:
        if self._memory_after > now:
            return self._refuse(wave, self._memory_after, _MATRIX_BUSY)
        gate, lds = self.bus.inbound, self.unit.lds
        turn = gate.ask(self.number, now, now, operation.busy)
        if turn > now:
            return self._refuse(wave, turn, _LDS_QUEUE)
        complete = lds.serve(self.bus, operation, now, wave.number)
        if operation.matrix_delay and self.matrix_at > now:
            self._stolen += operation.matrix_delay
        pending = wave.lds
        if pending and pending[-1] > complete:
            complete = pending[-1]
        pending.append(complete)
        if len(pending) > 2 * _COUNTED:
            del pending[:_COUNTED]
        if operation.signal:
            lds.signal(wave.group, operation.signal, wave.path.repeat)
        if operation.poll:
            self.unit.poll(wave)
        wave.retire(now, complete)
        # Behind another SIMD's claim a refusal is certain, so the wave joins the line without spending a turn on it.
        if gate.claims and wave.operation.port == LDS and wave.at == now + operation.issue_cycles and not wave.finished:
            turn = gate.ask(self.number, now, wave.at, wave.operation.busy)
            if turn > wave.at:
                wave.at, wave.stall = turn, _LDS_QUEUE
        return None

    def _memory(self, wave: ResidentWave, operation: PricedStep, now: int) -> None:
        if self._memory_after > now:
            return self._refuse(wave, self._memory_after, _MATRIX_BUSY)
        pending, limit = wave.memory, self._counter_limit
        if len(pending) >= limit and pending[-limit] > now:
            return self._refuse(wave, pending[-limit], _MEMORY_QUEUE)
        pipe = self.unit.memory
        queued = operation.queued
        turn = self.bus.inbound.ask(self.number, now, now, operation.busy) if queued else pipe.ask(self.number, now)
        if turn > now:
            return self._refuse(wave, turn, _LDS_QUEUE if queued else _MEMORY_QUEUE)
        handed = now
        if queued:
            multiplying = self.matrix_at > max(now - self._matrix_tail, 0)
            handed = self.unit.lds.hand_on(self.bus, operation, now, pipe.gate.queue[0], multiplying)
        complete = pipe.serve(operation, handed, wave.number)
        if operation.matrix_delay and self.matrix_at > now:
            self._stolen += operation.matrix_delay
        if operation.banks:
            self.unit.lds.expect(complete - operation.banks, operation.banks, wave.number)
        if operation.kind is Kind.LOAD_LDS or not self._scoreboard:
            pending.append(complete)
            if len(pending) > 2 * limit:
                del pending[:limit]
        wave.retire(now, complete)
        if self._clauses and wave.operation.port == MEMORY and wave.at == now + self._period and not wave.finished:
            pipe.gate.keep(self.number, wave.at)
        return None

    def state(self, now: int) -> tuple[object, ...]:
        ports = (self._vector_at, self._scalar_at, self._branch_at, self._any_at, self.matrix_at + self._matrix_tail)
        shadows = (self._valu_after, self._packed_after, self._memory_after, self._side_at)
        order = tuple(wave.number for wave in self.waves)
        return order, self._stolen, *(max(time - now, 0) for time in (*ports, *shadows))
