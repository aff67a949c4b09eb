"""Advice finds what was planted, and editing the file gives the gain that it promised."""

import re

import pytest

import cusim
from tests.optimize.advice.planted import (
    ALONE,
    ASSEMBLY,
    SCENARIO,
    assert_delivers,
    assert_keeps_promises,
    edited,
    line_of,
    write,
)

PACKED = "v_pk_mul_f32 v[30:31], v[30:31], v[32:33] op_sel_hi:[1,0]"


def advice_on(path, memory="l2", **options):
    advice = cusim.advise(path, memory=memory, write=path.with_stem("written"), **options).to_dict()
    assert_keeps_promises(path, advice, **options)
    return advice


def test_a_sound_scenario_has_no_gain(tmp_path):
    advice = advice_on(write(tmp_path / "sound.toml", SCENARIO))
    assert advice["changes"] == advice["unverified"] == advice["warnings"] == []
    assert advice["outcome"].startswith("No gain")


@pytest.mark.parametrize(
    ("holes", "kind", "planted"),
    [
        ({"after_fetch": '"wait vmcnt(0)",'}, "wait", ("vmcnt(0)", 0)),
        ({"after_read": '"barrier",'}, "barrier", ("barrier", 1)),
        ({"swizzle": "false"}, "bank-conflict", ("swizzle", 0)),
    ],
    ids=["wait", "barrier", "conflict"],
)
def test_a_fault_in_a_scenario_comes_first_and_its_cure_restores_the_pace(tmp_path, holes, kind, planted):
    path = write(tmp_path / "slow.toml", SCENARIO, **holes)
    best = advice_on(path)["changes"][0]
    assert (best["type"], [edit["line"] for edit in best["edits"]]) == (kind, [line_of(path, *planted)])
    assert best["saved"] > 0.1 * best["cycles"]
    assert_delivers(write(tmp_path / "sound.toml", SCENARIO), best["cycles"], memory="l2")


@pytest.mark.parametrize(
    ("holes", "kind", "planted", "memory"),
    [
        ({"after_fetch": "s_waitcnt vmcnt(0)"}, "wait", ("vmcnt(0)", 1), 900),
        ({"after_fetch": "s_waitcnt vmcnt(0)"}, "wait", ("vmcnt(0)", 1), "loaded"),
        ({"after_read": "s_barrier"}, "barrier", ("s_barrier", 1), "l2"),
        ({"between": PACKED}, "packed", ("v_pk_mul", 0), "l2"),
    ],
    ids=["wait", "wait-loaded", "barrier", "packed"],
)
def test_a_fault_in_assembly_comes_first(tmp_path, holes, kind, planted, memory):
    path = write(tmp_path / "slow.s", ASSEMBLY, **holes)
    best = advice_on(path, memory, **ALONE)["changes"][0]
    assert (best["type"], best["lines"]) == (kind, [line_of(path, *planted)])
    assert best["saved"] > 0.04 * best["cycles"]


def test_the_swizzle_that_is_offered_for_assembly_gives_the_gain(tmp_path):
    path = write(tmp_path / "slow.s", ASSEMBLY, shift=6)
    best = advice_on(path, **ALONE)["changes"][0]
    assert (best["type"], best["lines"]) == ("bank-conflict", [line_of(path, "ds_read", nth) for nth in range(4)])
    assert best["saved"] > 0.2 * best["cycles"]
    shift, mask = re.search(r"a \^ \(\(a >> (\d+)\) & (\w+)\)", best["how"][0]).groups()
    swizzle = f"v_lshrrev_b32 v40, {shift}, vN\nv_and_b32 v40, {mask}, v40\nv_xor_b32 vN, vN, v40\n"
    set_up = swizzle.replace("vN", "v1") + swizzle.replace("vN", "v2")
    mended = write(tmp_path / "mended.s", ASSEMBLY, shift=6, set_up=set_up)
    assert cusim.run(mended, memory="l2", **ALONE).to_dict()["bank_conflicts"] == []
    assert_delivers(mended, best["cycles"], memory="l2", **ALONE)


