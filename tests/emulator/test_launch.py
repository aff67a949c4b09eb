"""Memory, waits, barriers and spins when the emulator computes results."""

import numpy as np
import pytest

from cusim import limits
from cusim.emulator.execute.launch import launch
from cusim.errors import DeadlockError, InputError
from tests.emulator.programs import kernel, stored, workload

DATA = np.arange(1000, 1128, dtype=np.uint32)
SWAPPED = DATA[np.arange(128) ^ 64]
EVERY_WAY = [
    {"completion": completion, "order": order}
    for completion in ("early", "late", "late-reads", "late-writes")
    for order in ("forward", "reverse", 7)
]

# Two waves load straight to LDS, read each other's half, and clear their own.
EXCHANGE = [
    "v_readfirstlane_b32 s8, v1 | s_mov_b32 m0, s8 | global_load_lds_dword v1, s[4:5]",
    "s_waitcnt vmcnt(0)",
    "s_barrier",
    "v_xor_b32 v2, 0x100, v1 | ds_read_b32 v10, v2",
    "s_waitcnt lgkmcnt(0)",
    "s_barrier",
    "v_mov_b32 v3, 0 | ds_write_b32 v1, v3 | s_waitcnt lgkmcnt(0)",
]


def is_right(steps, way):
    return (stored("\n".join(steps), DATA, waves=2, **way) == SWAPPED).all()


def test_a_correct_kernel_is_right_in_every_way():
    assert all(is_right(EXCHANGE, way) for way in EVERY_WAY)


@pytest.mark.parametrize(("dropped", "completion"), [(1, "late"), (2, "early"), (4, "late-reads"), (5, "early")])
def test_each_missing_wait_or_barrier_shows(dropped, completion):
    assert not is_right(EXCHANGE[:dropped] + EXCHANGE[dropped + 1 :], {"completion": completion})


@pytest.mark.parametrize(("count", "arrived"), [(1, True), (2, False)])
def test_a_counted_wait_finishes_only_the_older_loads(count, arrived):
    body = f"global_load_dword v10, v1, s[4:5] | global_load_dword v11, v1, s[4:5] | s_waitcnt vmcnt({count})"
    assert (stored(body, DATA, completion="late") == DATA[:64]).all() == arrived


FLAG = """
    v_mov_b32 v2, 0 | ds_write_b32 v2, v2 offset:512 | s_waitcnt lgkmcnt(0) | s_barrier
    v_lshlrev_b32 v3, 1, v0 | ds_write_b32 v1, v3 | v_mov_b32 v4, 1 | ds_add_u32 v2, v4 offset:512
    spin:
    ds_read_b32 v5, v2 offset:512 | s_waitcnt lgkmcnt(0) | v_cmp_gt_u32 vcc, {}, v5 | s_cbranch_vccnz spin
    v_xor_b32 v2, 0x100, v1 | ds_read_b32 v10, v2 | s_waitcnt lgkmcnt(0)
"""


@pytest.mark.parametrize("way", EVERY_WAY[::2])
def test_a_wave_spins_until_the_other_signals(way):
    np.testing.assert_array_equal(stored(FLAG.format(128), waves=2, **way), 2 * (np.arange(128) ^ 64))


def test_a_spin_that_nobody_ends_is_a_deadlock():
    with pytest.raises(DeadlockError, match=r"wave 0 spins at line \d+, wave 1 spins"):
        stored(FLAG.format(129), waves=2)


# Goes round as often as s8 says.
COUNT_UP = """
    s_mov_b32 s9, 0 | v_mov_b32 v10, 0
    again: | s_add_u32 s9, s9, 1 | v_add_u32 v10, 1, v10 | s_cmp_lg_u32 s9, s8 | s_cbranch_scc1 again
"""
LOAD_ARGUMENTS = "s_load_dwordx2 s[4:5], s[0:1], 0 | s_load_dword s8, s[0:1], 8 | s_waitcnt lgkmcnt(0)"
LOAD_COUNT = "s_load_dword s8, s[4:5], 0 | s_waitcnt lgkmcnt(0)"


def test_an_endless_loop_on_data_stops_at_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "EMULATED_INSTRUCTIONS", 30_000)
    with pytest.raises(InputError, match="limit of 30,000 instructions"):
        stored(LOAD_COUNT + COUNT_UP, np.zeros(1, np.uint32))


def test_an_endless_loop_on_an_argument_is_refused_long_before_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "EMULATED_INSTRUCTIONS", 200_000)
    body = COUNT_UP.replace("s_cmp", "global_store_dword v1, v10, s[4:5] | s_cmp")
    code = kernel(f"{LOAD_ARGUMENTS} | v_lshlrev_b32 v1, 2, v0 {body} s_endpgm")
    trips = np.zeros(64, np.uint32)
    with pytest.raises(InputError, match="limit of 200,000 instructions"):
        launch(code, 1, 64, [trips, 0])
    assert 0 < trips[0] < 5_000  # of the 40,000 that the limit allows
    launch(code, 1, 64, [trips, 6_000])
    assert trips[0] == 6_000


