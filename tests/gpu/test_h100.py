"""The model against the committed H100 measurements."""

import msgspec
import pytest

import cusim
from benchmarks.validation import MEASURED, PAGE, compared, summary
from cusim.machine.load import load_machine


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
    both = cusim.Validation(results[0].runs + results[1].runs)
    assert both.mean_error < 0.07
    assert both.worst_error < 0.23


def test_the_stagger_wins_everywhere_on_the_card_and_in_the_model(results):
    runs = {(run.case, run.name): run for result in results for run in result.runs}
    for case in {case for case, _ in runs}:
        staggered, in_step = runs[case, "pingpong"], runs[case, "lockstep"]
        assert staggered.measured_cycles < in_step.measured_cycles, case
        assert staggered.predicted_cycles < in_step.predicted_cycles, case


def test_the_machine_file_is_what_the_microbenchmarks_give(tmp_path):
    cusim.calibrate(saved=MEASURED / "readings.toml").write(tmp_path / "again.toml")
    assert msgspec.to_builtins(load_machine(tmp_path / "again.toml")) == msgspec.to_builtins(load_machine("h100"))
    assert {note.basis for note in load_machine("h100").provenance.values()} == {"documented", "measured", "assumed"}
