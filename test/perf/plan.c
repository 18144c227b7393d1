/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "plan.h"
#include "util.h"

#include <stdio.h>
#include <string.h>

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

static uint64_t perf_plan_value(const perf_plan_t *plan,
                                const perf_test_option_t *option)
{
    unsigned i;

    for (i = 0; i < PERF_MAX_OPTIONS; ++i) {
        if (plan->settings[i].option == option) {
            return plan->settings[i].value;
        }
    }

    return option->default_value;
}

static void perf_plan_add_case(const perf_plan_t *plan, const char *name,
                               uint64_t size, uint64_t default_window,
                               perf_options_t *options)
{
    const perf_test_t *test = perf_test_find(name);
    perf_case_t params      = plan->common;
    unsigned i;

    if (test == NULL) {
        PERF_USAGE_ERROR("-t (--test) '%s': no such test; see --help", name);
    }

    if ((options->host != NULL) && (test->num_ranks != 2)) {
        PERF_USAGE_ERROR("-t %s runs only with --local", name);
    }

    snprintf(params.test, sizeof(params.test), "%s", test->name);
    params.size  = size;
    params.flags = options->flags;
    if (params.window == PERF_AUTO) {
        params.window = default_window;
    }

    for (i = 0; i < PERF_MAX_TEST_OPTIONS; ++i) {
        if (test->options[i] != NULL) {
            params.options[i] = perf_plan_value(plan, test->options[i]);
        }
    }

    options->cases = perf_realloc(options->cases, options->num_cases + 1,
                                  sizeof(params));
    options->cases[options->num_cases++] = params;
}

static void perf_plan_add_named_tests(const perf_plan_t *plan,
                                      perf_options_t *options)
{
    static const perf_list_t default_sizes = {1, {PERF_DEFAULT_SIZE}};
    const perf_list_t *sizes = (plan->sizes.count > 0) ? &plan->sizes :
                                                         &default_sizes;
    const char *list         = plan->tests;
    char name[PERF_NAME_MAX];
    unsigned i;
    int length;

    do {
        length = strcspn(list, ",");
        snprintf(name, sizeof(name), "%.*s", length, list);
        for (i = 0; i < sizes->count; ++i) {
            perf_plan_add_case(plan, name, sizes->values[i], PERF_AUTO,
                               options);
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
}
