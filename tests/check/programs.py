"""Small workloads written step by step, and a slow reference for what races in them."""

import itertools
import random
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from cusim.checker.findings import Insertion, Verdict
from cusim.checker.verdict import check_workload
from cusim.isa.decode import decode
from cusim.isa.instruction import Kind
from cusim.machine.load import load_machine
from cusim.workload import NO_ACCESS, Access, Poll, Segment, Signal, Wave, Workload

TILE = 1024
FLAGS = 32 * TILE
SHARE = 64  # the bytes of a tile that each wave writes


@dataclass(frozen=True)
class Step:
    text: str
    start: int | None = None
    size: int = 0
    stride: int = 0  # between waves
    only: Collection[int] | None = None
    signal: Signal | None = None
    poll: Poll | None = None


def fetch(tile, **more):
    return Step("global_load_lds_dword v0, s[0:1]", tile * TILE, SHARE, SHARE, **more)


def write(tile, **more):
    return Step("ds_write_b32 v0, v1", tile * TILE, SHARE, SHARE, **more)


def read(tile, into=2, **more):
    return Step(f"ds_read_b32 v{into}, v0", tile * TILE, TILE, **more)


def wait(counts, **more):
    return Step(f"s_waitcnt {counts}", **more)


def barrier(**more):
    return Step("s_barrier", **more)


def signal(flag, operation="add", value=1, stride=0, **more):
    text = "ds_add_u32 v0, v1" if operation == "add" else "ds_write_b32 v0, v1"
    return Step(text, FLAGS + 4 * flag, 4, signal=Signal(FLAGS + 4 * flag, operation, value, stride), **more)


def spin(flag, value, stride=0, until=">=", **more):
    poll = Poll(FLAGS + 4 * flag, until, value, (), stride)
    return Step("ds_read_b32 v9, v0", poll.address, 4, poll=poll, **more)


@dataclass(frozen=True)
class Program:
    """Step n of the whole, counted from 0, is on line n + 1."""

    prologue: Sequence[Step | str] = ()
    loop: Sequence[Step | str] = ()
    epilogue: Sequence[Step | str] = ()
    trips: int = 1
    waves: int = 2
    gpu: str = "mi355x"

    @property
    def parts(self):
        parts = (self.prologue, self.loop, [*self.epilogue, "s_endpgm"])
        return [[Step(step) if isinstance(step, str) else step for step in part] for part in parts]

    def workload(self):
        target = "gfx942" if self.gpu == "mi300x" else "gfx950"
        steps = list(itertools.chain(*self.parts))
        code = tuple(decode(step.text, target, line=at + 1, address=8 * at) for at, step in enumerate(steps))
        accesses, waves = [], []
        for wave in range(self.waves):
            segments, first = [], 0
            for part, repeats in zip(self.parts, (1, self.trips, 1), strict=True):
                taken = [at for at, step in enumerate(part, first) if step.only is None or wave in step.only]
                numbers = []
                for step in (steps[at] for at in taken):
                    numbers.append(NO_ACCESS if step.start is None else len(accesses))
                    if step.start is not None:
                        lds = np.array([[step.start + step.stride * wave]], np.int32)
                        accesses.append(Access(lds, step.size, signal=step.signal, poll=step.poll))
                segments.append(Segment(np.array(taken, np.int32), np.array(numbers, np.int32), repeats))
                first += len(part)
            waves.append(Wave(tuple(segments)))
        return Workload("test", target, code, (tuple(waves),), tuple(accesses), file="test.s", compiled=True)

    def check(self, **options) -> Verdict:
        return check_workload(self.workload(), load_machine(self.gpu), **options)

    def found(self, **options):
        """Each finding's type and the text of its edits, with their lines."""
        findings = self.check(**options).findings
        return [(each.fault, *(f"{edit.text} @{edit.before[0] + 1}" for edit in each.edits)) for each in findings]

    def edited(self, edits: Sequence[Insertion]) -> "Program":
        parts, at = [], 0
        for part in self.parts:
            parts.append([])
            for step in part:
                parts[-1] += [Step(edit.text) for edit in edits if at in edit.before] + [step]
                at += 1
        return replace(self, prologue=parts[0], loop=parts[1], epilogue=parts[2][:-1])


