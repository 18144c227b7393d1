# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""What the docs show stays where it is. When a test fails, bring the name back."""

import importlib.metadata
import importlib.util
import inspect
import pkgutil

import pytest
from test_command import call

# Each with its parameters
NAMES = """
    CudaError Worker Worker.close Worker.connect,address,timeout Worker.__enter__
    Peer.send,arrays,tag,stream Peer.recv,arrays,tag,stream Peer.close,reason Peer.closed
    Request.wait,timeout Request.done,timeout Request.cancel Request.__await__
    Request.waiting_time Request.transfer_time
    counters dask_options enable,exclusive wait_event,event wait_stream,stream
    plugin.StreamPlugin,wait,per_thread plugin.dask_setup
"""
OPTIONS = {
    "": "run env check perftest --version",
    "run": "--report --stock --exclusive",
    "env": "--dockerfile --stock --exclusive",
}


@pytest.mark.parametrize("entry", NAMES.split())
def test_a_name_takes_its_parameters(entry):
    name, *parameters = entry.split(",")
    member = pkgutil.resolve_name(f"ucx_cuda_rc.{name}")
    if parameters:
        assert [*inspect.signature(member).parameters][-len(parameters) :] == parameters


@pytest.mark.parametrize("verb", OPTIONS)
def test_a_verb_has_its_options(verb):
    words = call(*verb.split(), "--help").stdout.split()
    assert set(OPTIONS[verb].split()) <= set(words)


def test_the_package_has_its_extras_and_entry_points():
    package = importlib.metadata.distribution("ucx-cuda-rc")
    extras = set(package.metadata.get_all("Provides-Extra"))
    assert extras >= {"ucx-cu12", "ucx-cu13", "dask", "cu12", "cu13"}
    assert {(each.group, each.name) for each in package.entry_points} >= {
        ("console_scripts", "ucx-cuda-rc"),
        ("distributed.comm.backends", "ucxrc"),
        ("torch.distributed.backends", "ucxrc"),
    }
    assert importlib.util.find_spec("ucx_cuda_rc.torch")
