# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Move GPU memory between processes over cuda_rc, and await CUDA streams."""

from __future__ import annotations

from typing import Any

from ucx_cuda_rc.driver import CudaError
from ucx_cuda_rc.loading.environment import enable
from ucx_cuda_rc.loading.transport import counters
from ucx_cuda_rc.request import Request
from ucx_cuda_rc.waiter import wait_event, wait_stream
from ucx_cuda_rc.worker import Listener, Peer, Worker

__all__ = [
    "CudaError",
    "Listener",
    "Peer",
    "Request",
    "Worker",
    "counters",
    "dask_options",
    "enable",
    "wait_event",
    "wait_stream",
]


def dask_options() -> dict[str, Any]:
    """Return the arguments of a Dask cluster that turn everything on."""
    return {"protocol": "ucxrc", "preload": ["ucx_cuda_rc.plugin"]}
