# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""What the client programs share. None of them knows of cuda_rc."""

from __future__ import annotations

import argparse
import ctypes
import functools
import multiprocessing
import random
import sys
from collections.abc import Callable
from ctypes import byref, c_size_t, c_void_p
from multiprocessing.connection import Connection, wait
from typing import Any

# A prime, so that no two blocks of a buffer hold the same bytes
_PERIOD = 1_000_003


def parser(description: str | None) -> argparse.ArgumentParser:
    """Return a parser with the option that every client has."""
    result = argparse.ArgumentParser(description=description)
    result.add_argument("--quick", action="store_true", help="move only a little")
    return result


@functools.cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def cuda(name: str, *arguments: object) -> None:
    """Call the CUDA driver, and end the program if that fails."""
    if result := getattr(_driver(), name)(*arguments):
        sys.exit(f"{name} failed with CUDA error {result}")


def use_gpu() -> None:
    """Make the first GPU's context this thread's."""
    context = c_void_p()
    cuda("cuInit", 0)
    cuda("cuDevicePrimaryCtxRetain", byref(context), 0)
    cuda("cuCtxSetCurrent", context)


def pattern(size: int, seed: int) -> bytes:
    """Return seeded random bytes."""
    period = random.Random(seed).randbytes(min(size, _PERIOD))
    return (period * (size // len(period) + 1))[:size]


class Buffer:
    """GPU memory, or a part of some. It needs only the driver, and is never freed."""

    def __init__(self, size: int, address: int | None = None) -> None:
        if address is None:
            pointer = c_void_p()
            cuda("cuMemAlloc_v2", byref(pointer), c_size_t(size))
            address = pointer.value or 0
        self.address, self.size = address, size

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        """Describe it as CuPy would an array of bytes."""
        data = (self.address, False)
        return {"shape": (self.size,), "typestr": "|u1", "data": data, "version": 3}

    def write(self, data: bytes) -> Buffer:
        """Fill it, wait for the GPU, and return it."""
        cuda("cuMemcpyHtoD_v2", c_void_p(self.address), data, c_size_t(self.size))
        cuda("cuCtxSynchronize")
        return self

    def read(self) -> bytes:
        """Return its bytes."""
        data = ctypes.create_string_buffer(self.size)
        cuda("cuMemcpyDtoH_v2", data, c_void_p(self.address), c_size_t(self.size))
        return data.raw


def check(data: bytes, expected: bytes) -> None:
    """End the program unless the two are equal."""
    if data != expected:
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