def test_an_endless_loop_that_the_data_avoids_is_no_error(monkeypatch):
    monkeypatch.setattr(limits, "EMULATED_INSTRUCTIONS", 50_000)
    trap = "s_cmp_eq_u32 s8, 6000 | s_cbranch_scc1 done | trap: | s_nop 0 | s_branch trap | done:"
    assert stored(LOAD_COUNT + COUNT_UP + trap, np.array([6000], np.uint32))[0] == 6000


def test_a_buffer_checks_each_dword_against_its_range():
    body = """
        s_mov_b64 s[8:9], s[4:5] | s_mov_b32 s10, 40 | s_mov_b32 s11, 0x27000
        buffer_load_dwordx2 v[10:11], v1, s[8:11], 0 offen | s_waitcnt vmcnt(0) | v_add_u32 v10, v10, v11
    """
    inside = np.pad(DATA[:10], (0, 55))
    np.testing.assert_array_equal(stored(body, DATA), inside[:-1] + inside[1:])


def test_atomics_on_one_address_take_turns():
    total = np.array([5], np.uint32)
    found = stored("v_mov_b32 v2, 0 | global_atomic_add v10, v2, v0, s[4:5] sc0 | s_waitcnt vmcnt(0)", total)
    assert total[0] == 5 + sum(range(64))
    np.testing.assert_array_equal(found, 5 + np.cumsum(np.arange(64)) - np.arange(64))


def test_narrow_loads_extend_or_zero_the_other_half():
    data = np.full(256, -2, np.int8)
    assert stored("global_load_sbyte v10, v1, s[4:5] | s_waitcnt vmcnt(0)", data)[0] == 0xFFFF_FFFE
    assert stored("v_mov_b32 v10, 3 | global_load_ubyte_d16_hi v10, v1, s[4:5] | s_waitcnt 0", data)[0] == 0x00FE_0000


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("global_load_dword v10, v1, s[4:5] offset:260", "lane 63: bytes 512 to 515 of argument 0, which has 512"),
        ("global_load_dword v10, v1, s[4:5] offset:-4", "lane 0: bytes -4 to -1 of argument 0"),
        ("ds_write_b32 v1, v0 offset:4000", "lane 24: bytes 4,096 to 4,099 of the workgroup's LDS"),
        ("v_cubeid_f32 v10, v0, v0, v0", "does not support v_cubeid_f32"),
    ],
)
@pytest.mark.parametrize("completion", ["early", "late"])
def test_faults_name_the_line(body, message, completion):
    with pytest.raises(InputError, match=rf"test\.s:4: .*{message}"):
        stored(body, DATA, completion=completion)


def test_a_read_only_array_is_not_written():
    data = np.frombuffer(bytes(256), np.uint8)
    with pytest.raises(InputError, match="argument 0, which is read-only"):
        stored("global_store_dword v1, v0, s[4:5]", data)


def test_a_tuple_is_laid_out_as_a_struct():
    out = np.zeros(1, np.float32)
    text = """
        s_load_dwordx4 s[4:7], s[0:1], 0 | s_waitcnt 0
        v_mov_b32 v1, s4 | global_store_dword v0, v1, s[6:7] | s_endpgm
    """
    launch(kernel(text), 1, 1, [(2.5, out)])
    assert out[0] == 2.5


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"grid": 0}, "grid must be one to three positive integers"),
        ({"grid": 10**6}, "over the limit"),
        ({"block": 2048}, "at most 1024 work-items"),
        ({"args": [DATA[::2]]}, "not one contiguous block"),
        ({"args": ["text"]}, "argument 0 is a str"),
        ({"args": [1 << 40]}, "does not fit its 4 bytes"),
        ({"args": [1e300]}, "does not fit its 4 bytes"),
        ({"args": DATA}, "as a list"),
        ({"lds": 1.5}, "not 1.5"),
        ({"lds": 1 << 20}, "0 to 163,840 bytes"),
        ({"completion": "lat"}, "Did you mean 'late'"),
        ({"order": "sideways"}, "no order of waves"),
    ],
)
def test_bad_launches(change, message):
    with pytest.raises(InputError, match=message):
        launch(kernel("s_endpgm"), **{"grid": 1, "block": 64, "args": []} | change)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("global_store_dword v1, v[8:11], s[4:5]", "data that is not 1 register"),
        ("global_atomic_cmpswap v1, v8, s[4:5]", "data that is not 2 registers"),
        ("global_load_dwordx4 v8, v1, s[4:5]", "destination that is not 4 registers"),
        ("buffer_atomic_add v8, v1, v[0:3], 0 offen", r"v\[0:3\] in place of a descriptor"),
        ("buffer_atomic_add v8, s8, s[8:11], 0 idxen", "s8 in place of a vector register"),
    ],
)
def test_an_access_with_the_wrong_registers_is_refused(text, message):
    with pytest.raises(InputError, match=rf"test\.s:4: .*{message}"):
        stored(text, DATA)
    assert workload(f"s_mov_b32 s8, 0 | s_mov_b32 s9, 0 | {text} | s_endpgm").code[2].text == text
