"""Releases that do not wait for their write-back of the L2 cache.

Each die has its own L2, so data reaches the others only once a `buffer_wbl2` has completed. A flag that is set before
then can be seen ahead of the data that it announces.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from cusim.checker.executed_flow import ExecutedFlow
from cusim.checker.findings import Fault, Finding, Insertion, Site
from cusim.isa.instruction import MEMORY_KINDS, Instruction, Kind
from cusim.isa.waitcnt import FIELD_LIMITS


def _may_announce(instruction: Instruction) -> bool:
    """An atomic, a store that is meant for other units, or a barrier after which another wave may set the flag."""
    opcode = instruction.opcode
    if instruction.kind is Kind.BARRIER or "_atomic_" in opcode or opcode.startswith("s_store"):
        return True
    return "_store_" in opcode and "sc1" in instruction.modifiers and not instruction.private


def write_back_findings(code: Sequence[Instruction], flow: ExecutedFlow) -> Iterator[Finding]:
    """One finding for each line of the source that may announce data before a write-back has been waited for."""
    starts = [index for index in flow.successors if code[index].opcode == "buffer_wbl2"]
    places = [(following, start, 0) for start in starts for following in flow.successors[start]]
    fewest: dict[int, int] = {}  # the fewest accesses, on any path to an instruction, since an unawaited write-back
    early: dict[int, int] = {}
    while places:
        index, start, younger = places.pop()
        instruction = code[index]
        if younger >= fewest.get(index, FIELD_LIMITS["vmcnt"]):
            continue
        fewest[index] = younger
        if _may_announce(instruction):
            early[index] = start
        elif instruction.vmcnt is None or instruction.vmcnt > younger:
            # Accesses complete in order, so each younger one lets a wait with a larger count cover the write-back.
            younger += instruction.kind in MEMORY_KINDS and not instruction.opcode.startswith(("flat_", "buffer_inv"))
            places += ((following, start, younger) for following in flow.successors.get(index, ()))
    copies: dict[object, list[int]] = defaultdict(list)
    for index in sorted(early):
        copies[code[index].source or code[index].line].append(index)
    for first, *others in copies.values():
        waves = flow.waves_at(first)
        yield Finding(
            Fault.WRITE_BACK,
            "The second instruction may tell other workgroups that data is ready before the first has written it back "
            "from the L2 cache.",
            Site(early[first], waves),
            Site(first, waves),
            (Insertion("s_waitcnt vmcnt(0)", (first, *others)),),
            others=tuple(others),
        )
