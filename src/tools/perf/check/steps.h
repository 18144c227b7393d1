/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef PERF_CHECK_STEPS_H_
#define PERF_CHECK_STEPS_H_

#include <tools/perf/control/options.h>

/* --check. Each returns 0 if cuda_rc would not carry the data. */

int perf_check_main(const perf_options_t *options);

/* UCX, the GPU and the transports, as this process finds them */
int perf_check_setup(const perf_options_t *options);

/* Whether the module is loaded; ask once UCP has started */
int perf_check_module(void);

/* The transports that UCP may use */
int perf_check_transports(void);

/* Runs the cases between two new processes */
int perf_check_transfers(const perf_options_t *options);

/* --all-gpus: compares with stock on every pair, and prints a report */
int perf_check_all_gpus(const perf_options_t *options);

/* Whether it flags a cell with these times per message */
int perf_check_is_slow(double rc_time, double stock_time);

#endif
