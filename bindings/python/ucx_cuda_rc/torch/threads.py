# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Spot a thread that runs CPU collectives beside another thread's GPU collectives."""

from __future__ import annotations

import threading

import torch


class Threads:
    """The threads that call one group's collectives."""

    def __init__(self) -> None:
        self._has_gpu = torch.cuda.is_available()
        self._with_gpu_tensors: set[int] = set()

    def note(self, is_on_gpu: bool) -> bool:
        """Note a call with tensors, and tell whether it comes from such a thread."""
        thread = threading.get_ident()
        if is_on_gpu:
            self._with_gpu_tensors.add(thread)
        if not self._has_gpu or thread in self._with_gpu_tensors:
            return False
        return bool(self._with_gpu_tensors) or thread != threading.main_thread().ident
