# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""A Dask worker plugin: a task is done only when its GPU work is."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import functools
import importlib
import importlib.util
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import dask.config
import nvtx
from dask.utils import key_split
from distributed import Worker, WorkerPlugin
from distributed.worker_state_machine import ExecuteFailureEvent

from ucx_cuda_rc import driver
from ucx_cuda_rc.handles import thread_streams
from ucx_cuda_rc.waiter import running_waiter

WAITS = ("off", "stream", "device")

_task_name = contextvars.ContextVar("task_name", default="actor")


def per_thread_stream() -> contextlib.AbstractContextManager[Any]:
    """Return a scope in which CuPy, if installed, uses this thread's stream."""
    cupy = _cupy()
    return cupy.cuda.Stream.ptds if cupy else contextlib.nullcontext()


@functools.cache
def _cupy() -> Any:
    return importlib.util.find_spec("cupy") and importlib.import_module("cupy")


async def thread_work() -> None:
    """Await what the event loop's own thread has queued on the GPU."""
    for stream in thread_streams():
        await running_waiter().add(stream)


def _open_workers() -> list[Worker]:
    return [worker for worker in Worker._instances if worker.status.name != "closed"]


def results_are_complete() -> bool:
    """Tell whether each worker of this process waits for its tasks' GPU work."""
    plugins = [worker.plugins.get(StreamPlugin.name) for worker in _open_workers()]
    return bool(plugins) and all(
        isinstance(plugin, StreamPlugin) and plugin.wait != "off" for plugin in plugins
    )


def tasks_may_drop_frames() -> bool:
    """Tell whether code may free a received array while its kernels still read it.

    Dask itself keeps a task's inputs until the task is done.
    """
    return any(worker.state.actors or worker._client for worker in _open_workers())


class StreamPlugin(WorkerPlugin):
    """Run each task on its thread's stream, and wait for that at its end.

    `wait` is "stream", "device" or "off". With "off" or without `per_thread`,
    CuPy stays on the stream that it would use anyway.
    """

    name = "ucx-cuda-rc"

    def __init__(self, wait: str = "stream", per_thread: bool = True) -> None:
        # YAML reads a bare off as False.
        self.wait = "off" if str(wait) == "False" else str(wait).strip().lower()
        if self.wait not in WAITS:
            raise ValueError(f"wait is {wait!r}, but must be {', '.join(WAITS)}")
        self.per_thread = per_thread and self.wait != "off"
        self._wrapped: list[tuple[Any, str]] = []

    def setup(self, worker: Worker) -> None:
        """Wrap the worker's own executors, so that secede() keeps working."""
        self._wrap(worker, "execute", functools.partial(self._execute, worker))
        for name, executor in worker.executors.items():
            if name != "offload" and "ThreadPoolExecutor" in type(executor).__name__:
                self._wrap(executor, "submit", self._submit)

        # Results from before now were not waited for.
        if driver.current_context() is not None:
            driver.call("cuCtxSynchronize")

    def teardown(self, worker: Worker) -> None:
        """Leave the worker as it was."""
        while self._wrapped:
            delattr(*self._wrapped.pop())

    def _wrap(self, target: Any, name: str, wrapper: Callable[..., Any]) -> None:
        if name not in vars(target):
            setattr(target, name, functools.partial(wrapper, getattr(target, name)))
            self._wrapped.append((target, name))

    async def _execute(
        self, worker: Worker, execute: Callable[..., Any], key: Any, **options: Any
    ) -> Any:
        _task_name.set(key_split(key))
        task = worker.state.tasks.get(key)
        if not (task and task.run_spec and task.run_spec.is_coro):
            return await execute(key, **options)

        # Tasks on the event loop interleave, so their ranges cannot nest.
        span = nvtx.start_range(_task_name.get(), domain=self.name)
        try:
            event = await execute(key, **options)
            if self.wait != "off":
                start = time.perf_counter()
                try:
                    await self._await_loop_work()
                except driver.CudaError as error:
                    return ExecuteFailureEvent.from_exception(
                        error, key=key, run_id=task.run_id, **options
                    )
                if getattr(event, "stop", None):
                    event.stop += time.perf_counter() - start
            return event
        finally:
            nvtx.end_range(span)

    async def _await_loop_work(self) -> None:
        if self.wait == "stream":
            await thread_work()
        elif context := driver.current_context():
            await asyncio.to_thread(driver.synchronize_context, context)

    def _submit(
        self,
        submit: Callable[..., Future[Any]],
        function: Callable[..., Any],
        /,
        *arguments: Any,
        **keywords: Any,
    ) -> Future[Any]:
        # The event loop unspills inputs, and runs the async methods of actors.
        streams = thread_streams() if self.per_thread else set()
        inputs = [driver.Event(stream) for stream in streams]
        task = functools.partial(function, *arguments, **keywords)
        return submit(self._run, task, _task_name.get(), inputs)

    def _run(
        self, task: Callable[[], Any], name: str, inputs: list[driver.Event]
    ) -> Any:
        scope = per_thread_stream() if self.per_thread else contextlib.nullcontext()
        with nvtx.annotate(name, domain=self.name), scope:
            for event in inputs:
                event.hold_back(driver.PER_THREAD_STREAM)
            try:
                outcome = task()
            finally:
                start = time.perf_counter()
                self._wait()

        # Dask has stopped the task's clock already.
        if isinstance(outcome, dict) and str(outcome.get("op")).startswith("task-"):
            outcome["stop"] += time.perf_counter() - start
        return outcome

    def _wait(self) -> None:
        if self.wait == "stream":
            for event in [driver.Event(stream) for stream in thread_streams()]:
                event.synchronize()
        elif self.wait == "device" and driver.current_context() is not None:
            driver.call("cuCtxSynchronize")


async def dask_setup(worker: Worker) -> None:
    """Add the plugin, when this module is a worker's preload."""
    plugin = StreamPlugin(dask.config.get("ucx-cuda-rc.wait", "stream"))
    await worker.plugin_add(plugin, catch_errors=False)
