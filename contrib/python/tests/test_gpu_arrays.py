# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""PyTorch's and CuPy's arrays, each written behind a slow kernel."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from pairs import wait_all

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


def test_unfit_tensors_and_a_capture_are_refused(peers):
    tensor = torch.zeros(4, 4, dtype=torch.complex64, device="cuda")
    for unfit, cause in [
        (tensor.T, "not contiguous"),
        (tensor.to_sparse(), "not contiguous"),
        (tensor.conj(), "conjugated"),
        (tensor.to("meta"), "device meta"),
    ]:
        with pytest.raises(ValueError, match=f"array 1 .*{cause}"):
            peers[0].send([tensor, unfit])

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        tensor += 1
        with pytest.raises(RuntimeError, match="graph capture"):
            peers[0].send(tensor)
    graph.replay()
    assert (tensor == 1).all()


def test_weight_syncs_are_direct_and_hold_no_memory():
    script = Path(__file__).with_name("weight_syncs.py")
    environment = os.environ | {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}
    subprocess.run([sys.executable, script], env=environment, check=True, timeout=300)
