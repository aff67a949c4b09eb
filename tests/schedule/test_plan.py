"""Counts, waits, weaving and sizes, against figures worked out by hand or published."""

from collections import Counter

import pytest

from cusim.errors import InputError
from cusim.schedule.plan import operations as op
from cusim.schedule.plan.index import LANE, WAVE
from tests.schedule.running import planned


def counts(body):
    return Counter(type(operation).__name__ for operation in body)


def waits(body):
    return [(each.vmcnt, each.lgkmcnt) for each in body if isinstance(each, op.Wait)]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("pingpong", {"Mfma": 64, "Read": 24, "Fetch": 8, "Barrier": 8}),
        ("pingpong-fp8", {"Mfma": 32, "Read": 24, "Fetch": 8, "Barrier": 8}),
        ("interleave-fp8", {"Mfma": 64, "Read": 32, "Fetch": 16, "Barrier": 2}),
        ("pingpong-gfx942", {"Mfma": 128, "Read": 24, "Load": 8, "Write": 8, "Barrier": 8}),
        ("interleave-gfx942", {"Mfma": 256, "Read": 32, "Load": 16, "Write": 16, "Barrier": 2}),
        ("hipkittens/gfx942-256x256", {"Mfma": 128, "Read": 48, "Load": 8, "Write": 16, "Barrier": 8}),
        ("hipkittens/4p8c-128x256", {"Fetch": 12, "Mfma": 0}),
        ("hipkittens/4p12c-192x256", {"Fetch": 14, "Barrier": 0}),
        ("attention", {"Mfma": 32, "Read": 48, "Fetch": 4, "Barrier": 4}),
        ("pingpong-mxfp4", {"Mfma": 64, "Read": 24 + 6, "Fetch": 8 + 4, "Barrier": 8}),
        ("preshuffled", {"Mfma": 64, "Read": 16, "Fetch": 4, "Load": 8, "Write": 0}),
    ],
)
def test_a_k_step_has_the_published_counts(name, expected):
    found = counts(planned(name).programs[0].loop[0])
    assert {kind: found[kind] for kind in expected} == expected


@pytest.mark.parametrize(("tile", "lgkmcnt", "vmcnt"), [("256x256x64", 8, 6), ("128x128x64", 4, 3)])
def test_named_waits_come_to_the_published_counts(tile, lgkmcnt, vmcnt):
    body = planned("pingpong", tile=tile).programs[0].loop[0]
    assert waits(body) == [(None, lgkmcnt), (None, 0), (None, 0), (None, 0), (vmcnt, None)]


def test_waves_that_fetch_unequally_get_their_own_counts():
    first, second = planned("pingpong", tile="192x256x64").programs
    assert (first.waves, second.waves) == (range(4), range(4, 8))
    assert [counts(each.loop[0])["Fetch"] for each in (first, second)] == [8, 6]
    assert [waits(each.loop[0])[-1] for each in (first, second)] == [(6, None), (5, None)]


def producer_waits(prologue, loop, gpu=None):
    steps = {"roles.producer.prologue": [*prologue, "barrier"], "roles.producer.loop": [*loop, "barrier"]}
    return [each for each in planned("producer-consumer", gpu, **steps).programs[0].loop[0] if type(each) is op.Wait]


def test_a_literal_count_overrides_the_derived_one():
    (wait,) = producer_waits(["fetch A B", "fetch A B +1", "wait A B"], ["fetch A B +2", "wait A B +1 vmcnt(3)"])
    assert wait.vmcnt == 3


def test_a_wait_is_as_tight_as_its_first_trip_needs():
    # In the steady state 8 loads of B and 12 of the next K step follow A. The prologue leaves out the 8.
    (wait,) = producer_waits(["fetch A B", "fetch B A +1", "wait A B"], ["fetch A B +2", "wait A +1"])
    assert wait.vmcnt == 12


def test_a_derived_count_never_means_no_wait():
    loop = ["fetch A B", "wait", "barrier", "read B A", "wait B0", "wait", "multiply A B", "barrier"]
    body = planned("single-buffered", tile="128x256x128", **{"roles.all.loop": loop}).programs[0].loop[0]
    assert waits(body)[1] == (None, 14)


