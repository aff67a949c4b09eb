"""What a user names and sets means the same to every command."""

from pathlib import Path

import numpy as np
import pytest

import cusim
from tests.cli.invoke import invoke

QUICK = ("--memory", "l2", "--set", "k=512")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def cycles(source="pingpong", **settings):
    return cusim.run(source, memory="l2", settings={"k": 512, **settings}).cycles


def test_a_machine_file_is_found_from_the_scenario_that_names_it():
    scenario = cusim.copy("single-buffered", "mes noyaux/")
    scenario.write_text(scenario.read_text().replace('gpu = "mi355x"', 'gpu = "slow.toml"'))
    scenario.with_name("slow.toml").write_text('format = 1\nbase = "mi355x"\nlds.latency = 900\n')
    slow = cycles("single-buffered", **{"lds.latency": 900})
    assert cycles(scenario) == slow != cycles("single-buffered")
    assert cusim.sweep(scenario, vary={"k": [512]}, memory="l2", jobs=1).rows[0]["cycles"] == slow
    narrow = {"tiles": ["64x64x64"], "families": ["lockstep"], "effort": 0.01, "keep": 1, "build": False, "jobs": 1}
    assert 'gpu = "mes noyaux/slow.toml"' in cusim.tune(scenario, size=256, **narrow).scenarios[0]


@pytest.mark.parametrize("name", ["mine.toml.txt", "mine"])
def test_a_scenario_is_known_by_its_content(name):
    Path(name).write_text(cusim.copy("pingpong").read_text(), encoding="utf-16")
    assert cycles(name) == cycles()


def test_numpy_s_numbers_serve():
    given = {"k": np.int64(1024), "tile": np.array([128, 256, 64]), "lds.latency": np.int32(200)}
    plain = {"k": 1024, "tile": "128x256x64", "lds.latency": 200}
    assert cusim.run("pingpong", seed=np.int64(3), settings=given).cycles == (
        cusim.run("pingpong", seed=3, settings=plain).cycles
    )


def test_text_in_place_of_a_path_or_of_settings_is_refused():
    with pytest.raises(cusim.InputError, match="not a file's text"):
        cusim.run(cusim.copy("pingpong").read_text())
    with pytest.raises(cusim.InputError, match="settings are a dict"):
        cusim.run("pingpong", settings=["k=512"])


def test_a_built_in_name_that_hides_a_copy_gets_a_warning():
    assert invoke("run", "pingpong", "--gpu", "mi355x", *QUICK).err == ""
    cusim.copy("pingpong")
    cusim.copy("mi355x")
    done = invoke("run", "pingpong", "--gpu", "mi355x", *QUICK)
    assert done.code == 0
    assert "write pingpong.toml" in done.err
    assert "write mi355x.toml" in done.err
    assert invoke("run", "pingpong.toml", "--gpu", "mi355x.toml", *QUICK).err == ""


def test_every_plot_that_is_asked_for_is_written():
    assert invoke("run", "pingpong", *QUICK, "--zoom", "1", "--plot", "a.svg", "--plot", "b.html").code == 0
    assert sorted(path.name for path in Path().iterdir()) == ["a.svg", "b.html"]
