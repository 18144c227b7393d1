# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""The protocol, with GPU frames that need neither CuPy nor RMM."""

import asyncio
import ctypes
import os
import random
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_size_t, c_uint64, c_void_p

import dask.config
import gates
import numpy
import pytest
from distributed import Client, LocalCluster, wait
from distributed.protocol.cuda import cuda_deserialize, cuda_serialize

from ucx_cuda_rc import counters, dask_options, driver
from ucx_cuda_rc.dask import comm, frames

SIZE = 2**20


class Frame:
    def __init__(self, nbytes):
        driver.start_context()
        self.nbytes, self.address = nbytes, c_uint64()
        driver.call("cuMemAlloc_v2", byref(self.address), c_size_t(nbytes or 1))
        self.__cuda_array_interface__ = {
            "data": (self.address.value, False),
            "shape": (nbytes,),
            "typestr": "|u1",
            "version": 3,
        }

    def fill(self, value, stream=driver.PER_THREAD_STREAM):
        size = c_size_t(self.nbytes)
        driver.call("cuMemsetD8Async", self.address, value, size, c_void_p(stream))

    def values(self):
        driver.start_context()
        data, stream = ctypes.create_string_buffer(self.nbytes), gates.new_stream()
        size = c_size_t(self.nbytes)
        driver.call("cuMemcpyDtoHAsync_v2", data, self.address, size, c_void_p(stream))
        driver.Event(stream).synchronize()
        return set(data.raw)


class View:
    """Serializing it queues a copy behind a gate, as for a transposed slice."""

    def __init__(self, apparent_size):
        self.apparent_size, self.frame = apparent_size, Frame(SIZE)

    def __sizeof__(self):
        return self.apparent_size


@cuda_serialize.register(View)
def serialize_view(view):
    gates.park("copy")
    view.frame.fill(7)
    return {}, [view.frame]


@cuda_deserialize.register(View)
def deserialize_view(header, parts):
    return parts[0]


@pytest.fixture
def device_syncs(cuda, monkeypatch):
    """Count the device synchronizes, which here wait for the loop's stream."""
    syncs, stream = [], cuda.new_stream()

    def synchronize():
        syncs.append(None)
        cuda.open_all()
        driver.call("cuCtxSynchronize")

    monkeypatch.setattr(comm.stock, "synchronize_stream", synchronize)
    monkeypatch.setattr(comm, "_device_array", Frame)
    monkeypatch.setattr(comm, "_receive_stream", lambda: stream)
    return syncs


async def send_view(client, source, target, size):
    view = client.submit(View, size, workers=[source.address])
    await wait(view)
    return client.submit(Frame.values, view, workers=[target.address])


@pytest.mark.parametrize("size", [1, 2**30], ids=["on the loop", "offloaded"])
def test_a_send_waits_for_the_copy_of_its_serializer(cuda, device_syncs, size):
    async def scenario():
        async with cuda.cluster(2, **dask_options()) as (client, source, target):
            copy = cuda.Gate("copy")
            cuda.Gate("unrelated")
            cuda.park("unrelated", cuda.new_stream())
            values = await send_view(client, source, target, size)
            await copy.used()
            await asyncio.sleep(cuda.GRACE)
            assert not values.done()
            copy.open()
            assert await values == {7}
            assert not device_syncs

    cuda.run(scenario())


def test_a_receive_waits_for_its_allocation(cuda, device_syncs, monkeypatch):
    def allocate_late(size):
        frame = Frame(size)
        cuda.park("allocation", comm._receive_stream())
        frame.fill(9, comm._receive_stream())
        return frame

    async def scenario():
        async with cuda.cluster(2, **dask_options()) as (client, source, target):
            allocation = cuda.Gate("allocation")
            cuda.Gate("copy").open()
            values = await send_view(client, source, target, 1)
            await allocation.used()
            await asyncio.sleep(cuda.GRACE)
            assert not values.done()
            allocation.open()
            assert await values == {7}

    monkeypatch.setattr(comm, "_device_array", allocate_late)
    cuda.run(scenario())


def test_an_allocation_leaves_a_tasks_capture_valid(cuda, device_syncs):
    stream, graph = c_void_p(cuda.new_stream()), c_void_p()
    with ThreadPoolExecutor(1, initializer=driver.start_context) as task:
        task.submit(driver.call, "cuStreamBeginCapture_v2", stream, 0).result()
        try:
            comm._allocate(True, SIZE)
        finally:
            task.submit(
                driver.call, "cuStreamEndCapture", stream, byref(graph)
            ).result()
    assert graph.value


