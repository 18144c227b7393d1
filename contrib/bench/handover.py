#!/usr/bin/env python3
# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Time a Worker on each kind of memory, on short hops and on objects.

Each row has its own baseline. Two processes share a GPU, and the data is checked.
"""

from __future__ import annotations

import argparse
import ctypes
import functools
import json
import statistics
import subprocess
import sys
import time
import types
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_size_t, c_uint64
from multiprocessing.connection import Connection
from typing import Any

import torch
from torch import Tensor, multiprocessing

import ucx_cuda_rc
from ucx_cuda_rc.driver import call

TIMEOUT, KIB, MIB = 20, 2**10, 2**20
LARGE = 128 * MIB


class Side:
    """The sender or the receiver."""

    def __init__(self, is_sender: bool, pipe: Connection, queue: Any) -> None:
        self.is_sender, self.pipe, self.queue = is_sender, pipe, queue
        torch.zeros(1, device="cuda")
        worker = ucx_cuda_rc.Worker()
        self.peer = worker.connect(self.meet(worker.address))
        self.move(torch.zeros(1, device="cuda"))

    def meet(self, value: Any = None) -> Any:
        """Return the other side's value, when both have come."""
        self.pipe.send(value)
        return self.pipe.recv()

    def move(self, tensors: Tensor | list[Tensor]) -> None:
        """Send or receive by the Worker."""
        (self.peer.send if self.is_sender else self.peer.recv)(tensors).wait(TIMEOUT)

    def lap(self, work: Callable[[], object]) -> float:
        """Return the microseconds that the sender takes, from a common start."""
        torch.cuda.synchronize()
        self.meet()
        self.move([])
        start = time.perf_counter()
        work()
        return (time.perf_counter() - start) * 1e6

    def median(self, work: Callable[[], object], laps: int = 7) -> float:
        """Time several laps."""
        return statistics.median(self.lap(work) for _ in range(laps))

    def checked(self, tensor: Tensor, work: Callable[[], object]) -> list[float]:
        """Return the times of the first lap, and of the median one after that."""
        tensor.fill_(self.is_sender)
        times = [self.lap(work), self.median(work)]
        check(tensor, 1)
        return times

    def report(self, work: str, baseline: float, ours: float) -> None:
        """Print the sender's times."""
        if self.is_sender:
            print(f"| {work} | {baseline:.1f} | {ours:.1f} |", flush=True)


def check(tensor: Tensor, value: int) -> None:
    """End the program unless each element has that value."""
    if tensor.ne(value).any():
        raise SystemExit("wrong data")


def on_gpu(size: int) -> Tensor:
    """Return bytes from PyTorch's allocator."""
    return torch.empty(size, dtype=torch.uint8, device="cuda")


def hops(side: Side) -> None:
    """Compare half a round trip with that of UCP's tag messages, from C."""
    command = [sys.executable, "-m", "ucx_cuda_rc", "perftest", "--local", "--json"]
    command += ["-t", "tag_lat", "-s", "4k,1m", "--duration", "100ms"]
    output = subprocess.check_output(command) if side.is_sender else b""
    results = json.loads(output + side.meet(output))["results"]
    calls = (side.peer.send, side.peer.recv)[:: 1 if side.is_sender else -1]

    def round_trips(tensor: Tensor) -> None:
        for _ in range(200):
            for post in calls:
                post(tensor).wait(TIMEOUT)

    for name, result in zip(("4 KiB", "1 MiB"), results, strict=True):
        tensor = on_gpu(result["size"])
        ours = side.checked(tensor, functools.partial(round_trips, tensor))[1] / 400
        side.report(f"A hop of {name} (`tag_lat`)", result["latency_avg_us"], ours)


