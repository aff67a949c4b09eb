"""Taking a survey. A fault on a GPU kills its process or hangs it, so each step runs in a worker that can be lost."""

import datetime
import platform
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor
from importlib import metadata
from pathlib import Path
from typing import Any, TypeVar

from loky import ProcessPoolExecutor

from cusim.errors import CusimError
from cusim.gpu.calibration.suite import probes_for
from cusim.gpu.choose import match_device
from cusim.gpu.compile import compile_kernel
from cusim.gpu.device import DeviceError
from cusim.gpu.survey import steps
from cusim.gpu.survey.file import FailedStep, SurveyFile, write_survey
from cusim.version import __version__

T = TypeVar("T")

SCHEDULES = ("pingpong", "lockstep", "interleave", "producer-consumer")
SIZES = ("4096x4096x4096", "32x8192x8192", "4096x4096x512", "8192x8192x8192")
STEP_SECONDS: dict[object, int] = {steps.identify: 60, steps.build: 120, steps.read: 30, steps.run: 90}
ALL_SECONDS = 420  # for the device; deriving and predicting come after


class _Worker:
    """One process, which is replaced after any failure: the device may be left in a bad state."""

    def __init__(self, vendor: str) -> None:
        self._vendor, self._deadline = vendor, time.monotonic() + ALL_SECONDS
        self._pool: Any = None

    def call(self, step: Callable[..., T], *arguments: object) -> T:
        if (seconds := min(STEP_SECONDS[step], self._deadline - time.monotonic())) <= 0:
            raise DeviceError("not tried, as the survey had used up its time")
        self._pool = self._pool or ProcessPoolExecutor(1)
        try:
            try:
                result: T = self._pool.submit(step, self._vendor, *arguments).result(seconds)
            except TimeoutError:
                raise DeviceError(f"no answer within {seconds:.0f} s") from None
            except BrokenExecutor:
                raise DeviceError("its process was killed, as by a fault on the GPU") from None
        except BaseException:
            self.stop()
            raise
        return result

    def stop(self) -> None:
        if self._pool:
            self._pool.shutdown(kill_workers=True)
        self._pool = None


def take_survey(vendor: str, path: Path, progress: Callable[[str], None]) -> None:
    """Write `path` as the steps end, so that it holds all that was done however the survey ends."""
    worker = _Worker(vendor)
    try:
        identity = worker.call(steps.identify)
        match = match_device(identity)
        compiler = compile_kernel("", identity.target).compiler
        progress(match.note)
        today = str(datetime.date.today())
        survey = SurveyFile(cusim=__version__, date=today, compiler=compiler, device=identity, versions=_versions())

        def attempt(name: str, step: Callable[..., T], *arguments: object) -> list[T]:
            try:
                return [worker.call(step, *arguments)]
            except Exception as error:
                text = str(error) if isinstance(error, CusimError) else repr(error)
                survey.failures.append(FailedStep(name, text))
                progress(f"{name} failed: {text}")
                return []

        try:
            probes = probes_for(match.machine())
            progress(f"building and running {len(probes)} microbenchmarks")
            for built in attempt("building the probes", steps.build, probes):
                for probe in probes:
                    survey.readings += attempt(f"probe {probe.name}", steps.read, built, probe)
            for size in SIZES:
                write_survey(survey, path)
                progress(f"running {len(SCHEDULES)} schedules at {size}")
                for name in SCHEDULES:
                    survey.runs += attempt(f"{name} at {size}", steps.run, name, size)
        finally:
            write_survey(survey, path)
    finally:
        worker.stop()


def _versions() -> dict[str, str]:
    """Nothing that names the computer or its owner."""
    system = {"system": platform.platform(), "python": platform.python_version()}
    return system | {name: metadata.version(name) for name in ("numpy", "simpy")}
