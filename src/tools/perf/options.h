/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef PERF_OPTIONS_H_
#define PERF_OPTIONS_H_

#include "parse.h"
#include "registry.h"
#include "util.h"

#include <stdlib.h>

/* Hidden: how the program starts itself as a rank */
#define PERF_OPTION_RANK_FD "rank-fd"

#define PERF_DEFAULT_PORT        13337
#define PERF_DEFAULT_SIZE        8
#define PERF_DEFAULT_DURATION_MS 500
#define PERF_DEFAULT_TIMEOUT     120

/* Shorter, as a hang may come again in each row of --all-gpus */
#define PERF_DEFAULT_PAIR_TIMEOUT 30

#define PERF_USAGE_ERROR(...) \
    do { \
        perf_note(__VA_ARGS__); \
        exit(2); \
    } while (0)

typedef enum {
    PERF_ROLE_CONTROLLER,
    PERF_ROLE_SERVER,
    PERF_ROLE_CHILD
} perf_role_t;

typedef enum {
    PERF_FORMAT_TABLE,
    PERF_FORMAT_JSON,
    PERF_FORMAT_CSV
} perf_format_t;

typedef struct {
    perf_role_t role;
    int rank_fd;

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

    perf_format_t format;
    int final_only;
} perf_options_t;

/* Exits after --help and --version, and on a bad command line */
void perf_options_parse(int argc, char **argv, perf_options_t *options);

void perf_print_usage(void);

#endif
