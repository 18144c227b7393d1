# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Make new arrays of each library, for an object that is being received.

A GPU array comes from a stream of our own, because the current stream's free memory
may still be in use by the work that is queued there.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import importlib
import math
import re
import sys
import types
from typing import TYPE_CHECKING, Any, ClassVar

from ucx_cuda_rc import driver, dtypes, nesting
from ucx_cuda_rc.arrays import is_instance

if TYPE_CHECKING:
    from collections.abc import Callable

    from ucx_cuda_rc._native import Description

    # What to receive into, and the call that then gives the program's array
    Made = tuple[Any, Callable[[], Any]]

_TYPESTR = re.compile(r"[<>|][biufcmMSUV]\d+(\[\w+\])?")


@functools.cache
def _module(name: str) -> Any:
    return importlib.import_module(name)


def _dtype_tree(dtype: Any) -> Any:
    if dtype.isbuiltin == dtypes.USER_DEFINED:
        return dtype.name
    return dtype.str if dtype.names is None else nesting.Walk().tree(dtype.descr)


def kind_of(array: Any, name: str) -> list[Any]:
    """Return what the receiver must know to make one like it, beside its description."""
    if is_instance(array, "torch", "Tensor"):
        return ["torch"]
    if is_instance(array, "numpy", "generic"):
        # An empty string has a size of 0, and the array that travels has 1.
        return ["scalar", _dtype_tree(array.__array__().dtype)]
    if isinstance(array, bytes | bytearray):
        return ["bytes" if isinstance(array, bytes) else "bytearray"]
    for module, kind in ("numpy", "ndarray"), ("cupy", "ndarray"), ("jax", "Array"):
        if is_instance(array, module, kind):
            return [module, _dtype_tree(array.dtype)]
    raise TypeError(
        f"the object{name} is a {type(array).__qualname__}, and an object holds only "
        "dicts, lists, tuples, None, bool, int, float, str, bytes, and the arrays of "
        "PyTorch, CuPy, JAX and NumPy"
    )


def _is_plain(descr: Any) -> bool:
    """Tell whether it has no objects, and none of the text that NumPy would evaluate."""
    if isinstance(descr, list):
        return all(
            isinstance(field, tuple) and len(field) > 1 and _is_plain(field[1])
            for field in descr
        )
    return isinstance(descr, str) and _TYPESTR.fullmatch(descr) is not None


def _numpy_dtype(tree: Any, description: Description) -> Any:
    numpy, descr = _module("numpy"), nesting.build(tree, iter(()))
    try:
        if _is_plain(descr):
            dtype = numpy.lib.format.descr_to_dtype(descr)
        else:
            scalar = vars(_module("ml_dtypes"))[descr]
            dtype = numpy.dtype(scalar if issubclass(scalar, numpy.generic) else "none")
    except (ImportError, KeyError, TypeError) as error:
        raise ValueError(f"NumPy and ml_dtypes have no dtype {descr!r:.99}") from error
    _check_size(dtype.itemsize, description)
    return dtype


def _check_size(item_size: int, description: Description) -> None:
    _, shape, _, size, _ = description
    if math.prod(shape) * item_size != size:
        raise ValueError(f"an array of the shape {shape} has {size} bytes")


@functools.cache
def _torch_stream(gpu: int) -> tuple[int, int, int]:
    """Return the numbers by which PyTorch knows a new stream."""
    cuda = sys.modules["torch"].cuda
    cuda.init()
    stream = cuda.ExternalStream(driver.new_stream(gpu), gpu)
    return stream.stream_id, stream.device_index, stream.device_type


@functools.lru_cache(maxsize=256)
def _torch_stream_of(number: int, gpu: int, kind: int) -> Any:
    return sys.modules["torch"].cuda.Stream(
        stream_id=number, device_index=gpu, device_type=kind
    )


@functools.cache
def _cupy_stream(gpu: int) -> Any:
    """Make one on the current GPU, which is that one."""
    return sys.modules["cupy"].cuda.Stream(non_blocking=True)


class Loan:
    """CuPy's memory, kept from our stream's pool until the user's stream is past it."""

    _returned: ClassVar[collections.deque[tuple[Any, Any]]] = collections.deque()

    def __init__(self, cuda: Any, size: int) -> None:
        self.stream: Any = None
        self.settle()
        self.memory = cuda.alloc(size)

    @classmethod
    def settle(cls) -> None:
        """Give the pool back what the streams are past."""
        with contextlib.suppress(IndexError):
            for _ in range(len(cls._returned)):
                if not (returned := cls._returned.popleft())[0].done:
                    cls._returned.append(returned)

    def __del__(self) -> None:
        """Mark the stream's place, which the memory has to outlast."""
        if self.stream is not None and not sys.is_finalizing():
            with self.memory.device:
                self._returned.append((self.stream.record(), self.memory))
                self.settle()


