"""What an access asks of each cache: its kind, and the policy bits of the CDNA ISA guide."""

from typing import NamedTuple

from cusim.isa.instruction import Instruction, Kind
from cusim.machine.description import Machine


class Policy(NamedTuple):
    writes: bool
    atomic: bool
    l1: bool  # whether it can hit there
    l2: bool  # whether L2 serves it at all
    stays_in_l2: bool  # if not, only those that ask while it is on its way share the line
    stays_in_llc: bool


def policy_of(instruction: Instruction, machine: Machine) -> Policy:
    atomic = "atomic" in instruction.opcode
    writes = atomic or instruction.kind is Kind.STORE
    sc0, sc1, nt = (bit in instruction.modifiers for bit in ("sc0", "sc1", "nt"))
    # Each die has its own L2, so what all must see goes past it. A load with both scope bits was measured to stay.
    shared = machine.chip.dies > 1 and (atomic or (sc1 and (writes or nt or not sc0)))
    direct = instruction.kind is Kind.LOAD_LDS and machine.memory.direct_port
    l1 = not (writes or sc1 or nt or direct)
    return Policy(writes, atomic, l1, not shared, not nt, writes or not (nt or (sc0 and not sc1)))
