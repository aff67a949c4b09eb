"""`cusim run` and `cusim check` on compiled 256x256 ping-pong GEMMs with K = 8192. It needs clang.

`python -m benchmarks.kernels` prints the table and rewrites it in docs/performance.md; `--quick` only prints.
It exits with 1 if a command takes 5 s or 1 GB.
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.pages import DOCS, markdown_table, replace_section
from benchmarks.processes import CUSIM, measure

SECONDS, MEGABYTES = 5, 1000
TRITON = Path(__file__).resolve().parents[1] / "tests" / "emulator" / "fixtures"


def inputs(folder: str) -> dict[str, list[object]]:
    """The arguments that name each kernel. Argument 5 of the Triton matmuls is K."""
    measure([CUSIM, "build", "pingpong", "--set", "k=8192", "--out", folder])
    return {
        "`pingpong` as built, gfx950 code object": [Path(folder, "pingpong.hsaco")],
        **{
            f"Triton ping-pong, {target} assembly": [TRITON / f"pingpong-{target}.amdgcn", "--arg", "5=8192"]
            for target in ("gfx942", "gfx950")
        },
    }


def main() -> int:
    quick = "--quick" in sys.argv[1:]
    rows, missed = [], False
    with tempfile.TemporaryDirectory() as folder:
        for name, arguments in inputs(folder).items():
            for command in ("run", "check"):
                cost = measure([CUSIM, command, *arguments], 1 if quick else 3)
                missed |= cost.wall >= SECONDS or cost.megabytes >= MEGABYTES
                rows.append((name, f"`{command}`", f"{cost.wall:.1f}", f"{cost.cpu:.1f}", f"{cost.megabytes:.0f}"))
    headers = ("256x256 GEMM, K = 8192", "Command", "Seconds", "CPU seconds", "Peak MB")
    table = markdown_table(headers, rows, text_columns=2)
    print(table, end="")
    if not quick:
        replace_section(DOCS / "performance.md", "kernels", table)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
