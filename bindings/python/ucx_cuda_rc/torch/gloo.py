# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Gloo's part of a group such as "cpu:gloo,cuda:ucxrc".

PyTorch drops a group's other backends for one that is written in Python, and does not
tell that one about them. So this reads what was asked for, and starts gloo itself.
"""

from __future__ import annotations

import sys
import traceback
from collections.abc import Iterable
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from ucx_cuda_rc.torch.links import Links


def requested() -> tuple[dict[str, str], torch.device | None]:
    """Return each device type's backend, and the device_id, of the group being made."""
    maker = dist.distributed_c10d._new_process_group_helper.__name__
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if frame.f_code.co_name == maker:
            config = dist.BackendConfig(frame.f_locals["backend"])
            return config.get_device_backend_map(), frame.f_locals["device_id"]
    return {}, None


def start_gloo(links: Links, devices: list[str]) -> dict[str, dist.ProcessGroup]:
    """Return a group of gloo's under the name of each of these device types."""
    if not devices:
        return {}
    # Gloo would dial an earlier attempt's addresses, as after a restart.
    store = dist.PrefixStore(f"gloo/{links.digest}", links.store)
    place = store, links.rank, links.size
    group, kind = dist.ProcessGroup(*place), dist.ProcessGroup.BackendType.GLOO
    backend = dist.ProcessGroupGloo(*place, timeout=timedelta(seconds=links.timeout))
    group._set_default_backend(kind)
    for device in devices:
        group._register_backend(torch.device(device), kind, backend)
    return dict.fromkeys(devices, group)


def device_type(arguments: Iterable[Any]) -> str | None:
    """Return the type of device by which PyTorch would choose a call's backend."""
    for argument in arguments:
        if isinstance(argument, Tensor | dist.BarrierOptions):
            return argument.device.type
        if isinstance(argument, torch.device):
            return argument.type
        if isinstance(argument, list | tuple) and (found := device_type(argument)):
            return found
    return None
