# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Put the C code into the package, as the project's own Autotools build makes it.

CONFIGURE_ARGUMENTS adds to the arguments of configure.
"""

from __future__ import annotations

import importlib.util
import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py
from setuptools.errors import ExecError

ROOT = Path(__file__).resolve().parent

# A wheel has no links, so each library goes in once, under its soname.
INSTALLED = (
    "bin/ucx_cuda_perftest",
    "include/ucp_ext/ucp_ext.h",
    "include/uct/cuda_ipc_rc/cuda_ipc_rc.h",
    "lib/libucp_ext.so.0",
    "lib/ucx-cuda-rc/libucx_cuda_rc_python.so",
    # UCX seeks its modules under the suffix of its own files, and NIXL's has another.
    "lib/ucx/deepbind/libucs_cudarc.so.0",
    "lib/ucx/deepbind/libucs_cudarc.so.0.0.0",
    "lib/ucx/libuct_cudarc.so.0",
    "lib/ucx/libucx_cuda_rc_loader.so",
    "libexec/ucx-cuda-rc/ucx_cuda_perftest",
)


def require_tools(arguments: list[str]) -> None:
    """Name all the missing tools at once, where configure would stop at one."""
    tools = ["make", "autoconf", "automake", "libtoolize", "pkg-config"]
    tools += [os.environ.get("CC", "gcc"), os.environ.get("CXX", "g++")]
    missing = [tool for tool in tools if not shutil.which(tool.split()[0])]
    if not (
        shutil.which("nvcc", path=f"{os.environ.get('PATH')}:/usr/local/cuda/bin")
        or any(argument.startswith("--with-cuda") for argument in arguments)
    ):
        missing.append("nvcc (CUDA 12.4 or later)")
    if missing:
        raise ExecError(f"to build ucx-cuda-rc, first install: {', '.join(missing)}")


def run(command: list[str], directory: Path) -> None:
    """Run a step. A traceback would hide the end of its output."""
    if subprocess.run(command, cwd=directory, check=False).returncode != 0:
        raise ExecError(f"{Path(command[0]).name} failed; its output is above")


def build_c(work: Path) -> Path:
    """Build in an empty directory, and return the prefix of the result."""
    arguments = shlex.split(os.environ.get("CONFIGURE_ARGUMENTS", ""))
    require_tools(arguments)
    libucx = importlib.util.find_spec("libucx")
    if libucx and libucx.origin:
        arguments.insert(0, f"--with-ucx={Path(libucx.origin).parent}")
    if not (ROOT / "configure").exists():
        run([str(ROOT / "autogen.sh")], work)

    # Libtool writes no run path for /usr/lib.
    options = ["--prefix=/usr", "--libdir=/usr/lib", "--disable-rpath", "CFLAGS=-O2"]
    options += ["--disable-werror", "--disable-dependency-tracking", *arguments]
    make = ["make", "-C", "src", f"-j{len(os.sched_getaffinity(0))}"]
    for command in (
        [str(ROOT / "configure"), *options],
        make,
        [*make, "-j1", "install", f"DESTDIR={work}/staged"],
    ):
        run(command, work)
    return work / "staged/usr"


class BuildWithC(build_py):
    """Adds the libraries, the benchmark and the client programs."""

    def run(self) -> None:
        """Build the C code, and copy it in."""
        package = Path(self.build_lib, "ucx_cuda_rc")
        shutil.rmtree(package, ignore_errors=True)
        super().run()
        ignored = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / "contrib/clients", package / "clients", ignore=ignored)
        with tempfile.TemporaryDirectory() as work:
            prefix = build_c(Path(work))
            for name in INSTALLED:
                target = package / "native" / name
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(prefix / name, target)


class BinaryDistribution(Distribution):
    """A package for one platform."""

    def has_ext_modules(self) -> bool:
        """Say so, though ctypes loads the libraries."""
        return True


class WheelForEveryPython(bdist_wheel):
    """The C code does not use Python's API."""

    def get_tag(self) -> tuple[str, str, str]:
        """Name the platform alone."""
        return "py3", "none", super().get_tag()[2]


setup(
    distclass=BinaryDistribution,
    cmdclass={"build_py": BuildWithC, "bdist_wheel": WheelForEveryPython},
)
