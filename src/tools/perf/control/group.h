/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef PERF_GROUP_H_
#define PERF_GROUP_H_

#include "options.h"

/* The controller's side: the one set of ranks that runs at a time */

/* What --compare puts side by side */
enum {
    PERF_VARIANT_STOCK,
    PERF_VARIANT_RC,
    PERF_VARIANT_LAST
};

/* Each is named after its transport */
extern const char *const perf_variants[PERF_VARIANT_LAST];

/**
 * Start fresh processes; if the options name a host, its server is one of them.
 * With a NULL variant they get the user's environment unchanged.
 */
void perf_group_start(const perf_options_t *options, const char *variant,
                      unsigned num_ranks);

/* 0 if none is running */
unsigned perf_group_size(void);

/* Run a case on all ranks, and append their results to the record */
void perf_group_run(const perf_case_t *params, perf_record_t *record);

/* Let the ranks exit, and check that they did so cleanly */
void perf_group_stop(void);

#endif
