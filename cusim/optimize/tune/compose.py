"""A design as the keys of a scenario file."""

from collections.abc import Collection, Iterable, Iterator
from itertools import groupby
from typing import Any

from cusim.optimize.tune.arrange import Cell, TileAccess, arrange
from cusim.optimize.tune.design import Design, Family, Gemm
from cusim.schedule.problems.gemm import DEFAULT_ORDER
from cusim.schedule.targets.target import Target, target_of

_READS = ("read", "take")
_REFILLS = ("fetch", "load", "write")
_BARRIER = "barrier"
_Entry = tuple[bool, TileAccess] | None  # of a prologue: whether it waits and the access, or None for a barrier


def scenario_table(design: Design, gemm: Gemm) -> dict[str, Any] | None:
    """The scenario, or None if the design has no safe order."""
    cells = arrange(design)
    if cells is None:
        return None
    frame = design.frame
    table: dict[str, Any] = {"description": _description(design), "gpu": gemm.gpu, "dtype": gemm.dtype}
    table |= {"output": gemm.output, **gemm.size._asdict(), "tile": _by(frame.tile), "wave_grid": _by(frame.grid)}
    table |= {"mfma": _by(frame.mfma), "parts": _by(design.parts[: 2 + (design.parts[2] > 1)]), "stages": frame.stages}
    if design.auto_wait:
        table["auto_wait"] = True
    if frame.split_k > 1:
        table["split_k"] = frame.split_k
    if design.order and design.order != DEFAULT_ORDER:
        table["grid"] = design.order.table()
    if frame.preshuffled:
        table["buffers"] = {"B": {"preshuffled": True}}
    return table | {"roles": _StepWriter(design, cells, target_of(gemm.machine)).roles()}


def _by(sizes: Iterable[int]) -> str:
    return "x".join(map(str, sizes))


def _description(design: Design) -> str:
    frame = design.frame
    waves = f"{frame.producers} + {frame.consumers}" if frame.producers else frame.consumers
    traits = {", staged through registers": frame.staged, ", with B preshuffled": frame.preshuffled}
    return f"Tuned {design.family} on {waves} waves" + "".join(trait for trait, holds in traits.items() if holds)


def _step(verb: str, accesses: Iterable[TileAccess]) -> list[str]:
    """A step that names these tiles, as in `wait A1 +0 A0 B0 +1`; none if there are none."""
    runs = [(ahead, list(run)) for ahead, run in groupby(accesses, lambda access: access.ahead)]
    words = []
    for ahead, run in runs:
        words += [access.tile for access in run] + [f"{ahead:+}"] * (ahead != 0 or len(runs) > 1)
    return [" ".join(["load" if verb == "take" else verb, *words])] if words else []


def _steps(verb: str, accesses: Iterable[TileAccess]) -> list[str]:
    """The same as a step for each offset in turn, which is easier to read."""
    return [step for _, run in groupby(accesses, lambda access: access.ahead) for step in _step(verb, run)]


