"""One decoded machine instruction."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum

# Every register has one number, the ISA's own operand encoding where it has one: s0 is 0, v0 is 256, a0 is 512.
VCC = 106
M0 = 124
EXEC = 126
SCC = 253
VGPR = 256
AGPR = 512
REGISTERS = 768

LONGEST_NOP = 16  # wait states


class Kind(IntEnum):
    """The classes of operation that the engine tells apart."""

    SALU = 0
    SMEM = 1
    VALU = 2
    PACKED = 3  # packed f32, v_pk_mov_b32 and v_dot*: these use the matrix pipe's adders
    TRANSCENDENTAL = 4
    MFMA = 5
    LDS_READ = 6
    LDS_WRITE = 7
    LDS_ATOMIC = 8
    LDS_PERMUTE = 9  # crosses the LDS buses and touches no LDS bytes
    LOAD = 10  # vector memory to registers, atomics that return a value included
    LOAD_LDS = 11  # vector memory straight to LDS
    STORE = 12  # atomics that return nothing and cache controls included
    WAIT = 13
    BARRIER = 14
    NOP = 15
    SLEEP = 16
    PRIORITY = 17
    BRANCH = 18
    END = 19
    OPAQUE = 20  # an unknown opcode that the user accepted; it holds its wave for `immediate` cycles


VECTOR_KINDS = frozenset({Kind.VALU, Kind.PACKED, Kind.TRANSCENDENTAL, Kind.MFMA})
BANKED_KINDS = frozenset({Kind.LDS_READ, Kind.LDS_WRITE, Kind.LDS_ATOMIC})  # each lane gives an LDS address
LDS_KINDS = BANKED_KINDS | {Kind.LDS_PERMUTE}
MEMORY_KINDS = frozenset({Kind.LOAD, Kind.LOAD_LDS, Kind.STORE})


@dataclass(frozen=True, slots=True)
class Operand:
    """A run of registers, a constant, or a word such as `off` or a label."""

    text: str
    register: int = -1  # the first of the run
    count: int = 0
    value: int | float | None = None
    negate: bool = False
    absolute: bool = False
    sign_extend: bool = False


@dataclass(frozen=True, slots=True, eq=False)
class Instruction:
    """What an instruction is and which registers it touches. The machine file gives its cost."""

    text: str
    opcode: str  # without the encoding suffix (_e32, _e64, _sdwa, _dpp)
    kind: Kind
    # The key into the machine's tables. It is the opcode, except that LDS opcodes that cost the same share one form
    # (ds_read_u8 is ds_read_b32, ds_read2st64_b32 is ds_read2_b32, ds_read_b64_tr_b16 is ds_read_b64, atomics and
    # permutes are ds_atomic and ds_permute), and an f8f6f4 MFMA with no 8-bit input ends in _narrow.
    form: str
    operands: tuple[Operand, ...] = ()
    modifiers: Mapping[str, str] = field(default_factory=dict)  # offset:16 is {"offset": "16"}, offen is {"offen": ""}
    reads: tuple[int, ...] = ()  # with implicit SCC, VCC, M0 and accumulators; EXEC only where it is an input value
    writes: tuple[int, ...] = ()
    width: int = 0  # bytes that a memory or LDS instruction moves for each lane; in all, for a scalar load
    immediate: int = 0  # of s_nop, s_sleep and s_setprio
    vmcnt: int | None = None  # of a wait: how many may stay outstanding; None if it does not wait on this counter
    lgkmcnt: int | None = None
    size: int = 4  # bytes of code
    address: int = -1  # in the code object, where it is known
    line: int = 0  # of the assembly file, the scenario file, or the trace's code.json
    source: str = ""  # the source line ("matmul.py:41") or the scenario step ("read A0")
    labels: tuple[str, ...] = ()  # that the file puts before it
    inlined_at: str = ""  # the kernel's own line, where `source` is in a function that was inlined into it
    stall: int = 0  # cycles from its issue to its wave's next, where the compiler encodes that, as NVIDIA's does

    @property
    def streaming(self) -> bool:
        """A non-temporal access: its author expects no cache to hold the data."""
        return "nt" in self.modifiers

    @property
    def private(self) -> bool:
        """An access to the wave's own scratch memory."""
        return self.opcode.startswith("scratch_")
