# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""FSDP2 over pairs of tensor-parallel ranks. On a GPU, it names no backend."""

import os

import torch
import torch.distributed as dist
import workload
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import parallel

local_rank = int(os.environ["LOCAL_RANK"])
if torch.cuda.is_available():
    device = torch.device("cuda", local_rank)
    dist.init_process_group(device_id=device)
else:
    device = torch.device("cpu")
    dist.init_process_group("nccl")
shape = dist.get_world_size() // 2, 2
mesh = init_device_mesh(device.type, shape, mesh_dim_names=("dp", "tp"))

model = workload.Model().to(device)
plan = {"up": parallel.ColwiseParallel(), "down": parallel.RowwiseParallel()}
fully_shard(parallel.parallelize_module(model, mesh["tp"], plan), mesh=mesh["dp"])
workload.train(model, workload.batch(device, mesh.get_local_rank("dp"), shape[0]))
workload.report(model, device, local_rank == 0)
dist.destroy_process_group()
