"""Printing to a terminal or a pipe."""

import os
import sys
from typing import TextIO

from cusim.report.tables import printable


def note(text: str) -> None:
    """Progress, a warning or an error, on stderr."""
    print_to(printable(text), sys.stderr)


def print_to(text: str, stream: TextIO) -> None:
    """A reader that has left, as `head` does, changes neither what the command does nor its exit code."""
    try:
        print(text, file=stream, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())  # or Python complains again as it ends
