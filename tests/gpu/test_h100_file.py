"""The H100's machine file against the committed readings."""

import msgspec
import pytest

import cusim
from benchmarks.validation import MEASURED
from cusim.machine.load import load_machine

pytestmark = pytest.mark.long


def test_the_machine_file_is_what_the_microbenchmarks_give(tmp_path):
    cusim.calibrate(saved=MEASURED / "readings.toml").write(tmp_path / "again.toml")
    assert msgspec.to_builtins(load_machine(tmp_path / "again.toml")) == msgspec.to_builtins(load_machine("h100"))
    assert {note.basis for note in load_machine("h100").provenance.values()} == {"documented", "measured", "assumed"}
