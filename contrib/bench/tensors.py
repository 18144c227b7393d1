#!/usr/bin/env python3
# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Time lists of tensors between two processes, by a Worker and by PyTorch's own IPC.

A lap runs from the sender's call until it knows that the data has arrived.
"""

from __future__ import annotations

import argparse
import statistics
import time
from collections.abc import Callable
from multiprocessing.connection import Connection

import torch
from torch import Tensor, multiprocessing

import ucx_cuda_rc

TIMEOUT = 60

# A transformer of 32 layers with 1.57 billion parameters
_LAYER = [2048 * 2048] * 4 + [2048 * 4608] * 3 + [2048] * 2
MODEL = [32000 * 2048, *_LAYER * 32, 2048, 32000 * 2048]


class Side:
    """The sender or the receiver."""

    def __init__(self, is_sender: bool, pipe: Connection) -> None:
        self.is_sender, self.pipe = is_sender, pipe
        worker = ucx_cuda_rc.Worker()
        pipe.send(worker.address)
        self.peer = worker.connect(pipe.recv())

    def meet(self) -> None:
        """Return when both sides have come."""
        self.pipe.send(None)
        self.pipe.recv()

    def move(self, tensors: list[Tensor]) -> None:
        """Send or receive by the Worker."""
        (self.peer.send if self.is_sender else self.peer.recv)(tensors).wait(TIMEOUT)

    def fill(self, tensors: list[Tensor]) -> None:
        """Put numbers in the sender's tensors, and clear the receiver's."""
        for number, tensor in enumerate(tensors, 1):
            tensor.fill_(number if self.is_sender else 0)
        torch.cuda.synchronize()

    def median_ms(
        self, tensors: list[Tensor], lap: Callable[[], None], laps: int
    ) -> float:
        """Time the laps after a first one, and check what the last delivered."""
        lap()
        self.fill(tensors)
        times = []
        for _ in range(laps):
            self.meet()
            start = time.perf_counter()
            lap()
            times.append(time.perf_counter() - start)
        check(tensors)
        return statistics.median(times) * 1e3

    def report(self, work: str, baseline: float, ours: float) -> None:
        """Print a row."""
        if self.is_sender:
            print(
                f"| {work} | {baseline:.2f} | {ours:.2f} | {baseline / ours:.2f} |",
                flush=True,
            )


def allocate(lengths: list[int]) -> list[Tensor]:
    """Return tensors of two bytes an element."""
    return [torch.empty(length, dtype=torch.int16, device="cuda") for length in lengths]


def check(tensors: list[Tensor]) -> None:
    """End the program unless each tensor holds its number."""
    wrong = [tensor.ne(number).any() for number, tensor in enumerate(tensors, 1)]
    if torch.stack(wrong).any():
        raise SystemExit("wrong data")


def beside_ipc(side: Side, work: str, lengths: list[int], shares_once: bool) -> None:
    """Compare with PyTorch's IPC, which opens a handle for each tensor."""
    tensors = allocate(lengths)
    shared: list[Tensor] = []

    def by_ipc() -> None:
        if side.is_sender:
            torch.cuda.current_stream().synchronize()
            side.pipe.send([] if shared and shares_once else tensors)
            shared[:] = tensors[:1]
            side.pipe.recv()
            return
        if opened := side.pipe.recv():
            shared[:] = opened
        for tensor, source in zip(tensors, shared, strict=True):
            tensor.copy_(source)
        torch.cuda.current_stream().synchronize()
        side.pipe.send(None)

    ours = side.median_ms(tensors, lambda: side.move(tensors), 15)
    side.report(work, side.median_ms(tensors, by_ipc, 15 if shares_once else 1), ours)
    shared.clear()
    side.meet()


def fresh(side: Side) -> None:
    """Compare with PyTorch's IPC on new memory, which the receiver has to map."""
    lengths = [1 << 27]
    received = [] if side.is_sender else allocate(lengths)

    def by_ipc(tensors: list[Tensor]) -> None:
        if side.is_sender:
            side.pipe.send(tensors)
            side.pipe.recv()
        else:
            tensors[0].copy_(side.pipe.recv()[0])
            torch.cuda.current_stream().synchronize()
            side.pipe.send(None)

    def lap_ms(move: Callable[[list[Tensor]], None]) -> float:
        tensors = received or allocate(lengths)
        side.fill(tensors)
        side.meet()
        start = time.perf_counter()
        move(tensors)
        elapsed = time.perf_counter() - start
        check(tensors)
        side.meet()
        del tensors
        torch.cuda.ipc_collect()
        torch.cuda.empty_cache()
        return elapsed * 1e3

    ours, baseline = (
        statistics.median(lap_ms(move) for _ in range(7))
        for move in (side.move, by_ipc)
    )
    side.report("256 MiB, newly allocated", baseline, ours)


def beside_kernel(side: Side) -> None:
    """Compare with a device synchronize, while the sender runs an unrelated kernel."""
    tensors, other_stream = allocate([1 << 19]), torch.cuda.Stream()
    cycles = torch.cuda.get_device_properties(0).clock_rate * 1000

    def lap_ms(synchronizes: bool) -> float:
        side.fill(tensors)
        side.meet()
        if side.is_sender:
            with torch.cuda.stream(other_stream):
                torch.cuda._sleep(cycles)
        start = time.perf_counter()
        if side.is_sender:
            tensors[0].fill_(1)
            if synchronizes:
                torch.cuda.synchronize()
        side.move(tensors)
        elapsed = time.perf_counter() - start
        check(tensors)
        return elapsed * 1e3

    baseline = lap_ms(True)
    ours = statistics.median(lap_ms(False) for _ in range(3))
    side.report("1 MiB beside a kernel of 1 s", baseline, ours)

    # After a client has left under a kernel, MPS refuses the next ones for a while.
    torch.cuda.synchronize()


def play(rank: int, pipes: tuple[Connection, Connection], only_fresh: bool) -> None:
    """Print the table."""
    side = Side(rank == 0, pipes[rank])
    if side.is_sender:
        print(
            "| Work | Baseline, ms | Worker, ms | Ratio |\n|---|--:|--:|--:|",
            flush=True,
        )
    fresh(side)
    if only_fresh:
        return
    beside_ipc(side, "291 tensors of 3.15 GB in all", MODEL, shares_once=True)
    beside_ipc(side, "20,000 tensors of 32 KiB", [1 << 14] * 20_000, shares_once=False)
    beside_kernel(side)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fresh", action="store_true", help="time only new memory")
    arguments = (multiprocessing.Pipe(), parser.parse_args().fresh)
    # CUDA has not started, and a fork spares two imports of PyTorch.
    multiprocessing.start_processes(play, arguments, nprocs=2, start_method="fork")
