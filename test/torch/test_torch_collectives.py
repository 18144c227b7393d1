# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Every operation of the backend, against the same arithmetic in one process."""

import functools
import weakref

import pytest
import torch
import torch.distributed as dist
from torch._C._distributed_c10d import WorkResult
from torch.distributed import ReduceOp
from torch.distributed import _functional_collectives as functional

FLOATS = [torch.float64, torch.float32, torch.float16, torch.bfloat16]
FLOAT8 = [torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e4m3fnuz]
INTEGERS = [torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8]
LAYOUTS = ["contiguous", "strided", "empty"]
LARGE = 300_001  # Floats that all ranks reduce, in pieces of unequal length

both_modes = pytest.mark.parametrize("queued", [False, True], ids=["sync", "async"])
all_layouts = pytest.mark.parametrize("layout", LAYOUTS)


def values(seed, *shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def make(seed, device, layout="contiguous", rows=3):
    tensor = values(seed, 0 if layout == "empty" else rows, 5).to(device)
    return tensor.t().contiguous().t() if layout == "strided" else tensor


def total(tensors):
    return functools.reduce(torch.add, tensors)


def same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, check_device=False)


def call(function, queued, *arguments, **options):
    work = function(*arguments, **options, async_op=queued)
    if queued:
        work.wait()


@both_modes
@all_layouts
def test_moves(job, device, layout, queued):
    new = functools.partial(make, device=device, layout=layout)
    ranks, root = range(job.size), job.size - 1
    everyone = [new(rank) for rank in ranks]

    tensor = new(job.rank)
    call(dist.broadcast, queued, tensor, root)
    same(tensor, new(root))

    outputs = [new(99) for _ in ranks]
    call(dist.all_gather, queued, outputs, new(job.rank))
    same(outputs, everyone)

    whole = new(99, rows=3 * job.size)
    call(dist.all_gather_into_tensor, queued, whole, new(job.rank))
    same(whole, torch.cat(everyone))

    outputs = [new(99) for _ in ranks] if job.rank == root else None
    call(dist.gather, queued, new(job.rank), outputs, root)
    same(outputs, everyone if job.rank == root else None)

    tensor = new(99)
    call(dist.scatter, queued, tensor, everyone if job.rank == root else None, root)
    same(tensor, new(job.rank))

    inputs = [new(10 * job.rank + rank) for rank in ranks]
    expected = [new(10 * rank + job.rank) for rank in ranks]
    outputs = [new(99) for _ in ranks]
    call(dist.all_to_all, queued, outputs, inputs)
    same(outputs, expected)
    call(dist.all_to_all_single, queued, whole, torch.cat(inputs))
    same(whole, torch.cat(expected))


@both_modes
@all_layouts
def test_reductions(job, device, layout, queued):
    new = functools.partial(make, device=device, layout=layout)
    ranks, root = range(job.size), job.size - 1
    expected = total(map(new, ranks))

    tensor = new(job.rank)
    call(dist.all_reduce, queued, tensor)
    same(tensor, expected)

    tensor = new(job.rank)
    call(dist.reduce, queued, tensor, root)
    same(tensor, expected if job.rank == root else new(job.rank))

    inputs = [new(10 * job.rank + rank) for rank in ranks]
    expected = total(new(10 * rank + job.rank) for rank in ranks)
    call(dist.reduce_scatter, queued, tensor, inputs)
    same(tensor, expected)
    same(inputs, [new(10 * job.rank + rank) for rank in ranks])

    tensor = new(99)
    call(dist.reduce_scatter_tensor, queued, tensor, torch.cat(inputs))
    same(tensor, expected)


@both_modes
def test_large_all_reduce_gives_the_bits_of_rank_order(job, device, queued):
    tensor = values(job.rank, LARGE).to(device)
    call(dist.all_reduce, queued, tensor)
    same(tensor, total(values(rank, LARGE) for rank in range(job.size)))


