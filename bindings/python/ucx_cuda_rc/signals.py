# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Keep UCX from installing its signal handlers."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator

# libucs reads these when it is loaded. It takes SIGHUP to raise its log level, and
# in older versions the signals of a crash to print a backtrace.
_NO_HANDLERS = {"UCX_DEBUG_SIGNO": "0", "UCX_HANDLE_ERRORS": "none"}


@contextlib.contextmanager
def left_alone() -> Iterator[None]:
    """Load UCX in this block. It takes only the signals that the user has named."""
    added = _NO_HANDLERS.keys() - os.environ.keys()
    os.environ.update({name: _NO_HANDLERS[name] for name in added})
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)
