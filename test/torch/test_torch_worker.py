# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""What a Worker must know of PyTorch's tensors."""

import weakref

import numpy
import pytest
import torch
from torch.testing._internal.two_tensor import TwoTensor

from ucx_cuda_rc import Worker


def test_a_request_keeps_the_memory_that_a_parameter_gives_up(device):
    model = torch.nn.Linear(64, 64, bias=False, device=device)
    expected = model.weight.detach().clone()
    with Worker() as first, Worker() as second:
        send = first.connect(second.address).send(list(model.parameters()))
        model.half()
        # One of these would take the freed memory.
        others = [torch.zeros_like(expected) for _ in range(50)]
        second.connect(first.address).recv(others[-1]).wait(30)
        send.wait(30)
    assert torch.equal(others[-1], expected)


@pytest.fixture(scope="module")
def peers():
    with Worker() as first, Worker() as second:
        yield first.connect(second.address), second.connect(first.address)


def move(peers, sent, received):
    for request in peers[0].send(sent), peers[1].recv(received):
        request.wait(30)


def test_float16_is_not_taken_for_bfloat16(peers, device):
    sent = torch.full((2, 2), 1.5, dtype=torch.float16, device=device)
    received = torch.zeros_like(sent, dtype=torch.bfloat16)
    for request in peers[0].send(sent), peers[1].recv(received):
        with pytest.raises(ValueError, match="float16 in the send, and bfloat16 in"):
            request.wait(30)
    assert not received.any()

    move(peers, sent, on_host := numpy.zeros((2, 2), "float16"))
    assert (on_host == 1.5).all()


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn", "complex64", "bool"])
def test_dlpack_names_a_dtype_as_pytorch_does(peers, dtype):
    class OnlyDlpack:
        def __init__(self, inner):
            self.__dlpack__ = inner.__dlpack__
            self.__dlpack_device__ = inner.__dlpack_device__

    sent = torch.ones(2, 3).to(getattr(torch, dtype))
    move(peers, OnlyDlpack(sent), received := torch.zeros_like(sent))
    assert torch.equal(received.view(torch.uint8), sent.view(torch.uint8))


def shrunk(tensor, size):
    view = tensor[2:]
    tensor.untyped_storage().resize_(size)
    return view


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda x: shrunk(x, 0), "reaches past its storage"),
        (lambda x: shrunk(x, 16), "reaches past its storage"),
        (lambda x: torch.quantize_per_tensor(x, 0.1, 0, torch.qint8), "is quantized"),
        (lambda x: torch.nested.nested_tensor([x, x[:2]]), "is a nested tensor"),
        (lambda x: TwoTensor(x, x.clone())[2:], "is a TwoTensor"),
        (lambda x: torch._efficientzerotensor(8, device=x.device), "has no memory"),
        (lambda x: torch.nn.UninitializedParameter(), "is not initialized"),
        (lambda x: x.view(2, 4).to_sparse_csr(), "is not contiguous"),
        (lambda x: x.view(2, 4).T, "is not contiguous"),
        (lambda x: x.cfloat().conj(), "is a conjugated"),
        (lambda x: x[:1].cfloat().conj().imag, "is a conjugated or negated"),
        (lambda x: x.to("meta"), "is on the device meta"),
    ],
)
@pytest.mark.parametrize("index", [1, 100], ids=["short list", "long list"])
def test_an_unfit_tensor_is_named(peers, device, make, cause, index):
    fit = torch.zeros(8, device=device)
    for post in peers[0].send, peers[1].recv:
        with pytest.raises((TypeError, ValueError), match=f"array {index} {cause}"):
            post([*[fit] * index, make(fit.clone())])


@pytest.mark.parametrize("length", [1, 100])
def test_autograd_learns_of_a_receive_and_not_of_a_send(peers, device, length):
    weight = torch.ones(4, device=device, requires_grad=True)
    sent, received = torch.ones_like(weight), torch.ones_like(weight)
    losses = (weight * sent).sum(), (weight * received).sum()
    move(peers, [sent] * length, [received] * length)
    losses[0].backward()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        losses[1].backward()

    with torch.inference_mode():
        received = torch.zeros(4, device=device)
    move(peers, sent, received)
    assert received.all()


def test_a_proxy_of_a_tensor_does_not_hang(peers):
    sent = torch.ones(4)
    move(peers, weakref.proxy(sent), received := torch.zeros(4))
    assert torch.equal(received, sent)
