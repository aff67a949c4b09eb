"""A scenario that races is refused wherever it would be timed or built."""

import shutil
from pathlib import Path

import pytest

import cusim
from tests.cli.invoke import invoke

FIX = "Put `wait vmcnt(8)` and then `barrier` before `read A B` on line 14"


@pytest.fixture
def racy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Path(shutil.copy(Path(__file__).parent / "cases" / "paths" / "racy.toml", "racy.toml"))


@pytest.mark.parametrize(
    "command",
    ["run racy.toml", "compare lockstep racy.toml", "build racy.toml --out k", "validate racy.toml --device emulator"],
)
def test_it_is_refused_with_the_finding_and_its_fix(racy, command):
    outcome = invoke(*command.split())
    assert outcome.code == 2
    assert "read-after-write" in outcome.err
    assert FIX in " ".join(outcome.err.split())
    assert list(Path().glob("k/*")) == []


def test_a_sweep_lists_it_as_infeasible(racy):
    rows = invoke("sweep", racy, "--set", "k=512", "--vary", "timing_only=false,true", "--jobs", 1, "--json").json
    assert [FIX in str(row) for row in rows] == [True, False]


def test_a_waiver_or_timing_only_lets_it_run(racy):
    small = {"k": 512}
    cycles = cusim.run(racy, settings={**small, "timing_only": True}, memory="l2").cycles
    text = racy.read_text()
    racy.write_text(text.replace("loop =", "# cusim: waive register\nloop ="))
    with pytest.raises(cusim.InputError, match="read-after-write"):
        cusim.run(racy, settings=small)
    racy.write_text(text.replace("loop =", "# cusim: waive\nloop ="))
    assert cusim.run(racy, settings=small, memory="l2").cycles == cycles
