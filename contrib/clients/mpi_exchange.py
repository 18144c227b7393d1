#!/usr/bin/env python3
# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Time an exchange of GPU buffers between the neighbours in a ring of MPI ranks."""

from __future__ import annotations

import statistics
import time

from client_common import Buffer, check, parser, pattern, use_gpu
from mpi4py import MPI

SIZES = (4 * 2**10, 2**20, 16 * 2**20)
MESSAGES = 16
ROUNDS = 50


def parts(buffer: Buffer) -> list[Buffer]:
    """Cut a buffer into messages."""
    size = buffer.size // MESSAGES
    return [Buffer(size, buffer.address + index * size) for index in range(MESSAGES)]


def main() -> None:
    """Send some buffers to the next rank, while those of the last one arrive."""
    is_quick = parser(__doc__).parse_args().quick
    use_gpu()
    world = MPI.COMM_WORLD
    after, before = (world.rank + 1) % world.size, (world.rank - 1) % world.size
    for size in SIZES[:2] if is_quick else SIZES:
        total = size * MESSAGES
        sent = Buffer(total).write(pattern(total, world.rank))
        received = Buffer(total).write(bytes(total))
        outgoing, incoming, laps = parts(sent), parts(received), []
        for _ in range(2 if is_quick else ROUNDS):
            start = time.perf_counter()
            requests = [world.Irecv(buffer, before) for buffer in incoming]
            requests += [world.Isend(buffer, after) for buffer in outgoing]
            MPI.Request.Waitall(requests)
            laps.append(time.perf_counter() - start)

        check(received.read(), pattern(total, before))
        if world.rank == 0:
            print(f"{MESSAGES} x {size:>8} B: {statistics.median(laps) * 1e6:.1f} us")


if __name__ == "__main__":
    main()
