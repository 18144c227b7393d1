# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""What the client programs share. None of them knows of cuda_rc."""

from __future__ import annotations

import multiprocessing
import sys
from collections.abc import Callable
from multiprocessing.connection import Connection, wait
from typing import Any

import cupy
import numpy


def pattern(size: int, seed: int) -> Any:
    """Return a GPU array of seeded random bytes."""
    data = numpy.random.default_rng(seed).integers(256, size=size, dtype="u1")
    array = cupy.asarray(data)
    cupy.cuda.runtime.deviceSynchronize()
    return array


def check(array: Any, expected: Any) -> None:
    """End the program unless two GPU arrays are equal."""
    if not numpy.array_equal(cupy.asnumpy(array), cupy.asnumpy(expected)):
        sys.exit("wrong data")


def run_pair(side: Callable[[bool, Connection], None]) -> None:
    """Run both sides in fresh processes, with a pipe between them."""
    spawn = multiprocessing.get_context("spawn")
    processes = [
        spawn.Process(target=side, args=(index == 0, end), daemon=True)
        for index, end in enumerate(spawn.Pipe())
    ]
    for process in processes:
        process.start()

    while processes:
        wait([process.sentinel for process in processes])
        if any(process.exitcode for process in processes):
            sys.exit(f"a side failed: {[process.exitcode for process in processes]}")
        processes = [process for process in processes if process.exitcode is None]
