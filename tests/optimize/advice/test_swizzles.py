"""Where an XOR swizzle removes the conflicts, advice finds one."""

import re
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import cusim
from cusim.machine.banks import bank_cycles
from cusim.machine.load import load_machine
from cusim.optimize.advice.swizzles import LanePairs, find_swizzle, lane_pairs, swizzled

CASE = Path(__file__).parent / "cases" / "swizzle.s"
LANES = np.arange(64)


def test_a_tile_that_is_swizzled_too_little_gets_the_missing_bit():
    best = cusim.advise(CASE, waves=4, gpu="mi300x", memory="l2").changes[0]
    assert best["how"][0].endswith("of lines 10-17, turn each address a into a ^ ((a >> 5) & 0x40).")


@pytest.mark.parametrize("gpu", ["mi300x", "mi355x"])
@pytest.mark.parametrize(("size", "read"), [(4, "ds_read_b32"), (8, "ds_read_b64"), (16, "ds_read_b128")])
def test_a_clean_layout_that_any_swizzle_has_spoilt_is_recovered(gpu, size, read):
    lds, random = load_machine(gpu).lds, np.random.default_rng(size)
    write = read.replace("read", "write")

    def clean(accesses):
        return all(len(set(bank_cycles(lds, form, each.astype(np.int32), size))) == 1 for form, each in accesses)

    terms = []
    for _ in range(12):
        # Each bit of a lane's number goes to its own bank bit, and also to a bit of its own above the banks.
        rows = sum((LANES >> bit & 1) << to for bit, to in enumerate(random.permutation(6) + 10))
        accesses = [(form, LANES * size + rows) for form in (read, write)]
        assert clean([(form, each[None]) for form, each in accesses])
        spoiler = {int(shift): int(random.integers(256 // size)) * size for shift in random.integers(5, 13, 4)}
        spoilt = [(form, swizzled(each, spoiler)[None].astype(np.int32)) for form, each in accesses]
        if not clean(spoilt):
            found = find_swizzle(lane_pairs(lds, spoilt, size), size)
            assert clean([(form, swizzled(each, found)) for form, each in spoilt])
            everything = np.arange(0, 1 << 16, size)
            assert (np.sort(swizzled(everything, found)) == everything).all()
            terms.append(len(found))
    assert terms


def test_the_search_agrees_with_trying_every_swizzle():
    random, outcomes = np.random.default_rng(0), set()
    flips = np.array(list(product(range(0, 32, 8), repeat=3)))  # what each of the three bits above 4 banks does
    for _ in range(200):
        apart = random.integers(1, 32, random.integers(3, 16)) * 8
        moved = apart ^ np.bitwise_xor.reduce(flips[:, :, None] * (apart >> np.arange(5, 8)[:, None] & 1), axis=1)
        found = find_swizzle(LanePairs(apart, np.full_like(apart, 31)), 8)
        assert (found is not None) == (moved & 31).all(axis=1).any()
        assert found is None or (swizzled(apart, found) & 31).all()
        outcomes.add(None if found is None else min(len(found), 2))
    assert outcomes >= {None, 1, 2}


def test_two_buffers_that_no_one_swizzle_suits_get_one_each(tmp_path):
    path = tmp_path / "two.s"
    # Sixteen lanes read together. The first buffer needs bit 8 of an address to flip bit 6, and the second forbids it.
    set_up = """v_and_b32 v0, 15, v0 | v_and_b32 v3, 7, v0 | v_lshrrev_b32 v4, 3, v0 | v_lshlrev_b32 v3, 3, v3
        v_lshl_add_u32 v1, v4, 8, v3 | v_lshl_add_u32 v2, v4, 9, v3 | v_mul_u32_u24 v5, 0x140, v4
        v_add_u32 v5, v5, v3"""
    loop = "ds_read_b64 v[6:7], v1 | ds_read_b64 v[8:9], v2 offset:4096 | ds_read_b64 v[10:11], v5 offset:4096 |" * 4
    text = f"""{set_up} | s_movk_i32 s20, 64 | again: | {loop} s_waitcnt lgkmcnt(0)
        s_sub_i32 s20, s20, 1 | s_cmp_lg_u32 s20, 0 | s_cbranch_scc1 again | s_endpgm"""
    path.write_text(text.replace("|", "\n"))
    (hint,) = cusim.advise(path, waves=4, gpu="mi300x", memory="l2").changes[0]["how"]
    assert re.findall(r"turn each address a into ([^.;]*)", hint) == ["a ^ ((a >> 2) & 0x40)", "a ^ ((a >> 3) & 0x40)"]
