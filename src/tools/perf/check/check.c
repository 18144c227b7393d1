/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "steps.h"
#include "verdict.h"

#include <tools/perf/lib/util.h>

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

/* The status of a step that has printed why it failed; perf_fatal() gives 1 */
#define PERF_CHECK_EXPLAINED 3

typedef int (*perf_check_step_t)(const perf_options_t *options);

/* In a process of its own, as a bad set-up can crash or hang UCX and CUDA */
static int perf_check_run(perf_check_step_t step, const char *name,
                          const perf_options_t *options)
{
    pid_t pid = perf_fork();
    int status;

    if (pid == 0) {
        exit(step(options) ? EXIT_SUCCESS : PERF_CHECK_EXPLAINED);
    }

    if (!perf_wait_child(pid, options->timeout, &status)) {
        PERF_PROBLEM("%s did not end within %u s (see --timeout)", name,
                     options->timeout);
    } else if (WIFSIGNALED(status)) {
        PERF_PROBLEM("%s crashed: %s", name, strsignal(WTERMSIG(status)));
    } else if (WEXITSTATUS(status) == EXIT_SUCCESS) {
        return 1;
    } else if (WEXITSTATUS(status) == PERF_CHECK_EXPLAINED) {
        return 0;
    } else {
        PERF_PROBLEM("%s failed with the error on stderr", name);
    }

    PERF_FIX("UCX_LOG_LEVEL=debug shows how far it gets");
    return 0;
}

int perf_check_main(const perf_options_t *options)
{
    int passed;

    /* If a parent left it ignored, there would be no status to wait for */
    perf_check_errno((signal(SIGCHLD, SIG_DFL) == SIG_ERR) ? errno : 0,
                     "signal");
    perf_verdict_open();
    passed = perf_check_run(perf_check_setup, "starting UCX and CUDA",
                            options) &&
             perf_check_run(perf_check_transfers, "the transfer", options);
    if (passed && options->all_gpus && !perf_check_all_gpus(options)) {
        perf_verdict_print("Result", "FAILED: see the report's summary");
        return 0;
    }

    perf_verdict_print("Result", "%s",
                       passed ? "OK: cuda_rc carries the data" :
                                "FAILED: cuda_rc would not carry the data");
    return passed;
}
