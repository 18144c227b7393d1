# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""The command ucx-cuda-rc."""

from __future__ import annotations

import argparse
import contextlib
import importlib.metadata
import importlib.util
import json
import os
import shlex
import signal
import sys
import tempfile
from collections.abc import Mapping
from typing import NoReturn

from ucx_cuda_rc.cli import check, mps, report
from ucx_cuda_rc.loading import environment, finder, transport

_SETTINGS_HELP = """\
What it sets:
  LD_PRELOAD  gains a small loader, which offers cuda_rc to any UCX that starts.
  CUDA_RC_MODE
              becomes "on", "exclusive" or "stock". UCX's list of transports is
              amended to suit, whether it comes from UCX_TLS, ucx.conf or the program.
  OMPI_MCA_opal_common_ucx_tls, OMPI_MCA_opal_common_ucx_devices
              become "any", so that Open MPI uses UCX without an RDMA card too.
  OMPI_MCA_pml
              becomes empty, which lifts a ban on UCX in Open MPI's own files.
Whatever else you have set stays as it is.
"""

_TORCHRUN_HELP = """\
usage: ucx-cuda-rc torchrun [--mps] ARGUMENTS...

Run an unchanged PyTorch job with more ranks than GPUs.

  --mps         run under a private MPS daemon, which ends with the job
  ARGUMENTS...  those of torchrun, as below
"""

_TORCHRUN_NOTICE = (
    'ucx-cuda-rc: the backend ucxrc stands in for NCCL, and "cuda:N" is GPU N modulo '
    "the number of GPUs"
)

_MODES = {
    "stock": "leave cuda_rc out, for a comparison",
    "exclusive": "leave cuda_ipc out; every peer then needs cuda_rc, and the machine "
    "must have no IMEX channel",
}

# Python ignores these two, and a command would inherit that.
_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)

_PASSED_ON = {
    getattr(signal, f"SIG{name}")
    for name in ("HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "ALRM")
}


def _cannot_run(command: list[str], error: OSError) -> NoReturn:
    print(f"ucx-cuda-rc: cannot run {command[0]}: {error.strerror}", file=sys.stderr)
    sys.exit(127 if isinstance(error, FileNotFoundError) else 126)


def _become(command: list[str], variables: Mapping[str, str]) -> NoReturn:
    for number in _IGNORED_BY_PYTHON:
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, variables)
    except OSError as error:
        _cannot_run(command, error)


def _supervise(command: list[str], variables: Mapping[str, str]) -> int:
    """Run a command as a child, pass signals on to it, and return its exit code."""
    awaited = {*_PASSED_ON, signal.SIGCHLD}
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    try:
        pid = os.posix_spawnp(
            command[0],
            command,
            variables,
            setsigmask=mask,
            setsigdef=_IGNORED_BY_PYTHON,
        )
    except OSError as error:
        _cannot_run(command, error)

    while not (ending := os.waitpid(pid, os.WNOHANG))[0]:
        received = signal.sigwaitinfo(awaited)

        # What the terminal sends, the child has got too.
        if received.si_signo != signal.SIGCHLD and received.si_code <= 0:
            os.kill(pid, received.si_signo)
    return os.waitstatus_to_exitcode(ending[1])


def _exit_like(code: int) -> NoReturn:
    """End as the child did: a negative code is the signal that ended it."""
    if code < 0:
        if -code != signal.SIGKILL:
            signal.signal(-code, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {-code})
        signal.raise_signal(-code)
    sys.exit(code if code >= 0 else 128 - code)


def _run(options: argparse.Namespace) -> NoReturn:
    command = options.command[options.command[:1] == ["--"] :]
    if not command:
        options.parser.error("name a command, as in: ucx-cuda-rc run python train.py")

    variables = {**os.environ, **environment.settings(os.environ, options.mode)}
    if not options.report:
        _become(command, variables)

    with tempfile.TemporaryDirectory(
        prefix="cuda_rc.", ignore_cleanup_errors=True
    ) as at:
        code = _supervise(command, variables | {report.VARIABLE: at})
        print(report.describe(report.read(at)), file=sys.stderr)
    _exit_like(code)


