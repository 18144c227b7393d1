/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "conn.h"
#include "evidence.h"
#include "rank.h"

#include <tools/perf/lib/module.h>
#include <tools/perf/lib/util.h>

#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

/* Empty polls in a row before a peer on the same CPU is given a turn */
#define PERF_CONN_YIELD_POLLS 1024

static void perf_conn_on_error(void *arg, ucp_ep_h ep, ucs_status_t status)
{
    const perf_conn_t *conn = arg;

    if (!conn->closing) {
        perf_fatal("lost the UCP peer: %s", ucs_status_string(status));
    }
}

static void perf_conn_create_ep(perf_conn_t *conn, unsigned rank,
                                const ucp_address_t *address)
{
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                              .address    = address};

    if (conn->flags & PERF_FLAG_PEER_ERRORS) {
        params.field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                             UCP_EP_PARAM_FIELD_ERR_HANDLER;
        params.err_mode        = UCP_ERR_HANDLING_MODE_PEER;
        params.err_handler.cb  = perf_conn_on_error;
        params.err_handler.arg = conn;
    }

    PERF_UCX(ucp_ep_create(conn->worker, &params, &conn->eps[rank]));
}

static void perf_conn_flush_worker(perf_conn_t *conn)
{
    const ucp_request_param_t param = {0};

    perf_conn_complete(conn, ucp_worker_flush_nbx(conn->worker, &param),
                       "ucp_worker_flush_nbx", NULL);
}

static void perf_conn_connect(perf_conn_t *conn)
{
    ucp_worker_attr_t attr = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};
    perf_msg_t addresses[PERF_MAX_RANKS];

    PERF_UCX(ucp_worker_query(conn->worker, &attr));
    perf_rank_gather_start(attr.address, attr.address_length);
    perf_rank_gather_finish(addresses);
    ucp_worker_release_address(conn->worker, attr.address);

    for (unsigned rank = 0; rank < perf_rank_count(); ++rank) {
        if (rank != perf_rank_index()) {
            perf_conn_create_ep(conn, rank, addresses[rank].data);
        }
    }

    perf_rank_gather_free(addresses);
    perf_conn_flush_worker(conn);
    perf_conn_barrier(conn);
}

static void perf_conn_open_worker(perf_conn_t *conn,
                                  ucs_thread_mode_t thread_mode)
{
    ucp_worker_params_t worker_params = {
            .field_mask  = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
            .thread_mode = thread_mode};
    ucp_worker_attr_t attr = {.field_mask = UCP_WORKER_ATTR_FIELD_THREAD_MODE};

    conn->is_client = (perf_rank_index() == PERF_RANK_CLIENT);
    conn->peer      = (perf_rank_index() + 1) % perf_rank_count();
    PERF_UCX(ucp_worker_create(conn->context, &worker_params, &conn->worker));
    PERF_UCX(ucp_worker_query(conn->worker, &attr));
    if (attr.thread_mode < thread_mode) {
        perf_fatal("this test needs a UCX that was built with --enable-mt");
    }

    if (conn->flags & PERF_FLAG_SLEEP) {
        PERF_UCX(ucp_worker_get_efd(conn->worker, &conn->event_fd));
    }

    perf_conn_connect(conn);
}

/* Shared memory does not serve peer error mode by default */
static void perf_conn_add_tcp(ucp_config_t *config)
{
    const char *transports = getenv("UCX_TLS");
    char list[PERF_TEXT_MAX];

    if (transports != NULL) {
        snprintf(list, sizeof(list), "%s,tcp", transports);
        PERF_UCX(ucp_config_modify(config, "TLS", list));
    }
}

static void perf_conn_require(const perf_conn_t *conn, const char *transport)
{
    char names[PERF_NAMES_MAX] = "";

    perf_module_list_transports(conn->context, names);
    if (!perf_names_contain(names, transport)) {
        perf_fatal("UCP has no %s here; see --check", transport);
    }
}

void perf_conn_open(perf_conn_t *conn, const perf_case_t *params,
                    uint64_t features, ucs_thread_mode_t thread_mode)
{
    ucp_params_t context_params = {
            .field_mask = UCP_PARAM_FIELD_FEATURES |
                          UCP_PARAM_FIELD_MT_WORKERS_SHARED,
            .features          = features | UCP_FEATURE_TAG,
            .mt_workers_shared = (thread_mode == UCS_THREAD_MODE_SERIALIZED)};
    const char *variant = perf_rank_variant();
    ucp_config_t *config;

    *conn = (perf_conn_t){.flags        = params->flags,
                          .owns_context = 1,
                          .allocator    = perf_allocator_create(params)};
    if (conn->flags & PERF_FLAG_WAKEUP) {
        context_params.features |= UCP_FEATURE_WAKEUP;
    }

    PERF_UCX(ucp_config_read(NULL, NULL, &config));
    if ((conn->flags & PERF_FLAG_PEER_ERRORS) && (variant != NULL)) {
        perf_conn_add_tcp(config);
    }

    PERF_UCX(ucp_init(&context_params, config, &conn->context));
    ucp_config_release(config);
    if (variant != NULL) {
        perf_conn_require(conn, variant);
    }

    perf_conn_open_worker(conn, thread_mode);
}