def racing_lines(program: Program) -> set[frozenset[int]] | None:
    """The pairs of lines that race, from every state that the waves can reach. None if they cannot all end."""
    workload = program.workload()
    paths = []
    for wave in workload.waves():
        path = []
        for segment in wave.segments:
            for trip, (index, access) in itertools.product(
                range(segment.repeats), zip(segment.steps, segment.accesses, strict=True)
            ):
                path.append((workload.code[index], workload.accesses[access] if access >= 0 else None, trip))
        paths.append(path)
    states = _reachable(paths)
    if tuple(map(len, paths)) not in states:
        return None
    pending = [[_pending(path, at) for at in range(len(path))] for path in paths]
    together = {
        (one, state[one], two, state[two]) for state in states for one in range(len(paths)) for two in range(len(paths))
    }
    races = set()
    for one, at, two, there in together:
        if at == len(paths[one]) or there == len(paths[two]) or (issuing := paths[two][there])[1] is None:
            continue
        for instruction, access, _ in pending[one][at]:
            same_queue = one == two and (instruction.kind == Kind.LOAD_LDS) == (issuing[0].kind == Kind.LOAD_LDS)
            reads = instruction.kind == issuing[0].kind == Kind.LDS_READ
            (start,), (other,) = access.lds[0], issuing[1].lds[0]
            shared = start < other + issuing[1].size and other < start + access.size
            if shared and start < FLAGS and not reads and not same_queue:
                races.add(frozenset((instruction.line, issuing[0].line)))
    return races


def _pending(path, at):
    """The accesses that may be incomplete when a wave is about to execute step `at`."""
    loads, lds = [], []
    for step in path[:at]:
        instruction = step[0]
        if step[1] is not None:
            (loads if instruction.kind == Kind.LOAD_LDS else lds).append(step)
        del lds[:-15]  # lgkmcnt holds no more
        for queue, count in ((loads, instruction.vmcnt), (lds, instruction.lgkmcnt)):
            if count is not None:
                del queue[: max(len(queue) - count, 0)]
    return loads + lds


def _reachable(paths):
    """Every tuple of next steps that some timing gives. Flags here are only ever added to."""
    rounds = [list(itertools.accumulate((step[0].kind == Kind.BARRIER for step in path), initial=0)) for path in paths]
    seen, frontier = set(), [(0,) * len(paths)]

    def arrived(wave, at, number):
        return at == len(paths[wave]) or rounds[wave][at + 1] > number

    def flag(state, address):
        done = (step[1] for path, at in zip(paths, state, strict=True) for step in path[:at] if step[1])
        return sum(access.signal.value for access in done if access.signal and access.signal.address == address)

    while frontier:
        state = frontier.pop()
        if state in seen:
            continue
        seen.add(state)
        for wave, at in enumerate(state):
            if at == len(paths[wave]):
                continue
            instruction, access, trip = paths[wave][at]
            if instruction.kind == Kind.BARRIER and not all(
                arrived(*place, rounds[wave][at]) for place in enumerate(state)
            ):
                continue
            if access and (poll := access.poll) and flag(state, poll.address) < poll.value + trip * poll.stride:
                continue
            frontier.append((*state[:wave], at + 1, *state[wave + 1 :]))
    return seen


def random_steps(rng: random.Random, count: int, tiles: int = 3) -> list[Step]:
    makers = (
        lambda: fetch(rng.randrange(tiles)),
        lambda: write(rng.randrange(tiles)),
        lambda: read(rng.randrange(tiles)),
        lambda: wait(f"vmcnt({rng.choice((0, 0, 1, 2, 5))})"),
        lambda: wait(f"lgkmcnt({rng.choice((0, 0, 1, 3))})"),
        barrier,
        barrier,
    )
    return [rng.choice(makers)() for _ in range(count)]


def random_with_barriers(seed: int, trips: int) -> Program:
    rng = random.Random(seed)
    stagger = rng.choice((0, 0, 1, 2))
    prologue = random_steps(rng, 3) + [barrier(only=[1])] * stagger
    epilogue = [barrier(only=[0])] * stagger + random_steps(rng, 3)
    return Program(prologue, [*random_steps(rng, rng.randint(2, 9)), barrier()], epilogue, trips)


def random_with_flags(seed: int, trips: int, consumers: int = 1) -> Program:
    """A producer and consumers, with any slack between them and any waits."""
    rng = random.Random(seed)
    rest = range(1, 1 + consumers)
    producer = [fetch(rng.randrange(2)), wait(f"vmcnt({rng.choice((0, 0, 1))})"), signal(0)]
    consumer = [read(rng.randrange(2)), wait(f"lgkmcnt({rng.choice((0, 0, 2))})"), signal(1)]
    if rng.random() < 0.2:
        rng.shuffle(producer)
    loop = [
        *(replace(step, only=[0]) for step in (spin(1, -consumers * rng.choice((0, 0, 1, 4)), consumers), *producer)),
        *(replace(step, only=rest) for step in (spin(0, rng.choice((1, 1, 0)), 1), *consumer)),
    ]
    epilogue = [spin(1, consumers * (trips - rng.choice((0, 1))), only=[0]), write(rng.randrange(2), only=[0])]
    return Program([write(0, only=[0])] * rng.randrange(2), loop, epilogue, trips, 1 + consumers)
