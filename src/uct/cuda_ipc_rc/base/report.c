/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "report.h"
#include "counters.h"

#include <uct/cuda_ipc_rc/cuda_ipc_rc.h>

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define UCT_CUDA_RC_REPORT_MAX_NOTES 8

static int uct_cuda_rc_report_fd = -1; /* Constant after the module loads */

void uct_cuda_rc_report_open(void)
{
    const char *directory    = secure_getenv("CUDA_RC_REPORT_DIR");
    void *counters           = MAP_FAILED;
    const uint64_t zeros[64] = {0};
    char path[PATH_MAX];
    int fd;

    if (directory == NULL) {
        return;
    }

    /* A rank on another machine has no such directory, and reports nothing */
    snprintf(path, sizeof(path), "%s/%d.XXXXXX", directory, getpid());
    fd = mkostemp(path, O_APPEND | O_CLOEXEC);
    if (fd < 0) {
        return;
    }

    if (write(fd, zeros, sizeof(zeros)) == sizeof(zeros)) {
        counters = mmap(NULL, sizeof(zeros), PROT_READ | PROT_WRITE, MAP_SHARED,
                        fd, 0);
    }
    if (counters == MAP_FAILED) {
        close(fd);
        return;
    }

    dprintf(fd, "%s\n", program_invocation_short_name);
    for (unsigned i = 0; i < UCT_CUDA_RC_NUM_COUNTERS; ++i) {
        dprintf(fd, "%s%c", uct_cuda_ipc_rc_counter_name(i),
                (i + 1 < UCT_CUDA_RC_NUM_COUNTERS) ? ' ' : '\n');
    }

    uct_cuda_rc_counters  = counters;
    uct_cuda_rc_report_fd = fd;
}

void uct_cuda_rc_report_ucx(unsigned minor, const char *path)
{
    if (uct_cuda_rc_report_fd >= 0) {
        dprintf(uct_cuda_rc_report_fd, "ucx 1.%u %s\n", minor, path);
    }
}

void uct_cuda_rc_report_note(const char *message)
{
    static atomic_ulong count;

    if ((uct_cuda_rc_report_fd >= 0) &&
        (count++ < UCT_CUDA_RC_REPORT_MAX_NOTES)) {
        dprintf(uct_cuda_rc_report_fd, "log %s\n", message);
    }
}
