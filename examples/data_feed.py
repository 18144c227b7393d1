# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Feed batches of varying shape from a loader process to a trainer.

    path=$(mktemp -d)/feed
    python examples/data_feed.py loader $path &
    python examples/data_feed.py trainer $path

Either may start first, and the trainer knows no batch's shape beforehand.
"""

from __future__ import annotations

import argparse
import random

import torch
from torch import nn

import ucx_cuda_rc

STEPS, VOCABULARY, TIMEOUT = 60, 32, 60
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def load(peer: ucx_cuda_rc.Peer) -> None:
    """Send sequences that count upwards, and then None."""
    for step in range(STEPS):
        rows, length = random.randint(4, 16), random.randint(8, 64)
        starts = torch.randint(VOCABULARY, (rows, 1), device=DEVICE)
        tokens = (starts + torch.arange(length + 1, device=DEVICE)) % VOCABULARY
        batch = {"step": step, "inputs": tokens[:, :-1], "labels": tokens[:, 1:]}
        # A send ends only after its receive, so the loader stays one batch ahead.
        peer.send_object(batch).wait(TIMEOUT)
    peer.send_object(None).wait(TIMEOUT)


def train(peer: ucx_cuda_rc.Peer) -> None:
    """Learn to predict the next token."""
    model = nn.Sequential(nn.Embedding(VOCABULARY, 64), nn.Linear(64, VOCABULARY))
    optimizer = torch.optim.SGD(model.to(DEVICE).parameters(), lr=0.5)

    # The next batch arrives while the GPU is still busy with the last step.
    while (batch := peer.recv_object().wait(TIMEOUT)) is not None:
        loss = nn.functional.cross_entropy(model(batch["inputs"]).mT, batch["labels"])
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        if batch["step"] % 10 == 0:
            shape = tuple(batch["inputs"].shape)
            print(f"step {batch['step']}: shape {shape}, loss {loss.item():.3f}")


def main() -> None:
    """Play one of the two roles."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("role", choices=["loader", "trainer"])
    parser.add_argument("path")
    arguments = parser.parse_args()

    with ucx_cuda_rc.Worker() as worker:
        if arguments.role == "loader":
            load(worker.connect(arguments.path, TIMEOUT))
        else:
            with worker.listen(arguments.path) as listener:
                train(listener.accept(TIMEOUT))


if __name__ == "__main__":
    main()
