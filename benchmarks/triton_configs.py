"""Time the ranking of twenty configs of a Triton matmul on two cores, for docs/triton.md.

Run it with the Python of an installed wheel: python -P benchmarks/triton_configs.py
"""

import os
import runpy
import sys
import time
from itertools import product
from pathlib import Path

import cusim

SIZE, TARGET_SECONDS = 4096, 60
TILES = ((64, 64), (64, 128), (128, 128), (256, 128), (256, 256))


def main() -> None:
    matmul = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "triton_matmul.py"))["matmul"]
    configs = [{"BM": m, "BN": n, "BK": k, "num_warps": waves} for (m, n), k, waves in product(TILES, (32, 64), (4, 8))]
    args = [*[cusim.tensor((SIZE, SIZE), "bf16")] * 3, SIZE, SIZE, SIZE]
    compiled = {}

    def note(share: float, words: str) -> None:
        if words.startswith("compiled"):
            compiled.update(wall=time.perf_counter(), cpu=sum(os.times()[:4]))

    def grid(meta: dict[str, int]) -> tuple[int, int]:
        return SIZE // meta["BM"], SIZE // meta["BN"]

    ranked = cusim.rank(matmul, configs, grid, args, gpu="mi355x", jobs=2, progress=note)
    wall, cpu = time.perf_counter() - compiled["wall"], sum(os.times()[:4]) - compiled["cpu"]
    print(
        f"{ranked}\n\n{len(ranked.configs)} configs were timed in {wall:.1f} s ({cpu:.1f} s of CPU), compiling aside."
    )
    sys.exit(wall > TARGET_SECONDS or len(ranked.configs) < len(configs))


if __name__ == "__main__":
    main()