def many(side: Side) -> None:
    """Compare a long list with PyTorch's copy of it within one process."""
    tensors, copies = ([on_gpu(32 * KIB) for _ in range(20_000)] for _ in range(2))
    for tensor in tensors[::97]:
        tensor.fill_(side.is_sender)

    def copy() -> None:
        if side.is_sender:
            torch._foreach_copy_(copies, tensors)
            torch.cuda.synchronize()

    ours = side.median(lambda: side.move(tensors), 9)
    check(torch.cat(tensors[::97]), 1)
    side.report("20,000 tensors of 32 KiB (`_foreach_copy_`)", side.median(copy), ours)


def host(side: Side) -> None:
    """Compare host memory with a memcpy within one process."""
    gpu, pageable = on_gpu(LARGE), torch.ones(LARGE, dtype=torch.uint8)

    def copy(source: Tensor, target: Tensor) -> None:
        if side.is_sender:
            target.copy_(source)
            torch.cuda.synchronize()

    for kind, memory in ("pinned", pageable.pin_memory()), ("pageable", pageable):
        for way, pair in ("from", (memory, gpu)), ("to", (gpu, memory)):
            tensor = pair[not side.is_sender]
            first, ours = side.checked(tensor, functools.partial(side.move, tensor))
            baseline = side.median(functools.partial(copy, *pair), 3)
            side.report(f"128 MiB {way} {kind} memory (`cuMemcpy`)", baseline, ours)
            if (way, kind) == ("from", "pinned"):
                side.report("The first such transfer", baseline, first)

    # A new thread has no context.
    with ThreadPoolExecutor(1) as thread:
        tensor = pageable if side.is_sender else gpu
        ours = side.checked(tensor, lambda: thread.submit(side.move, tensor).result())[
            1
        ]
    baseline = side.median(functools.partial(copy, pageable, gpu), 3)
    side.report("128 MiB from a sender without CUDA (`cuMemcpy`)", baseline, ours)


def unshareable(kind: str) -> Tensor:
    """Return memory that CUDA cannot share. It is never freed."""
    address, size, zero = c_uint64(), c_size_t(LARGE), c_uint64(0)
    if kind == "the default pool":
        call("cuMemAllocAsync", byref(address), size, None)
    elif kind == "managed memory":
        call("cuMemAllocManaged", byref(address), size, 1)
    else:
        # Pinned on GPU 0, with no type of handle, to be read and written there
        handle, properties = c_uint64(), (ctypes.c_int * 8)(1, 0, 1, 0)
        call("cuMemAddressReserve", byref(address), size, zero, zero, zero)
        call("cuMemCreate", byref(handle), size, properties, zero)
        call("cuMemMap", address, size, zero, handle, zero)
        call("cuMemSetAccess", address, size, (ctypes.c_int * 3)(1, 0, 3), c_size_t(1))
    interface = {"shape": (LARGE,), "typestr": "|u1", "data": (address.value, False)}
    owner = types.SimpleNamespace(__cuda_array_interface__=interface)
    return torch.as_tensor(owner, device="cuda")


def staged(side: Side) -> None:
    """Compare memory that needs staging with a clone of it, which needs none."""
    plain = on_gpu(LARGE)
    images = plain.view(torch.int16).view(64, 64, 128, 128)
    kinds = "the default pool", "VMM without handles", "managed memory"
    cases = [(kind, unshareable(kind), plain) for kind in kinds]
    last = images.contiguous(memory_format=torch.channels_last)

    def clone(tensor: Tensor) -> None:
        layout = torch.contiguous_format
        side.move(tensor.clone(memory_format=layout) if side.is_sender else tensor)

    for kind, sent, received in *cases, ("`channels_last`", last, images):
        tensor = sent if side.is_sender else received
        ours = side.checked(tensor, functools.partial(side.move, tensor))[1]
        baseline = side.checked(tensor, functools.partial(clone, tensor))[1]
        side.report(f"128 MiB from {kind} (a clone)", baseline, ours)


