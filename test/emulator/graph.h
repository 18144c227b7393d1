/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef EMU_GRAPH_H_
#define EMU_GRAPH_H_

#include "queue.h"

/* Takes the operations out of the list, which may be NULL */
CUgraph emu_graph_new(emu_ops_t *ops);

#endif