def test_every_dtype_and_reduction(job, device):
    def check(dtype, op, inputs, expected):
        tensor = inputs[job.rank].to(dtype).to(device, copy=True)
        dist.all_reduce(tensor, op)
        same(tensor.cpu().view(torch.uint8), expected.to(dtype).view(torch.uint8))

    arithmetic = {
        ReduceOp.SUM: torch.add,
        ReduceOp.PRODUCT: torch.mul,
        ReduceOp.MIN: torch.minimum,
        ReduceOp.MAX: torch.maximum,
    }
    bitwise = {
        ReduceOp.BAND: torch.bitwise_and,
        ReduceOp.BOR: torch.bitwise_or,
        ReduceOp.BXOR: torch.bitwise_xor,
    }
    samples = [values(rank, 64) for rank in range(job.size)]

    for dtype in FLOATS + FLOAT8:
        wide = torch.float64 if dtype == torch.float64 else torch.float32
        inputs = [sample.to(dtype).to(wide) for sample in samples]
        for op, function in arithmetic.items():
            check(dtype, op, inputs, functools.reduce(function, inputs))
        check(dtype, ReduceOp.AVG, inputs, total(inputs) / job.size)

    for dtype in [*INTEGERS, torch.uint16, torch.uint32]:
        inputs = [(sample * 50).long().to(dtype).long() for sample in samples]
        for op, function in (arithmetic | bitwise).items():
            check(dtype, op, inputs, functools.reduce(function, inputs))
        mean = total(inputs).div(job.size, rounding_mode="trunc")
        check(dtype, ReduceOp.AVG, inputs, mean)

    flags = [sample > 0 for sample in samples]
    for op, function in (arithmetic | bitwise).items():
        check(torch.bool, op, flags, functools.reduce(function, flags))

    waves = [torch.complex(sample, sample.flip(0)) for sample in samples]
    check(torch.complex64, ReduceOp.SUM, waves, total(waves))
    tensor = waves[job.rank].to(device, copy=True).conj()
    dist.reduce(tensor, 0)
    same(tensor, (total(waves) if job.rank == 0 else waves[job.rank]).conj())


@pytest.mark.parametrize(
    "dtype", [*FLOAT8, torch.float8_e5m2fnuz, *FLOATS[2:]], ids=str
)
def test_small_floats_are_rounded_as_by_pytorch(job, device, dtype):
    """Every code meets every other, or for 16 bits a few others."""
    integer = torch.uint8 if dtype.itemsize == 1 else torch.int16
    codes = torch.arange(2**16)
    inputs = [
        (codes // 256 ** (rank % 2) if dtype.itemsize == 1 else codes + 1021 * rank)
        .to(integer)
        .view(dtype)
        for rank in range(job.size)
    ]
    for op, function in (ReduceOp.SUM, torch.add), (ReduceOp.PRODUCT, torch.mul):
        dist.all_reduce(tensor := inputs[job.rank].to(device, copy=True), op)
        exact = functools.reduce(function, [each.float() for each in inputs])
        # Releases of PyTorch differ in what lies beyond this dtype's largest value.
        fits = (exact.abs() <= 448) | (dtype != torch.float8_e4m3fn)
        actual, expected = tensor.cpu().float()[fits], exact.to(dtype).float()[fits]
        torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)


def test_each_rank_has_its_own_factor(job, device):
    expected = total(make(rank, "cpu") * (rank + 2) for rank in range(job.size))
    for factor in job.rank + 2.0, torch.tensor([job.rank + 2.0], device=device):
        tensor = make(job.rank, device)
        dist.all_reduce(tensor, dist._make_nccl_premul_sum(factor))
        same(tensor, expected)


def test_unequal_shares(job, device):
    ranks = range(job.size)
    outputs = [make(99, device, rows=rank) for rank in ranks]
    dist.all_gather(outputs, make(job.rank, device, rows=job.rank))
    same(outputs, [make(rank, device, rows=rank) for rank in ranks])

    inputs = [make(10 * job.rank + rank, device, rows=rank) for rank in ranks]
    expected = [make(10 * rank + job.rank, device, rows=job.rank) for rank in ranks]
    whole = make(99, device, rows=job.rank * job.size)
    dist.all_to_all_single(whole, torch.cat(inputs), [job.rank] * job.size, [*ranks])
    same(whole, torch.cat(expected))

    dist.reduce_scatter(outputs[job.rank], inputs)
    same(outputs[job.rank], total(expected))


def test_in_place(job, device):
    ranks = range(job.size)
    starts = [values(rank, job.size, 1000) for rank in ranks]

    whole = starts[job.rank].to(device, copy=True)
    dist.all_gather_into_tensor(whole, whole[job.rank])
    same(whole, torch.stack([starts[rank][rank] for rank in ranks]))

    whole = starts[job.rank].to(device, copy=True)
    dist.reduce_scatter_tensor(whole[job.rank], whole)
    same(whole[job.rank], total(starts)[job.rank])

    whole = starts[job.rank].to(device, copy=True)
    dist.all_to_all_single(whole, whole)
    same(whole, torch.stack([start[job.rank] for start in starts]))


