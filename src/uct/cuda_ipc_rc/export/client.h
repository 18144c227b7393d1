/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_CLIENT_H_
#define UCT_CUDA_RC_CLIENT_H_

#include "subscribers.h"

#include <ucs/type/status.h>

/* The owner's end of a connection from an importer. Only the exporter thread
 * uses it. After any error, destroy it: a live importer connects again. */
typedef struct {
    int fd;
    uct_cuda_rc_subscriber_t subscriber;
    ucs_list_link_t link;
} uct_cuda_rc_client_t;

/* Also fails if no connection is pending */
ucs_status_t uct_cuda_rc_client_accept(int listener,
                                       uct_cuda_rc_client_t **client_p);

void uct_cuda_rc_client_destroy(uct_cuda_rc_client_t *client);

/* Handles one message, if one has arrived */
ucs_status_t uct_cuda_rc_client_serve(uct_cuda_rc_client_t *client);

#endif
