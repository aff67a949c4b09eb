"""Rolling statements into loops must never change what they say."""

import re

from hypothesis import given, settings
from hypothesis import strategies as st

from cusim.schedule.generate.statements import CppLine, rolled


def unrolled(lines: list[str]) -> list[tuple[str, int, int]]:
    """The calls that the lines make, found by running them as Python."""
    python = []
    for line in lines:
        indent = " " * 4 * (len(line) - len(line.lstrip()))
        for counter, count in re.findall(r"REPEAT\((\w), (\d+)\)", line):
            python.append(f"{indent}for {counter} in range({count}):")
            indent += " "
        python += [
            f"{indent}calls.append(('{name}', {values}))" for name, values in re.findall(r"([fg])\((.*)\);", line)
        ]
    calls: list[tuple[str, int, int]] = []
    exec("\n".join(python), {"calls": calls})
    return calls


def test_a_tile_product_becomes_one_nest():
    products = [
        CppLine("mma(c[{}], b[{}], a[{}]);", (2 * row + column, 2 * column + k, 2 * row + k))
        for row in range(4)
        for column in range(2)
        for k in range(2)
    ]
    assert rolled(products) == ["REPEAT(i, 4) REPEAT(j, 2) REPEAT(p, 2) mma(c[2 * i + j], b[2 * j + p], a[2 * i + p]);"]


def test_uneven_values_stay_apart():
    assert rolled([CppLine("f({});", (value,)) for value in (0, 1, 2, 7)]) == ["REPEAT(i, 3) f(i);", "f(7);"]


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.sampled_from("fg"), st.integers(0, 3), st.integers(-2, 2), st.integers(1, 4)), max_size=5),
    st.integers(1, 4),
)
def test_rolled_statements_make_the_same_calls(runs, passes):
    calls = [
        (name, start + stride * index, index + 3 * number)
        for number in range(passes)
        for name, start, stride, length in runs
        for index in range(length)
    ]
    statements = [CppLine(name + "({}, {:factor} * 5);", (first, second)) for name, first, second in calls]
    assert unrolled(rolled(statements)) == [(name, first, second * 5) for name, first, second in calls]
