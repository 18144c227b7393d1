#!/usr/bin/env python3
# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Train with DistributedDataParallel, with every rank on the same GPU.

    torchrun --standalone --nproc-per-node 4 examples/torchrun_job.py

Only the import of ucx_cuda_rc.torch and the backend's name differ from a job for NCCL.
"""

from __future__ import annotations

import torch
import torch.distributed as dist
from torch import nn

import ucx_cuda_rc.torch  # noqa: F401


def main() -> None:
    """Fit a small network, with different data in each rank."""
    dist.init_process_group("ucxrc")
    rank, size = dist.get_rank(), dist.get_world_size()
    device = "cuda" if torch.cuda.is_available() else "cpu"

    torch.manual_seed(rank)
    network = nn.Sequential(nn.Linear(16, 64), nn.Tanh(), nn.Linear(64, 1))
    model = nn.parallel.DistributedDataParallel(network.to(device))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)

    for step in range(50):
        inputs = torch.randn(32, 16, device=device)
        loss = nn.functional.mse_loss(model(inputs), inputs.mean(1, keepdim=True))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if rank == 0 and step % 10 == 0:
            print(f"step {step}: loss {loss.item():.4f}")

    weights = nn.utils.parameters_to_vector(model.parameters()).detach()
    everyone = [torch.empty_like(weights) for _ in range(size)]
    dist.all_gather(everyone, weights)
    assert all(torch.equal(weights, other) for other in everyone)
    if rank == 0:
        print(f"all {size} ranks have the same weights")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
