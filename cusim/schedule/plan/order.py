"""The order that barriers and flags give to a schedule's tile accesses, and the deadlocks among them."""

from itertools import groupby
from typing import NamedTuple

from msgspec import Struct

from cusim.errors import DeadlockError
from cusim.schedule.plan.operations import Await, Barrier, Fetch, Operation, Origin, RaiseFlag, Read, Write
from cusim.words import name_waves

Path = list[tuple[list[Operation], int]]  # sections, each with its K step


class Event(NamedTuple):
    """Some waves start to read a part of a buffer, or to fill their share of it. `clock` is a vector clock."""

    actor: int
    clock: tuple[int, ...]
    reads: bool
    buffer: str
    part: int
    step: int
    origin: Origin

    def precedes(self, other: "Event") -> bool:
        """Whether it comes first at any timing."""
        return self is not other and self.clock[self.actor] <= other.clock[self.actor]


class _Actor(Struct):
    """Waves that take the same path, which is kept reversed."""

    role: str
    waves: list[int]
    path: list[tuple[Operation, int]]
    clock: list[int]

    def learn(self, clock: list[int]) -> None:
        self.clock = list(map(max, self.clock, clock))


def ordered_events(programs: list[tuple[str, range, Path]], unroll: int, file: str) -> list[Event]:
    """Run each program, given as (role, waves, path), to its end with no regard to time."""
    actors = [actor for program in programs for actor in _actors(*program)]
    for actor in actors:
        actor.clock = [0] * len(actors)
    # Where the roles' loops differ in their barriers, the rounds drift apart. The checker says that better.
    in_step = len({sum(isinstance(each, Barrier) and t == 1 for each, t in actor.path) for actor in actors}) == 1
    events: list[Event] = []
    flags: dict[int, list[list[int]]] = {}  # the clock of each wave's signal
    while live := [actor for actor in actors if actor.path]:
        moved = [_advance(actor, actors.index(actor), unroll, flags, events) for actor in live]
        if any(moved):
            continue
        if not all(isinstance(actor.path[-1][0], Barrier) for actor in live):
            raise _deadlock(live, file)
        joined = [max(column) for column in zip(*(actor.clock for actor in live), strict=True)]
        for actor in live:
            actor.path.pop()
            if in_step:
                actor.learn(joined)
    return events


def _actors(role: str, waves: range, path: Path) -> list[_Actor]:
    steps: list[tuple[Operation, int]] = [
        (operation, t)
        for operations, t in path
        for operation in operations
        if isinstance(operation, Fetch | Write | Read | Barrier | RaiseFlag | Await)
    ]
    partial = list({each.waves for each, _ in steps if isinstance(each, Barrier) and each.waves is not None})
    actors = []
    for _, alike in groupby(waves, lambda wave: [wave in some for some in partial]):
        members = list(alike)
        own = [step for step in steps if not isinstance(step[0], Barrier) or members[0] in (step[0].waves or waves)]
        actors.append(_Actor(role, members, own[::-1], []))
    return actors


def _advance(actor: _Actor, number: int, unroll: int, flags: dict[int, list[list[int]]], events: list[Event]) -> bool:
    """Take an actor as far as it can go alone, and say whether it moved."""
    length, last = len(actor.path), None
    while actor.path and not isinstance(actor.path[-1][0], Barrier):
        operation, t = actor.path[-1]
        if isinstance(operation, Await):
            wanted = max(operation.value + operation.stride * (t // unroll), 0)
            if len(signals := flags.get(operation.address, [])) < wanted:
                break
            for clock in signals[:wanted]:
                actor.learn(clock)
        elif isinstance(operation, RaiseFlag):
            flags.setdefault(operation.address, []).extend([list(actor.clock)] * len(actor.waves))
        elif isinstance(operation, Fetch | Write | Read) and last != (last := (operation.origin, operation.tile, t)):
            actor.clock[number] += 1
            buffer, part, ahead = operation.tile
            reads = isinstance(operation, Read)
            events.append(Event(number, tuple(actor.clock), reads, buffer, part, t + ahead, operation.origin))
        actor.path.pop()
    return len(actor.path) < length


def _deadlock(live: list[_Actor], file: str) -> DeadlockError:
    stuck: dict[tuple[str, Origin, int], list[int]] = {}
    for actor in live:
        stuck.setdefault((actor.role, actor.path[-1][0].origin, actor.path[-1][1]), []).extend(actor.waves)
    who = "; ".join(
        f"{name_waves(waves)} ({role}) cannot pass `{origin.text}` on line {origin.line} in K step {t}"
        for (role, origin, t), waves in stuck.items()
    )
    line = next(actor.path[-1][0].origin.line for actor in live if isinstance(actor.path[-1][0], Await))
    remedy = "An `await` needs its K step signalled by waves that do not wait for it, also in the last K step."
    return DeadlockError(f"the schedule deadlocks: {who}. {remedy}", file, line)
