/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "plan.h"
#include "allocator.h"
#include "program.h"
#include "record.h"
#include "util.h"

#include <inttypes.h>
#include <string.h>

#define PERF_PLAN_MAX_CASES 65536

/* What --compare runs when it is given no test */
/* clang-format off */
static const struct {
    const char *test;
    uint64_t   size;
    uint64_t   window;
} perf_default_set[] = {
    {"ucp_put_bw", 4 << 10,  128},
    {"ucp_get",    4 << 10,  128},
    {"tag_bw",     4 << 10,  128},
    {"tag_lat",    4 << 10,  1},
    {"tag_bw",     1 << 20,  128},
    {"tag_bw",     64 << 20, 4}
};
/* clang-format on */

static int perf_plan_field_ends(const perf_test_option_t *option,
                                const char *suffix)
{
    const char *last = strrchr(option->field, '_');

    return (last != NULL) && (strcmp(last, suffix) == 0);
}

/* Returns 0 unless the option's values are times */
static uint64_t perf_plan_unit_ns(const perf_test_option_t *option)
{
    if (perf_plan_field_ends(option, "_ms")) {
        return PERF_NSEC_PER_MSEC;
    }

    return perf_plan_field_ends(option, "_us") ? PERF_NSEC_PER_USEC : 0;
}

const char *perf_plan_parse_values(const perf_test_option_t *option,
                                   const char *text, perf_list_t *values)
{
    static _Thread_local char reason[64];
    uint64_t unit_ns = perf_plan_unit_ns(option);
    const char *error;
    unsigned i;

    if (option->words != NULL) {
        return perf_parse_words(text, option->words, option->max, values);
    }

    if (unit_ns != 0) {
        return perf_parse_durations(text, unit_ns, option->min, option->max,
                                    values);
    }

    if (perf_plan_field_ends(option, "_header") ||
        perf_plan_field_ends(option, "_offset")) {
        error = perf_parse_bytes(text, option->max, values);
    } else {
        error = perf_parse_numbers(text, option->max, values);
    }

    for (i = 0; (error == NULL) && (i < values->count); ++i) {
        if (values->values[i] < option->min) {
            snprintf(reason, sizeof(reason), "must be at least %" PRIu64,
                     option->min);
            error = reason;
        }
    }

    return error;
}

static void perf_plan_values(const perf_plan_t *plan,
                             const perf_test_option_t *option,
                             perf_list_t *values)
{
    const char *error;
    unsigned i;

    for (i = 0; i < PERF_MAX_OPTIONS; ++i) {
        if (plan->settings[i].option == option) {
            *values = plan->settings[i].values;
            return;
        }
    }

    error = perf_plan_parse_values(option, option->defaults, values);
    if (error != NULL) {
        perf_fatal("the default of --%s: %s", option->name, error);
    }
}

/* Add a case for each combination of the test's options from `first` on */
static void perf_plan_sweep(const perf_plan_t *plan, const perf_test_t *test,
                            unsigned first, perf_case_t *params,
                            perf_options_t *options)
{
    perf_list_t values;
    unsigned i;

    if ((first < PERF_MAX_TEST_OPTIONS) && (test->options[first] != NULL)) {
        perf_plan_values(plan, test->options[first], &values);
        for (i = 0; i < values.count; ++i) {
            params->options[first] = values.values[i];
            perf_plan_sweep(plan, test, first + 1, params, options);
        }

        return;
    }

    if (options->num_cases == PERF_PLAN_MAX_CASES) {
        PERF_USAGE_ERROR("the lists of -t, -s and the tests' options make more "
                         "than %d runs",
                         PERF_PLAN_MAX_CASES);
    }

    options->cases = perf_realloc(options->cases, options->num_cases + 1,
                                  sizeof(*params));
    options->cases[options->num_cases++] = *params;
}

