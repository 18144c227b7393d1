/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef JOB_H_
#define JOB_H_

/* Processes that form a group. The test's own is rank 0. */

#include "ext_stream.h"

#include <tools/perf/gpu/test_alloc.h>
#include <ucp_ext/ucp_ext_coll.h>

#define JOB_MAX_RANKS 4

/* Errors name rank 0 as this */
#define JOB_FIRST_LABEL 10

typedef struct {
    unsigned size;
    bool has_no_board; /* As for ranks on several machines */
    bool has_no_cuda;
    bool has_own_gpus;
    unsigned doomed; /* A rank other than 0 that calls job_die() */
} job_options_t;

typedef struct {
    unsigned rank;
    unsigned size;
    int variant; /* Of the loop test */
    CUstream stream;
    ucp_ext_list_worker_h worker;
    ucp_ext_list_peer_h peers[JOB_MAX_RANKS];
    ucp_ext_coll_group_h group;
} job_t;

extern job_t job;

/* Runs the function in each rank */
void job_run(job_options_t options, int variant, void (*function)(void));

/* These two use no collective. The first returns the sum over living ranks. */
uint64_t job_sum(uint64_t value);
void job_barrier(void);

void job_die(void) __attribute__((noreturn));

/* Of the first `size` ranks. All ranks call it, and the others get NULL. */
ucp_ext_coll_group_h job_group_create(unsigned size, const char *name);

/* The stream on which the library launches, once it has had a GPU array */
CUstream job_library_stream(void);

/* An array of int32 that holds seed, seed + 1 and so on. It is never freed. */
ucp_ext_coll_array_t job_array(bool is_on_gpu, size_t count, int32_t seed);

void job_array_write(const ucp_ext_coll_array_t *array, const void *data);
void job_array_read(const ucp_ext_coll_array_t *array, void *data);

/* Element i holds seed + (step * i) */
void job_array_fill(const ucp_ext_coll_array_t *array, int32_t seed);
void job_array_expect(const ucp_ext_coll_array_t *array, int32_t seed,
                      int32_t step);

/* For a sum in place, which follows the job's stream if there is one */
ucp_ext_coll_params_t job_all_reduce(const ucp_ext_coll_array_t *arrays,
                                     size_t count);

ucp_ext_coll_request_h job_start(ucp_ext_coll_group_h group,
                                 ucp_ext_coll_params_t params);

bool job_is_released(ucp_ext_coll_request_h request);

/* Waits for this status and for a reason that has this text */
void job_expect(ucp_ext_coll_request_h request, ucs_status_t status,
                const char *text);

/* The same, and then for the release. It frees the request. */
void job_finish(ucp_ext_coll_request_h request, ucs_status_t status,
                const char *text);

static inline void job_do(ucp_ext_coll_params_t params)
{
    job_finish(job_start(job.group, params), UCS_OK, "");
}

/* Sums a new array over a group of that size, and checks the result */
void job_check_group(ucp_ext_coll_group_h group, unsigned size, bool is_on_gpu);

void job_expect_error(const char *text);

#endif