void perf_conn_open_sibling(perf_conn_t *conn, const perf_conn_t *first)
{
    *conn = (perf_conn_t){.context   = first->context,
                          .flags     = first->flags,
                          .allocator = first->allocator};
    perf_conn_open_worker(conn, UCS_THREAD_MODE_SERIALIZED);
}

static void perf_conn_close_eps(perf_conn_t *conn)
{
    ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS};

    /* A peer that closes first would fail an orderly close in this mode */
    if (conn->flags & PERF_FLAG_PEER_ERRORS) {
        param.flags = UCP_EP_CLOSE_FLAG_FORCE;
    }

    for (unsigned rank = 0; rank < perf_rank_count(); ++rank) {
        if (conn->eps[rank] != NULL) {
            perf_conn_complete(conn, ucp_ep_close_nbx(conn->eps[rank], &param),
                               "ucp_ep_close_nbx", NULL);
            conn->eps[rank] = NULL;
        }
    }
}

void perf_conn_close(perf_conn_t *conn)
{
    for (unsigned rank = 0; rank < perf_rank_count(); ++rank) {
        if (conn->rkeys[rank] != NULL) {
            ucp_rkey_destroy(conn->rkeys[rank]);
        }
    }

    perf_conn_barrier(conn);
    if (conn->ext != NULL) {
        ucp_ext_worker_destroy(conn->ext);
        conn->ext = NULL;
    }

    perf_conn_unmap(conn);
    perf_conn_flush_worker(conn);
    conn->closing = 1;
    perf_conn_barrier(conn);
    perf_conn_close_eps(conn);
    perf_conn_barrier(conn);
    ucp_worker_destroy(conn->worker);
    if (conn->owns_context) {
        ucp_cleanup(conn->context);
    }
}

static void perf_conn_set_partner(perf_conn_t *conn, perf_conn_t *partner)
{
    ucp_worker_attr_t attr = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};

    PERF_UCX(ucp_worker_query(partner->worker, &attr));
    perf_conn_create_ep(conn, perf_rank_index(), attr.address);
    ucp_worker_release_address(partner->worker, attr.address);
    conn->partner = partner;
}

void perf_conn_link(perf_conn_t *first, perf_conn_t *second)
{
    perf_conn_set_partner(first, second);
    perf_conn_set_partner(second, first);
    perf_conn_flush_worker(first);
    perf_conn_flush_worker(second);
}

void perf_conn_unlink(perf_conn_t *first, perf_conn_t *second)
{
    perf_conn_flush_worker(first);
    perf_conn_flush_worker(second);
    first->closing = second->closing = 1;
    perf_conn_close_eps(first);
    perf_conn_close_eps(second);
    first->partner = second->partner = NULL;
}

/* Returns 0 if the worker has events to handle first */
static int perf_conn_arm(perf_conn_t *conn)
{
    ucs_status_t status = (conn->ext != NULL) ? ucp_ext_worker_arm(conn->ext) :
                                                ucp_worker_arm(conn->worker);

    if (status == UCS_ERR_BUSY) {
        return 0;
    }

    perf_check_ucx(status, "ucp_worker_arm");
    return 1;
}

static void perf_conn_sleep(perf_conn_t *conn, int wake_fd)
{
    perf_conn_t *partner = conn->partner;
    struct pollfd fds[]  = {
             {conn->event_fd, POLLIN, 0},
             {wake_fd, POLLIN, 0},
             {(partner != NULL) ? partner->event_fd : -1, POLLIN, 0}};

    if (perf_conn_arm(conn) && ((partner == NULL) || perf_conn_arm(partner))) {
        perf_poll(fds, ucs_static_array_size(fds), -1);
    }
}

unsigned perf_conn_progress(perf_conn_t *conn, unsigned idle, int wake_fd)
{
    unsigned events;

    if ((idle > 0) && (conn->flags & PERF_FLAG_SLEEP)) {
        perf_conn_sleep(conn, wake_fd);
    } else if (idle == PERF_CONN_YIELD_POLLS) {
        sched_yield();
        idle = 0;
    }

    events = (conn->ext != NULL) ? ucp_ext_worker_progress(conn->ext) :
                                   ucp_worker_progress(conn->worker);
    if (conn->partner != NULL) {
        events += ucp_worker_progress(conn->partner->worker);
    }

    return (events != 0) ? 0 : (idle + 1);
}

