"""trace and replay."""

import pytest

from tests.cli.invoke import invoke
from tests.traces.synthetic import BARRIER_ROW, ITERATION, WAIT_ROW, write_folder, write_loop


def test_trace_reports_the_figures_of_a_known_loop(tmp_path):
    folder = write_loop(tmp_path / "t", trips=7, slow=(3,))
    found = invoke("trace", folder, "--json").json
    assert (found["evidence"], found["cycles_per_iteration"]) == ("measured", ITERATION + 10)
    assert (found["spread"]["p5"], found["spread"]["p95"]) == (ITERATION, ITERATION + 40)
    assert found["mfma_utilization"] == pytest.approx(32 / (ITERATION + 10))
    assert (found["waits"][0]["line"], found["waits"][0]["cycles"]) == (WAIT_ROW, 106)
    text = invoke("trace", folder).out
    for words in (
        "measured, from a thread trace",
        "Limited by memory",
        "kernel.py:10",
        "Set it with --gpu",
    ):
        assert words in text


def test_trace_and_run_have_the_same_keys(tmp_path):
    predicted = invoke("run", "pingpong", "--set", "k=512", "--json").json
    assert list(invoke("trace", write_loop(tmp_path / "t"), "--json").json) == list(predicted)


def test_replay_points_at_the_instruction_that_differs(tmp_path):
    folder = write_loop(tmp_path / "t")
    found = invoke("replay", folder, "--gpu", "mi325x", "--memory", 1000, "--json").json
    measured, predicted = (found[side]["cycles_per_iteration"] for side in ("measured", "predicted"))
    assert (measured, found["error"]) == (ITERATION, pytest.approx(predicted / ITERATION - 1))
    assert found["predicted"]["instructions_simulated"] == 4 * (6 * 7 + 2)
    worst = max(found["difference"]["lines"], key=lambda line: line["predicted"] - line["measured"])
    assert worst["line"] == WAIT_ROW
    assert found["difference"]["barrier_intervals"] == [
        {"from_line": BARRIER_ROW, "to_line": BARRIER_ROW, "measured": ITERATION, "predicted": pytest.approx(predicted)}
    ]


def test_replay_draws_both_timelines(tmp_path):
    outcome = invoke("replay", write_loop(tmp_path / "t"), "--plot", tmp_path / "both.svg", "--lines")
    assert "Cycles from one barrier to the next" in outcome.out
    assert all(word in (tmp_path / "both.svg").read_text() for word in ("measured", "simulated"))


def test_several_traces_give_one_table_and_one_plot(tmp_path):
    straight = write_folder(tmp_path / "straight", [(0, 0, 0, [[0, 2, 0, 4, 1], [4, 11, 0, 4, 9]])])
    totals = write_loop(tmp_path / "totals")
    for path in totals.glob("se*"):
        path.unlink()
    traces = [write_loop(tmp_path / "b"), straight, totals, write_loop(tmp_path / "a", slow=(2,))]
    outcome = invoke("replay", *traces, "--plot", tmp_path / "accuracy.svg")
    for words in ("straight *", "Over 2 loops", "totals is left out"):
        assert words in " ".join(outcome.out.split())
    assert "4 of 4" in outcome.err
    assert (tmp_path / "accuracy.svg").exists()
    assert [each["measured"]["name"] for each in invoke("replay", *traces, "--json").json] == ["b", "straight", "a"]