/* A size of 0 means the test's default */
static void perf_plan_add_case(const perf_plan_t *plan, const char *name,
                               uint64_t size, uint64_t default_window,
                               perf_options_t *options)
{
    const perf_test_t *test = perf_test_find(name);
    perf_case_t params      = plan->common;

    if (test == NULL) {
        PERF_USAGE_ERROR("-t (--test) '%s': no such test; see --help", name);
    }

    if ((options->host != NULL) &&
        ((test->num_ranks != 2) || test->needs_one_clock ||
         (test->flags & PERF_FLAG_FRESH))) {
        PERF_USAGE_ERROR("-t %s runs only with --local", name);
    }

    if (size == 0) {
        size = (test->default_size != 0) ? test->default_size :
                                           PERF_DEFAULT_SIZE;
    }

    snprintf(params.test, sizeof(params.test), "%s", test->name);
    params.size  = size;
    params.flags = options->flags | test->flags;
    if (params.window == PERF_AUTO) {
        params.window = default_window;
    }

    perf_plan_sweep(plan, test, 0, &params, options);
}

static void perf_plan_add_sizes(const perf_plan_t *plan, const char *name,
                                perf_options_t *options)
{
    static const perf_list_t default_sizes = {1, {0}};
    const perf_list_t *sizes = (plan->sizes.count > 0) ? &plan->sizes :
                                                         &default_sizes;
    unsigned i;

    for (i = 0; i < sizes->count; ++i) {
        perf_plan_add_case(plan, name, sizes->values[i], PERF_AUTO, options);
    }
}

static void perf_plan_add_programs(const perf_plan_t *plan,
                                   perf_options_t *options)
{
    const perf_test_t *test;

    for (test = perf_tests; test->name != NULL; ++test) {
        if (test->run == perf_program_run) {
            perf_plan_add_sizes(plan, test->name, options);
        }
    }
}

static void perf_plan_add_named_tests(const perf_plan_t *plan,
                                      perf_options_t *options)
{
    const char *list = plan->tests;
    char name[PERF_NAME_MAX];
    int length;

    do {
        length = strcspn(list, ",");
        snprintf(name, sizeof(name), "%.*s", length, list);
        if (strcmp(name, PERF_ALL_PROGRAMS) == 0) {
            perf_plan_add_programs(plan, options);
        } else {
            perf_plan_add_sizes(plan, name, options);
        }

        list += length;
    } while (*list++ == ',');
}

static void perf_plan_check_used(const perf_test_option_t *option,
                                 const perf_options_t *options)
{
    const perf_test_t *test;
    size_t i, j;

    for (i = 0; i < options->num_cases; ++i) {
        test = perf_test_find(options->cases[i].test);
        for (j = 0; j < PERF_MAX_TEST_OPTIONS; ++j) {
            if (test->options[j] == option) {
                return;
            }
        }
    }

    PERF_USAGE_ERROR("--%s applies to none of the chosen tests", option->name);
}

static void perf_plan_check_chunk_used(const perf_options_t *options)
{
    size_t i;

    for (i = 0; i < options->num_cases; ++i) {
        if (perf_allocator_has_chunks(&options->cases[i])) {
            return;
        }
    }

    PERF_USAGE_ERROR("--chunk needs --alloc vmm or vmm-private");
}

void perf_plan_make_cases(const perf_plan_t *plan, perf_options_t *options)
{
    unsigned i;

    if (plan->tests != NULL) {
        perf_plan_add_named_tests(plan, options);
    } else if (!options->compare) {
        PERF_USAGE_ERROR("choose a test with -t; see --help");
    } else if (plan->sizes.count > 0) {
        PERF_USAGE_ERROR("-s needs -t: the default set has its own sizes");
    } else {
        for (i = 0; i < ucs_static_array_size(perf_default_set); ++i) {
            perf_plan_add_case(plan, perf_default_set[i].test,
                               perf_default_set[i].size,
                               perf_default_set[i].window, options);
        }
    }

    for (i = 0; i < PERF_MAX_OPTIONS; ++i) {
        if (plan->settings[i].option != NULL) {
            perf_plan_check_used(plan->settings[i].option, options);
        }
    }

    if (plan->common.chunk != PERF_AUTO) {
        perf_plan_check_chunk_used(options);
    }
}
