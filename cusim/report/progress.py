"""Progress of long work, on stderr: a bar on a terminal, and a line now and then in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from cusim.report.console import note

_LOG_SECONDS = 2.0  # between two lines, at the least

Show = Callable[[float, str], None]  # takes the share that is done, and the words for it


@contextmanager
def showing() -> Iterator[Show]:
    """A function to call as the work goes on."""
    if not sys.stderr.isatty():
        yield _log()
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeRemainingColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("starting", total=1)
        yield lambda share, text: bar.update(task, completed=share, description=text)


def _log() -> Show:
    due, last = 0.0, ""

    def show(share: float, text: str) -> None:
        nonlocal due, last
        if text != last and (share >= 1 or time.monotonic() >= due):
            note(text)
            due, last = time.monotonic() + _LOG_SECONDS, text

    return show
