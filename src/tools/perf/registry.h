/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef PERF_REGISTRY_H_
#define PERF_REGISTRY_H_

#include "record.h"

#define PERF_MAX_ITERATIONS   UINT64_C(1000000000000)
#define PERF_MAX_WINDOW       65536
#define PERF_MAX_DURATION_MS  3600000
#define PERF_MAX_TEST_OPTIONS 8

/* For -t: every test that perf_program_run() runs */
#define PERF_ALL_PROGRAMS "programs"

/* The test chooses the value */
#define PERF_AUTO UINT64_MAX

enum {
    PERF_FLAG_VERIFY      = 1 << 0,
    PERF_FLAG_WAKEUP      = 1 << 1,
    PERF_FLAG_SLEEP       = 1 << 2,
    PERF_FLAG_PEER_ERRORS = 1 << 3,
    PERF_FLAG_FRESH = 1 << 4, /* Needs processes that have run nothing else */
    PERF_FLAG_BRIEF = 1 << 5, /* Warm up and verify as little as will do */
    PERF_FLAGS_ALL  = (1 << 6) - 1
};

/* One test at one size. Travels over the control socket as it is. */
typedef struct {
    char test[PERF_NAME_MAX];
    uint64_t size;
    uint64_t iterations;  /* Or PERF_AUTO */
    uint64_t warmup;      /* Or PERF_AUTO */
    uint64_t window;      /* Or PERF_AUTO */
    uint64_t duration_ms; /* What automatic iterations aim for */
    uint64_t chunk;       /* Or PERF_AUTO */
    uint64_t flags;
    uint64_t options[PERF_MAX_TEST_OPTIONS]; /* As perf_test_t::options */
} perf_case_t;

/*
 * An option that only some tests have; results list it by its field. It takes
 * a list, and the test runs with each value. If the field ends in _ms or _us,
 * the values are times, which may be typed in any unit. If it ends in _header
 * or _offset, they are bytes, which may have the units of a size.
 */
typedef struct {
    const char *name;
    char letter; /* Or 0 */
    const char *field;
    const char *help;
    uint64_t min;
    uint64_t max;
    const char *defaults;     /* As they would be typed */
    const char *const *words; /* Names of the values 0 to max; or NULL */
} perf_test_option_t;

typedef struct perf_test perf_test_t;

struct perf_test {
    const char *name;
    const char *summary;

    /*
     * Runs in each of the test's processes (rank.h), with a current CUDA
     * context. Their records are joined, and one of them must hold "msg_rate".
     */
    void (*run)(const perf_test_t *test, const perf_case_t *params,
                perf_record_t *record);
    const void *arg; /* For run() */

    unsigned num_ranks;
    unsigned default_window; /* 0 if the test has no use for -O */
    const perf_test_option_t *options[PERF_MAX_TEST_OPTIONS];
    uint64_t default_size; /* Or 0 for the common one */

    /* What the table shows, up to a NULL; or NULL for the common columns */
    const char *const *table_fields;

    uint64_t flags;      /* Set whatever the command line says */
    int needs_one_clock; /* Its processes compare their times */
};

/* Ends with a row whose name is NULL */
extern const perf_test_t perf_tests[];

const perf_test_t *perf_test_find(const char *name);

/* A count from the command line, or the test's own choice */
static inline uint64_t perf_count_or(uint64_t count, uint64_t automatic)
{
    return (count == PERF_AUTO) ? automatic : count;
}

/* The value of an option; or `absent`, if the case's test does not have it */
uint64_t perf_case_option(const perf_case_t *params,
                          const perf_test_option_t *option, uint64_t absent);

/* Whether a run is complete with so many iterations: by -n, or by --duration */
int perf_case_is_over(const perf_case_t *params, uint64_t iterations,
                      uint64_t elapsed_ns);

/* Name the first member that is not valid, or return NULL */
const char *perf_case_check(const perf_case_t *params);

#endif
