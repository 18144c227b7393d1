# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Real libraries on a real GPU. Every array is written behind a slow kernel."""

import asyncio
import importlib
import time

import dask.config
import numpy
import pytest
from distributed import Client, LocalCluster, wait, worker_client

from ucx_cuda_rc import counters, dask_options, wait_event, wait_stream
from ucx_cuda_rc.plugin import results_are_complete

cupy = pytest.importorskip("cupy", reason="needs CuPy and a GPU")

SPIN = r"""
extern "C" __global__ void spin(long long nanoseconds, long long *times) {
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(times[0]));
    do {
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(times[1]));
    } while (times[1] - times[0] < nanoseconds);
}"""


def spin(seconds):
    times = cupy.empty(2, "i8")
    cupy.RawKernel(SPIN, "spin")((1,), (1,), (numpy.int64(seconds * 1e9), times))
    return times


def slow_matrix(side, start):
    matrix = cupy.zeros((side, side))
    steps = cupy.arange(side * side, dtype="f8").reshape(side, side)
    spin(0.03)
    return cupy.add(steps, start, out=matrix)


async def slow_matrix_on_the_loop(side, start):
    with cupy.cuda.Stream.ptds:
        return slow_matrix(side, start)


def slow_view(side, start):
    return slow_matrix(side, start)[::2].T


def expected(side, start):
    return numpy.arange(side * side).reshape(side, side) + start


def read_late(array):
    """The array is free again by the time that a careless reader gets to it."""
    copy = cupy.empty_like(array)
    spin(0.03)
    copy[...] = array
    return copy


def digest(array):
    return cupy.asnumpy(array)[::61, ::59]


def scatter_from_a_task(side, start, worker):
    with worker_client(separate_thread=False) as client:
        future = client.scatter(slow_view(side, start), workers=[worker], direct=True)
        return client.submit(digest, future, workers=[worker]).result()


class Maker:
    def make(self, side, start):
        return slow_view(side, start)


def use_rmm(resource):
    import rmm
    from rmm.allocators.cupy import rmm_cupy_allocator

    rmm.mr.set_current_device_resource(
        rmm.mr.PoolMemoryResource(rmm.mr.CudaMemoryResource(), 2**30)
        if resource == "pool"
        else rmm.mr.CudaAsyncMemoryResource(enable_ipc=True)
    )
    cupy.cuda.set_allocator(rmm_cupy_allocator)


SETUPS = {
    "pool-blocking": ("pool", "blocking", dask_options()),
    "async-thread-multibuffer-spilling": ("async", "thread", dask_options()),
    "pool-noplugin": ("pool", "blocking", {"protocol": "ucxrc"}),
}


@pytest.fixture(scope="module", params=SETUPS)
def workers(request):
    resource, progress_mode, options = SETUPS[request.param]
    options = options | {
        "threads_per_worker": 4,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    if "spilling" in request.param:
        store = pytest.importorskip("dask_cuda.device_host_file").DeviceHostFile
        options["data"] = (store, {"device_memory_limit": 40 * 10**6})

    with (
        pytest.MonkeyPatch.context() as patch,
        dask.config.set({"distributed-ucxx.multi-buffer": "multi" in request.param}),
    ):
        patch.setenv("UCXPY_PROGRESS_MODE", progress_mode)
        with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
            client.run(use_rmm, resource)
            client.setup = request.param
            yield client, *client.nthreads()


@pytest.mark.parametrize("make", [slow_matrix, slow_view, slow_matrix_on_the_loop])
def test_no_reader_sees_stale_data(workers, make):
    client, source, target = workers
    cases = [(side, start) for side in (64, 2048) for start in range(1, 5)]
    sent = [client.submit(make, *case, workers=[source], pure=False) for case in cases]
    copies = client.map(read_late, sent, workers=[target])
    far = client.map(digest, copies, workers=[source])
    near = client.map(digest, sent, workers=[source])
    if "spilling" in client.setup:
        wait(far)
        assert client.run(lambda dask_worker: len(dask_worker.data.host_buffer))[source]
    del sent, copies

    for case, *digests in zip(
        cases, client.gather(far), client.gather(near), strict=True
    ):
        matrix = expected(*case)[::2].T if make is slow_view else expected(*case)
        assert all(numpy.array_equal(part, matrix[::61, ::59]) for part in digests)
    assert sum(values["bytes"] for values in client.run(counters).values()) > 0


def test_actors_and_scatters_send_fresh_data(workers):
    client, source, target = workers
    view = expected(512, 3)[::2].T
    actor = client.submit(Maker, actor=True, workers=[source]).result()
    assert numpy.array_equal(cupy.asnumpy(actor.make(512, 3).result()), view)
    scattered = client.submit(scatter_from_a_task, 512, 3, target, workers=[source])
    assert numpy.array_equal(scattered.result(), view[::61, ::59])


def test_two_tasks_and_a_transfer_overlap(workers):
    client, source, target = workers
    if client.setup != "pool-blocking":
        pytest.skip("one set-up with the plugin is enough")

    matrices = client.map(slow_matrix, [2048] * 2, [5, 6], workers=[source])
    wait([client.submit(len, matrices[0], workers=[target]), matrices[1]])
    kernels = [client.submit(spin, 2, workers=[source], pure=False) for _ in range(2)]
    time.sleep(0.3)
    part = client.submit(digest, matrices[1], workers=[target]).result()
    assert not any(kernel.done() for kernel in kernels)
    assert numpy.array_equal(part, expected(2048, 6)[::61, ::59])

    times = numpy.array(
        client.gather(client.map(cupy.asnumpy, kernels, workers=[source]))
    )
    assert times[:, 0].max() < times[:, 1].min()


def test_dask_cudas_cluster_takes_the_options():
    make_cluster = pytest.importorskip("dask_cuda").LocalCUDACluster
    options = dask_options() | {"host": "127.0.0.1", "dashboard_address": None}
    with (
        make_cluster(n_workers=1, rmm_pool_size="1GB", **options) as cluster,
        Client(cluster) as client,
    ):
        assert all(client.run(results_are_complete).values())
        view = client.submit(slow_view, 512, 3).result()
        assert numpy.array_equal(cupy.asnumpy(view), expected(512, 3)[::2].T)


def library_stream(name):
    """Return a stream, its handle, and a function that records an event on it."""
    module = pytest.importorskip(name)
    if name == "cupy":
        stream = module.cuda.Stream(non_blocking=True)
        return stream, stream.ptr, stream.record
    if name == "torch":
        stream = module.cuda.Stream()
        return stream, stream.cuda_stream, stream.record_event
    if name == "cuda.core":
        module.Device().set_current()
        stream = module.Device().create_stream()
        return stream, int(stream.handle), stream.record

    cuda = importlib.import_module("numba.cuda")
    stream, event = cuda.stream(), cuda.event()
    handle = int(getattr(stream.handle, "value", stream.handle))
    return stream, handle, lambda: event.record(stream) or event


@pytest.mark.parametrize("name", ["cupy", "torch", "numba", "cuda.core"])
def test_each_librarys_streams_and_events_are_awaited(cuda, name):
    async def scenario():
        stream, handle, record = library_stream(name)
        gate = cuda.Gate("gate")
        cuda.park("gate", handle)
        waits = [wait_stream(stream), wait_event(record())]
        assert all([await cuda.is_pending(waiting) for waiting in waits])
        gate.open()
        await asyncio.gather(*waits)

    cuda.run(scenario())
