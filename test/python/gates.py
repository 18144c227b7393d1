# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""GPU work that ends when a test says so. It runs on the emulator too."""

import asyncio
import contextlib
import ctypes
from ctypes import byref, c_size_t, c_uint64, c_void_p

import dask.config
from distributed import Client, Scheduler, Worker

from ucx_cuda_rc import driver

GRACE = 0.2

_gates = {}


class Gate:
    """Tasks find it by its name, since they are pickled."""

    def __init__(self, name):
        host, self.device = c_void_p(), c_uint64()
        driver.call("cuMemHostAlloc", byref(host), c_size_t(4), 2)
        driver.call("cuMemHostGetDevicePointer_v2", byref(self.device), host, 0)
        self.word = ctypes.c_uint32.from_address(host.value)
        self.word.value = 0
        self.is_used = False
        _gates[name] = self

    def open(self):
        self.word.value = 1

    async def used(self):
        while not self.is_used:
            await asyncio.sleep(0.01)


def park(name, stream=driver.PER_THREAD_STREAM):
    driver.start_context()
    driver.call("cuStreamWaitValue32_v2", c_void_p(stream), _gates[name].device, 1, 0)
    _gates[name].is_used = True
    return name


def open_all():
    while _gates:
        _gates.popitem()[1].open()


def new_stream():
    stream = c_void_p()
    driver.call("cuStreamCreate", byref(stream), 1)
    return stream.value


async def is_pending(awaitable):
    _, pending = await asyncio.wait([awaitable], timeout=GRACE)
    return bool(pending)


def run(coroutine):
    async def guarded():
        try:
            await asyncio.wait_for(coroutine, 20)
        finally:
            open_all()

    asyncio.run(guarded())


@contextlib.asynccontextmanager
async def cluster(num_workers=1, protocol="tcp", **options):
    """Yield a client and its workers, all in this process."""
    place = {
        "host": "127.0.0.1",
        "protocol": protocol,
        "dashboard_address": "127.0.0.1:0",
    }
    async with contextlib.AsyncExitStack() as stack:
        enter = stack.enter_async_context
        stack.enter_context(dask.config.set({"distributed.diagnostics.nvml": False}))
        address = (await enter(Scheduler(**place))).address
        workers = [
            await enter(Worker(address, nthreads=2, **place, **options))
            for _ in range(num_workers)
        ]
        client = await enter(Client(address, asynchronous=True))
        stack.callback(open_all)
        yield client, *workers
