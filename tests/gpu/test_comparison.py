"""The prediction that stands beside a device's mean over all workgroups."""

import pytest

from cusim.engine.simulate import simulate
from cusim.gpu.comparison import compare_run
from cusim.gpu.stopwatch import step_cycles
from cusim.gpu.trial import Outcome
from cusim.predict.inputs import load_plan
from cusim.predict.options import Options
from cusim.schedule.lower import lower


@pytest.mark.parametrize("name", ["interleave", "producer-consumer-flags"])
def test_skipped_trips_and_failed_polls_change_nothing(name):
    plan = load_plan(name, Options(gpu="h100", settings={"size": "128x128x1536"}))
    folded, whole = (simulate(lower(plan), plan.machine, "l2", skip=skip) for skip in (True, False))
    assert step_cycles(folded, plan) == pytest.approx(step_cycles(whole, plan), rel=0.02)
    assert 0.8 < step_cycles(whole, plan) * plan.steps / whole.cycles < 1


def test_the_last_workgroup_on_a_unit_runs_fast_and_counts_for_less_with_more_rounds():
    def predicted(rounds):  # of three workgroups on each unit
        settings = {"tile": "128x64x32", "size": f"1536x{2112 * rounds}x1024"}
        plan = load_plan("pingpong", Options(gpu="h100", settings=settings))
        return compare_run(plan, plan, Outcome(), "l2", "none").predicted_cycles

    assert predicted(1) * 1.01 < predicted(2) < predicted(8)
