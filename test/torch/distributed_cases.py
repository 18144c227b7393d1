# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""One rank of run_distributed_test.py: load PyTorch's cases, and run those asked for."""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
import re
import threading
import time
import traceback
import unittest
from collections.abc import Callable
from datetime import timedelta
from multiprocessing.connection import Connection
from multiprocessing.synchronize import Barrier
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

import ucx_cuda_rc.torch  # noqa: F401

# PyTorch reserves many cases for a named backend. They run here, apart from these.
RESERVED = re.compile("nccl|gloo|mpi", re.IGNORECASE)
FOREIGN = {
    "monitored_barrier": "needs monitored_barrier, which PyTorch allows only for gloo",
    "sparse": "needs sparse tensors",
    "any_source": "needs a receive from any source",
    "nccl_high_priority": "makes a group of NCCL's",
    "mixed_backend": "makes a group of NCCL's",
    "barrier_timeout_arg": "expects the text of gloo's error",
}
MODULE = "torch.testing._internal.distributed.distributed_test"
ONE_GPU_EACH = "needs a GPU for each rank"


def _needs_a_gpu(case: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(case)
    def checked(*arguments: object) -> None:
        if not torch.cuda.is_available():
            raise unittest.SkipTest("needs a GPU")
        case(*arguments)

    return checked


def _load(barrier: Barrier) -> Any:
    """Return the class of the cases, told that all ranks share GPU 0."""
    common: Any = importlib.import_module("torch.testing._internal.common_distributed")
    for backends in common.DistTestCases.backend_feature.values():
        backends.add("ucxrc")
    common.skip_if_no_gpu = _needs_a_gpu
    common.skip_if_small_worldsize = lambda case: case
    common.init_multigpu_helper = lambda size, _: {rank: [0] for rank in range(size)}
    module = importlib.import_module(MODULE)

    # PyTorch's own barrier polls files ten times a second.
    def meet(*_arguments: object, **_options: object) -> None:
        barrier.wait()

    bases = (module.TestDistBackend, module.DistributedTest._DistTestBase)
    return type("Cases", bases, {"_barrier": meet})


def _reason_to_skip(cases: Any, name: str) -> str | None:
    for word, reason in FOREIGN.items():
        if word in name:
            return reason
    why: str | None = getattr(getattr(cases, name), "__unittest_skip_why__", None)
    return None if why is None or RESERVED.search(why) else why


def _abort_when_broken(barrier: Barrier) -> None:
    """Free this rank from its collectives when another rank has left the case."""
    while True:
        time.sleep(0.1)
        if barrier.broken:
            for group in list(dist.distributed_c10d._world.pg_map):
                if group.name() == "ucxrc":
                    group.abort()


def _run(cases: Any, name: str, rank: int, directory: str) -> None:
    os.environ["TEMP_DIR"] = directory
    Path(directory, "test_dir").mkdir(exist_ok=True)
    module: Any = importlib.import_module(MODULE)
    module.INIT_METHOD = f"file://{directory}/second-store"
    # With a file, this case reloads a static graph in training, and fails on gloo too.
    if name == "test_DistributedDataParallel":
        module.INIT_METHOD = "env://"
    # These build their model only for a backend that they know by name.
    module.BACKEND = "gloo" if "accumulate_gradients_no_sync" in name else "ucxrc"

    case = cases(name)
    case.rank, case.file_name = rank, f"{directory}/store"
    dist.init_process_group(
        "ucxrc",
        case.init_method,
        timedelta(seconds=60),
        int(case.world_size),
        rank,
    )
    torch.manual_seed(1234)
    case._barrier()
    getattr(cases, name)(case)
    case._barrier()


def _classify(error: BaseException) -> tuple[str, str]:
    if isinstance(error, SystemExit):
        common = importlib.import_module("torch.testing._internal.common_distributed")
        for key, skip in common.TEST_SKIPS.items():
            if skip.exit_code == error.code:
                return "skipped", ONE_GPU_EACH if "multi-gpu" in key else skip.message
    if isinstance(error, unittest.SkipTest):
        return "skipped", str(error)
    if re.search("invalid device (ordinal|id)", str(error), re.IGNORECASE):
        return "skipped", ONE_GPU_EACH
    if not torch.cuda.is_available() and re.search("accelerator|CUDA", str(error)):
        return "skipped", "needs a GPU"
    traceback.print_exception(error)
    return "failed", f"{type(error).__name__}: {error}".splitlines()[0]


def serve(rank: int, size: int, pipe: Connection, barrier: Barrier, log: Path) -> None:
    """Send the cases' names, each with a reason to skip it or None; then outcomes."""
    with log.open("a") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    os.environ.update(BACKEND="ucxrc", WORLD_SIZE=str(size), RANK=str(rank))
    cases = _load(barrier)
    threading.Thread(target=_abort_when_broken, args=[barrier], daemon=True).start()
    names = unittest.defaultTestLoader.getTestCaseNames(cases)
    pipe.send({name: _reason_to_skip(cases, name) for name in names})

    while True:
        name, directory = pipe.recv()
        print(f"rank {rank} starts {name}", flush=True)
        try:
            _run(cases, name, rank, directory)
            outcome, ended = ("passed", ""), time.monotonic()
        except BaseException as error:  # noqa: BLE001 - A case skips by exiting.
            outcome, ended = _classify(error), time.monotonic()
            barrier.abort()
        with contextlib.suppress(AssertionError, ValueError):
            dist.destroy_process_group()
        os.environ.pop("TORCH_DISTRIBUTED_DEBUG", None)
        dist.set_debug_level_from_env()
        # A failed init_process_group() leaves the count behind, which names groups.
        dist.distributed_c10d._world.group_count = 0
        pipe.send((ended, *outcome))
