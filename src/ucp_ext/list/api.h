/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCX_PY_API_H_
#define UCX_PY_API_H_

/* The calls behind ucx_cuda_rc.Worker. They are private to the Python package,
 * whose native.py declares the same. Any thread may make them. */

#include <ucs/type/status.h>

#include <cuda.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#define UCX_PY_TEXT_SIZE  256
#define UCX_PY_MAX_ARRAYS (1U << 24)

typedef struct ucx_py_worker ucx_py_worker_t;
typedef struct ucx_py_peer ucx_py_peer_t;
typedef struct ucx_py_request ucx_py_request_t;

/* A request begins with this, so that Python reads it without a call */
typedef struct ucx_py_result {
    struct ucx_py_result *next; /* From ucx_py_take_dropped() */
    atomic_int is_done;         /* The fields from `status` on are final */
    atomic_int is_released; /* The arrays may go, and the request with them */
    int status;
    uint64_t waiting_time; /* Nanoseconds */
    uint64_t transfer_time;
    char text[UCX_PY_TEXT_SIZE];
} ucx_py_result_t;

typedef struct {
    uint64_t tag;
    uint64_t is_send;
    uint64_t count;
    const uint64_t *addresses;
    const uint64_t *sizes;
    const uint8_t *are_on_gpu;
    /* Each array's type, as an offset into the text. A dtype and a shape stand
     * there, each ended by a NUL. An empty one matches any other. */
    const uint32_t *types;
    const char *type_text;
    uint64_t type_text_size;
    uint64_t num_streams;
    const CUstream *streams;
} ucx_py_post_params_t;

/* Why this thread's latest call failed */
const char *ucx_py_last_error(void);

/* Comes first, and once. `libucp` is a handle from dlopen(). */
ucs_status_t ucx_py_bind(void *libucp);

/* Leaves cuda_ipc out, unless it is needed or the user has chosen transports */
ucs_status_t ucx_py_worker_create(int needs_cuda_ipc,
                                  ucx_py_worker_t **worker_p);

const void *ucx_py_worker_address(ucx_py_worker_t *worker, size_t *length_p);

/* Closes every peer, and waits for up to `timeout` nanoseconds. Returns false
 * if a peer is still closing, which the worker's thread then goes on with. */
int ucx_py_worker_close(ucx_py_worker_t *worker, uint64_t timeout);

/* Ends a closed worker's thread. Requests that are not released stay so. */
void ucx_py_worker_stop(ucx_py_worker_t *worker);

/* For a forked child, which may make no other call on the worker */
void ucx_py_worker_disown(ucx_py_worker_t *worker);

/* For a worker that has closed in full and is stopped */
void ucx_py_worker_free(ucx_py_worker_t *worker);

/* The other side gives the same two UCP tags, swapped. Each must be even. */
ucs_status_t ucx_py_peer_connect(ucx_py_worker_t *worker, const void *address,
                                 uint64_t send_tag, uint64_t receive_tag,
                                 ucx_py_peer_t **peer_p);

int ucx_py_peer_is_open(ucx_py_peer_t *peer);

/* Fails the peer's requests, on both sides, with this reason */
void ucx_py_peer_disconnect(ucx_py_peer_t *peer, const char *reason);

/* Gives up the caller's handle of a closed peer */
void ucx_py_peer_free(ucx_py_peer_t *peer);

/* A failed call may set *request_p too, to a request that is yet to be released
 */
ucs_status_t ucx_py_post(ucx_py_peer_t *peer,
                         const ucx_py_post_params_t *params,
                         ucx_py_request_t **request_p);

/* Progresses for up to `spin` nanoseconds, and then sleeps. Returns when the
 * request is done, or after `timeout` nanoseconds in all. */
void ucx_py_wait(ucx_py_worker_t *worker, ucx_py_request_t *request,
                 uint64_t spin, uint64_t timeout);

/* Names an eventfd to write when the request is done, or none with -1 */
void ucx_py_notify(ucx_py_worker_t *worker, ucx_py_request_t *request, int fd);

/* The request may not be done until the other side has answered */
void ucx_py_cancel(ucx_py_worker_t *worker, ucx_py_request_t *request);

/* For a request that the program has dropped, and will not look at again */
void ucx_py_request_drop(ucx_py_request_t *request);

/* Returns the list of the dropped requests that have been released since the
 * last call, from all workers */
ucx_py_result_t *ucx_py_take_dropped(void);

/* For a request that is released */
void ucx_py_request_free(ucx_py_request_t *request);

#endif