@both_modes
@pytest.mark.parametrize("names_device", [False, True])
def test_coalescing_manager(job, device, queued, names_device):
    def coalesce(function, calls):
        named = torch.device(device) if names_device else None
        with dist._coalescing_manager(device=named, async_ops=queued) as manager:
            for arguments in calls:
                function(*arguments)
        manager.wait()

    lengths, ranks = [7, LARGE], range(job.size)
    tensors = [values(job.rank, length).to(device) for length in lengths]
    wholes = [torch.zeros(job.size * length, device=device) for length in lengths]

    coalesce(dist.all_gather_into_tensor, zip(wholes, tensors, strict=True))
    same(wholes, [torch.cat([values(i, length) for i in ranks]) for length in lengths])
    coalesce(dist.all_reduce, zip(tensors))
    same(tensors, [total(values(i, length) for i in ranks) for length in lengths])
    coalesce(dist.reduce_scatter_tensor, zip(tensors, wholes, strict=True))
    same(tensors, [total([values(job.rank, length)] * job.size) for length in lengths])


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_coalesced_lists(job, device):
    def pair(seed):
        return [make(seed, device), make(seed + 50, device, rows=1)]

    everyone = [pair(rank) for rank in range(job.size)]
    outputs = [pair(9) for _ in everyone]
    dist.all_gather_coalesced(outputs, pair(job.rank))
    same(outputs, everyone)
    reduced = dist.all_reduce_coalesced(pair(job.rank), async_op=True).wait()
    same(reduced, [total(column) for column in zip(*everyone, strict=True)])


def test_functional_collectives(job, device):
    everyone = [make(rank, device) for rank in range(job.size)]
    world = dist.group.WORLD
    gathered = functional.all_gather_tensor(everyone[job.rank], 0, world)
    same(gathered + 0, torch.cat(everyone))

    # The result is a wrapper, which nothing has waited for yet.
    reduced = functional.all_reduce(everyone[job.rank], "sum", world)
    dist.broadcast(reduced, 0)
    same(reduced + 0, total(everyone))


def test_objects(job):
    outputs = [None] * job.size
    dist.all_gather_object(outputs, "x" * job.rank)
    assert outputs == ["x" * rank for rank in range(job.size)]

    objects = [{"from": job.rank}]
    dist.broadcast_object_list(objects, 1)
    assert objects == [{"from": 1}]

    dist.scatter_object_list(objects, outputs if job.rank == 0 else None, 0)
    assert objects == ["x" * job.rank]


@all_layouts
def test_ring(job, device, layout):
    ahead, behind = (job.rank + 1) % job.size, (job.rank - 1) % job.size
    tensor = make(99, device, layout)
    operations = [
        dist.P2POp(dist.isend, make(job.rank, device, layout), ahead),
        dist.P2POp(dist.irecv, tensor, behind),
    ]
    for work in dist.batch_isend_irecv(operations):
        work.wait()
    same(tensor, make(behind, device, layout))


def test_tags_match_in_any_order(job, device):
    partner, tags = job.rank ^ 1, [0, 7, 7, 2**31 - 1]
    works = [dist.isend(make(i, device), partner, tag=t) for i, t in enumerate(tags)]
    dist.barrier()
    for index in 3, 1, 0, 2:
        tensor = make(99, device)
        assert dist.recv(tensor, partner, tag=tags[index]) == partner
        same(tensor, make(index, device))
    for work in works:
        work.wait()


def test_polling_and_futures_end_a_receive(job, device):
    partner = job.rank ^ 1
    polled, promised = make(99, device, "strided"), make(99, device, "strided")
    work = dist.irecv(polled, partner)
    future = dist.irecv(promised, partner).get_future()
    assert not work.is_completed() and not future.done()
    dist.barrier()
    dist.send(make(1, device), partner)
    dist.send(make(2, device), partner)
    while not work.is_completed():
        pass
    same([polled, *future.wait()], [make(1, device), make(2, device)])


def test_futures_return_before_the_operation_ends(job, device):
    tensor, partner = torch.ones(2, device=device, dtype=torch.float16), job.rank ^ 1
    token = torch.zeros(1)
    if job.rank % 2:
        dist.recv(token, partner)
    work = dist.all_reduce(tensor, async_op=True)
    future, outcome = work.get_future(), work.get_future_result()
    if not job.rank % 2:
        assert not future.done() and not outcome.done()
        dist.send(token, partner)
    assert WorkResult(outcome.wait()) == WorkResult.SUCCESS
    assert future.wait()[0].tolist() == [job.size] * 2


@pytest.mark.parametrize("step", [1, 2], ids=["contiguous", "strided"])
def test_queued_collectives_keep_their_order(job, device, step):
    tensor = torch.ones(100 * step, device=device)[::step]
    works = [dist.all_reduce(tensor, async_op=True) for _ in range(5)]
    dist.all_reduce(tensor)
    assert all(work.is_completed() for work in works)
    same(tensor, torch.full((100,), float(job.size**6)))


def test_a_queued_collective_sees_an_earlier_ones_strided_result(job, device):
    tensor = torch.ones(4, 2, device=device)
    works = [dist.all_reduce(view, async_op=True) for view in (tensor.t(), tensor)]
    for work in works:
        work.wait()
    assert tensor.unique().item() == job.size**2


