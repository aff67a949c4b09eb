"""The designs that the search can reach are right and race-free, wait loosely, and keep to their bounds."""

import random
from dataclasses import replace
from functools import cache

import pytest
from msgspec import structs

from cusim.checker.verdict import is_clean
from cusim.machine.load import load_machine
from cusim.optimize.tune.compose import scenario_table
from cusim.optimize.tune.design import Design, Family, Fixed, Frame, Gemm
from cusim.optimize.tune.orders import promising_orders
from cusim.optimize.tune.score import Trial, planned, rough, score
from cusim.optimize.tune.space import Space
from cusim.predict.options import Options
from cusim.schedule.lower import lower
from cusim.schedule.parse.load import scenario_from_dict
from cusim.schedule.plan.grid import GridOrder
from cusim.schedule.plan.operations import Wait
from cusim.schedule.plan.resolve import plan
from cusim.schedule.plan.tensors import Shape

GPUS = ["mi355x", "mi300x", "h100"]
TILES = [Shape(64, 64, 64), Shape(64, 128, 32), Shape(96, 64, 64)]


@cache
def space_of(gpu, memory="l2", dtype="bf16", **fixed):
    gemm = Gemm(Shape(512, 512, 2048), dtype, "bf16", load_machine(gpu), gpu, Options(memory=memory), Fixed(**fixed))
    return Space(gemm, list(Family), [tile._replace(k=gemm.elements(2 * tile.k)) for tile in TILES])


def wander(space, family, count):
    """Designs a few random changes away from a start."""
    chance = random.Random(0)
    frames = [frame for frame in space.outlooks if family in space.families_of(frame) and frame.consumers <= 8]
    while count:
        if starts := space.starts(chance.choice(frames), family):
            design = chance.choice(starts)
            for _ in range(3):
                design = chance.choice([each for each in space.neighbours(design) if each.family is family])
            count -= 1
            yield design


@pytest.mark.parametrize(
    ("family", "preshuffled"), [*((each, False) for each in Family), *((each, True) for each in list(Family)[:-1])]
)
@pytest.mark.parametrize(("gpu", "dtype"), [*((gpu, "bf16") for gpu in GPUS), ("mi355x", "mxfp4")])
def test_designs_are_right_and_race_free(gpu, dtype, family, preshuffled):
    """`plan` refuses a wrong product or a deadlock, and these tiles are too small to run out of room."""
    space = space_of(gpu, dtype=dtype, preshuffled=preshuffled)
    for design in wander(space, family, 2):
        resolved = plan(scenario_from_dict(scenario_table(design, space.gemm)), space.machine)
        assert resolved.exact
        assert is_clean(lower(resolved), space.machine), design


@pytest.mark.parametrize(
    ("gpu", "memory"), [("mi355x", "loaded"), ("mi355x", "hbm"), ("mi300x", "l2"), ("h100", "loaded")]
)
def test_no_design_beats_the_bound_that_prunes_its_frame(gpu, memory):
    space = space_of(gpu, memory)
    designs = [design for family in (Family.INTERLEAVE, Family.PINGPONG) for design in wander(space, family, 2)]
    scores = [found for design in designs if (found := score((design, space.gemm)))]
    assert len(scores) >= 3
    for each in scores:
        microseconds = 1e6 * (each.chip.seconds - each.chip.launch_seconds)
        assert microseconds / 10 < space.outlooks[each.design.frame].least <= microseconds


@pytest.mark.parametrize(
    ("family", "grid"), [(Family.PINGPONG, (2, 4)), (Family.INTERLEAVE, (2, 2)), (Family.LOCKSTEP, (2, 4))]
)
def test_loosening_any_wait_of_the_loop_makes_a_race(family, grid):
    gemm = space_of("mi355x").gemm
    frame = Frame(Shape(128, 128, 64), grid, Shape(16, 16, 32), stages=2, staged=False, producers=0)
    resolved = planned(Design(frame, family, (2, 2, 1), barriers=2), gemm)
    (program,) = resolved.programs
    body, *others = program.loop
    assert is_clean(lower(resolved), gemm.machine)
    loosened = set()
    for at, wait in enumerate(body):
        for counter in ("vmcnt", "lgkmcnt") if isinstance(wait, Wait) else ():
            if (count := getattr(wait, counter)) is not None:
                looser = (*body[:at], structs.replace(wait, **{counter: count + 1}), *body[at + 1 :])
                changed = replace(resolved, programs=(replace(program, loop=(looser, *others)),))
                assert not is_clean(lower(changed), gemm.machine), wait
                loosened.add(counter)
    assert loosened == {"vmcnt", "lgkmcnt"}


@pytest.mark.parametrize("size", [1024, 2048], ids=["one workgroup", "several"])
def test_a_rough_run_comes_near_the_full_one(size):
    gemm = space_of("mi355x").gemm._replace(size=Shape(size, size, 4096), options=Options(memory=600))
    space = Space(gemm, [Family.INTERLEAVE], [Shape(64, 64, 64)])
    frame = Frame(Shape(64, 64, 64), (2, 2), Shape(16, 16, 32), stages=2, staged=False, producers=0)
    design = space.starts(frame, Family.INTERLEAVE)[0]
    sample = rough(Trial(gemm, [design], space.outlooks[frame].memory))
    assert sample.cycles == pytest.approx(score((design, gemm)).chip.cycles, rel=0.1)


def test_frames_that_cannot_fit_are_never_offered():
    gemm = space_of("mi355x").gemm._replace(size=Shape(8192, 8192, 8192))
    frames = Space(gemm, list(Family), [Shape(256, 256, 64)]).outlooks
    assert {frame.stages for frame in frames if not frame.preshuffled} == {1, 2}  # three stages are 192 KiB
    assert (8, 0) in {(frame.consumers, frame.producers) for frame in frames}
    assert (4, 4) not in {(frame.consumers, frame.producers) for frame in frames}  # the sums alone take 256 registers


def test_k_is_split_only_where_units_would_idle():
    def splits(size):
        gemm = space_of("mi355x").gemm._replace(size=size)
        return {frame.split_k for frame in Space(gemm, [Family.LOCKSTEP], [Shape(64, 64, 64)]).outlooks}

    assert splits(Shape(1024, 1024, 8192)) == {1}
    assert splits(Shape(64, 2112, 7168)) >= {256 // 33, 512 // 33}


def test_the_most_promising_order_gives_a_die_a_square():
    """A die's 32 tiles are nearest a square as 4 x 8."""
    frame = Frame(Shape(256, 256, 64), (2, 4), Shape(16, 16, 32), stages=2, staged=False, producers=0)
    gemm = space_of("mi355x").gemm._replace(size=Shape(16384, 16384, 16384))
    orders = promising_orders(gemm, frame, 1)
    assert orders[0].band in (4, 8)
    assert not {1, 32} & {order.band for order in orders}
    assert promising_orders(gemm._replace(fixed=Fixed(band=3, chunk=0)), frame, 1) == [GridOrder(3, None)]
