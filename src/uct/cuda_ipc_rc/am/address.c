/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "address.h"

#include <ucs/debug/log_def.h>
#include <uct/cuda_ipc_rc/base/socket.h>

#include <string.h>
#include <sys/random.h>
#include <unistd.h>

ucs_status_t uct_cuda_rc_am_addr_init(uct_cuda_rc_am_addr_t *addr)
{
    if (getrandom(addr, sizeof(*addr), 0) < 0) {
        ucs_error("getrandom failed: %m");
        return UCS_ERR_IO_ERROR;
    }

    addr->version    = UCT_CUDA_RC_AM_VERSION;
    addr->user_id    = geteuid();
    addr->namespaces = uct_cuda_rc_process.namespaces;
    return UCS_OK;
}

/* Between containers the ids prove nothing: users may be mapped, and a security
 * module may forbid the connection. UCP cannot choose another lane later. */
static int uct_cuda_rc_am_socket_answers(const uct_cuda_rc_am_addr_t *peer)
{
    int fd;

    if ((peer->namespaces.net != 0) &&
        !memcmp(&peer->namespaces, &uct_cuda_rc_process.namespaces,
                sizeof(peer->namespaces))) {
        return 1;
    }

    if (uct_cuda_rc_socket_connect(peer->socket_id, &fd) != UCS_OK) {
        return 0;
    }

    uct_cuda_rc_socket_close(&fd);
    return 1;
}

const char *
uct_cuda_rc_am_addr_check(const uct_iface_is_reachable_params_t *params)
{
    const uct_cuda_rc_am_addr_t *peer = (const void *)params->iface_addr;
    const char *flaw = uct_cuda_rc_address_flaw(params, sizeof(*peer),
                                                UCT_CUDA_RC_AM_VERSION);

    if (flaw != NULL) {
        return flaw;
    }

    if (peer->user_id != geteuid()) {
        return "it belongs to another user";
    }

    if (peer->namespaces.net != uct_cuda_rc_process.namespaces.net) {
        return "it is in another network namespace";
    }

    return uct_cuda_rc_am_socket_answers(peer) ?
                   NULL :
                   "its container's socket is closed to this one";
}
