/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "steps.h"
#include "verdict.h"

#include <tools/perf/control/group.h>
#include <tools/perf/control/runner.h>
#include <tools/perf/lib/gpus.h>
#include <tools/perf/lib/util.h>
#include <ucp/api/ucp.h>

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PERF_ALL_CELL_MS      20
#define PERF_ALL_SLOW_PERCENT 15

/* A cell is slow only if it is in each of so many measurements */
#define PERF_ALL_ATTEMPTS 3

/*
 * With the client on the first GPU, it copies both ways by put and get, and the
 * server copies for tag messages. So the reverse pair would add little.
 */
/* clang-format off */
static const struct {
    const char *test;
    uint64_t   size;
    uint64_t   window;
} perf_all_cells[] = {
    {"ucp_put_bw", 4 << 10,   64},
    {"tag_lat",    4 << 10,   1},
    {"tag_bw",     128 << 10, 16}, /* The kernel's largest between two GPUs */
    {"ucp_put_bw", 16 << 20,  2},
    {"ucp_get",    16 << 20,  2}
};
/* clang-format on */

static const test_alloc_kind_t perf_all_kinds[] = {
        TEST_ALLOC_PLAIN, TEST_ALLOC_VMM, TEST_ALLOC_POOL};

typedef struct {
    FILE *report;
    perf_options_t options; /* With the GPUs of the pair under way */
    int are_peers;
    perf_runner_t runners[PERF_VARIANT_LAST];
    unsigned cells, slow, indirect, failures, without_access, skipped;
} perf_all_t;

static int perf_all_is_direct(const perf_record_t *results, unsigned variant)
{
    return (strcmp(perf_record_text(&results[variant], "transport"),
                   perf_variants[variant]) == 0) &&
           (strcmp(perf_record_text(&results[variant], "path"), "zero-copy") ==
            0);
}

static double perf_all_time_us(const perf_record_t *results, unsigned variant)
{
    return perf_record_number(&results[variant], "latency_avg_us");
}

int perf_check_is_slow(double rc_time, double stock_time)
{
    return rc_time * 100 > stock_time * (100 + PERF_ALL_SLOW_PERCENT);
}

static int perf_all_is_slow(const perf_record_t *results)
{
    return perf_check_is_slow(perf_all_time_us(results, PERF_VARIANT_RC),
                              perf_all_time_us(results, PERF_VARIANT_STOCK));
}

/* Returns the runner that failed, or NULL */
static const perf_runner_t *
perf_all_measure(perf_all_t *all, perf_case_t *params, perf_record_t *results)
{
    for (unsigned attempt = 0; attempt < PERF_ALL_ATTEMPTS; ++attempt) {
        for (unsigned variant = PERF_VARIANT_LAST; variant-- > 0;) {
            perf_record_cleanup(&results[variant]);
            if (!perf_runner_run(&all->runners[variant], params,
                                 &results[variant])) {
                return &all->runners[variant];
            }

            /* Checking is slow, so only cuda_rc's first run does it */
            params->flags &= ~(uint64_t)PERF_FLAG_VERIFY;
        }

        if (!perf_all_is_slow(results)) {
            break;
        }

        params->duration_ms *= 2;
    }

    return NULL;
}

static void perf_all_print_cell(perf_all_t *all, const perf_record_t *results)
{
    const perf_record_t *rc = &results[PERF_VARIANT_RC];
    double time_us          = perf_all_time_us(results, PERF_VARIANT_RC);

    ++all->cells;
    fprintf(all->report, " %.2fx (%.2f)",
            perf_all_time_us(results, PERF_VARIANT_STOCK) / time_us, time_us);
    if (perf_all_is_slow(results)) {
        ++all->slow;
        fputs(" SLOW", all->report);
    }

    if (!perf_all_is_direct(results, PERF_VARIANT_RC) &&
        (all->are_peers || perf_all_is_direct(results, PERF_VARIANT_STOCK))) {
        ++all->indirect;
        fprintf(all->report, " INDIRECT (%s, %s)",
                perf_record_text(rc, "transport"),
                perf_record_text(rc, "path"));
    }
}

/* Returns the runner that failed, or NULL */
static const perf_runner_t *perf_all_run_cell(perf_all_t *all, size_t cell,
                                              test_alloc_kind_t kind)
{
    perf_record_t results[PERF_VARIANT_LAST] = {{0}};
    perf_case_t params = {.size        = perf_all_cells[cell].size,
                          .iterations  = PERF_AUTO,
                          .warmup      = PERF_AUTO,
                          .window      = perf_all_cells[cell].window,
                          .duration_ms = PERF_ALL_CELL_MS,
                          .chunk       = all->options.cases->chunk,
                          .flags       = all->options.flags | PERF_FLAG_VERIFY |
                                   PERF_FLAG_BRIEF,
                          /* --alloc is the one option of these tests */
                          .options = {kind}};
    const perf_runner_t *failed;

    snprintf(params.name, sizeof(params.name), "%s", perf_all_cells[cell].test);
    failed = perf_all_measure(all, &params, results);
    if (failed == NULL) {
        perf_all_print_cell(all, results);
    } else {
        fputs(" FAILED", all->report);
    }

    perf_record_cleanup(&results[PERF_VARIANT_RC]);
    perf_record_cleanup(&results[PERF_VARIANT_STOCK]);
    return failed;
}

