"""Whole small files with known answers. Of each pair, -bad has one fault and -good has none."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

import cusim

CASES = Path(__file__).with_name("cases")
PAIRS = {
    "store-data": ("wait-states", {"waves": 1}),
    "transcendental": ("wait-states", {"waves": 1}),
    "permlane": ("wait-states", {}),
    "write-back": ("write-back", {"waves": 4}),
    "long-branch": ("write-after-read", {}),
    "words": ("write-after-read", {}),
    "entry-label": ("write-after-read", {}),
    "twin-labels": ("write-after-read", {}),
    "function": ("read-after-write", {"waves": 1}),
}


def types(path, key="findings", **options):
    return [each["type"] for each in cusim.check(path, **options).to_dict()[key]]


@pytest.mark.parametrize("name", PAIRS)
def test_a_pair(name, clang, tmp_path):
    fault, options = PAIRS[name]
    for suffix, expected in (("bad", [fault]), ("good", [])):
        path = CASES / f"{name}-{suffix}.s"
        if "label" in name:  # symbols share an address only in a code object
            source, path = path, tmp_path / "k.co"
            subprocess.run([clang, "--target=amdgcn-amd-amdhsa", "-mcpu=gfx942", source, "-o", path], check=True)
        assert types(path, **options) == expected


@pytest.mark.parametrize("name", ["mfmas-between", "packed-between"])
def test_a_harmless_shortfall(name):
    found = [types(CASES / f"{name}.s", key, gpu="gfx942", waves=4) for key in ("findings", "harmless")]
    assert found == [[], ["wait-states"]]


def test_one_wait_state_short():
    assert types(CASES / "one-state-short.s", waves=1) == ["wait-states"]


@pytest.mark.parametrize("name", ["add-tid", "ashr-pk", "d16-hi", "dot-constant", "f64-literal", "med3-nan", "soffset"])
def test_the_results_that_the_first_line_gives(name):
    path, results = CASES / f"{name}.s", np.zeros(64, np.uint32)
    cusim.emulate(path, [np.arange(1, 257, dtype=np.uint32), results], block=64, gpu="mi355x")
    assert path.read_text().splitlines()[0] == f"; right: {' '.join(map(hex, results[:4]))}"
