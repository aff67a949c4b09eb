"""`cusim sweep` and `cusim.sweep`."""

import csv
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import cusim
from tests.cli.invoke import invoke

SMALL = {"size": 128, "k": 256, "tile": "128x128x32"}
QUICK = ("--set", "size=128", "--set", "k=256", "--set", "tile=128x128x32", "--memory", "l2", "--jobs", "1")
SOURCE = "single-buffered"


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def quick(*sources, **options):
    return cusim.sweep(*sources or [SOURCE], **{"settings": SMALL, "jobs": 1} | options)


def read_csv(name):
    with open(name, encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_each_row_is_what_run_gives():
    vary = {"gpu": ["mi300x", "mi355x"], "lds.latency": [40, 200], "k": [256], "seed": [3]}
    rows = quick(vary=vary, settings={"tile": "128x128x32", "size": 128}).rows
    assert len({row["cycles_per_iteration"] for row in rows}) == 4
    for row in rows:
        settings = {"tile": "128x128x32", "size": 128, "k": 256, "lds.latency": row["lds.latency"]}
        alone = cusim.run(SOURCE, gpu=row["gpu"], settings=settings, seed=3)
        assert (row["cycles_per_iteration"], row["tflops"]) == (alone.cycles_per_iteration, alone.tflops)


def test_tables_agree_and_an_infeasible_point_is_a_row_with_its_reason():
    done = invoke("sweep", SOURCE, "--vary", "stages=8,11", *QUICK, "--out", "t.csv", "--out", "t.json", "--json")
    fits, too_large = done.json
    assert (done.code, fits["feasible"], too_large["feasible"], too_large["tflops"]) == (0, True, False, None)
    assert "LDS" in too_large["reason"]
    assert json.loads(Path("t.json").read_text()) == done.json
    first, second = read_csv("t.csv")
    assert (float(first["tflops"]), first["reason"]) == (fits["tflops"], "")
    assert (second["feasible"], second["tflops"], second["reason"]) == ("false", "", too_large["reason"])
    assert "2 of 2 points" in done.err
    assert sorted(os.listdir()) == ["t.csv", "t.json"]


def test_a_kernel_is_swept_over_the_machine():
    body = "ds_read_b32 v1, v0\ns_waitcnt lgkmcnt(0)\ns_endpgm\n"
    Path("read.s").write_text(f"kernel:\nv_lshlrev_b32 v0, 2, v0\n{body}")
    fast, slow = cusim.sweep("read.s", vary={"lds.latency": [100, 300]}, gpu="mi300x", waves=1, jobs=1)
    assert slow["cycles"] - fast["cycles"] == 200


def test_names_stay_text_in_tables_and_plots():
    names = ["=SUM(1,2).toml", "@[red]$x^$<b>.toml"]
    for name in names:
        cusim.copy(SOURCE, name)
    done = invoke("sweep", *names, "--vary", "stages=8,-1", *QUICK, "--out", "t.csv", "--plot", "t.svg")
    assert all(name in done.out for name in names)
    cells = [(row["input"], row["stages"]) for row in read_csv("t.csv")]
    assert cells == [("'" + name, stages) for name in names for stages in ("8", "-1")]
    assert set(names) <= set(ElementTree.parse("t.svg").getroot().itertext())


def test_plots_show_the_rows():
    result = quick(vary={"memory": [900, 300, 600], "stages": [1, 11]})
    cycles = {row["memory"]: row["cycles_per_iteration"] for row in result if row["feasible"]}
    ordered = [cycles[memory] for memory in (300, 600, 900)]
    line = result.figure("cycles_per_iteration").axes[0].lines[0]
    assert (list(line.get_xdata()), list(line.get_ydata())) == ([300, 600, 900], ordered)
    cells = result.figure("cycles_per_iteration", kind="heatmap").axes[0].images[0].get_array()
    assert list(cells[0]) == ordered
    assert np.ma.getmaskarray(cells)[1].all()


@pytest.mark.parametrize("kind", ["lines", "heatmap"])
def test_a_grid_with_no_feasible_point_is_still_drawn(kind):
    quick(vary={"stages": [11, 12], "memory": [1, 2]}).plot("none.png", kind=kind)
    assert Path("none.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "nothing to vary"),
        (["--vary", "stages"], "expected a name, = and a value"),
        (["--vary", "stagse=1,2"], "Did you mean 'stages'"),
        (["--vary", "lds.latncy=1,2"], "latency"),
        (["--vary", "stages=one,two"], "--vary stages"),
        (["--vary", "memory=l2,l3"], "unknown memory setting 'l3'"),
        (["--vary", "gpu=mi300x,mi999"], "mi999"),
        (["--vary", "k=64,128", "--set", "k=64"], "both set and varied"),
        (["--vary", "k=64", "--out", "t.xlsx"], ".csv or .json"),
        (["--vary", "k=64", "--plot", "t.png", "--metric", "tflop"], "Did you mean 'tflops'"),
        (["--vary", "k=64,128", "--plot", "t.png", "--kind", "heatmap"], "two keys"),
        (["--vary", "k=64", "--metric", "tflops"], "Add --plot"),
        (["--vary", "k=64", "--out", "/dev/null/t.csv"], "/dev/null"),
        (["--vary", "k=64", "--jobs", "0"], "0 jobs"),
        (["--vary", "k=64", "--scheduler", " "], "needs an address"),
    ],
)
def test_mistakes_are_refused_at_once(arguments, words):
    done = invoke("sweep", SOURCE, *arguments)
    assert (done.code, done.out) == (2, "")
    assert words in done.err
    assert "1 of" not in done.err
    assert [path for path in Path().rglob("*") if path.is_file()] == []


