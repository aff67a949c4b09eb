"""The first run on an AMD GPU, in part, through hip-python on simulated ones. benchmarks/rehearsal.py does it all."""

from dataclasses import replace

import pytest

from cusim.machine.load import load_machine
from tests.cli.invoke import invoke
from tests.gpu.hidden import CARDS, misses
from tests.gpu.hip_stand_in import run_timed

pytestmark = pytest.mark.long

# By card: some of its hidden parameters, and the probes that set them.
PARTS = {
    "gfx942": {
        "issue.transcendental": ["transcendental_rate"],
        "chip.l2_tb_per_s": ["loaded_rate"],
    },
    "gfx950": {
        "matrix.wide16.cycles": ["matrix_rate"],
        "memory.l2_latency": ["l2_latency"],
    },
    "partition": {"lds.latency": ["lds_latency"], "chip.llc_tb_per_s": ["llc_rate"]},
}


def with_only(name):
    card = CARDS[name]
    return replace(card, hidden={key: card.hidden[key] for key in PARTS[name]})


@pytest.mark.parametrize("name", PARTS)
def test_calibration_finds_what_was_hidden(stand_in, name, tmp_path):
    card, probes = with_only(name), [probe for each in PARTS[name].values() for probe in each]
    outcome = stand_in(run_timed, ["calibrate", "--out", tmp_path / "mine.toml"], card, probes)
    assert outcome.code == 0, outcome.err
    assert f"{card.units} compute units on {card.dies} die" in outcome.out
    assert misses(card, tmp_path / "mine.toml") == {}
    assert misses(card, card.gpu).keys() >= card.hidden.keys()


def test_the_cost_of_a_launch_is_found_within_the_noise_of_one_store(stand_in, tmp_path):
    card = replace(CARDS["gfx950"], hidden={"chip.launch_us": 6})
    stand_in(run_timed, ["calibrate", "--out", tmp_path / "mine.toml"], card, ["launch_short", "launch_long"])
    assert load_machine(tmp_path / "mine.toml").chip.launch_us == pytest.approx(6, abs=0.3)


def test_a_survey_goes_on_past_a_fault_and_its_file_serves_every_command(stand_in, tmp_path):
    card = replace(CARDS["gfx950"], hidden={"matrix.wide16.cycles": 24, "memory.l2_latency": 172})
    file, mine = tmp_path / "survey.toml", tmp_path / "mine.toml"
    few = {"SCHEDULES": ("lockstep", "no-such"), "SIZES": ("256x256x1536",)}
    probes = ["valu_short", "matrix_rate", "l2_latency"]
    outcome = stand_in(run_timed, ["survey", "--save", file, "--json"], card, probes, "fault:valu_short", **few)
    report = outcome.json
    assert outcome.code == 1
    assert [each["step"] for each in report["failures"]] == ["probe valu_short", "no-such at 256x256x1536"]
    assert "killed" in report["failures"][0]["error"]
    assert {"cusim", "runtime", "compiler", "python"} <= report["versions"].keys()

    (before,), (after,) = report["built_in"], report["calibrated"]
    assert before["error"] < -0.15
    assert (after["error"], after["time_error"]) == pytest.approx((0, 0), abs=0.05)

    assert invoke("survey", "--from", file, "--json").json == report
    assert invoke("calibrate", "--from", file, "--out", mine).code == 0
    assert load_machine(mine).matrix["wide16"].cycles == 24
    assert invoke("validate", "--from", file, "--gpu", mine, "--json").json[0]["error"] == after["error"]


def test_a_survey_gives_up_on_a_launch_that_hangs(stand_in, tmp_path):
    arguments = ["survey", "--save", tmp_path / "survey.toml"]
    outcome = stand_in(run_timed, arguments, CARDS["gfx950"], ["valu_short"], "hang:valu_short", SIZES=())
    assert outcome.code == 1
    assert "probe valu_short: no answer within" in outcome.out