def test_three_faults_at_once_are_cured_together(tmp_path):
    holes = {"after_fetch": '"wait vmcnt(0)",', "after_read": '"barrier",', "swizzle": "false"}
    advice = advice_on(write(tmp_path / "slow.toml", SCENARIO, **holes))
    assert {"wait", "barrier", "bank-conflict"} <= {change["type"] for change in advice["changes"]}
    saved = [change["whole_run_saved"] for change in advice["changes"]]
    assert saved == sorted(saved, reverse=True)
    assert_delivers(write(tmp_path / "sound.toml", SCENARIO), advice["together"]["cycles"], memory="l2")


def test_a_wait_that_is_too_tight_is_loosened_to_the_last_safe_count(tmp_path):
    path = tmp_path / "tight.toml"
    loop = '"fetch A B +1", "wait vmcnt(0)", "barrier", "read A B", "wait A B", "barrier", "multiply A B"'
    path.write_text(re.sub(r"(?s)loop = .*?\n\]", f"loop = [{loop}]", write(path, SCENARIO).read_text()))
    best = advice_on(path, 1500)["changes"][0]
    # A wave fetches 6 pieces of a K step, so the newest 6 may stay in flight.
    assert [edit["texts"] for edit in best["edits"]] == [["wait vmcnt(6)"]]


def test_two_waits_that_hide_each_other_go_together(tmp_path):
    path = write(tmp_path / "slow.toml", SCENARIO, after_fetch='"wait vmcnt(0)", "wait vmcnt(0)",')
    best = advice_on(path)["changes"][0]
    assert [(edit["action"], edit["occurrence"]) for edit in best["edits"]] == [("delete", 1), ("delete", 2)]


def test_many_waits_that_are_each_too_small_to_matter_go_together(tmp_path):
    path = tmp_path / "unrolled.s"
    loads = "".join(f"global_load_dword v{4 + n}, v[2:3], off\ns_waitcnt vmcnt(0)\n" for n in range(40))
    path.write_text(loads + "v_add_f32 v4, v4, v43\n" + "s_sleep 127\n" * 30 + "s_endpgm\n")
    options = {"waves": 1, "lds": 100_000, "memory": 1000}
    (best,) = cusim.advise(path, **options).changes
    assert best["saved"] == pytest.approx(39 * 1000, rel=0.05)
    assert cusim.run(edited(path, best), **options).cycles == best["cycles"]


def test_roles_lose_the_barriers_at_which_they_meet(tmp_path):
    path = tmp_path / "roles.toml"
    path.write_text(
        'format = 1\nm = 4096\nn = 4096\nk = 640\ntile = "128x128x64"\nwave_grid = "2x2"\nlds_bytes = 100000\n'
        '[roles.producer]\nwaves = 4\nprologue = ["fetch A B", "wait A B", "barrier"]\n'
        'loop = ["fetch A B +1", "wait A B +1", "barrier", "barrier"]\n'
        '[roles.consumer]\nprologue = ["barrier"]\nepilogue = ["store"]\n'
        'loop = ["read A B", "wait A B", "barrier", "multiply A B", "barrier"]\n'
    )
    best = advice_on(path)["changes"][0]
    assert (best["type"], best["lines"]) == ("barrier", [line_of(path, "loop", 0), line_of(path, "loop", 1)])


def test_packed_steps_of_a_scenario_are_unpacked(tmp_path):
    path = write(tmp_path / "slow.toml", SCENARIO)
    path.write_text(path.read_text().replace('"multiply A1 B"', '"multiply A1 B | 16 v_pk_mul_f32"'))
    best = advice_on(path)["changes"][0]
    assert (best["type"], best["edits"][0]["texts"]) == ("packed", ["multiply A1 B | 32 v_mul_f32"])


def test_priorities_are_offered_where_they_pay(tmp_path):
    path = cusim.copy("producer-consumer", tmp_path / "mine.toml")
    path.write_text(path.read_text().replace('"fetch A B +2",', '"priority 3", "fetch A B +2", "64 v_exp_f32",'))
    advice = advice_on(path, settings={"k": 768})
    assert advice["changes"][0]["type"] == "priority"
