# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Train a small transformer in parallel, and compare its losses with one process's.

torchrun --standalone --nproc-per-node 4 training.py
"""

from __future__ import annotations

import argparse
import itertools
from collections.abc import Callable, Iterator

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.pipelining import PipelineStage, Schedule1F1B
from torch.nn.parallel import DistributedDataParallel

import ucx_cuda_rc.torch  # noqa: F401

WORDS, WIDTH, LAYERS, LENGTH = 32, 32, 4, 8
BATCH, MICROBATCHES, STEPS = 16, 4, 8

# A step computes the gradients for a whole batch, and returns its loss.
Step = Callable[[Tensor, Tensor], Tensor]
Setup = tuple[nn.Module, Step]


def _transformer(device: str) -> nn.Sequential:
    torch.manual_seed(0)
    layers = [
        nn.TransformerEncoderLayer(WIDTH, 4, 2 * WIDTH, 0.0, "gelu", batch_first=True)
        for _ in range(LAYERS)
    ]
    model = nn.Sequential(nn.Embedding(WORDS, WIDTH), *layers, nn.Linear(WIDTH, WORDS))
    return model.to(device)


def _batches(device: str) -> Iterator[tuple[Tensor, Tensor]]:
    generator = torch.Generator().manual_seed(1)
    for _ in range(STEPS):
        tokens = torch.randint(WORDS, (BATCH, LENGTH), generator=generator).to(device)
        yield tokens, (tokens + 1) % WORDS


def _loss(logits: Tensor, targets: Tensor) -> Tensor:
    return nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten())


def _alone(model: nn.Module, _device: str) -> Setup:
    def step(tokens: Tensor, targets: Tensor) -> Tensor:
        loss = _loss(model(tokens), targets)
        loss.backward()
        return loss.detach()

    return model, step


def _split_batches(model: nn.Module, device: str) -> Setup:
    rank, size = dist.get_rank(), dist.get_world_size()
    _, own_step = _alone(model, device)

    def step(tokens: Tensor, targets: Tensor) -> Tensor:
        loss = own_step(tokens.chunk(size)[rank], targets.chunk(size)[rank])
        dist.all_reduce(loss, dist.ReduceOp.AVG)
        return loss

    return model, step


def _ddp(model: nn.Sequential, device: str) -> Setup:
    # Small buckets keep several collectives under way at once.
    return _split_batches(DistributedDataParallel(model, bucket_cap_mb=0.03), device)


def _fsdp2(model: nn.Sequential, device: str) -> Setup:
    mesh = init_device_mesh(device, (dist.get_world_size(),))
    for module in [*model[1:-1], model]:
        fully_shard(module, mesh=mesh)
    return _split_batches(model, device)


def _pipeline(model: nn.Sequential, device: str) -> Setup:
    rank, size = dist.get_rank(), dist.get_world_size()
    cuts = [0, *(1 + LAYERS * stage // size for stage in range(1, size)), len(model)]
    part = model[cuts[rank] : cuts[rank + 1]]
    stage = PipelineStage(part, rank, size, next(part.parameters()).device)
    schedule = Schedule1F1B(stage, MICROBATCHES, loss_fn=_loss)

    def step(tokens: Tensor, targets: Tensor) -> Tensor:
        losses: list[Tensor] = []
        if stage.is_last:
            schedule.step(target=targets, losses=losses)
        else:
            schedule.step(*([tokens] if stage.is_first else []))
        loss = torch.stack(losses or [torch.zeros((), device=device)]).mean().detach()
        dist.broadcast(loss, size - 1)
        return loss

    return part, step


WAYS = {"ddp": _ddp, "fsdp2": _fsdp2, "pipelining": _pipeline}


def _train(way: Callable[[nn.Sequential, str], Setup], device: str) -> list[float]:
    model, step = way(_transformer(device), device)
    # Unlike Adam, SGD shows a gradient that has the wrong scale.
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    losses = []
    for tokens, targets in _batches(device):
        optimizer.zero_grad()
        losses.append(step(tokens, targets).item())
        optimizer.step()
    return losses


def compare(way: str, device: str) -> str:
    """Raise unless each step's loss is that of one process. Return a summary."""
    expected, actual = _train(_alone, device), _train(WAYS[way], device)
    torch.testing.assert_close(actual, expected, rtol=1e-3, atol=0)
    assert all(later < loss for loss, later in itertools.pairwise(actual)), actual
    return (
        f"{way}, {dist.get_world_size()} ranks on {device}: the loss fell from"
        f" {actual[0]:.6f} to {actual[-1]:.6f}; in one process, to {expected[-1]:.6f}"
    )


def main() -> None:
    """Compare all three ways."""
    parser = argparse.ArgumentParser(description=__doc__)
    default = "cuda" if torch.cuda.is_available() else "cpu"
    parser.add_argument("--device", choices=["cpu", "cuda"], default=default)
    device = parser.parse_args().device
    dist.init_process_group("ucxrc")
    if device == "cuda":
        torch.cuda.set_device(0)
    for way in WAYS:
        summary = compare(way, device)
        if dist.get_rank() == 0:
            print(summary, flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
