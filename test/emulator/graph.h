/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef EMU_GRAPH_H_
#define EMU_GRAPH_H_

#include <cuda.h>
#include <stddef.h>

/* A graph of so many captured operations, which cannot be instantiated */
CUgraph emu_graph_new(size_t num_nodes);

#endif
