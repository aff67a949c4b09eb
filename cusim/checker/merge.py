"""Merges the executions at fault into one finding for each fix."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from cusim.checker.barriers import RaceFix, add_barrier
from cusim.checker.counters import set_bits
from cusim.checker.findings import Fault, Finding, Site
from cusim.checker.lds_bytes import LdsBytes
from cusim.checker.lds_races import Race
from cusim.checker.pending import CheckedPath, EarlyUse
from cusim.checker.waits import Deadline, loosest_waits
from cusim.checker.workgroup import CheckedWorkgroup
from cusim.machine.description import Machine

_BARRIERS_TRIED = 24  # each try orders the workgroup again
_NOUNS = {
    Fault.READ_AFTER_WRITE: ("write", "read"),
    Fault.WRITE_AFTER_READ: ("read", "write"),
    Fault.WRITE_AFTER_WRITE: ("first write", "second"),
}


def race_findings(
    races: Sequence[Race], group: CheckedWorkgroup, lds_bytes: LdsBytes, machine: Machine
) -> Iterator[Finding]:
    """Races that lack only a wait, and then those that lack a barrier too."""
    unordered = [race for race in races if race.deadline <= race.first.position]
    for fault, (first, second) in _NOUNS.items():
        by_need: dict[Deadline, list[Race]] = defaultdict(list)
        for race in (race for race in races if race.fault == fault and race.deadline > race.first.position):
            by_need[Deadline(group.paths[race.first.wave], race.first.position, race.deadline)].append(race)
        for wait in loosest_waits(list(by_need), group):
            fix = RaceFix((wait.edit(group),), [race for need in wait.needs for race in by_need[need]])
            cause = f"The {first} may still be pending when the {second} issues: no wait covers it in time."
            yield _race_finding(fix, cause, group, lds_bytes)
    for fix in _barrier_fixes(unordered, group, machine):
        first, second = _NOUNS[fix.races[0].fault]
        cause = f"No barrier or flag orders the {first} before the {second}, so either may come first."
        yield _race_finding(fix, cause, group, lds_bytes)


def harmless_findings(
    races: Sequence[Race], reason: str, group: CheckedWorkgroup, lds_bytes: LdsBytes
) -> Iterator[Finding]:
    """One for each type of race."""
    for fault, (first, second) in _NOUNS.items():
        if members := [race for race in races if race.fault == fault]:
            finding = _race_finding(
                RaceFix((), members), f"Nothing orders the {first} before the {second}.", group, lds_bytes
            )
            yield replace(finding, advice="", harmless=reason)


def register_findings(uses: Iterable[tuple[CheckedPath, EarlyUse]], group: CheckedWorkgroup) -> Iterator[Finding]:
    """Registers that are used before the wait for their load."""
    by_need = {Deadline(path, use.load, use.use): use for path, use in uses}
    for wait in loosest_waits(list(by_need), group):
        path, load, use = wait.needs[0]
        waves = tuple(sorted({wave for need in wait.needs for wave in group.distinct[need.path]}))
        first, second, registers = int(path.steps[load]), int(path.steps[use]), by_need[wait.needs[0]].registers
        involved = {int(need.path.steps[position]) for need in wait.needs for position in need[1:]}
        action = "reads" if registers & group.counters.reads[second] else "overwrites"
        yield Finding(
            Fault.REGISTER,
            f"The second instruction {action} a register that the first may not have loaded yet.",
            Site(first, waves),
            Site(second, waves),
            (wait.edit(group),),
            registers=set_bits(registers),
            others=tuple(sorted(involved - {first, second})),
        )


def _barrier_fixes(races: list[Race], group: CheckedWorkgroup, machine: Machine) -> Iterator[RaceFix]:
    """The earliest race first, as a barrier for it often orders many more. Those left over have no edits."""

    def step(race: Race) -> tuple[int, ...]:
        return group.copies.of_step(group.steps[race.second.wave][race.second.position])

    races = sorted(races, key=lambda race: (race.second.position, -race.first.position))
    unfixed: list[Race] = []
    for _ in range(_BARRIERS_TRIED):
        if not races:
            break
        if fix := add_barrier(races[0], races, group, machine):
            yield fix
            settled = set(fix.races)
        else:
            failed = step(races[0])
            settled = {race for race in races if step(race) == failed and race.fault == races[0].fault}
            unfixed += (race for race in races if race in settled)
        races = [race for race in races if race not in settled]
    for fault in _NOUNS:
        if left := [race for race in unfixed + races if race.fault == fault]:
            yield RaceFix((), left)


def _race_finding(fix: RaceFix, cause: str, group: CheckedWorkgroup, lds_bytes: LdsBytes) -> Finding:
    def index(execution: tuple[int, int]) -> int:
        return group.steps[execution[0]][execution[1]]

    races = fix.races
    first, second = index(races[0].first), index(races[0].second)
    involved = {index(execution) for race in races for execution in (race.first, race.second)}
    if all(race.first.wave == race.second.wave for race in races):
        cause += " Both are in the same wave, where loads to LDS and LDS instructions keep no order."
    advice = "Wait for the first, then pass a barrier or signal a flag that the other waves meet before the second."
    return Finding(
        races[0].fault,
        cause,
        Site(first, tuple(sorted({race.first.wave for race in races}))),
        Site(second, tuple(sorted({race.second.wave for race in races}))),
        fix.edits,
        "" if fix.edits else advice,
        lds_bytes.shared_span((group.access(race.first), group.access(race.second)) for race in races),
        others=tuple(sorted(involved - {first, second})),
    )
