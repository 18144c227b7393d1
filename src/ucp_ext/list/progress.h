/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCX_PY_PROGRESS_H_
#define UCX_PY_PROGRESS_H_

/* Progress, by the worker's thread or by a caller that waits. All of these
 * need the worker's lock. */

#include "types.h"

/* One round. Returns whether it did anything. */
unsigned ucx_py_progress(ucx_py_worker_t *worker);

/* One step of the worker's thread, which drops the lock meanwhile */
void ucx_py_progress_or_sleep(ucx_py_worker_t *worker);

/* For a caller that has touched UCP, whose descriptor is then not armed for
 * what the caller started */
void ucx_py_progress_wake_thread(ucx_py_worker_t *worker);

#endif
