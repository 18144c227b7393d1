/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef EXT_FIXTURE_H_
#define EXT_FIXTURE_H_

/* A process takes seconds to start on a GPU, so a test is a list of steps.
 * They share a UCP worker, and each gets a stream-aware worker of its own. */

#include "ext_buffer.h"

#include <test_ucp.h>
#include <ucp_ext/ucp_ext.h>

#define EXT_TAG      7
#define EXT_FULL_TAG UINT64_MAX
#define EXT_AM_ID    3

/* Sizes that UCP sends eagerly and by rendezvous */
#define EXT_SMALL 61
#define EXT_LARGE ((256u << 10) + 3)

/* Progresses until the condition holds */
#define EXT_PROGRESS_UNTIL(_condition) \
    for (const double _end = ext_deadline(EXT_PATIENCE_MS); !(_condition); \
         ext_progress()) { \
        if (test_time_seconds() > _end) { \
            ck_abort_msg("never true: %s", #_condition); \
        } \
    }

typedef void (*ext_step_t)(void);

/* What the callbacks of an operation were told */
typedef struct {
    unsigned calls;
    void *request;
    ucs_status_t status;
    size_t length;
    ucp_tag_t sender_tag;
    ucp_request_param_t param;
} ext_outcome_t;

extern test_ucp_t *ucp;
extern ucp_ext_worker_h ext; /* A step that destroys it sets it to NULL */

/* For one process. "self" delivers within the send call, TCP does not. */
extern const test_ucp_options_t ext_over_self, ext_over_tcp;

/* The lists end with NULL. A lone process also fails if UCX warns of anything
 * that a step did not expect, or if a CUDA object is left. */
void ext_run_alone(const test_ucp_options_t *options, const ext_step_t *steps);
void ext_run_pair(const test_ucp_options_t *options, const ext_step_t *steps);

void ext_progress(void);

/* Progresses for the grace time */
void ext_linger(void);

/* Whether it is a request, and is still incomplete after the grace time */
bool ext_is_held(ucs_status_ptr_t request);

/* Progresses until the request ends, and frees it */
ucs_status_t ext_wait(ucs_status_ptr_t request);

/* The same, and fails unless its callback came once, with the same status */
ucs_status_t ext_wait_once(ucs_status_ptr_t request,
                           const ext_outcome_t *outcome);

/* Clear the outcome, and return parameters whose callback fills it in */
ucp_request_param_t *ext_on_send(ext_outcome_t *outcome);
ucp_request_param_t *ext_on_tag_recv(ext_outcome_t *outcome);
ucp_request_param_t *ext_on_am_recv(ext_outcome_t *outcome);

/* A whole buffer with EXT_TAG, by libucp_ext and by plain UCP */
ucs_status_ptr_t ext_send(const ext_buffer_t *buffer, CUstream stream,
                          const ucp_request_param_t *param);
ucs_status_ptr_t ext_recv(const ext_buffer_t *buffer, CUstream stream,
                          const ucp_request_param_t *param);
ucs_status_ptr_t ext_plain_send(const ext_buffer_t *buffer);
ucs_status_ptr_t ext_plain_recv(const ext_buffer_t *buffer);

/* Whether a message with EXT_TAG is there unmatched after the grace time */
bool ext_has_message(void);

ucp_am_handler_param_t ext_am_handler(unsigned id, ucp_am_recv_callback_t cb,
                                      void *arg);

ucp_ext_counters_t ext_counters(void);

ucp_ext_request_attr_t ext_request_attr(void *request);

/* Progresses until the worker is armed, and returns its descriptor */
int ext_arm(void);

#endif
