# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""`python -m ucx_cuda_rc` is the command ucx-cuda-rc."""

from ucx_cuda_rc.cli.command import main

main()
