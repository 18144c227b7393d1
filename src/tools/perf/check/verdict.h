/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef PERF_VERDICT_H_
#define PERF_VERDICT_H_

/* The lines that --check prints */

#define PERF_PROBLEM(...) perf_verdict_print("Problem", __VA_ARGS__)
#define PERF_WARNING(...) perf_verdict_print("Warning", __VA_ARGS__)
#define PERF_FIX(...)     perf_verdict_print("Fix", __VA_ARGS__)

/* Keep stdout for these lines, and send UCX's log to stderr */
void perf_verdict_open(void);

/* Unbuffered, so that a crash loses no line and a fork repeats none */
void perf_verdict_print(const char *label, const char *format, ...)
        __attribute__((format(printf, 2, 3)));

/* Whole lines without labels, set apart from the others */
void perf_verdict_print_report(const char *text);

#endif
