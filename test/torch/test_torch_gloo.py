# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Groups in which gloo has one type of device, and the backend has the other."""

import contextlib
import dataclasses
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import test_torch_collectives as collectives
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from ranks import DEVICES

from ucx_cuda_rc.torch.work import Work

USUAL = "cpu:gloo,cuda:ucxrc"
both_orders = pytest.mark.parametrize("backend", [USUAL, "cuda:ucxrc,cpu:gloo"])


@contextlib.contextmanager
def default_group(job, backend, **options):
    """Replace the job's group. PyTorch's gloo would dial an old store's addresses."""
    dist.broadcast_object_list(names := [uuid.uuid4().hex])
    dist.destroy_process_group()
    fresh = dataclasses.replace(job, store=f"{job.store}-{names[0]}")
    fresh.join(backend=backend, **options)
    yield fresh
    dist.barrier()
    dist.destroy_process_group()
    job.join()


def is_ours(work):
    work.wait()
    return isinstance(work, Work)


@both_orders
def test_gloo_has_the_cpu_tensors(job, device, backend):
    with default_group(job, backend):
        halves = [dist.new_group(range(first, job.size, 2)) for first in (0, 1)]
        for group in dist.group.WORLD, halves[job.rank % 2]:
            tensor = torch.ones(2, device=device)
            work = dist.all_reduce(tensor, group=group, async_op=True)
            assert is_ours(work) == (device == "cuda")
            assert tensor.tolist() == [group.size()] * 2
            gloo = group._get_backend(torch.device("cpu"))
            assert isinstance(gloo, dist.ProcessGroupGloo)
            group.monitored_barrier(timedelta(seconds=30))


def test_every_kind_of_call_reaches_gloo(job):
    with default_group(job, USUAL):
        dist.group.WORLD._operations.abort()
        collectives.test_ring(job, "cpu", "contiguous")
        collectives.test_objects(job)

        part, whole = torch.ones(2), torch.zeros(2 * job.size)
        with dist._coalescing_manager():
            dist.all_gather_into_tensor(whole, part)
        with dist._coalescing_manager():
            dist.reduce_scatter_tensor(part, whole)
        dist.all_gather_into_tensor(whole, part)
        dist.all_to_all_single(torch.empty_like(whole), whole)
        dist.reduce_scatter_tensor(part, whole)
        dist.gather_object(part.tolist(), parts := None if job.rank else [0] * job.size)
        assert job.rank or parts == [[job.size**2] * 2] * job.size


@pytest.mark.parametrize("backend", ["cpu:ucxrc,cuda:gloo", "cuda:gloo,cpu:ucxrc"])
def test_the_backend_may_have_the_cpu_tensors(job, backend):
    group, tensor = dist.new_group(backend=backend), torch.ones(1)
    assert is_ours(dist.all_reduce(tensor, group=group, async_op=True))
    assert tensor.item() == job.size
    assert isinstance(group._get_backend(torch.device("cuda")), dist.ProcessGroupGloo)
    dist.destroy_process_group(group)


@both_orders
def test_each_device_has_its_own_order(job, backend):
    with default_group(job, backend), ThreadPoolExecutor(1) as thread:
        checkpoint, training = torch.tensor([100.0]), torch.ones(1, device=DEVICES[-1])
        # Without a GPU, take the way that a CUDA tensor would.
        ours = dist.group.WORLD if training.is_cuda else dist.group.WORLD._operations
        starts = [
            lambda: thread.submit(dist.all_reduce, checkpoint, async_op=True).result(),
            lambda: ours.allreduce([training]),
        ]
        for work in [start() for start in starts[:: 1 if job.rank % 2 else -1]]:
            work.wait()
        assert (checkpoint.item(), training.item()) == (100 * job.size, job.size)


def test_a_barrier_goes_to_the_bound_device(job, gpu):
    with default_group(job, USUAL, device_id=torch.device(gpu, 0)):
        for group in dist.group.WORLD, dist.new_group():
            assert is_ours(dist.barrier(group, async_op=True))
    with default_group(job, USUAL):
        assert is_ours(dist.barrier(async_op=True, device_ids=[0]))
        assert not is_ours(dist.barrier(async_op=True))


def test_our_gloo_takes_no_address_of_an_earlier_attempt(job):
    # In this order, PyTorch starts no gloo of its own.
    backend = "cuda:ucxrc,cpu:gloo"
    with default_group(job, backend) as fresh:
        store = dist.FileStore(fresh.store)
        dist.barrier()
        keys = [key for key in store.list_keys() if "gloo" in key]
        # Without addresses, a failure dials nothing.
        for key in keys:
            store.set(key, "old")
        dist.barrier()
        dist.destroy_process_group()
        fresh.join(backend=backend)
        assert set(store.multi_get(keys)) == {b"old"}


def test_async_save_runs_beside_training(job, device):
    with default_group(job, USUAL) as fresh:
        folder = f"{fresh.store}-files"
        name, weights = f"rank {job.rank}", torch.full((9,), job.rank, device=device)
        saved = dcp.async_save({name: weights}, checkpoint_id=folder)
        ours = dist.group.WORLD if weights.is_cuda else dist.group.WORLD._operations
        for _ in range(20):
            ours.allreduce([ones := torch.ones(1, device=device)]).wait()
            assert ones.item() == job.size
        saved.result()
        dcp.load(state := {name: weights + 1}, checkpoint_id=folder)
        assert torch.equal(state[name], weights)


def test_another_backend_is_refused(job):
    with pytest.raises(ValueError, match="only gloo can share its group, not nccl"):
        dist.new_group(backend="cpu:ucxrc,cuda:nccl")
