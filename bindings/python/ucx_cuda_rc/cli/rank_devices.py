# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""In a rank of `ucx-cuda-rc torchrun`: let "cuda:LOCAL_RANK" name a GPU that exists.

PyTorch counts a device for each local rank, and device N is GPU N modulo their number.
An index is translated as it enters PyTorch, so each torch.device and each tensor holds
the real one, and LOCAL_RANK can stay true.
"""

from __future__ import annotations

import functools
import operator
import os
import sys
import threading
from collections.abc import Callable
from numbers import Integral
from typing import Any

import torch
import torch.distributed as dist
from torch._C._dynamo import eval_frame
from torch.overrides import TorchFunctionMode

FSDP = "torch.distributed.fsdp._fully_shard._fsdp_param_group"
_FSDP_HOOKS = {
    "unshard",
    "pre_forward",
    "post_forward",
    "pre_backward",
    "post_backward",
    "finalize_backward",
}

_count_gpus = torch.cuda.device_count

# These take a device as their second argument. All others take it by keyword.
_MOVES = (torch.Tensor.to, torch.Tensor.cuda)


def _count_ranks() -> int:
    # Not read once: with --run-path, torchrun sets it after it has imported PyTorch.
    return int(os.environ.get("LOCAL_WORLD_SIZE", "1"))


def _count_devices() -> int:
    """Count a device for each rank, but only where the last one would be translated.

    Inside an operator the mode is off, and there DTensor picks a device by this count.
    """
    gpus, last = _count_gpus(), _count_ranks() - 1
    return last + 1 if gpus and torch.device("cuda", last).index != last else gpus


def _real_index(index: int) -> int:
    """Leave an index that no rank has as it is, for PyTorch to judge."""
    return index % (_count_gpus() or 1) if 0 < index < _count_ranks() else index


# As torch.compiler.assume_constant_result does, which takes seconds to import
_real_index._dynamo_marked_constant = True  # type: ignore[attr-defined]


def _real(device: Any) -> Any:
    """Translate whatever may name a GPU, and return anything else as it is."""
    if isinstance(device, str) and device.startswith("cuda:"):
        device = torch.device(device)
    if isinstance(device, torch.device):
        if device.index and device.type == "cuda":
            return torch.device("cuda", _real_index(device.index))
    elif isinstance(device, Integral):
        return _real_index(operator.index(device))
    return device


class _RealDevices(TorchFunctionMode):
    """Translate the device in each call of an operator, and of torch.device()."""

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func is torch.device:
            return _real(func(*args, **(kwargs or {})))
        if len(args) > 1 and func in _MOVES:
            args = (args[0], _real(args[1]), *args[2:])
        if not kwargs:
            return func(*args)
        if "device" in kwargs:
            kwargs = {**kwargs, "device": _real(kwargs["device"])}
        return func(*args, **kwargs)


def _in_mode(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        with _RealDevices():
            return function(*arguments, **keywords)

    return call


def _out_of_mode(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        # Beneath a mode of the program's, ours stays.
        if torch.compiler.is_compiling() or not isinstance(
            torch.overrides._get_current_function_mode(), _RealDevices
        ):
            return function(*arguments, **keywords)
        with torch.overrides._pop_mode_temporarily():
            return function(*arguments, **keywords)

    return call


def _with_real_index(get_index: Callable[..., int]) -> Callable[..., int]:
    @functools.wraps(get_index)
    def call(*arguments: Any, **keywords: Any) -> int:
        return _real_index(get_index(*arguments, **keywords))

    return call


def _with_real_ids(barrier: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(barrier)
    def call(
        group: Any = None,
        async_op: bool = False,
        device_ids: Any = None,
        *arguments: Any,
        **keywords: Any,
    ) -> Any:
        if isinstance(device_ids, list):
            device_ids = [_real(index) for index in device_ids]
        return barrier(group, async_op, device_ids, *arguments, **keywords)

    return call


def _wrap(function: Any, wrapper: Callable[[Any], Any]) -> None:
    """Replace a function in each module of PyTorch that has imported it."""
    key, wrapped = function.__name__, wrapper(function)
    for name, module in list(sys.modules.items()):
        names = getattr(module, "__dict__", {}) if name.startswith("torch.") else {}
        if names.get(key) is function:
            names[key] = wrapped


def install() -> None:
    """Translate devices from now on, in this thread and in those that start later."""
    # The functions of torch.cuda, and DDP, take a bare index through these.
    for module in torch._utils, torch.cuda, torch.accelerator:
        _wrap(module._get_device_index, _with_real_index)
    _wrap(dist.barrier, _with_real_ids)

    # torch.cuda.random keeps the real count, as it has a generator for each GPU.
    torch.cuda.device_count = _count_devices

    # A mode belongs to one thread, and is off inside a call such as backward(), where
    # a checkpoint runs the program's forward pass again.
    TorchFunctionMode.__enter__(_RealDevices())
    _wrap(torch.autograd.graph._engine_run_backward, _in_mode)
    thread: Any = threading.Thread
    thread._bootstrap_inner = _in_mode(thread._bootstrap_inner)

    # Dynamo may inline the mode. But after a graph break it would compile the mode by
    # itself, with calls that PyTorch never meant to be compiled.
    actions = eval_frame._FrameAction
    eval_frame.set_code_exec_strategy(
        _RealDevices.__torch_function__.__code__,
        eval_frame._FrameExecStrategy(actions.SKIP, actions.DEFAULT),
    )


def spare_fsdp() -> None:
    """Keep the mode out of FSDP2's hooks, which have only real devices.

    They make so many calls that it would add half to a small model's step.
    """
    group = sys.modules[FSDP].FSDPParamGroup
    for name in vars(group).keys() & _FSDP_HOOKS:
        setattr(group, name, _out_of_mode(getattr(group, name)))
