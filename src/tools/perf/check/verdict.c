/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "verdict.h"

#include <tools/perf/lib/util.h>

#include <fcntl.h>
#include <stdarg.h>
#include <unistd.h>

static int perf_verdict_fd = STDOUT_FILENO;

void perf_verdict_open(void)
{
    perf_verdict_fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    perf_check_errno((perf_verdict_fd < 0) ? errno : 0, "fcntl");
    PERF_SYSCALL(dup2(STDERR_FILENO, STDOUT_FILENO));

    /* With what UCX has logged already */
    PERF_SYSCALL(fflush(stdout));
}

void perf_verdict_print(const char *label, const char *format, ...)
{
    va_list ap;

    va_start(ap, format);
    PERF_SYSCALL(dprintf(perf_verdict_fd, "%-10s", label));
    PERF_SYSCALL(vdprintf(perf_verdict_fd, format, ap));
    PERF_SYSCALL(dprintf(perf_verdict_fd, "\n"));
    va_end(ap);
}

void perf_verdict_print_report(const char *text)
{
    PERF_SYSCALL(dprintf(perf_verdict_fd, "\n%s\n", text));
}
