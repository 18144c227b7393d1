# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Python runs this as it starts, because `ucx-cuda-rc torchrun` puts it on PYTHONPATH.

Any Python that the job starts gets here, so this needs only the standard library, and
changes nothing until the program imports PyTorch.
"""

from __future__ import annotations

import importlib.util
import os
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def _adapt_torch() -> None:
    if importlib.util.find_spec("ucx_cuda_rc") is None:
        problem = "lacks the package, so its PyTorch stays as it is"
        print(f"ucx-cuda-rc: {sys.executable} {problem}", file=sys.stderr)
        return

    from ucx_cuda_rc.cli import rank_backend, rank_devices

    rank_backend.install()
    rank_devices.install()
    _after_import(rank_devices.FSDP, rank_devices.spare_fsdp)


def _after_import(name: str, adapt: Callable[[], None]) -> None:
    if name in sys.modules:
        adapt()
    else:
        sys.meta_path.insert(0, _Finder(name, adapt))


class _Finder:
    """Find a module as the other finders do, and adapt it once it has been imported."""

    def __init__(self, name: str, adapt: Callable[[], None]) -> None:
        self._name, self._adapt, self._is_asking = name, adapt, False

    def find_spec(
        self, name: str, path: Any = None, target: Any = None
    ) -> ModuleSpec | None:
        # Another import hook may ask this one in turn.
        if name != self._name or self._is_asking:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        found = (finder.find_spec(name, path, target) for finder in later)
        self._is_asking = True
        try:
            spec = next(filter(None, found), None)
        finally:
            self._is_asking = False
        if spec is None or spec.origin is None:
            return spec
        loader: Any = spec.loader
        execute = loader.exec_module

        def exec_module(module: ModuleType) -> None:
            execute(module)
            # Another import hook may have asked this one, which then wraps twice.
            if module.__name__ == name and self in sys.meta_path:
                sys.meta_path.remove(self)
                self._adapt()

        loader.exec_module = exec_module
        return spec


def _run_the_users_sitecustomize() -> None:
    ours = sys.modules.pop(__name__)
    try:
        if importlib.util.find_spec(__name__):
            importlib.import_module(__name__)
    finally:
        sys.modules.setdefault(__name__, ours)


if __name__ == "sitecustomize":
    # The other files here must not hide the program's own modules.
    sys.path.remove(os.path.dirname(__file__))
    _after_import("torch", _adapt_torch)
    _run_the_users_sitecustomize()
