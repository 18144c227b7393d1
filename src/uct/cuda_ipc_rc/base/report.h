/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_REPORT_H_
#define UCT_CUDA_RC_REPORT_H_

/* For `ucx-cuda-rc run --report`. If CUDA_RC_REPORT_DIR names a directory, each
 * process keeps its counters in a file there, so that they outlast even a kill.
 * The file is PID.XXXXXX, and holds 64 counters of 64 bits. Lines of text
 * follow: the program's name, the counters' names, "ucx VERSION PATH" for each
 * UCX that the module serves, and "log TEXT" for the first warnings and errors.
 */

/* Must be called before anything is counted */
void uct_cuda_rc_report_open(void);

void uct_cuda_rc_report_ucx(unsigned minor, const char *path);

void uct_cuda_rc_report_note(const char *message);

#endif
