# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""The process group, as PyTorch sees it."""

from __future__ import annotations

from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch._C._distributed_c10d import Backend

from ucx_cuda_rc.torch import tools
from ucx_cuda_rc.torch.gloo import device_type, start_gloo
from ucx_cuda_rc.torch.links import Links
from ucx_cuda_rc.torch.operations import Operations
from ucx_cuda_rc.torch.tracing import untraced
from ucx_cuda_rc.torch.work import Batch, Work

NAME = "ucxrc"


def _operation(ours: str, operator: str = "", theirs: str = "") -> Callable[..., Any]:
    """Return a method that passes a call to Operations, or to gloo under its name.

    The dispatcher would see the call as this operator of c10d.
    """
    function = getattr(Operations, ours)
    title = operator.strip("_") or ours

    def start(group: Group, /, *arguments: Any, **keywords: Any) -> Any:
        if group._gloos and (gloo := group._gloo_for(ours, arguments, keywords)):
            return getattr(gloo, theirs or ours)(*arguments, **keywords)
        try:
            run = tools.profiled(title, function) if tools.is_profiling() else function
            # Each read of a tensor's attribute would go through the program's modes.
            with torch._C.DisableTorchFunction():
                work = run(group._operations, *arguments, **keywords)
        except BaseException:
            # PyTorch does not end coalescing after an exception.
            group._batch = None
            raise
        if operator and tools.has_modes():
            tools.count(operator)
        if group._batch is not None:
            group._batch.append(work)
        return work

    return start


def _renamed(old: str, new: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return _operation(old, f"{old}_"), _operation(old, f"{old}_", new)


@untraced
class Group(dist.ProcessGroup):
    """A group of the backend. Its methods have the names that PyTorch calls."""

    supports_coalescing = False
    supports_splitting = True

    def __init__(
        self, links: Links, gloo_devices: list[str], bound_device: torch.device | None
    ) -> None:
        super().__init__(links.rank, links.size)
        try:
            self._gloos = start_gloo(links, gloo_devices)
        except BaseException:
            links.close("its gloo did not start")
            raise
        self._links, self._operations = links, Operations(links)
        self._name = self._description = ""
        self._batch: list[Work] | None = None
        # As bound_device_id, it would make PyTorch 2.11 split the group for a mesh.
        self._bound_device: torch.device | None = bound_device or getattr(
            dist.group.WORLD, "_bound_device", None
        )

    def _gloo_for(
        self, name: str, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> dist.ProcessGroup | None:
        if name == "barrier" and self._bound_device is not None:
            return self._gloos.get(self._bound_device.type)
        return self._gloos.get(device_type([*arguments, *keywords.values()]) or "cpu")

    send = _operation("send")
    recv = _operation("recv")
    recv_anysource = _operation("recv_anysource")
    barrier = _operation("barrier")
    monitored_barrier = _operation("monitored_barrier")
    broadcast = _operation("broadcast", "broadcast_")
    gather = _operation("gather", "gather_")
    gather_single = _operation("gather_single", "gather_")
    scatter = _operation("scatter", "scatter_")
    reduce = _operation("reduce", "reduce_")
    allreduce = _operation("allreduce", "allreduce_")
    allreduce_coalesced = _operation("allreduce_coalesced", "allreduce_coalesced_")
    allgather = _operation("allgather", "allgather_")
    allgather_coalesced = _operation("allgather_coalesced", "allgather_coalesced_")
    alltoall = _operation("alltoall", "alltoall_")
    reduce_scatter = _operation("reduce_scatter", "reduce_scatter_")

    # Later releases of PyTorch call the second name of each pair.
    alltoall_base, all_to_all_single = _renamed("alltoall_base", "all_to_all_single")
    _allgather_base, all_gather_single = _renamed(
        "_allgather_base", "all_gather_single"
    )
    _reduce_scatter_base, reduce_scatter_single = _renamed(
        "_reduce_scatter_base", "reduce_scatter_single"
    )
    allgather_into_tensor_coalesced, all_gather_single_coalesced = _renamed(
        "allgather_into_tensor_coalesced", "all_gather_single_coalesced"
    )
    reduce_scatter_tensor_coalesced, reduce_scatter_single_coalesced = _renamed(
        "reduce_scatter_tensor_coalesced", "reduce_scatter_single_coalesced"
    )

    def _start_coalescing(self, device: torch.device) -> None:
        if gloo := self._gloos.get(device.type):
            gloo._start_coalescing(device)
        else:
            self._batch = []

    def _end_coalescing(self, device: torch.device) -> dist.Work:
        if gloo := self._gloos.get(device.type):
            return gloo._end_coalescing(device)
        works, self._batch = self._batch or [], None
        return Batch(works)

    def split_group(  # type: ignore[override]
        self,
        ranks: list[int],
        timeout: timedelta,
        group_name: str,
        group_desc: str | None,
        **_: object,
    ) -> Group | None:
        if self.rank() not in ranks:
            return None
        store = dist.PrefixStore(f"{group_name}/", self._links.store)
        members = [dist.get_global_rank(self, rank) for rank in ranks]
        rank = ranks.index(self.rank())
        links = Links(store, group_name, rank, members, timeout.total_seconds())
        group = Group(links, list(self._gloos), self._bound_device)
        group._name, group._description = group_name, group_desc or ""
        return group

    # What PyTorch's own groups leave to a backend object in C++

    def eager_connect_single_device(self, device: torch.device) -> None:
        """Do nothing, as a group is connected from the start."""

    @property
    def options(self) -> Backend.Options:
        """The timeout, which a pipeline gives to the groups that it splits off."""
        return Backend.Options(NAME, timedelta(seconds=self._links.timeout))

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