def _feed(side: Side, by_queue: bool) -> tuple[Callable[[Any], Any], Callable[[], Any]]:
    if by_queue:
        return side.queue.put, lambda: side.queue.get(timeout=TIMEOUT)
    return (
        lambda batch: side.peer.send_object(batch).wait(TIMEOUT),
        lambda: side.peer.recv_object().wait(TIMEOUT),
    )


def _batch_times(side: Side, size: int, is_new: bool) -> list[float]:
    """Time how a batch is filled, sent, read and acknowledged, by Queue and by us."""
    kept = [on_gpu(size)] if side.is_sender and not is_new else []

    def work(put: Callable[[Any], Any], get: Callable[[], Any]) -> None:
        if side.is_sender:
            put({"step": 7, "x": (kept[0] if kept else on_gpu(size)).fill_(7)})
            side.pipe.recv()
        else:
            batch = get()
            if batch["x"].view(torch.int64).min().item() != 0x0707070707070707:
                raise SystemExit("wrong data")
            del batch
            side.pipe.send(None)

    def lap(by_queue: bool) -> float:
        elapsed = side.lap(functools.partial(work, *_feed(side, by_queue)))
        if is_new and side.is_sender:
            torch.cuda.ipc_collect()
            torch.cuda.empty_cache()
        return elapsed

    # The two alternate, since the CPU's speed drifts.
    times: dict[bool, list[float]] = {True: [], False: []}
    for by_queue in [True, False] * 4:
        times[by_queue] += [lap(by_queue) for _ in range(8)][2:]
    return list(map(statistics.median, times.values()))


def objects(side: Side) -> None:
    """Compare send_object() with torch.multiprocessing.Queue."""
    for allocator in "", ", expandable":
        torch.cuda.empty_cache()
        settings = f"expandable_segments:{bool(allocator)}"
        torch._C._accelerator_setAllocatorSettings(settings)
        for name, size in ("4 KiB", 4 * KIB), ("1 MiB", MIB), ("256 MiB", 256 * MIB):
            for age in "reused", "new":
                times = _batch_times(side, size, age == "new")
                side.report(f"A {age} batch of {name}{allocator} (`Queue`)", *times)
    torch._C._accelerator_setAllocatorSettings("expandable_segments:False")


def trainer(side: Side) -> None:
    """Compare a step beside a feed of 4 MiB batches with the step alone."""
    steps, batch = 25, on_gpu(4 * MIB)
    weights = torch.zeros(8192, 8192, dtype=torch.bfloat16, device="cuda")

    def train(get: Callable[[], Any]) -> None:
        for _ in range(steps):
            activations = weights + get()["x"].max()
            for _ in range(7):
                activations = activations @ weights
        torch.cuda.synchronize()

    def run(put: Callable[[Any], Any], get: Callable[[], Any]) -> None:
        if side.is_sender:
            for _ in range(steps):
                put({"x": torch.ones_like(batch)})
        else:
            train(get)
        side.meet()

    def alone() -> None:
        if not side.is_sender:
            train(lambda: {"x": batch})
        side.meet()

    fed = functools.partial(run, *_feed(side, by_queue=False))
    ours, baseline = (side.median(work, 3) / steps for work in (fed, alone))
    side.report("A trainer's step beside its feed (the step alone)", baseline, ours)


PARTS = {part.__name__: part for part in (host, staged, hops, many, trainer, objects)}


def play(rank: int, pipes: list[Connection], queue: Any, parts: list[str]) -> None:
    """Print the rows."""
    side = Side(rank == 0, pipes[rank], queue)
    for part in parts:
        PARTS[part](side)
    side.meet()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    names = parser.parse_args().parts
    print("| Work (baseline) | Baseline, µs | Worker, µs |\n|---|--:|--:|", flush=True)

    # CUDA has not started, and a fork spares two imports of PyTorch.
    context = multiprocessing.get_context("fork")
    arguments = (context.Pipe(), context.Queue(), names)
    multiprocessing.start_processes(play, arguments, nprocs=2, start_method="fork")
