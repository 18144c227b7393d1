# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Find each UCX that this Python environment or the system has, and load one."""

from __future__ import annotations

import ctypes
import importlib
import importlib.util
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from ucx_cuda_rc import libraries, signals

OLDEST, NEWEST = (1, 19), (1, 23)

NONE_FOUND = (
    "There is no UCX 1.19 to 1.23 here. NIXL and UCXX bring their own. For one alone, "
    "run: pip install 'ucx-cuda-rc[ucx-cu13]', or [ucx-cu12] with CUDA 12."
)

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
        for path in sorted(Path(directory).glob("*.libs/libucp-*")):
            found.append((path.parent.stem, str(path)))
    return found


def ask(origin: str, name: str) -> Ucx | None:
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
    found = filter(None, (ask(*candidate) for candidate in candidates()))
    return list({ucx.libucp.resolve().parent: ucx for ucx in found}.values())


def _loaded() -> dict[str, ctypes.CDLL]:
    """Return each libucp of this process, by its path."""
    names = ("libucp.so", "libucp-")
    paths = [
        str(file) for file in libraries.mapped_files() if file.name.startswith(names)
    ]
    return {path: ucp for path in paths if (ucp := libraries.find_loaded(path))}


def _version_of(ucp: ctypes.CDLL) -> str:
    ucp.ucp_get_version_string.restype = ctypes.c_char_p
    return str(ucp.ucp_get_version_string().decode())


@signals.left_alone()
def load() -> ctypes.CDLL:
    """Return the libucp that the process has, or else load the best there is."""
    loaded = _loaded()
    for ucp in loaded.values():
        if is_supported(_version_of(ucp)):
            return ucp

    # A second libucp would bind to the libucs and libuct of the first.
    for path, ucp in loaded.items():
        raise ImportError(
            f"This process has loaded UCX {_version_of(ucp)} from {path}, and we need "
            "1.19 to 1.23. Create the Worker before whatever loads that one."
        )

    for origin, name in candidates():
        ucx = ask(origin, name)
        if ucx and ucx.is_usable:
            # The wheel has each file twice, and UCXX must find the same one loaded.
            if origin == "libucx":
                importlib.import_module("libucx").load_library()
            return libraries.find_loaded(ucx.libucp.name) or ctypes.CDLL(
                str(ucx.libucp)
            )
    raise ImportError(NONE_FOUND)
