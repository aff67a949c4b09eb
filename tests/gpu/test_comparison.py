"""The prediction that stands beside a device's mean over all workgroups."""

import pytest

from cusim.analysis.iterations import loop_of
from cusim.engine.simulate import simulate
from cusim.gpu.comparison import compare_run
from cusim.gpu.trial import Outcome
from cusim.predict.inputs import load_plan
from cusim.predict.options import Options
from cusim.schedule.lower import lower
from tests.schedule.running import on_a_unit


@pytest.mark.parametrize("rounds", [2, 8])
def test_it_covers_every_round_of_workgroups(rounds):
    settings = {"tile": "128x64x32", "size": f"1536x{2112 * rounds}x1024"}  # three workgroups a unit in each round
    plan = load_plan("pingpong", Options(gpu="h100", settings=settings))
    workloads = [on_a_unit(lower(plan), plan.machine, count) for count in (1, rounds)]
    first, whole = (loop_of(simulate(each, plan.machine, "l2")).cycles_per_iteration for each in workloads)
    assert len(workloads[0].groups) == 3
    assert whole > 1.03 * first
    assert compare_run(plan, plan, Outcome(), "l2", "none").predicted_cycles == pytest.approx(whole, rel=0.02)
