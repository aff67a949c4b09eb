import importlib.util
import os

import pytest


@pytest.fixture(scope="session")
def stand_in(clang, tmp_path_factory):
    """Calls a function of hip_stand_in in the process that has the stand-in for the HIP runtime."""
    from tests.gpu.hip_stand_in import started

    if importlib.util.find_spec("hip") is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("hip-python is not installed")
    with started(tmp_path_factory.mktemp("rocm"), clang) as process:
        yield lambda *arguments, **options: process.submit(*arguments, **options).result()
