/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "registry.h"
#include "settings.h"

#include <tools/perf/scenario/program.h>

#include <string.h>
#include <sys/socket.h>

#define PERF_PLAN_MAX_CASES 65536

/* Shorter, as a hang may come again in each row of --all-gpus */
#define PERF_PLAN_PAIR_TIMEOUT 30

/* The options that --check does not refuse */
#define PERF_PLAN_FOR_CHECK \
    (UCS_BIT(PERF_OPT_CHECK) | UCS_BIT(PERF_OPT_ALL_GPUS) | \
     UCS_BIT(PERF_OPT_GPU) | UCS_BIT(PERF_OPT_CPU) | \
     UCS_BIT(PERF_OPT_TIMEOUT) | UCS_BIT(PERF_OPT_WAIT) | \
     UCS_BIT(PERF_OPT_WAKEUP) | UCS_BIT(PERF_OPT_PEER_ERRORS) | \
     UCS_BIT(PERF_OPT_LOCAL))

typedef struct {
    perf_setting_t *settings;
    perf_options_t *options;
    perf_case_t common; /* What every case starts from */
} perf_plan_t;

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

static uint64_t perf_plan_value(const perf_setting_t *setting)
{
    return (setting->list.count > 0) ? setting->list.values[0] : PERF_AUTO;
}

