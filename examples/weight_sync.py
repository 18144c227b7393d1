#!/usr/bin/env python3
# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Hand a model's weights from a trainer to an inference engine, after each update.

    directory=$(mktemp -d)
    python examples/weight_sync.py trainer $directory &
    python examples/weight_sync.py engine $directory

The two processes are started apart, and swap their addresses through the directory.
"""

from __future__ import annotations

import argparse
import time
from pathlib import Path

import torch
from torch import nn

import ucx_cuda_rc

VERSIONS, WIDTH, TIMEOUT = 3, 512, 60


def swap(address: bytes, own: Path, other: Path) -> bytes:
    """Leave this process's address in a file, and take the other's."""
    draft = own.with_suffix(".draft")
    draft.write_bytes(address)
    draft.rename(own)
    deadline = time.monotonic() + TIMEOUT
    while not other.exists() and time.monotonic() < deadline:
        time.sleep(0.05)
    address = other.read_bytes()
    other.unlink()
    return address


def main() -> None:
    """Play one of the two roles."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("role", choices=["trainer", "engine"])
    parser.add_argument("directory", type=Path)
    arguments = parser.parse_args()
    role, directory = arguments.role, arguments.directory
    other = "engine" if role == "trainer" else "trainer"

    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = nn.Sequential(*(nn.Linear(WIDTH, WIDTH) for _ in range(8))).to(device)
    weights = list(model.state_dict().values())

    worker = ucx_cuda_rc.Worker()
    peer = worker.connect(swap(worker.address, directory / role, directory / other))

    for version in range(VERSIONS):
        if role == "trainer":
            for weight in weights:
                weight.add_(torch.randn_like(weight), alpha=0.01)
            # The transfer starts when the update has finished on the current stream.
            request = peer.send(weights, tag=version)
        else:
            request = peer.recv(weights, tag=version)
        request.wait(TIMEOUT)
        checksum = sum(weight.view(torch.int32).sum().item() for weight in weights)
        print(f"{role}: version {version} has the checksum {checksum}")
    worker.close()


if __name__ == "__main__":
    main()
