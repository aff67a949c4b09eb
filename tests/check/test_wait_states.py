"""Wait states, and the wait for a write-back. The table itself is compared with LLVM's in tests/isa."""

import msgspec
import pytest

from cusim.checker.verdict import check_workload, is_clean
from cusim.machine.load import load_machine
from tests.check.programs import Program
from tests.emulator.programs import workload

MFMA = "v_mfma_f32_16x16x16_f16 v[0:3], v[4:5], v[6:7], v[0:3]"  # 4 passes
LONG = "v_mfma_f32_32x32x1_2b_f32 v[32:63], v4, v6, v[32:63]"  # 16 passes


@pytest.mark.parametrize(
    ("first", "second", "gfx942", "gfx950"),
    [
        (MFMA, MFMA, 0, 0),
        (MFMA, "v_add_f32 v8, v3, v3", 7, 8),
        (MFMA, "v_mov_b32 v0, 0", 7, 8),
        (MFMA, "global_store_dword v8, v1, s[0:1]", 7, 8),
        (MFMA, "v_mfma_f32_16x16x16_f16 v[8:11], v[0:1], v[6:7], 0", 7, 8),
        (MFMA, "v_mfma_f32_16x16x16_f16 v[8:11], v[6:7], v[6:7], v[2:5]", 5, 6),
        (MFMA, "v_mov_b32 v4, 0", 0, 0),
        ("v_mfma_f32_16x16x16_f16 v[0:3], v[4:5], v[6:7], v[8:11]", "v_mov_b32 v9, 0", 3, 3),
        ("v_accvgpr_write_b32 a0, 0", "v_mfma_f32_16x16x16_f16 a[0:3], v[4:5], v[6:7], a[0:3]", 2, 2),
        ("v_cmpx_eq_u32 vcc, v8, v9", MFMA, 4, 4),
        ("v_mov_b32 v4, 0", MFMA, 2, 2),
        ("v_rcp_f32 v1, v0", "v_mul_f32 v1, 4.0, v1", 1, 1),
        ("v_rcp_f32 v1, v0", "v_exp_f32 v1, v1", 0, 0),
        ("global_store_dwordx4 v1, v[4:7], s[6:7]", "v_pk_add_f32 v[4:5], v[6:7], v[6:7]", 2, 2),
        ("global_atomic_cmpswap_x2 v[0:1], v8, v[4:7], s[6:7] sc0", "v_mov_b32 v7, 0", 2, 2),
        ("v_readfirstlane_b32 s0, v0", "global_load_dword v1, v2, s[0:1]", 5, 5),
        ("v_add_co_u32 v0, vcc, v0, v1", "v_addc_co_u32 v2, vcc, v2, v3, vcc", 0, 0),
        ("v_cmp_eq_u32 vcc, v0, v1", "v_mov_b32 v2, src_vccz", 5, 5),
        ("v_cvt_pk_fp8_f32 v0, v1, v2 op_sel:[0,0,1]", "v_mov_b32 v3, v0", 1, 1),
        ("v_cvt_pk_fp8_f32 v0, v1, v2", "v_cvt_pk_fp8_f32 v0, v3, v4 op_sel:[0,0,1]", 0, 0),
        ("v_mov_b32 v2, 0", "v_add_f32_dpp v0, v1, v2 row_shr:1", 0, 0),
        ("s_setvskip s0, 0", "s_getreg_b32 s1, hwreg(HW_REG_MODE)", 2, 2),
        ("s_setreg_b32 hwreg(HW_REG_MODE, 28, 1), s0", "v_mov_b32 v0, 0", 2, 2),
        ("s_setreg_b32 hwreg(HW_REG_MODE, 0, 4), s0", "s_getreg_b32 s1, hwreg(HW_REG_HW_ID)", 0, 0),
        (LONG, "v_mov_b32 v0, v40", 18, 18),
        ("v_mfma_f64_16x16x4_f64 v[0:7], v[8:9], v[8:9], 0", "v_mov_b32 v10, v0", 11, 19),
    ],
)
def test_wait_states_of_a_pair(first, second, gfx942, gfx950):
    for gpu, needed in (("mi300x", gfx942), ("mi355x", gfx950)):
        assert Program([first, *["s_mov_b32 s9, 0"] * needed, second], gpu=gpu).check().clean
        if needed:
            short = Program([first, *["s_mov_b32 s9, 0"] * (needed - 1), second], gpu=gpu)
            assert short.found() == [("wait-states", f"s_nop 0 @{needed + 1}")]
            bare = Program([first, second], gpu=gpu)
            assert bare.edited(bare.check().findings[0].edits).check().clean


def test_wait_states_are_counted_round_the_loop():
    assert Program([], ["v_add_f32 v8, v3, v3", MFMA, "s_nop 2"], trips=9).found() == [("wait-states", "s_nop 4 @1")]


def verdict(text, target="gfx950", machine=None):
    found, machine = workload(f"{text} | s_endpgm", target, waves=2), machine or load_machine(target)
    result = check_workload(found, machine)
    assert is_clean(found, machine) == result.clean
    return result


