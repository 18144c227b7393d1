/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "steps.h"
#include "verdict.h"

#include <tools/perf/control/group.h>
#include <tools/perf/lib/module.h>

#include <string.h>
#include <unistd.h>

/* How the settings begin that make UCP choose another protocol or lane */
static const char *const perf_check_steering[] = {"UCX_RNDV_",
                                                  "UCX_PROTO_ENABLE=",
                                                  "UCX_PROTOS=",
                                                  "UCX_ZCOPY_THRESH=",
                                                  "UCX_MAX_RNDV_",
                                                  "UCX_MAX_RMA_",
                                                  "UCX_MEMTYPE_",
                                                  "UCX_CUDA_IPC_RC_BW=",
                                                  "UCX_CUDA_IPC_RC_LAT=",
                                                  "UCX_CUDA_IPC_RC_OVERHEAD="};

static void perf_check_advise(void)
{
    char *const *variable;
    int found = 0;

    for (variable = environ; *variable != NULL; ++variable) {
        for (size_t i = 0; i < ucs_static_array_size(perf_check_steering);
             ++i) {
            if (strncmp(*variable, perf_check_steering[i],
                        strlen(perf_check_steering[i])) == 0) {
                PERF_FIX("unset %.*s", (int)strcspn(*variable, "="), *variable);
                found = 1;
            }
        }
    }

    if (!found) {
        PERF_FIX("export UCX_PROTO_INFO=y to see UCP's choices; two "
                 "GPUs need peer access");
    }
}

int perf_check_transfers(const perf_options_t *options)
{
    char size[PERF_SIZE_TEXT_MAX];
    const perf_case_t *params;
    perf_record_t record;
    int passed = 1;

    perf_group_start(options, NULL, 2);
    for (size_t i = 0; i < options->num_cases; ++i) {
        params = &options->cases[i];
        record = (perf_record_t){0};
        perf_format_size(params->size, size);
        perf_group_run(params, &record);
        if (strcmp(perf_record_text(&record, "transport"), PERF_RC_TRANSPORT) !=
            0) {
            PERF_PROBLEM("for %s of %s, UCP chose %s (path: %s)", params->name,
                         size, perf_record_text(&record, "transport"),
                         perf_record_text(&record, "path"));
            passed = 0;
        }

        perf_record_cleanup(&record);
    }

    perf_group_stop();
    if (passed) {
        perf_verdict_print("Transfer",
                           "cuda_rc moved tag messages, puts and gets of %s "
                           "between two processes, intact",
                           size);
    } else {
        perf_check_advise();
    }

    return passed;
}
