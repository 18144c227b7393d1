/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef PERF_RUNNER_H_
#define PERF_RUNNER_H_

#include "options.h"

#include <sys/types.h>

/*
 * A group of two ranks under a controller process of its own. So its failure
 * does not end the caller, and several groups can be alive and take turns.
 */
typedef struct {
    const char *variant;
    pid_t pid; /* 0 unless it is running */
    int fd;
    unsigned timeout;
    char error[PERF_TEXT_MAX];
} perf_runner_t;

/* Returns at once; the first case waits for the ranks to start */
void perf_runner_start(perf_runner_t *runner, const perf_options_t *options,
                       const char *variant);

/* Returns 0 on a failure, which stops the runner and sets its error */
int perf_runner_run(perf_runner_t *runner, const perf_case_t *params,
                    perf_record_t *record);

/* Returns 0, and sets the error, unless the ranks exit cleanly */
int perf_runner_stop(perf_runner_t *runner);

#endif
