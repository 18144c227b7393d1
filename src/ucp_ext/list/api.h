/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_LIST_API_H_
#define UCP_EXT_LIST_API_H_

/* The calls behind ucx_cuda_rc.Worker. They are private to the Python package,
 * whose native.py declares the same. Any thread may make them. */

#include <ucs/type/status.h>

#include <cuda.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#define UCP_EXT_LIST_TEXT_SIZE  256
#define UCP_EXT_LIST_MAX_ARRAYS (1U << 24)

typedef struct ucp_ext_list_worker ucp_ext_list_worker_t;
typedef struct ucp_ext_list_peer ucp_ext_list_peer_t;
typedef struct ucp_ext_list_request ucp_ext_list_request_t;

/* A request begins with this, so that Python reads it without a call */
typedef struct ucp_ext_list_result {
    struct ucp_ext_list_result *next; /* From ucp_ext_list_take_dropped() */
    atomic_int is_done;     /* The fields from `status` on are final */
    atomic_int is_released; /* The arrays may go, and the request with them */
    int status;
    uint64_t waiting_time; /* Nanoseconds */
    uint64_t transfer_time;
    char text[UCP_EXT_LIST_TEXT_SIZE];
} ucp_ext_list_result_t;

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
} ucp_ext_list_post_params_t;

/* Why this thread's latest call failed */
const char *ucp_ext_list_last_error(void);

/* Comes first, and once. `libucp` is a handle from dlopen(). */
ucs_status_t ucp_ext_list_bind(void *libucp);

/* Leaves cuda_ipc out, unless it is needed or the user has chosen transports */
ucs_status_t ucp_ext_list_worker_create(int needs_cuda_ipc,
                                        ucp_ext_list_worker_t **worker_p);

const void *ucp_ext_list_worker_address(ucp_ext_list_worker_t *worker,
                                        size_t *length_p);

/* Closes every peer, and waits for up to `timeout` nanoseconds. Returns false
 * if a peer is still closing, which the worker's thread then goes on with. */
int ucp_ext_list_worker_close(ucp_ext_list_worker_t *worker, uint64_t timeout);

/* Ends a closed worker's thread. Requests that are not released stay so. */
void ucp_ext_list_worker_stop(ucp_ext_list_worker_t *worker);

/* For a forked child, which may make no other call on the worker */
void ucp_ext_list_worker_disown(ucp_ext_list_worker_t *worker);

/* For a worker that has closed in full and is stopped */
void ucp_ext_list_worker_free(ucp_ext_list_worker_t *worker);

/* The other side gives the same two UCP tags, swapped. Each must be even. */
ucs_status_t ucp_ext_list_peer_connect(ucp_ext_list_worker_t *worker,
                                       const void *address, uint64_t send_tag,
                                       uint64_t receive_tag,
                                       ucp_ext_list_peer_t **peer_p);

int ucp_ext_list_peer_is_open(ucp_ext_list_peer_t *peer);

/* Fails the peer's requests, on both sides, with this reason */
void ucp_ext_list_peer_disconnect(ucp_ext_list_peer_t *peer,
                                  const char *reason);

/* Gives up the caller's handle of a closed peer */
void ucp_ext_list_peer_free(ucp_ext_list_peer_t *peer);

/* A failed call may set *request_p too, to a request that is yet to be released
 */
ucs_status_t ucp_ext_list_post(ucp_ext_list_peer_t *peer,
                               const ucp_ext_list_post_params_t *params,
                               ucp_ext_list_request_t **request_p);

/* Progresses for up to `spin` nanoseconds, and then sleeps. Returns when the
 * request is done, or after `timeout` nanoseconds in all. */
void ucp_ext_list_wait(ucp_ext_list_worker_t *worker,
                       ucp_ext_list_request_t *request, uint64_t spin,
                       uint64_t timeout);

/* Names an eventfd to write when the request is done, or none with -1 */
void ucp_ext_list_notify(ucp_ext_list_worker_t *worker,
                         ucp_ext_list_request_t *request, int fd);

/* The request may not be done until the other side has answered */
void ucp_ext_list_cancel(ucp_ext_list_worker_t *worker,
                         ucp_ext_list_request_t *request);

/* For a request that the program has dropped, and will not look at again */
void ucp_ext_list_request_drop(ucp_ext_list_request_t *request);

/* Returns the list of the dropped requests that have been released since the
 * last call, from all workers */
ucp_ext_list_result_t *ucp_ext_list_take_dropped(void);

/* For a request that is released */
void ucp_ext_list_request_free(ucp_ext_list_request_t *request);

#endif
