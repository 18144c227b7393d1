#!/usr/bin/env python3
# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Time a 3D diffusion of several fields, whose halos MPI exchanges at each step.

Each rank has a slab of a periodic box. It needs CuPy.
"""

from __future__ import annotations

import argparse
import sys
import time
from typing import Any

import cupy
from mpi4py import MPI

# The planes before the first and after the last are halos.
_DIFFUSE = cupy.ElementwiseKernel(
    "raw float32 u, int32 n, int32 depth",
    "raw float32 next",
    """
    const int x = i % n, y = i / n % n, plane = i / (n * n);
    const int at = (plane + 1 + plane / depth * 2) * n * n, row = at + y * n;
    next[row + x] = 0.4f * u[row + x] + 0.1f * (
        u[row + (x + 1) % n] + u[row + (x + n - 1) % n] +
        u[at + (y + 1) % n * n + x] + u[at + (y + n - 1) % n * n + x] +
        u[row + x + n * n] + u[row + x - n * n]);
    """,
    "diffuse",
)


def simulate(world: Any, box: Any, steps: int) -> tuple[Any, float]:
    """Return this rank's slab after the steps, and the seconds of one."""
    fields, depth, side = box.shape[0], box.shape[1] // world.size, box.shape[2]
    slabs = [cupy.zeros((fields, depth + 2, side, side), "f4") for _ in range(2)]
    slabs[0][:, 1:-1] = box[:, world.rank * depth : (world.rank + 1) * depth]
    after, before = (world.rank + 1) % world.size, (world.rank - 1) % world.size
    exchanges = [
        [
            request
            for tag, field in enumerate(slab)
            for request in (
                world.Recv_init(field[0], before, 2 * tag),
                world.Recv_init(field[-1], after, 2 * tag + 1),
                world.Send_init(field[-2], after, 2 * tag),
                world.Send_init(field[1], before, 2 * tag + 1),
            )
        ]
        for slab in slabs
    ]

    laps = []
    for step in range(steps):
        start = time.perf_counter()
        cupy.cuda.get_current_stream().synchronize()
        MPI.Prequest.Startall(exchanges[step % 2])
        MPI.Request.Waitall(exchanges[step % 2])
        size = fields * depth * side * side
        _DIFFUSE(slabs[step % 2], side, depth, slabs[1 - step % 2], size=size)
        laps.append(time.perf_counter() - start)

    for request in exchanges[0] + exchanges[1]:
        request.Free()
    return slabs[steps % 2][:, 1:-1], sorted(laps)[steps // 2]


def main() -> None:
    """Run on all ranks, and check against the whole box on one."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=96, help="points, each way")
    parser.add_argument("--fields", type=int, default=32)
    parser.add_argument("--steps", type=int, default=200)
    options = parser.parse_args()
    world = MPI.COMM_WORLD
    if options.side % world.size:
        parser.error("--side must be a multiple of the number of ranks")

    box = cupy.random.default_rng(0).random((options.fields, *[options.side] * 3), "f4")
    slab, seconds = simulate(world, box, options.steps)
    whole, _ = simulate(MPI.COMM_SELF, box, options.steps)
    if not cupy.array_equal(slab, cupy.split(whole, world.size, axis=1)[world.rank]):
        sys.exit("wrong data")
    if world.rank == 0:
        halos = f"{2 * options.fields} halos of {4 * options.side**2} B"
        print(f"{world.size} ranks, {halos} each: {seconds * 1e6:.0f} us per step")


if __name__ == "__main__":
    main()
