#!/usr/bin/env python3
# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Time UCXX's send and receive of GPU buffers between two processes."""

from __future__ import annotations

import asyncio
import statistics
import time
from multiprocessing.connection import Connection
from typing import Any

import ucxx
from client_common import Buffer, check, parser, pattern, run_pair, use_gpu

SIZES = (64 * 2**10, 2**20, 64 * 2**20)
ROUNDS = 200


async def ping_pong(endpoint: Any, is_first: bool) -> None:
    """Send an array there and back, and check what arrives."""
    is_quick = parser(__doc__).parse_args().quick
    for size in SIZES[:2] if is_quick else SIZES:
        array, received = (Buffer(size).write(pattern(size, seed)) for seed in (1, 2))
        laps = []
        for _ in range(2 if is_quick else ROUNDS):
            start = time.perf_counter()
            if is_first:
                await endpoint.send(array)
                await endpoint.recv(received)
            else:
                await endpoint.recv(received)
                await endpoint.send(received)
            laps.append(time.perf_counter() - start)

        check(received.read(), pattern(size, 1))
        if is_first:
            print(f"{size:>9} B: {statistics.median(laps) / 2 * 1e6:.1f} us per hop")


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
    use_gpu()
    asyncio.run(meet(is_first, pipe))
    ucxx.stop_notifier_thread()


if __name__ == "__main__":
    parser(__doc__).parse_args()
    run_pair(side)
