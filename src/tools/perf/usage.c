/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "registry.h"
#include "settings.h"

#include <tools/perf/rank/buffer.h>

/* What an option takes, if that is one value */
static const char *const perf_usage_values[] = {[PERF_VALUE_COUNT] = " N",
                                                [PERF_VALUE_BYTES] = " SIZE",
                                                [PERF_VALUE_MSEC]  = " TIME",
                                                [PERF_VALUE_SEC]   = " TIME",
                                                [PERF_VALUE_TEXT]  = " NAME"};

static const char *perf_usage_value(const perf_option_t *option)
{
    if (!option->is_single) {
        return (option->type == PERF_VALUE_NONE) ? "" : " LIST";
    }

    return (option->words != NULL) ? " WORD" : perf_usage_values[option->type];
}

static void perf_print_option(const perf_option_t *option, int indent)
{
    int width = (option->letter != 0) ?
                        printf("%*s-%c, ", indent, "", option->letter) :
                        printf("%*s", indent + 4, "");

    width += printf("--%s%s", option->name, perf_usage_value(option));
    printf("%*s  %s", (width < 22) ? (22 - width) : 0, "",
           (option->help != NULL) ? option->help : perf_format_words(option));
    if (option->defaults != NULL) {
        printf(" (%s)", option->defaults);
    }

    printf("\n");
}

static void perf_print_default(char letter, unsigned count)
{
    if (count != 0) {
        printf(", -%c %u", letter, count);
    }
}

static void perf_print_test(const perf_test_t *test)
{
    char size[PERF_SIZE_TEXT_MAX];

    printf("  %-15s %s\n%8s-s %s", test->name, test->summary, "",
           perf_format_size(test->size, size));
    perf_print_default('O', test->window);
    perf_print_default('n', test->iterations);
    perf_print_default('w', test->warmup);
    printf("%s\n", test->is_local ? ", only with --local" : "");
    for (size_t i = 0; test->options[i] != NULL; ++i) {
        perf_print_option(test->options[i], 4);
    }
}

void perf_print_usage(void)
{
    puts("Usage: " PERF_PROGRAM
         " [--check | --compare | --local | HOST] [OPTION...]\n"
         "Measure UCP transfers of GPU memory. With none of these four, be a "
         "server.\n"
         "See " PERF_PROGRAM "(1) and docs/perftest.md.\n\n"
         "A size is written as 4096, 4k, 4KB or 4KiB, and a count has no unit. "
         "-s also\n"
         "takes MIN:MAX[:FACTOR], a sweep that doubles by default and ends "
         "with MAX.\n"
         "A time takes us, ms, s, min or h. A bare one is in seconds for "
         "--timeout, in\n"
         "microseconds for --kernel and --hop-kernel, and otherwise in "
         "milliseconds.\n"
         "Commas separate a list's values, and every combination runs.\n\n"
         "Options, with their defaults:");
    for (size_t i = 0; i < PERF_OPT_RANK_FD; ++i) {
        perf_print_option(&perf_common_options[i], 2);
    }

    printf("\n--alloc takes %s.\n\nTests, with their defaults and their own "
           "options:\n",
           perf_format_words(&perf_alloc_kind));
    for (size_t i = 0; perf_tests[i] != NULL; ++i) {
        perf_print_test(perf_tests[i]);
    }

    printf("  %-15s every test from both_ways on\n", PERF_ALL_PROGRAMS);
}
