/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef PERF_GPUS_H_
#define PERF_GPUS_H_

#include "record.h"

#include <tools/perf/gpu/test_alloc.h>

#include <stdio.h>

/* What the driver says of the visible GPUs. None of this creates a context. */

/* Call it first: it starts the driver */
int perf_gpus_count(void);

/* The driver and each GPU, as items of a Markdown list */
void perf_gpus_describe(FILE *stream, int count);

/* Whether each can map the other's memory */
int perf_gpus_are_peers(int first, int second);

/* Whether the GPU has this allocator, with handles for other processes */
int perf_gpus_can_share(int gpu, test_alloc_kind_t kind);

const char *perf_gpus_name(int gpu, char name[PERF_TEXT_MAX]);

#endif
