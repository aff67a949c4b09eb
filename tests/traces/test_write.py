import json

import numpy as np
import pytest

import cusim
from cusim.errors import InputError
from cusim.traces import write
from cusim.traces.read import read_trace
from tests.traces.synthetic import blank_times, write_loop


def files_of(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_written_replay_keeps_names_rows_and_types_and_holds_the_predicted_times(tmp_path):
    folder = write_loop(tmp_path / "t")
    replay = cusim.replay(folder, memory=300)
    replay.write_trace(tmp_path / "out")
    for path in folder.glob("se*"):
        before, after = (
            np.array(json.loads(p.read_text())["wave"]["instructions"]) for p in (path, tmp_path / "out" / path.name)
        )
        assert np.array_equal(before[:, [1, 4]], after[:, [1, 4]])
    assert cusim.trace(tmp_path / "out").cycles_per_iteration == replay.predicted.cycles_per_iteration > 300


def test_a_prediction_does_not_depend_on_the_recorded_times(tmp_path):
    real, blank = write_loop(tmp_path / "real" / "t", slow=(2,)), write_loop(tmp_path / "blank" / "t")
    blank_times(blank)
    for folder in (real, blank):
        cusim.replay(folder, waves=4).write_trace(folder.with_name("out"))
    assert files_of(real.with_name("out")) == files_of(blank.with_name("out"))


@pytest.mark.parametrize("name", ["pingpong", "producer-consumer-flags"])
def test_a_simulation_reads_back_with_the_same_figures_and_is_not_called_measured(tmp_path, name):
    result = cusim.run(name, memory="l2", settings={"k": 1024})
    result.write_trace(tmp_path / "out")
    back = cusim.trace(tmp_path / "out")
    assert not back.measured
    assert back.to_dict()["evidence"] == "simulated"
    assert back.cycles == result.cycles
    assert back.cycles_per_iteration == pytest.approx(result.cycles_per_iteration, rel=1e-3)
    assert back.mfma_utilization == pytest.approx(result.mfma_utilization, rel=1e-3)


def test_a_scenarios_trace_replays_at_its_own_pace_however_often_it_is_written(tmp_path):
    cusim.run("lockstep", memory="l2", settings={"k": 512}).write_trace(tmp_path / "first")
    replay = cusim.replay(tmp_path / "first", memory="l2")
    assert replay.error == pytest.approx(0, abs=0.01)
    replay.write_trace(tmp_path / "second")
    assert cusim.trace(tmp_path / "second").to_dict()["bank_conflicts"] == []


def test_totals_and_state_runs_agree_with_the_records(tmp_path):
    cusim.replay(write_loop(tmp_path / "t")).write_trace(tmp_path / "out")
    waves = [json.loads(path.read_text())["wave"] for path in (tmp_path / "out").glob("se*")]
    lives = [wave["end"] - wave["begin"] for wave in waves]
    assert [sum(cycles for _, cycles in wave["timeline"]) for wave in waves] == lives
    rows = read_trace(tmp_path / "out").rows
    assert sum(row.latency + row.idle for row in rows) == sum(lives)
    assert [row.hits for row in rows] == [0, 4, *[24] * 7, 4]


def test_only_a_trace_that_cusim_wrote_is_replaced(tmp_path):
    folder = write_loop(tmp_path / "t")
    recorded, replay = files_of(folder), cusim.replay(folder)
    with pytest.raises(InputError, match="did not write"):
        replay.write_trace(folder)
    assert files_of(folder) == recorded
    cusim.run("pingpong", memory="l2", settings={"k": 256}).write_trace(tmp_path / "out")
    replay.write_trace(tmp_path / "out")
    assert len(read_trace(tmp_path / "out").waves) == 4
    (tmp_path / "out" / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="did not write"):
        replay.write_trace(tmp_path / "out")


def test_an_interrupted_write_leaves_the_old_trace_and_nothing_else(tmp_path, monkeypatch):
    replay = cusim.replay(write_loop(tmp_path / "t"))
    replay.write_trace(tmp_path / "out")
    before = files_of(tmp_path / "out")

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(write, "_occupancy", interrupt)
    with pytest.raises(KeyboardInterrupt):
        replay.write_trace(tmp_path / "out")
    assert files_of(tmp_path / "out") == before
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "t"]
