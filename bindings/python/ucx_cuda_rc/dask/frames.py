# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""How a message's frames go over the wire.

First a prefix, as distributed-ucxx sends: whether the writer is closing, and
the length of the table. The table has the number of frames, each one's kind and
size, and the short host frames themselves. The other frames follow, one UCX
message each.
"""

from __future__ import annotations

import enum
import struct
from collections.abc import Callable, Sequence
from typing import Any

from distributed.protocol.utils import host_array
from distributed.utils import ensure_memoryview, nbytes

PREFIX = struct.Struct("?Q")

_COUNT = struct.Struct("<Q")
_ENTRY = struct.Struct("<BQ")

# Copying this much takes less than one more message does in Python.
_INLINE_MAX = 16 * 2**10


class _Kind(enum.IntEnum):
    INLINE = 0
    HOST = 1
    DEVICE = 2


def is_on_device(frame: Any) -> bool:
    """Tell a GPU frame from a host frame."""
    return hasattr(frame, "__cuda_array_interface__")


def pack(frames: Sequence[Any]) -> list[Any]:
    """Return the UCX messages that carry the frames."""
    entries, inline, separate = [], [], []
    for frame in frames:
        size = nbytes(frame)
        if is_on_device(frame):
            kind = _Kind.DEVICE
        else:
            kind = _Kind.HOST if size > _INLINE_MAX else _Kind.INLINE

        entries.append(_ENTRY.pack(kind, size))
        if kind == _Kind.INLINE:
            inline.append(ensure_memoryview(frame))
        elif size > 0:
            separate.append(frame)

    table = b"".join([_COUNT.pack(len(frames)), *entries, *inline])
    return [PREFIX.pack(False, len(table)), table, *separate]


def unpack(
    table: memoryview, device_array: Callable[[int], Any]
) -> tuple[list[Any], list[Any]]:
    """Return all the frames, and those of them that are still to be received."""
    offset = _COUNT.size + _COUNT.unpack_from(table)[0] * _ENTRY.size
    frames, separate = [], []
    for kind, size in _ENTRY.iter_unpack(table[_COUNT.size : offset]):
        frames.append(device_array(size) if kind == _Kind.DEVICE else host_array(size))
        if kind == _Kind.INLINE:
            # A copy, since an array over the table itself would be misaligned
            frames[-1][:] = table[offset : offset + size]
            offset += size
        elif size > 0:
            separate.append(frames[-1])
    return frames, separate
