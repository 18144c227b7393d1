# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""The C library behind Worker, as src/python/api.h declares it."""

from __future__ import annotations

import ctypes
import functools
import threading
from concurrent.futures import CancelledError
from ctypes import c_char_p, c_int, c_int8, c_uint64, c_void_p

from ucx_cuda_rc import installations, libraries

# By ucs_status_t: INVALID_PARAM, CANCELED and CONNECTION_RESET
_ERRORS: dict[int, type[Exception]] = {
    -5: ValueError,
    -16: CancelledError,
    -25: ConnectionError,
}

_SIGNATURES = {
    "last_error": (c_char_p,),
    "bind": (c_int8, c_void_p),
    "worker_create": (c_int8, c_int, c_void_p),
    "worker_disown": (None, c_void_p),
    "worker_address": (c_void_p, c_void_p, c_void_p),
    "worker_close": (c_int, c_void_p, c_uint64),
    "worker_stop": (None, c_void_p),
    "worker_free": (None, c_void_p),
    "peer_connect": (c_int8, c_void_p, c_char_p, c_uint64, c_uint64, c_void_p),
    "peer_is_open": (c_int, c_void_p),
    "peer_disconnect": (None, c_void_p, c_char_p),
    "peer_free": (None, c_void_p),
    "post": (c_int8, c_void_p, c_void_p, c_void_p),
    "wait": (None, c_void_p, c_void_p, c_uint64, c_uint64),
    "notify": (None, c_void_p, c_void_p, c_int),
    "cancel": (None, c_void_p, c_void_p),
    "request_drop": (None, c_void_p),
    "take_dropped": (c_void_p,),
    "request_free": (None, c_void_p),
}

# Loading, and counting the interfaces that a new worker opens, are for one thread.
start_lock = threading.Lock()


class Result(ctypes.Structure):
    """ucx_py_result_t."""

    _fields_ = (
        ("next", c_void_p),
        ("is_done", c_int),
        ("is_released", c_int),
        ("status", c_int),
        ("waiting_time", c_uint64),
        ("transfer_time", c_uint64),
        ("text", ctypes.c_char * 256),
    )


class PostParams(ctypes.Structure):
    """ucx_py_post_params_t."""

    _fields_ = (
        ("tag", c_uint64),
        ("is_send", c_uint64),
        ("count", c_uint64),
        ("addresses", c_char_p),
        ("sizes", c_char_p),
        ("are_on_gpu", c_char_p),
        ("types", c_char_p),
        ("type_text", c_char_p),
        ("type_text_size", c_uint64),
        ("num_streams", c_uint64),
        ("streams", c_char_p),
    )


def error(status: int, text: bytes) -> Exception:
    """Return the exception for a status that is not UCS_OK."""
    return _ERRORS.get(status, RuntimeError)(text.decode(errors="replace"))


def check(status: int) -> None:
    """Raise if this thread's latest call has failed."""
    if status != 0:
        raise error(status, library().ucx_py_last_error())


@functools.cache
def library() -> ctypes.CDLL:
    """Return the library, bound to a UCX that has been offered cuda_rc."""
    try:
        native = ctypes.CDLL(str(libraries.WORKER))
    except OSError as failure:
        raise ImportError(f"{failure}. This needs NVIDIA's driver.") from failure

    for name, (result, *arguments) in _SIGNATURES.items():
        function = getattr(native, f"ucx_py_{name}")
        function.restype, function.argtypes = result, arguments

    if native.ucx_py_bind(installations.load()._handle) != 0:
        raise ImportError(native.ucx_py_last_error().decode())
    libraries.attach()
    return native
