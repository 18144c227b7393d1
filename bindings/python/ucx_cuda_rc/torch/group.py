# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""The process group, as PyTorch sees it."""

from __future__ import annotations

from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from ucx_cuda_rc.torch.gloo import device_type
from ucx_cuda_rc.torch.links import Links
from ucx_cuda_rc.torch.operations import Operations
from ucx_cuda_rc.torch.tracing import untraced

NAME = "ucxrc"


def _operation(name: str, ours: str = "") -> Callable[..., Any]:
    """Return a method that passes a call to gloo, or to Operations under our name."""

    def start(group: Group, /, *arguments: Any, **keywords: Any) -> Any:
        if group._gloos:
            device = device_type([*arguments, *keywords.values()]) or "cpu"
            if name == "barrier" and group._bound_device is not None:
                device = group._bound_device.type
            if device in group._gloos:
                return getattr(group._gloos[device], name)(*arguments, **keywords)
        try:
            return getattr(group._operations, ours or name)(*arguments, **keywords)
        except BaseException:
            group._operations.forget_batch()
            raise

    return start


@untraced
class Group(dist.ProcessGroup):
    """A group of the backend. Its methods have the names that PyTorch calls."""

    supports_coalescing = False
    supports_splitting = False

    def __init__(
        self,
        links: Links,
        gloos: dict[str, dist.ProcessGroup],
        bound_device: torch.device | None,
    ) -> None:
        super().__init__(links.rank, links.size)
        self._links, self._operations = links, Operations(links)
        self._name = self._description = ""
        self._gloos = gloos
        # As bound_device_id, it would make PyTorch 2.11 split the group for a mesh.
        self._bound_device: torch.device | None = bound_device or getattr(
            dist.group.WORLD, "_bound_device", None
        )

    send = _operation("send")
    recv = _operation("recv")
    recv_anysource = _operation("recv_anysource")
    barrier = _operation("barrier")
    monitored_barrier = _operation("monitored_barrier")
    broadcast = _operation("broadcast")
    gather = _operation("gather")
    gather_single = _operation("gather_single")
    scatter = _operation("scatter")
    reduce = _operation("reduce")
    allreduce = _operation("allreduce")
    allreduce_coalesced = _operation("allreduce_coalesced")
    allgather = _operation("allgather")
    allgather_coalesced = _operation("allgather_coalesced")
    alltoall = _operation("alltoall")
    reduce_scatter = _operation("reduce_scatter")
    alltoall_base = _operation("alltoall_base")
    _allgather_base = _operation("_allgather_base")
    _reduce_scatter_base = _operation("_reduce_scatter_base")
    allgather_into_tensor_coalesced = _operation("allgather_into_tensor_coalesced")
    reduce_scatter_tensor_coalesced = _operation("reduce_scatter_tensor_coalesced")
    _start_coalescing = _operation("_start_coalescing")
    _end_coalescing = _operation("_end_coalescing")

    # Later releases of PyTorch call these names.
    all_to_all_single = _operation("all_to_all_single", "alltoall_base")
    all_gather_single = _operation("all_gather_single", "_allgather_base")
    reduce_scatter_single = _operation("reduce_scatter_single", "_reduce_scatter_base")
    all_gather_single_coalesced = _operation(
        "all_gather_single_coalesced", "allgather_into_tensor_coalesced"
    )
    reduce_scatter_single_coalesced = _operation(
        "reduce_scatter_single_coalesced", "reduce_scatter_tensor_coalesced"
    )

    # What PyTorch's own groups leave to a backend object in C++

    @property
    def _device_types(self) -> list[torch.device]:
        # While it sets a group up, PyTorch hooks into each device's backend in C++.
        is_set_up = self in dist.distributed_c10d._world.pg_map
        return [torch.device("cpu"), torch.device("cuda")] if is_set_up else []

    def _get_backend(self, device: torch.device) -> Any:
        gloo = self._gloos.get(device.type)
        return self if gloo is None else gloo._get_backend(device)

    get_backend = _get_backend

    def getBackendName(self) -> str:
        return NAME

    def getGroupName(self) -> str:
        return self._name

    def setGroupName(self, name: str) -> None:
        self._name = name

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupDesc(self, description: str) -> None:
        self._description = description

    def get_group_store(self) -> dist.Store:
        return self._links.store

    def set_timeout(self, timeout: timedelta) -> None:
        self._links.timeout = timeout.total_seconds()
        for gloo in self._gloos.values():
            gloo.set_timeout(timeout)

    def shutdown(self) -> None:
        self._operations.shutdown()
        for gloo in self._gloos.values():
            gloo.shutdown()

    def abort(self) -> None:
        self._operations.abort()
        for gloo in self._gloos.values():
            gloo.abort()
