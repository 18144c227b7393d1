/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef PERF_CASE_H_
#define PERF_CASE_H_

#include "parse.h"
#include "record.h"

#define PERF_MAX_ITERATIONS   UINT64_C(1000000000000)
#define PERF_MAX_WINDOW       65536
#define PERF_MAX_DURATION_MS  3600000
#define PERF_MAX_TEST_OPTIONS 8

/* The test chooses the value */
#define PERF_AUTO UINT64_MAX

/* A case travels over the control socket as it is, but for its last member */
#define PERF_CASE_WIRE_SIZE offsetof(perf_case_t, test)

enum {
    PERF_FLAG_VERIFY      = 1 << 0,
    PERF_FLAG_WAKEUP      = 1 << 1,
    PERF_FLAG_SLEEP       = 1 << 2,
    PERF_FLAG_PEER_ERRORS = 1 << 3,
    PERF_FLAG_FRESH = 1 << 4, /* Needs processes that have run nothing else */
    PERF_FLAG_BRIEF = 1 << 5, /* Warm up and verify as little as will do */
    PERF_FLAGS_ALL  = (1 << 6) - 1
};

typedef struct perf_test perf_test_t;

/* One test at one size, with one value of each of its options */
typedef struct {
    char name[PERF_NAME_MAX];
    uint64_t size;
    uint64_t iterations;  /* Or PERF_AUTO */
    uint64_t warmup;      /* Or PERF_AUTO */
    uint64_t window;      /* Or PERF_AUTO */
    uint64_t duration_ms; /* What automatic iterations aim for */
    uint64_t chunk;
    uint64_t flags;
    uint64_t options[PERF_MAX_TEST_OPTIONS]; /* As perf_test_t::options */
    const perf_test_t *test;
} perf_case_t;

/* A new test is one of these, and an entry in registry.c */
struct perf_test {
    const char *name;
    const char *summary;

    /*
     * Runs in each of the test's processes (rank.h), with a current CUDA
     * context. Their records are joined, and one of them must hold "msg_rate",
     * which gives the median and the speedup.
     */
    void (*run)(const perf_case_t *params, perf_record_t *record);
    const void *arg; /* For run() */
    unsigned num_ranks;
    int is_local;   /* It cannot use a server that was started by hand */
    uint64_t flags; /* Set whatever the command line says */

    /* The defaults of -s, -O, -n and -w; 0 where there is no fixed one */
    uint64_t size;
    unsigned window;
    unsigned iterations;
    unsigned warmup;
    const perf_option_t *options[PERF_MAX_TEST_OPTIONS + 1]; /* Up to a NULL */

    /* The fields that the table shows, with spaces; NULL for the common ones */
    const char *columns;
};

/* For the tests that have threads */
extern const perf_option_t perf_case_threads;

/* A count from the command line, or the test's own choice */
static inline uint64_t perf_count_or(uint64_t count, uint64_t automatic)
{
    return (count == PERF_AUTO) ? automatic : count;
}

/* The window, iterations or warmup of a case, or else its test's default */
#define PERF_CASE_COUNT(_params, _name) \
    perf_count_or((_params)->_name, (_params)->test->_name)

/* The value of an option; 0 if the case's test does not have it */
uint64_t perf_case_option(const perf_case_t *params,
                          const perf_option_t *option);

int perf_case_has_option(const perf_case_t *params,
                         const perf_option_t *option);

/* Whether a run is complete with so many iterations: by -n, or by --duration */
int perf_case_is_over(const perf_case_t *params, uint64_t iterations,
                      uint64_t elapsed_ns);

/* Name the first member that is not valid, or return NULL */
const char *perf_case_check(const perf_case_t *params);

#endif
