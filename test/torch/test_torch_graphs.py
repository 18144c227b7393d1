# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""The backend beside, and inside, the capture of a CUDA graph."""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_void_p
from unittest import mock

import pytest
import torch
import torch.distributed as dist

from ucx_cuda_rc import driver


def new_stream():
    driver.start_context()
    driver.call("cuStreamCreate", byref(stream := c_void_p()), 1)
    return stream


@contextlib.contextmanager
def driver_capture():
    """Capture by the driver's calls, which the emulator has. It must stay valid."""
    stream, graph = new_stream(), c_void_p()
    driver.call("cuStreamBeginCapture_v2", stream, 0)
    yield
    driver.call("cuStreamEndCapture", stream, byref(graph))
    driver.call("cuGraphDestroy", graph)
    driver.call("cuStreamDestroy_v2", stream)


@contextlib.contextmanager
def torch_capture(gpu):
    """Capture two kernels around the block, and check that they replay."""
    graph, counter = torch.cuda.CUDAGraph(), torch.zeros(1, device=gpu)
    counter += 1
    with torch.cuda.graph(graph):
        counter += 1
        yield
        counter += 1
    graph.replay()
    assert counter.item() == 3


def strided(value, device):
    return torch.full((3, 2), value, device=device).t()


def test_waiting_for_an_event_leaves_a_capture_valid(job):
    """The Dask plugin's threads do so after each task."""
    event = driver.Event(new_stream().value)
    with ThreadPoolExecutor(1, initializer=driver.start_context) as thread:
        thread.submit(event.synchronize).result()
        with driver_capture():
            thread.submit(event.synchronize).result()


def test_operations_end_during_a_capture(job, gpu):
    """Rank 0 starts them before its capture, and the others join them during it."""
    store, ones = dist.group.WORLD.get_group_store(), torch.ones(4, device=gpu)
    sent, watched, awaited = strided(1, gpu), strided(0, gpu), strided(0, gpu)
    if job.rank == 0:
        works = [dist.all_reduce(ones, async_op=True), dist.barrier(async_op=True)]
        works += [dist.irecv(watched, 1), dist.irecv(awaited, 1)]
        future = works[2].get_future()
        with torch_capture(gpu):
            store.set("capturing", "")
            while not future.done():
                time.sleep(0.001)
            for work in works:
                work.wait()
        assert torch.equal(watched, sent) and torch.equal(awaited, sent)
    else:
        while not store.check(["capturing"]):
            time.sleep(0.001)
        dist.all_reduce(ones)
        dist.barrier()
        for _ in range(2 if job.rank == 1 else 0):
            dist.send(sent, 0)
    assert ones.tolist() == [job.size] * 4


def test_a_call_inside_a_capture_raises_and_does_no_harm(job, device):
    tensor, host = torch.ones(4, device=device), torch.ones(4)
    uneven = strided(0, device)
    calls = [
        lambda: dist.all_reduce(tensor),
        lambda: dist.all_reduce(tensor, async_op=True),
        lambda: dist.broadcast(host, 0),
        dist.barrier,
        lambda: dist.barrier(async_op=True),
        lambda: dist.isend(tensor, 1),
        lambda: dist.irecv(uneven, 1),
    ]
    pretense = mock.patch.multiple(
        torch.cuda,
        is_initialized=lambda: True,
        is_current_stream_capturing=lambda: True,
        current_device=lambda: 0,
    )
    if job.rank == 0:
        with torch_capture(device) if device == "cuda" else pretense:
            for call in calls:
                with pytest.raises(RuntimeError, match="a CUDA graph cannot capture"):
                    call()
    dist.all_reduce(tensor)
    assert tensor.tolist() == [job.size] * 4
