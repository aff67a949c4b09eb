"""How far the mean of a few noisy runs can be trusted."""

import math
import statistics
from collections.abc import Sequence

_STUDENT_T = {3: 4.303, 4: 3.182, 5: 2.776, 6: 2.571, 7: 2.447, 8: 2.365}  # two-sided at 95%, by the number of samples
FEWEST_SAMPLES, MOST_SAMPLES = min(_STUDENT_T), max(_STUDENT_T)


def margin_of_error(samples: Sequence[float]) -> float:
    """Half the 95% confidence interval of the mean of `FEWEST_SAMPLES` to `MOST_SAMPLES` independent samples."""
    return _STUDENT_T[len(samples)] * statistics.stdev(samples) / math.sqrt(len(samples))
