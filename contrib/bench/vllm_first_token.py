#!/usr/bin/env python3
# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Time vLLM's first token across a prefill and a decode server on one GPU.

It needs vLLM 0.36, NIXL, ucx-cuda-rc and 40 GiB of GPU memory, and downloads nothing.
"""

from __future__ import annotations

import argparse
import http.client
import json
import os
import random
import re
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

GET_ZCOPY = "UCX_CUDA_IPC_ENABLE_GET_ZCOPY"

# Each column's options of `ucx-cuda-rc run`, and its variables.
COLUMNS: dict[str, tuple[list[str], dict[str, str]]] = {
    "Stock": (["--stock"], {}),
    f"Stock, `{GET_ZCOPY}=on`": (["--stock"], {GET_ZCOPY: "on"}),
    "`cuda_rc`": ([], {}),
}

VOCABULARY = 128256
LLAMA_8B = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "dtype": "bfloat16",
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "max_position_embeddings": 131072,
    "num_attention_heads": 32,
    "num_hidden_layers": 32,
    "num_key_value_heads": 8,
    "vocab_size": VOCABULARY,
}
CACHE_BYTES_PER_TOKEN = 128 * 1024
ANSWER_TOKENS = 8
RUNNERS_UP = 5

SETTINGS = {
    "GLOO_SOCKET_IFNAME": "lo",
    "HF_HUB_OFFLINE": "1",
    "NCCL_SOCKET_IFNAME": "lo",
    "PYTHONUNBUFFERED": "1",
    "UCX_NET_DEVICES": "lo",
    "VLLM_HOST_IP": "127.0.0.1",
    "VLLM_NIXL_SIDE_CHANNEL_HOST": "127.0.0.1",
    "VLLM_NO_USAGE_STATS": "1",
    # These would compile kernels that no request here needs.
    "VLLM_USE_DEEP_GEMM": "0",
    "VLLM_USE_FLASHINFER_SAMPLER": "0",
}
SERVE_OPTIONS = [
    "--load-format=dummy",
    "--skip-tokenizer-init",
    "--enforce-eager",
    "--no-enable-flashinfer-autotune",
    "--no-enable-prefix-caching",
    "--max-num-seqs=4",
    # Beside an explicit cache size, this is only the share that must be free.
    "--gpu-memory-utilization=0.1",
    "--async-scheduling",
    "--scheduler-cls=first_token_hooks.ShuffledScheduler",
    "--worker-cls=first_token_hooks.GatedWorker",
]

# The servers import this.
HOOKS = """
import os, pathlib, random, time
from vllm.v1.core.sched.async_scheduler import AsyncScheduler
from vllm.v1.worker.gpu_worker import Worker

class ShuffledScheduler(AsyncScheduler):
    # A new server hands out adjacent blocks, which merge into a few large copies.
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        queue = self.kv_cache_manager.block_pool.free_block_queue
        blocks = queue.popleft_n(queue.num_free_blocks)
        random.Random(self.vllm_config.kv_transfer_config.kv_role).shuffle(blocks)
        queue.append_n(blocks)

class GatedWorker(Worker):
    # All servers do their slow imports at once, and then take turns on the GPU.
    def init_device(self):
        import vllm.model_executor.models.transformers, vllm.v1.worker.gpu.model_runner
        folder = pathlib.Path(os.environ["FIRST_TOKEN_FOLDER"])
        (folder / "waiting").touch()
        while not (folder / "go").exists():
            time.sleep(0.1)
        super().init_device()
        # It would compile top-k and top-p, which greedy sampling never calls.
        self.model_runner._dummy_sampler_run = lambda *args, **kwargs: None
"""

TRANSFERS = re.compile(
    r"^vllm:nixl_xfer_time_seconds_(count|sum)\S* (\S+)$", re.MULTILINE
)
POLL_SECONDS = 0.05
LOG_LINES = 25


class RunError(Exception):
    """The measurement cannot go on."""


@dataclass(frozen=True)
class Sample:
    """One prompt's way through a pair."""

    first_token_ms: float
    transfer_ms: float
    answer: list[object]


