# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Tasks with long, narrow kernels, which run beside the operation that is timed."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

# How such a task ends: at once, in CuPy's get(), or in a wait and then get()
NEIGHBORS = ("none", "kernels", "get", "wait-get")

KERNEL_NS = 100_000_000

_SPIN = """
extern "C" __global__ void spin(unsigned long long duration)
{
    unsigned long long start, now;

    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do {
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    } while (now - start < duration);
}
"""


def long_task(kind: str) -> None:
    """Keep one block of the GPU busy."""
    import cupy

    result = cupy.zeros(1)
    cupy.RawKernel(_SPIN, "spin")((1,), (1,), (cupy.uint64(KERNEL_NS),))
    if kind != "get":
        cupy.cuda.get_current_stream().synchronize()
    if kind != "kernels":
        result.get()


@contextlib.contextmanager
def running(client: Any, kind: str) -> Iterator[None]:
    """Keep one such task on each worker."""
    is_over = threading.Event()

    def feed(worker: str) -> None:
        while not is_over.is_set():
            client.submit(
                long_task, kind, workers=[worker], pure=False, priority=1
            ).result()

    workers = [] if kind == "none" else list(client.nthreads())
    feeders = [threading.Thread(target=feed, args=(worker,)) for worker in workers]
    for feeder in feeders:
        feeder.start()
    try:
        yield
    finally:
        is_over.set()
        for feeder in feeders:
            feeder.join()