class Allocation:
    """Makes one object's arrays. Until its close, their streams are the current ones.

    It runs once a step, and so from cold caches. An ExitStack and torch.cuda's calls on
    streams would then take as long as a small transfer.
    """

    def __init__(self, gpu: int, context: int | None) -> None:
        self._gpu, self._context = (gpu, context) if context else driver.current_gpu()
        self._libraries: set[str] = set()
        self._undos: list[Callable[[], object]] = []

    def close(self) -> None:
        """Give the thread its streams, context and mode of capture back."""
        while self._undos:
            self._undos.pop()()

    def _hold(self, manager: contextlib.AbstractContextManager[object]) -> None:
        manager.__enter__()
        self._undos.append(lambda: manager.__exit__(None, None, None))

    def make(self, kind: Any, description: Description) -> Made:
        """Make an array from what a peer has said of it."""
        match kind:
            case ["torch"]:
                return self._torch(description)
            case ["bytes" | "bytearray" as name]:
                data = bytearray(description[3])
                return data, lambda: bytes(data) if name == "bytes" else data
            case ["numpy" | "scalar" as name, tree]:
                array = self._numpy(_numpy_dtype(tree, description), description)
                return array, lambda: array[()] if name == "scalar" else array
            case ["cupy", tree]:
                return self._cupy(_numpy_dtype(tree, description), description)
            case ["jax", tree]:
                return self._jax(_numpy_dtype(tree, description), description)
        raise ValueError("an array is of no known library")

    def _enter(self, library: str) -> bool:
        """Prepare for the GPU, and tell whether this is the library's first array there."""
        if library in self._libraries:
            return False
        self._libraries.add(library)
        self._undos.append(driver.relax_capture())
        if self._context and self._context != driver.current_context():
            # Otherwise a library would go back to GPU 0, and start a context there.
            self._hold(driver.entered(self._context))
        return True

    def _torch(self, description: Description) -> Made:
        torch = _module("torch")
        name, shape, strides, _, is_on_gpu = description
        if not isinstance(dtype := vars(torch).get(name), torch.dtype):
            raise ValueError(f"PyTorch has no dtype {name}")
        _check_size(dtype.itemsize, description)

        gpu, calls = self._gpu, torch._C
        device = torch.device("cuda", gpu) if is_on_gpu else "cpu"
        if is_on_gpu and self._enter("torch"):
            ours, theirs = _torch_stream(gpu), calls._cuda_getCurrentStream(gpu)
            self._undos.append(lambda: calls._cuda_setStream(*theirs))
            calls._cuda_setStream(*ours)
        if strides is None:
            tensor = torch.empty(shape, dtype=dtype, device=device)
        else:
            steps = [max(stride, 0) // dtype.itemsize for stride in strides]
            tensor = torch.empty_strided(shape, steps, dtype=dtype, device=device)

        def deliver() -> Any:
            if is_on_gpu:
                current = calls._cuda_getCurrentStream(gpu)
                tensor.record_stream(_torch_stream_of(*current))
            return tensor

        return tensor, deliver

    @staticmethod
    def _numpy(dtype: Any, description: Description) -> Any:
        numpy: Any = sys.modules["numpy"]
        return numpy.ndarray(description[1], dtype, strides=description[2])

    def _cupy(self, dtype: Any, description: Description) -> Made:
        cupy = _module("cupy")
        (_, shape, strides, size, _), gpu = description, self._gpu
        if self._enter("cupy"):
            self._hold(_cupy_stream(gpu))
        if size == 0:
            array = cupy.empty(shape, dtype)
            return array, lambda: array

        loan = Loan(cupy.cuda, size)
        memory = cupy.cuda.UnownedMemory(loan.memory.ptr, size, loan, gpu)
        array = cupy.ndarray(shape, dtype, cupy.cuda.MemoryPointer(memory, 0), strides)

        def deliver() -> Any:
            loan.stream = cupy.cuda.get_current_stream(gpu)
            return array

        return array, deliver

    def _jax(self, dtype: Any, description: Description) -> Made:
        jax = _module("jax")
        _, shape, _, size, is_on_gpu = description
        if jax.dtypes.canonicalize_dtype(dtype) != dtype:
            raise ValueError(f"JAX has no {dtype} without jax_enable_x64")
        if not is_on_gpu:
            on_host, cpu = self._numpy(dtype, description), jax.devices("cpu")[0]
            return on_host, lambda: jax.device_put(on_host, cpu)

        # Only JAX's own memory is kept for as long as its computations need it. Nobody
        # has seen the array yet, so it may still change.
        gpu = jax.local_devices(backend="gpu")[self._gpu]
        array = jax.numpy.zeros(shape, dtype, device=gpu).block_until_ready()
        interface = {
            "shape": (size,),
            "typestr": "|u1",
            "data": (array.unsafe_buffer_pointer() if size else 0, False),
            "stream": None,
        }
        target = types.SimpleNamespace(array=array, __cuda_array_interface__=interface)
        return target, lambda: array