# By row, and then by column.
Table = dict[str, dict[str, list[Sample]]]


@dataclass(frozen=True)
class Server:
    """One `vllm serve`. Its folder holds its socket, its gate and its log."""

    name: str
    folder: Path
    process: subprocess.Popen[bytes]

    def log_tail(self) -> str:
        """Return the last errors and the last lines of the log."""
        lines = (self.folder / "log").read_text(errors="replace").splitlines()

        # The front end's own traceback would push the engine's out of view.
        errors = [line for line in lines if " ERROR " in line][-LOG_LINES:]
        shown = errors + [line for line in lines[-LOG_LINES:] if line not in errors]
        return "\n  ".join([f"\nThe log of {self.name}:", *shown])

    def wait_until(self, condition: Callable[[], bool]) -> None:
        """Poll for as long as the server lives."""
        while (status := self.process.poll()) is None:
            if condition():
                return
            time.sleep(POLL_SECONDS)
        raise RunError(f"{self.name} ended with status {status}")

    @contextmanager
    def request(self, path: str, body: object = None) -> Iterator[Iterator[bytes]]:
        """Yield the lines of the reply to a GET, or to a POST of the body."""
        with closing(http.client.HTTPConnection("localhost")) as connection:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.connect(str(self.folder / "http"))
            if body is None:
                connection.request("GET", path)
            else:
                headers = {"Content-Type": "application/json"}
                connection.request("POST", path, json.dumps(body), headers)
            with connection.getresponse() as reply:
                if reply.status != http.client.OK:
                    raise RunError(f"{self.name} answered {reply.read()!r}")
                yield reply

    def is_up(self) -> bool:
        """Whether the server answers."""
        try:
            with self.request("/health"):
                return True
        except (FileNotFoundError, ConnectionError):
            return False

    def transfers(self) -> tuple[float, float]:
        """Return how many transfers the server has made, and their seconds."""
        with self.request("/metrics") as lines:
            totals = dict(TRANSFERS.findall(b"".join(lines).decode()))
        return float(totals.get("count", 0)), float(totals.get("sum", 0))


