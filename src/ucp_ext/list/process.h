/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_LIST_PROCESS_H_
#define UCP_EXT_LIST_PROCESS_H_

/* A killed process's sockets close while its GPU is still copying. Only its
 * pidfd tells when those copies have ended. */

#include <stdatomic.h>
#include <stdint.h>

/* A child's copies of the driver's descriptors keep the GPU's queues running */
extern atomic_int ucp_ext_list_has_forked;

/* One more in a forked child than in its parent */
extern unsigned ucp_ext_list_fork_depth;

typedef struct {
    uint64_t machine;
    uint32_t pid_namespace;
    uint32_t pid; /* Zero if the end of the process would prove nothing */
} ucp_ext_list_process_t;

/* Looks for forks from before the first worker, such as a DataLoader's */
void ucp_ext_list_process_find_forks(void);

ucp_ext_list_process_t ucp_ext_list_process_self(void);

/* Whether that process's GPU copies could reach our arrays */
int ucp_ext_list_process_is_local(const ucp_ext_list_process_t *process);

/* Returns a pidfd, or -1 */
int ucp_ext_list_process_open(const ucp_ext_list_process_t *process);

int ucp_ext_list_process_has_ended(int pidfd);

#endif
