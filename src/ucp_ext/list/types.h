/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_LIST_TYPES_H_
#define UCP_EXT_LIST_TYPES_H_

#include "strides.h"

#include <common/locks.h>
#include <ucp_ext/base/ucx.h>
#include <ucp_ext/ucp_ext_list.h>
#include <ucs/datastruct/khash.h>
#include <ucs/datastruct/list.h>

#include <stdatomic.h>

/* The worker's lock guards every call of UCP, and every field in this file that
 * is neither atomic nor constant after its creation */

#define UCP_EXT_LIST_TEXT_SIZE     512
#define UCP_EXT_LIST_WORKER_CLOSED "the worker was closed"

typedef struct ucp_ext_list_worker ucp_ext_list_worker_t;
typedef struct ucp_ext_list_peer ucp_ext_list_peer_t;
typedef struct ucp_ext_list_request ucp_ext_list_request_t;
typedef struct ucp_ext_list_message ucp_ext_list_message_t;
typedef struct ucp_ext_list_buffer ucp_ext_list_buffer_t;
typedef struct ucp_ext_list_staging ucp_ext_list_staging_t;
typedef struct ucp_ext_list_listener ucp_ext_list_listener_t;

/* The control messages of one UCP tag, which are received one at a time */
typedef struct {
    ucp_ext_list_message_t *message;
    void *operation;
} ucp_ext_list_inbox_t;

/* What waits to be matched under one of the user's tags, oldest first */
typedef struct {
    ucs_list_link_t sends;
    ucs_list_link_t receives;
    ucs_list_link_t manifests;
} ucp_ext_list_queue_t;

KHASH_MAP_INIT_INT64(ucp_ext_list_queues, ucp_ext_list_queue_t *)
KHASH_MAP_INIT_INT64(ucp_ext_list_requests, ucp_ext_list_request_t *)
KHASH_MAP_INIT_INT64(ucp_ext_list_generations, uint64_t)
KHASH_MAP_INIT_INT(ucp_ext_list_inodes, uint64_t)

struct ucp_ext_list_worker {
    ucs_list_link_t link; /* Under the lock of running.c */
    atomic_int refcount;  /* The program, running.c, peers and requests */
    unsigned fork_depth;  /* Of the process that made it */
    uint64_t id;          /* Random */
    void *address;
    size_t address_length;

    pthread_mutex_t lock;
    pthread_cond_t request_done;
    pthread_cond_t thread_needed;
    pthread_t thread;
    atomic_int is_closed;
    atomic_int is_finished; /* The thread has ended */
    int is_abandoned;       /* The thread is to end before the peers have */
    int is_polling;         /* The thread sleeps on the descriptors */
    uint64_t callers_until; /* The thread leaves progress to a caller's wait */
    uint64_t close_deadline;

    ucp_context_h context;
    ucp_worker_h worker;
    ucp_ext_waiter_h waiter;
    int worker_fd;
    int waiter_fd;
    int knows_cuda;
    uint64_t machine;
    khash_t(ucp_ext_list_inodes) tcp_listeners; /* By descriptor */

    /* The latest request's context while there are requests. UCP needs one to
     * answer a get that comes over TCP. */
    CUcontext cuda_context;
    uint64_t num_requests;
    uint64_t num_copies; /* Unfinished on the GPU, with collectives' kernels */
    uint64_t last_id;
    khash_t(ucp_ext_list_generations) generations; /* By the other's id */
    ucs_list_link_t peers;
    ucs_list_link_t ready; /* Requests whose operations have all completed */

    ucs_list_link_t idle_buffers; /* The oldest first */
    size_t buffers_size;          /* Of the large ones, idle or not */

    ucs_list_link_t listeners; /* The open ones */
    int has_listened;
    ucp_ext_list_inbox_t greetings;
};

/* peer.h describes the steps of a close */
typedef enum {
    UCP_EXT_LIST_PEER_OPEN,
    UCP_EXT_LIST_PEER_WRITING, /* Waits for its tag sends, to send CLOSE */
    UCP_EXT_LIST_PEER_READING, /* Waits for its other copies, to send CLOSED */
    UCP_EXT_LIST_PEER_IDLE,    /* Waits for the other side's CLOSED */
    UCP_EXT_LIST_PEER_CLOSED   /* Waits for its last operations */
} ucp_ext_list_peer_state_t;

struct ucp_ext_list_peer {
    ucs_list_link_t link;
    ucp_ext_list_worker_t *worker;
    atomic_int refcount; /* The worker's list, and each connect */
    uint64_t remote_id;
    uint64_t generation;
    ucp_ext_list_peer_state_t state;
    uint64_t greeted_id; /* Of the latest listener that it has greeted */

    /* A failed copy ends its endpoint, which control messages must outlast */
    ucp_ep_h control_ep;
    ucp_ep_h data_ep; /* NULL once its close has begun */
    int is_data_ep_closed;
    int has_gpu_lane; /* Either cuda_rc or cuda_ipc can map its GPU memory */
    int has_cuda_rc;
    uint64_t newest_chunk; /* The buffer id of the newest VMM chunk sent */