def fixes(result):
    return [(edit.text, *edit.before) for finding in result.findings for edit in finding.edits]


def test_a_hazard_on_one_wave_s_side_of_a_branch_is_found():
    text = f"""
        v_readfirstlane_b32 s0, v0 | s_cmp_eq_u32 s0, 0 | {MFMA} | s_cbranch_scc1 use | s_nop 7
        use: v_mov_b32 v8, v0
    """
    assert fixes(verdict(text.strip())) == [("s_nop 6", 5)]


def test_a_fix_counts_toward_the_hazards_after_it_and_copies_are_one_finding():
    pair = f"{MFMA} | v_mov_b32 v8, v0 | v_mov_b32 v9, v1 | s_nop 3"
    result = verdict(f"{pair} | {pair}")
    assert (len(result.findings), fixes(result)) == (1, [("s_nop 7", 1), ("s_nop 7", 5)])


def mfma(first, opcode="16x16x16_f16"):
    return f"v_mfma_f32_{opcode} v[{first}:{first + 3}], v[8:9], v[10:11], 0"


PACKED = "v_pk_fma_f32 v[12:13], v[8:9], v[10:11], v[12:13]"


@pytest.mark.parametrize(
    ("text", "harmless"),
    [
        (f"{mfma(0)} | {mfma(4)} | {mfma(12)} | v_add_f32 v20, v0, v0", True),
        (f"{mfma(0)} | {mfma(4)} | v_add_f32 v20, v0, v0", False),
        (f"{mfma(0, '16x16x32_fp8_fp8')} | {PACKED} | {PACKED} | v_pk_add_f32 v[16:17], v[8:9], v[0:1]", True),
        (f"{mfma(0, '16x16x32_fp8_fp8')} | {PACKED} | v_pk_add_f32 v[16:17], v[8:9], v[0:1]", False),
        ("v_readfirstlane_b32 s0, v0 | s_add_u32 s4, s0, 1 | v_mov_b32 v1, s0", True),
        ("v_cmpx_eq_u32 exec, v0, v0 | s_mov_b64 exec, -1 | v_readfirstlane_b32 s0, v0", True),
        (f"{mfma(0)} | s_nop 1 | s_branch on | s_nop 0 | on: | v_add_f32 v20, v0, v0", True),
        (f"{mfma(0)} | s_nop 0 | s_branch on | s_nop 0 | on: | v_add_f32 v20, v0, v0", False),
        ("v_readfirstlane_b32 s0, v0 | s_mov_b32 s4, 1 | v_mov_b32 v1, s0", False),
    ],
)
def test_too_few_wait_states_are_harmless_where_interlocks_supply_the_rest(text, harmless):
    result = verdict(text, "gfx942")
    assert (len(result.harmless), len(result.findings)) == (harmless, not harmless)


def test_the_twentieth_wait_state_that_llvm_omits_is_a_fault_unless_the_pipe_stalls():
    first, other = (f"v_mfma_f32_32x32x64_f8f6f4 a[{at}:{at + 15}], v[0:7], v[0:7], 0" for at in (0, 16))
    use = "v_accvgpr_read_b32 v8, a0"
    assert fixes(verdict(f"{first} | s_nop 15 | s_nop 2 | {use}")) == [("s_nop 0", 3)]
    assert verdict(f"{first} | {other} | s_nop 15 | s_nop 1 | {use}").clean


def test_a_calibrated_machine_changes_no_count():
    machine = load_machine("mi355x")
    faster = {name: msgspec.structs.replace(group, cycles=group.cycles - 1) for name, group in machine.matrix.items()}
    text = "v_mfma_f32_16x16x32_bf16 v[0:3], v[4:7], v[8:11], v[0:3] | s_nop 6 | v_mov_b32 v20, v0"
    assert fixes(verdict(text, machine=msgspec.structs.replace(machine, matrix=faster))) == [("s_nop 0", 2)]


FLAG = "global_store_dword v3, v2, s[6:7] sc1"


@pytest.mark.parametrize(
    ("after", "early"),
    [
        (FLAG, 1),
        ("global_atomic_add v3, v2, s[6:7]", 1),
        ("s_barrier", 1),
        (f"s_waitcnt lgkmcnt(0) | {FLAG}", 2),
        (f"s_waitcnt vmcnt(1) | {FLAG}", 2),
        (f"s_waitcnt vmcnt(0) | {FLAG}", None),
        (f"global_load_dword v4, v3, s[6:7] | s_waitcnt vmcnt(1) | {FLAG}", None),
        ("global_store_dword v3, v2, s[6:7]", None),
    ],
)
def test_a_release_must_wait_for_its_write_back(after, early):
    result = verdict(f"buffer_wbl2 sc1 | {after}")
    assert fixes(result) == ([("s_waitcnt vmcnt(0)", early)] if early else [])
    assert all(finding.fault == "write-back" for finding in result.findings)
