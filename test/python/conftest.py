# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

import importlib.util
import os
import textwrap
from pathlib import Path

import pytest

# UCXX would ask NVML for more than the emulator's has.
os.environ.setdefault("UCX_CUDA_COPY_MAX_REG_RATIO", "1.0")
os.environ["UCX_NET_DEVICES"] = "lo"

# With its InfiniBand modules, NIXL's wheel crashes at exit beside a system libibverbs.
os.environ["UCX_MODULES"] = "^ib,rdmacm"


@pytest.fixture
def cuda():
    """Give the test's thread a context, on a GPU or on the emulator."""
    import gates

    gates.driver.start_context()
    yield gates
    gates.open_all()
    gates.driver.call("cuCtxSynchronize")


@pytest.fixture
def libucx_path():
    """Give a C program the UCX of the libucx wheel."""
    directory = Path(importlib.util.find_spec("libucx").origin).parent / "lib"
    return {"LD_LIBRARY_PATH": f"{os.environ.get('LD_LIBRARY_PATH', '')}:{directory}"}


@pytest.fixture
def peers(cuda):
    """Give the two ends of a connection between two workers of this process."""
    from ucx_cuda_rc import Worker

    with Worker() as first, Worker() as second:
        yield first.connect(second.address), second.connect(first.address)
        cuda.open_all()


@pytest.fixture
def emulator(cuda):
    from pairs import gpu_name

    if "emulator" not in gpu_name():
        pytest.skip("needs the emulator")


@pytest.fixture
def worker(cuda):
    from ucx_cuda_rc import Worker

    with Worker() as worker:
        yield worker


@pytest.fixture
def start(worker):
    """Give a function that runs a script, and returns its process and its peer."""
    from scripts import PROLOGUE, connect, popen

    processes = []

    def start(script, before="driver.start_context()", **variables):
        process = popen(
            PROLOGUE.format(before=before) + textwrap.dedent(script), **variables
        )
        processes.append(process)
        return process, connect(worker, process)

    yield start
    for process in processes:
        process.kill()
        process.communicate()
