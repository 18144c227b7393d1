/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCX_PY_PROCESS_H_
#define UCX_PY_PROCESS_H_

/* A killed process's sockets close while its GPU is still copying. Only its
 * pidfd tells when those copies have ended. */

#include <stdint.h>

typedef struct {
    uint64_t machine;
    uint32_t pid_namespace;
    uint32_t pid; /* Zero if the end of the process would prove nothing */
} ucx_py_process_t;

ucx_py_process_t ucx_py_process_self(void);

/* Whether that process's GPU copies could reach our arrays */
int ucx_py_process_is_local(const ucx_py_process_t *process);

/* Returns a pidfd, or -1 */
int ucx_py_process_open(const ucx_py_process_t *process);

int ucx_py_process_has_ended(int pidfd);

#endif
