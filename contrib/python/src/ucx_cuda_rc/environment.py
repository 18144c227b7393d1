# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""The environment variables that turn cuda_rc on or off for a program."""

from __future__ import annotations

import ctypes
import os
import re
from collections.abc import Mapping
from pathlib import Path

from ucx_cuda_rc import libraries

# Open MPI otherwise takes UCX only beside certain network cards, and Debian's never.
# An empty list allows every PML, where "ucx" would stop an Open MPI that lacks it.
OPEN_MPI = {
    "OMPI_MCA_pml": "",
    "OMPI_MCA_opal_common_ucx_tls": "any",
    "OMPI_MCA_opal_common_ucx_devices": "any",
}


def _without(names: str, name: str) -> str:
    """Take a name out of one of UCX's lists, which allows or, after ^, denies."""
    if names == "all":
        return f"^{name}"
    listed = names.removeprefix("^").split(",")
    if names.startswith("^"):
        return names if name in listed else f"{names},{name}"
    return ",".join(entry for entry in listed if entry != name)


def _transports(names: str, exclusive: bool) -> str:
    listed = names.split(",")
    if not names.startswith("^") and {"cuda", "cuda_ipc"} & set(listed):
        if exclusive and "cuda" in listed:
            others = ["cuda_copy", *["gdr_copy"] * Path("/dev/gdrdrv").exists()]
            listed = [name for name in listed if name != "cuda"] + others
        names = ",".join(dict.fromkeys([*listed, "cuda_rc"]))
    return _without(names, "cuda_ipc") if exclusive else names


def _other_preloads(current: Mapping[str, str]) -> list[str]:
    ours = ("", libraries.LOADER.name, libraries.MODULE.name)
    entries = re.split("[: ]", current.get("LD_PRELOAD", ""))
    return [entry for entry in entries if Path(entry).name not in ours]


def _preload(current: Mapping[str, str]) -> dict[str, str]:
    loader, settings = str(libraries.LOADER), {}
    if ":" in loader:
        raise OSError(f"the dynamic linker cannot load {loader}: its path has a colon")

    # A space would end an entry of LD_PRELOAD, but not one of the search path.
    if " " in loader:
        directories = [str(libraries.LOADER.parent)]
        directories += filter(None, current.get("LD_LIBRARY_PATH", "").split(":"))
        settings["LD_LIBRARY_PATH"] = ":".join(dict.fromkeys(directories))
        loader = libraries.LOADER.name

    # Ahead of a preloaded UCX, but behind a sanitizer's runtime, which must be first
    entries = [loader, *_other_preloads(current)]
    entries.sort(key=lambda entry: "asan" not in Path(entry).name)
    return settings | {"LD_PRELOAD": ":".join(entries)}


def _defaults(current: Mapping[str, str]) -> dict[str, str]:
    return {name: current.get(name, value) for name, value in OPEN_MPI.items()}


def with_cuda_rc(current: Mapping[str, str], exclusive: bool = False) -> dict[str, str]:
    """Return what to set, on top of the current variables, to use cuda_rc."""
    settings = _preload(current) | _defaults(current)
    if exclusive or "UCX_TLS" in current:
        settings["UCX_TLS"] = _transports(current.get("UCX_TLS", "all"), exclusive)
    return settings


def without_cuda_rc(current: Mapping[str, str]) -> dict[str, str]:
    """Return what to set to run on stock UCX, however cuda_rc was turned on."""
    settings = _defaults(current)
    settings["UCX_MODULES"] = _without(current.get("UCX_MODULES", "all"), "cudarc")
    if "LD_PRELOAD" in current:
        settings["LD_PRELOAD"] = ":".join(_other_preloads(current))

    names = current.get("UCX_TLS", "all")
    if not names.startswith("^") and "cuda_rc" in names.split(","):
        listed = names.replace("cuda_rc", "cuda_ipc").split(",")
        settings["UCX_TLS"] = ",".join(dict.fromkeys(listed))
    return settings


def enable(exclusive: bool = False) -> None:
    """Turn cuda_rc on for this process and its children, as `ucx-cuda-rc run` does.

    Call it before anything starts UCX. Importing NIXL or UCXX does not start it.
    """
    files = [path.name for path in libraries.mapped_files()]
    has_started = any(
        name.startswith(("libuct_cuda.", "libuct_cma.")) for name in files
    )
    is_on = any(name.startswith(libraries.MODULE.name) for name in files)
    if has_started and (exclusive or not is_on):
        raise RuntimeError(
            "UCX has already started in this process. Call ucx_cuda_rc.enable() "
            "earlier, or start the program with `ucx-cuda-rc run`."
        )

    os.environ.update(with_cuda_rc(os.environ, exclusive))
    loader = ctypes.CDLL(str(libraries.LOADER), os.RTLD_GLOBAL)

    # A UCX that is already loaded has bound its calls, and misses the loader.
    if any(name.startswith(("libuct.", "libuct-")) for name in files):
        loader.uct_cuda_rc_attach()
