# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Run the cases of PyTorch's installed distributed_test on the backend, and count them.

Several jobs work side by side, and each keeps its processes from case to case. All ranks
use GPU 0, if there is one. PyTorch's test code needs the package expecttest.
"""

from __future__ import annotations

import argparse
import collections
import multiprocessing
import os
import re
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

# "passed", "failed", "skipped" or "not run", and the reason
Outcome = tuple[str, str]
START_LIMIT = 120
# Seconds for the other ranks to leave a case after the first
GRACE = 3


def _serve(*arguments: Any) -> None:
    # Only the ranks spend the time to import PyTorch.
    from distributed_cases import serve

    serve(*arguments)


class Job:
    """A set of ranks."""

    def __init__(self, size: int, log: Path) -> None:
        context = multiprocessing.get_context("spawn")
        self._barrier = context.Barrier(size)
        self._pipes, self._processes = [], []
        # The pipes of the ranks that have not left the last case
        self.busy: list[Any] = []
        for rank in range(size):
            pipe, far_end = context.Pipe()
            arguments = (rank, size, far_end, self._barrier, log)
            process = context.Process(target=_serve, args=arguments, daemon=True)
            process.start()
            far_end.close()
            self._pipes.append(pipe)
            self._processes.append(process)

    def cases(self, deadline: float) -> dict[str, str | None]:
        """Wait for the ranks to start. Return each case's reason to skip it, if any."""
        for pipe in self._pipes:
            if not pipe.poll(max(deadline - time.monotonic(), 0)):
                raise TimeoutError
            cases: dict[str, str | None] = pipe.recv()
        return cases

    def run(self, name: str, deadline: float) -> Outcome | None:
        """Run a case. The first rank to leave it early decides the outcome."""
        self._barrier.reset()
        self.busy, early = list(self._pipes), []
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
            for pipe in self._pipes:
                pipe.send((name, directory))
            while self.busy and time.monotonic() < deadline:
                ready: list[Any] = wait(self.busy, deadline - time.monotonic())
                for pipe in ready:
                    try:
                        ended, state, reason = pipe.recv()
                    except (EOFError, ConnectionError):
                        return "failed", "a rank died"
                    self.busy.remove(pipe)
                    if state != "passed":
                        early.append((ended, (state, reason)))
                        deadline = min(deadline, ended + GRACE)
        if early:
            return min(early)[1]
        return None if self.busy else ("passed", "")

    def kill(self) -> None:
        """End the ranks."""
        for process in self._processes:
            process.kill()
        for process in self._processes:
            process.join()


class Run:
    """The cases, which the jobs take in turn."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.outcomes: dict[str, Outcome] = {}
        self._options = options
        self._end = time.monotonic() + options.time_limit
        self._owners: dict[str, int] = {}

    def _take(self, cases: dict[str, str | None], number: int) -> str | None:
        # The GPU's cases come first, in case the time runs out.
        for name in sorted(cases, key=lambda name: not re.search("cuda|nccl", name)):
            if not re.search(self._options.match, name) or name in self._owners:
                continue
            reason = cases[name]
            if self._owners.setdefault(name, number) != number:
                continue
            if reason is not None:
                self.outcomes[name] = ("skipped", reason)
            else:
                self.outcomes[name] = ("not run", "the time limit was reached")
                if time.monotonic() < self._end:
                    return name
        return None

    def _use(self, job: Job, number: int) -> bool:
        """Run cases until none is left, or until a rank is stuck. Tell which."""
        cases = job.cases(min(time.monotonic() + START_LIMIT, self._end))
        while name := self._take(cases, number):
            deadline = time.monotonic() + self._options.case_limit
            if outcome := job.run(name, min(deadline, self._end)):
                self.outcomes[name] = outcome
            elif deadline < self._end:
                self.outcomes[name] = ("failed", "the case's time limit was reached")
            if job.busy and time.monotonic() < self._end:
                return False
        return True

    def work(self, number: int) -> None:
        """Keep one job going."""
        log = self._options.logs / f"job-{number}.log"
        finished = False
        while not finished:
            job = Job(self._options.ranks, log)
            try:
                finished = self._use(job, number)
            except (EOFError, TimeoutError):
                print(f"The ranks did not start; see {log}", file=sys.stderr)
                return
            finally:
                job.kill()


def report(outcomes: dict[str, Outcome]) -> bool:
    """Print the counts, and tell whether all is well."""
    for name, (state, reason) in sorted(outcomes.items()):
        if state == "failed":
            print(f"failed: {name}: {reason[:200]}")
    for (state, reason), count in collections.Counter(outcomes.values()).most_common():
        if state in ("skipped", "not run"):
            print(f"{state}: {count}: {reason}")
    counts = collections.Counter(state for state, _ in outcomes.values())
    states = ("passed", "failed", "skipped", "not run")
    print(f"{len(outcomes)} cases:", ", ".join(f"{counts[s]} {s}" for s in states))
    return counts["passed"] > 0 and counts["failed"] + counts["not run"] == 0


def main() -> None:
    """Run the cases."""
    cores = len(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--match", default="", help="a pattern for the cases' names")
    parser.add_argument("--ranks", type=int, default=4, help="of each job; 3 or more")
    parser.add_argument("--jobs", type=int, default=max(cores // 4, 1))
    parser.add_argument("--case-limit", type=float, default=30, help="in seconds")
    parser.add_argument("--time-limit", type=float, default=600, help="in seconds")
    parser.add_argument("--logs", type=Path, help="a directory for the ranks' output")
    options = parser.parse_args()
    if options.ranks < 3 or options.jobs < 1:
        parser.error("it takes at least 3 ranks and 1 job")
    options.logs = options.logs or Path(tempfile.mkdtemp(prefix="distributed_test-"))
    options.logs.mkdir(parents=True, exist_ok=True)
    os.environ.update(
        UCX_NET_DEVICES="lo", GLOO_SOCKET_IFNAME="lo", OMP_NUM_THREADS="1"
    )

    run = Run(options)
    with ThreadPoolExecutor(options.jobs) as pool:
        list(pool.map(run.work, range(options.jobs)))
    lines = [f"{name}: {': '.join(run.outcomes[name])}\n" for name in run.outcomes]
    (options.logs / "outcomes.txt").write_text("".join(sorted(lines)))
    print(f"The logs and each case's outcome are in {options.logs}")
    sys.exit(0 if report(run.outcomes) else 1)


if __name__ == "__main__":
    main()
