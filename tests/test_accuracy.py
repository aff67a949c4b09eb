"""The accuracy reached against AMD hardware, guarded on the small traces."""

import json

import pytest

from benchmarks.accuracy import error, measure
from benchmarks.pages import DOCS
from tests.shared import shared

# The largest errors allowed: floor, profile, and the mean under load.
SMALL = {
    "pingpong-small": (0.025, 0.03, 0.23),
    "attention-one-group": (0.02, 0.045, 0.16),
    "mxfp4-32x64-3stage": (0.03, 0.07, 0.08),
    "bf16-4wave": (None, None, 0.1),
    "moe-blockscale": (None, None, 0.12),
}


@pytest.mark.parametrize("name", SMALL)
def test_a_small_trace_replays_as_accurately_as_the_docs_say(name):
    row = measure(shared("traces"), name)
    floor, profile, loaded = SMALL[name]
    if floor:
        assert abs(error(row, "floor")) <= floor
        assert row["profile"] <= profile
    assert abs(error(row, "mean")) <= loaded
    documented = next(each for each in json.loads((DOCS / "accuracy.json").read_text()) if each["name"] == name)
    figures = [key for key in row if key.endswith(("measured", "predicted", "profile")) and documented[key]]
    wanted = pytest.approx({key: documented[key] for key in figures}, rel=0.02)
    assert {key: row[key] for key in figures} == wanted, "run python -m benchmarks.accuracy"