def test_a_point_is_reused_until_something_it_depends_on_changes():
    scenario = cusim.copy(SOURCE, "mine.toml")

    def reused(latencies, **options):
        return quick(scenario, vary={"lds.latency": latencies}, resume="kept", **{"memory": "l2"} | options).reused

    assert [reused([50, 60]), reused([60, 70, 50]), reused([50], memory="hbm"), reused([50], gpu="mi300x")] == [
        0,
        2,
        0,
        0,
    ]
    scenario.write_text(scenario.read_text().replace("stages = 1", "stages = 2"))
    assert reused([50]) == 0


def test_a_line_cut_short_costs_only_its_point():
    first = quick(vary={"memory": [1, 2, 3]}, resume="kept")
    Path("kept").write_bytes(Path("kept").read_bytes()[:-40])
    again = [quick(vary={"memory": [1, 2, 3]}, resume="kept") for _ in range(2)]
    assert [(each.reused, each.rows) for each in again] == [(2, first.rows), (3, first.rows)]


def test_another_file_is_not_taken_for_a_progress_file():
    Path("notes.txt").write_text("mine\n")
    done = invoke("sweep", SOURCE, "--vary", "stages=1", *QUICK, "--resume", "notes.txt")
    assert (done.code, Path("notes.txt").read_text()) == (2, "mine\n")


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT], ids=lambda each: each.name)
def test_a_stopped_sweep_leaves_no_worker_and_goes_on_where_it_was(stop):
    arguments = ["sweep", SOURCE, "--vary", "lds.latency=40:79", *QUICK[:-2], "--out", "t.csv"]
    Path("t.csv").write_text("earlier\n")
    journal = Path("t.csv.progress")

    def finished():
        return journal.read_text().count("}}") if journal.exists() else 0

    command = [sys.executable, "-m", "cusim", *arguments, "--jobs", "2"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL), **pipes) as process:
        while finished() < 3 and process.poll() is None:
            time.sleep(0.005)
        process.send_signal(stop)
        out, err = process.communicate(timeout=120)  # the workers share stderr, so this also waits for their end
    kept = finished()
    assert 3 <= kept < 40
    assert (out, Path("t.csv").read_text()) == ("", "earlier\n")
    assert "Traceback" not in err
    if stop == signal.SIGINT:
        assert process.returncode == 130
        assert f"are kept in {journal}" in err

    done = invoke(*arguments, "--jobs", "1", "--json")
    assert f"resuming: {kept} of 40 points" in done.err
    assert done.json == cusim.sweep(SOURCE, vary={"lds.latency": "40:79"}, settings=SMALL, memory="l2", jobs=1).rows
    assert ([row["feasible"] for row in read_csv("t.csv")], journal.exists()) == (["true"] * 40, False)
