#!/usr/bin/env python3
# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Time PyTorch's own IPC on the blocks of nixl_blocks.py, with no UCX at all."""

from __future__ import annotations

import argparse
import statistics
import time
from multiprocessing.connection import Connection

import torch
import torch.multiprocessing  # It lets a pipe carry a CUDA tensor.
from client_common import run_pair

LAYERS = 32
ROUNDS = 7


def side(is_initiator: bool, pipe: Connection) -> None:
    """Scatter the blocks of each layer by one indexed copy, and gather them back."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--blocks", type=int, default=4096)
    parser.add_argument("--block-size", type=int, default=32768, metavar="BYTES")
    options = parser.parse_args()
    shape = (LAYERS, options.blocks // LAYERS, options.block_size // 8)
    own = torch.randint(2**62, shape, device="cuda")
    torch.cuda.synchronize()
    if not is_initiator:
        pipe.send(own)
        pipe.recv()
        return

    remote, back = pipe.recv(), torch.empty_like(own)
    order = torch.randperm(shape[1], device="cuda")
    for operation in ("WRITE", "READ"):
        laps = []
        for _ in range(ROUNDS):
            start = time.perf_counter()
            for layer in range(LAYERS):
                if operation == "WRITE":
                    remote[layer].index_copy_(0, order, own[layer])
                else:
                    torch.index_select(remote[layer], 0, order, out=back[layer])
            torch.cuda.current_stream().synchronize()
            laps.append(time.perf_counter() - start)
        median = statistics.median(laps) * 1e3
        print(f"{operation:>5} of {options.blocks} blocks: {median:.2f} ms")

    assert torch.equal(back, own), "wrong data"
    del remote
    pipe.send(None)


if __name__ == "__main__":
    run_pair(side)
