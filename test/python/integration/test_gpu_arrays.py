# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""PyTorch's and CuPy's arrays, each written behind a slow kernel."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from pairs import LONG, wait_all

cupy = pytest.importorskip("cupy", reason="needs CuPy and a GPU")
torch = pytest.importorskip("torch", reason="needs CuPy and a GPU")

SLOW = 200_000_000  # GPU cycles


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn", "complex64", "bool"])
@pytest.mark.parametrize("place", ["cuda", "pinned"])
def test_tensors_follow_the_current_stream(peers, dtype, place):
    def zeros():
        return torch.zeros(1000, dtype=getattr(torch, dtype), device="cuda")

    ones, sent, received = zeros().fill_(1), zeros(), zeros()
    sent = sent if place == "cuda" else sent.cpu().pin_memory()
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(SLOW)
        sent.copy_(ones, non_blocking=True)
        send = peers[0].send([sent])
    wait_all(peers[1].recv(received), send)
    assert torch.equal(received.view(torch.uint8), ones.view(torch.uint8))


@pytest.mark.parametrize("is_by_dlpack", [False, True])
def test_a_cupy_array_follows_the_current_stream(peers, is_by_dlpack):
    class OnlyDlpack:
        def __init__(self, inner):
            self.__dlpack__ = inner.__dlpack__
            self.__dlpack_device__ = inner.__dlpack_device__

    sent, received = cupy.zeros(1000, "f4"), torch.zeros(1000, device="cuda")
    sent += 1
    torch.cuda.synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
            torch.cuda._sleep(SLOW)
        sent += 1
        send = peers[0].send(OnlyDlpack(sent) if is_by_dlpack else sent)
    wait_all(peers[1].recv(received), send)
    assert (received == 2).all()


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_jax_array_is_sent_after_its_computation(peers, monkeypatch, dtype):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")

    @jax.jit
    def slow(ones, value):
        mean = jax.lax.fori_loop(0, 200, lambda _, x: x @ x / len(x), ones, unroll=True)
        return (mean[:2] * value).astype(dtype)

    ones = jax.numpy.ones((4096, 4096))
    received = torch.zeros(2, 4096, dtype=getattr(torch, dtype), device="cuda")
    slow(ones, 1).block_until_ready()
    for value in 2, 3:
        sent = slow(ones, value)
        assert not sent.is_ready()
        wait_all(peers[0].send(sent), peers[1].recv(received))
        assert (received == value).all()

    with pytest.raises(ValueError, match="is read-only"):
        peers[1].recv(sent)


def test_a_numba_array_follows_the_default_stream(peers):
    numba_cuda = pytest.importorskip("numba.cuda")
    sent, received = (
        numba_cuda.device_array(1000, "f4"),
        torch.zeros(1000, device="cuda"),
    )
    alias = torch.as_tensor(sent, device="cuda").fill_(1)
    torch.cuda._sleep(SLOW)
    alias.fill_(2)
    with torch.cuda.stream(torch.cuda.Stream()):
        wait_all(peers[0].send(sent), peers[1].recv(received))
    assert (received == 2).all()


def test_a_capture_is_refused(peers):
    tensor = torch.zeros(4, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        tensor += 1
        with pytest.raises(RuntimeError, match="graph capture"):
            peers[0].send(tensor)
    graph.replay()
    assert (tensor == 1).all()


def test_weight_syncs_are_direct_and_hold_no_memory():
    script = Path(__file__).with_name("weight_syncs.py")
    environment = os.environ | {
        "PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True",
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    subprocess.run([sys.executable, script], env=environment, check=True, timeout=300)


def across(peers, value):
    request = peers[0].send_object(value)
    received = peers[1].recv_object().wait(LONG)
    request.wait(LONG)
    return received


def test_an_object_brings_each_array_in_its_own_library(peers, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    values = cupy.arange(24, dtype="f4").reshape(2, 3, 4)
    on_host = values.get()
    sent = [
        *(values, values.T, values[:, ::-2], values[:0], values[0, 0, 1]),
        *(jax.numpy.asarray(on_host, "bfloat16"), jax.numpy.float32(3)),
        *(jax.numpy.zeros((0, 2)), jax.device_put(on_host, jax.devices("cpu")[0])),
        *(torch.tensor(on_host).cuda().mT, torch.tensor(on_host).pin_memory(), on_host),
    ]
    for theirs, ours in zip(sent, across(peers, sent), strict=True):
        assert (type(ours), ours.dtype) == (type(theirs), theirs.dtype)
        assert (ours.shape, ours.device) == (theirs.shape, theirs.device)
        assert ours.tolist() == theirs.tolist()
    assert jax.numpy.zeros((), "float32") == 0


@pytest.mark.parametrize("library", [torch, cupy], ids=["torch", "cupy"])
def test_an_object_neither_waits_for_a_busy_stream_nor_harms_its_work(
    cuda, peers, library
):
    def full(value):
        array = torch.full((2**20,), float(value), device="cuda")
        return array if library is torch else cupy.from_dlpack(array)

    sent, sums = [full(value) for value in range(4)], [full(0) for _ in range(4)]
    # A kernel's first launch would wait for the gate.
    sums[0] += across(peers, sent[0])
    torch.cuda.synchronize()

    gate, busy, idle = cuda.Gate("gate"), torch.cuda.Stream(), cuda.new_stream()
    cuda.park("gate", busy.cuda_stream)
    with torch.cuda.stream(busy), cupy.cuda.ExternalStream(busy.cuda_stream):
        for index, array in enumerate(sent):
            request = peers[0].send_object(array, stream=idle)
            # The array is dropped while its use is still queued.
            sums[index] += peers[1].recv_object().wait(LONG)
            request.wait(LONG)
    gate.open()
    torch.cuda.synchronize()
    assert all((each == index).all() for index, each in enumerate(sums))


@pytest.mark.parametrize("library", [torch, cupy], ids=["torch", "cupy"])
def test_an_object_arrives_on_the_gpu_while_nobody_waits(peers, library):
    sent = torch.arange(6, device="cuda") if library is torch else cupy.arange(6)
    before = torch.cuda.current_stream(), cupy.cuda.get_current_stream()
    receive = peers[1].recv_object()
    peers[0].send_object([sent, sent]).wait(LONG)
    assert [each.tolist() for each in receive.wait(LONG)] == [sent.tolist()] * 2
    assert across(peers, sent).device == sent.device
    assert before == (torch.cuda.current_stream(), cupy.cuda.get_current_stream())
