# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""The transport's files in this package, and its module in this process."""

from __future__ import annotations

import ctypes
import itertools
from pathlib import Path

from ucx_cuda_rc.loading.finder import find_loaded

PREFIX = Path(__file__).resolve().parents[1] / "native"
MODULE = PREFIX / "lib/ucx/libuct_cudarc.so.0"
LOADER = PREFIX / "lib/ucx/libucx_cuda_rc_loader.so"
PERFTEST = PREFIX / "bin/ucx_cuda_perftest"


def _module() -> ctypes.CDLL:
    return find_loaded(MODULE.name) or ctypes.CDLL(str(MODULE))


def attach() -> None:
    """Offer cuda_rc to each UCX that the process has loaded."""
    _module().ucs_module_global_init()


def counters() -> dict[str, int]:
    """Return cuda_rc's counters for this process."""
    module = _module()
    name_of = module.uct_cuda_ipc_rc_counter_name
    name_of.restype = ctypes.c_char_p
    values = {}
    for name in itertools.takewhile(bool, map(name_of, itertools.count())):
        value = ctypes.c_uint64()
        module.uct_cuda_ipc_rc_counter_read(name, ctypes.byref(value))
        values[name.decode()] = value.value
    return values
