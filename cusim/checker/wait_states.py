"""Instructions that follow each other with too few wait states, on any path.

No rule reaches further than MOST_WAIT_STATES, so the search from each instruction is bounded and the whole takes time
in step with the code.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from functools import cache
from typing import NamedTuple

from cusim.checker.counters import set_bits
from cusim.checker.executed_flow import ExecutedFlow
from cusim.checker.findings import Fault, Finding, Insertion, Site
from cusim.isa.hazards import (
    CONDITION_STALL,
    MOST_WAIT_STATES,
    SCALAR_STALL,
    TAKEN_BRANCH,
    HazardProfile,
    WaitClaim,
    hazard_profile,
    strictest_claim,
)
from cusim.isa.instruction import LONGEST_NOP, REGISTERS, SCC, Kind
from cusim.isa.register_roles import RegisterRole
from cusim.words import counted
from cusim.workload import Workload

_REMEMBERED = 50_000  # profiles
_STALLED = "The instructions between them stall in the hardware for at least as long as the rule asks."


@cache
def _profiles_by_text(target: str) -> dict[str, HazardProfile]:
    """Advice checks hundreds of copies of a kernel, which differ in a few instructions."""
    return {}


class Hazard(NamedTuple):
    """Two instructions that are too close by the ISA's count."""

    first: int  # indexes into the code
    second: int
    claim: WaitClaim
    present: int  # wait states between them
    harmless: bool  # interlocks keep them far enough apart all the same

    @property
    def missing(self) -> int:
        return self.claim.wait_states - self.present


