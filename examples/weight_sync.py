#!/usr/bin/env python3
# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Hand a model's weights from a trainer to an inference engine, after each update.

    directory=$(mktemp -d)
    python examples/weight_sync.py trainer $directory &
    python examples/weight_sync.py engine $directory

The two processes are started apart, and find each other through the directory.
"""

from __future__ import annotations

import argparse
from pathlib import Path

import torch
from torch import nn

import ucx_cuda_rc

VERSIONS, WIDTH, TIMEOUT = 3, 512, 60


def main() -> None:
    """Play one of the two roles."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("role", choices=["trainer", "engine"])
    parser.add_argument("directory", type=Path)
    arguments = parser.parse_args()
    role, path = arguments.role, arguments.directory / "trainer"

    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = nn.Sequential(*(nn.Linear(WIDTH, WIDTH) for _ in range(8))).to(device)
    weights = model.state_dict()

    worker = ucx_cuda_rc.Worker()
    if role == "trainer":
        with worker.listen(path) as listener:
            peer = listener.accept(TIMEOUT)
    else:
        peer = worker.connect(path, TIMEOUT)

    for version in range(VERSIONS):
        if role == "trainer":
            for weight in weights.values():
                weight.add_(torch.randn_like(weight), alpha=0.01)
            # The transfer starts when the update has finished on the current stream.
            request = peer.send(weights, tag=version)
        else:
            request = peer.recv(weights, tag=version)
        request.wait(TIMEOUT)
        checksum = sum(each.view(torch.int32).sum().item() for each in weights.values())
        print(f"{role}: version {version} has the checksum {checksum}")
    worker.close()


if __name__ == "__main__":
    main()
