# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""What a Worker must know of PyTorch's tensors."""

import subprocess
import sys
import weakref
from pathlib import Path

import numpy
import pytest
import torch
from torch.testing._internal.two_tensor import TwoTensor

from ucx_cuda_rc import Worker
from ucx_cuda_rc.torch.streams import aside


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
        (lambda x: (x[::4], x.untyped_storage().resize_(16))[0], "reaches past its"),
        (lambda x: torch.quantize_per_tensor(x, 0.1, 0, torch.qint8), "is quantized"),
        (lambda x: torch.nested.nested_tensor([x, x[:2]]), "is a nested tensor"),
        (lambda x: TwoTensor(x, x.clone())[2:], "is a TwoTensor"),
        (lambda x: torch._efficientzerotensor(8, device=x.device), "has no memory"),
        (lambda x: torch.nn.UninitializedParameter(), "is not initialized"),
        (lambda x: x.view(2, 4).to_sparse_csr(), "has the layout torch.sparse_csr"),
        (lambda x: x.to_sparse(), "has the layout torch.sparse_coo"),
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


def network(device, memory_format):
    layers = torch.nn.Conv2d(3, 8, 3), torch.nn.BatchNorm2d(8), torch.nn.Conv2d(8, 4, 1)
    return torch.nn.Sequential(*layers).to(device, memory_format=memory_format)


@pytest.mark.parametrize("sent", [torch.channels_last, torch.contiguous_format])
@pytest.mark.parametrize("received", [torch.channels_last, torch.contiguous_format])
def test_a_state_dict_arrives_in_any_memory_format(peers, device, sent, received):
    sent, received = network(device, sent), network(device, received)
    move(peers, sent.state_dict(), received.state_dict())
    torch.testing.assert_close(received.state_dict(), sent.state_dict(), rtol=0, atol=0)


def test_tensors_are_read_without_the_exchange_api_too(peers, device):
    class Old(torch.Tensor):
        __dlpack_c_exchange_api__ = None

    sent = torch.randn(6, 8, device=device)[1:, ::3]
    received = torch.zeros(3, 5, device=device).T
    move(peers, sent.as_subclass(Old), received.as_subclass(Old))
    assert torch.equal(received, sent)


def test_a_dtensor_is_refused_with_what_to_write(peers):
    from torch.distributed.tensor import DeviceMesh, DTensor

    store = torch.distributed.HashStore()
    torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
    try:
        tensor = DTensor.from_local(torch.ones(4), DeviceMesh("cpu", [0]))
        for send in peers[0].send, peers[0].send_object:
            with pytest.raises(TypeError, match=r"\['w'\] is a DTensor.*to_local\(\)"):
                send({"w": tensor})
    finally:
        torch.distributed.destroy_process_group()


def test_an_object_keeps_each_tensors_dtype_device_and_dense_strides(peers, device):
    images = torch.randn(2, 3, 4, 5, device=device)
    sent = {
        "images": images.to(memory_format=torch.channels_last),
        "views": (images[:, 1], images[0, 0, 0].expand(3, 5), images[:0]),
        "weight": torch.nn.Parameter(images.bfloat16()),
        "small": [images.to(torch.float8_e4m3fn)[0, 0, 0, 0], torch.tensor([True])],
    }
    request = peers[0].send_object(sent)
    received = peers[1].recv_object().wait(30)
    request.wait(30)
    torch.testing.assert_close(received, sent, rtol=0, atol=0)
    assert received["images"].stride() == sent["images"].stride()
    assert all(view.is_contiguous() for view in received["views"])


def test_our_streams_are_none_that_the_program_can_get(peers, gpu):
    peers[0].send_object(torch.ones(4, device=gpu))
    address = peers[1].recv_object().wait(30).data_ptr()
    (allocating,) = [
        segment["stream"]
        for segment in torch.cuda.memory_snapshot()
        if 0 <= address - segment["address"] < segment["total_size"]
    ]
    with aside(0):
        copying = torch.cuda.current_stream().cuda_stream
    streams = [torch.cuda.Stream(priority=priority) for priority in (0, -1) * 32]
    assert not {allocating, copying} & {0, *(each.cuda_stream for each in streams)}


def test_an_objects_memory_outlasts_its_use_on_the_current_stream(peers, gpu):
    def passed(tensor):
        peers[0].send_object(tensor, stream=idle)
        return peers[1].recv_object().wait(30)

    ones, zeros = torch.ones(2**20, device=gpu), torch.zeros(2**20, device=gpu)
    idle, busy = torch.cuda.Stream(), torch.cuda.Stream()
    ones.sum().item()
    with torch.cuda.stream(busy):
        first = passed(ones)
        assert torch.cuda.current_stream() == busy
        torch.cuda._sleep(10**9)
        total = first.sum()
        del first
        second = passed(zeros)
        assert (total.item(), second.sum().item()) == (2**20, 0)


def test_the_data_feed_example(tmp_path):
    command = [sys.executable, Path(__file__).parents[2] / "examples/data_feed.py"]
    with subprocess.Popen([*command, "loader", tmp_path / "feed"]) as loader:
        try:
            trainer = [*command, "trainer", tmp_path / "feed"]
            lines = subprocess.check_output(
                trainer, text=True, timeout=120
            ).splitlines()
            assert loader.wait(30) == 0
        finally:
            loader.kill()
    losses = [float(line.split()[-1]) for line in lines]
    assert len({line.split(":")[1].split("loss")[0] for line in lines}) > 1
    assert losses[-1] < losses[0] / 2


def test_a_long_list_may_turn_from_tensors_to_other_arrays(peers, device):
    tail = [numpy.ones(3, "f4"), *torch.ones(20, 3), torch.ones(0, device=device), b""]
    sent = [*torch.ones(100, 3, device=device), *tail]
    received = [torch.zeros(len(each), device=device) for each in sent]
    move(peers, sent, received)
    assert torch.cat(received).eq(1).all()