class _StepWriter:
    def __init__(self, design: Design, cells: list[Cell], target: Target) -> None:
        self.design, self.cells, self.target = design, cells, target

    def roles(self) -> dict[str, dict[str, Any]]:
        design = self.design
        if not design.family.has_producers:
            role = self._role((*_READS, *_REFILLS))
            if design.family is Family.PINGPONG:
                role["prologue"].append("stagger")
                role["epilogue"].insert(0, "unstagger")
            return {"all": role}
        producer = self._flagged_producer() if design.family is Family.FLAGS else self._role(_REFILLS)
        consumer = self._role(_READS)
        if design.priority != "none":
            (producer if design.priority == "memory" else consumer)["prologue"].insert(0, "priority 1")
        consumer = {section: steps for section, steps in consumer.items() if steps}
        return {"producer": {"waves": design.frame.producers} | producer, "consumer": consumer}

    def _role(self, verbs: Collection[str]) -> dict[str, list[str]]:
        loop = [step for cell in self.cells for step in self._cell(cell, verbs)]
        if self.design.family is Family.FLAGS:
            last = max(number for number, step in enumerate(loop) if step.startswith("multiply"))
            drained = self._wait(self.cells[-1].head, verbs) * self.design.auto_wait
            loop = ["await full", *loop[:last], *drained, "signal free", *loop[last:]]
        role = {"prologue": list(self._prologue(verbs)), "loop": loop}
        return role | {"epilogue": ["store"]} if "read" in verbs else role

    def _flagged_producer(self) -> dict[str, list[str]]:
        ahead = self.design.frame.stages - 1
        opening = [f"fetch A B +{step}".removesuffix(" +0") for step in range(ahead)]
        return {
            "prologue": [*opening, "wait A B", "signal full"],
            "loop": ["await free -1", f"fetch A B +{ahead}", "wait A B +1", "signal full +1"],
        }

    def _wait(self, accesses: Iterable[TileAccess], verbs: Collection[str]) -> list[str]:
        verbs = [verb for verb in verbs if verb == "fetch" or self.target.register_waits]
        wanted = (each for each in accesses if each.verb in verbs)
        return _step("wait", sorted(wanted, key=lambda access: access.ahead))

    def _cell(self, cell: Cell, verbs: Collection[str]) -> Iterator[str]:
        design = self.design
        own = [access for access in cell.accesses if access.verb in verbs]
        runs = {verb: list(run) for verb, run in groupby(own, lambda access: access.verb)}
        head = [] if design.auto_wait else cell.head
        if cell.operands and "read" in verbs:
            strands = {verb: _step(verb, run)[0] for verb, run in runs.items()}
            if "read" in strands:
                strands["read"] += f" during 0-{design.read_window}%"
            levels = {"multiply": "10", "memory": "01"}.get(design.priority, "") * (not design.family.has_producers)
            priorities = [f"priority {level}" for level in levels]
            multiply = " | ".join([" ".join(["multiply", *cell.operands]), *strands.values()])
            yield from (*self._wait(head, verbs), *priorities[:1], multiply, *priorities[1:])
        else:
            for verb, run in runs.items():
                yield from (*self._wait(head if verb == "write" else (), verbs), *_steps(verb, run))
        yield from self._wait(cell.tail, verbs)
        if cell.barrier:
            yield _BARRIER

    def _prologue(self, verbs: Collection[str]) -> Iterator[str]:
        def verb_of(entry: _Entry) -> str:
            return _BARRIER if entry is None else "wait" if entry[0] else entry[1].verb

        own = (entry for entry in self._early_work() if entry is None or entry[1].verb in verbs)
        for verb, run in groupby(own, verb_of):
            entries = list(run)
            accesses = [entry[1] for entry in entries if entry]
            if verb == _BARRIER:
                yield from [_BARRIER] * len(entries)
            else:
                yield from self._wait(accesses, verbs) if verb == "wait" else _steps(verb, accesses)

    def _early_work(self) -> Iterator[_Entry]:
        """What K steps before the first would have done for later ones, so that the first trip is like any other.

        Waits for other waves' sake are put off until something relies on them, and then share one barrier.
        """
        furthest = max(access.ahead for cell in self.cells for access in cell.accesses)
        owed: list[TileAccess] = []

        def of_step(accesses: list[TileAccess], step: int) -> list[TileAccess]:
            return [each._replace(ahead=each.ahead + step) for each in accesses if each.ahead + step >= 0]

        def settle() -> Iterator[_Entry]:
            yield from [*((True, access) for access in owed), None] if owed else ()
            owed.clear()

        for step in range(-furthest, 0):
            for cell in self.cells:
                yield from ((True, access) for access in of_step(cell.head, step) if not self.design.auto_wait)
                for access in of_step(cell.accesses, step):
                    if access.verb == "read" or any(each.verb == "read" for each in owed):
                        yield from settle()
                    yield False, access
                owed += of_step(cell.tail, step)
        yield from settle()
