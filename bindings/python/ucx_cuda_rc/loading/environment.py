# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""The environment variables that turn cuda_rc on or off for a program."""

from __future__ import annotations

import ctypes
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from ucx_cuda_rc.loading import finder, transport

# The module reads it, and amends UCX's list of transports to suit: see loader/mode.h.
MODE = "CUDA_RC_MODE"
Mode = Literal["on", "exclusive", "stock"]

# Open MPI otherwise takes UCX only beside certain network cards, and Debian's never.
# An empty list allows every PML, where "ucx" would stop an Open MPI that lacks it.
OPEN_MPI = {
    "OMPI_MCA_pml": "",
    "OMPI_MCA_opal_common_ucx_tls": "any",
    "OMPI_MCA_opal_common_ucx_devices": "any",
}


def _other_preloads(current: Mapping[str, str]) -> list[str]:
    ours = ("", transport.LOADER.name, transport.MODULE.name)
    entries = re.split("[: ]", current.get("LD_PRELOAD", ""))
    return [entry for entry in entries if Path(entry).name not in ours]


def _preload(current: Mapping[str, str]) -> dict[str, str]:
    loader, result = str(transport.LOADER), {}
    if ":" in loader:
        raise OSError(f"the dynamic linker cannot load {loader}: its path has a colon")

    # A space would end an entry of LD_PRELOAD, but not one of the search path.
    if " " in loader:
        directories = [str(transport.LOADER.parent)]
        directories += filter(None, current.get("LD_LIBRARY_PATH", "").split(":"))
        result["LD_LIBRARY_PATH"] = ":".join(dict.fromkeys(directories))
        loader = transport.LOADER.name

    # Ahead of a preloaded UCX, but behind a sanitizer's runtime, which must be first
    entries = [loader, *_other_preloads(current)]
    entries.sort(key=lambda entry: "asan" not in Path(entry).name)
    return result | {"LD_PRELOAD": ":".join(entries)}


def settings(current: Mapping[str, str], mode: Mode = "on") -> dict[str, str]:
    """Return what to set on top of the current variables, whatever mode they have."""
    defaults = {name: current.get(name, value) for name, value in OPEN_MPI.items()}
    return _preload(current) | defaults | {MODE: mode}


def enable(exclusive: bool = False) -> None:
    """Turn cuda_rc on for this process and its children, as `ucx-cuda-rc run` does.

    Call it before anything starts UCX. Importing NIXL or UCXX does not start it.
    """
    files = [path.name for path in finder.mapped_files()]
    has_started = any(
        name.startswith(("libuct_cuda.", "libuct_cma.")) for name in files
    )
    is_on = any(name.startswith(transport.MODULE.name) for name in files)
    is_on &= os.environ.get(MODE) != "stock"
    if has_started and (exclusive or not is_on):
        raise RuntimeError(
            "UCX has already started in this process. Call ucx_cuda_rc.enable() "
            "earlier, or start the program with `ucx-cuda-rc run`."
        )

    os.environ.update(settings(os.environ, "exclusive" if exclusive else "on"))
    loader = ctypes.CDLL(str(transport.LOADER), os.RTLD_GLOBAL)
    loader.uct_cuda_rc_prepare()

    # A UCX that is already loaded has bound its calls, and misses the loader.
    if any(name.startswith(("libuct.", "libuct-")) for name in files):
        loader.uct_cuda_rc_attach()
