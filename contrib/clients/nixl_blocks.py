#!/usr/bin/env python3
# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Time NIXL's write and read of many scattered blocks between two agents."""

from __future__ import annotations

import sys
import time
from multiprocessing.connection import Connection
from typing import Any

import cupy
import numpy
from client_common import check, pattern, run_pair
from nixl import nixl_agent, nixl_agent_config

BLOCK = 32 * 2**10
BLOCKS = 4096
ROUNDS = 5


def describe(agent: Any, address: int, order: Any) -> Any:
    """Return the descriptors of a buffer's blocks, in that order."""
    blocks = [(address + int(index) * BLOCK, BLOCK, 0) for index in order]
    return agent.get_xfer_descs(blocks, "VRAM")


def transfer(agent: Any, operation: str, local: Any, remote: Any) -> None:
    """Repeat one transfer, and print its median time."""
    handle = agent.initialize_xfer(operation, local, remote, "target")
    laps = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        state = agent.transfer(handle)
        while state == "PROC":
            state = agent.check_xfer_state(handle)
        laps.append(time.perf_counter() - start)
        if state != "DONE":
            sys.exit(f"{operation} failed")

    agent.release_xfer_handle(handle)
    print(f"{operation:>5} of {BLOCKS} blocks: {numpy.median(laps) * 1e3:.2f} ms")


def side(is_initiator: bool, pipe: Connection) -> None:
    """Scatter one buffer into the target, and gather it into another."""
    arrays = [pattern(BLOCK * BLOCKS, 2 * is_initiator + seed) for seed in (0, 1)]
    agent = nixl_agent(
        "initiator" if is_initiator else "target", nixl_agent_config(backends=["UCX"])
    )
    regions = [(array.data.ptr, array.nbytes, 0, "") for array in arrays]
    registration = agent.register_memory(regions, "VRAM")
    pipe.send((agent.get_agent_metadata(), arrays[0].data.ptr))
    metadata, address = pipe.recv()

    shuffled = numpy.random.default_rng(0).permutation(BLOCKS)
    if is_initiator:
        agent.add_remote_agent(metadata)
        remote = describe(agent, address, shuffled)
        for operation, array in zip(("WRITE", "READ"), arrays, strict=True):
            local = describe(agent, array.data.ptr, range(BLOCKS))
            transfer(agent, operation, local, remote)
        check(arrays[1], arrays[0])
        agent.remove_remote_agent("target")
        pipe.send(None)
    else:
        pipe.recv()
        blocks = cupy.asnumpy(arrays[0]).reshape(BLOCKS, BLOCK)[shuffled]
        check(cupy.asarray(blocks.ravel()), pattern(BLOCK * BLOCKS, 2))

    agent.deregister_memory(registration)


if __name__ == "__main__":
    run_pair(side)
