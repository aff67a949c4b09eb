"""Plans compute the product, and schedules that would not are refused."""

import re
from dataclasses import replace

import pytest

from cusim.errors import DeadlockError, InputError
from cusim.machine.load import load_machine
from cusim.schedule.parse.load import builtin_scenarios, scenario_from_dict
from cusim.schedule.plan.operations import Mfma
from cusim.schedule.plan.resolve import plan
from tests.schedule.running import computes_its_result, planned

GEMMS = [name for name in builtin_scenarios() if not re.search("attention|mxfp4|/grid-", name)]
FOUR = ["pingpong", "lockstep", "interleave", "producer-consumer"]
SMALL = {"m": 64, "n": 64, "k": 320, "tile": "64x64x64", "wave_grid": "2x2", "parts": "2x2"}
READY = ["fetch A B", "wait", "barrier"]


def small(loop, prologue=(), epilogue=("store",), **keys):
    roles = {"all": {"prologue": list(prologue), "loop": loop, "epilogue": list(epilogue)}}
    return plan(scenario_from_dict(SMALL | {"roles": roles} | keys), load_machine("mi355x"))


def one_tile(name, gpu=None, **overrides):
    tile = planned(name, gpu, **overrides).tile
    return planned(name, gpu, m=tile.m, n=tile.n, **overrides)


@pytest.mark.parametrize("name", GEMMS)
def test_every_builtin_gemm(name):
    assert computes_its_result(one_tile(name, k=5 * planned(name).tile.k))


@pytest.mark.parametrize("gpu", ["mi300x", "h100"])
@pytest.mark.parametrize("name", [*FOUR, "producer-consumer-flags", "single-buffered", "preshuffled"])
def test_on_another_gpu(name, gpu):
    assert computes_its_result(one_tile(name, gpu, k=256))


@pytest.mark.parametrize("steps", [1, 2, 3, 4])
@pytest.mark.parametrize("name", ["pingpong", "producer-consumer-flags", "interleave-gfx942"])
def test_any_number_of_k_steps(name, steps):
    assert computes_its_result(one_tile(name, k=64 * steps, tile="128x128x64"))


@pytest.mark.parametrize(
    "overrides",
    [
        {"tile": "128x128x128"},
        {"tile": "192x256x32"},
        {"tile": "64x128x32"},
        {"mfma": "32x32"},
        {"mfma": "16x16x16"},
        {"mfma": "32x32x8", "lds_width": 8},
        {"wave_grid": "4x2"},
        {"wave_grid": "2x3", "tile": "128x192x64"},
        {"tile": "128x128x64", "stages": 3},
        {"tile": "128x128x64", "buffers.A.stages": 3},
        {"dtype": "fp8", "tile": "128x256x128", "mfma": "32x32"},
        {"swizzle": False},
        {"tile": "128x128x64", "buffers.A.lds_width": 8},
    ],
    ids=str,
)
def test_pingpong_survives_a_change(overrides):
    assert computes_its_result(one_tile("pingpong", k=384, **overrides))


@pytest.mark.parametrize(
    ("gpu", "size", "split_k"), [("h100", "70x64x896", 3), ("mi355x", "3x7x2560", 19), ("mi300x", "9x70x128", 7)]
)
def test_a_split_k_of_any_number_of_parts(gpu, size, split_k):
    assert computes_its_result(planned("split-k", gpu, size=size, split_k=split_k))


def test_a_k_too_short_for_its_split_is_split_less_with_a_note():
    made = planned("split-k", k=256)
    assert (made.problem.workgroups, made.notes) == (33 * 2, ("K has only 2 steps, so `split_k` is 2.",))


def test_both_operands_can_skip_lds():
    keys = {"m": 70, "n": 20, "buffers": {"A": {"preshuffled": True}, "B": {"preshuffled": True}}}
    made = small(["load A B +1", "wait A B", "multiply A B"], ["load A B"], **keys)
    assert (made.resources.lds_bytes, computes_its_result(made)) == (0, True)


