/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef PERF_OPTIONS_H_
#define PERF_OPTIONS_H_

#include <tools/perf/lib/case.h>

/* Hidden: how the program starts itself as a rank */
#define PERF_OPTION_RANK_FD "rank-fd"

/* What the command line has asked for */
typedef struct {
    int is_server;
    int rank_fd; /* A child's socket to its controller; else -1 */

    const char *host; /* NULL if all ranks are children */
    const char *bind_address;
    unsigned port;
    int family;
    unsigned timeout;
    unsigned pair_timeout; /* The same for --all-gpus */
    perf_list_t gpus;
    perf_list_t cpus;

    perf_case_t *cases; /* The caller frees them */
    size_t num_cases;
    uint64_t flags; /* Of every case */
    int compare;
    int check;
    int all_gpus;
    unsigned repeat;

    int json;
    int csv;
    int final_only;
} perf_options_t;

#endif
