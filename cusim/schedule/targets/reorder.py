"""The order that ptxas gives to arithmetic: where an instruction would wait, a later one that is ready goes first."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby, pairwise

from cusim.isa.instruction import Instruction, Kind
from cusim.machine.description import Machine

_ARITHMETIC = (Kind.MFMA, Kind.VALU, Kind.TRANSCENDENTAL, Kind.LDS_PERMUTE)


def reordered(code: Sequence[Instruction], labels: Collection[int], machine: Machine) -> list[Instruction]:
    """`code`, in which only arithmetic has moved, and none of it past another kind or an index among `labels`."""
    result: list[Instruction] = []
    starts = sorted({0, len(code), *labels})
    for start, end in pairwise(starts):
        for moves, group in groupby(code[start:end], lambda each: each.kind in _ARITHMETIC and bool(each.writes)):
            run = list(group)
            is_mixed = moves and {each.kind is Kind.MFMA for each in run} == {True, False}
            result += _soonest_first(run, machine) if is_mixed else run
    return result


def _soonest_first(run: Sequence[Instruction], machine: Machine) -> Iterator[Instruction]:
    """Of the instructions that can issue soonest, the earliest in the plan goes next."""
    costs, followers = [_cost(each, machine) for each in run], _followers(run)
    awaited = [0] * len(run)
    for later in (later for each in followers for later in each):
        awaited[later] += 1
    free = [number for number, count in enumerate(awaited) if not count]
    ready, pipes, now = [0] * len(run), dict.fromkeys(_ARITHMETIC, 0), 0
    while free:
        issue, number = min((max(now, ready[each], pipes[run[each].kind]), each) for each in free)
        yield run[number]
        free.remove(number)
        busy, latency = costs[number]
        now, pipes[run[number].kind] = issue + 1, issue + busy
        for later, needs_result in followers[number].items():
            ready[later] = max(ready[later], issue + latency * needs_result)
            awaited[later] -= 1
            free += [] if awaited[later] else [later]


def _followers(run: Sequence[Instruction]) -> list[dict[int, bool]]:
    """For each instruction, those that must come later, and whether they need its result."""
    followers: list[dict[int, bool]] = [{} for _ in run]
    writers: dict[int, int] = {}
    readers: defaultdict[int, list[int]] = defaultdict(list)
    for number, instruction in enumerate(run):
        for register in instruction.writes:
            for reader in readers.pop(register, ()):
                followers[reader].setdefault(number, False)
        for register in (*instruction.reads, *instruction.writes):
            if register in writers:
                followers[writers[register]][number] = True
        for register in instruction.reads:
            readers[register].append(number)
        writers |= dict.fromkeys(instruction.writes, number)
    return followers


def _cost(instruction: Instruction, machine: Machine) -> tuple[int, int]:
    """The cycles for which it holds its pipe, and those until its result can be used."""
    issue = machine.issue
    if instruction.kind is Kind.MFMA and (group := machine.matrix_group(instruction.form)):
        return group.cycles, group.latency
    if instruction.kind is Kind.LDS_PERMUTE:
        return issue.valu, machine.lds.latency
    if instruction.kind is Kind.TRANSCENDENTAL:
        return issue.transcendental, issue.transcendental + issue.valu_latency
    return issue.valu, issue.valu_latency
