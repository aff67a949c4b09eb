"""The time and peak memory of whole processes."""

import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

CUSIM = Path(sys.executable).with_name("cusim")


class Cost(NamedTuple):
    wall: float  # seconds
    cpu: float  # seconds, with those of its workers
    megabytes: float  # the peak of the largest process
    output: str


def measure(command: Sequence[object], runs: int = 1, limit: float = 600) -> Cost:
    """The median of `runs` runs by wall time. One that fails, or lasts over `limit` seconds, ends the benchmark.

    Linux counts this process's own peak memory toward its child's, so the caller must stay small.
    """
    return median([_once([str(word) for word in command], limit) for _ in range(runs)])


def median(costs: Sequence[Cost]) -> Cost:
    return sorted(costs)[len(costs) // 2]


def _once(command: list[str], limit: float) -> Cost:
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, stderr=errors, env=environment)
        timer = threading.Timer(limit, process.kill)
        timer.daemon = True
        timer.start()
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
        timer.cancel()
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            why = f"took over {limit:g} s" if wall >= limit else f"failed:\n{errors.read()}"
            sys.exit(f"{' '.join(command)} {why}")
        return Cost(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6, output.read())
