"""Reports as paragraphs and tables, laid out as plain text or as HTML. Every cell is text, never markup."""

import re
import shutil
import textwrap
from collections.abc import Iterable, Sequence
from typing import NamedTuple

_WIDEST, _NARROWEST = 120, 60
_GAP = "  "
_STYLES = {"l": "text-align:left;white-space:pre-wrap", "r": "text-align:right"}
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class Table(NamedTuple):
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    align: str = ""  # "l" or "r" for each column; by default the first is left and the rest right
    title: str = ""


class Facts(NamedTuple):
    """Labelled values, one to a line."""

    rows: Sequence[tuple[str, str]]
    title: str = ""


Block = str | Table | Facts


def number(value: float | None, digits: int = 0) -> str:
    return "-" if value is None else f"{round(value, digits) + 0:,.{digits}f}"


def percent(value: float | None, digits: int = 1) -> str:
    return "-" if value is None else f"{round(value, digits + 2) + 0:.{digits}%}"


def signed_percent(value: float | None) -> str:
    return "-" if value is None else f"{round(value, 3) + 0:+.1%}"


def bullets(title: str, items: Iterable[str]) -> list[Block]:
    """A list under its title; nothing if it is empty."""
    lines = [f"- {item}" for item in items]
    return ["\n".join([title, *lines])] if lines else []


def printable(text: str) -> str:
    """`text` without the control characters by which a name in a file could drive a terminal."""
    return _UNPRINTABLE.sub("?", text)


def as_text(blocks: Iterable[Block]) -> str:
    width = min(max(shutil.get_terminal_size((_WIDEST, 0)).columns, _NARROWEST), _WIDEST)
    return printable("\n\n".join("\n".join(_lines(block, width)) for block in blocks))


def _lines(block: Block, width: int) -> list[str]:
    if isinstance(block, str):
        return [line for text in block.split("\n") for line in _wrapped(text, width, "  " * text.startswith("- "))]
    title, indent = ([block.title], "  ") if block.title else ([], "")
    if isinstance(block, Table):
        return title + [indent + line for line in _columns(block)]
    labels = max((len(label) for label, _ in block.rows), default=0)
    hanging = " " * len(indent + _GAP) + " " * labels
    facts = (f"{indent}{label:{labels}}{_GAP}{value}" for label, value in block.rows)
    return title + [line for fact in facts for line in _wrapped(fact, width, hanging)]


def _wrapped(text: str, width: int, hanging: str) -> list[str]:
    if len(text) <= width:
        return [text.rstrip()]
    return textwrap.wrap(text, width, subsequent_indent=hanging, break_long_words=False, break_on_hyphens=False)


def _columns(table: Table) -> list[str]:
    rows = [[cell.replace("\n", " ").replace("\t", " ") for cell in row] for row in (table.headers, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    pads = [str.ljust if side == "l" else str.rjust for side in _sides(table)]
    return [
        _GAP.join(pad(cell, width) for pad, cell, width in zip(pads, row, widths, strict=True)).rstrip() for row in rows
    ]


def _sides(table: Table) -> str:
    return (table.align or "l").ljust(len(table.headers), "r")[: len(table.headers)]


def as_html(blocks: Iterable[Block]) -> str:
    # Notebooks would typeset anything between two dollar signs as mathematics.
    return '<div class="tex2jax_ignore mathjax_ignore">' + "".join(map(_html, blocks)) + "</div>"


def _html(block: Block) -> str:
    if isinstance(block, str):
        return "<p>" + "<br>".join(map(_escaped, block.split("\n"))) + "</p>"
    if isinstance(block, Table):
        sides = _sides(block)
        head = "<thead>" + _html_row(block.headers, ["th"] * len(sides), sides) + "</thead>"
        body = "".join(_html_row(row, ["td"] * len(sides), sides) for row in block.rows)
    else:
        head, body = "", "".join(_html_row(row, ["th", "td"], "ll") for row in block.rows)
    title = f"<p><strong>{_escaped(block.title)}</strong></p>" if block.title else ""
    return f'{title}<table style="margin-left:0">{head}<tbody>{body}</tbody></table>'


def _html_row(cells: Sequence[str], tags: Sequence[str], sides: str) -> str:
    styled = (
        f'<{tag} style="{_STYLES[side]}">{_escaped(cell)}</{tag}>'
        for cell, tag, side in zip(cells, tags, sides, strict=True)
    )
    return "<tr>" + "".join(styled) + "</tr>"


def _escaped(text: str) -> str:
    from html import escape

    return escape(printable(text))
