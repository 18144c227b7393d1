#!/usr/bin/env python3
# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Time NIXL's write and read of many scattered blocks between two agents."""

from __future__ import annotations

import argparse
import functools
import importlib
import random
import statistics
import sys
import time
from multiprocessing.connection import Connection
from typing import Any

import numpy
from client_common import Buffer, check, parser, pattern, run_pair, use_gpu

# They keep the memory of the buffers that PyTorch gave.
_tensors: list[Any] = []


def allocate(options: argparse.Namespace) -> Buffer:
    """Return a buffer for all the blocks."""
    size = options.blocks * options.block_size
    if not options.torch:
        return Buffer(size)

    torch = importlib.import_module("torch")
    _tensors.append(torch.empty(size, dtype=torch.uint8, device="cuda"))
    return Buffer(size, _tensors[-1].data_ptr())


def transfer(agent: Any, operation: str, local: Any, remote: Any, rounds: int) -> float:
    """Repeat one transfer, and return its median time."""
    handle = agent.initialize_xfer(operation, local, remote, "target")
    laps = []
    for _ in range(rounds):
        start = time.perf_counter()
        state = agent.transfer(handle)
        while state == "PROC":
            state = agent.check_xfer_state(handle)
        laps.append(time.perf_counter() - start)
        if state != "DONE":
            sys.exit(f"{operation} failed")

    agent.release_xfer_handle(handle)
    return statistics.median(laps)


def side(options: argparse.Namespace, is_initiator: bool, pipe: Connection) -> None:
    """Scatter one buffer into the target, and gather it into another."""
    use_gpu()
    block, size = options.block_size, options.blocks * options.block_size
    buffers = [allocate(options) for _ in range(1 + is_initiator)]
    for seed, buffer in enumerate(buffers):
        buffer.write(pattern(size, seed + 2 * is_initiator))

    nixl = importlib.import_module(options.package)
    config = nixl.nixl_agent_config(
        backends=["UCX"],
        enable_prog_thread=not options.no_progress_thread,
        num_threads=options.threads,
    )
    agent = nixl.nixl_agent("initiator" if is_initiator else "target", config)
    regions = [(buffer.address, size, 0, "") for buffer in buffers]
    registration = agent.register_memory(regions, "VRAM")
    pipe.send((agent.get_agent_metadata(), buffers[0].address))
    metadata, address = pipe.recv()

    def describe(base: int, order: Any) -> Any:
        blocks = [(base + index * block, block, 0) for index in order]
        return agent.get_xfer_descs(blocks, "VRAM")

    shuffled = random.Random(0).sample(range(options.blocks), options.blocks)
    if is_initiator:
        agent.add_remote_agent(metadata)
        remote = describe(address, shuffled)
        for operation, buffer in zip(("WRITE", "READ"), buffers, strict=True):
            local = describe(buffer.address, range(options.blocks))
            median = transfer(agent, operation, local, remote, options.rounds)
            print(f"{operation:>5} of {options.blocks} blocks: {median * 1e3:.2f} ms")
        check(buffers[1].read(), pattern(size, 2))
        agent.remove_remote_agent("target")
        pipe.send(None)
    else:
        # Without its progress thread, an agent answers only when it is called.
        while options.no_progress_thread and not pipe.poll(0.001):
            agent.get_new_notifs()
        pipe.recv()
        blocks = numpy.frombuffer(buffers[0].read(), "u1").reshape(-1, block)
        check(blocks[shuffled].tobytes(), pattern(size, 2))

    agent.deregister_memory(registration)


def main() -> None:
    """Read the options, and run both sides."""
    arguments = parser(__doc__)
    arguments.add_argument("--blocks", type=int, default=4096)
    arguments.add_argument("--block-size", type=int, default=32768, metavar="BYTES")
    arguments.add_argument("--rounds", type=int, default=7)
    arguments.add_argument("--torch", action="store_true", help="allocate by PyTorch")
    arguments.add_argument("--no-progress-thread", action="store_true")
    arguments.add_argument(
        "--threads", type=int, default=0, help="size of NIXL's pool; vLLM has 4"
    )
    arguments.add_argument("--package", default="nixl", help="such as nixl_cu13")
    options = arguments.parse_args()
    if options.quick:
        options.blocks, options.rounds = 256, 2
    run_pair(functools.partial(side, options))


if __name__ == "__main__":
    main()
