/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The process's one thread, which runs the groups that nobody waits for, and
 * puts the process's last call on every board.
 *
 * It polls, since no descriptor tells of an event or of the board. While
 * collectives keep coming it only naps, so starting one costs no wake-up. Its
 * naps are shortest while it finds work. */

#ifndef UCP_EXT_COLL_THREAD_H_
#define UCP_EXT_COLL_THREAD_H_

#include <ucs/type/status.h>

/* Does nothing if it is running */
ucs_status_t ucp_ext_coll_thread_start(void);

void ucp_ext_coll_thread_stop(void);

/* For a collective that has been queued, and its name */
void ucp_ext_coll_thread_note(const char *call);

/* For one that nobody may wait for, as it has a callback */
void ucp_ext_coll_thread_hurry(void);

#endif