def _print_settings(options: argparse.Namespace) -> None:
    for name, value in environment.settings(os.environ, options.mode).items():
        if options.dockerfile:
            print(f"ENV {name}={json.dumps(value, ensure_ascii=False)}")
        else:
            print(f"export {name}={shlex.quote(value)}")


def _perftest(arguments: list[str]) -> NoReturn:
    for ucx in finder.find():
        if finder.is_supported(ucx.version):
            with tempfile.TemporaryDirectory() as scratch:
                variables = {**os.environ, **ucx.library_settings(scratch)}
                variables |= environment.settings(variables)
                code = _supervise([str(transport.PERFTEST), *arguments], variables)
            _exit_like(code)
    sys.exit(finder.NONE_FOUND)


def _torchrun(arguments: list[str]) -> NoReturn:
    wants_mps = arguments[:1] == ["--mps"]
    arguments = arguments[wants_mps:]
    command = [sys.executable, "-P", "-m", "torch.distributed.run", *arguments]
    if importlib.util.find_spec("torch") is None:
        raise OSError(f"torchrun needs PyTorch, which {sys.executable} lacks")
    if arguments[:1] in ([], ["-h"], ["--help"]):
        print(_TORCHRUN_HELP, flush=True)
        _become(command, os.environ)

    # Each Python of the job then starts with the sitecustomize.py of this folder.
    path = os.path.dirname(__file__)
    if os.pathsep in path:
        raise OSError(f"PYTHONPATH cannot hold {path}, which has a colon")
    if theirs := os.environ.get("PYTHONPATH"):
        path += os.pathsep + theirs

    with contextlib.ExitStack() as stack:
        variables = stack.enter_context(mps.private_daemon()) if wants_mps else {}
        ending = ", under a private MPS daemon." if wants_mps else "."
        print(_TORCHRUN_NOTICE + ending, file=sys.stderr, flush=True)
        _become(command, os.environ | variables | {"PYTHONPATH": path})


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="ucx-cuda-rc",
        description="Move GPU memory between processes faster, in programs that use UCX.",
    )
    version = importlib.metadata.version("ucx-cuda-rc")
    parser.add_argument("--version", action="version", version=f"%(prog)s {version}")
    verbs = parser.add_subparsers(required=True, metavar="VERB")

    def add(name: str, purpose: str) -> argparse.ArgumentParser:
        verb = verbs.add_parser(
            name,
            help=purpose,
            description=purpose,
            epilog=_SETTINGS_HELP,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        modes = verb.add_mutually_exclusive_group()
        for mode, effect in _MODES.items():
            modes.add_argument(
                f"--{mode}", action="store_const", dest="mode", const=mode, help=effect
            )
        verb.set_defaults(mode="on")
        return verb

    run = add("run", "run a command with cuda_rc")
    run.add_argument(
        "--report",
        action="store_true",
        help="say at the end what cuda_rc carried in each process, or why nothing",
    )
    run.add_argument("command", nargs=argparse.REMAINDER, metavar="COMMAND...")
    run.set_defaults(act=_run, parser=run)

    env = add("env", "print the same settings for a shell")
    env.add_argument(
        "--dockerfile", action="store_true", help="print ENV lines instead"
    )
    env.set_defaults(act=_print_settings)

    purpose = "move data through each UCX that is installed"
    verbs.add_parser("check", help=purpose, description=purpose).set_defaults(
        act=lambda _: sys.exit(check.check())
    )
    verbs.add_parser("perftest", help="run the benchmark; it has its own --help")
    verbs.add_parser("torchrun", help="run a PyTorch job whose ranks share a GPU")
    return parser


def main() -> None:
    """Do what the command line says."""
    try:
        if sys.argv[1:2] == ["perftest"]:
            _perftest(sys.argv[2:])
        if sys.argv[1:2] == ["torchrun"]:
            _torchrun(sys.argv[2:])
        options = _parser().parse_args()
        options.act(options)
    except OSError as error:
        sys.exit(f"ucx-cuda-rc: {error}")
    except KeyboardInterrupt:
        _exit_like(-signal.SIGINT)