@pytest.mark.parametrize(
    ("loop", "keys", "message"),
    [
        ([*READY, "read A B", "multiply A B"], {"buffers": {"B": {"preshuffled": True}}}, "Use `load B`"),
        (["fetch A", "read A", "multiply A B"], {"buffers": {"B": {"preshuffled": True}}}, "no `load` has filled"),
        (
            [*READY, "read A B SA0", "multiply A B"],
            {"dtype": "mxfp8", "tile": "64x64x128", "k": 256},
            "needs SA1 of K step 0",
        ),
        (
            ["fetch A B SB", "fetch SA +1", "read A B", "multiply A B"],
            {"dtype": "mxfp8", "tile": "64x64x128", "k": 256},
            "reads SA0",
        ),
        ([*READY, "read A B", "max S"], {}, "only attention has a softmax"),
    ],
)
def test_scales_and_preshuffled_tiles_are_followed_too(loop, keys, message):
    with pytest.raises(InputError, match=message):
        small(loop, **keys)


def test_the_interpreter_notices_a_lost_mfma():
    right = one_tile("pingpong", k=128)
    (program,) = right.programs
    lost = next(each for each in program.loop[1] if isinstance(each, Mfma))
    body = tuple(each for each in program.loop[1] if each is not lost)
    assert not computes_its_result(replace(right, programs=(replace(program, loop=(program.loop[0], body)),)))


def test_a_fragment_read_ahead_of_its_use_gets_a_second_set_of_registers():
    loop = ["fetch A B +1", "wait", "barrier", "read A B +1", "multiply A B", "wait", "barrier"]
    made = small(loop, [*READY, "read A B", "wait", "barrier"], stages=1)
    assert made.unroll == 2
    assert {"a0_0", "a0_1"} <= {array.name for array in made.programs[0].arrays}
    assert computes_its_result(made)


def test_two_roles_share_the_fetch_and_the_wave_grid():
    steps = {"waves": 2, "loop": [*READY, "read A B", "wait", "multiply A B", "barrier"], "epilogue": ["store"]}
    made = plan(scenario_from_dict(SMALL | {"roles": {"left": steps, "right": steps}}), load_machine("mi355x"))
    assert computes_its_result(made)


@pytest.mark.parametrize(
    ("loop", "message"),
    [
        (["fetch A B0", "read A B", "multiply A B"], "nothing brings B1 to LDS"),
        ([*READY, "read A B", "multiply A B0", "multiply A0 B1"], "never multiplies A1 B1"),
        ([*READY, "read A B", "multiply A B", "multiply A0 B1"], "A0 B1 is multiplied twice"),
        ([*READY, "read A B0", "multiply A B"], "needs B1 of K step 0, and no `read` has filled"),
        ([*READY, "read A B +1", "multiply A B"], "needs B0 of K step 0"),
        (["fetch A B +1", "read A B", "multiply A B"], "reads A0 of K step 0, which has not been brought"),
        (["read A B", "fetch A B", "multiply A B"], "has not been brought to LDS by then"),
        ([*READY, "fetch A0 +2", "read A B", "multiply A B"], "K step 2 overwrites that of K step 0"),
        (["load A B", "write A B +1", "read A B", "multiply A B"], "needs A0 of K step 1"),
    ],
)
def test_a_wrong_product_is_refused(loop, message):
    with pytest.raises(InputError, match=message) as raised:
        small(loop)
    assert "timing_only" in str(raised.value)


def test_a_slice_left_out_is_refused():
    with pytest.raises(InputError, match=r"never multiplies A0\.k1 B0\.k1"):
        small([*READY, "read A B", "multiply A.k0 B.k0"], parts="1x1x2")


def test_a_result_never_stored_is_refused():
    with pytest.raises(InputError, match="never stores"):
        small([*READY, "read A B", "multiply A B"], epilogue=())


def test_a_producer_that_runs_too_far_ahead_is_refused():
    producer = {"prologue": ["fetch A B", "fetch A B +1", "fetch A B +2", "wait", "barrier"], "loop": ["barrier"]}
    producer["loop"] = ["fetch A B +3", "wait", "barrier"]
    with pytest.raises(InputError, match="overwrites"):
        planned("producer-consumer", stages=2, **{f"roles.producer.{key}": steps for key, steps in producer.items()})


def test_timing_only_simulates_a_wrong_product_and_says_so():
    made = small([*READY, "read A", "multiply A B"], timing_only=True)
    assert not made.exact
    assert "the result is wrong" in made.notes[0]


def test_a_deadlock_says_who_waits_for_what():
    loop = ["await free +0", "fetch A B +2", "wait A B +1", "signal full +1"]
    with pytest.raises(DeadlockError, match=r"waves 0-3 \(producer\) cannot pass `await free \+1`.*`await full`"):
        planned("producer-consumer-flags", **{"roles.producer.loop": ["await free +1", *loop[1:]]})
