"""Every built-in scenario, as a code object: the right product, no faults, and the scenario's timing."""

import pytest

import cusim
from cusim.isa.read import read_kernel
from cusim.predict.inputs import load_plan
from cusim.predict.options import Options
from cusim.schedule.parse.load import builtin_scenarios
from tests.cli.invoke import invoke
from tests.gpu.products import wrong_elements

pytestmark = pytest.mark.usefixtures("clang")
SCHEDULES = [name for name in builtin_scenarios() if "/grid-" not in name]  # those differ in size and order only


@pytest.mark.parametrize("name", SCHEDULES)
def test_it_checks_clean_and_simulates_within_5_percent_of_its_scenario(name, tmp_path):
    built = cusim.build(name, tmp_path)
    assert built.to_dict()["notes"] == []

    checked = invoke("check", built.code_object, "--json")
    assert (checked.code, checked.json["findings"]) == (0, [])

    scenario = cusim.run(name, memory="l2").to_dict()
    kernel = cusim.run(built.code_object, gpu=scenario["gpu"], memory="l2").to_dict()
    steps_per_trip = kernel["mfma_per_iteration"] / scenario["mfma_per_iteration"]
    assert steps_per_trip == load_plan(name, Options()).unroll
    assert kernel["cycles_per_iteration"] / steps_per_trip == pytest.approx(scenario["cycles_per_iteration"], rel=0.05)
    assert kernel["bank_conflicts"] == []


@pytest.mark.parametrize("name", sorted(set(SCHEDULES) - {"attention"}))
def test_it_gives_the_right_product(name, tmp_path):
    """One workgroup and five K steps: whole trips and steps left over, with two stages or three."""
    tile = load_plan(name, Options()).tile
    built = cusim.build(name, tmp_path, settings={"m": tile.m, "n": tile.n, "k": 5 * tile.k})
    assert wrong_elements(read_kernel(built.code_object), built.to_dict()) == 0
