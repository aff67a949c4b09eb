"""Set the `attention` scenario against HipKittens' published speeds on an MI355X: python -m benchmarks.attention

The figures are those of analysis/attn/fwd/benchmark in github.com/HazyResearch/HipKittens, for bf16 and a head size of
128. Only the first row may take part in a fit.
"""

import argparse
from typing import NamedTuple

import cusim
from benchmarks.pages import markdown_table

SEQUENCES = (1024, 2048, 4096, 8192, 16384)


class Row(NamedTuple):
    heads: int
    kv_heads: int
    causal: bool
    tflops: tuple[int, ...]  # for each of SEQUENCES


ROWS = {
    "gqa": Row(64, 8, False, (1000, 1154, 1262, 1298, 1326)),
    "mha": Row(16, 16, False, (953, 1148, 1228, 1283, 1304)),
    "gqa-causal": Row(64, 8, True, (718, 933, 1085, 1216, 1259)),
    "mha-causal": Row(16, 16, True, (634, 861, 1048, 1146, 1188)),
}


def predicted(row: Row, sequence: int) -> float:
    """In TFLOPS."""
    sizes = {"batch": 15 if sequence == 16384 else 16, "heads": row.heads, "kv_heads": row.kv_heads}
    return cusim.run("attention", settings=sizes | {"sequence": sequence, "causal": row.causal}).tflops or 0


def cells(row: Row) -> list[str]:
    ours = (predicted(row, sequence) for sequence in SEQUENCES)
    return [f"{each:,.0f} ({each / theirs - 1:+.1%})" for each, theirs in zip(ours, row.tflops, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--row", action="append", choices=ROWS, help="only this one; may be repeated")
    rows = [(name, *cells(ROWS[name])) for name in parser.parse_args().row or ROWS]
    print(markdown_table(("Simulated TFLOPS (error)", *map(str, SEQUENCES)), rows))


if __name__ == "__main__":
    main()
