"""Counts with Nsight Compute what L2 serves of `pingpong`, at several sizes and orders of the grid.

python validation/measure_l2.py FILE.csv      on an NVIDIA GPU, with ncu on the PATH
"""

import csv
import pickle
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path
from tempfile import NamedTemporaryFile

from cusim.gpu.build import build_kernel
from cusim.gpu.choose import open_gpu
from cusim.gpu.device import DeviceLaunch
from cusim.predict.inputs import load_plan
from cusim.predict.options import Options

SIZES = ("2048x2304x2048", "4096x4608x4096", "8192x9216x2048", "8192x9216x8192", "2048x27648x4096")
CASES = list(product(["pingpong"], SIZES, (1, 4, 8, 64)))  # with `grid.band`
METRICS = (
    "lts__t_sectors_srcunit_tex_op_read.sum",
    "lts__t_sectors_srcunit_tex_op_write.sum",
    "dram__sectors_read.sum",
    "dram__sectors_write.sum",
    "lts__t_sector_hit_rate.pct",
    "sm__cycles_elapsed.max",
    "gpu__time_duration.sum",
)
WARM_UPS = 2


def build(case):
    name, size, band = case
    return build_kernel(load_plan(name, Options(gpu="h100", settings={"size": size, "grid.band": band})))


def launch_all(kernels):
    from cuda.bindings import driver

    with open_gpu("nvidia") as device:
        for built in kernels:
            source = built.source
            launch = DeviceLaunch(built.compiled.binary, source.name, source.grid, source.block, source.dynamic_lds)
            with device:
                buffers = [*map(device.allocate, source.arguments.values()), 0]
                device.run(launch, buffers, WARM_UPS)
                driver.cuProfilerStart()
                device.run(launch, buffers)
                driver.cuProfilerStop()


def count(path):
    """Caches and clocks are left alone, so the launch finds L2 as the one before it left it."""
    ncu = ["ncu", "--profile-from-start", "off", "--cache-control", "none", "--clock-control", "none", "--csv"]
    ncu += ["--page", "raw", "--print-units", "base", "--metrics", ",".join(METRICS)]
    with ProcessPoolExecutor() as pool:
        kernels = list(pool.map(build, CASES))
    with NamedTemporaryFile() as saved:
        Path(saved.name).write_bytes(pickle.dumps(kernels))
        command = [*ncu, sys.executable, __file__, "--launch", saved.name]
        done = subprocess.run(command, check=True, stdout=subprocess.PIPE)
    _, *rows = csv.DictReader(
        line for line in done.stdout.decode().splitlines() if line.startswith('"')
    )  # first come units
    with open(path, "w", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["scenario", "size", "band", *METRICS])
        for case, row in zip(CASES, rows, strict=True):
            table.writerow([*case, *(row[metric].replace(",", "") for metric in METRICS)])


if __name__ == "__main__":
    launch_all(pickle.loads(Path(sys.argv[2]).read_bytes())) if sys.argv[1] == "--launch" else count(sys.argv[1])
