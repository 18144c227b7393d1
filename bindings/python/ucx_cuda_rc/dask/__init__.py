# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""The protocol ucxrc:// for Dask. Its worker plugin is ucx_cuda_rc.plugin."""
