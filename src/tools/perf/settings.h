/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef PERF_SETTINGS_H_
#define PERF_SETTINGS_H_

#include <tools/perf/control/options.h>
#include <tools/perf/lib/util.h>

/* The command line as it was typed: each option, and its values */

#define PERF_MAX_OPTIONS 128

#define PERF_USAGE_ERROR(...) \
    do { \
        perf_note(__VA_ARGS__); \
        exit(2); \
    } while (0)

/* The options of every test. Those of single tests follow them. */
/* clang-format off */
enum {
    PERF_OPT_TEST, PERF_OPT_SIZE, PERF_OPT_ITERATIONS, PERF_OPT_DURATION,
    PERF_OPT_WARMUP, PERF_OPT_WINDOW, PERF_OPT_WAIT, PERF_OPT_WAKEUP,
    PERF_OPT_PEER_ERRORS, PERF_OPT_MEMORY, PERF_OPT_CHUNK, PERF_OPT_VERIFY,
    PERF_OPT_COMPARE, PERF_OPT_CHECK, PERF_OPT_ALL_GPUS, PERF_OPT_REPEAT,
    PERF_OPT_LOCAL, PERF_OPT_PORT, PERF_OPT_BIND, PERF_OPT_IPV6, PERF_OPT_GPU,
    PERF_OPT_CPU, PERF_OPT_TIMEOUT, PERF_OPT_JSON, PERF_OPT_CSV,
    PERF_OPT_FINAL, PERF_OPT_HELP, PERF_OPT_VERSION, PERF_OPT_RANK_FD,
    PERF_OPT_LAST
};
/* clang-format on */

typedef struct {
    const perf_option_t *option; /* NULL after the last */
    int is_given;
    const char *text; /* As given; or the default, if there is one */
    perf_list_t list;
} perf_setting_t;

extern const perf_option_t perf_common_options[PERF_OPT_LAST];

/* Returns the host, or NULL. Exits on a bad command line. */
const char *perf_settings_read(int argc, char **argv,
                               perf_setting_t settings[PERF_MAX_OPTIONS]);

/* The setting of an option, or else the free one after the last */
perf_setting_t *perf_settings_find(perf_setting_t *settings,
                                   const perf_option_t *option);

/* Decide what to run, and where. Exits if the settings make no sense. */
void perf_plan(perf_setting_t *settings, const char *host,
               perf_options_t *options);

void perf_print_usage(void);

#endif