def test_auto_wait_adds_the_loosest_wait_before_each_use():
    body = planned("pingpong-gfx942").programs[0].loop[0]
    assert [vmcnt for vmcnt, _ in waits(body) if vmcnt is not None] == [7, 6, 5, 4, 3, 2, 1, 0]


def test_an_h100_waits_by_groups_and_has_no_lds_waits_or_priorities():
    body = planned("pingpong", "h100").programs[0].loop[0]
    (wait,) = (each for each in body if isinstance(each, op.Wait))
    assert (wait.groups, wait.lgkmcnt) == (3, None)
    assert (counts(body)["Commit"], counts(body)["Priority"]) == (4, 0)


def test_a_wait_for_what_the_wave_never_moved_is_refused():
    with pytest.raises(InputError, match=r"have not fetched, loaded, written or read A0 \+3"):
        producer_waits(["fetch A B", "fetch A B +1", "wait"], ["fetch A B +2", "wait A0 +3"])


@pytest.mark.parametrize(
    ("step", "order"),
    [
        ("multiply A0 B0 | 4 s_nop", "MPMMMMPMMMMPMMMMPMMM"),
        ("multiply A0 B0 | 4 s_nop during 0-25%", "MPMPMPMP" + "M" * 12),
        ("multiply A0 B0 | 2 s_nop during 14-16", "M" * 15 + "PMP"),
        ("multiply A0 B0 | 2 s_nop | read B1", "MPMMRMMMMRMMPMMRMMMMRM"),
    ],
)
def test_weaving(step, order):
    loop = ["fetch A B", "read A B", step, "multiply A0 B1", "multiply A1 B"]
    body = planned("single-buffered", **{"roles.all.loop": loop}).programs[0].loop[0]
    assert "".join(type(each).__name__[0] for each in body if each.origin.text in step.split(" | ")) == order


def test_fragments_that_are_never_alive_together_share_registers():
    # 128 accumulators, one fragment of A (32) and two of B (16 each): 192 before addresses.
    assert 192 < planned("pingpong").resources.vgprs <= 208


def test_accumulators_go_to_agprs_when_vgprs_run_out():
    assert planned("interleave").resources.agprs == 256


@pytest.mark.parametrize(
    ("name", "overrides", "message"),
    [
        ("pingpong", {"stages": 3}, r"196,608 bytes of LDS \(3 x 32,768 for A .* has 163,840"),
        ("hipkittens/4p8c-128x256", {"tile": "256x256x64"}, r"12 waves put 3 on a SIMD, each with \d+ registers"),
        ("producer-consumer", {"wave_grid": "4x4", "tile": "256x128x64"}, r"4 \+ 16 waves.*at most 16"),
        ("pingpong", {"tile": "200x256x64"}, "200 rows of A .* multiple of 64"),
        ("pingpong", {"tile": "256x256x16"}, "16 deep in k.* multiple of 32"),
        ("pingpong", {"k": 1000}, "Pad it to 1024"),
        ("pingpong", {"mfma": "8x8"}, "no 8x8 MFMA.*16x16x32"),
        ("pingpong", {"k": 1 << 31}, "K steps is over the limit"),
        ("pingpong", {"lds_bytes": 200_000}, "200,000 bytes of LDS"),
    ],
)
def test_what_does_not_fit_is_refused_with_the_numbers(name, overrides, message):
    with pytest.raises(InputError, match=message):
        planned(name, **overrides)


def test_a_step_with_too_many_instructions_is_refused_at_once():
    with pytest.raises(InputError, match="over the limit of 20,000 instructions"):
        planned("pingpong", **{"roles.all.loop": [" | ".join(["20000 v_exp_f32"] * 10_000)]})


def test_a_problem_need_not_fill_its_last_tiles():
    assert planned("pingpong", m=257, n=512).problem.workgroups == 4


def test_a_formula_reads_the_same_in_cpp():
    formula = ((WAVE - 4) * 64 + LANE) // 8 * 128 + (LANE % 8 * 16 ^ (LANE // 16 & 3) * 16)
    assert str(formula) == "((wave - 4) * 64 + lane) / 8 * 128 + ((lane % 8 * 16) ^ (((lane / 16) & 3) * 16))"
    assert formula.at(5, 64)[[0, 17]].tolist() == [8 * 128, 10 * 128]
