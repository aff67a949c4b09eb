import inspect
import json

import pytest

import cusim
from tests.traces.synthetic import ITERATION, write_loop

SHORT = {"k": 1024}


def test_every_public_name_imports_and_says_what_it_is():
    assert {"run", "compare", "trace", "replay", "InputError"} <= set(dir(cusim))
    for name in cusim.__all__:
        assert inspect.getdoc(getattr(cusim, name)), name
    with pytest.raises(AttributeError):
        _ = cusim.rnu


def test_attributes_and_keys_agree():
    result = cusim.run("pingpong", memory="l2", settings=SHORT)
    keys = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    for name in (
        "name",
        "cycles_per_iteration",
        "mfma_per_iteration",
        "mfma_utilization",
        "overlap",
        "cycles",
        "instructions_simulated",
        "tflops",
        "limit",
    ):
        assert keys[name] == getattr(result, name) is not None


def test_the_range_over_memory_is_that_of_the_two_other_settings():
    loaded, quiet, missing = (cusim.run("lockstep", memory=each, settings=SHORT) for each in ("loaded", "l2", "hbm"))
    assert loaded.memory_range == {"l2": quiet.cycles_per_iteration, "hbm": missing.cycles_per_iteration}
    assert quiet.memory_range is None


def test_a_notebook_shows_tables_and_a_picture():
    html = cusim.run("pingpong", memory="l2", settings=SHORT)._repr_html_()
    assert "<table" in html
    assert "data:image/png;base64,iVBOR" in html


def test_any_results_can_be_set_side_by_side(tmp_path):
    results = [cusim.trace(write_loop(tmp_path / "mine")), cusim.run("pingpong", memory="l2", settings=SHORT)]
    comparison = cusim.Comparison(results)
    assert list(comparison) == results
    assert comparison[0].cycles_per_iteration == ITERATION
    assert "measured" in str(comparison)
    assert "simulated" in str(comparison)


def test_a_machine_file_that_a_scenario_names_is_found_beside_it(tmp_path):
    scenario = cusim.copy("pingpong", tmp_path)
    (tmp_path / "mine.toml").write_text('format = 1\nbase = "mi355x"\n')
    scenario.write_text(scenario.read_text().replace('gpu = "mi355x"', 'gpu = "mine.toml"'))
    assert cusim.run(scenario, memory="l2", settings=SHORT).to_dict()["gpu"] == "mine"


def test_the_manual_names_all_of_the_public_api(pytestconfig):
    page = (pytestconfig.rootpath / "docs" / "python-api.md").read_text(encoding="utf-8")
    assert [name for name in cusim.__all__ if f"`{name}`" not in page and f"`{name}(" not in page] == []


@pytest.mark.parametrize(("size", "above"), [("16896x64x4096", True), ("1536x704x2048", False)])
def test_a_prediction_above_the_range_is_explained(size, above):
    result = cusim.run("lockstep", gpu="h100", settings={"tile": "128x64x64", "size": size})
    assert (result.cycles_per_iteration > result.memory_range["hbm"]) == above
    assert ("queues" in str(result)) == above
