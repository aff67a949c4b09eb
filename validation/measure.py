"""Takes the measurements of docs/validation.md on the NVIDIA GPU at hand.

python validation/measure.py FOLDER      calibrates, and times the schedules in every case
python validation/measure.py --small     only runs each tile's kernels, and awkward sizes, for compute-sanitizer
"""

import argparse
import sys
from pathlib import Path

import cusim
from cusim.gpu.build import build_kernel
from cusim.gpu.choose import open_gpu
from cusim.gpu.trial import run_trial
from cusim.predict.inputs import load_plan
from cusim.predict.options import Options

SCHEDULES = ("pingpong", "lockstep", "interleave", "producer-consumer")
ALL_SCHEDULES = (*SCHEDULES, "producer-consumer-flags", "single-buffered")

# Each case is a --memory and some --set. A workgroup alone on the chip has a quiet L2. The other sizes give each of 132
# units the same number of workgroups. Without `tile`, each schedule has its own for this GPU.
CASES = {
    "own-tile-alone": ("l2", {"size": "128x128x4096"}),
    "own-tile-chip": ("loaded", {"size": "1536x4224x2048"}),
    "128x128x32-alone": ("l2", {"tile": "128x128x32", "size": "128x128x4096"}),
    "128x128x32-chip": ("loaded", {"tile": "128x128x32", "size": "1536x1408x2048"}),
    "128x64x64-alone": ("l2", {"tile": "128x64x64", "size": "128x64x4096"}),
    "128x64x64-chip": ("loaded", {"tile": "128x64x64", "size": "1536x1408x2048"}),
    "128x64x32-chip": ("loaded", {"tile": "128x64x32", "size": "1536x704x2048"}),
    "128x64x64-skinny": ("loaded", {"tile": "128x64x64", "size": "16896x64x8192"}),
    "128x64x32-alone": ("l2", {"tile": "128x64x32", "size": "128x64x4096"}),
    "128x64x64-3-stages": ("loaded", {"tile": "128x64x64", "size": "1536x704x3072", "stages": 3}),
    "128x128x32-conflicts": ("l2", {"tile": "128x128x32", "size": "128x128x4096", "swizzle": False}),
    "128x128x32-f16": ("loaded", {"tile": "128x128x32", "size": "3072x2816x1536", "dtype": "f16"}),
    "128x128x32-skinny": ("loaded", {"tile": "128x128x32", "size": "128x16896x8192"}),
    "128x64x32-two-groups": ("loaded", {"tile": "128x64x32", "size": "1536x1408x2048"}),
    "256x64x32-chip": ("loaded", {"tile": "256x64x32", "size": "2816x768x3072"}),
    "128x128x32-4-stages": ("loaded", {"tile": "128x128x32", "size": "1408x1536x3072", "stages": 4}),
    "128x64x64-conflicts": ("l2", {"tile": "128x64x64", "size": "128x64x4096", "swizzle": False}),
    "128x128x32-cold": ("loaded", {"tile": "128x128x32", "size": "1536x1408x8192"}),
    "128x64x32-conflicts": ("l2", {"tile": "128x64x32", "size": "128x64x4096", "swizzle": False}),
    "128x128x32-3-stages-cold": ("loaded", {"tile": "128x128x32", "size": "1408x1536x6144", "stages": 3}),
    "128x64x64-cold": ("loaded", {"tile": "128x64x64", "size": "1536x704x12288"}),
    "128x64x32-three-groups": ("loaded", {"tile": "128x64x32", "size": "1536x2112x1536"}),
    "256x64x32-skinny": ("loaded", {"tile": "256x64x32", "size": "33792x64x4096"}),
    "own-tile-large": ("loaded", {"size": "3072x4224x4096"}),
    "128x128x32-tall": ("loaded", {"tile": "128x128x32", "size": "33792x128x4096"}),
    "256x64x32-3-stages": ("loaded", {"tile": "256x64x32", "size": "2816x768x1536", "stages": 3}),
    "128x64x64-large": ("loaded", {"tile": "128x64x64", "size": "3072x4224x4096"}),
    "256x64x32-conflicts": ("l2", {"tile": "256x64x32", "size": "256x64x4096", "swizzle": False}),
    "128x64x32-skinny": ("loaded", {"tile": "128x64x32", "size": "16896x64x6144"}),
    "128x64x64-3-stages-skinny": ("loaded", {"tile": "128x64x64", "size": "16896x64x5120", "stages": 3}),
    "128x128x32-3-stages-skinny": ("loaded", {"tile": "128x128x32", "size": "128x16896x7168", "stages": 3}),
    "128x64x64-4-stages": ("loaded", {"tile": "128x64x64", "size": "1536x704x2560", "stages": 4}),
    "256x64x32-large": ("loaded", {"tile": "256x64x32", "size": "5632x1536x4096"}),
    "own-tile-f16": ("loaded", {"size": "1536x4224x1536", "dtype": "f16"}),
    "own-tile-wide": ("loaded", {"size": "128x50688x2560"}),
    "128x64x32-4-stages-skinny": ("loaded", {"tile": "128x64x32", "size": "16896x64x9216", "stages": 4}),
    "128x128x32-f16-skinny": ("loaded", {"tile": "128x128x32", "size": "16896x128x6656", "dtype": "f16"}),
    "128x64x64-wide": ("loaded", {"tile": "128x64x64", "size": "128x8448x9728"}),
    "256x64x32-3-stages-skinny": ("loaded", {"tile": "256x64x32", "size": "33792x64x3584", "stages": 3}),
    "128x128x32-two-columns": ("loaded", {"tile": "128x128x32", "size": "8448x256x5632"}),
    "128x64x32-cold": ("loaded", {"tile": "128x64x32", "size": "1536x704x10240"}),
    "128x64x64-f16": ("loaded", {"tile": "128x64x64", "size": "3072x704x1536", "dtype": "f16"}),
}
# These took no part in the choice of the model's mechanisms, its microbenchmarks, or which of them sets what.
HELD_OUT = {
    "own-tile-two-rows": ("loaded", {"size": "256x25344x3072"}),
    "128x64x64-tall": ("loaded", {"tile": "128x64x64", "size": "33792x64x3328"}),
    "128x64x32-wide": ("loaded", {"tile": "128x64x32", "size": "128x8448x10752"}),
    "128x128x32-4-stages-skinny": ("loaded", {"tile": "128x128x32", "size": "16896x128x4608", "stages": 4}),
    "256x64x32-wide": ("loaded", {"tile": "256x64x32", "size": "256x8448x8704"}),
    "256x64x32-cold": ("loaded", {"tile": "256x64x32", "size": "2816x768x7168"}),
    "own-tile-square": ("loaded", {"size": "4608x4224x2560"}),
    "128x64x64-3-stages-conflicts": ("l2", {"tile": "128x64x64", "size": "128x64x3072", "stages": 3, "swizzle": False}),
}
# Sizes as users have them, for all schedules with their own tiles. The first group served to find mechanisms.
DEVELOPMENT = (
    *("128x128x4096", "512x512x512", "1024x1024x1024", "4096x4096x4096", "8192x8192x2048"),
    *("4096x11008x4096", "512x4096x11008", "256x8192x8192", "128x4096x4096", "8192x768x3072", "4096x32x4096"),
    *("1x4096x4096", "1x22016x4096", "4x12288x4096", "8x4096x11008", "32x4096x4096", "32x8192x8192"),
    *("32x32000x4096", "48x16384x2048", "64x11008x4096"),
    *("1500x2500x1280", "333x7001x1024", "2000x32001x512"),
    *("4096x4096x512", "4096x4096x128", "2048x8192x256", "16384x1024x1024"),
)
# These were named before the first group was measured, and are measured once, when the model is finished.
EVERYDAY = {
    "2048x2048x2048": "powers of two",
    "8192x4096x8192": "powers of two",
    "2048x14336x4096": "Llama 3 8B, up projection",
    "1024x3584x18944": "Qwen2 7B, down projection",
    "1x14336x4096": "Llama 3 8B, one token",
    "16x6144x4096": "Llama 3 8B, QKV of 16 tokens",
    "64x18944x3584": "Qwen2 7B, 64 tokens",
    "3000x5000x1600": "ragged edges",
    "777x50257x768": "GPT-2's output layer",
    "8192x3072x384": "short K",
}
# Ragged edges, matrices smaller than the tile, and loops too short for a whole trip.
EDGES = [
    *({"size": size} for size in ("200x300x64", "130x70x128", "300x200x192", "1x1x320", "129x257x448")),
    *({"size": size} for size in ("1000x1000x1024", "16x500x256", "300x8x384")),
    *(
        {"tile": "128x64x32", "size": size, "stages": stages}
        for size in ("77x193x32", "250x100x96", "257x63x160")
        for stages in (3, 4)
    ),
]


