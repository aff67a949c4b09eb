import pytest


@pytest.fixture(scope="session")
def kernels(triton):
    from tests.triton import kernels

    return kernels
