# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Ranks whose calls differ. The last rank is the odd one."""

import contextlib
import re
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
import torch
import torch.distributed as dist
from torch.distributed import ReduceOp

# Functions that make each rank's call, and what the error must say of the two calls
CASES = {}


def case(*texts):
    def add(function):
        CASES[function.__name__] = function, texts
        return function

    return add


@case("all_reduce(SUM, float16[4])", "all_reduce(SUM, bfloat16[4])")
def dtype(job, odd, new, **options):
    tensor = new(4, dtype=torch.bfloat16 if odd else torch.float16)
    return dist.all_reduce(tensor, **options)


@case("float32[3, 2]", "float32[2, 3]")
def shape(job, odd, new, **options):
    return dist.all_reduce(new(2, 3) if odd else new(3, 2), **options)


@case("float32[262144]", "float32[262145]")
def size_and_algorithm(job, odd, new, **options):
    return dist.all_reduce(new(2**18 + odd), **options)


@case("all_reduce(SUM", "all_reduce(MAX")
def reduction(job, odd, new, **options):
    return dist.all_reduce(new(2**19), ReduceOp.MAX if odd else ReduceOp.SUM, **options)


@case("all_reduce(SUM", "all_reduce(PREMUL_SUM")
def factor(job, odd, new, **options):
    op = dist._make_nccl_premul_sum(2.0) if odd else ReduceOp.SUM
    return dist.all_reduce(new(4), op, **options)


@case("reduce_scatter(SUM, float32[2])", "all_to_all(float32[2])")
def operation(job, odd, new, **options):
    if odd:
        return dist.all_to_all_single(new(2 * job.size), new(2 * job.size), **options)
    return dist.reduce_scatter_tensor(new(2), new(2 * job.size), **options)


@case("barrier()", "all_gather(float32[0])")
def no_data(job, odd, new, **options):
    if odd:
        return dist.all_gather_into_tensor(new(0), new(0), **options)
    return dist.barrier(**options)


@case("broadcast(root rank 0", "broadcast(root rank {last}")
def both_send(job, odd, new, **options):
    return dist.broadcast(new(4), job.size - 1 if odd else 0, **options)


@case("broadcast(root rank {last}", "broadcast(root rank 0")
def both_receive(job, odd, new, **options):
    return dist.broadcast(new(4), 0 if odd else job.size - 1, **options)


@case("broadcast(root rank 0, float32[4])", "broadcast(root rank 0, int32[4])")
def broadcast_leaf(job, odd, new, **options):
    return dist.broadcast(new(4, dtype=torch.int32 if odd else None), 0, **options)


@case("reduce(root rank 0, SUM", "reduce(root rank 0, MIN")
def reduce_leaf(job, odd, new, **options):
    return dist.reduce(new(4), 0, ReduceOp.MIN if odd else ReduceOp.SUM, **options)


@case("[3, 2] from rank {last} to rank 0", "[2, 3] from rank {last} to rank 0")
def gather_share(job, odd, new, **options):
    outputs = None if job.rank else [new(3, 2) for _ in range(job.size)]
    return dist.gather(new(2, 3) if odd else new(3, 2), outputs, 0, **options)


@case("float32[4] from rank 0 to rank {last}", "int32[4] from rank 0 to rank {last}")
def scatter_share(job, odd, new, **options):
    inputs = None if job.rank else [new(4)] * job.size
    output = new(4, dtype=torch.int32 if odd else None)
    return dist.scatter(output, inputs, 0, **options)


@case("all_gather(float32[3, 2])", "all_gather(float32[2, 3])")
def all_gather_input(job, odd, new, **options):
    outputs = [new(3, 2) for _ in range(job.size)]
    return dist.all_gather(outputs, new(2, 3) if odd else new(3, 2), **options)


@case("reduce_scatter(SUM, float32[3, 2])", "reduce_scatter(SUM, float32[2, 3])")
def reduce_scatter_input(job, odd, new, **options):
    whole = new(job.size, 2, 3) if odd else new(job.size, 3, 2)
    return dist.reduce_scatter_tensor(new(6), whole, **options)


@case("[2] from rank 0 to rank {last}", "[0] from rank 0 to rank {last}")
def splits(job, odd, new, **options):
    taken = [0 if odd else 2] + [2] * (job.size - 1)
    return dist.all_to_all_single(new(sum(taken)), new(2 * job.size), taken, **options)


@case("float32[7], as item 51 of 100", "float32[8], as item 51 of 100")
def one_of_many(job, odd, new, group, async_op):
    tensors = [new(7 + odd if index == 50 else 2) for index in range(100)]
    return group.allreduce_coalesced(tensors)


@contextlib.contextmanager
def failing_group(*texts):
    """Yield a group. The block must raise these texts, and not at the timeout."""
    group = dist.new_group()
    with pytest.raises(dist.DistBackendError) as caught:
        yield group
    assert all(text in str(caught.value) for text in texts), caught.value
    dist.barrier()
    dist.destroy_process_group(group)


@pytest.mark.parametrize("name", CASES)
def test_every_rank_raises_with_both_calls(job, device, name):
    def new(*shape, dtype=None):
        return torch.ones(shape, dtype=dtype, device=device)

    (function, texts), last = CASES[name], job.size - 1
    texts = [text.format(last=last) for text in (*texts, "rank {last} called")]
    with failing_group(*texts) as group:
        odd, queued = job.rank == last, job.rank % 2 == 1
        if work := function(job, odd, new, group=group, async_op=queued):
            work.wait()


