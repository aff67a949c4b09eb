"""Calling one function on many tasks, on the cores of this computer.

Workers are plain child processes that talk over pipes. Unlike those of `multiprocessing` they do not import the
caller's script again, they never see the terminal's Ctrl-C, and they end by themselves if their parent is killed.
"""

import gc
import os
import pickle
import subprocess
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from itertools import islice
from queue import SimpleQueue
from typing import Any, Protocol, TypeVar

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
    with ThreadPoolExecutor(jobs) as threads:
        processes = _Processes(threads)
        try:
            for _ in range(jobs):
                processes.add()
            yield processes
        finally:
            processes.stop()


class _Inline:
    def finish(self, function: Callable[[Task], Answer], tasks: Iterable[Task]) -> Iterator[tuple[int, Answer]]:
        return enumerate(map(function, tasks))


class _Processes:
    def __init__(self, threads: ThreadPoolExecutor) -> None:
        self._threads = threads
        self._all: list[subprocess.Popen[bytes]] = []
        self._idle: SimpleQueue[subprocess.Popen[bytes]] = SimpleQueue()

    def add(self) -> None:
        process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"import {__name__}; {__name__}.serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "OPENBLAS_NUM_THREADS": "1"},
            start_new_session=True,
        )
        self._all.append(process)
        self._idle.put(process)

    def stop(self) -> None:
        for process in self._all:
            process.kill()
        self._threads.shutdown(cancel_futures=True)
        for process in self._all:
            with suppress(OSError), process:  # closes the pipes, of which one may hold half a task
                pass

    def finish(self, function: Callable[[Task], Answer], tasks: Iterable[Task]) -> Iterator[tuple[int, Answer]]:
        waiting = enumerate(tasks)
        running: dict[Future[Answer], int] = {}
        while True:
            for number, task in islice(waiting, len(self._all) - len(running)):
                running[self._threads.submit(self._call, function, task)] = number
            if not running:
                return
            for future in sorted(wait(running, return_when=FIRST_COMPLETED).done, key=lambda f: bool(f.exception())):
                yield running.pop(future), future.result()

    def _call(self, function: Callable[[Any], Any], task: object) -> Any:
        process = self._idle.get()
        assert process.stdin
        assert process.stdout
        try:
            pickle.dump((function, task), process.stdin)
            process.stdin.flush()
            answer, error = pickle.load(process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            raise WorkerLostError(
                f"a worker process ended with code {process.wait()}. If memory ran out, use fewer --jobs."
            ) from None
        finally:
            self._idle.put(process)
        if error:
            raise error
        return answer


def serve() -> None:
    """The life of a worker: answer tasks until a pipe closes."""
    gc.set_threshold(100_000)
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError), open(os.dup(1), "wb") as answers:
        os.dup2(2, 1)  # so that a stray print cannot pass for an answer
        while True:
            function, task = pickle.load(sys.stdin.buffer)
            reply: tuple[object, Exception | None]
            try:
                reply = function(task), None
            except Exception as error:
                error.add_note(traceback.format_exc())
                reply = None, error
            pickle.dump(reply, answers)
            answers.flush()