/* Add a case for each combination of the test's options from `first` on */
static void perf_plan_sweep(const perf_plan_t *plan, unsigned first,
                            perf_case_t *params)
{
    const perf_option_t *option = params->test->options[first];
    perf_options_t *options     = plan->options;
    const perf_list_t *list;

    if (option != NULL) {
        list = &perf_settings_find(plan->settings, option)->list;
        for (unsigned i = 0; i < list->count; ++i) {
            params->options[first] = list->values[i];
            perf_plan_sweep(plan, first + 1, params);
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

/* The size and the window hold unless the command line has its own */
static void perf_plan_add_test(const perf_plan_t *plan, const char *name,
                               uint64_t size, uint64_t window)
{
    const perf_list_t *sizes = &plan->settings[PERF_OPT_SIZE].list;
    perf_case_t params       = plan->common;
    unsigned i               = 0;

    params.test = perf_test_find(name);
    if (params.test == NULL) {
        PERF_USAGE_ERROR("-t (--test) '%s': no such test; see --help", name);
    } else if (params.test->is_local && (plan->options->host != NULL)) {
        PERF_USAGE_ERROR("-t %s runs only with --local", name);
    }

    snprintf(params.name, sizeof(params.name), "%s", params.test->name);
    params.flags  = plan->options->flags | params.test->flags;
    params.window = perf_count_or(params.window, window);
    do {
        params.size = (sizes->count > 0) ?
                              sizes->values[i] :
                              perf_count_or(size, params.test->size);
        perf_plan_sweep(plan, 0, &params);
    } while (++i < sizes->count);
}

static void perf_plan_add_tests(const perf_plan_t *plan, const char *list,
                                uint64_t size)
{
    char name[PERF_NAME_MAX];
    int length;

    do {
        length = strcspn(list, ",");
        snprintf(name, sizeof(name), "%.*s", length, list);
        list += length;
        if (strcmp(name, PERF_ALL_PROGRAMS) != 0) {
            perf_plan_add_test(plan, name, size, PERF_AUTO);
            continue;
        }

        for (size_t i = 0; perf_tests[i] != NULL; ++i) {
            if (perf_tests[i]->run == perf_program_run) {
                perf_plan_add_test(plan, perf_tests[i]->name, size, PERF_AUTO);
            }
        }
    } while (*list++ == ',');
}

static void perf_plan_refuse_unused(const perf_plan_t *plan)
{
    const perf_options_t *options = plan->options;
    const perf_setting_t *setting = &plan->settings[PERF_OPT_LAST];
    test_alloc_kind_t kind;
    int is_used;

    for (; setting->option != NULL; ++setting) {
        is_used = 0;
        for (size_t i = 0; i < options->num_cases; ++i) {
            is_used |= perf_case_has_option(&options->cases[i],
                                            setting->option);
        }

        if (setting->is_given && !is_used) {
            PERF_USAGE_ERROR("--%s applies to none of the chosen tests",
                             setting->option->name);
        }
    }

    is_used = 0;
    for (size_t i = 0; i < options->num_cases; ++i) {
        kind = perf_case_option(&options->cases[i], &perf_alloc_kind);
        is_used |= (kind == TEST_ALLOC_VMM) || (kind == TEST_ALLOC_VMM_PRIVATE);
    }

    if (plan->settings[PERF_OPT_CHUNK].is_given && !is_used) {
        PERF_USAGE_ERROR("--chunk needs --alloc vmm or vmm-private");
    }
}

static void perf_plan_runs(const perf_plan_t *plan)
{
    if (plan->settings[PERF_OPT_TEST].is_given) {
        perf_plan_add_tests(plan, plan->settings[PERF_OPT_TEST].text,
                            PERF_AUTO);
    } else if (!plan->options->compare) {
        PERF_USAGE_ERROR("choose a test with -t; see --help");
    } else if (plan->settings[PERF_OPT_SIZE].is_given) {
        PERF_USAGE_ERROR("-s needs -t: the default set has its own sizes");
    } else {
        for (size_t i = 0; i < ucs_static_array_size(perf_default_set); ++i) {
            perf_plan_add_test(plan, perf_default_set[i].test,
                               perf_default_set[i].size,
                               perf_default_set[i].window);
        }
    }

    perf_plan_refuse_unused(plan);
}

static void perf_plan_check(perf_plan_t *plan)
{
    perf_options_t *options = plan->options;

    for (unsigned i = 0; plan->settings[i].option != NULL; ++i) {
        if (plan->settings[i].is_given &&
            ((i >= PERF_OPT_LAST) || !(PERF_PLAN_FOR_CHECK & UCS_BIT(i)))) {
            PERF_USAGE_ERROR("--check does not take --%s",
                             plan->settings[i].option->name);
        }
    }

    if (options->all_gpus && (options->gpus.count > 0)) {
        PERF_USAGE_ERROR("--all-gpus and --gpu exclude each other; choose the "
                         "GPUs with CUDA_VISIBLE_DEVICES");
    }

    plan->common.iterations = 2;
    plan->common.warmup     = 1;
    plan->common.window     = 1;
    options->flags |= PERF_FLAG_VERIFY;
    options->final_only = 1;

    /* Large enough that UCP has no reason to go through the host */
    perf_plan_add_tests(plan, "tag_bw,ucp_put_bw,ucp_get", 1 << 20);
}

static void perf_plan_read_options(const perf_setting_t *settings,
                                   perf_options_t *options)
{
    const perf_setting_t *timeout = &settings[PERF_OPT_TIMEOUT];

    *options = (perf_options_t){
            .rank_fd      = perf_plan_value(&settings[PERF_OPT_RANK_FD]),
            .bind_address = settings[PERF_OPT_BIND].text,
            .port         = perf_plan_value(&settings[PERF_OPT_PORT]),
            .family  = settings[PERF_OPT_IPV6].is_given ? AF_INET6 : AF_INET,
            .timeout = perf_plan_value(timeout),
            .pair_timeout = timeout->is_given ? perf_plan_value(timeout) :
                                                PERF_PLAN_PAIR_TIMEOUT,
            .gpus         = settings[PERF_OPT_GPU].list,
            .cpus         = settings[PERF_OPT_CPU].list,
            .flags = (settings[PERF_OPT_VERIFY].is_given * PERF_FLAG_VERIFY) |
                     (settings[PERF_OPT_WAKEUP].is_given * PERF_FLAG_WAKEUP) |
                     (settings[PERF_OPT_PEER_ERRORS].is_given *
                      PERF_FLAG_PEER_ERRORS),
            .compare    = settings[PERF_OPT_COMPARE].is_given,
            .check      = settings[PERF_OPT_CHECK].is_given,
            .all_gpus   = settings[PERF_OPT_ALL_GPUS].is_given,
            .repeat     = perf_plan_value(&settings[PERF_OPT_REPEAT]),
            .json       = settings[PERF_OPT_JSON].is_given,
            .csv        = settings[PERF_OPT_CSV].is_given,
            .final_only = settings[PERF_OPT_FINAL].is_given};
    if (strcmp(settings[PERF_OPT_WAIT].text, "sleep") == 0) {
        options->flags |= PERF_FLAG_SLEEP | PERF_FLAG_WAKEUP;
    }
}

void perf_plan(perf_setting_t *settings, const char *host,
               perf_options_t *options)
{
    const char *local = settings[PERF_OPT_CHECK].is_given   ? "--check" :
                        settings[PERF_OPT_COMPARE].is_given ? "--compare" :
                        settings[PERF_OPT_LOCAL].is_given   ? "--local" :
                                                              NULL;
    perf_plan_t plan  = {
             settings,
             options,
             {.iterations  = perf_plan_value(&settings[PERF_OPT_ITERATIONS]),
              .warmup      = perf_plan_value(&settings[PERF_OPT_WARMUP]),
              .window      = perf_plan_value(&settings[PERF_OPT_WINDOW]),
              .duration_ms = perf_plan_value(&settings[PERF_OPT_DURATION]),
              .chunk       = perf_plan_value(&settings[PERF_OPT_CHUNK])}};

    perf_plan_read_options(settings, options);
    options->host      = host;
    options->is_server = (local == NULL) && (host == NULL) &&
                         (options->rank_fd < 0);
    if (options->json && options->csv) {
        PERF_USAGE_ERROR("--json and --csv exclude each other");
    } else if (options->all_gpus && !options->check) {
        PERF_USAGE_ERROR("--all-gpus needs --check");
    } else if ((local != NULL) && (host != NULL)) {
        PERF_USAGE_ERROR("%s starts both sides, so it takes no host ('%s')",
                         local, host);
    } else if ((options->bind_address != NULL) && !options->is_server) {
        PERF_USAGE_ERROR("--bind is for a server only");
    }

    /* A server ignores the test, but a mistyped one should not sit waiting */
    if (options->check) {
        perf_plan_check(&plan);
    } else if ((local != NULL) || (host != NULL) ||
               settings[PERF_OPT_TEST].is_given) {
        perf_plan_runs(&plan);
    }
}
