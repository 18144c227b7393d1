/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_EXPORTER_H_
#define UCT_CUDA_RC_EXPORTER_H_

/* The exporter thread serves the processes that map this one's memory. It hands
 * out descriptors, and polls for the frees that UCM does not see. With a
 * thread, neither depends on the program's progress calls. */

#include <ucs/type/status.h>

/* Does nothing if the thread runs already */
ucs_status_t uct_cuda_rc_exporter_start(void);

/* Stops the thread. Importers take that for the death of this process. */
void uct_cuda_rc_exporter_stop(void);

#endif
