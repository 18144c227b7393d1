/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_LIST_FORK_H_
#define UCP_EXT_LIST_FORK_H_

/* A peer learns of a process's death when its sockets close. So a forked child
 * must drop its copies of them, which UCX does not do. */

#include "types.h"

/* For a new worker. Its listeners are in no epoll set that it knows. */
void ucp_ext_list_fork_note_listeners(ucp_ext_list_worker_t *worker);

/* For the child */
void ucp_ext_list_fork_drop_sockets(ucp_ext_list_worker_t *worker);

#endif
