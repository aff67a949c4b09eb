"""Results go to stdout; progress, warnings and errors go to stderr."""

import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, TextIO

from cusim.report.tables import Block, as_text, printable

if TYPE_CHECKING:
    from cusim.api.display import Displayed


def show(result: "Displayed", json: bool, blocks: Sequence[Block] | None = None) -> None:
    """Print a result as JSON, or else as its report, for which `blocks` can stand in."""
    if json:
        from json import dumps

        _print(dumps(result.to_dict(), indent=2), sys.stdout)
    else:
        _print(as_text(result.blocks() if blocks is None else blocks), sys.stdout)


def note(text: str) -> None:
    _print(printable(text), sys.stderr)


def _print(text: str, stream: TextIO) -> None:
    """A reader that has left, as `head` does, changes neither what the command does nor its exit code."""
    try:
        print(text, file=stream, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())  # or Python complains again as it ends
