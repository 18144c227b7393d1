# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Take nested values apart into their arrays, and put them together again."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

MAX_DEPTH = 64
MAX_VALUES = 2**20
MAX_TEXT = 2**24

_PLAIN = frozenset((type(None), bool, int, float, str))
_SEQUENCES = list, tuple

# A tree is a plain value, or a list that begins with one of these.
_ARRAY, _LIST, _TUPLE, _DICT = range(4)

# With a cache, as a test against Mapping is slow
_is_container: Callable[[Any], bool] = functools.lru_cache(maxsize=256)(
    lambda kind: issubclass(kind, list | tuple | Mapping)
)
_to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
_from_json = json.JSONDecoder().raw_decode


class Walk:
    """Collects a value's arrays, each with the subscripts that lead to it."""

    def __init__(self) -> None:
        self.arrays: list[Any] = []
        self.names: list[str] = []
        self._num_values = self._text_size = 0

    def _enter(self, container: Any, depth: int) -> None:
        self._num_values += len(container)
        if depth == MAX_DEPTH:
            raise ValueError(f"values may be nested only {MAX_DEPTH} deep")
        if self._num_values > MAX_VALUES:
            raise ValueError(f"a nested value may have only {MAX_VALUES} members")

    def _count_text(self, size: int) -> None:
        self._text_size += size
        if self._text_size > MAX_TEXT:
            raise ValueError(
                f"an object's keys and plain values may take only {MAX_TEXT} bytes "
                "as JSON; send long text as bytes"
            )

    def add_arrays(self, value: Any, name: str = "", depth: int = 0) -> None:
        """Take all but the containers for arrays."""
        self._enter(value, depth)
        is_sequence = isinstance(value, _SEQUENCES)
        for key, member in enumerate(value) if is_sequence else value.items():
            if _is_container(type(member)):
                self.add_arrays(member, f"{name}[{key!r}]", depth + 1)
            else:
                self.arrays.append(member)
                self.names.append(f"{name}[{key!r}]")

    def tree(self, value: Any, name: str = "", depth: int = 0) -> Any:
        """Return what build() takes. All but containers and plain values are arrays."""
        if (kind := type(value)) in _PLAIN:
            if kind is str or kind is int:
                self._count_text(len(value) if kind is str else value.bit_length() // 4)
            return value
        if not _is_container(kind):
            self.arrays.append(value)
            self.names.append(name)
            return [_ARRAY]

        self._enter(value, depth)
        if isinstance(value, _SEQUENCES):
            tree: list[Any] = [_LIST if isinstance(value, list) else _TUPLE]
            for index, member in enumerate(value):
                tree.append(self.tree(member, f"{name}[{index}]", depth + 1))
            return tree

        tree = [_DICT]
        for key, member in value.items():
            tree.append(self.tree(key, f"{name}.keys()", depth + 1))
            tree.append(self.tree(member, f"{name}[{key!r}]", depth + 1))
        return tree

    def text(self, trees: Any) -> bytes:
        """Return trees as JSON."""
        text = _to_json(trees).encode()
        self._text_size = 0
        self._count_text(len(text))
        return text


def flatten(value: Any) -> tuple[tuple[Any, ...], tuple[str, ...] | None]:
    """Return the arrays, and their names unless the value is a plain list of them."""
    if not _is_container(type(value)):
        return (value,), None
    if isinstance(value, _SEQUENCES) and not any(
        map(_is_container, set(map(type, value)))
    ):
        return tuple(value), None

    (walk := Walk()).add_arrays(value)
    return tuple(walk.arrays), tuple(walk.names)


def read(text: bytes) -> Any:
    """Return the trees of a Walk's text. Raise ValueError unless that is JSON."""
    trees, end = _from_json(text.decode("ascii"))
    if end != len(text):
        raise ValueError("more follows the trees")
    return trees


def _pairs(members: Sequence[Any]) -> dict[Any, Any]:
    return dict(zip(members[::2], members[1::2], strict=True))


_BUILDERS: dict[int, Callable[[list[Any]], Any]] = {
    _LIST: list,
    _TUPLE: tuple,
    _DICT: _pairs,
}


def build(tree: Any, arrays: Iterator[Any], depth: int = 0) -> Any:
    """Return the value of a peer's tree. Raise ValueError if that makes no sense."""
    if type(tree) in _PLAIN:
        return tree
    try:
        if tree[0] == _ARRAY:
            return next(arrays)
        if depth < MAX_DEPTH:
            members = [build(member, arrays, depth + 1) for member in tree[1:]]
            return _BUILDERS[tree[0]](members)
    except (LookupError, StopIteration, TypeError):
        pass
    raise ValueError("the object's description is malformed")
