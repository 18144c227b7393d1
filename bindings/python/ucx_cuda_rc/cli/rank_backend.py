# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""In a rank of `ucx-cuda-rc torchrun`: make each group with ucxrc in place of NCCL."""

from __future__ import annotations

import functools
import inspect
import zlib
from typing import Any

import torch
from torch.distributed import distributed_c10d as c10d


def _without_nccl(backend: Any) -> str | None:
    """Return what stands in for this backend, or None if NCCL has no part in it."""
    asked = c10d.BackendConfig(backend).get_device_backend_map()
    chosen = {
        device: "ucxrc" if name.startswith("nccl") else name
        for device, name in asked.items()
    }
    if chosen == asked:
        return None
    if len(chosen) == 1:
        return "ucxrc"
    return ",".join(f"{device}:{name}" for device, name in chosen.items())


def _hash_objects(tensors: list[torch.Tensor]) -> int:
    # Copies, because numpy() keeps a tensor from being resized
    copies = (each.to("cpu", copy=True) for each in tensors)
    return zlib.crc32(b"".join(each.numpy().tobytes() for each in copies))


def install() -> None:
    """Wrap the one function behind the default group, sub-groups and device meshes."""
    make = c10d._new_process_group_helper
    signature = inspect.signature(make)

    @functools.wraps(make)
    def make_with_ucxrc(*arguments: Any, **keywords: Any) -> Any:
        call = signature.bind(*arguments, **keywords)
        asked = call.arguments["backend"]
        if (chosen := _without_nccl(asked)) is None:
            return make(*arguments, **keywords)

        import ucx_cuda_rc.torch  # noqa: F401

        call.arguments["backend"] = c10d.Backend(chosen)
        group, store = make(*call.args, **call.kwargs)

        # Programs branch on get_backend(), and should take the branch that NCCL takes.
        if group in c10d._world.pg_map:
            c10d._world.pg_map[group] = asked, c10d._world.pg_map[group][1]
        return group, store

    c10d._new_process_group_helper = make_with_ucxrc

    # With TORCH_DISTRIBUTED_DEBUG=DETAIL, PyTorch hashes the objects that an "nccl"
    # group sends. It would copy them from the GPU, but ours stay on the CPU.
    torch._C._distributed_c10d._hash_tensors = _hash_objects
