/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "controller.h"
#include "group.h"
#include "report.h"

#include <tools/perf/lib/util.h>

#include <stdlib.h>
#include <string.h>

typedef struct {
    const perf_options_t *options;
    unsigned num_variants;
    perf_record_t *runs;    /* By case, then variant, then repetition */
    perf_record_t *medians; /* By case, then variant */
} perf_results_t;

static perf_record_t *perf_results_runs(const perf_results_t *results,
                                        size_t case_index, unsigned variant)
{
    return &results->runs[((case_index * results->num_variants) + variant) *
                          results->options->repeat];
}

static void perf_describe_case(const perf_case_t *params, const char *variant,
                               perf_record_t *record)
{
    const perf_option_t *option;

    perf_record_add_text(record, "test", params->name);
    perf_record_add_number(record, "size", params->size);
    if (variant != NULL) {
        perf_record_add_text(record, "variant", variant);
    }

    perf_record_add_text(record, "wait",
                         (params->flags & PERF_FLAG_SLEEP) ? "sleep" : "poll");
    perf_record_add_bool(record, "wakeup", params->flags & PERF_FLAG_WAKEUP);
    perf_record_add_bool(record, "peer_errors",
                         params->flags & PERF_FLAG_PEER_ERRORS);
    for (size_t i = 0; (option = params->test->options[i]) != NULL; ++i) {
        if (option->words != NULL) {
            perf_record_add_text(record, option->field,
                                 option->words[params->options[i]]);
        } else {
            perf_record_add_number(record, option->field, params->options[i]);
        }
    }
}

static double perf_rate(const perf_record_t *record)
{
    return perf_record_number(record, "msg_rate");
}

static int perf_compare_rates(const void *left, const void *right)
{
    return (perf_rate(left) > perf_rate(right)) -
           (perf_rate(left) < perf_rate(right));
}

/* Keep one whole run, so that the figures of a row agree with each other */
static perf_record_t perf_take_median(perf_record_t *runs, unsigned count)
{
    unsigned middle = (count - 1) / 2;

    qsort(runs, count, sizeof(*runs), perf_compare_rates);
    perf_record_add_number(&runs[middle], "repeat", count);
    perf_record_add_number(&runs[middle], "msg_rate_min", perf_rate(&runs[0]));
    perf_record_add_number(&runs[middle], "msg_rate_max",
                           perf_rate(&runs[count - 1]));
    for (unsigned i = 0; i < count; ++i) {
        if (i != middle) {
            perf_record_cleanup(&runs[i]);
        }
    }

    return runs[middle];
}

static void perf_finish_case(perf_results_t *results, size_t case_index)
{
    const perf_options_t *options = results->options;
    perf_record_t *row = &results->medians[case_index * results->num_variants];

    for (unsigned i = 0; i < results->num_variants; ++i) {
        row[i] = perf_take_median(perf_results_runs(results, case_index, i),
                                  options->repeat);
        if (options->compare) {
            perf_record_add_number(&row[i], "speedup",
                                   perf_rate(&row[i]) /
                                           perf_rate(&row[PERF_VARIANT_STOCK]));
        }
    }

    if (options->json || options->csv) {
        return;
    }

    if (case_index == 0) {
        perf_table_print_header(row);
    }

    perf_table_print_case(
            row, options->compare, options->cases[case_index].test,
            (case_index == 0) ? NULL : options->cases[case_index - 1].test);
    fflush(stdout);
}

/* Run every case once, over one variant */
static void perf_run_cases(perf_results_t *results, unsigned variant_index,
                           unsigned repetition)
{
    const perf_options_t *options = results->options;
    const char *variant = options->compare ? perf_variants[variant_index] :
                                             NULL;
    int is_last = (variant_index == 0) && (repetition + 1 == options->repeat);
    perf_record_t *record;
    unsigned num_ranks;

    for (size_t i = 0; i < options->num_cases; ++i) {
        num_ranks = options->cases[i].test->num_ranks;
        if ((perf_group_size() != num_ranks) ||
            (options->cases[i].flags & PERF_FLAG_FRESH)) {
            perf_group_stop();
            perf_group_start(options, variant, num_ranks);
        }

        record = &perf_results_runs(results, i, variant_index)[repetition];
        perf_describe_case(&options->cases[i], variant, record);
        perf_group_run(&options->cases[i], record);
        if (is_last) {
            perf_finish_case(results, i);
        }
    }

    /* A server takes one client, so it has to serve all repetitions */
    if (is_last || (options->host == NULL)) {
        perf_group_stop();
    }
}

static void perf_print_results(const perf_options_t *options,
                               const perf_record_t *records, size_t count)
{
    if (options->json) {
        perf_export_json(stdout, records, count);
    } else if (options->csv) {
        perf_export_csv(stdout, records, count);
    } else {
        perf_table_print_footer(records, count);
    }

    if ((fflush(stdout) != 0) || ferror(stdout)) {
        perf_fatal("cannot write the results: %s", strerror(errno));
    }
}

void perf_controller_main(const perf_options_t *options)
{
    perf_results_t results = {
            .options      = options,
            .num_variants = options->compare ? PERF_VARIANT_LAST : 1};
    size_t count = options->num_cases * results.num_variants;

    results.runs = perf_alloc(count * options->repeat, sizeof(perf_record_t));
    results.medians = perf_alloc(count, sizeof(perf_record_t));

    /*
     * The variants take turns, so that a drift of the machine hits both.
     * cuda_rc goes first, so that a missing module is found at once.
     */
    for (unsigned repetition = 0; repetition < options->repeat; ++repetition) {
        for (unsigned variant = results.num_variants; variant-- > 0;) {
            if (options->compare && !options->final_only) {
                perf_note("running over %s (%u of %u)", perf_variants[variant],
                          repetition + 1, options->repeat);
            }

            perf_run_cases(&results, variant, repetition);
        }
    }

    perf_print_results(options, results.medians, count);
    for (size_t i = 0; i < count; ++i) {
        perf_record_cleanup(&results.medians[i]);
    }

    free(results.medians);
    free(results.runs);
}
