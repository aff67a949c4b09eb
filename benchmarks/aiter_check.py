"""`cusim check`, with no options, on kernels that AMD ships: what it finds, and how long it takes.

`python -m benchmarks.aiter_check CLONE` takes a clone of ROCm/aiter, which needs no work tree, and llvm-objdump. It
checks the middle file of each family of each target, and exits with 1 unless nine in ten take under 10 CPU seconds.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

import cusim
from benchmarks.aiter_attention import COMMIT

SECONDS = 10


def chosen(clone: str) -> list[str]:
    command = ["git", "-C", clone, "ls-tree", "-r", "--name-only", COMMIT, "hsa/gfx942", "hsa/gfx950"]
    families = defaultdict(list)
    for name in subprocess.check_output(command, text=True).split():
        if name.endswith(".co"):
            families[Path(name).parent.parts[:3]].append(name)
    return [names[len(names) // 2] for names in families.values()]


def main() -> int:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    seconds, tally = [], Counter[str]()
    for name in chosen(sys.argv[1]):
        with tempfile.TemporaryDirectory() as folder:
            path, start = Path(folder, "kernel.co"), time.process_time()
            path.write_bytes(subprocess.check_output(["git", "-C", sys.argv[1], "show", f"{COMMIT}:{name}"]))
            types = sorted({finding["type"] for finding in cusim.check(path).findings}) or ["clean"]
        seconds.append(time.process_time() - start)
        tally.update(types)
        print(f"{seconds[-1]:5.1f} s  {name}: {', '.join(types)}", flush=True)
    quick = sum(each < SECONDS for each in seconds)
    print(f"{len(seconds)} kernels: {', '.join(f'{count} {name}' for name, count in tally.most_common())}")
    print(f"Median {statistics.median(seconds):.1f} CPU s, most {max(seconds):.0f}; {quick} under {SECONDS}")
    return int(quick < 0.9 * len(seconds))


if __name__ == "__main__":
    sys.exit(main())
