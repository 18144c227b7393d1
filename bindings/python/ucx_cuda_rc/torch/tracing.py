# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Keep torch.compile out of the backend."""

from __future__ import annotations

import inspect
from typing import TypeVar

from torch._C._dynamo import eval_frame

_Class = TypeVar("_Class", bound=type)

# For a frame, and for all that it calls
_SKIP = eval_frame._FrameExecStrategy(*[eval_frame._FrameAction.SKIP] * 2)


def untraced(cls: _Class) -> _Class:
    """Hide a class's methods from Dynamo, as those of a backend in C++ are hidden.

    torch.compiler.disable() would import Dynamo, which doubles a rank's start-up time.
    """
    for member in vars(cls).values():
        function = member.fget if isinstance(member, property) else member
        if inspect.isfunction(function):
            eval_frame.set_code_exec_strategy(function.__code__, _SKIP)
            # This keeps it from being inlined into a traced caller.
            vars(function)["_torchdynamo_disable"] = True
    return cls
