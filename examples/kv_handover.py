#!/usr/bin/env python3
# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Hand a KV cache from a prefill process to a decode process, layer by layer.

    ucx-cuda-rc run python examples/kv_handover.py

The prefill waits for each layer's own event, never for the device, so a layer's pages
travel while the next layer is computed. The program needs PyTorch and NIXL, and knows
nothing of cuda_rc.
"""

from __future__ import annotations

import multiprocessing
import statistics
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

import torch
from nixl import nixl_agent, nixl_agent_config

LAYERS, TOKENS, WIDTH = 32, 8192, 4096
PAGES, PAGE_SIZE = 512, 32768  # Of one layer
ROUNDS = 5


def start(name: str, pipe: Connection) -> tuple[Any, torch.Tensor, int]:
    """Return an agent, its cache, and the address of the peer's cache."""
    cache = torch.zeros(
        LAYERS, PAGES, PAGE_SIZE // 2, dtype=torch.bfloat16, device="cuda"
    )
    torch.cuda.current_stream().synchronize()
    agent = nixl_agent(name, nixl_agent_config(backends=["UCX"]))
    agent.register_memory(cache)
    pipe.send((agent.get_agent_metadata(), cache.data_ptr()))
    metadata, address = pipe.recv()
    agent.add_remote_agent(metadata)
    return agent, cache, address


def page_table() -> torch.Tensor:
    """Return where the decode process keeps each page of a layer."""
    return torch.randperm(PAGES, generator=torch.Generator().manual_seed(0))


def fingerprint(cache: torch.Tensor) -> Any:
    """Return a sum for each page."""
    return cache.view(torch.int16).sum(dim=2).tolist()


def median_ms(work: Callable[[], object]) -> float:
    """Return how long the work takes, after a first run."""
    laps = []
    for _ in range(1 + ROUNDS):
        begin = time.perf_counter()
        work()
        laps.append(time.perf_counter() - begin)
    return statistics.median(laps[1:]) * 1e3


def prefill(pipe: Connection) -> None:
    """Compute the layers, and write each one's pages as soon as they exist."""
    agent, cache, remote = start("prefill", pipe)
    tokens = torch.randn(TOKENS, WIDTH, dtype=torch.bfloat16, device="cuda")
    weights = torch.randn(WIDTH, 4 * WIDTH, dtype=torch.bfloat16, device="cuda") / 128

    def pages(base: int, layer: int, order: list[int]) -> Any:
        first = base + layer * PAGES * PAGE_SIZE
        entries = [(first + page * PAGE_SIZE, PAGE_SIZE, 0) for page in order]
        return agent.get_xfer_descs(entries, "VRAM")

    transfers = [
        agent.initialize_xfer(
            "WRITE",
            pages(cache.data_ptr(), layer, list(range(PAGES))),
            pages(remote, layer, page_table().tolist()),
            "decode",
        )
        for layer in range(LAYERS)
    ]

    def enqueue_layers() -> list[torch.cuda.Event]:
        hidden, events = tokens, []
        for layer in range(LAYERS):
            hidden = torch.tanh(hidden @ weights @ weights.T)
            cache[layer].view(TOKENS, -1).copy_(hidden[:, : WIDTH // 4])
            events.append(torch.cuda.current_stream().record_event())
        return events

    def hand_over() -> None:
        for event, transfer in zip(enqueue_layers(), transfers, strict=True):
            event.synchronize()
            agent.transfer(transfer)
        for transfer in transfers:
            while (state := agent.check_xfer_state(transfer)) == "PROC":
                pass
            assert state == "DONE"

    def prefill_alone() -> None:
        enqueue_layers()[-1].synchronize()

    print(f"the prefill alone:  {median_ms(prefill_alone):.1f} ms")
    print(f"with the hand-over: {median_ms(hand_over):.1f} ms")
    pipe.send(fingerprint(cache))
    pipe.recv()
    for transfer in transfers:
        agent.release_xfer_handle(transfer)


def decode(pipe: Connection) -> None:
    """Wait for the cache, and check it."""
    _agent, cache, _ = start("decode", pipe)
    expected = pipe.recv()
    is_right = fingerprint(cache[:, page_table()]) == expected
    pipe.send(None)
    assert is_right, "wrong data"


if __name__ == "__main__":
    context = multiprocessing.get_context("spawn")
    own_end, other_end = context.Pipe()
    decoder = context.Process(target=decode, args=(other_end,), daemon=True)
    decoder.start()
    other_end.close()
    prefill(own_end)
    decoder.join()
    raise SystemExit(decoder.exitcode)
