# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Load libucp_ext and the transport's module."""

from __future__ import annotations

import ctypes
import functools
import importlib
import importlib.util
import itertools
from pathlib import Path

UCP_EXT = "libucp_ext.so.0"
MODULE = "ucx/libuct_cudarc.so.0"


class _SymbolInfo(ctypes.Structure):
    _fields_ = (("file", ctypes.c_char_p), ("rest", ctypes.c_void_p * 3))


@functools.cache
def ucp_ext() -> ctypes.CDLL:
    """Return the library, bound to the same UCX as UCXX is."""
    if importlib.util.find_spec("libucx") is not None:
        importlib.import_module("libucx").load_library()
    try:
        return ctypes.CDLL(UCP_EXT)
    except OSError as error:
        raise ImportError(
            f"{error}. Install ucx-cuda-rc's libraries, and put their directory "
            "in LD_LIBRARY_PATH."
        ) from error


@functools.cache
def transport() -> ctypes.CDLL:
    """Return the module beside libucp_ext. Loading it offers cuda_rc to UCX."""
    info = _SymbolInfo()
    ctypes.CDLL(None).dladdr(ucp_ext().ucp_ext_waiter_create, ctypes.byref(info))
    return ctypes.CDLL(str(Path(info.file.decode()).parent / MODULE))


def counters() -> dict[str, int]:
    """Return cuda_rc's counters for this process."""
    name_of = transport().uct_cuda_ipc_rc_counter_name
    name_of.restype = ctypes.c_char_p
    values = {}
    for name in itertools.takewhile(bool, map(name_of, itertools.count())):
        value = ctypes.c_uint64()
        transport().uct_cuda_ipc_rc_counter_read(name, ctypes.byref(value))
        values[name.decode()] = value.value
    return values