    /* Of control messages. Arrays that go as messages have these plus one. */
    ucp_tag_t send_tag;
    ucp_tag_t receive_tag;
    ucp_ext_list_inbox_t inbox;
    int has_lost_message;

    /* What is in flight */
    uint64_t num_messages;
    uint64_t num_gets;
    uint64_t num_tag_sends;
    uint64_t num_tag_receives;
    unsigned num_ep_closes;

    khash_t(ucp_ext_list_queues) queues;
    khash_t(ucp_ext_list_requests) requests; /* By id, until released */
    ucs_list_link_t staged_sends;            /* The first one's turn */

    ucs_status_t failure; /* The first, which progress turns into a close */
    int is_gone;          /* The control endpoint has failed */
    int has_remote_close;
    int has_remote_closed;
    uint64_t deadline; /* To act on the failure, or to give up on CLOSED */
    char reason[UCP_EXT_LIST_TEXT_SIZE];
};

#define UCP_EXT_LIST_NO_KEY   UINT32_MAX
#define UCP_EXT_LIST_NO_ARRAY UINT32_MAX

typedef struct {
    uint64_t address; /* Of the first element */
    uint64_t size;
    uint32_t format; /* Offsets into the request's formats and names */
    uint32_t name;
    uint32_t allocation; /* Counts a list's GPU allocations from 1 */
    uint32_t key;        /* In a send: an index, or UCP_EXT_LIST_NO_KEY */
    uint8_t order;       /* A ucp_ext_list_order_t */
    uint8_t is_on_gpu;
    uint8_t suits_kernel;

    /* It is dense, with the other side's strides, and so moves as it lies */
    uint8_t is_like_source;

    /* In a receive: whether a later array is the very same memory, one that
     * overlaps it or UCP_EXT_LIST_NO_ARRAY, and its index in the send */
    uint8_t is_repeated;
    uint32_t overlapped;
    uint32_t source;
    ucp_ext_list_request_t *request;
    void *tag_receive; /* The UCP request, which a close has to cancel */
} ucp_ext_list_item_t;

/* Whether it fills the memory from its address on, without a gap */
static inline int ucp_ext_list_is_dense(const ucp_ext_list_item_t *array)
{
    return array->order <= UCP_EXT_LIST_PERMUTED;
}

typedef enum {
    UCP_EXT_LIST_REQUEST_QUEUED,    /* Awaits its streams, turn or match */
    UCP_EXT_LIST_REQUEST_ANNOUNCED, /* A send whose manifest has left */
    UCP_EXT_LIST_REQUEST_CLAIMED,   /* A probe that holds a send */
    UCP_EXT_LIST_REQUEST_MATCHED,   /* Its receive, which awaits its streams */
    UCP_EXT_LIST_REQUEST_RECEIVING,
    UCP_EXT_LIST_REQUEST_RECEIVED, /* Waits for the sender's ACK */
    UCP_EXT_LIST_REQUEST_ENDED
} ucp_ext_list_request_state_t;

enum {
    UCP_EXT_LIST_REQUEST_DONE     = UCS_BIT(0),
    UCP_EXT_LIST_REQUEST_RELEASED = UCS_BIT(1)
};

struct ucp_ext_list_request {
    /* Final from the time that the request is done */
    ucs_status_t status;
    uint64_t ended_at;
    char reason[UCP_EXT_LIST_TEXT_SIZE];

    atomic_uint flags;
    atomic_int refcount; /* The program, and the peer until the release */

    /* Set before the program gives up its reference */
    ucp_ext_list_release_callback_t callback;
    void *arg;

    ucp_ext_list_worker_t *worker;
    ucp_ext_list_peer_t *peer; /* Until the release */
    ucp_ext_list_request_state_t state;
    int is_send;
    int is_probe;
    int is_asked;   /* A send that has had its REQUEST_DATA */
    int is_ready;   /* In the worker's list */
    int is_exposed; /* The other side may touch the arrays */
    int notify_fd;
    uint64_t id;
    uint64_t remote_id;
    uint64_t tag;
    ucs_list_link_t queue_link;
    ucs_list_link_t ready_link;
    uint64_t num_operations; /* Stream waits and UCP operations in flight */
    ucs_status_t stream_status;
    uint64_t posted_at;
    uint64_t started_at;
    CUcontext cuda_context; /* That of the GPU arrays, if there are any */

    /* Otherwise one of the program's, which it may destroy meanwhile */
    CUcontext borrowed_context;
    unsigned long long borrowed_context_id;

    /* A send's own until it is announced. Or the claimed send's, which a probe
     * keeps for its description. */
    ucp_ext_list_message_t *manifest;
    ucp_ext_list_array_t *description;
    ucp_ext_list_staging_t *staging; /* While chunks are under way */
    uint32_t num_keys;
    ucp_mem_h *memhs;  /* A send's */
    ucp_rkey_h *rkeys; /* A receive's */
    char *formats;     /* It lies behind the arrays, and the names behind it */
    char *names;
    uint32_t formats_size;
    uint32_t names_size;
    uint32_t count;
    ucp_ext_list_item_t arrays[];
};

#endif
