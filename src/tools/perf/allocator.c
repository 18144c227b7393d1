/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "allocator.h"
#include "util.h"

const perf_option_t perf_alloc_kind = {.name  = "alloc",
                                       .field = "alloc",

                                       .max      = TEST_ALLOC_LAST - 1,
                                       .defaults = "plain",
                                       .words    = test_alloc_names};

static test_alloc_kind_t perf_allocator_kind(const perf_case_t *params)
{
    return perf_case_option(params, &perf_alloc_kind);
}

int perf_allocator_has_chunks(const perf_case_t *params)
{
    test_alloc_kind_t kind = perf_allocator_kind(params);

    return (kind == TEST_ALLOC_VMM) || (kind == TEST_ALLOC_VMM_PRIVATE);
}

void perf_allocator_open(test_allocator_t *allocator, const perf_case_t *params)
{
    PERF_CUDA(test_allocator_init(allocator, perf_allocator_kind(params),
                                  params->chunk));
}

void perf_allocator_report(const test_allocator_t *allocator,
                           perf_record_t *record)
{
    perf_record_add_number(record, "chunk", allocator->chunk_size);
}
