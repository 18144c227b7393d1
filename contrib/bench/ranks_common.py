# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""What the benchmarks of torch.distributed share. All ranks use one GPU."""

from __future__ import annotations

import argparse
import os
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta
from typing import cast

import torch
import torch.distributed as dist

import ucx_cuda_rc.torch  # noqa: F401

Groups = dict[str, dist.ProcessGroup]


def start(parser: argparse.ArgumentParser) -> tuple[argparse.Namespace, Groups]:
    """Read the options, and return them with a group of all ranks for each backend."""
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cuda")
    parser.add_argument("--backends", default="nccl,ucxrc", help="one column for each")
    options = parser.parse_args()
    if options.device == "cuda":
        if not torch.cuda.is_available():
            parser.error("PyTorch finds no GPU; --device cpu runs without one")
        torch.cuda.set_device(0)

    dist.init_process_group("gloo", timeout=timedelta(seconds=120))

    # From 2.30 on, this lets NCCL's ranks share a GPU. Under MPS, the blocks of all
    # their kernels must fit on it at once.
    os.environ.update(NCCL_MULTI_RANK_GPU_ENABLE="1", NCCL_NVLS_ENABLE="0")
    if "CUDA_MPS_PIPE_DIRECTORY" in os.environ:
        os.environ.setdefault("NCCL_MAX_CTAS", str(64 // dist.get_world_size()))
    groups = {
        name: dist.new_group(backend=name) for name in options.backends.split(",")
    }
    return options, cast("Groups", groups)


def _batch(lap: Callable[[], object], laps: int) -> float:
    """Return the slowest rank's seconds for a lap, among so many back to back."""
    synchronize = torch.cuda.synchronize if torch.cuda.is_initialized() else int
    synchronize()
    dist.barrier()
    begin = time.perf_counter()
    for _ in range(laps):
        lap()
    synchronize()
    seconds = torch.tensor((time.perf_counter() - begin) / laps)
    dist.all_reduce(seconds, dist.ReduceOp.MAX)
    return float(seconds)


def _warm_up(lap: Callable[[], object], batch_seconds: float) -> int:
    """Return how many laps fill a batch."""
    lap()
    seconds = _batch(lap, 1)
    for _ in range(2):
        if laps := round(batch_seconds / seconds):
            seconds = _batch(lap, laps)
    return max(round(batch_seconds / seconds), 1)


def measure(
    laps: Sequence[Callable[[], object]], batches: int, batch_seconds: float
) -> list[float]:
    """Return each lap's seconds in its median batch.

    Their batches alternate, since the CPU's speed drifts.
    """
    counts = [_warm_up(lap, batch_seconds) for lap in laps]
    rounds = [list(map(_batch, laps, counts)) for _ in range(batches)]
    return list(map(statistics.median, zip(*rounds, strict=True)))


def print_head(title: str, groups: Groups) -> None:
    """Begin a Markdown table."""
    print_row(f"{title}, {dist.get_world_size()} ranks", groups)
    print_row("---", ["--:"] * len(groups))


def print_row(name: str, cells: Iterable[str]) -> None:
    """Add a row."""
    row = " | ".join([name, *cells])
    if dist.get_rank() == 0:
        print(f"| {row} |", flush=True)
