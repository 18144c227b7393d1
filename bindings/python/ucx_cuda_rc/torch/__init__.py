# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Importing this registers the torch.distributed backend "ucxrc"."""

from __future__ import annotations

from typing import Any

import torch.distributed as dist

from ucx_cuda_rc.torch import gloo
from ucx_cuda_rc.torch.group import NAME, Group
from ucx_cuda_rc.torch.links import Links


def _create(setup: Any, _options: object) -> Group:
    backends, bound_device = gloo.requested()
    if others := set(backends.values()) - {NAME, "gloo"}:
        raise ValueError(f"ucxrc: only gloo can share its group, not {others.pop()}")

    # The default group comes with no list of ranks.
    members = setup.global_ranks_in_group or list(range(setup.group_size))
    timeout = setup.timeout.total_seconds()
    links = Links(setup.store, setup.group_id, setup.group_rank, members, timeout)
    gloo_devices = [kind for kind in backends if backends[kind] == "gloo"]
    return Group(links, gloo_devices, bound_device)


def register() -> None:
    """Register the backend. From 2.14 on, PyTorch finds this by an entry point."""
    devices = ["cpu", "cuda"]
    dist.Backend.register_backend(NAME, _create, extended_api=True, devices=devices)


register()
