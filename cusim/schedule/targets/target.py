"""What differs between vendors, other than the numbers of a machine file."""

from typing import NamedTuple

from cusim.isa.opcodes import is_nvidia
from cusim.machine.description import Machine


class Target(NamedTuple):
    """One vendor's instruction set and compiler. `vendor` names its dialect here and its header in kernels/."""

    vendor: str
    read_forms: dict[int, str]  # fragment reads by their bytes for each lane, as keys of the machine's LDS tables
    lds_offset_bits: int  # of the constant that an LDS instruction adds to its address
    pointer_registers: int = 0  # that each global access holds; 0 where accesses share a buffer descriptor
    spare_registers: int = 0  # without these, a kernel just under a step of occupancy spills
    b_first: bool = False  # an MFMA takes B before A, so that each lane ends with neighbouring columns of C
    k_outermost: bool = False  # an MFMA would stall behind one with the same accumulator
    register_waits: bool = False  # a wait must come between a load or read and the use of its registers
    fetch_groups: bool = False  # fetches are committed, and awaited, in groups
    priorities: bool = False


AMD = Target("amd", {8: "ds_read_b64", 16: "ds_read_b128"}, 16, b_first=True, register_waits=True, priorities=True)
NVIDIA = Target("nvidia", {16: "ldmatrix_x4"}, 24, 2, 8, k_outermost=True, fetch_groups=True)


def target_of(machine: Machine) -> Target:
    return NVIDIA if is_nvidia(machine.target) else AMD
