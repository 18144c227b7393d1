#!/usr/bin/env python3
# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Time a transformer's training step over NCCL and over ucxrc, on one GPU.

    torchrun --standalone --nproc-per-node 4 training_steps.py

The model has 8 layers of width 1,024 in bfloat16. A step takes 16 x 512 tokens through
the forward pass, the backward pass and SGD.
"""

from __future__ import annotations

import argparse
import itertools
import math
from collections.abc import Callable

import torch
import torch.distributed as dist
from ranks_common import measure, print_head, print_row, start
from torch import Tensor, nn
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import parallel
from torch.nn.parallel import DistributedDataParallel

LAYERS, BATCH, HEAD = 8, 16, 64


class Layer(nn.Module):
    """Attention and a perceptron, which work on any share of the heads."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = nn.LayerNorm(width), nn.LayerNorm(width)
        self.query, self.key, self.value, self.out = (
            nn.Linear(width, width, bias=False) for _ in range(4)
        )
        self.up = nn.Linear(width, 4 * width, bias=False)
        self.down = nn.Linear(4 * width, width, bias=False)

    def forward(self, state: Tensor) -> Tensor:
        """Return the next layer's input."""
        normed = self.first(state)
        query, key, value = (
            linear(normed).unflatten(2, (-1, HEAD)).transpose(1, 2)
            for linear in (self.query, self.key, self.value)
        )
        mixed = nn.functional.scaled_dot_product_attention(
            query, key, value, is_causal=True
        )
        state = state + self.out(mixed.transpose(1, 2).flatten(2))
        return torch.add(state, self.down(self.up(self.second(state)).relu()))


def ddp(model: nn.Sequential, mesh: DeviceMesh) -> nn.Module:
    """Replicate the weights."""
    return DistributedDataParallel(model, process_group=mesh.get_group())


def fsdp2(model: nn.Sequential, mesh: DeviceMesh) -> nn.Module:
    """Shard each layer's weights."""
    for module in [*model, model]:
        fully_shard(module, mesh=mesh)
    return model


def tensor_parallel(model: nn.Sequential, mesh: DeviceMesh) -> nn.Module:
    """Split each layer's matrices."""
    plan: dict[str, parallel.ParallelStyle] = {
        **{
            name: parallel.ColwiseParallel() for name in ("query", "key", "value", "up")
        },
        **{name: parallel.RowwiseParallel() for name in ("out", "down")},
    }
    for layer in model:
        parallel.parallelize_module(layer, mesh, plan)
    return model


WAYS = {"DDP": ddp, "FSDP2": fsdp2, "Tensor parallel": tensor_parallel}


def make_step(
    way: str, group: dist.ProcessGroup, options: argparse.Namespace
) -> Callable[[], Tensor]:
    """Return a call that trains a new model for a step, and gives the loss."""
    torch.manual_seed(0)
    with torch.device(options.device):
        layers = nn.Sequential(*(Layer(options.width) for _ in range(LAYERS)))
        inputs = torch.randn(BATCH, options.width // 2, options.width).bfloat16()

    # DTensor caches by a mesh's ranks and names, and would reuse the other's group.
    mesh = DeviceMesh.from_group(
        group, options.device, mesh_dim_names=(group.group_name,)
    )
    model = WAYS[way](layers.bfloat16(), mesh)
    if WAYS[way] is not tensor_parallel:
        inputs = inputs.chunk(group.size())[group.rank()]

    # One kernel cannot update both plain tensors and DTensors.
    weights = sorted(model.parameters(), key=lambda weight: weight.dim())
    kinds = [{"params": list(kind)} for _, kind in itertools.groupby(weights, type)]
    optimizer = torch.optim.SGD(kinds, lr=0.1)

    def step() -> Tensor:
        optimizer.zero_grad()
        loss: Tensor = model(inputs).float().square().mean()
        torch.autograd.backward(loss)
        optimizer.step()
        return loss.detach()

    step()
    return step


def main() -> None:
    """Print a table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--width", type=int, default=1024, help="twice the tokens")
    options, groups = start(parser)
    print_head("A step, ms", groups)
    for way in WAYS:
        steps = [make_step(way, group, options) for group in groups.values()]
        losses = [float(step()) for step in steps]
        if not all(math.isclose(loss, losses[0], rel_tol=0.01) for loss in losses):
            raise SystemExit(f"{way}: the backends' losses differ: {losses}")
        print_row(way, [f"{seconds * 1e3:.1f}" for seconds in measure(steps, 7, 0.2)])
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