def test_a_dropped_collective_keeps_its_tensor_until_it_ends(job, device):
    tensor = torch.ones(LARGE, device=device)
    storage = weakref.ref(tensor.untyped_storage())
    if job.rank == 0:
        dist.all_reduce(tensor, async_op=True)
        del tensor
        assert storage() is not None
        dist.send(torch.ones(1), 1)
    else:
        if job.rank == 1:
            dist.recv(torch.ones(1), 0)
        dist.all_reduce(tensor)
        assert tensor.unique().item() == job.size
        del tensor
    dist.barrier()
    assert storage() is None


def test_freed_gpu_memory_serves_again(job, gpu):
    for turn in range(4):
        tensor = torch.full((2**22 + turn,), float(turn), device=gpu)
        dist.all_reduce(tensor)
        assert tensor.eq(turn * job.size).all()
        del tensor
        torch.cuda.empty_cache()


def test_a_callback_starts_a_collective(job, device):
    def again(future):
        return dist.all_reduce(future.value()[0], async_op=True).get_future().wait()[0]

    tensors = [torch.full((4,), float(i), device=device) for i in range(6)]
    futures = [
        dist.all_reduce(tensor, async_op=True).get_future().then(again)
        for tensor in tensors
    ]
    expected = [torch.full((4,), float(i * job.size**2)) for i in range(6)]
    same([future.wait() for future in futures], expected)


@both_modes
def test_follows_the_current_stream(job, gpu, queued):
    with torch.cuda.stream(torch.cuda.Stream()):
        # The second time, no kernel's first launch hides a missing wait.
        for step in 1, 2:
            tensor = torch.zeros(LARGE, device=gpu)
            torch.cuda._sleep(20_000_000)
            tensor += step
            call(dist.all_reduce, queued, tensor)
            same(tensor.cpu(), torch.full((LARGE,), float(step * job.size)))


@both_modes
@pytest.mark.parametrize("step", [1, 2])
def test_a_pinned_tensor_follows_the_current_stream(job, gpu, queued, step):
    ones, tensor = torch.ones(9, device=gpu), torch.zeros(9, pin_memory=True)
    ones.sum().item()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        tensor.copy_(ones, non_blocking=True)
        call(dist.all_reduce, queued, tensor[::step])
    same(tensor[::step], ones[::step] * job.size)


def test_a_callbacks_kernels_keep_a_result_from_the_allocator(job, gpu):
    total = torch.zeros(2**20, device=gpu)

    def read_late(future):
        torch.cuda._sleep(100_000_000)
        # A wait follows a callback's kernels only if it returns a tensor.
        return total.copy_(future.value()[0])

    work = dist.all_reduce(torch.ones_like(total), async_op=True)
    done = work.get_future().then(read_late)
    del work
    torch.full_like(total, -1)
    done.wait()
    same(total, torch.full_like(total, job.size))


@both_modes
def test_autograd_sees_nothing(job, device, queued):
    weight = torch.nn.Parameter(torch.ones(3, device=device))
    loss = (weight * weight).sum()
    call(dist.all_reduce, queued, weight)
    loss.backward()
    same(weight.detach(), torch.full((3,), float(job.size)))

    with torch.inference_mode():
        tensor = torch.ones(3, device=device)
    call(dist.all_reduce, queued, tensor)
    same(tensor, weight.detach())


def test_subgroups_do_not_mix(job, device):
    members = [[0], list(range(1, job.size)), list(range(job.size))]
    groups = [(ranks, dist.new_group(ranks)) for ranks in members]
    mine = [(ranks, group) for ranks, group in groups if job.rank in ranks]
    started = []
    for ranks, group in mine[:: 1 if job.rank % 2 else -1]:
        tensor = values(job.rank + len(ranks), LARGE).to(device)
        started.append(
            (ranks, tensor, dist.all_reduce(tensor, ReduceOp.SUM, group, True))
        )
    for ranks, tensor, work in started:
        work.wait()
        same(tensor, total(values(rank + len(ranks), LARGE) for rank in ranks))
    for _, group in mine:
        dist.destroy_process_group(group)


@both_modes
def test_barrier_waits_for_all(job, queued):
    store, key = dist.group.WORLD.get_group_store(), f"arrived-{queued}"
    while store.add(key, 0) < job.rank:
        pass
    store.add(key, 1)
    call(dist.barrier, queued)
    assert store.add(key, 0) == job.size


def test_a_store_serves_a_second_group(job, device):
    dist.destroy_process_group()
    job.join()
    tensor = torch.ones(1, device=device)
    dist.all_reduce(tensor)
    assert (dist.get_backend(), tensor.item()) == ("ucxrc", job.size)
