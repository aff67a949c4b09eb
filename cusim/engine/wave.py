"""A resident wave: its instruction buffer, interlocks and counters."""

from collections.abc import Iterator
from itertools import islice
from operator import length_hint
from struct import Struct

from cusim.engine.operations import Port, PricedCode, PricedStep
from cusim.engine.path import PathCursor
from cusim.isa.instruction import REGISTERS, Kind
from cusim.machine.description import Machine
from cusim.machine.occupancy import round_up
from cusim.timeline import State

NEVER = 1 << 62
RECORD = 4  # numbers for each instruction in a log: tag and states, ready, issue, complete
_pack = Struct(f"{RECORD}q").pack

# Plain integers, because an enum member costs a look-up on each use in the inner loop.
INTERNAL, MATRIX, VECTOR, SCALAR, BRANCH, LDS, SCALAR_LOAD, MEMORY, BARRIER, END = map(int, Port)
_FETCH, _INTERLOCK, _POLL = State.FETCH << 4, State.INTERLOCK << 4, int(State.POLL)
_MATRIX_BUSY = int(State.MATRIX_BUSY)
_WAIT, _PRIORITY = Kind.WAIT, Kind.PRIORITY


class ResidentWave:
    """`operation` is the next to need a turn. It was first ready at `ready`, and tries again at `at`."""

    __slots__ = (
        "_branch_at",
        "_detour",
        "_fetch_interval",
        "_fetch_latency",
        "_fetched",
        "_fetched_next",
        "_laps",
        "_memory_at",
        "_operands_at",
        "_period",
        "_registers",
        "_resume",
        "_scalar_at",
        "_sources",
        "_steps",
        "at",
        "begin",
        "finished",
        "gap",
        "group",
        "index",
        "lds",
        "log",
        "memory",
        "number",
        "operation",
        "path",
        "priority",
        "ready",
        "reranked",
        "scalar",
        "simd",
        "slot",
        "stall",
    )

    def __init__(self, path: PathCursor, machine: Machine, number: int, group: int, index: int) -> None:
        self.path, self.number, self.group, self.index = path, number, group, index
        self.simd = self.slot = self.begin = 0
        self.priority = 0
        self.reranked = self.finished = False
        self.log = bytearray()
        self.at = self.ready = NEVER
        self.gap = self.stall = 0
        # When each outstanding access completes, in issue order.
        self.memory: list[int] = []
        self.lds: list[int] = []
        self.scalar: list[int] = []
        issue = machine.issue
        self._period = issue.period
        self._fetch_latency = round_up(issue.branch_taken, issue.period)
        self._fetch_interval = round_up(issue.fetch_interval, issue.period)
        self._fetched = self._fetched_next = 0  # arrivals of the current block of code and of the next
        self._operands_at = self._memory_at = self._scalar_at = self._branch_at = 0
        self._registers = [0] * REGISTERS if issue.scoreboard else None
        self._sources = [0] * REGISTERS
        self._laps = path.laps()
        self._steps: Iterator[PricedStep] = iter(())
        self._resume: Iterator[PricedStep] | None = None
        self._detour = False
        self.operation: PricedStep

    def start(self, now: int) -> None:
        self.begin = self.at = self.ready = now
        first = self._next_lap()
        if first is None:
            self.finished = True
        elif first.port == INTERNAL:
            self.operation = first
            self.retire(self._internal(first, now), 0)
        else:
            self.operation = first

    def after_scalar(self, to_memory: int, to_branch: int) -> None:
        """Start the interlocks of a SALU instruction."""
        self._memory_at, self._branch_at = to_memory, to_branch

    def retry(self, operations: PricedCode) -> None:
        """Run a failed trip of the current poll, and then the poll again."""
        assert self.operation.poll
        if self._resume is None:
            self._resume = self._steps
        self._steps = iter([*map(operations.get, self.operation.poll.retry), self.operation])
        self._detour = True

    def retire(self, now: int, complete: int, held: int = 0) -> None:
        """Issue `operation` now, and run on to the next one that needs a turn, which cannot be before `held`."""
        operation = self.operation
        while True:
            states = _POLL << 4 | _POLL if self._detour else self.gap | self.stall
            ready = now + operation.hold
            self.log += _pack(operation.tag | states, self.ready, now, complete or ready)
            if operation.to_memory:
                self._operands_at = now + operation.to_memory
            if operation.to_scalar:
                self._scalar_at = now + operation.to_scalar
            following = next(self._steps, None) or self._next_lap()
            if operation.finishes:
                self._fetched = arrival = self._fetched_next
                arrival += self._fetch_interval
                requested = now + self._fetch_latency
                self._fetched_next = arrival if arrival > requested else requested
            if following is None:
                self.finished = True
                self.at = self.ready = ready
                return
            if operation.port == BRANCH:
                self._refetch(now, operation, following)
            gap = 0
            if held > ready:
                ready, gap = held, _INTERLOCK
            fetched = self._fetched_next if following.crosses else self._fetched
            if fetched > ready:
                ready, gap = fetched, _FETCH
            port = following.port
            if port >= SCALAR:
                unlocked = self._unlocked(port)
                if unlocked > ready:
                    ready, gap = unlocked, _INTERLOCK
            self.operation, self.gap, self.stall = following, gap, 0
            self.at = self.ready = ready
            if self._registers is not None:
                self._scoreboard(self._registers, operation, now, complete)
            if port != INTERNAL:
                return
            operation, now, complete = following, self._internal(following, self.at), 0

    def stream(self, now: int, most: int) -> int:
        """Issue up to `most` MFMAs of a streak back to back from now, and return when the one after them issues."""
        operation, log = self.operation, self.log
        busy, hold, latency = operation.busy, operation.hold, operation.latency
        if self._fetched_next > now + busy or self._detour:
            return now
        states, ready = self.gap | self.stall, self.ready
        for following in islice(self._steps, min(most, operation.streak)):
            log += _pack(operation.tag | states, ready, now, now + latency)
            if operation.finishes:
                self._fetched, self._fetched_next = self._fetched_next, now + self._fetch_latency
            operation, states, ready, now = following, _MATRIX_BUSY, now + hold, now + busy
        self.operation, self.ready, self.gap, self.stall = operation, ready, states & 0xF0, states & 0x0F
        return now

    def state(self, now: int) -> tuple[object, ...]:
        """All that decides this wave's future, with times counted from `now`, apart from its count of repeats."""

        def ahead(*times: int) -> tuple[int, ...]:
            return tuple(max(time - now, -self._fetch_interval) for time in times)

        def pending(times: list[int]) -> tuple[int, ...]:
            return tuple(time - now for time in times if time > now)

        place = (self.path.segment, length_hint(self._steps), self._resume and length_hint(self._resume))
        gates = ahead(self._operands_at, self._memory_at, self._scalar_at, self._branch_at)
        board = ahead(*self._registers) if self._registers else ()
        turn = None if self.at == NEVER else self.at - now
        counters = (pending(self.memory), pending(self.lds), pending(self.scalar))
        return (place, self.priority, turn, ahead(self._fetched, self._fetched_next), gates, board, counters)

    def horizon(self) -> int:
        """The latest time that this wave has committed to."""
        return max(self.ready, *self.memory[-1:], *self.lds[-1:], *self.scalar[-1:], 0)

    def _next_lap(self) -> PricedStep | None:
        if self._resume is not None:
            self._steps, self._resume = self._resume, None
            if operation := next(self._steps, None):
                return operation
        self._steps = iter(next(self._laps, ()))
        return next(self._steps, None)

    def poll_succeeded(self) -> None:
        self._detour = False

    def _refetch(self, now: int, branch: PricedStep, following: PricedStep) -> None:
        """A branch drops the block that was fetched ahead, and a taken one the current block too."""
        arrival = now + self._fetch_latency
        if following.index != branch.index + 1 or branch.finishes:
            self._fetched, self._fetched_next = arrival, arrival + self._fetch_interval
        elif self._fetch_interval:
            self._fetched_next = max(self._fetched_next, arrival)

    def _unlocked(self, port: int) -> int:
        if port in (SCALAR, SCALAR_LOAD):
            return self._scalar_at
        if port == LDS:
            return self._operands_at
        if port == MEMORY:
            return max(self._operands_at, self._memory_at)
        return max(self._scalar_at, self._branch_at) if port == BRANCH else 0

    def _scoreboard(self, registers: list[int], issued: PricedStep, now: int, complete: int) -> None:
        """Hold `operation` for the stall that the instruction before it encodes, and for its registers."""
        if complete:
            source = _SOURCES.get(issued.port, State.WAIT_SCALAR)
            for register in issued.instruction.writes:
                registers[register], self._sources[register] = complete, source
        if now + issued.instruction.stall > self.ready:
            self.at = self.ready = round_up(now + issued.instruction.stall, self._period)
            self.gap = _INTERLOCK
        instruction = self.operation.instruction
        latest = max(instruction.reads + instruction.writes, key=registers.__getitem__, default=None)
        if latest is not None and registers[latest] > self.ready:
            self.at = self.ready = round_up(registers[latest], self._period)
            self.gap = self._sources[latest] << 4

    def _internal(self, operation: PricedStep, now: int) -> int:
        """When an instruction that needs no turn retires."""
        if operation.kind is _WAIT:
            return self.drained(now, operation.instruction.vmcnt, operation.instruction.lgkmcnt)
        if operation.kind is _PRIORITY:
            self.priority, self.reranked = operation.instruction.immediate & 3, True
        self.stall = State.SLEEP
        return now + operation.busy

    def drained(self, now: int, vmcnt: int | None, lgkmcnt: int | None) -> int:
        """The first turn from `now` in which no more than so many accesses are outstanding."""
        until = now
        if lgkmcnt is not None:
            scalar = self.scalar
            if scalar:
                scalar[:] = [time for time in scalar if time > now]
            pending = sorted(self.lds + scalar) if scalar else self.lds
            if len(pending) > lgkmcnt and pending[-1 - lgkmcnt] > until:
                until = pending[-1 - lgkmcnt]
                self.stall = State.WAIT_SCALAR if until in scalar else State.WAIT_LDS
        if vmcnt is not None and len(self.memory) > vmcnt and self.memory[-1 - vmcnt] > until:
            until = self.memory[-1 - vmcnt]
            self.stall = State.WAIT_MEMORY
        return until + -until % self._period


_SOURCES = {MATRIX: State.INTERLOCK, VECTOR: State.INTERLOCK, LDS: State.WAIT_LDS, MEMORY: State.WAIT_MEMORY}
