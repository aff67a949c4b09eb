"""Calling one function on many tasks, on a Dask cluster."""

import logging
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from importlib import import_module
from itertools import islice
from typing import Any

from cusim.errors import InputError, MissingToolError
from cusim.optimize.workers import Answer, Task, WorkerLostError, Workers

_CONNECT_SECONDS = 10
_SUBMITTED = 2_000  # tasks that the scheduler holds at once


@contextmanager
def cluster_workers(address: str) -> Iterator[Workers]:
    """The workers of the scheduler at `address`. Dask gives the tasks of a worker that dies to the others."""
    try:
        dask = import_module("distributed")
    except ImportError:
        raise MissingToolError("--scheduler needs Dask. Install it with: pip install 'cusim[cluster]'") from None
    if not address.strip():  # for which Dask would look for an address in its own settings
        raise InputError("--scheduler needs an address, such as tcp://127.0.0.1:8786")
    try:
        client = dask.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, RuntimeError, TypeError, OverflowError) as error:
        raise InputError(
            f"cannot reach a Dask scheduler at {address} ({error}). Start one with `dask scheduler`, and give the "
            "address that it prints."
        ) from None
    with client:
        if not client.nthreads():  # which is no error, as a cluster may grow once it has work
            logging.getLogger("cusim").warning("warning: the scheduler has no workers yet. Waiting for one to join.")
        yield _Cluster(dask, client)


class _Cluster:
    def __init__(self, dask: Any, client: Any) -> None:
        self._dask, self._client = dask, client

    def finish(self, function: Callable[[Task], Answer], tasks: Iterable[Task]) -> Iterator[tuple[int, Answer]]:
        waiting = enumerate(tasks)
        running = self._dask.as_completed(loop=self._client.loop)
        numbers: dict[str, int] = {}

        def submit(count: int) -> None:
            for number, task in islice(waiting, count):
                future = self._client.submit(function, task, pure=False)
                numbers[future.key] = number
                running.add(future)

        try:
            submit(_SUBMITTED)
            for future in running:
                yield numbers.pop(future.key), future.result()
                submit(1)
        except Exception as error:
            if isinstance(error, ImportError) or isinstance(error.__cause__, ImportError):
                raise MissingToolError(f"the scheduler and its workers must have cusim installed: {error}") from None
            lost = isinstance(error, self._dask.KilledWorker | CancelledError | OSError)
            if lost or self._client.status != "running":
                raise WorkerLostError(f"the cluster could not finish the work: {error}") from None
            raise
