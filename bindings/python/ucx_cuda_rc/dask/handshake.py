# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Keep a UCXX handshake that is given up from writing to freed memory.

UCXX drops the handshake's buffer while its receive is still posted, and Dask cancels
connections whenever a worker closes.
"""

from __future__ import annotations

import asyncio
from importlib import import_module
from typing import Any


async def exchange_peer_info(endpoint: Any, **options: Any) -> Any:
    """Call UCXX's, and end the receive while the traceback still holds its buffer."""
    stock = import_module("ucxx._lib_async.exchange_peer_info")
    try:
        return await stock.exchange_peer_info(endpoint, **options)
    except (asyncio.CancelledError, TimeoutError):
        endpoint.close_blocking()
        raise


def install() -> None:
    """Have both ends of UCXX's connections use it."""
    for name in "application_context", "listener":
        module: Any = import_module(f"ucxx._lib_async.{name}")
        module.exchange_peer_info = exchange_peer_info
