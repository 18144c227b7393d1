/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_SUBSCRIBERS_H_
#define UCT_CUDA_RC_SUBSCRIBERS_H_

/* The importers that are told of this process's frees. Any thread may make
 * these calls. */

#include <ucs/datastruct/list.h>
#include <ucs/type/status.h>
#include <uct/cuda_ipc_rc/base/message.h>

/* It is in use from its addition to its removal, under the subscribers' lock */
typedef struct {
    int fd;
    unsigned bit; /* In the table. Past 64 importers, some share. */
    uct_cuda_rc_record_t *freed; /* What it has not been told yet */
    size_t num_freed;
    size_t room;
    int needs_number;   /* The last FREED had none */
    uint64_t last_sent; /* The numbers of FREED and RELEASED */
    uint64_t last_released;
    int is_late; /* No free waits for it until it has caught up */
    ucs_list_link_t link;
} uct_cuda_rc_subscriber_t;

/* Sends it the table. The subscriber must start zeroed. */
ucs_status_t uct_cuda_rc_subscriber_add(uct_cuda_rc_subscriber_t *subscriber,
                                        int fd, int table_fd);

/* Does nothing if it was never added */
void uct_cuda_rc_subscriber_remove(uct_cuda_rc_subscriber_t *subscriber);

void uct_cuda_rc_subscriber_has_released(uct_cuda_rc_subscriber_t *subscriber,
                                         uint64_t number);

/* Keeps a freed buffer for those whose bits are set. Returns whether any is. */
int uct_cuda_rc_subscribers_note(uint64_t bits,
                                 const uct_cuda_rc_record_t *buffer);

/* Tells them what was noted */
void uct_cuda_rc_subscribers_tell(void);

/* The same, and waits until they have released what they can, for 100 ms at
 * most */
void uct_cuda_rc_subscribers_await(void);

#endif
