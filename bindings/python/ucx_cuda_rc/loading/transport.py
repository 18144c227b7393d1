# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Load libucp_ext and the transport's module."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib
import importlib.util
import itertools
import os
from pathlib import Path

from ucx_cuda_rc import signals

PREFIX = Path(__file__).resolve().parent / "native"
UCP_EXT = PREFIX / "lib/libucp_ext.so.0"
MODULE = PREFIX / "lib/ucx/libuct_cudarc.so.0"
LOADER = PREFIX / "lib/ucx/libucx_cuda_rc_loader.so"
WORKER = PREFIX / "lib/ucx-cuda-rc/libucx_cuda_rc_python.so"
PERFTEST = PREFIX / "bin/ucx_cuda_perftest"


def find_loaded(name: str) -> ctypes.CDLL | None:
    """Return the library of this path or soname, if the process has loaded it."""
    try:
        return ctypes.CDLL(name, os.RTLD_NOLOAD | os.RTLD_LAZY)
    except OSError:
        return None


def mapped_files() -> list[Path]:
    """Return the files that this process has mapped, libraries among them."""
    lines = Path("/proc/self/maps").read_text(errors="surrogateescape").splitlines()
    return list({Path(line[line.index("/") :]): 0 for line in lines if "/" in line})


@functools.cache
@signals.left_alone()
def ucp_ext() -> ctypes.CDLL:
    """Return the library, bound to the same UCX as UCXX is."""
    if importlib.util.find_spec("libucx") is not None:
        importlib.import_module("libucx").load_library()

    # One that was built from the source knows where its UCX is.
    with contextlib.suppress(OSError):
        return ctypes.CDLL(UCP_EXT.name)
    try:
        return ctypes.CDLL(str(UCP_EXT))
    except OSError as error:
        raise ImportError(
            f"{error}. This needs NVIDIA's driver, and a UCX: pip install libucx-cu13, "
            "or libucx-cu12."
        ) from error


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
