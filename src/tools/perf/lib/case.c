/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "case.h"
#include "util.h"

/* clang-format off */
const perf_option_t perf_case_threads = {
    .name = "threads", .letter = 'T', .field = "threads", .min = 1, .max = 256,
    .defaults = "8", .help = "sending threads"};
/* clang-format on */

/* Returns PERF_MAX_TEST_OPTIONS if the test does not have it */
static unsigned perf_case_find(const perf_case_t *params,
                               const perf_option_t *option)
{
    unsigned i = 0;

    while ((i < PERF_MAX_TEST_OPTIONS) &&
           (params->test->options[i] != option)) {
        ++i;
    }

    return i;
}

int perf_case_has_option(const perf_case_t *params, const perf_option_t *option)
{
    return perf_case_find(params, option) < PERF_MAX_TEST_OPTIONS;
}

uint64_t perf_case_option(const perf_case_t *params,
                          const perf_option_t *option)
{
    unsigned i = perf_case_find(params, option);

    return (i < PERF_MAX_TEST_OPTIONS) ? params->options[i] : 0;
}

int perf_case_is_over(const perf_case_t *params, uint64_t iterations,
                      uint64_t elapsed_ns)
{
    return (params->iterations != PERF_AUTO) ?
                   (iterations >= params->iterations) :
                   (elapsed_ns >= params->duration_ms * PERF_NSEC_PER_MSEC);
}

const char *perf_case_check(const perf_case_t *params)
{
    const struct {
        const char *name;
        uint64_t value, min, max;
    } members[] = {
            {"size", params->size, 1, PERF_MAX_SIZE},
            {"iterations", perf_count_or(params->iterations, 1), 1,
             PERF_MAX_ITERATIONS},
            {"warmup", perf_count_or(params->warmup, 0), 0,
             PERF_MAX_ITERATIONS},
            {"window", perf_count_or(params->window, 1), 1, PERF_MAX_WINDOW},
            {"duration", params->duration_ms, 1, PERF_MAX_DURATION_MS},
            {"chunk", params->chunk, 1, PERF_MAX_SIZE},
            {"flags", params->flags, 0, PERF_FLAGS_ALL}};
    const perf_option_t *option;

    if (params->test == NULL) {
        return "test";
    }

    for (size_t i = 0; i < ucs_static_array_size(members); ++i) {
        if ((members[i].value < members[i].min) ||
            (members[i].value > members[i].max)) {
            return members[i].name;
        }
    }

    for (size_t i = 0; (option = params->test->options[i]) != NULL; ++i) {
        if ((params->options[i] < option->min) ||
            (params->options[i] > option->max)) {
            return option->name;
        }
    }

    return ((params->flags & PERF_FLAG_SLEEP) &&
            !(params->flags & PERF_FLAG_WAKEUP)) ?
                   "flags" :
                   NULL;
}
