"""Calling one function on many tasks, on the cores of this computer.

Unlike those of `multiprocessing`, loky's workers do not import the caller's script again, and it reports one that dies.
"""

import gc
import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import contextmanager
from itertools import islice
from typing import Protocol, TypeVar

from cusim import limits
from cusim.errors import CusimError, InputError

Task = TypeVar("Task")
Answer = TypeVar("Answer")


class WorkerLostError(CusimError):
    """A process or a cluster went away with its task unfinished."""


class Workers(Protocol):
    def finish(self, function: Callable[[Task], Answer], tasks: Iterable[Task]) -> Iterator[tuple[int, Answer]]:
        """Each task's number and answer, in the order in which they end."""


def in_order(workers: Workers, function: Callable[[Task], Answer], tasks: Iterable[Task]) -> list[Answer]:
    """All the answers, in the order of their tasks."""
    return [answer for _, answer in sorted(workers.finish(function, tasks), key=lambda each: each[0])]


def job_count(jobs: int | None) -> int:
    """The number of processes asked for; by default, one for each core that this process may use."""
    if jobs is None:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if not 1 <= jobs <= limits.JOBS:
        raise InputError(f"cannot run {jobs} jobs at once. Give 1 to {limits.JOBS:,}.")
    return jobs


@contextmanager
def local_workers(jobs: int) -> Iterator[Workers]:
    """`jobs` processes, or this one alone if that is 1. Leaving the block stops them at once."""
    if jobs <= 1:
        yield _Inline()
        return
    from loky import ProcessPoolExecutor

    pool = ProcessPoolExecutor(jobs, initializer=_start, initargs=(os.getpid(),), env={"OPENBLAS_NUM_THREADS": "1"})
    try:
        yield _Processes(pool, jobs)
    finally:
        pool.shutdown(kill_workers=True)


class _Inline:
    def finish(self, function: Callable[[Task], Answer], tasks: Iterable[Task]) -> Iterator[tuple[int, Answer]]:
        return enumerate(map(function, tasks))


class _Processes:
    def __init__(self, pool: Executor, jobs: int) -> None:
        self._pool, self._jobs = pool, jobs

    def finish(self, function: Callable[[Task], Answer], tasks: Iterable[Task]) -> Iterator[tuple[int, Answer]]:
        waiting = enumerate(tasks)
        running: dict[Future[Answer], int] = {}
        try:
            while True:
                for number, task in islice(waiting, 2 * self._jobs - len(running)):
                    running[self._pool.submit(function, task)] = number
                if not running:
                    return
                ended = wait(running, return_when=FIRST_COMPLETED).done
                for future in sorted(ended, key=lambda each: bool(each.exception())):  # answers before errors
                    yield running.pop(future), future.result()
        except BrokenExecutor:
            raise WorkerLostError("a worker process was killed. If memory ran out, use fewer --jobs.") from None


def _start(parent: int) -> None:
    """A worker leaves Ctrl-C to its parent, and ends by itself if the parent is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
    gc.set_threshold(100_000)
