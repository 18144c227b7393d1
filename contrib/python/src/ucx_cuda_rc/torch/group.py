# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""The process group, as PyTorch sees it."""

from __future__ import annotations

from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from ucx_cuda_rc.torch.links import Links
from ucx_cuda_rc.torch.operations import Operations
from ucx_cuda_rc.torch.tracing import untraced

NAME = "ucxrc"


def _operation(name: str) -> Callable[..., Any]:
    def start(group: Group, /, *arguments: Any, **keywords: Any) -> Any:
        return getattr(group._operations, name)(*arguments, **keywords)

    return start


@untraced
class Group(dist.ProcessGroup):
    """A group of the backend. Its methods have the names that PyTorch calls."""

    supports_coalescing = False
    supports_splitting = False

    def __init__(self, links: Links) -> None:
        super().__init__(links.rank, links.size)
        self._links, self._operations = links, Operations(links)
        self._name = self._description = ""

    send = _operation("send")
    recv = _operation("recv")
    recv_anysource = _operation("recv_anysource")
    barrier = _operation("barrier")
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
    _start_coalescing = _operation("_start_coalescing")
    _end_coalescing = _operation("_end_coalescing")

    # Later releases of PyTorch call the second name.
    alltoall_base = all_to_all_single = _operation("alltoall_base")
    _allgather_base = all_gather_single = _operation("_allgather_base")
    _reduce_scatter_base = reduce_scatter_single = _operation("_reduce_scatter_base")
    allgather_into_tensor_coalesced = all_gather_single_coalesced = _operation(
        "allgather_into_tensor_coalesced"
    )
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced = _operation(
        "reduce_scatter_tensor_coalesced"
    )

    # What PyTorch's own groups leave to a backend object in C++

    @property
    def _device_types(self) -> list[torch.device]:
        # While it sets a group up, PyTorch hooks into each device's backend in C++.
        is_set_up = self in dist.distributed_c10d._world.pg_map
        return [torch.device("cpu"), torch.device("cuda")] if is_set_up else []

    def _get_backend(self, _device: torch.device) -> Group:
        return self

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

    def shutdown(self) -> None:
        self._operations.shutdown()

    def abort(self) -> None:
        self._operations.abort()
