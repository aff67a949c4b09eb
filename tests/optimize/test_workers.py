"""Worker processes."""

import os

import pytest

from cusim.optimize.workers import WorkerLostError, in_order, job_count, local_workers


def test_answers_come_back_in_order_from_several_processes():
    with local_workers(2) as workers:
        assert in_order(workers, abs, range(0, -50, -1)) == list(range(50))
        processes = set(in_order(workers, eval, ["__import__('time').sleep(0.05) or __import__('os').getpid()"] * 8))
    assert os.getpid() not in processes
    for process in processes:
        with pytest.raises(ProcessLookupError):
            os.kill(process, 0)


def test_an_error_in_a_task_is_raised_as_itself_and_a_dead_worker_is_named():
    with local_workers(2) as workers:
        with pytest.raises(ValueError, match="invalid literal"):
            in_order(workers, int, ["x"])
        with pytest.raises(WorkerLostError, match="was killed"):
            in_order(workers, os._exit, [9])


def test_there_is_a_job_for_each_usable_core(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 2, 5}, raising=False)
    assert job_count(None) == 3