void perf_conn_gather(perf_conn_t *conn, const void *data, size_t length,
                      perf_msg_t parts[PERF_MAX_RANKS])
{
    struct pollfd reply = {perf_rank_gather_start(data, length), POLLIN, 0};
    unsigned idle       = 0;

    /* Nothing is timed here, so an idle worker leaves the CPU to others */
    while (!perf_poll(&reply, 1, (idle > 0) ? 1 : 0)) {
        idle = perf_conn_progress(conn, idle, reply.fd);
    }

    perf_rank_gather_finish(parts);
}

void perf_conn_gather_value(perf_conn_t *conn, uint64_t value,
                            uint64_t values[PERF_MAX_RANKS])
{
    perf_msg_t parts[PERF_MAX_RANKS];

    perf_conn_gather(conn, &value, sizeof(value), parts);
    for (unsigned rank = 0; rank < perf_rank_count(); ++rank) {
        if (parts[rank].length != sizeof(value)) {
            perf_fatal("the %s is out of step", perf_rank_name(rank));
        }

        memcpy(&values[rank], parts[rank].data, sizeof(value));
    }

    perf_rank_gather_free(parts);
}

uint64_t perf_conn_sum(perf_conn_t *conn, uint64_t value)
{
    uint64_t values[PERF_MAX_RANKS] = {0};
    uint64_t sum                    = 0;

    perf_conn_gather_value(conn, value, values);
    for (unsigned rank = 0; rank < perf_rank_count(); ++rank) {
        sum += values[rank];
    }

    return sum;
}

void perf_conn_barrier(perf_conn_t *conn)
{
    perf_conn_sum(conn, 0);
}

void perf_conn_complete(perf_conn_t *conn, ucs_status_ptr_t request,
                        const char *what, char *protocol)
{
    ucs_status_t status = UCS_PTR_STATUS(request);

    if (UCS_PTR_IS_PTR(request)) {
        if (protocol != NULL) {
            perf_evidence_query_protocol(request, protocol);
        }

        PERF_CONN_WAIT(conn, (status = ucp_request_check_status(request)) !=
                                     UCS_INPROGRESS);
        if ((protocol != NULL) && (status == UCS_OK)) {
            perf_evidence_update_protocol(request, protocol);
        }

        ucp_request_free(request);
    }

    perf_check_ucx(status, what);
}

void perf_conn_complete_ext(perf_conn_t *conn, ucs_status_ptr_t request,
                            const char *what)
{
    ucs_status_t status = UCS_PTR_STATUS(request);

    if (UCS_PTR_IS_PTR(request)) {
        PERF_CONN_WAIT(conn, (status = ucp_ext_request_check_status(request)) !=
                                     UCS_INPROGRESS);
        ucp_ext_request_free(request);
    }

    perf_check_ucx(status, what);
}

void perf_conn_flush(perf_conn_t *conn, unsigned rank)
{
    const ucp_request_param_t param = {0};

    perf_conn_complete(conn, ucp_ep_flush_nbx(conn->eps[rank], &param),
                       "ucp_ep_flush_nbx", NULL);
}

static void perf_conn_send_to(perf_conn_t *conn, unsigned rank,
                              const void *data, size_t length, ucp_tag_t tag,
                              uint32_t op_flags, char *protocol)
{
    /* Only a request can tell its protocol */
    const ucp_request_param_t param = {
            .op_attr_mask = op_flags |
                            ((protocol != NULL) ? UCP_OP_ATTR_FLAG_NO_IMM_CMPL :
                                                  0)};

    perf_conn_complete(
            conn, ucp_tag_send_nbx(conn->eps[rank], data, length, tag, &param),
            "ucp_tag_send_nbx", protocol);
}

void perf_conn_send(perf_conn_t *conn, const void *data, size_t length,
                    ucp_tag_t tag, uint32_t op_flags, char *protocol)
{
    perf_conn_send_to(conn, conn->peer, data, length, tag, op_flags, protocol);
}

void perf_conn_recv(perf_conn_t *conn, void *data, size_t length, ucp_tag_t tag,
                    uint32_t op_flags)
{
    const ucp_request_param_t param = {.op_attr_mask = op_flags};

    perf_conn_complete(conn,
                       ucp_tag_recv_nbx(conn->worker, data, length, tag,
                                        UINT64_MAX, &param),
                       "ucp_tag_recv_nbx", NULL);
}

void perf_conn_send_token(perf_conn_t *conn, unsigned rank)
{
    perf_conn_send_to(conn, rank, NULL, 0, PERF_CONN_TOKEN_TAG, 0, NULL);
}

void perf_conn_recv_token(perf_conn_t *conn)
{
    perf_conn_recv(conn, NULL, 0, PERF_CONN_TOKEN_TAG, 0);
}
