/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_LIST_TYPES_H_
#define UCP_EXT_LIST_TYPES_H_

#include <common/locks.h>
#include <ucp_ext/base/ucx.h>
#include <ucp_ext/ucp_ext_list.h>
#include <ucs/datastruct/khash.h>
#include <ucs/datastruct/list.h>

#include <stdatomic.h>

/* The worker's lock guards every call of UCP, and every field in this file that
 * is neither atomic nor constant after its creation */

#define UCP_EXT_LIST_TEXT_SIZE     256
#define UCP_EXT_LIST_WORKER_CLOSED "the worker was closed"

typedef struct ucp_ext_list_worker ucp_ext_list_worker_t;
typedef struct ucp_ext_list_peer ucp_ext_list_peer_t;
typedef struct ucp_ext_list_request ucp_ext_list_request_t;
typedef struct ucp_ext_list_message ucp_ext_list_message_t;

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
    khash_t(ucp_ext_list_inodes) listeners; /* By descriptor */

    /* The latest request's context while there are requests. UCP needs one to
     * stage GPU memory. */
    CUcontext cuda_context;
    uint64_t num_requests;
    uint64_t last_id;
    khash_t(ucp_ext_list_generations) generations; /* By the other's id */
    ucs_list_link_t peers;
    ucs_list_link_t ready; /* Requests whose operations have all completed */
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
    ucp_ext_list_peer_state_t state;

    /* A failed copy ends its endpoint, which control messages must outlast */
    ucp_ep_h control_ep;
    ucp_ep_h data_ep; /* NULL once its close has begun */
    int is_data_ep_closed;

    /* Of control messages. Arrays that go as messages have these plus one. */
    ucp_tag_t send_tag;
    ucp_tag_t receive_tag;
    ucp_ext_list_message_t *incoming;
    void *incoming_request;
    int has_lost_message;

    /* What is in flight */
    uint64_t num_messages;
    uint64_t num_gets;
    uint64_t num_tag_sends;
    uint64_t num_tag_receives;
    unsigned num_ep_closes;

    khash_t(ucp_ext_list_queues) queues;
    khash_t(ucp_ext_list_requests) requests; /* By id, until released */

    ucs_status_t failure; /* The first, which progress turns into a close */
    int is_gone;          /* The control endpoint has failed */
    int pidfd; /* Once the other side may have put into a GPU array, else -1 */
    int has_remote_close;
    int has_remote_closed;
    uint64_t deadline; /* To act on the failure, or to give up on CLOSED */
    char reason[UCP_EXT_LIST_TEXT_SIZE];
};

#define UCP_EXT_LIST_NO_KEY   UINT32_MAX
#define UCP_EXT_LIST_NO_ARRAY UINT32_MAX

typedef struct {
    uint64_t address;
    uint64_t size;
    ucp_dt_iov_t iov; /* The same, for a receive that UCP must not expose */
    uint32_t format;  /* An offset into the request's formats */
    int is_on_gpu;

    /* In a receive: an array that overlaps this one, or UCP_EXT_LIST_NO_ARRAY,
     * and whether a later one is the very same memory */
    uint32_t overlapped;
    int is_repeated;
    ucp_ext_list_request_t *request;
    void *tag_receive; /* The UCP request, which a close has to cancel */
} ucp_ext_list_item_t;

typedef enum {
    UCP_EXT_LIST_REQUEST_QUEUED,    /* Awaits its streams, turn or match */
    UCP_EXT_LIST_REQUEST_ANNOUNCED, /* A send whose manifest has left */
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
    CUcontext cuda_context;

    ucp_ext_list_message_t *manifest; /* A send's, until it is announced */
    uint32_t num_keys;
    ucp_mem_h *memhs;  /* A send's */
    ucp_rkey_h *rkeys; /* A receive's */
    char *formats;     /* It lies behind the arrays */
    uint32_t formats_size;
    uint32_t count;
    ucp_ext_list_item_t arrays[];
};

#endif
