# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Plain DDP, which names "nccl" and takes its device by LOCAL_RANK."""

import os

import torch
import torch.distributed as dist
import workload
from torch.nn.parallel import DistributedDataParallel

local_rank = int(os.environ["LOCAL_RANK"])
device, device_ids = "cpu", None
if torch.cuda.is_available():
    torch.cuda.set_device(local_rank)
    device, device_ids = f"cuda:{local_rank}", [local_rank]
dist.init_process_group("nccl")

model = DistributedDataParallel(workload.Model().to(device), device_ids=device_ids)
workload.train(model, workload.batch(device, dist.get_rank(), dist.get_world_size()))
dist.barrier(device_ids=device_ids)
workload.report(model, device, local_rank == 0)
dist.destroy_process_group()
