# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""The model and the data of all five programs. Each step takes the whole data set."""

import json
import sys

import torch
import torch.distributed as dist
from torch import nn

SAMPLES, WIDTH, STEPS, RATE = 48, 16, 8, 0.5


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.up, self.down = nn.Linear(WIDTH, 48), nn.Linear(48, WIDTH)

    def forward(self, inputs, labels):
        return {
            "loss": nn.functional.mse_loss(self.down(self.up(inputs).tanh()), labels)
        }


def dataset():
    inputs = torch.randn(SAMPLES, WIDTH, generator=torch.Generator().manual_seed(1))
    return [{"inputs": row, "labels": row.flip(0)} for row in inputs]


def batch(device, part=0, parts=1):
    columns = torch.utils.data.default_collate(dataset()[part::parts])
    return {name: column.to(device) for name, column in columns.items()}


def train(model, columns):
    optimizer = torch.optim.SGD(model.parameters(), RATE)
    for _ in range(STEPS):
        optimizer.zero_grad()
        model(**columns)["loss"].backward()
        optimizer.step()


@torch.no_grad()
def loss(model, device):
    return model(**batch(device))["loss"].item()


def report(model, device, is_local_main):
    """Print what check.py wants to know of this rank."""
    facts = {
        "loss": loss(model, device),
        "is_local_main": is_local_main,
        "backend": dist.group.WORLD.name(),
        "device": next(model.parameters()).device.type,
    }
    sys.stdout.write(f"\nresult {json.dumps(facts)}\n")
