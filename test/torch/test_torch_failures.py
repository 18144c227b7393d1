# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Bad arguments, and ranks that are late, absent or dead."""

import os
import signal
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from ranks import DEVICES, Ranks
from torch._C._distributed_c10d import WorkResult
from torch.distributed import ReduceOp

SHORT = timedelta(seconds=0.3)


def impatient_group():
    group = dist.new_group()
    group.set_timeout(SHORT)
    return group


def test_bad_arguments_leave_the_group_usable(job, device):
    tensor = torch.ones(job.size, device=device)
    one_more = torch.ones(job.size + 1, device=device)
    (freed := tensor.clone()).untyped_storage().resize_(0)
    cases = {
        "any source": lambda: dist.recv(tensor),
        "the tag -1": lambda: dist.isend(tensor, job.rank ^ 1, tag=-1),
        "no rank 9": lambda: dist.broadcast(tensor, group_src=9),
        "float32 by BAND": lambda: dist.all_reduce(tensor, ReduceOp.BAND),
        "bool by AVG": lambda: dist.all_reduce(tensor.bool(), ReduceOp.AVG),
        "complex64 by MAX": lambda: dist.reduce(tensor.cfloat(), 0, ReduceOp.MAX),
        "must be dense": lambda: dist.all_reduce(tensor.to_sparse()),
        "not meta": lambda: dist.all_reduce(tensor.to("meta")),
        "1 tensors for": lambda: dist.all_gather([tensor], tensor),
        "but needs": lambda: dist.all_gather_into_tensor(one_more, tensor),
        "freed or shrunk": lambda: dist.all_reduce(freed),
        "dtypes": lambda: dist.reduce_scatter_tensor(tensor[:1].long(), tensor),
        "cannot split": lambda: dist.all_to_all_single(one_more, one_more),
    }
    if job.rank == 0:
        for cause, case in cases.items():
            with pytest.raises(ValueError, match=cause):
                case()
    dist.all_reduce(tensor)
    assert tensor.tolist() == [job.size] * job.size


def test_an_interrupted_call_raises_everywhere(job, device):
    def interrupt(*_):
        raise KeyboardInterrupt

    group, tensor = dist.new_group(), torch.ones(4, device=device)
    if job.rank == 0:
        previous = signal.signal(signal.SIGALRM, interrupt)
        signal.setitimer(signal.ITIMER_REAL, 0.5)
        with pytest.raises(KeyboardInterrupt):
            dist.all_reduce(tensor, group=group)
        signal.signal(signal.SIGALRM, previous)
    dist.barrier()
    with pytest.raises(dist.DistBackendError, match=r"rank 0 .*KeyboardInterrupt"):
        dist.all_reduce(tensor, group=group)
    dist.barrier()
    dist.destroy_process_group(group)


def test_a_timeout_names_each_absent_rank_and_its_last_call(job, device):
    group, tensor = impatient_group(), torch.ones(2, 3, device=device)
    name, store = dist.group.WORLD.group_name, dist.group.WORLD.get_group_store()
    if job.rank == 1:
        work = dist.irecv(tensor, 0, tag=7)
    elif job.rank > 1:
        work = dist.broadcast(tensor, 0, async_op=True)
    store.add(key := f"absent-{group.group_name}", 1)

    if job.rank == 0:
        while store.add(key, 0) < job.size:
            pass
        with pytest.raises(dist.DistBackendError) as caught:
            dist.all_reduce(tensor, group=group)
        texts = [
            " and ".join(f"rank {rank}" for rank in range(1, job.size)) + " did not",
            "rank 0 waited in all_reduce(SUM, float32[2, 3]), number 1",
            f"rank 1 was recv with rank 0 and the tag 7 in group {name}",
            *(
                f"rank {rank} was broadcast(root rank 0, float32[2, 3])"
                for rank in range(2, job.size)
            ),
        ]
        assert all(text in str(caught.value) for text in texts), caught.value
        work = dist.isend(tensor, 1, tag=7)
    work.wait()
    if job.rank < 2:
        dist.broadcast(tensor, 0)
    dist.destroy_process_group(group)


def test_a_receive_fails_when_its_sender_destroys_the_group(job, device):
    group, tensor = dist.new_group(), torch.ones(4, device=device)
    work = dist.irecv(tensor, 1, group) if job.rank == 0 else None
    dist.barrier()
    if work is not None:
        with pytest.raises(dist.DistBackendError, match="rank 1 closed the group"):
            work.wait()
    dist.destroy_process_group(group)


