"""Tables in the docs that a benchmark rewrites. Each stands between `<!-- table: NAME -->` and `<!-- end -->`."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from cusim.files import write_text

DOCS = Path(__file__).resolve().parents[1] / "docs"


def markdown_table(headers: Sequence[str], rows: Iterable[Sequence[object]], text_columns: int = 1) -> str:
    """The first `text_columns` are aligned left and the rest right."""
    rule = ["---"] * text_columns + ["--:"] * (len(headers) - text_columns)
    return "".join("| " + " | ".join(map(str, row)) + " |\n" for row in (headers, rule, *rows))


def replace_section(page: Path, name: str, text: str) -> None:
    marked = re.compile(rf"(?s)(<!-- table: {name} -->\n).*?(<!-- end -->)")
    changed, count = marked.subn(lambda match: match[1] + text + match[2], page.read_text(encoding="utf-8"))
    if count != 1:
        raise LookupError(f"{page} has {count} tables marked {name}, not one")
    write_text(page, changed)
