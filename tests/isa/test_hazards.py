"""The table of wait states, against LLVM's hazard pass and the machine files."""

import re

import pytest

from cusim.isa.decode import decode
from cusim.isa.hazards import MOST_WAIT_STATES, hazard_profile, strictest_claim
from cusim.isa.instruction import Instruction, Kind
from cusim.isa.llvm import installed_tools
from cusim.isa.matrix import matrix_passes
from cusim.isa.opcodes import TARGETS
from cusim.machine.load import load_machine
from tests.isa.hazard_pairs import padded_pairs

# Where the guides, which cusim follows, differ from LLVM: the two instructions, and the guides' count if it is not 0.
DIFFERENCES = [
    ("v_(cmp|read)", "v_cndmask", 0),  # a lane mask is forwarded, as a carry is
    ("v_cmpx", "(global|buffer)_", 0),  # LLVM takes exec for one of the SGPRs of a memory instruction
    ("s_mov_b32 m0", "buffer_load.* lds", 0),
    ("global_load_dword v0", "v_mov_b32_dpp", 0),  # the wait for the load lies between them anyway
    ("v_dot", "global_load_dword v0", 0),
    ("v_mov_b32_sdwa|v_mad_u16", "v_mov_b32_sdwa", 0),  # the second reads nothing of the first
    ("v_exp", "v_mad_u16", 1),  # the second keeps half of the first's result
    ("v_mfma_f64_16x16", "v_mad_u16", 19),  # likewise
    ("v_dot", r"v_s?mfma", 3),
    (r"v_mfma_f32_4x4x1_", r"v_mfma_f32_32x32x\w+_f16", 2),  # on gfx942; the pipe's stall covers these two
    (r"v_mfma_f32_32x32x2_f32", r"v_mfma_f32_32x32x4_2b_f16", 16),
]


@pytest.mark.skipif(not installed_tools("llc"), reason="needs llc")
@pytest.mark.parametrize("target", TARGETS)
def test_every_pair_needs_what_llvm_pads_it_with(target):
    pairs = padded_pairs(target)
    profiles = {first: hazard_profile(decode(first, target), target) for first, _, _ in pairs}
    wrong = []
    for first, padded, second in pairs:
        claim = strictest_claim(profiles[first], profiles[second], -1)
        needed = claim.wait_states if claim else 0
        known = (count for a, b, count in DIFFERENCES if re.match(a, first) and re.match(b, second))
        if needed != padded and needed not in known:
            wrong.append((first, second, padded, needed))
    assert wrong == []
    assert max(padded for _, padded, _ in pairs) == MOST_WAIT_STATES - (target == "gfx942")


@pytest.mark.parametrize("target", TARGETS)
def test_the_passes_of_every_mfma_are_its_documented_cycles(target):
    for group in load_machine(target).matrix.values():
        for form in group.opcodes:
            instruction = Instruction(form, form.removesuffix("_narrow"), Kind.MFMA, form)
            assert 4 * matrix_passes(instruction, target) == group.cycles, form
