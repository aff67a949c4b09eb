"""The values of a sweep's axes."""

import numpy as np
import pytest

from cusim import InputError
from cusim.optimize.sweep.grid import axes_of, points_of


@pytest.mark.parametrize(
    ("given", "values"),
    [
        ("1,2, 3,", [1, 2, 3]),
        ("2:4", [2, 3, 4]),
        ("64:200:64", [64, 128, 192]),
        ("64:512:x2", [64, 128, 256, 512]),
        ("0:0.3:0.1", [0.0, 0.1, 0.2, 0.3]),
        ("l2,500:1000:500,500", ["l2", 500, 1000]),
        ("True,false", [True, False]),
        ("128x128x64,[4, 16]", ["128x128x64", "[4, 16]"]),
        (np.arange(2), [0, 1]),
        ([(256, 128, 64)], ["256x128x64"]),
        (7, [7]),
    ],
)
def test_lists_and_ranges(given, values):
    found = axes_of({"key": given})["key"]
    assert found == values
    assert list(map(type, found)) == list(map(type, values))


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ("", "no values"),
        ("4:1", "never comes to its end"),
        ("1:4:0", "never comes to its end"),
        ("0:8:x2", "never comes to its end"),
        ("1:2:3:4", "is no range"),
        ("1:1e30", "over 100,000 values"),
        ([None], "cannot take the value None"),
    ],
)
def test_bad_values_are_refused(given, words):
    with pytest.raises(InputError, match=words):
        axes_of({"key": given})


def test_the_last_axis_changes_fastest():
    points = points_of({"a": [1, 2], "b": ["x", "y"]})
    assert [tuple(point.values()) for point in points] == [(1, "x"), (1, "y"), (2, "x"), (2, "y")]


def test_too_large_a_grid_is_refused_before_it_is_made():
    with pytest.raises(InputError, match="1,000,000,000,000 points"):
        points_of(axes_of(dict.fromkeys("abc", "1:10000")))