def test_without_the_plugin_both_sides_synchronize(cuda, device_syncs, monkeypatch):
    async def scenario():
        async with cuda.cluster(2, "ucxrc") as (client, source, target):
            monkeypatch.setattr(comm.stock, "device_array", Frame)
            cuda.Gate("copy")
            assert await (await send_view(client, source, target, 1)) == {7}
            assert len(device_syncs) == 2

    cuda.run(scenario())


def test_beside_an_actor_a_receive_synchronizes(cuda, device_syncs, monkeypatch):
    async def scenario():
        async with cuda.cluster(2, **dask_options()) as (client, source, target):
            monkeypatch.setattr(comm.stock, "device_array", Frame)
            actor = await client.submit(list, actor=True, workers=[target.address])
            cuda.Gate("copy").open()
            assert await (await send_view(client, source, target, 1)) == {7}
            assert len(device_syncs) == 1
            del actor

    cuda.run(scenario())


def receive_into_frames():
    driver.start_context()
    stream = gates.new_stream()
    comm._device_array, comm._receive_stream = Frame, lambda: stream
    gates.Gate("copy").open()


def test_between_processes_a_frame_moves_over_cuda_rc(cuda):
    options = dask_options() | {"host": "127.0.0.1", "dashboard_address": None}
    with (
        dask.config.set({"distributed.diagnostics.nvml": False}),
        LocalCluster(n_workers=2, **options) as cluster,
        Client(cluster) as client,
    ):
        source, target = client.run(receive_into_frames)
        view = client.submit(View, 1, workers=[source])
        assert client.submit(Frame.values, view, workers=[target]).result(30) == {7}
        assert sum(each["bytes"] for each in client.run(counters).values()) == SIZE


@pytest.mark.parametrize(("flag", "transports"), [(None, None), (True, "all")])
def test_only_dasks_flags_are_overridden_and_not_ucx_conf(
    monkeypatch, flag, transports
):
    comm._prepare_ucx()
    monkeypatch.setattr(os, "environ", {})
    with dask.config.set({"distributed-ucxx.tcp": flag}):
        comm._prepare_ucx.__wrapped__()
    assert os.environ.get("UCX_TLS") == transports


def test_host_data_arrives_and_a_closed_worker_is_noticed(cuda):
    async def scenario():
        async with cuda.cluster(2, **dask_options()) as (client, source, target):
            arrays = [numpy.arange(size) for size in (0, 1, 5000, 10**6)]
            sent = await client.scatter({"arrays": arrays}, workers=[source.address])
            echo = client.submit(list, sent["arrays"], workers=[target.address])
            assert all(map(numpy.array_equal, await echo, arrays))

            await source.close()
            while source.address in await client.nthreads():
                await asyncio.sleep(0.01)

    cuda.run(scenario())


def test_any_frames_survive_packing(cuda):
    generator = random.Random(1)
    for _ in range(100):
        sizes = generator.choices([0, 1, 16384, 16385], k=generator.randrange(6))
        sent = [generator.choice([Frame, generator.randbytes])(size) for size in sizes]
        prefix, table, *separate = frames.pack(sent)
        assert frames.PREFIX.unpack(prefix) == (False, len(table))

        received, missing = frames.unpack(memoryview(table), Frame)
        for buffer, message in zip(missing, separate, strict=True):
            if not frames.is_on_device(message):
                buffer[:] = message
        assert [getattr(frame, "nbytes", None) for frame in received] == sizes
        for frame, original in zip(received, sent, strict=True):
            assert isinstance(original, Frame) == isinstance(frame, Frame)
            assert isinstance(frame, Frame) or bytes(frame) == original


def test_a_handshake_that_is_given_up_leaves_no_receive_posted(cuda, monkeypatch):
    """The listener never answers, so the connecting side's receive stays open."""
    comm._prepare_ucx()
    from ucxx._lib_async import exchange_peer_info, listener

    endpoints, stock = [], exchange_peer_info.exchange_peer_info

    async def connecting(endpoint, **options):
        endpoints.append(endpoint)
        return await stock(endpoint, **options)

    async def silent(**_):
        await asyncio.Event().wait()

    async def scenario():
        comm.stock.init_once()
        server = comm.stock.ucxx.create_listener(lambda _: None)
        with pytest.raises(TimeoutError):
            await comm.stock.ucxx.create_endpoint(
                "127.0.0.1", server.port, connect_timeout=0.5
            )
        assert not endpoints[0].handle
        server.close()

    monkeypatch.setattr(exchange_peer_info, "exchange_peer_info", connecting)
    monkeypatch.setattr(listener, "exchange_peer_info", silent)
    cuda.run(scenario())