static void perf_all_print_failure(perf_all_t *all, const perf_runner_t *runner)
{
    ++all->failures;
    fprintf(all->report, " over %s: %s", runner->variant, runner->error);
}

static void perf_all_run_row(perf_all_t *all, int first, int second,
                             test_alloc_kind_t kind)
{
    int has_kind = perf_gpus_can_share(first, kind) &&
                   perf_gpus_can_share(second, kind);
    const perf_runner_t *failed = NULL;

    /* Both start at once, and serve the pair's rows unless they fail */
    for (size_t i = 0; has_kind && (i < PERF_VARIANT_LAST); ++i) {
        if (all->runners[i].pid == 0) {
            perf_runner_start(&all->runners[i], &all->options,
                              perf_variants[i]);
        }
    }

    fprintf(all->report, "| %d, %d | %s |", first, second,
            test_alloc_names[kind]);
    for (size_t i = 0; i < ucs_static_array_size(perf_all_cells); ++i) {
        if (has_kind && (failed == NULL)) {
            failed = perf_all_run_cell(all, i, kind);
        }

        fputs(" |", all->report);
    }

    if (failed != NULL) {
        perf_all_print_failure(all, failed);
    } else if (!has_kind) {
        ++all->skipped;
        fputs(" skipped: a GPU lacks this allocator", all->report);
    } else if (!all->are_peers) {
        fputs(" no peer access", all->report);
    }

    fputs(" |\n", all->report);
}

static void perf_all_run_pair(perf_all_t *all, int first, int second)
{
    all->options.gpus = (perf_list_t){2, {first, second}};
    all->are_peers    = perf_gpus_are_peers(first, second);
    all->without_access += !all->are_peers;
    for (size_t i = 0; i < ucs_static_array_size(perf_all_kinds); ++i) {
        perf_all_run_row(all, first, second, perf_all_kinds[i]);
    }

    for (size_t i = 0; i < PERF_VARIANT_LAST; ++i) {
        if (perf_runner_stop(&all->runners[i])) {
            continue;
        }

        fprintf(all->report, "| %d, %d | |", first, second);
        for (size_t cell = 0; cell < ucs_static_array_size(perf_all_cells);
             ++cell) {
            fputs(" |", all->report);
        }

        fputs(" FAILED at exit", all->report);
        perf_all_print_failure(all, &all->runners[i]);
        fputs(" |\n", all->report);
    }
}

static void perf_all_print_setup(FILE *report, uint64_t flags, int count)
{
    char *const *variable;

    fprintf(report,
            "### " PERF_PROGRAM " --check --all-gpus%s%s\n\n- " PACKAGE_NAME
            " " PACKAGE_VERSION ", UCX %s\n",
            (flags & PERF_FLAG_PEER_ERRORS) ? " -e" : "",
            (flags & PERF_FLAG_SLEEP)  ? " -E sleep" :
            (flags & PERF_FLAG_WAKEUP) ? " -I" :
                                         "",
            ucp_get_version_string());
    perf_gpus_describe(report, count);
    for (variable = environ; *variable != NULL; ++variable) {
        if ((strstr(*variable, "UCX_") == *variable) ||
            (strstr(*variable, "CUDA_VISIBLE_DEVICES=") == *variable)) {
            fprintf(report, "- `%s`\n", *variable);
        }
    }
}

static void perf_all_print_titles(FILE *report)
{
    char size[PERF_SIZE_TEXT_MAX];

    fputs("\nEach cell gives the speed of cuda_rc over that of stock cuda_ipc, "
          "and cuda_rc's microseconds per message.\n\n| GPUs | Memory |",
          report);
    for (size_t i = 0; i < ucs_static_array_size(perf_all_cells); ++i) {
        fprintf(report, " %s %s |", perf_all_cells[i].test,
                perf_format_size(perf_all_cells[i].size, size));
    }

    fputs(" Note |\n|---|---|---|", report);
    for (size_t i = 0; i < ucs_static_array_size(perf_all_cells); ++i) {
        fputs("---|", report);
    }

    fputs("\n", report);
}

int perf_check_all_gpus(const perf_options_t *options)
{
    perf_all_t all = {.options = *options};
    int count      = perf_gpus_count();
    int pairs      = count * (count + 1) / 2;
    int first, second, started = 0;
    size_t length;
    char *text;

    all.options.timeout = options->pair_timeout;

    /* Printed at the end, so that no log line lands in what is to be pasted */
    all.report = perf_open_text(&text, &length);
    perf_all_print_setup(all.report, options->flags, count);
    perf_all_print_titles(all.report);
    for (first = 0; first < count; ++first) {
        for (second = first; second < count; ++second) {
            perf_note("GPUs %d and %d (pair %d of %d)", first, second,
                      ++started, pairs);
            perf_all_run_pair(&all, first, second);
        }
    }

    fprintf(all.report,
            "\nSummary: %u cells measured, %u over %d%% slower, %u indirect, "
            "%u failed; pairs without peer access: %u of %d; rows skipped: "
            "%u\n",
            all.cells, all.slow, PERF_ALL_SLOW_PERCENT, all.indirect,
            all.failures, all.without_access, pairs, all.skipped);
    PERF_SYSCALL(fclose(all.report));
    perf_verdict_print_report(text);
    free(text);

    if (all.slow > 0) {
        PERF_WARNING("cuda_rc is slower than stock in the cells marked "
                     "SLOW; if the GPUs were idle, please report it");
    }

    return (all.failures == 0) && (all.indirect == 0);
}
