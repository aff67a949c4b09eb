"""The local data share: a pair of buses for each group of SIMDs, one array of banks, and the flags that live in it."""

from collections import defaultdict, deque

from cusim.engine.gate import Gate
from cusim.engine.operations import PricedStep
from cusim.engine.usage import Usage
from cusim.machine.description import Machine
from cusim.workload import POLL_TESTS, Poll, Signal


class LdsBus:
    """The way from some SIMDs to the banks and back."""

    def __init__(self, machine: Machine) -> None:
        self.inbound = Gate(machine.issue.period, machine.lds.queue)
        self.reply = Usage()


class LdsUnit:
    """Serves instructions in the order in which they issue."""

    def __init__(self, machine: Machine) -> None:
        self.buses = [LdsBus(machine) for _ in range(machine.unit.simds // machine.lds.simds_per_bus)]
        self.banks = Usage()
        self.flags: defaultdict[tuple[int, int], int] = defaultdict(int)  # by workgroup and address
        self.signals = 0
        self._latency = machine.lds.latency
        self._release = machine.lds.queue_release
        self._flush = machine.lds.barrier_flush
        self._flushed = 0  # when the last flush ends
        self._arrivals: deque[tuple[int, int, int]] = deque()  # loads to LDS: time, bank cycles, wave

    def serve(self, bus: LdsBus, operation: PricedStep, now: int, wave: int) -> int:
        """Accept an instruction now, and return when it completes."""
        bus.inbound.free = sent = now + operation.busy
        banks = self.banks
        if self._arrivals:
            self.write_arrivals(max(sent, banks.free))
        end = banks.book(sent, operation.banks, wave)
        if operation.reply:
            # Data leaves while later phases are still being read, so the two overlap.
            end = bus.reply.book(end - operation.overlap, operation.reply, wave)
        bus.inbound.enqueue(end + self._release)
        return end + self._latency

    def hand_on(self, bus: LdsBus, operation: PricedStep, now: int, room: int, multiplying: bool) -> int:
        """Queue a memory instruction, and return when it leaves. Until its pipe has `room` it blocks all behind it."""
        bus.inbound.free = sent = now + operation.busy
        left = max(sent, self.banks.free, room)
        if multiplying:
            left += operation.matrix_block
            bus.reply.free = max(bus.reply.free, now + operation.matrix_send)
        self.banks.free = left
        bus.inbound.enqueue(left + self._release)
        return left

    def flush(self, now: int) -> None:
        """Part the accesses before a barrier from those after it. Barriers with no access between share one flush."""
        if self._flush and self._flushed != self.banks.free > now:
            self._flushed = self.banks.free = self.banks.free + self._flush

    def expect(self, time: int, cycles: int, wave: int) -> None:
        """Note data that memory will write to LDS. It has priority at the banks."""
        self._arrivals.append((time, cycles, wave))

    def write_arrivals(self, until: int) -> None:
        arrivals = self._arrivals
        while arrivals and arrivals[0][0] <= until:
            until = max(until, self.banks.book(*arrivals.popleft()))

    def signal(self, group: int, signal: Signal, repeat: int) -> None:
        value = signal.value + repeat * signal.stride
        self.flags[group, signal.address] = value + (self.flags[group, signal.address] * (signal.operation == "add"))
        self.signals += 1

    def satisfies(self, group: int, poll: Poll, repeat: int) -> bool:
        return bool(POLL_TESTS[poll.until](self.flags[group, poll.address], poll.value + repeat * poll.stride))

    def state(self, now: int) -> tuple[object, ...]:
        self.write_arrivals(now)
        buses = [(bus.inbound.state(now), max(bus.reply.free - now, 0)) for bus in self.buses]
        return (
            *buses,
            max(self.banks.free - now, 0),
            max(self._flushed - now, 0),
            tuple((time - now, cycles) for time, cycles, _ in self._arrivals),
        )
