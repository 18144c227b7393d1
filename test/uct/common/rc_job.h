/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef RC_JOB_H_
#define RC_JOB_H_

/* Pairs of UCP processes, of which one test can run several and compare them */

#include <test_ucp.h>

typedef enum {
    RC_GET,
    RC_PUT,
    RC_SEND,
    RC_NUM_VERBS
} rc_verb_t;

typedef struct {
    test_ucp_options_t options;
    void (*func)(test_ucp_t *ucp);
} rc_job_t;

/* Zeroed memory in which the processes of later jobs can report to the test */
void *rc_job_share(size_t size);

/* Both processes are new, so the test must not have used CUDA */
void rc_job_run(rc_job_t job);

/* For the option `prepare`: each process sees one GPU, and not the other's */
void rc_job_take_a_gpu_each(bool is_first);

/* Both processes call this. The first gets, puts or receives. */
void rc_job_transfer(test_ucp_t *ucp, rc_verb_t verb, CUdeviceptr buffer,
                     size_t length, const test_ucp_window_t *window,
                     const ucp_request_param_t *param);

#endif
