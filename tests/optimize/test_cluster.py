"""Sweeps on a real Dask cluster, whose processes the tests start on the loopback interface."""

import json
import logging
import socket
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest

import cusim
from cusim.optimize import cluster
from tests.cli.invoke import invoke

distributed = pytest.importorskip("distributed")

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
GRID = {"vary": {"lds.latency": "40:500:20"}, "settings": {"size": 128, "k": 256, "tile": "128x128x32"}, "memory": "l2"}


class Cluster:
    def __init__(self, folder, stack):
        self.folder, self.stack = folder, stack
        file = folder / "scheduler.json"
        self.scheduler = self.start("dask_scheduler", "--port", "0", "--scheduler-file", str(file))
        while not (file.exists() and file.read_text().endswith("}")):
            assert self.scheduler.poll() is None
            time.sleep(0.05)
        self.address = json.loads(file.read_text())["address"]

    def start(self, program, *arguments):
        command = [sys.executable, "-m", f"distributed.cli.{program}", *arguments, *LOOPBACK]
        process = self.stack.enter_context(subprocess.Popen(command, cwd=self.folder))
        self.stack.callback(process.kill)
        return process

    def add_worker(self):
        return self.start("dask_worker", self.address, "--no-nanny", "--nthreads", "1", "--local-directory", ".")


@pytest.fixture
def running(tmp_path):
    with ExitStack() as stack:
        yield Cluster(tmp_path, stack)


@pytest.fixture(scope="module")
def expected():
    rows = cusim.sweep("single-buffered", jobs=1, **GRID).rows
    assert len({row["cycles"] for row in rows}) > 4
    return rows


def test_a_worker_killed_midway_loses_no_point(running, expected):
    victim, _ = running.add_worker(), running.add_worker()
    in_hand = []
    with distributed.Client(running.address, set_as_default=False) as client:
        client.wait_for_workers(2, timeout=120)

        def kill_one(done, total):
            if done == 4:
                in_hand.extend(map(len, client.processing().values()))
                victim.kill()

        result = cusim.sweep("single-buffered", scheduler=running.address, progress=kill_one, **GRID)
        assert len(client.nthreads()) == 1
    assert len(in_hand) == 2
    assert all(in_hand)
    assert result.rows == expected


def test_a_sweep_waits_for_workers_and_outlives_its_scheduler(running, expected, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 3)
    on_warning = logging.Handler()
    on_warning.emit = lambda record: "no workers yet" in record.getMessage() and running.add_worker()
    monkeypatch.setattr(logging.getLogger("cusim"), "handlers", [on_warning])

    def kill_scheduler(done, total):
        if done == 4:
            running.scheduler.kill()

    with pytest.raises(cusim.CusimError, match="the cluster could not finish"):
        cusim.sweep(
            "single-buffered", scheduler=running.address, resume=tmp_path / "kept", progress=kill_scheduler, **GRID
        )
    rest = cusim.sweep("single-buffered", jobs=1, resume=tmp_path / "kept", **GRID)
    assert rest.reused >= 4
    assert rest.rows == expected


def test_an_address_with_no_scheduler_is_bad_input(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        done = invoke("sweep", "pingpong", "--vary", "k=64", "--scheduler", address, "--out", tmp_path / "t.csv")
    assert done.code == 2
    assert f"cannot reach a Dask scheduler at {address}" in done.err


def test_without_dask_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(cusim.MissingToolError, match=r"cusim\[cluster\]"):
        cusim.sweep("pingpong", vary={"k": [64]}, scheduler="")
