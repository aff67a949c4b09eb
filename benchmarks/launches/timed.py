"""Launches of ROCm/aiter's GEMMs that were timed on AMD GPUs, and which of their kernels no fit may see.

The table is a CSV file with the columns `path` (in the clone), `gpu`, `dtype`, `m`, `n`, `k`, `grid`, `args` and `us`.
"""

import argparse
import csv
import random
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from cusim.predict.inputs import LoadedLaunch, load_launch
from cusim.predict.options import Arguments, Options

COMMIT = "e4048607a535ace3a2b51ded31b1c8c2d45c0879"


@dataclass(frozen=True)
class TimedLaunch:
    path: str
    gpu: str
    dtype: str
    size: str
    args: Arguments
    us: float
    held_out: bool

    @property
    def options(self) -> Options:
        return Options(gpu=self.gpu, waves=4, memory="cold", args=self.args)

    def extract(self, clone: Path, folder: Path) -> Path:
        kernel = folder / Path(self.path).name
        kernel.write_bytes(subprocess.check_output(["git", "-C", clone, "show", f"{COMMIT}:{self.path}"]))
        return kernel

    def load(self, clone: Path) -> LoadedLaunch:
        with tempfile.TemporaryDirectory() as scratch:
            return load_launch(self.extract(clone, Path(scratch)), self.options)


def timed_launches(table: Path, each: int, seed: int) -> list[TimedLaunch]:
    """At most `each` launches of every kernel. Every third kernel, in the order of their paths, is held out."""
    with table.open(newline="") as file:
        rows = list(csv.DictReader(file))
    generator, chosen = random.Random(seed), []
    for number, path in enumerate(sorted({row["path"] for row in rows})):
        own = [row for row in rows if row["path"] == path]
        chosen += [_launch(row, number % 3 == 2) for row in generator.sample(own, min(each, len(own)))]
    return chosen


def _launch(row: dict[str, str], held_out: bool) -> TimedLaunch:
    args = {f"grid_{axis}": int(size) for axis, size in zip("xyz", row["grid"].split("x"), strict=True)}
    args |= {name: float(value) if "." in value else int(value) for name, value in _pairs(row["args"])}
    size = "x".join(row[axis] for axis in "mnk")
    return TimedLaunch(row["path"], row["gpu"], row["dtype"], size, args, float(row["us"]), held_out)


def _pairs(text: str) -> list[list[str]]:
    return [word.split("=") for word in text.split()]


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", type=Path, help="the timed launches")
    parser.add_argument("clone", type=Path, help="of ROCm/aiter")
    return parser