class Pair(ExitStack):
    """A prefill and a decode server, which live no longer than the block."""

    def __init__(self, column: str, sleep_mode: bool) -> None:
        super().__init__()
        self.column, self.sleep_mode = column, sleep_mode
        self.name = column + ", sleep mode" * sleep_mode
        self.servers: list[Server] = []

    def start(self, model: Path, options: argparse.Namespace) -> None:
        """Start both servers, which stop short of the GPU."""
        run_options, variables = COLUMNS[self.column]
        length = max(options.prompts) + ANSWER_TOKENS
        cache_bytes = max(2 * length, 1024) * CACHE_BYTES_PER_TOKEN
        command = ["ucx-cuda-rc", "run", *run_options, "vllm", "serve", str(model)]
        command += [*SERVE_OPTIONS, *["--enable-sleep-mode"] * self.sleep_mode]
        command += [f"--max-model-len={length}", f"--max-num-batched-tokens={length}"]
        command += [f"--kv-cache-memory-bytes={cache_bytes}"]

        environment = {key: os.environ[key] for key in os.environ.keys() - {GET_ZCOPY}}
        environment |= SETTINGS | variables
        environment["VLLM_ENGINE_READY_TIMEOUT_S"] = str(options.timeout)
        environment["PYTHONPATH"] = os.pathsep.join(
            filter(None, [str(model), os.environ.get("PYTHONPATH")])
        )

        # It kills its group once its input closes, so even if this process is killed.
        guard = subprocess.Popen(
            ["sh", "-c", "read _; kill -KILL 0"], stdin=subprocess.PIPE, process_group=0
        )
        self.enter_context(guard)
        for name, role in ("prefill", "kv_producer"), ("decode", "kv_consumer"):
            folder = Path(tempfile.mkdtemp(dir=model))
            connector = {"kv_connector": "NixlConnector", "kv_role": role}
            own_options = [f"--kv-transfer-config={json.dumps(connector)}"]
            own_options += [f"--uds={folder / 'http'}", *options.vllm_options]
            environment["FIRST_TOKEN_FOLDER"] = str(folder)
            environment["VLLM_NIXL_SIDE_CHANNEL_PORT"] = str(self.reserve_port())
            with (folder / "log").open("wb") as log:
                process = subprocess.Popen(
                    command + own_options,
                    env=environment,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    process_group=guard.pid,
                )
            self.enter_context(process)
            self.callback(os.killpg, guard.pid, signal.SIGKILL)
            self.servers.append(Server(f"{name} ({self.name})", folder, process))

    def reserve_port(self) -> int:
        """Hold a port, on which only a server that names it can listen."""
        holder = self.enter_context(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        return int(holder.getsockname()[1])

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Add the servers' logs to whatever goes wrong in the block."""
        try:
            yield
        except (RunError, OSError, http.client.HTTPException) as error:
            logs = "".join(server.log_tail() for server in self.servers)
            raise RunError(f"{error}{logs}") from error

    def wait_at_gate(self) -> None:
        """Wait until both servers have done their imports, and are idle."""
        for server in self.servers:
            server.wait_until((server.folder / "waiting").exists)

    def open_gate(self) -> None:
        """Let both servers onto the GPU, and wait until they answer."""
        for server in self.servers:
            (server.folder / "go").touch()
        for server in self.servers:
            server.wait_until(server.is_up)

    def ask(self, prompt: list[int], logprobs: int | None) -> Sample:
        """Take a prompt through both servers, as vLLM's proxy does."""
        prefill, decode = self.servers
        count, seconds = decode.transfers()
        body: dict[str, Any] = {"prompt": prompt, "temperature": 0, "ignore_eos": True}
        body |= {"max_tokens": 1, "kv_transfer_params": {"do_remote_decode": True}}

        start = time.perf_counter()
        with prefill.request("/v1/completions", body) as lines:
            blocks = json.loads(b"".join(lines)).get("kv_transfer_params")
        body |= {"max_tokens": ANSWER_TOKENS, "kv_transfer_params": blocks}
        body |= {"stream": True, "return_token_ids": True}
        body |= {"logprobs": logprobs, "return_tokens_as_token_ids": True}
        arrivals: list[float] = []
        tokens: list[int] = []
        odds: list[dict[str, float]] = []
        with decode.request("/v1/completions", body) as lines:
            for line in lines:
                if line.startswith(b"data: {"):
                    arrivals.append(time.perf_counter())
                    event = json.loads(line.removeprefix(b"data: "))
                    if "error" in event:
                        raise RunError(f"{decode.name} answered {event['error']}")
                    (choice,) = event["choices"]
                    tokens += choice["token_ids"]
                    odds += choice["logprobs"]["top_logprobs"] if logprobs else []

        if len(tokens) != ANSWER_TOKENS:
            raise RunError(f"{decode.name} gave {len(tokens)} tokens")
        new_count, new_seconds = decode.transfers()
        if new_count == count:
            raise RunError(f"{decode.name} did not fetch the prompt's KV cache")
        return Sample(
            first_token_ms=(arrivals[0] - start) * 1e3,
            transfer_ms=(new_seconds - seconds) * 1e3,
            # Runners-up often tie, so their names may differ.
            answer=[*tokens, *(sorted(step.values()) for step in odds)],
        )

    def measure(self, length: int, rounds: int) -> list[Sample]:
        """Ask the same prompts as every other pair. The first is not timed."""
        generator = random.Random(length)

        # Dummy weights tend to echo the last token, whatever the cache holds. The
        # runners-up do depend on it, but cost time.
        return [
            self.ask(generator.choices(range(VOCABULARY), k=length), logprobs)
            for logprobs in [RUNNERS_UP, *[None] * rounds]
        ]


def cell(samples: Sequence[Sample]) -> str:
    """Give the median times of the first token and of the transfer."""
    first_token = statistics.median(sample.first_token_ms for sample in samples[1:])
    transfer = statistics.median(sample.transfer_ms for sample in samples[1:])
    return f"{first_token:,.0f} ({transfer:,.1f})"


def compare(model: Path, options: argparse.Namespace) -> Table:
    """Measure one pair after the other."""
    start = time.monotonic()
    (model / "config.json").write_text(json.dumps(LLAMA_8B))
    (model / "first_token_hooks.py").write_text(HOOKS)
    modes = [False, True] if options.sleep_mode else [False]
    table: Table = {}

    def progress(text: str) -> None:
        print(f"{time.monotonic() - start:4.0f} s  {text}", file=sys.stderr)

    with ExitStack() as stack:
        pairs = [stack.enter_context(Pair(c, mode)) for mode in modes for c in COLUMNS]
        for pair in pairs:
            pair.start(model, options)
        for pair in pairs:
            with pair.blamed():
                pair.wait_at_gate()
        progress("vLLM is imported")

        for pair in pairs:
            with pair, pair.blamed():
                pair.open_gate()
                progress(f"{pair.name}: up")
                for length in options.prompts:
                    samples = pair.measure(length, options.rounds)
                    progress(f"{pair.name}: {length:,} tokens: {cell(samples)}")
                    row = f"{length:,}" + ", sleep mode" * pair.sleep_mode
                    table.setdefault(row, {})[pair.column] = samples
    return table


def differences(table: Table) -> Iterator[str]:
    """Name each answer that is not the same as in its row's first column."""
    for row, cells in table.items():
        (baseline, expected), *others = cells.items()
        for column, samples in others:
            for ours, theirs in zip(samples, expected, strict=True):
                if ours.answer != theirs.answer:
                    yield f"{row}: {column}: {ours.answer}; {baseline}: {theirs.answer}"


def positive(text: str) -> int:
    """Parse a count."""
    if (value := int(text)) < 1:
        raise ValueError(text)
    return value


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    """Read the command line."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--prompts", type=positive, nargs="+", default=[2048, 8192], help="in tokens")
    add("--rounds", type=positive, default=3, help="timed prompts of each length")
    add("--sleep-mode", action="store_true", help="also with --enable-sleep-mode")
    add("--timeout", type=positive, default=900, help="seconds for the whole run")
    add("vllm_options", nargs="*", default=[], help="after --, more for `vllm serve`")
    options = parser.parse_args(arguments)
    options.prompts = sorted(set(options.prompts))
    return options


def main(arguments: Sequence[str] | None = None) -> None:
    """Print the table, and fail unless the answers agree."""
    options = parse(arguments)

    def give_up(number: int, _frame: object) -> NoReturn:
        if number == signal.SIGALRM:
            raise RunError(f"not done within --timeout, {options.timeout} s")
        sys.exit(128 + number)

    for number in signal.SIGALRM, signal.SIGHUP, signal.SIGINT, signal.SIGTERM:
        signal.signal(number, give_up)
    signal.alarm(options.timeout)
    try:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            table = compare(Path(folder), options)
    except (RunError, OSError) as error:
        sys.exit(f"vllm_first_token: {error}")
    finally:
        signal.alarm(0)

    print("Median ms to the first token, and in brackets of the cache's transfer.\n")
    print("| Prompt tokens |", " | ".join(COLUMNS), "|")
    print("|---" * (1 + len(COLUMNS)) + "|")
    for row, cells in table.items():
        print(f"| {row} |", " | ".join(map(cell, cells.values())), "|")
    if wrong := "\n".join(differences(table)):
        sys.exit(f"vllm_first_token: the answers differ\n{wrong}")
    print("\nAll gave the same tokens and log probabilities.")


if __name__ == "__main__":
    main()