@pytest.mark.parametrize("single", [False, True])
def test_shares_of_different_shapes_raise_on_every_rank(job, device, single):
    shape = (2, 3) if job.rank == job.size - 1 else (3, 2)
    output, input = torch.ones(2, job.size, *shape, device=device)
    with failing_group("all_to_all", "[2, 3]", "[3, 2]") as group:
        if single:
            dist.all_to_all_single(output, input, group=group)
        else:
            dist.all_to_all(list(output), list(input), group=group)


def test_a_share_may_be_reshaped_where_another_is_empty(job, device):
    last, ones = job.size - 1, torch.ones(2, 4, device=device)
    given, taken = [0] * last + [2], [8 * (job.rank == last)] * job.size
    output = torch.zeros(sum(taken), device=device)
    dist.all_to_all_single(output, ones, taken, given)
    assert output.sum() == sum(taken)

    dist.all_to_all(list(output.zero_().split(taken)), list(ones.split(given)))
    assert output.sum() == sum(taken)


def test_earlier_waits_do_not_hide_a_mismatch(job):
    with failing_group("all_reduce(SUM, float32[1])", "float32[2]") as group:
        # A rank that comes late reads no notice, so those of the others stay behind.
        for late in [0, 0, job.size - 1] * 2:
            if job.rank == late:
                time.sleep(0.03)
            dist.barrier(group)
        dist.all_reduce(torch.ones(2 if job.rank else 1), group=group)


def test_forms_that_mean_the_same_agree(job, device):
    def ones(*shape):
        return torch.ones(shape, device=device)

    size, odd = job.size, job.rank == job.size - 1
    dist.all_reduce(scalar := ones(1, 1) if odd else ones())
    assert scalar.item() == size

    for other in ones(size, 2, 3), ones(size * 6), [ones(6) for _ in range(size)]:
        output = other if odd else ones(size * 2, 3)
        is_list = isinstance(output, list)
        all_gather = dist.all_gather if is_list else dist.all_gather_into_tensor
        all_gather(output, ones(2, 3) * 5)
        assert torch.stack(list(output)).unique().item() == 5

    whole = ones(size, 2, 3) if odd else ones(size * 2, 3)
    dist.reduce_scatter_tensor(part := ones(6) if odd else ones(2, 3), whole)
    assert part.unique().item() == size

    splits = [[2] * size] * 2 if odd else []
    dist.all_to_all_single(flat := ones(size * 2), ones(size * 2) * 5, *splits)
    assert flat.unique().item() == 5
    dist.all_to_all_single(flat := ones(size * 6), ones(size, 2, 3) * 5)
    assert flat.unique().item() == 5

    # A rank with nothing to give need not know the others' rows.
    given, taken = [0 if odd else 2] * size, [2] * (size - 1) + [0]
    rows = ones(0) if odd else ones(2 * size, 3) * 5
    dist.all_to_all_single(output := ones(sum(taken), 3), rows, taken, given)
    assert output.unique().item() == 5

    outputs = None if job.rank else [ones(rank + 1) for rank in range(size)]
    dist.gather(ones(job.rank + 1) * 7, outputs)
    assert job.rank or torch.cat(outputs).unique().item() == 7


def test_a_send_and_its_receive_compare_dtypes_and_shapes(job, device):
    sent, partner = torch.ones(2, 3, dtype=torch.float16, device=device), job.rank ^ 1
    wrong = {
        "dtype float16 in the send, and bfloat16": sent.bfloat16(),
        "shape (2, 3) in the send, and (3, 2)": sent.new_ones(2, 3).T,
        "12 bytes in the send, and 14": sent.new_ones(7),
    }
    for text, target in wrong.items():
        works = dist.isend(sent, partner), dist.irecv(target.zero_(), partner)
        for work in works:
            with pytest.raises(
                ValueError, match=f"rank {partner}: .*{re.escape(text)}"
            ):
                work.wait()
        assert not target.any()

    as_bytes = sent.new_zeros(12, dtype=torch.uint8)
    for target in sent.new_zeros(6), sent.new_zeros(2, 1, 3), as_bytes:
        send = dist.isend(sent, partner)
        dist.recv(target, partner)
        send.wait()
        assert target.view(torch.float16).unique().item() == 1


def test_a_cpu_tensor_meets_a_gpu_tensor(job, gpu):
    tensor = torch.ones(4, device=gpu if job.rank else "cpu")
    dist.all_reduce(tensor)
    assert tensor.tolist() == [job.size] * 4


def all_reduce_in_a_thread(tensor, group):
    with ThreadPoolExecutor(1) as thread:
        thread.submit(dist.all_reduce, tensor, group=group).result()


def test_any_thread_may_have_the_cpu_tensors(job):
    with mock.patch("torch.cuda.is_available", return_value=True):
        group = dist.new_group()
    for threaded in range(job.size), [0], range(1, job.size), range(job.size):
        function = all_reduce_in_a_thread if job.rank in threaded else dist.all_reduce
        function(tensor := torch.ones(1), group=group)
        assert tensor.item() == job.size
    dist.destroy_process_group(group)


def test_two_threads_do_not_mix_their_devices(job, gpu):
    with failing_group("met one on the GPU", '"cpu:gloo,cuda:ucxrc"') as group:
        if job.rank == 0:
            all_reduce_in_a_thread(torch.full((1,), 100.0), group)
        else:
            dist.all_reduce(torch.ones(1, device=gpu), group=group)
