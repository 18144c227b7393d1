#!/usr/bin/env python3
# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Time an exchange of GPU buffers between the neighbours in a ring of MPI ranks."""

from __future__ import annotations

import time

import numpy
from client_common import check, pattern
from mpi4py import MPI

SIZES = (4 * 2**10, 2**20, 16 * 2**20)
MESSAGES = 16
ROUNDS = 50


def main() -> None:
    """Send some buffers to the next rank, while those of the last one arrive."""
    world = MPI.COMM_WORLD
    after, before = (world.rank + 1) % world.size, (world.rank - 1) % world.size
    for size in SIZES:
        sent, received = (
            pattern(size * MESSAGES, world.rank),
            pattern(size * MESSAGES, 99),
        )
        parts = [slice(index * size, (index + 1) * size) for index in range(MESSAGES)]
        pairs = [(received[part], sent[part]) for part in parts]
        laps = []
        for _ in range(ROUNDS):
            start = time.perf_counter()
            requests = [world.Irecv(buffer, before) for buffer, _ in pairs]
            requests += [world.Isend(buffer, after) for _, buffer in pairs]
            MPI.Request.Waitall(requests)
            laps.append(time.perf_counter() - start)

        check(received, pattern(size * MESSAGES, before))
        if world.rank == 0:
            print(f"{MESSAGES} x {size:>8} B: {numpy.median(laps) * 1e6:.1f} us")


if __name__ == "__main__":
    main()
