import numpy as np
import pytest

from cusim.analysis.spans import Spans, complement, intersection, union


def cycles(spans):
    return [cycle for start, end in zip(*spans, strict=True) for cycle in range(start, end)]


@pytest.mark.parametrize("seed", range(20))
def test_spans_behave_as_sets_of_cycles(seed):
    generator = np.random.default_rng(seed)
    starts = (generator.integers(0, 90, generator.integers(0, 9)) for _ in range(2))
    one, other = (Spans(start, start + generator.integers(0, 20, len(start))) for start in starts)
    a, b = set(cycles(one)), set(cycles(other))
    assert cycles(union([one, other])) == sorted(a | b)
    assert cycles(intersection(union([one]), union([other]))) == sorted(a & b)
    assert cycles(complement(union([one]), 80)) == sorted(set(range(80)) - a)
