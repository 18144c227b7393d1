/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_CLIENT_H_
#define UCT_CUDA_RC_CLIENT_H_

#include <ucs/datastruct/khash.h>
#include <ucs/datastruct/list.h>
#include <ucs/type/status.h>
#include <uct/cuda_ipc_rc/base/message.h>

KHASH_TYPE(uct_cuda_rc_records, uint64_t, uct_cuda_rc_record_t)

/* The owner's end of a connection from an importer. Only the exporter thread
 * uses it. After any error, destroy it: a live importer connects again. */
typedef struct {
    int fd;
    khash_t(uct_cuda_rc_records) watched; /* By buffer id */
    ucs_list_link_t link;
} uct_cuda_rc_client_t;

/* Also fails if no connection is pending */
ucs_status_t uct_cuda_rc_client_accept(int listener,
                                       uct_cuda_rc_client_t **client_p);

void uct_cuda_rc_client_destroy(uct_cuda_rc_client_t *client);

/* Handles one message, if one has arrived */
ucs_status_t uct_cuda_rc_client_serve(uct_cuda_rc_client_t *client);

/* Asks the driver about each watched buffer, and reports the freed ones */
ucs_status_t uct_cuda_rc_client_report_frees(uct_cuda_rc_client_t *client);

#endif
