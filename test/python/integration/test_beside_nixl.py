# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Worker and wait_stream in a process that has NIXL's UCX."""

import textwrap

import pytest
from scripts import output_of, popen
from test_clients import START_NIXL, needs
from test_worker_processes import ECHO, ECHOED, echo

pytestmark = needs("nixl")


def test_the_ucx_that_nixl_has_loaded_serves():
    script = f"""
        import os, ucx_cuda_rc
        from pairs import *
        driver.start_context()
        {START_NIXL}
        first, second = ucx_cuda_rc.Worker(), ucx_cuda_rc.Worker()
        send = first.connect(second.address).send(filled(5000, 1))
        wait_all(second.connect(first.address).recv(received := Array(5000)), send)
        files = ucx_cuda_rc.loading.finder.mapped_files()
        print(*(file.parent.name for file in files if file.name.startswith("libucp")))
        print(holds(received, 1), ucx_cuda_rc.counters()["bytes"], flush=True)
        os._exit(0)  # UCX's TCP may log a refused connection as both workers close.
    """
    directory, *rest = output_of(popen(textwrap.dedent(script)))[-3:]
    assert directory.startswith("nixl") and rest == ["True", "5000"]


def test_nixl_starts_after_a_worker(start):
    process, peer = start(f"    {START_NIXL}{ECHO}")
    echo(peer)
    assert int(output_of(process)[-1]) >= sum(ECHOED[:2])


@pytest.mark.parametrize("before", ["", START_NIXL], ids=["installed", "started"])
def test_wait_stream_needs_no_other_ucx(before):
    script = f"""
        import asyncio, sys, gates, ucx_cuda_rc
        from ucx_cuda_rc.loading import finder
        sys.modules["libucx"] = None
        only = [each for each in finder.candidates() if each[0].startswith("nixl")]
        finder.candidates = lambda: only
        gates.driver.start_context()
        {before}

        async def main():
            gate, stream = gates.Gate("gate"), gates.new_stream()
            gates.park("gate", stream)
            waiting = ucx_cuda_rc.wait_stream(stream)
            assert await gates.is_pending(waiting)
            gate.open()
            await waiting

        gates.run(main())
        files = finder.mapped_files()
        print(*(file.parent.name for file in files if file.name.startswith("libucp-")))
        print(any(file.name.startswith("libucp.so") for file in files))
    """
    directory, has_another = output_of(popen(textwrap.dedent(script)))[-2:]
    assert directory.startswith("nixl") and has_another == "False"
