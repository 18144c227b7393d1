/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_COLL_TYPES_H_
#define UCP_EXT_COLL_TYPES_H_

#include "board.h"
#include "gpu.h"

#include <common/clock.h>
#include <ucp_ext/channel/keys.h>
#include <ucs/datastruct/list.h>

/* The group's lock guards every field in this file that is neither atomic nor
 * constant after its creation */

#define UCP_EXT_COLL_NAME_SIZE 48

typedef struct ucp_ext_coll_group ucp_ext_coll_group_t;
typedef struct ucp_ext_coll_request ucp_ext_coll_request_t;

/* Added to a member's tag */
enum {
    UCP_EXT_COLL_TAG_DATA,
    UCP_EXT_COLL_TAG_NOTICE
};

/* Each rank sends each other one, when it closes the group or that fails */
typedef struct {
    int32_t status; /* UCS_OK if the group has not failed */
    char cause[UCP_EXT_COLL_CAUSE_SIZE];
} ucp_ext_coll_notice_t;

typedef struct {
    ucp_ext_list_request_h request; /* Or NULL */
    ucp_ext_coll_notice_t *notice;
} ucp_ext_coll_letter_t;

/* A group's state for one of its ranks */
typedef struct {
    ucp_ext_coll_letter_t outgoing;
    ucp_ext_coll_letter_t incoming;
    int has_left;                        /* The incoming notice says why */
    ucp_ext_list_request_h transfers[2]; /* A receive and a send, or NULL */
    ucp_ext_keys_t
            keys; /* The rank's own has exports, and the others imports */
} ucp_ext_coll_rank_t;

/* Of the oldest request. The direct way is ARRIVED, or LAUNCHED on one rank. */
typedef enum {
    UCP_EXT_COLL_IDLE,      /* Before a round */
    UCP_EXT_COLL_ANNOUNCED, /* Waits for the others' records */
    UCP_EXT_COLL_AGREED,    /* Waits for its own stream */
    UCP_EXT_COLL_ARRIVED,   /* Waits for another rank's kernel */
    UCP_EXT_COLL_LAUNCHED,
    UCP_EXT_COLL_GATHERING, /* Waits for list transfers of inputs */
    UCP_EXT_COLL_REDUCING,
    UCP_EXT_COLL_SPREADING /* Waits for list transfers of results */
} ucp_ext_coll_state_t;

/* A use of a peer's memory by our kernel */
typedef struct {
    ucp_ext_import_t *import;
    void *pin;
} ucp_ext_coll_use_t;

struct ucp_ext_coll_group {
    ucs_list_link_t link; /* This and the next are under the registry's lock */
    unsigned refcount;    /* The program, requests and the thread */
    unsigned fork_depth;
    unsigned size;
    unsigned rank;
    uint64_t timeout;
    char name[UCP_EXT_COLL_NAME_SIZE];
    ucp_ext_coll_member_t *members;
    ucp_ext_coll_board_t *_Atomic board; /* Set once, or NULL */

    /* For the thread, which reads them without the lock */
    atomic_int is_busy;       /* The queue is not empty */
    atomic_int num_waiters;   /* They run the group themselves */
    atomic_int awaits_stream; /* The program's, which may take long */
    _Atomic uint64_t active_at;

    pthread_mutex_t lock;
    ucs_list_link_t queue;     /* Requests, until this rank releases them */
    ucs_list_link_t to_notify; /* Done, and their callbacks are due */
    uint64_t num_calls;
    char last_call[UCP_EXT_COLL_CALL_SIZE]; /* The latest that all have made */
    int is_closed;
    ucs_status_t status; /* An error once it has failed or is closed */
    char cause[UCP_EXT_COLL_CAUSE_SIZE];

    /* The round under way */
    ucp_ext_coll_state_t state;
    uint64_t waiting_since;
    uint64_t num_rounds; /* This one included, as in the next */
    uint64_t num_direct_rounds;
    unsigned num_items;
    int is_direct;
    int has_lost_launch; /* So the kernel did only a part of the round */
    int awaits_event;    /* The request's, which follows work of ours */
    ucp_ext_coll_records_t records;

    /* For direct rounds */
    const ucp_ext_coll_gpu_t *keys_gpu; /* NULL while there are no keys */
    int holds_worker;                   /* Closed, with our kernel under way */
    ucp_ext_export_t **exports;
    unsigned num_exports;
    ucp_ext_coll_use_t *uses;
    unsigned num_uses;
    uint64_t *addresses; /* As our kernel sees them, by rank and slot */

    /* For list transfers, which reduce a long array in several passes */
    uint64_t pass;
    uint64_t num_passes;
    void *host_scratch;
    CUdeviceptr gpu_scratch;
    const ucp_ext_coll_gpu_t *scratch_gpu;

    ucp_ext_coll_rank_t ranks[];
};

typedef struct {
    uint64_t address;
    int is_on_gpu;
    ucp_ext_coll_form_t form;
} ucp_ext_coll_slot_t;

struct ucp_ext_coll_request {
    ucs_list_link_t link;
    ucs_list_link_t notify_link;
    ucp_ext_coll_group_t *group;
    atomic_int refcount; /* The program, the queue and a callback */
    _Atomic ucs_status_t status;
    atomic_int is_released; /* By this rank */
    int may_have_kernel;    /* Another rank's. Set before `is_released`. */
    char *reason;           /* Set before the status. NULL without memory. */
    ucp_ext_coll_callback_t callback;
    void *arg;

    ucp_ext_coll_plan_t plan;
    ucp_ext_coll_record_t
            *header; /* Behind the slots. It has the next round's. */
    int is_checked;  /* No data moves until all its rounds have been compared */
    int has_host_arrays;
    uint64_t timeout;
    char call[UCP_EXT_COLL_CALL_SIZE];

    ucp_ext_coll_gpu_t *gpu; /* NULL without a stream */
    CUevent event; /* Follows the caller's stream, and later our own work */
    int is_ready;  /* The caller's stream has come that far */

    ucp_ext_coll_slot_t slots[];
};

/* A deadline that is this far off does not overflow */
static inline uint64_t ucp_ext_coll_nanoseconds(double seconds)
{
    return ((seconds < 1e9) ? seconds : 1e9) * UCX_CUDA_SEC;
}

static inline ucp_ext_coll_request_t *
ucp_ext_coll_oldest(ucp_ext_coll_group_t *group)
{
    return ucs_list_head(&group->queue, ucp_ext_coll_request_t, link);
}

/* The slots of the request's next round */
static inline ucp_ext_coll_slot_t *
ucp_ext_coll_round_slots(ucp_ext_coll_request_t *request)
{
    return &request->slots[request->header->first_item *
                           request->plan.num_slots];
}

static inline ucp_ext_coll_seat_t *
ucp_ext_coll_seat_of(const ucp_ext_coll_group_t *group, unsigned rank)
{
    return ucp_ext_coll_seat(group->board, group->size, rank);
}

#define ucp_ext_coll_for_each_other(_rank, _group) \
    for (unsigned _rank = ((_group)->rank == 0); _rank < (_group)->size; \
         _rank += 1 + (_rank + 1 == (_group)->rank))

#endif
