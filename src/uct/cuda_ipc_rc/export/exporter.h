/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_EXPORTER_H_
#define UCT_CUDA_RC_EXPORTER_H_

/* The thread through which this process serves those that map its memory. It
 * hands out descriptors, and tells of frees, which UCX hides from a transport.
 * So neither depends on the program's calls to progress. */

#include <ucs/type/status.h>

/* Does nothing if the thread runs already */
ucs_status_t uct_cuda_rc_exporter_start(void);

/* Importers take this for the end of the process */
void uct_cuda_rc_exporter_stop(void);

#endif
