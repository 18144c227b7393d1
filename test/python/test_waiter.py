# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

import asyncio
import ctypes
import weakref
from types import SimpleNamespace

import pytest

from ucx_cuda_rc import CudaError, driver, handles, wait_event, wait_stream


def test_a_stream_is_awaited_without_polling(cuda):
    calls = []

    async def scenario():
        loop = asyncio.get_running_loop()
        add_reader = loop.add_reader
        loop.add_reader = lambda file, call: add_reader(
            file, lambda: calls.append(call())
        )
        slow, gate = cuda.new_stream(), cuda.Gate("gate")
        cuda.park("gate", slow)
        waiting = wait_stream(slow)
        assert wait_stream(cuda.new_stream()).done()
        assert await cuda.is_pending(waiting)

        calls.clear()
        assert await cuda.is_pending(waiting)
        assert not calls
        gate.open()
        await waiting
        assert calls

    cuda.run(scenario())


def test_later_work_and_a_cancelled_wait_hold_nothing_up(cuda):
    async def scenario():
        stream, first = cuda.new_stream(), cuda.Gate("first")
        cuda.Gate("second")
        cuda.park("first", stream)
        event = driver.Event(stream)
        wait_stream(stream).cancel()
        waits = asyncio.gather(wait_stream(stream), wait_event(event))
        cuda.park("second", stream)
        assert await cuda.is_pending(waits)
        first.open()
        await waits

        # The waiter keeps an event only for as long as it waits.
        reference = weakref.ref(event)
        del event
        assert reference() is None

    cuda.run(scenario())


def test_a_failed_wait_raises(cuda):
    async def scenario():
        with pytest.raises(CudaError, match="takes an event"):
            wait_event(0)

    cuda.run(scenario())


@pytest.mark.parametrize(
    "stream",
    [
        7,
        SimpleNamespace(__cuda_stream__=lambda: (0, 7)),
        SimpleNamespace(cuda_stream=7),
        SimpleNamespace(ptr=7),
        SimpleNamespace(handle=ctypes.c_void_p(7)),
    ],
)
def test_each_way_to_name_a_stream(stream):
    assert handles.stream_handle(stream) == 7


@pytest.mark.parametrize("value", [None, "7", 7.0, type("Event", (), {"ptr": 7})()])
def test_what_is_no_stream_is_refused(value):
    with pytest.raises(TypeError, match="is no CUDA stream"):
        handles.stream_handle(value)
