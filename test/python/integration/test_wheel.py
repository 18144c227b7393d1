# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""What the wheel of `contrib/quickstart wheel` holds, once it is installed."""

import importlib.metadata
import subprocess

from ucx_cuda_rc.loading import transport

WHEEL = importlib.metadata.distribution("ucx-cuda-rc")


def test_it_serves_every_python_and_system_that_the_docs_name():
    assert "Tag: cp311-abi3-manylinux_2_28_x86_64" in WHEEL.read_text("WHEEL")


def test_it_has_the_licence_and_the_readme():
    assert "Redistribution and use" in WHEEL.read_text("licenses/LICENSE")
    assert "cuda_rc" in WHEEL.metadata["Description"]


def test_it_has_the_version_of_its_libraries():
    output = subprocess.check_output(
        ["ucx-cuda-rc", "perftest", "--version"], text=True
    )
    assert output.split()[-1] == WHEEL.version


def test_it_holds_no_ucx_and_names_no_directory():
    (extension,) = transport.PREFIX.parent.glob("_native.*.so")
    files = [
        extension,
        *(path for path in transport.PREFIX.rglob("*") if path.is_file()),
    ]
    assert sum(path.stat().st_size for path in files) < 10_000_000
    assert not [path for path in files if path.match("libuc[mpst][.-]*")]
    for path in files:
        if path.suffix != ".h":
            dynamic = subprocess.check_output(["readelf", "--dynamic", path], text=True)
            assert "[/" not in dynamic
            assert ":/" not in dynamic
