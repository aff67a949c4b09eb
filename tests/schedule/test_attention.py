"""Attention schedules give NumPy's result in any order that is accepted, and the other orders are refused."""

import random

import numpy as np
import pytest

from cusim.errors import InputError
from cusim.isa.instruction import Kind
from cusim.machine.load import load_machine
from cusim.schedule.launch import launch_of
from cusim.schedule.parse.load import scenario_from_dict
from cusim.schedule.plan.resolve import plan
from tests.schedule.running import computes_its_result, planned

ONE_HEAD = {"batch": 1, "heads": 1, "kv_heads": 1}
SMALL = {"sequence": 150, "head_size": 32, "tile": "32x64", "wave_grid": 1, "parts": 2, "mfma": "32x32", "stages": 4}
TILES = ["fetch K V +1", "wait", "barrier", "read K V", "wait"]
PLAIN = ["S = multiply Q K", "max S", "rescale O", "exp S", "sum S", "P = convert S", "O += multiply P V"]


def small(loop, prologue=(), **keys):
    role = {"prologue": ["load Q", "fetch K V", *prologue], "loop": loop, "epilogue": ["store"]}
    table = SMALL | {"roles": {"all": role}} | keys
    return plan(scenario_from_dict(table), load_machine("mi355x"))


@pytest.mark.parametrize(
    ("name", "gpu", "settings"),
    [
        ("attention", "h100", {"sequence": 70, "causal": True, "head_size": 64}),
        ("attention-interleave", "h100", {"sequence": 70, "heads": 2, "head_size": 32, "tile": "128x32"}),
        ("attention-interleave", "mi300x", {"sequence": 130, "dtype": "f16", "head_size": 64, "causal": True}),
        ("attention-interleave", "mi300x", {"sequence": 20, "mfma": "16x16", "tile": "64x32"}),
        (
            "attention-interleave",
            "mi355x",
            {"sequence": 64, "mfma": "16x16", "heads": 4, "kv_heads": 2, "tile": "64x64"},
        ),
        ("attention-lockstep", "mi355x", {"sequence": 1, "lazy_rescale": False, "lds_width": 8, "mfma": "32x32x8"}),
    ],
)
def test_each_layout_gives_the_result(name, gpu, settings):
    assert computes_its_result(planned(name, gpu, **ONE_HEAD | settings))


def test_work_for_steps_past_the_last_counts_for_nothing():
    ahead = ["read K", "wait", "multiply Q K", "max S", "rescale O", "exp S", "sum S", "convert S"]
    loop = [
        "read V",
        "wait",
        "multiply P V",
        "fetch K V +1",
        "wait",
        *(f"{step} +1" if " " in step else step for step in ahead),
    ]
    assert computes_its_result(small(loop, ahead, sequence=128))


def test_a_step_moved_at_random_is_refused_or_right():
    chance, verdicts = random.Random(0), []
    prologue = ["fetch K V +1", "read K", "multiply Q K", "max S", "exp S0"]
    loop = [
        "fetch K V +2",
        "read K +1",
        "read V",
        "rescale O",
        "multiply Q K0 +1",
        "multiply Q K1 +1",
        "exp S1",
        "sum S0",
    ]
    loop += ["sum S1", "convert S0", "convert S1", "multiply P0 V0", "multiply P1 V1", "max S +1", "exp S0 +1"]
    for _ in range(14):
        moved = list(loop)
        step, place = moved.pop(chance.randrange(3, len(loop))), chance.randrange(3, len(loop) - 1)
        moved[place : place + 1] = [f"{moved[place]} | {step}"] if chance.random() < 0.4 else [step, moved[place]]
        try:
            resolved = small(moved, prologue, sequence=130)
        except InputError:
            verdicts.append(None)
        else:
            verdicts.append(computes_its_result(resolved))
    assert set(verdicts) == {None, True}


def changed(old, *new):
    at = PLAIN.index(old)
    return [*TILES, *PLAIN[:at], *new, *PLAIN[at + 1 :]]


@pytest.mark.parametrize(
    ("loop", "message"),
    [
        (changed("S = multiply Q K"), "in `max S`: it needs S0 of K step 0, and no `multiply Q K` has made it"),
        (changed("max S"), "in `rescale O`: it needs the row maximum of K step 0, and no `max S`"),
        (changed("rescale O"), "in `sum S`: .* still scaled for K step 0"),
        (changed("exp S"), "in `sum S`: it takes S0 of K step 0 before `exp` is through"),
        (changed("exp S", "exp S", "exp S1"), "in `exp S1`: it takes S1 of K step 0 after `exp` has changed it"),
        (changed("exp S", "exp S", "max S"), "in `max S`: .* after `exp` has changed it"),
        (changed("sum S", "sum S0"), "has no `sum S1` for K step 0"),
        (changed("sum S", "sum S", "sum S1"), "adds S1 of K step 0 to the row sum twice"),
        (changed("P = convert S"), "needs P0 of K step 0, and no `convert S`"),
        (changed("O += multiply P V", "multiply P0 V0", "rescale O", "multiply P1 V1"), "in `rescale O`: it scales O"),
        (changed("O += multiply P V", "multiply P0 V1"), "the same parts of P and V"),
        ([*TILES, "multiply Q K | max S", *PLAIN[2:]], "in `max S`: .* before `multiply Q K` is through"),
        ([*TILES[:3], "read K", *PLAIN], "needs V0 of K step 0, and no `read`"),
        (changed("max S", "max S0"), "over all its keys"),
        (changed("max S", "max K"), "`max` takes S, not K"),
        (changed("max S", "read Q"), "Use `load Q`"),
        (changed("max S", "load Q"), "Move it to the prologue"),
        (changed("S = multiply Q K", "P = multiply Q K"), "it makes S, not P"),
    ],
)
def test_a_wrong_order_is_refused_at_its_step(loop, message):
    with pytest.raises(InputError, match=rf"^scenario:\d+: .*{message}"):
        small(loop)


def test_the_published_place_of_the_rescale_is_refused():
    """HipKittens rescales O for the next tile when only a part of this one has been added."""
    loop = [*TILES[:3], "read K +1", "read V", "wait", "multiply Q K +1", "exp S", "sum S", "convert S"]
    loop += ["multiply P0 V0", "max S +1", "rescale O +1", "multiply P1 V1"]
    with pytest.raises(InputError, match=r"already scaled for K step 1\. Move the `rescale` after it"):
        small(loop, ["read K", "multiply Q K", "max S"])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"heads": 12}, "12 heads do not divide among 8"),
        ({"head_size": 96}, "Pad it to one of: 32, 64, 128, 256"),
        ({"dtype": "fp8"}, "Choose from: bf16, f16"),
        ({"wave_grid": "4x2"}, "wave_grid = 8"),
        ({"tile": "256x32"}, "32 keys .* multiple of 64"),
        ({"split_k": 2}, "Attention has no `split_k`"),
        ({"m": 8}, "Attention has no `m`"),
    ],
)
def test_a_problem_that_it_cannot_take_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        planned("attention", **settings)


def test_a_causal_workgroup_skips_the_tiles_that_it_masks_whole():
    launch = launch_of(planned("attention", **ONE_HEAD, sequence=1000, causal=True, **{"grid.chunk": 1}))
    for workgroup, tiles in enumerate([16, 12, 8, 4]):
        workload = launch.workload_of(workgroup)
        path = workload.groups[0][0].expand().steps
        kinds = np.array([each.kind for each in workload.code])[path]
        assert (kinds == Kind.MFMA).sum() == 32 * tiles + 16  # the scores run one tile ahead
        assert launch.work[workgroup] == len(path)
