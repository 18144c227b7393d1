# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Run a group's collectives in order, in the caller's thread or in one of its own."""

from __future__ import annotations

import atexit
import itertools
import queue
import threading
from collections.abc import Callable

import torch

from ucx_cuda_rc.driver import relaxed_capture
from ucx_cuda_rc.torch.links import Links
from ucx_cuda_rc.torch.streams import adopt, new_stream
from ucx_cuda_rc.torch.work import Work

# A collective, which gets its number in the group's order
Task = Callable[[int], None]


class Runner:
    """The queue of one group."""

    def __init__(self, links: Links) -> None:
        self._links = links
        self._numbers, self._turn = itertools.count(), threading.RLock()
        self._queue: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._last: Work | None = None
        self._streams: dict[int, torch.cuda.Stream] = {}

    def _check_thread(self) -> None:
        if self._thread is not None and self._thread is threading.current_thread():
            raise RuntimeError(
                "ucxrc: a callback in the group's own thread cannot start a collective"
            )

    def run(self, task: Task) -> None:
        """Run a task after the queued ones. Its kernels go to the current stream."""
        self._check_thread()
        last = self._last
        if last is not None:
            last.join()
        with relaxed_capture():
            self._perform(task)

    def _perform(self, task: Task) -> None:
        try:
            # Only in this mode can every tensor be written to, inference tensors too.
            with self._turn, torch.inference_mode():
                task(next(self._numbers))
        except BaseException as error:
            # Otherwise the other ranks would wait out the timeout for this one.
            self._links.close(f"has failed ({str(error) or type(error).__name__})")
            raise

    def submit(self, task: Task, work: Work, gpu: int | None) -> None:
        """Queue a task, which follows the work that is in the current stream now."""
        self._check_thread()
        stream = None
        if gpu is not None:
            if gpu not in self._streams:
                self._streams[gpu] = new_stream(gpu)
            stream = self._streams[gpu]
            event = torch.cuda.current_stream(gpu).record_event()

        def follow_and_run(number: int) -> None:
            if stream is not None:
                adopt(stream)
                stream.wait_event(event)
            task(number)

        with self._lock:
            if self._thread is None:
                self._thread = threading.Thread(
                    target=self._serve, name="ucxrc", daemon=True
                )
                self._thread.start()
                atexit.register(self._stop_at_exit)
            self._last = work
            self._queue.put(lambda: self._execute(follow_and_run, work, stream))

    def _serve(self) -> None:
        while task := self._queue.get():
            with relaxed_capture():
                task()
                # An idle thread must keep no tensor alive.
                del task

    def _execute(
        self, task: Task, work: Work, stream: torch.cuda.Stream | None
    ) -> None:
        failure = None
        try:
            try:
                self._perform(task)
            finally:
                # The allocator does not know that this stream uses the task's tensors.
                if stream is not None:
                    stream.synchronize()
        except Exception as error:  # noqa: BLE001 - Work.wait() raises it.
            failure = error
        with self._lock:
            if self._last is work:
                self._last = None
        work.finish(failure)

    def stop(self) -> None:
        """Let the queued tasks run, and end the thread."""
        self._check_thread()
        with self._lock:
            thread, self._thread = self._thread, None
        if thread is not None:
            self._queue.put(None)
            thread.join()
            atexit.unregister(self._stop_at_exit)

    def _stop_at_exit(self) -> None:
        # A thread that is inside PyTorch when Python ends would abort the process.
        self._links.abort()
        self.stop()
