# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Find each UCX that this Python environment or the system has, and load one."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib
import importlib.util
import os
import subprocess
import sys
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Iterator

OLDEST, NEWEST = (1, 19), (1, 23)

NONE_FOUND = (
    "There is no UCX 1.19 to 1.23 here. NIXL and UCXX bring their own. For one alone, "
    "run: pip install 'ucx-cuda-rc[ucx-cu13]', or [ucx-cu12] with CUDA 12."
)

# libucs reads these when it is loaded. It takes SIGHUP to raise its log level, and
# in older versions the signals of a crash to print a backtrace.
_NO_HANDLERS = {"UCX_DEBUG_SIGNO": "0", "UCX_HANDLE_ERRORS": "none"}

_lock = threading.RLock()

# In a process of its own, as a UCX cannot be unloaded
_ASK = """
import ctypes, sys
ucp = ctypes.CDLL(sys.argv[1])
ucp.ucp_get_version_string.restype = ctypes.c_char_p
info = (ctypes.c_char_p * 4)()
ctypes.CDLL("libdl.so.2").dladdr(ucp.ucp_get_version, info)
print(ucp.ucp_get_version_string().decode(), info[0].decode())
"""


def is_supported(version: str) -> bool:
    """Tell whether cuda_rc serves the UCX of this version."""
    return OLDEST <= tuple(map(int, version.split(".")[:2])) <= NEWEST


@dataclass
class Ucx:
    """An installed UCX. Its origin is "system", "conda" or the name of a package."""

    origin: str
    libucp: Path
    version: str

    @property
    def is_usable(self) -> bool:
        """Tell whether cuda_rc serves it, and it has its CUDA module."""
        modules = self.libucp.parent.glob("ucx/libuct_cuda.so*")
        return is_supported(self.version) and any(modules)

    def library_settings(self, scratch: str) -> dict[str, str]:
        """Return the variables with which a C program loads this UCX."""
        directory, settings = self.libucp.parent, {}

        # A wheel may have renamed the files. UCX finds its modules beside the
        # path by which it is first loaded, so that must be the real one.
        if not (directory / "libucp.so.0").exists():
            files = sorted(directory.glob("libuc[pst]-*"))
            for file in files:
                Path(scratch, f"{file.name[:6]}.so.0").symlink_to(file)
            directory = Path(scratch)
            settings["LD_PRELOAD"] = _first("LD_PRELOAD", *files)
        return settings | {"LD_LIBRARY_PATH": _first("LD_LIBRARY_PATH", directory)}


def _first(variable: str, *paths: Path) -> str:
    return ":".join(filter(None, [*map(str, paths), os.environ.get(variable)]))


def candidates() -> list[tuple[str, str]]:
    """Return each origin and what to load, in the order in which we prefer them."""
    found = [("system", "libucp.so.0"), ("conda", f"{sys.prefix}/lib/libucp.so.0")]
    libucx = importlib.util.find_spec("libucx")
    if libucx and libucx.origin:
        found.append(("libucx", str(Path(libucx.origin).parent / "lib/libucp.so.0")))
    for directory in filter(None, sys.path):
        bundled = sorted(Path(directory).glob("*.libs/libucp-*"))
        found += [(path.parent.stem, str(path)) for path in bundled]
    return found


def _ask(origin: str, name: str) -> Ucx | None:
    """Return the UCX that this path or soname loads, if it does load."""
    command = [sys.executable, "-I", "-S", "-c", _ASK, name]
    quiet = os.environ | {"UCX_LOG_FILE": "stderr"}
    answer = subprocess.run(
        command, env=quiet, capture_output=True, text=True, check=False
    )
    if answer.returncode != 0:
        return None
    version, path = answer.stdout.splitlines()[-1].split(" ", 1)
    return Ucx(origin, Path(path).absolute(), version)


def find() -> list[Ucx]:
    """Return each UCX once. One that a package owns has that as its origin."""
    found = filter(None, (_ask(*candidate) for candidate in candidates()))
    return list({ucx.libucp.resolve().parent: ucx for ucx in found}.values())


def mapped_files() -> list[Path]:
    """Return the files that this process has mapped, libraries among them."""
    lines = Path("/proc/self/maps").read_text(errors="surrogateescape").splitlines()
    return list({Path(line[line.index("/") :]): 0 for line in lines if "/" in line})


def find_loaded(name: str) -> ctypes.CDLL | None:
    """Return the library of this path or soname, if the process has loaded it."""
    try:
        return ctypes.CDLL(name, os.RTLD_NOLOAD | os.RTLD_LAZY)
    except OSError:
        return None


def _loaded_versions() -> dict[Path, str]:
    """Return the version of each libucp of this process."""
    versions = {}
    for path in mapped_files():
        is_ucp = path.name.startswith(("libucp.so", "libucp-"))
        if is_ucp and (ucp := find_loaded(str(path))):
            ucp.ucp_get_version_string.restype = ctypes.c_char_p
            versions[path] = ucp.ucp_get_version_string().decode()
    return versions


@contextlib.contextmanager
def _loading() -> Iterator[None]:
    """Let one thread load UCX, which takes only the signals that the user has named."""
    with _lock:
        added = _NO_HANDLERS.keys() - os.environ.keys()
        os.environ.update({name: _NO_HANDLERS[name] for name in added})
        try:
            yield
        finally:
            for name in added:
                os.environ.pop(name, None)


@_loading()
def load_wheel() -> None:
    """Load the libucx wheel, if installed, by the same files as UCXX does."""
    if importlib.util.find_spec("libucx"):
        importlib.import_module("libucx").load_library()


@functools.cache
@_loading()
def load(preferred: str = "") -> None:
    """Load the best UCX there is for libucp_ext, unless the process has one."""
    versions = _loaded_versions()
    if any(map(is_supported, versions.values())):
        return

    # A second libucp would bind to the libucs and libuct of the first.
    for path, version in versions.items():
        raise ImportError(
            f"This process has loaded UCX {version} from {path}, and we need 1.19 to "
            "1.23. Use ucx_cuda_rc before whatever loads that one."
        )

    for origin, name in sorted(candidates(), key=lambda each: each[0] != preferred):
        if (ucx := _ask(origin, name)) and ucx.is_usable:
            if origin == "libucx":
                load_wheel()
            else:
                ctypes.CDLL(str(ucx.libucp))
            return
    raise ImportError(NONE_FOUND)
