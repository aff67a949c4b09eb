"""A resident wave: its instruction buffer, interlocks and counters."""

from typing import Final

from librt.strings import BytesWriter, write_i64_le

from cusim.engine.operations import (
    BRANCH,
    INTERNAL,
    LDS,
    MATRIX,
    MEMORY,
    SCALAR,
    SCALAR_LOAD,
    VECTOR,
    PricedCode,
    PricedStep,
)
from cusim.engine.path import PathCursor
from cusim.isa.instruction import REGISTERS, Kind
from cusim.machine.description import Machine
from cusim.machine.occupancy import round_up
from cusim.timeline import State

NEVER: Final = 1 << 60  # later than any cycle, and still a machine word
RECORD: Final = 4  # numbers for each instruction in a log: tag and states, ready, issue, complete

_FETCH: Final = int(State.FETCH) << 4
_INTERLOCK: Final = int(State.INTERLOCK) << 4
_POLL: Final = int(State.POLL)
_MATRIX_BUSY: Final = int(State.MATRIX_BUSY)


class ResidentWave:
    """`operation` is the next to need a turn. It was first ready at `ready`, and tries again at `at`."""

    def __init__(self, path: PathCursor, machine: Machine, number: int, group: int, index: int) -> None:
        self.path, self.number, self.group, self.index = path, number, group, index
        self.simd = self.slot = self.begin = 0
        self.priority = 0
        self.reranked = self.finished = False
        self.log = BytesWriter()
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
        self._sources = [0] * REGISTERS * issue.scoreboard  # the State in which a wave waits for each register
        self._steps: list[PricedStep] = []
        self._next = 0  # index into `_steps`
        self._resume: tuple[list[PricedStep], int] | None = None  # those two, while a failed poll is retried
        self._detour = False
        self.operation: PricedStep

    def start(self, now: int) -> None:
        self.begin = self.at = self.ready = now
        first = self._advance()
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
            self._resume = self._steps, self._next
        self._steps, self._next = [*map(operations.get, self.operation.poll.retry), self.operation], 0
        self._detour = True

    def retire(self, now: int, complete: int, held: int = 0) -> None:
        """Issue `operation` now, and run on to the next one that needs a turn, which cannot be before `held`."""
        operation = self.operation
        while True:
            states = _POLL << 4 | _POLL if self._detour else self.gap | self.stall
            ready = now + operation.issue_cycles
            self._record(operation.tag | states, self.ready, now, complete or ready)
            if operation.to_memory:
                self._operands_at = now + operation.to_memory
            if operation.to_scalar:
                self._scalar_at = now + operation.to_scalar
            following = self._advance()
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
            if following.code_line is not None:
                fetched = max(fetched, following.code_line.arrival(ready))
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
        operation = self.operation
        busy, hold, latency = operation.busy, operation.issue_cycles, operation.latency
        if self._fetched_next > now + busy or self._detour:
            return now
        states, ready = self.gap | self.stall, self.ready
        first, self._next = self._next, min(self._next + min(most, operation.streak), len(self._steps))
        for index in range(first, self._next):
            self._record(operation.tag | states, ready, now, now + latency)
            if operation.finishes:
                self._fetched, self._fetched_next = self._fetched_next, now + self._fetch_latency
            operation, states, ready, now = self._steps[index], _MATRIX_BUSY, now + hold, now + busy
        self.operation, self.ready, self.gap, self.stall = operation, ready, states & 0xF0, states & 0x0F
        return now

    def state(self, now: int) -> tuple[object, ...]:
        """All that decides this wave's future, with times counted from `now`, apart from its count of repeats."""

        def ahead(*times: int) -> tuple[int, ...]:
            return tuple([max(time - now, -self._fetch_interval) for time in times])

        def pending(times: list[int]) -> tuple[int, ...]:
            return tuple(time - now for time in times if time > now)

        place = (self.path.segment, len(self._steps) - self._next, self._resume and self._resume[1])
        gates = ahead(self._operands_at, self._memory_at, self._scalar_at, self._branch_at)
        board = ahead(*self._registers) if self._registers else ()
        turn = None if self.at == NEVER else self.at - now
        counters = (pending(self.memory), pending(self.lds), pending(self.scalar))
        return (place, self.priority, turn, ahead(self._fetched, self._fetched_next), gates, board, counters)

    def horizon(self) -> int:
        """The latest time that this wave has committed to."""
        return max(self.ready, *self.memory[-1:], *self.lds[-1:], *self.scalar[-1:], 0)

    def _record(self, tag: int, ready: int, issue: int, complete: int) -> None:
        write_i64_le(self.log, tag)
        write_i64_le(self.log, ready)
        write_i64_le(self.log, issue)
        write_i64_le(self.log, complete)

    def _advance(self) -> PricedStep | None:
        if self._next == len(self._steps) and self._resume is not None:
            self._steps, self._next = self._resume
            self._resume = None
        if self._next == len(self._steps):
            self._steps, self._next = self.path.next_lap(), 0
            if not self._steps:
                return None
        self._next += 1
        return self._steps[self._next - 1]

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
            for register in issued.writes:
                registers[register], self._sources[register] = complete, source
        if now + issued.stall > self.ready:
            self.at = self.ready = now + issued.stall + -(now + issued.stall) % self._period
            self.gap = _INTERLOCK
        latest = self.ready
        for register in self.operation.uses:
            if registers[register] > latest:
                latest, self.gap = registers[register], self._sources[register] << 4
        if latest > self.ready:
            self.at = self.ready = latest + -latest % self._period

    def _internal(self, operation: PricedStep, now: int) -> int:
        """When an instruction that needs no turn retires."""
        if operation.kind is Kind.WAIT:
            return self.drained(now, operation.vmcnt, operation.lgkmcnt)
        if operation.kind is Kind.PRIORITY:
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


_SOURCES: Final = {MATRIX: State.INTERLOCK, VECTOR: State.INTERLOCK, LDS: State.WAIT_LDS, MEMORY: State.WAIT_MEMORY}
