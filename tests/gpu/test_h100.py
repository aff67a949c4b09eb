"""The model against the committed H100 measurements."""

import pytest

from benchmarks.validation import PAGE, compared, summary
from cusim.gpu.comparison import pairs

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def results():
    return compared()


def test_four_schedules_ran_at_five_or_more_shapes_and_were_right(results):
    runs = [run for result in results for run in result.runs]
    assert {(run.device, run.correct) for run in runs} == {("NVIDIA H100 80GB HBM3", True)}
    for name in ("pingpong", "lockstep", "interleave", "producer-consumer"):
        assert len({(run.tile, run.size) for run in runs if run.name == name}) >= 5


def test_the_errors_are_those_in_the_docs(results):
    assert summary(*results) in PAGE.read_text(), "run python -m benchmarks.validation"


def test_the_mean_error_is_within_five_percent_on_held_out_shapes_too(results):
    assert max(result.mean_error for result in results) <= 0.05


def test_no_error_exceeds_twelve_percent_and_clear_pairs_are_in_order(results):
    assert max(result.worst_error for result in results) <= 0.12
    assert [result.misordered for result in results] == [[], []]


def test_the_model_sees_the_stagger_win_wherever_it_clearly_does(results):
    both = [pair for result in results for pair in pairs(result.runs)]
    staggers = [pair for pair in both if {pair.faster.name, pair.slower.name} == {"pingpong", "lockstep"}]
    assert len(staggers) >= 10
    assert {(pair.faster.name, pair.predicted_rightly) for pair in staggers} == {("pingpong", True)}
