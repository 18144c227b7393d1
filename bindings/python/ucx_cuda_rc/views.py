# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Read an array's description from DLPack, an array interface or a buffer."""

from __future__ import annotations

import ctypes
import functools
import sys
from ctypes import POINTER, c_int32, c_int64, c_uint8, c_uint16, c_uint64, c_void_p
from typing import Any, NamedTuple

from ucx_cuda_rc import dtypes

CPU, CUDA, CUDA_HOST, CUDA_MANAGED = 1, 2, 3, 13

_READ_ONLY_OR_COPIED = 0b11


class View(NamedTuple):
    """An array's memory. The strides are in bytes, and None for C order.

    The dtype is a name, or PyTorch's object.
    """

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None
    dtype: Any
    item_size: int
    is_read_only: bool
    owner: object


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device", c_int32 * 2),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class _VersionedTensor(ctypes.Structure):
    _fields_ = (
        ("version", c_int32 * 2),
        ("manager", c_void_p * 2),
        ("flags", c_uint64),
        ("tensor", _Tensor),
    )


_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _class(module: str, name: str) -> Any:
    """Return a class to test against, or none if its module is not imported."""
    return getattr(sys.modules.get(module), name, ())


@functools.lru_cache(maxsize=64)
def _traits(kind: type) -> tuple[bool, bool]:
    """Tell whether this is a class of NumPy's masked arrays, and of its scalars."""
    masked, scalar = _class("numpy.ma", "MaskedArray"), _class("numpy", "generic")
    return issubclass(kind, masked), issubclass(kind, scalar)


@functools.lru_cache(maxsize=1024)
def _checked_shape(*lengths: int) -> tuple[int, ...]:
    shape = tuple(map(int, lengths))
    if any(length < 0 for length in shape):
        raise ValueError(f"has the shape {shape}")
    return shape


def view_of_dlpack(array: Any, stream: int | None) -> View:
    """Have the producer order its work before the stream, and describe the array."""
    try:
        capsule = array.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:  # From before DLPack 1.0
        capsule = array.__dlpack__(stream=stream)

    # A capsule that keeps its name frees the tensor when it goes.
    name, flags = _capsule_name(capsule), 0
    if name == b"dltensor_versioned":
        versioned = _VersionedTensor.from_address(_capsule_pointer(capsule, name))
        tensor, flags = versioned.tensor, versioned.flags
    else:
        tensor = _Tensor.from_address(_capsule_pointer(capsule, b"dltensor"))

    item_size, odd_bits = divmod(tensor.bits * tensor.lanes, 8)
    if odd_bits:
        raise ValueError("has elements that are not whole bytes")
    strides = None
    if tensor.strides:
        strides = tuple(stride * item_size for stride in tensor.strides[: tensor.ndim])

    # JAX's arrays are immutable, which its capsules do not say.
    return View(
        (tensor.data or 0) + tensor.byte_offset,
        tuple(tensor.shape[: tensor.ndim]),
        strides,
        dtypes.of_dlpack(tensor.code, tensor.bits, tensor.lanes),
        item_size,
        bool(flags & _READ_ONLY_OR_COPIED) or isinstance(array, _class("jax", "Array")),
        capsule,
    )


def view_of_buffer(array: Any) -> View:
    """Describe bytes, a bytearray or the like. The owner keeps it from resizing."""
    owner = memoryview(array)
    if not owner.c_contiguous:
        raise ValueError("is not contiguous in C order")

    # A Py_buffer, which begins with the address. ctypes has no other way to that of
    # a buffer that is read-only.
    buffer = (c_void_p * 16)()
    ctypes.pythonapi.PyObject_GetBuffer(ctypes.py_object(owner), buffer, 0)
    address = buffer[0] or 0
    ctypes.pythonapi.PyBuffer_Release(buffer)
    shape, dtype = owner.shape or (), dtypes.of_buffer(owner.format, owner.itemsize)
    return View(address, shape, None, dtype, owner.itemsize, owner.readonly, owner)


def view_of_interface(array: Any, interface: dict[str, Any]) -> View:
    """Describe an array by NumPy's array interface, or by CUDA's."""
    dtype, item_size = dtypes.of_interface(interface, getattr(array, "dtype", None))
    kind: type = type(array)
    is_masked, is_scalar = _traits(kind)
    if is_masked or interface.get("mask") is not None:
        raise ValueError("has a mask")

    # The interface of a NumPy scalar is that of a copy.
    address, is_read_only = interface["data"]
    is_read_only = is_read_only or is_scalar
    shape, strides = _checked_shape(*interface["shape"]), interface.get("strides")
    return View(address or 0, shape, strides, dtype, item_size, is_read_only, interface)
