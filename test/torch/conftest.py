# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""A test whose first argument is `job` runs in every rank of a shared job."""

import inspect
import os

import pytest

os.environ["UCX_NET_DEVICES"] = "lo"
os.environ["GLOO_SOCKET_IFNAME"] = "lo"
os.environ["OMP_NUM_THREADS"] = "1"


@pytest.fixture(scope="session", params=[2, 4], ids="{}-ranks".format)
def job(request, tmp_path_factory):
    from ranks import Ranks

    ranks = Ranks(request.param, tmp_path_factory.mktemp("job"))
    yield ranks
    ranks.close()


@pytest.fixture
def gpu():
    """The device of a test that shows nothing on the CPU."""
    from ranks import DEVICES

    if "cuda" not in DEVICES:
        pytest.skip("needs a GPU")
    return "cuda"


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        from ranks import DEVICES

        metafunc.parametrize("device", DEVICES)


def pytest_pyfunc_call(pyfuncitem):
    names = list(inspect.signature(pyfuncitem.obj).parameters)
    if names[:1] != ["job"]:
        return None
    values = pyfuncitem.funcargs
    values["job"].run(pyfuncitem.obj, **{name: values[name] for name in names[1:]})
    return True
