# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""PyTorch's parallel training on the backend, and the examples."""

import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
import torch
import torch.distributed as dist
import training
from torch.nn.parallel import DistributedDataParallel

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize("way", training.WAYS)
def test_reaches_the_loss_of_one_process(job, way, device):
    assert f"{job.size} ranks on {device}" in training.compare(way, device)


splits = pytest.mark.skipif(
    torch.__version__ < "2.16", reason="PyTorch splits no Python backend"
)


@splits
@pytest.mark.parametrize("backend", ["ucxrc", "cuda:ucxrc,cpu:gloo"])
def test_a_split_keeps_the_order_of_its_ranks(job, device, backend):
    parent = dist.new_group(range(job.size)[::-1], backend=backend, sort_ranks=False)
    group = dist.split_group(parent, [list(range(1, job.size))])
    if job.rank == job.size - 1:
        assert group == dist.GroupMember.NON_GROUP_MEMBER
    else:
        ranks = torch.empty(job.size - 1, dtype=int, device=device)
        dist.all_gather_single(ranks, torch.tensor([job.rank], device=device), group)
        assert ranks.tolist() == list(range(job.size - 1))[::-1]
        assert ("gloo" in backend) == (group._get_backend(torch.device("cpu")) != group)
        dist.destroy_process_group(group)
    dist.destroy_process_group(parent)


@splits
def test_a_pipeline_may_have_a_group_for_each_edge(job, device):
    with mock.patch("torch.distributed.config.pipeline_per_edge_p2p", True):
        num_groups = dist.get_pg_count()
        assert f"{job.size} ranks" in training.compare("pipelining", device)
        assert dist.get_pg_count() > num_groups


def assert_averages_gradients(job, model, device, dtype=torch.float32):
    """Train a Linear(4, 4), whose gradients are its inputs."""
    for step in range(3):
        model.zero_grad()
        inputs = torch.full((4,), 2.0 * job.rank + step, device=device, dtype=dtype)
        model(inputs).sum().backward()
        assert next(model.parameters()).grad.unique().item() == job.size - 1 + step


def test_compiled_ddp(job, device):
    model = DistributedDataParallel(torch.nn.Linear(4, 4, device=device))
    assert_averages_gradients(job, torch.compile(model, backend="aot_eager"), device)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
@pytest.mark.parametrize("hook", ["ALLREDUCE", "FP16_COMPRESS"])
def test_ddps_built_in_hooks(job, device, hook, dtype):
    model = DistributedDataParallel(torch.nn.Linear(4, 4, device=device, dtype=dtype))
    model._register_builtin_comm_hook(getattr(dist.BuiltinCommHookType, hook))
    assert_averages_gradients(job, model, device, dtype)


def test_dynamo_sees_no_frame_of_the_backend(job, device):
    def swap(tensor):
        received, partner = torch.empty_like(tensor), job.rank ^ 1
        works = [dist.isend(tensor, partner), dist.irecv(received, partner)]
        for work in works:
            work.wait()
        dist.all_reduce(tensor, async_op=True).get_future().wait()
        dist.barrier()
        return received + tensor

    torch.compiler.reset()
    result = torch.compile(swap, backend="eager")(torch.ones(4, device=device))
    assert result.tolist() == [job.size + 1] * 4
    codes = torch._dynamo.convert_frame.input_codes.seen
    seen = [str(code()) for code in codes]
    assert any("swap" in code for code in seen)
    ours = [code for code in seen if "/ucx_cuda_rc/" in code]
    assert not ours, ours


@pytest.mark.skipif(torch.__version__ < "2.14", reason="PyTorch loads no entry point")
def test_the_name_needs_no_import():
    program = (
        "import torch.distributed as dist\n"
        "dist.init_process_group('ucxrc', store=dist.HashStore(), rank=0, world_size=1)\n"
        "print(type(dist.group.WORLD).__module__)"
    )
    command = [sys.executable, "-c", program]
    output = subprocess.check_output(command, text=True, timeout=120)
    assert output == "ucx_cuda_rc.torch.group\n"


def test_torchrun_example():
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2"]
    place = ["--standalone", "--local-addr=127.0.0.1"]
    command = [sys.executable, *launcher, *place, EXAMPLES / "torchrun_job.py"]
    output = subprocess.check_output(command, text=True, timeout=120)
    assert "all 2 ranks have the same weights" in output


def test_weight_sync_example(tmp_path):
    command = [sys.executable, EXAMPLES / "weight_sync.py"]
    processes = [
        subprocess.Popen([*command, role, tmp_path], stdout=subprocess.PIPE, text=True)
        for role in ("trainer", "engine")
    ]
    try:
        sent, received = [process.communicate(timeout=120)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [0, 0]
    checksums = [line.split()[-1] for line in sent.splitlines()]
    assert len(set(checksums)) == 3
    assert [line.split()[-1] for line in received.splitlines()] == checksums
