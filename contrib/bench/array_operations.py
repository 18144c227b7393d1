# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""The operations that are timed. Each takes a CuPy array or a Dask array of them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy

SVD_COLUMNS = 128


def _matmul(x: Any) -> Any:
    corner = x[: len(x) // 2, : len(x) // 2]
    return corner @ corner


def _gather(x: Any) -> Any:
    return x[numpy.random.default_rng(0).permutation(len(x))[: len(x) // 4]]


OPERATIONS: dict[str, Callable[[Any], Any]] = {
    "sum": lambda x: x.sum(),
    "column_sum": lambda x: x.sum(axis=0),
    "mean": lambda x: x.mean(),
    "svd": lambda x: numpy.linalg.svd(x[:, :SVD_COLUMNS], full_matrices=False)[1],
    "matmul": _matmul,
    "slice": lambda x: x[::3, ::2] + 0,
    "gather": _gather,
    "mask": lambda x: x[x[:, 0] > 1],
    "transpose_sum": lambda x: (x + x.T).sum(),
}


def block(rows: tuple[int, int], columns: tuple[int, int]) -> Any:
    """Return a part of the matrix, no two blocks of which are alike."""
    import cupy

    i, j = cupy.arange(*rows, dtype="f8")[:, None], cupy.arange(*columns, dtype="f8")
    return cupy.sin(i * 0.37 + j * (j + i) * 1e-3) + 1


def checksum(result: Any) -> Any:
    """Return one number that every element of a result changes."""
    return (result * result).sum()


def reference(name: str, size: int) -> float:
    """Return the checksum of an operation on the whole matrix, without Dask."""
    return float(checksum(OPERATIONS[name](block((0, size), (0, size)))))
