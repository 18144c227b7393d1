# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Getting a UCX and cuda_rc into a process."""
