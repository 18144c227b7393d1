#!/usr/bin/env python3
# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Time broadcast and all_reduce over one backend, with all ranks on one GPU.

    torchrun --standalone --nproc-per-node 2 collectives.py

A lap is one call and a wait for its stream. The laps run back to back, and the figure
is the median lap of the slowest rank.
"""

from __future__ import annotations

import argparse
import os
import statistics
import time

import torch
import torch.distributed as dist

import ucx_cuda_rc.torch  # noqa: F401

# Bytes and laps
SIZES = {"4 KiB": (4 << 10, 200), "64 MiB": (64 << 20, 50)}
OPERATIONS = ["broadcast", "all_reduce"]


def lap(operation: str, tensor: torch.Tensor) -> float:
    """Return the seconds until this rank's result is in memory."""
    begin = time.perf_counter()
    if operation == "broadcast":
        dist.broadcast(tensor, 0)
    else:
        dist.all_reduce(tensor)
    if tensor.is_cuda:
        torch.cuda.current_stream().synchronize()
    return time.perf_counter() - begin


def measure(operation: str, tensor: torch.Tensor, laps: int) -> float:
    """Check the result, warm up, and return the median lap in microseconds."""
    size = dist.get_world_size()
    tensor.fill_(dist.get_rank() + 1)
    lap(operation, tensor)
    expected = 1 if operation == "broadcast" else size * (size + 1) // 2
    if not tensor.eq(expected).all():
        raise SystemExit(f"{operation} gave wrong data")

    # Sums of zeros stay finite.
    tensor.zero_()
    times = [lap(operation, tensor) for _ in range(laps // 5 + laps)]
    median = torch.tensor(statistics.median(times[-laps:]) * 1e6).to(tensor.device)
    dist.all_reduce(median, dist.ReduceOp.MAX)
    return float(median)


def main() -> None:
    """Print a table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cuda")
    parser.add_argument("--backend", choices=["ucxrc", "nccl", "gloo"], default="ucxrc")
    options = parser.parse_args()
    device = options.device
    if device == "cuda" and not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU; --device cpu runs without one")

    # From 2.30 on, this lets NCCL's ranks share a GPU.
    os.environ.update(NCCL_MULTI_RANK_GPU_ENABLE="1", NCCL_NVLS_ENABLE="0")
    dist.init_process_group(options.backend)
    rows = [f"| {dist.get_world_size()} ranks on {device} | µs |", "|---|--:|"]
    for name, (length, laps) in SIZES.items():
        tensor = torch.empty(length // 4, dtype=torch.float32, device=device)
        for operation in OPERATIONS:
            median = measure(operation, tensor, laps)
            rows.append(f"| `{operation}`, {name} | {median:.1f} |")
    if dist.get_rank() == 0:
        print("\n".join(rows))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
