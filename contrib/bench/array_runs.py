# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Time the operations on one cluster. UCX starts once, so use a fresh process."""

from __future__ import annotations

import contextlib
import itertools
import math
import os
import sys
import time
from argparse import Namespace
from typing import Any

import array_neighbors
import dask.array
import numpy
from array_operations import OPERATIONS, block, checksum, reference
from distributed import (
    Client,
    LocalCluster,
    Scheduler,
    Worker,
    performance_report,
    wait,
)
from distributed.threadpoolexecutor import ThreadPoolExecutor

from ucx_cuda_rc import counters, driver
from ucx_cuda_rc.plugin import StreamPlugin

PROTOCOLS = {"tcp": "tcp", "ucxx": "ucx", "ucxrc": "ucxrc"}
STOCK_SETTINGS = {
    "UCX_TLS": "tcp,sm,cuda_copy,cuda_ipc",
    "UCX_CUDA_IPC_ENABLE_GET_ZCOPY": "on",
}


def prepare_worker(pool_size: int) -> str:
    """Put CuPy on an RMM pool, and return the GPU's name."""
    import cupy
    import rmm
    from rmm.allocators.cupy import rmm_cupy_allocator

    rmm.reinitialize(pool_allocator=True, initial_pool_size=pool_size)
    cupy.cuda.set_allocator(rmm_cupy_allocator)
    return str(cupy.cuda.runtime.getDeviceProperties(0)["name"].decode())


def wait_for_gpu() -> None:
    """Without the plugin, a task is done before its kernels are."""
    driver.start_context()
    driver.call("cuCtxSynchronize")


def set_threads(client: Any, count: int) -> None:
    """Change the workers in place, as a new one loads CuPy's libraries for seconds."""

    def on_worker(dask_worker: Worker) -> None:
        dask_worker.executors["default"].shutdown(wait=False)
        dask_worker.executors["default"] = ThreadPoolExecutor(count)
        dask_worker.state.nthreads = count

    def on_scheduler(dask_scheduler: Scheduler) -> None:
        for worker in dask_scheduler.workers.values():
            dask_scheduler.total_nthreads += count - worker.nthreads
            worker.nthreads = count

    client.run(on_worker)
    client.run_on_scheduler(on_scheduler)


def make_matrix(size: int, chunk: int) -> Any:
    """Return the Dask array that every operation starts from."""
    import cupy

    def fill(block_info: Any = None) -> Any:
        return block(*block_info[None]["array-location"])

    chunks = dask.array.core.normalize_chunks(chunk, (size, size))
    return dask.array.map_blocks(fill, chunks=chunks, meta=cupy.empty((0, 0)))


def time_once(
    client: Any, matrix: Any, name: str, expected: float, beside: str
) -> float:
    """Return the seconds from an idle GPU to the result, and check that."""
    graph = OPERATIONS[name](matrix)
    client.run(wait_for_gpu)
    with array_neighbors.running(client, beside):
        start = time.perf_counter()
        result = graph.persist()
        wait(result)
        if beside == "none":
            client.run(wait_for_gpu)
        else:
            # The GPU never falls idle, so wait for a number instead.
            client.submit(float, client.compute(result.sum())).result()
        seconds = time.perf_counter() - start

    actual = client.submit(float, client.compute(checksum(result))).result()
    if not math.isclose(actual, expected, rel_tol=1e-9):
        raise ValueError(f"wrong result: the checksum is {actual}, not {expected}")

    # Or the next run would find the result in memory
    del result
    while len(client.who_has()) > matrix.npartitions:
        time.sleep(0.002)
    return seconds


def measure(client: Any, setup: str, args: Namespace) -> list[dict[str, Any]]:
    """Return a record for each thread count and operation."""
    protocol, streams = setup.split("/")
    gpus = client.run(prepare_worker, args.pool)
    expected = {
        name: client.submit(reference, name, args.size).result()
        for name in args.operations
    }
    matrix = make_matrix(args.size, args.chunk).persist()
    wait(matrix)

    records = []
    for threads in args.threads:
        set_threads(client, threads)
        if protocol == "ucxrc" or streams == "per-thread":
            client.register_plugin(StreamPlugin(per_thread=streams == "per-thread"))
        for name, beside in itertools.product(args.operations, args.beside):
            record = {"setup": setup, "threads": threads, "operation": name}
            record["beside"] = beside
            record |= {"size": args.size, "chunk": args.chunk, "pool": args.pool}
            record["gpu"] = ", ".join(sorted(set(gpus.values())))
            try:
                laps = [
                    time_once(client, matrix, name, expected[name], beside)
                    for _ in range(args.warmup + args.repeat)
                ][args.warmup :]
                record |= {"seconds": float(numpy.median(laps)), "laps": laps}
            except Exception as error:  # noqa: BLE001 - the other operations go on
                record["error"] = repr(error)
            if protocol == "ucxrc":
                totals = client.run(counters).values()
                record["cuda_rc_bytes"] = sum(total["bytes"] for total in totals)
            print(
                setup,
                threads,
                name,
                beside,
                record.get("seconds") or record["error"],
                file=sys.stderr,
            )
            records.append(record)
    return records


def run(setup: str, args: Namespace) -> list[dict[str, Any]]:
    """Start two workers, and measure."""
    protocol = setup.split("/", maxsplit=1)[0]
    if protocol == "ucxx":
        os.environ.update(STOCK_SETTINGS | dict(os.environ))

    options = {"protocol": PROTOCOLS[protocol], "host": "127.0.0.1", "memory_limit": 0}
    options["dashboard_address"] = "127.0.0.1:0" if args.report else None
    with contextlib.ExitStack() as stack:
        cluster = stack.enter_context(
            LocalCluster(n_workers=0, threads_per_worker=1, **options)
        )
        for index, gpu in enumerate(args.gpus):
            spec = cluster.new_spec
            env = {"env": {"CUDA_VISIBLE_DEVICES": gpu}}
            cluster.worker_spec[index] = spec | {"options": spec["options"] | env}
        cluster.scale(len(args.gpus))
        client = stack.enter_context(Client(cluster))
        client.wait_for_workers(len(args.gpus), timeout=60)
        if args.report:
            name = f"{args.report}-{setup.replace('/', '-')}.html"
            stack.enter_context(performance_report(name))
        return measure(client, setup, args)
