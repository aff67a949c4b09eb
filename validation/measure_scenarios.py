"""Takes the measurements of attention and split K in docs/building.md, on the NVIDIA GPU at hand. It needs PyTorch.

python validation/measure_scenarios.py FOLDER GROUP    compares each kernel of a group with PyTorch, and times it
python validation/measure_scenarios.py --small         only runs awkward sizes, for compute-sanitizer
"""

import argparse
import datetime
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import msgspec

import cusim
from cusim.gpu.build import build_kernel
from cusim.gpu.choose import open_gpu
from cusim.gpu.device import DeviceBuffer, DeviceLaunch
from cusim.gpu.measurements import Measurements, Run, write_measurements
from cusim.gpu.trial import run_trial
from cusim.predict.inputs import load_plan
from cusim.predict.options import Options
from cusim.schedule.parse.load import load_scenario
from cusim.schedule.parse.write import scenario_text
from cusim.schedule.plan.tensors import Attention

ATTENTION = ("attention", "attention-lockstep", "attention-interleave")
TOLERANCE = 0.01  # of the norm of each row's error over that of the row. Rounding to bf16 alone gives about 0.002


def attention(batch, heads, kv_heads, sequence, keys=32, **more):
    sizes = {"batch": batch, "heads": heads, "kv_heads": kv_heads, "sequence": sequence} | more
    return {name: sizes | {"tile": f"{64 if 'interleave' in name else 128}x{keys}"} for name in ATTENTION}


def split_k(size, parts, **more):
    return {"split-k": {"size": size, "split_k": parts} | more}


GROUPS = {
    # These may be looked at while the model is made.
    "scenarios": {
        "one-head": attention(1, 1, 1, 2048),
        "grouped": attention(1, 33, 11, 2048),
        "grouped-causal": attention(1, 33, 11, 2048, causal=True),
        "head-64": attention(1, 33, 33, 2048, head_size=64),
        "head-64-wide": attention(1, 33, 3, 2048, keys=64, head_size=64),
        "always-rescaled": attention(1, 33, 11, 1024, lazy_rescale=False),
        "split-own": split_k("64x2112x7168", 4),
        "split-deep": split_k("64x2112x28672", 4),
    },
    # These are measured once, when the model is finished.
    "scenarios-held-out": {
        "llama-4096": attention(1, 32, 8, 4096),
        "llama-4096-causal": attention(1, 32, 8, 4096, causal=True),
        "short-f16": attention(8, 16, 16, 1024, dtype="f16"),
        "short-f16-causal": attention(8, 16, 16, 1024, dtype="f16", causal=True),
        "head-64-long": attention(1, 12, 12, 8192, keys=64, head_size=64),
        "head-64-causal": attention(4, 12, 4, 3072, head_size=64, causal=True),
        "ragged": attention(2, 20, 4, 3000),
        "ragged-causal": attention(2, 14, 2, 5000, keys=64, head_size=64, causal=True),
        "split-64x4096x14336": split_k("64x4096x14336", 2),
        "split-64x1024x16384": split_k("64x1024x16384", 8),
        "split-128x2048x8192": split_k("128x2048x8192", 2, dtype="f16"),
        "split-16x2560x20480": split_k("16x2560x20480", 3, tile="32x64x128"),
    },
}
SMALL = [
    *(attention(1, 2, 1, 333, causal=causal) for causal in (False, True)),
    attention(2, 1, 1, 19, head_size=64, dtype="f16", causal=True),
    attention(1, 1, 1, 256, keys=64, head_size=64),
    *(split_k(size, parts) for size, parts in (("64x200x1408", 3), ("5x70x1280", 10), ("1x1x256", 2))),
    {"preshuffled": {"size": "130x200x224", "split_k": 2}},
]


def build(name, settings, timed):
    return build_kernel(load_plan(name, Options(gpu="h100", settings=settings)), timed=timed)


def build_all(cases, timed):
    with ProcessPoolExecutor() as pool:
        started = [[pool.submit(build, *each, timed) for each in case.items()] for case in cases]
        return [[each.result() for each in case] for case in started]


def error_against_pytorch(device, built, growth):
    """The worst of any row. Keys grow along the sequence by `growth`, which makes the softmax rescale."""
    import torch

    size, kind = built.plan.size, {"bf16": torch.bfloat16, "f16": torch.float16}[built.plan.dtype]
    if isinstance(size, Attention):
        shapes = [(size.batch, heads, size.sequence, size.head_size) for heads in (size.heads, *[size.kv_heads] * 2)]
        q, k, v = (torch.randn(shape, device="cuda") for shape in shapes)
        inputs = [each.to(kind) for each in (q, k * torch.linspace(1, growth, size.sequence).cuda()[:, None], v)]
        whole = [each.float().repeat_interleave(size.heads // each.shape[1], 1) for each in inputs]
        wanted = torch.nn.functional.scaled_dot_product_attention(*whole, is_causal=size.causal)
    else:
        inputs = [torch.randn(rows, size.k, device="cuda").to(kind) for rows in size[:2]]
        wanted = inputs[0].float() @ inputs[1].float().T
    for kernel in built.kernels:
        source = kernel.source
        output = torch.full([[*source.arguments.values()][-1]], 255, dtype=torch.uint8, device="cuda")
        cycles = torch.zeros(source.grid * source.block, dtype=torch.int64, device="cuda")
        launch = DeviceLaunch(kernel.compiled.binary, source.name, source.grid, source.block, source.dynamic_lds)
        device.run(launch, [DeviceBuffer(each.data_ptr(), each.nbytes) for each in (*inputs, output, cycles)])
        inputs = [output]
    return float(((output.view(kind).reshape(wanted.shape) - wanted).norm(dim=-1) / wanted.norm(dim=-1)).max())


def measure(folder, group):
    right, kernels = True, build_all(GROUPS[group].values(), timed=True)
    with open_gpu("nvidia") as device:
        for (case, scenarios), builds in zip(GROUPS[group].items(), kernels, strict=True):
            runs = []
            for (name, settings), built in zip(scenarios.items(), builds, strict=True):
                errors = [error_against_pytorch(device, built, growth) for growth in (1, 12)]
                outcome = run_trial(device, replace(built, plan=replace(built.plan, exact=False)))
                keys = msgspec.structs.asdict(outcome) | {"correct": all(each < TOLERANCE for each in errors)}
                runs.append(Run(name=name, scenario=scenario_text(load_scenario(name, settings)), **keys))
                right &= keys["correct"] and not outcome.fault
                print(f"{case}, {name}: errors of {errors[0]:.4f} and {errors[1]:.4f} {outcome.fault}")
            notes = {"cusim": cusim.__version__, "date": str(datetime.date.today()), "memory": "loaded"}
            saved = Measurements(**notes, compiler=built.compiled.compiler, device=device.identity, runs=tuple(runs))
            write_measurements(saved, folder / group / f"{case}.toml")
    return right


def run_small():
    kernels = [built for case in build_all(SMALL, timed=False) for built in case]
    with open_gpu("nvidia") as device:
        results = [run_trial(device, built).correct for built in kernels]
    print(f"{len(results)} kernels: {'all right' if all(results) else 'some WRONG'}")
    return all(results)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    choice = parser.add_mutually_exclusive_group(required=True)
    choice.add_argument("folder", nargs="?", type=Path)
    choice.add_argument("--small", action="store_true")
    parser.add_argument("group", nargs="?", choices=GROUPS, default="scenarios")
    arguments = parser.parse_args()
    sys.exit(0 if (run_small() if arguments.small else measure(arguments.folder, arguments.group)) else 1)
