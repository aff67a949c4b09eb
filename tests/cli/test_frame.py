"""What holds for every command: help, errors, streams, signals and start-up."""

import os
import signal
import subprocess
import sys
from importlib.metadata import version

import pytest

from cusim.cli import options
from cusim.cli.app import COMMANDS
from cusim.errors import InputError
from tests.cli.invoke import invoke
from tests.traces.synthetic import write_loop

CUSIM = [sys.executable, "-m", "cusim"]


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_is_listed_and_its_help_has_an_example(command):
    assert f"\n  {command} " in invoke("--help").out
    shown = invoke(command, "--help")
    assert shown.code == 0
    assert f"\n    cusim {command}" in shown.out.partition("Example")[2]


def test_the_version_is_the_package_s():
    assert invoke("--version").out == f"cusim {version('cusim')} (interpreted engine)\n"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("rnu pingpong", "Did you mean 'run'?"),
        ("run", "Missing argument"),
        ("run pingpong --memroy l2", "--memory"),
        ("run pingpnog", "Did you mean 'pingpong'?"),
        ("run absent.s", "absent.s: cannot read it"),
        ("run absent.toml", "absent.toml: cannot read it"),
        ("run .", "cusim trace"),
        ("run pingpong --gpu mi355", "Did you mean 'mi355x'?"),
        ("run pingpong --memory hmb", "Did you mean 'hbm'?"),
        ("run pingpong --set k", "as in --set k=4096"),
        ("run pingpong --set stagse=3", "Did you mean 'stages'?"),
        ("run pingpong --set ldz.latency=3", "Did you mean 'lds'?"),
        ("run pingpong --set lds.latancy=3", "Did you mean 'lds.latency'?"),
        ("run pingpong --waves 4", "has 8 waves"),
        ("run pingpong --arg K=1", "--arg is for assembly"),
        ("run pingpong --plot out.bmp", ".png"),
        ("run pingpong --plot a.html --perfetto ./a.html", "name of its own"),
        ("run pingpong --zoom 3", "--plot"),
        ("run pingpong --seed -1", "--seed"),
        ("compare pingpong absent.s", "absent.s"),
        ("trace absent", "no such folder"),
        ("replay a b --write-trace out", "takes one trace"),
        ("run pingpong --plot=~/out.png", "did not expand the ~"),
        ("run pingpong --write-trace=~/out", "did not expand the ~"),
        ("sweep pingpong --vary k=64 --out=~/out.csv", "did not expand the ~"),
        ("calibrate --out .", "not a plain file"),
        ("validate pingpong --save .", "not a plain file"),
        ("validate pingpong --device emulator --waves 4", "has 8 waves"),
        ("check pingpong --memory hmb", "Did you mean 'hbm'?"),
        ("trace absent --memory l2", "no such folder"),
        ("build absent.toml --out kernel --memory l2", "cannot read it"),
        ("copy pingpnog", "Did you mean 'pingpong'?"),
        ("copy pingpong mine.txt", ".toml"),
    ],
)
def test_bad_input_exits_2_with_a_remedy_and_writes_nothing(line, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outcome = invoke(*line.split())
    assert (outcome.code, outcome.out) == (2, "")
    assert message in outcome.err
    assert not list(tmp_path.iterdir())


def test_arguments_are_numbers_by_name_or_position():
    assert options.arguments(["K=010", "3=0x10", "scale = -1.5e2"]) == {"K": 10, 3: 16, "scale": -150.0}
    with pytest.raises(InputError, match="not a number"):
        options.arguments(["K=many"])


def test_ctrl_c_leaves_without_a_traceback_or_a_file(tmp_path):
    short, long = write_loop(tmp_path / "short"), write_loop(tmp_path / "long", trips=5000)
    command = [*CUSIM, "replay", short, *[long] * 50, "--plot", tmp_path / "accuracy.png"]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a job in the background would ignore it
    ) as process:
        while "2 of 51" not in process.stderr.readline():
            assert process.poll() is None
        process.send_signal(signal.SIGINT)
        out, err = process.communicate()
    assert (process.returncode, out) == (130, "")
    assert "Traceback" not in err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["long", "short"]


@pytest.mark.parametrize(
    ("line", "code"), [("list", 0), ("check tests/schedule/published/pingpong-read-early.toml", 1)]
)
def test_a_closed_pipe_is_no_error_and_keeps_the_exit_code(line, code, pytestconfig):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*CUSIM, *line.split()], cwd=pytestconfig.rootpath, **pipes) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == code


def test_perfetto_taken_for_a_switch_does_not_replace_an_input(tmp_path):
    mine = tmp_path / "mine.toml"
    mine.write_text("my work")
    outcome = invoke("compare", "--perfetto", mine, "pingpong")
    assert (outcome.code, mine.read_text()) == (2, "my work")
    assert "would be replaced" in outcome.err


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo])
def test_only_a_plain_file_is_replaced(make, tmp_path):
    make(path := tmp_path / "out.png")
    for flag in ("--plot", "--perfetto"):
        assert "not a plain file" in invoke("run", "pingpong", flag, path).err
    assert not path.is_file()


def test_predicting_a_scenario_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "cusim", "run", "pingpong", "--memory", "l2", "--set", "k=256"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    heavy = {"matplotlib", "scipy", "elftools", "orjson", "rich", "pydantic", "cusim.emulator", "cusim.gpu", "numpy.ma"}
    assert "simpy" in imported
    assert heavy & imported == set()
