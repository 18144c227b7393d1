# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""What debugging on one machine needs: PyTorch's tools, and modest requirements."""

import os
import resource
import subprocess
import sys
import threading
from pathlib import Path

import torch
import torch.distributed as dist
from ranks import Ranks
from torch.distributed import _functional_collectives as functional
from torch.distributed.tensor.debug import CommDebugMode

EXAMPLE = Path(__file__).parents[2] / "examples/torchrun_job.py"


def test_the_profiler_shows_calls_and_waits(job, device):
    tensor = torch.ones(job.size, device=device)
    activities = [torch.profiler.ProfilerActivity.CPU]
    with torch.profiler.profile(activities=activities) as profile:
        dist.all_reduce(tensor)
        dist.all_reduce(tensor, async_op=True).wait()
        dist.reduce_scatter_tensor(tensor[:1].clone(), tensor)
        dist.barrier()
    counts = {event.key: event.count for event in profile.key_averages()}
    assert {key: counts[key] for key in counts if key.startswith("ucxrc:")} == {
        "ucxrc:allreduce": 2,
        "ucxrc:wait": 1,
        "ucxrc:reduce_scatter_base": 1,
        "ucxrc:barrier": 1,
    }


def test_comm_debug_mode_counts_each_call_once(job, device):
    tensor, whole = (
        torch.ones(2, device=device),
        torch.ones(2 * job.size, device=device),
    )
    with CommDebugMode() as mode:
        dist.all_reduce(tensor)
        dist.all_reduce(tensor, async_op=True).wait()
        dist.broadcast(tensor, 0)
        dist.all_gather_into_tensor(whole, tensor)
        dist.all_to_all_single(whole, whole)
        functional.all_reduce(tensor, "sum", dist.group.WORLD).wait()
    assert mode.get_comm_counts() == {
        torch.ops.c10d.allreduce_: 2,
        torch.ops.c10d.broadcast_: 1,
        torch.ops.c10d._allgather_base_: 1,
        torch.ops.c10d.alltoall_base_: 1,
        torch.ops.c10d_functional.all_reduce: 1,
    }
    assert "c10d.broadcast_" in mode.generate_comm_debug_tracing_table(noise_level=3)
    assert whole.unique().item() == job.size**2


def test_asynchronous_collectives_start_no_python_thread(job, device):
    before = set(threading.enumerate())
    tensor = torch.ones(3, 2, device=device).t()
    future = dist.all_reduce(tensor, async_op=True).get_future()
    assert set(threading.enumerate()) <= before
    assert future.wait()[0].unique().item() == job.size


def use_100_groups(job):
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
    job.join()
    groups = [dist.new_group() for _ in range(100)]
    for group in groups:
        dist.all_reduce(tensor := torch.ones(1), group=group)
        assert tensor.item() == job.size
    dist.destroy_process_group()


def test_100_groups_of_8_ranks_fit_in_1024_descriptors(tmp_path):
    ranks = Ranks(8, tmp_path, joined=False)
    ranks.run(use_100_groups)
    ranks.close()


def test_cpu_tensors_need_no_driver(tmp_path):
    (tmp_path / "libcuda.so.1").write_text("no library")
    paths = f"{tmp_path}:{os.environ.get('LD_LIBRARY_PATH', '')}"
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2"]
    place = ["--standalone", "--local-addr=127.0.0.1"]
    output = subprocess.check_output(
        [sys.executable, *launcher, *place, EXAMPLE],
        env=os.environ | {"LD_LIBRARY_PATH": paths},
        text=True,
        timeout=120,
    )
    assert "all 2 ranks have the same weights" in output
