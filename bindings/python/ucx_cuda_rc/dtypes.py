# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Name dtypes as NumPy and PyTorch do, so that two libraries' can be compared."""

from __future__ import annotations

import functools
import re
from typing import Any

# Such an array may stand for one of any dtype.
_BYTES = "uint8"

_KINDS = {"i": "int", "u": "uint", "f": "float", "c": "complex"}

# The codes of the module struct, by NumPy's kind
_FORMAT_KINDS = {
    **dict.fromkeys("bhilqn", "i"),
    **dict.fromkeys("cBHILQNP", "u"),
    **dict.fromkeys("efdg", "f"),
    **dict.fromkeys(("Ze", "Zf", "Zd", "Zg", "F", "D"), "c"),
    "?": "b",
}
_FIELD_NAME = re.compile(":[^:]*:")
_REFERENCE = re.compile("[OzX&]|Z(?![efdg])")

# NumPy's isbuiltin for a dtype that a package such as ml_dtypes has added
USER_DEFINED = 2


def _number(order: str, kind: str, size: int) -> str:
    name = "bool" if kind == "b" else f"{_KINDS[kind]}{8 * size}"
    return f"big-endian {name}" if order in (">", "!") and size > 1 else name


@functools.lru_cache(maxsize=256)
def _of_typestr(typestr: str) -> tuple[str, int]:
    order, kind = typestr[:1], typestr[1:2]
    if kind == "O":
        raise ValueError("holds Python objects")
    size = int(typestr[2:].partition("[")[0])
    if kind == "b" or kind in _KINDS:
        return _number(order, kind, size), size
    return _BYTES if kind == "V" else typestr, size * (4 if kind == "U" else 1)


def of_interface(interface: dict[str, Any], dtype: Any) -> tuple[str, int]:
    """Return the name and the size in an array interface. `dtype` may be None."""
    if getattr(dtype, "hasobject", False):
        raise ValueError("holds Python objects")

    name, size = _of_typestr(typestr := interface["typestr"])
    if getattr(dtype, "isbuiltin", None) == USER_DEFINED:
        name = ("big-endian " if typestr[0] == ">" else "") + dtype.name
    elif typestr[1] == "V" and any(field[0] for field in interface.get("descr") or ()):
        name = str(interface["descr"])
    return name, size


@functools.lru_cache(maxsize=256)
def of_buffer(code: str, size: int) -> str:
    """Return the name of a buffer's format, whose items have this size."""
    if kind := _FORMAT_KINDS.get(code.lstrip("@=<>!")):
        return _number(code[0], kind, size)
    if _REFERENCE.search(_FIELD_NAME.sub("", code)):
        raise ValueError("holds Python objects or pointers")
    return code
