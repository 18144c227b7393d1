# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Build the libraries with the project's own Autotools, and the extension on them.

CONFIGURE_ARGUMENTS adds to the arguments of configure. CONFIGURED_TREE names a
directory in which configure has already run.
"""

from __future__ import annotations

import importlib.metadata
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import ExecError

ROOT = Path(__file__).resolve().parent

WARNINGS = ("-Wall", "-Wextra", "-Wno-unused-parameter")

# A wheel has no links, so each library goes in once, under its soname.
INSTALLED = (
    "bin/ucx_cuda_perftest",
    "include/ucp_ext/ucp_ext.h",
    "include/ucp_ext/ucp_ext_coll.h",
    "include/ucp_ext/ucp_ext_list.h",
    "include/uct/cuda_ipc_rc/cuda_ipc_rc.h",
    "lib/libucp_ext.so.0",
    # UCX seeks its modules under the suffix of its own files, and NIXL's has another.
    "lib/ucx/deepbind/libucs_cudarc.so.0",
    "lib/ucx/deepbind/libucs_cudarc.so.0.0.0",
    "lib/ucx/libuct_cudarc.so.0",
    "lib/ucx/libucx_cuda_rc_loader.so",
    "libexec/ucx-cuda-rc/ucx_cuda_perftest",
)


def installed(distribution: str, path: str) -> str:
    """Return a path within a build requirement."""
    return str(importlib.metadata.distribution(distribution).locate_file(path))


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


def configure(tree: Path) -> Path:
    """Configure in an empty directory, and return that."""
    arguments = shlex.split(os.environ.get("CONFIGURE_ARGUMENTS", ""))
    require_tools(arguments)
    if not (ROOT / "configure").exists():
        run([str(ROOT / "autogen.sh")], tree)

    # Libtool writes no run path for /usr/lib.
    options = ["--prefix=/usr", "--libdir=/usr/lib", "--disable-rpath", "CFLAGS=-O2"]
    options += ["--disable-werror", "--disable-dependency-tracking"]
    options += [f"--with-ucx={installed('libucx-cu12', 'libucx')}", *arguments]
    run([str(ROOT / "configure"), *options], tree)
    return tree


class BuildWithLibraries(build_ext):
    """Puts the libraries and the benchmark beside the extension."""

    def build_extension(self, ext: Extension) -> None:
        """Build those, and then the extension as any user of libucp_ext is built."""
        work = Path(self.build_temp).resolve()
        work.mkdir(parents=True)
        tree = Path(os.environ.get("CONFIGURED_TREE") or configure(work))
        run(["make", "-C", "src", f"-j{len(os.sched_getaffinity(0))}"], tree)
        run(["make", "-C", "src", "install", f"DESTDIR={work}/staged"], tree)

        (description,) = work.glob("staged/**/lib/pkgconfig/ucx-ucp-ext.pc")
        native = Path(self.get_ext_fullpath(ext.name)).with_name("native")
        for name in INSTALLED:
            (native / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(description.parents[2] / name, native / name)

        # UCX's headers do not pass our warnings.
        query = ["pkg-config", "--cflags-only-I", str(description)]
        for flag in subprocess.check_output(query, text=True).split():
            ext.extra_compile_args += ["-isystem", flag.removeprefix("-I")]
        ext.include_dirs += ["src", installed("apache-tvm-ffi", "tvm_ffi/include")]
        ext.extra_objects.append(str(native / "lib/libucp_ext.so.0"))
        super().build_extension(ext)


extension = Extension(
    "ucx_cuda_rc._native",
    sources=sorted(map(str, Path("bindings/python/native").glob("*.c"))),
    extra_compile_args=["-std=gnu11", "-fvisibility=hidden", *WARNINGS],
    runtime_library_dirs=["$ORIGIN/native/lib"],
    py_limited_api=True,
)

# Not in build/, which is quickstart's, and where an earlier build's files would stay
with tempfile.TemporaryDirectory() as scratch:
    setup(
        version=re.findall(r"AC_INIT.*\[(.*)\]", Path("configure.ac").read_text())[0],
        ext_modules=[extension],
        cmdclass={"build_ext": BuildWithLibraries},
        options={
            "build": {"build_base": scratch},
            "bdist_wheel": {"py_limited_api": "cp311"},
        },
    )
