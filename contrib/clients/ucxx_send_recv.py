#!/usr/bin/env python3
# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Time UCXX's send and receive of CuPy arrays between two processes."""

from __future__ import annotations

import asyncio
import time
from multiprocessing.connection import Connection
from typing import Any

import cupy
import ucxx
from client_common import check, pattern, run_pair

SIZES = (64 * 2**10, 2**20, 64 * 2**20)
ROUNDS = 200


async def ping_pong(endpoint: Any, is_first: bool) -> None:
    """Send an array there and back, and check what arrives."""
    for size in SIZES:
        array, received = pattern(size, 1), pattern(size, 2)
        laps = []
        for _ in range(ROUNDS):
            start = time.perf_counter()
            if is_first:
                await endpoint.send(array)
                await endpoint.recv(received)
            else:
                await endpoint.recv(received)
                await endpoint.send(received)
            laps.append(time.perf_counter() - start)

        check(received, array)
        if is_first:
            print(f"{size:>9} B: {sorted(laps)[ROUNDS // 2] / 2 * 1e6:.1f} us per hop")


async def meet(is_first: bool, pipe: Connection) -> None:
    """Connect over loopback, and play."""
    if is_first:
        endpoint = await ucxx.create_endpoint("127.0.0.1", pipe.recv())
    else:
        endpoints: asyncio.Queue[Any] = asyncio.Queue()
        listener = ucxx.create_listener(endpoints.put)
        pipe.send(listener.port)
        endpoint = await endpoints.get()

    await ping_pong(endpoint, is_first)
    pipe.send(None)
    await asyncio.to_thread(pipe.recv)
    await endpoint.close()


def side(is_first: bool, pipe: Connection) -> None:
    """UCXPY_PROGRESS_MODE chooses how UCXX progresses."""
    cupy.cuda.runtime.deviceSynchronize()
    asyncio.run(meet(is_first, pipe))
    ucxx.stop_notifier_thread()


if __name__ == "__main__":
    run_pair(side)