def measure(folder: Path) -> bool:
    cusim.calibrate(device="nvidia", save=folder / "readings.toml")
    right = True
    for kind, cases in (("cases", CASES), ("held-out", HELD_OUT)):
        for name, (memory, settings) in cases.items():
            path = folder / kind / f"{name}.toml"
            result = cusim.validate(*SCHEDULES, device="nvidia", memory=memory, settings=settings, save=path)
            print(f"{path}: {'right' if result.correct else 'WRONG'}")
            right &= result.correct
    for kind, sizes in (("development", DEVELOPMENT), ("everyday", EVERYDAY)):
        for size in sizes:
            path = folder / kind / f"{size}.toml"
            right &= cusim.validate(*ALL_SCHEDULES, device="nvidia", settings={"size": size}, save=path).correct
    return right


def run_small() -> bool:
    cases = [settings | {"size": "256x256x576"} for _, settings in (CASES | HELD_OUT).values()]
    distinct = [settings for number, settings in enumerate(cases) if settings not in cases[:number]] + EDGES
    plans = [load_plan(name, Options(gpu="h100", settings=settings)) for settings in distinct for name in SCHEDULES]
    with open_gpu("nvidia") as device:  # one launch each, as racecheck is too slow for a timed run
        results = [run_trial(device, build_kernel(plan)).correct for plan in plans]
    print(f"{len(results)} kernels: {'all right' if all(results) else 'some WRONG'}")
    return all(results)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    choice = parser.add_mutually_exclusive_group(required=True)
    choice.add_argument("folder", nargs="?", type=Path)
    choice.add_argument("--small", action="store_true")
    arguments = parser.parse_args()
    sys.exit(0 if (run_small() if arguments.small else measure(arguments.folder)) else 1)