class WaitStates:
    """The hazards of one workload, and the findings that they come to."""

    def __init__(self, workload: Workload, flow: ExecutedFlow) -> None:
        self._code, self._flow = workload.code, flow
        profiles = _profiles_by_text(workload.target)
        if len(profiles) > _REMEMBERED:
            profiles.clear()
        new = {each.text: each for each in workload.code if each.text not in profiles}
        profiles |= {text: hazard_profile(instruction, workload.target) for text, instruction in new.items()}
        self._profiles: list[HazardProfile] = [profiles[instruction.text] for instruction in workload.code]

    def hazards(self) -> Iterator[Hazard]:
        """A pair comes once for each distance at which a path joins it."""
        for first in list(self._flow.successors):
            if self._profiles[first].reach:
                yield from self._after(first, {})

    def relies_on(self, indexes: Collection[int]) -> bool:
        """Whether some pair would be too close, or closer than it is, without these instructions."""
        earlier, frontier = set[int](), set(indexes)
        for _ in range(MOST_WAIT_STATES):
            frontier = {each for index in frontier for each in self._flow.predecessors[index]} - earlier
            earlier |= frontier
        without = {index: -self._profiles[index].wait_states for index in indexes}
        return any(set(self._after(first, without)) - set(self._after(first, {})) for first in earlier)

    def _after(self, first: int, padding: Mapping[int, int]) -> Iterator[Hazard]:
        """The hazards that start at one instruction, with `padding` wait states put in before others."""
        profiles, successors = self._profiles, self._flow.successors
        source = profiles[first]
        scalar_results = source.roles.get(RegisterRole.VALU_SGPR_RESULT, 0) | source.roles.get(
            RegisterRole.VALU_EXEC_RESULT, 0
        )
        # A place to go on from: its instruction, the wait states so far, the earliest slot in which it can issue, the
        # last MFMA's stalls and slot, and the registers that no later MFMA has taken over.
        places = [(index, 0, 1, source.stalls, 0, source.claimed) for index in successors[first]]
        seen = set()
        while places:
            index, present, slot, stalls, mfma_slot, registers = place = places.pop()
            if place in seen:
                continue
            seen.add(place)
            if index in padding:
                present, slot = present + padding[index], slot + padding[index]
            profile = profiles[index]
            if stalls and profile.stall_class is not None:
                slot = max(slot, mfma_slot + stalls[profile.stall_class])
            elif profile.scalar_use & scalar_results:
                slot = max(slot, SCALAR_STALL)
            claim = strictest_claim(source, profile, registers) if registers & profile.touched else None
            if claim and claim.wait_states > present:
                yield Hazard(first, index, claim, present, slot > claim.wait_states)
            if profile.stalls:
                stalls, mfma_slot, registers = (
                    profile.stalls,
                    slot,
                    registers & ~profile.roles[RegisterRole.MFMA_RESULT],
                )
            present, slot = present + profile.wait_states, slot + profile.wait_states
            if present < source.reach and registers:
                for following in successors.get(index, ()):
                    places.append(
                        (following, present, slot + self._delay(index, following), stalls, mfma_slot, registers)
                    )

    def _delay(self, index: int, following: int) -> int:
        """The slots that branching takes, beyond the one that the guides count."""
        step, later = self._code[index], self._code[following]
        if step.kind is Kind.BRANCH:
            return (TAKEN_BRANCH - 1) * (following != index + 1)
        return (CONDITION_STALL - 1) * (SCC in step.writes and later.opcode.startswith("s_cbranch_scc"))

    def findings(self, hazards: Iterable[Hazard]) -> Iterator[Finding]:
        """Copies of one pair of instructions make one finding, and so do all harmless breaches of one rule."""
        hazards = list(hazards)
        groups: dict[Hashable, list[Hazard]] = defaultdict(list)
        for hazard in self._to_mend([each for each in hazards if not each.harmless]):
            pair = (self._code[index] for index in (hazard.first, hazard.second))
            groups[hazard.claim.rule, *((each.opcode, each.source) for each in pair)].append(hazard)
        faulty = {hazard[:2] for hazard in hazards if not hazard.harmless}
        for hazard in hazards:
            if hazard[:2] not in faulty:
                groups[hazard.claim.rule].append(hazard)
        return map(self._finding, groups.values())

    def _to_mend(self, hazards: list[Hazard]) -> Iterator[Hazard]:
        """The worst hazard at each instruction, in the order of the code, that the fixes before it have not cured."""
        firsts: dict[int, set[int]] = defaultdict(set)
        for hazard in hazards:
            firsts[hazard.second].add(hazard.first)
        padding: dict[int, int] = {}
        for second in sorted(firsts):
            after = (hazard for first in sorted(firsts[second]) for hazard in self._after(first, padding))
            if left := [hazard for hazard in after if hazard.second == second and not hazard.harmless]:
                worst = max(left, key=lambda hazard: hazard.missing)
                padding[second] = worst.missing
                yield worst

    def _nops(self, hazards: list[Hazard]) -> Iterator[Insertion]:
        """The line of a macro or a repeat stands for several instructions, and gets what the worst of them lacks."""
        by_line: dict[int, list[Hazard]] = defaultdict(list)
        for hazard in hazards:
            by_line[self._code[hazard.second].line].append(hazard)
        for copies in by_line.values():
            missing, places = max(each.missing for each in copies), tuple(each.second for each in copies)
            for start in range(0, missing, LONGEST_NOP):
                yield Insertion(f"s_nop {min(missing - start, LONGEST_NOP) - 1}", places)

    def _finding(self, members: list[Hazard]) -> Finding:
        worst = max(members, key=lambda hazard: hazard.missing)
        waves = self._flow.waves_at(worst.second)
        needed = counted(worst.claim.wait_states, "wait state")
        return Finding(
            Fault.WAIT_STATES,
            f"The second instruction {worst.claim.rule.relation} after {worst.present} of the {needed} that must lie "
            "between them.",
            Site(worst.first, waves),
            Site(worst.second, waves),
            () if worst.harmless else tuple(self._nops(members)),
            registers=set_bits(worst.claim.registers & (1 << REGISTERS) - 1),
            others=tuple(sorted({index for hazard in members for index in hazard[:2]} - set(worst[:2]))),
            harmless=_STALLED if worst.harmless else "",
        )


def most_wait_states(workload: Workload) -> int:
    """The most that any pair of instructions needs and lacks; 0 if none does."""
    hazards = WaitStates(workload, ExecutedFlow(workload)).hazards()
    return max((hazard.claim.wait_states for hazard in hazards if not hazard.harmless), default=0)
