# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

import asyncio

import dask.config
import gates
import pytest
from distributed import get_task_stream, secede, wait

from ucx_cuda_rc import driver
from ucx_cuda_rc.plugin import StreamPlugin, results_are_complete


def use_gpu():
    driver.start_context()


def park_and_fail(name):
    raise ValueError(gates.park(name))


def secede_and_park(name):
    secede()
    return gates.park(name)


def park_the_legacy_stream(name):
    return gates.park(name, driver.LEGACY_STREAM)


async def park_on_the_loop(name):
    return gates.park(name)


class Parker:
    def park(self, name):
        return gates.park(name)


@pytest.mark.parametrize(
    "task",
    [
        gates.park,
        park_and_fail,
        secede_and_park,
        park_the_legacy_stream,
        park_on_the_loop,
    ],
)
def test_a_task_lasts_as_long_as_its_gpu_work(cuda, task):
    async def scenario():
        async with cuda.cluster(preload=["ucx_cuda_rc.plugin"]) as (client, _):
            gate = cuda.Gate("gate")
            async with get_task_stream(client) as records:
                done = asyncio.ensure_future(wait(client.submit(task, "gate")))
                await gate.used()
                assert await cuda.is_pending(done)
                gate.open()
                await done

            (record,) = records.data
            (compute,) = record["startstops"]
            assert compute["action"] == "compute"
            assert compute["stop"] - compute["start"] >= cuda.GRACE * 0.9

    cuda.run(scenario())


@pytest.mark.parametrize(
    ("setting", "holds_own", "holds_other"),
    [(False, False, False), ("Stream", True, False), ("device", True, True)],
)
def test_the_setting_chooses_what_is_waited_for(cuda, setting, holds_own, holds_other):
    async def scenario():
        async with cuda.cluster(preload=["ucx_cuda_rc.plugin"]) as (client, _):
            assert results_are_complete() == holds_own
            gate = cuda.Gate("gate")
            own = asyncio.ensure_future(wait(client.submit(gates.park, "gate")))
            await gate.used()
            other = asyncio.ensure_future(wait(client.submit(use_gpu)))
            for task, is_held in ((other, holds_other), (own, holds_own)):
                assert await cuda.is_pending(task) if is_held else await task
            gate.open()
            await asyncio.gather(own, other)

    with dask.config.set({"ucx-cuda-rc.wait": setting}):
        cuda.run(scenario())


def test_an_actor_waits_until_the_plugin_is_removed(cuda):
    async def scenario():
        async with cuda.cluster() as (client, _):
            await client.register_plugin(StreamPlugin())
            actor = await client.submit(Parker, actor=True)
            gate = cuda.Gate("first")
            call = asyncio.ensure_future(actor.park("first"))
            await gate.used()
            assert await cuda.is_pending(call)
            gate.open()
            assert await call == "first"

            await client.unregister_worker_plugin(StreamPlugin.name)
            assert not results_are_complete()
            cuda.Gate("second")
            assert await actor.park("second") == "second"

    cuda.run(scenario())


def test_a_task_follows_the_work_of_the_event_loop(cuda):
    async def scenario():
        async with cuda.cluster(preload=["ucx_cuda_rc.plugin"]) as (client, _):
            gate = cuda.Gate("gate")
            cuda.park("gate")
            done = asyncio.ensure_future(wait(client.submit(use_gpu)))
            assert await cuda.is_pending(done)
            gate.open()
            await done

    cuda.run(scenario())


async def park_a_new_stream(name):
    return gates.park(name, gates.new_stream())


def test_device_covers_an_async_tasks_own_stream(cuda):
    async def scenario():
        async with cuda.cluster() as (client, _):
            await client.register_plugin(StreamPlugin("device"))
            gate = cuda.Gate("gate")
            done = asyncio.ensure_future(wait(client.submit(park_a_new_stream, "gate")))
            await gate.used()
            assert await cuda.is_pending(done)
            gate.open()
            await done

    cuda.run(scenario())


def test_a_fault_fails_an_async_task(cuda, monkeypatch):
    async def fail():
        raise driver.CudaError("a fault")

    async def scenario():
        async with cuda.cluster(preload=["ucx_cuda_rc.plugin"]) as (client, _):
            cuda.Gate("gate").open()
            with pytest.raises(driver.CudaError, match="a fault"):
                await client.submit(park_on_the_loop, "gate")

    monkeypatch.setattr("ucx_cuda_rc.plugin.thread_work", fail)
    cuda.run(scenario())


def test_a_bad_setting_is_named():
    with pytest.raises(ValueError, match="'streams', but must be off, stream, device"):
        StreamPlugin("streams")
