# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""What a Worker must know of PyTorch's tensors."""

import torch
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
