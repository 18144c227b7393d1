# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Processes that form a group, and run the tests' functions."""

from __future__ import annotations

import multiprocessing
import os
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

DEVICES = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]
LIMIT = 60  # Seconds for one test

# A fork saves each rank the imports, which are not safe before a fork beside a GPU.
_context: Any = multiprocessing.get_context(
    "spawn" if "cuda" in DEVICES else "forkserver"
)
_context.set_forkserver_preload(
    ["pytest", "torch.distributed.fsdp", "torch.distributed.pipelining"]
)


@dataclass
class Job:
    """What a test knows in each rank."""

    rank: int
    size: int
    store: str

    def join(
        self, timeout: float = LIMIT / 2, backend: str = "ucxrc", **options: Any
    ) -> None:
        """Make the default group."""
        dist.init_process_group(
            backend,
            store=dist.FileStore(self.store),
            rank=self.rank,
            world_size=self.size,
            timeout=timedelta(seconds=timeout),
            **options,
        )


def _serve(job: Job, pipe: Connection, environment: dict[str, str]) -> None:
    os.environ.update(environment)
    import ucx_cuda_rc.torch  # noqa: F401

    torch.set_num_threads(1)
    while call := pipe.recv():
        function, arguments = call
        try:
            function(job, **arguments)
        except BaseException:  # noqa: BLE001 - pytest's failures are no Exceptions.
            pipe.send(f"rank {job.rank}: {traceback.format_exc()}")
        else:
            pipe.send(None)


class Ranks:
    """The processes of one job. After a failure, the next call gets new ones."""

    def __init__(self, size: int, directory: Path, joined: bool = True) -> None:
        self._size, self._directory, self._joined = size, directory, joined
        self._pipes: list[Connection] = []
        self._processes: list[Any] = []

    def _start(self) -> None:
        store = str(self._directory / f"store-{time.monotonic_ns()}")
        for rank in range(self._size):
            pipe, far_end = _context.Pipe()
            arguments = (Job(rank, self._size, store), far_end, dict(os.environ))
            process = _context.Process(target=_serve, args=arguments, daemon=True)
            process.start()
            far_end.close()
            self._pipes.append(pipe)
            self._processes.append(process)
        if self._joined:
            self.run(Job.join)

    def run(
        self, function: Callable[..., None], dies: int | None = None, **arguments: Any
    ) -> None:
        """Call the function in every rank. All must return, but for one that dies."""
        if not self._processes:
            self._start()
        for pipe in self._pipes:
            pipe.send((function, arguments))
        failure = self._collect(dies)
        if dies is not None:
            self._processes[dies].join(LIMIT)
        if failure is not None:
            self.kill()
            raise AssertionError(failure)

    def _collect(self, dies: int | None) -> str | None:
        busy: dict[Any, int] = {pipe: rank for rank, pipe in enumerate(self._pipes)}
        deadline = time.monotonic() + LIMIT
        while busy:
            ready: list[Any] = wait(list(busy), deadline - time.monotonic())
            if not ready:
                return f"ranks {list(busy.values())} hang"
            for pipe in ready:
                rank = busy.pop(pipe)
                try:
                    failure: str | None = pipe.recv()
                except EOFError:
                    failure = None if rank == dies else f"rank {rank} died"
                if failure is not None:
                    return failure
        return None

    def close(self) -> None:
        """Let the living ranks exit, which they must do cleanly."""
        living = []
        for pipe, process in zip(self._pipes, self._processes, strict=True):
            if process.is_alive():
                pipe.send(None)
                living.append(process)
        for process in living:
            process.join(LIMIT / 4)
        codes = [process.exitcode for process in living]
        self.kill()
        assert all(code == 0 for code in codes), codes

    def kill(self) -> None:
        """End the ranks at once."""
        for process in self._processes:
            process.kill()
            process.join()
        self._pipes, self._processes = [], []