def test_a_late_rank_is_named(job, device):
    group, tensor = impatient_group(), torch.ones(4, device=device)
    punctual = dist.new_group([rank for rank in range(job.size) if rank != 1])
    if job.rank != 1:
        with pytest.raises(
            dist.DistBackendError, match="recv failed as rank 1 did not"
        ):
            dist.recv(tensor, 1, group)
        dist.barrier(punctual)
        first, second = [
            dist.all_reduce(tensor, group=group, async_op=True) for _ in "12"
        ]
        with pytest.raises(RuntimeError, match=r"rank 1 .*not answer .* 0.3 s"):
            first.get_future().wait()
        with pytest.raises(dist.DistBackendError, match="has failed"):
            second.wait()
        assert not first.is_success()
    dist.barrier()
    dist.destroy_process_group(group)


def test_a_future_tells_how_an_operation_failed(job):
    group, tensor = impatient_group(), torch.ones(1)
    if job.rank == 0:
        late = dist.irecv(tensor, 1, group).get_future_result()
        assert WorkResult(late.wait()) == WorkResult.TIMEOUT
        group.set_timeout(timedelta(seconds=30))
        aborted = dist.all_reduce(tensor, group=group, async_op=True)
        group.abort()
        assert WorkResult(aborted.get_future_result().wait()) == WorkResult.COMM_ERROR
    dist.barrier()
    dist.destroy_process_group(group)


def test_ddp_raises_the_error(job, device):
    group = dist.new_group()
    model = torch.nn.parallel.DistributedDataParallel(
        torch.nn.Linear(2, 2, device=device), process_group=group
    )
    group.set_timeout(SHORT)
    if job.rank == 0:
        with pytest.raises(RuntimeError, match="all_reduce failed as rank 1"):
            model(torch.ones(2, device=device)).sum().backward()
    dist.barrier()
    dist.destroy_process_group(group)


def test_abort_ends_a_wait(job, device):
    group = dist.new_group()
    if job.rank == 0:
        work = dist.all_reduce(torch.ones(4, device=device), group=group, async_op=True)
        with pytest.raises(dist.DistBackendError, match="still under way"):
            work.wait(SHORT)
        group.abort()
        with pytest.raises(dist.DistBackendError, match="was aborted"):
            work.wait()
    dist.barrier()
    dist.destroy_process_group(group)


def test_an_abort_in_mid_transfer_spares_other_groups(job):
    group, tensor = dist.new_group(), torch.full([2**26], job.rank, dtype=torch.int8)
    if job.rank < 2:
        work = (
            dist.irecv(tensor, 1, group)
            if job.rank == 0
            else dist.isend(tensor, 0, group)
        )
        waiter = work.get_future()
    if job.rank == 0:
        while not tensor[0] and not waiter.done():
            pass
        group.abort()
    dist.all_reduce(ones := torch.ones(1))
    assert ones.item() == job.size
    dist.destroy_process_group(group)


def lose_rank_2(job):
    tensor = torch.ones(4, device=DEVICES[-1])
    survivors, later = dist.new_group([0, 1]), dist.new_group()
    dist.all_reduce(tensor)
    if job.rank == 2:
        dist.recv(tensor.clone(), 0)
        os.kill(os.getpid(), signal.SIGKILL)
    if job.rank == 0:
        dist.isend(tensor, 2)

    for group in dist.group.WORLD, later:
        group.set_timeout(timedelta(seconds=5))
        with pytest.raises(dist.DistBackendError, match=r"all_reduce failed .*rank 2"):
            dist.all_reduce(tensor, group=group)
    dist.all_reduce(tensor, group=survivors)
    assert tensor.tolist() == [6] * 4


def test_a_dead_rank_is_named(tmp_path):
    ranks = Ranks(3, tmp_path)
    ranks.run(lose_rank_2, dies=2)
    ranks.close()


def join_without_rank_1(job):
    if job.rank == 0:
        with pytest.raises(dist.DistBackendError, match="rank 1 did not join"):
            job.join(timeout=1)
        # PyTorch names a group's keys by this count, which a restart resets.
        dist.distributed_c10d._world.group_count = 0


def join_and_add(job):
    job.join()
    dist.all_reduce(tensor := torch.ones(1))
    assert tensor.item() == job.size


def test_an_absent_rank_is_named_and_may_come_later(tmp_path):
    ranks = Ranks(2, tmp_path, joined=False)
    ranks.run(join_without_rank_1)
    ranks.run(join_and_add)
    ranks.close()
