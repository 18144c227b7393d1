/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Three processes that run scenarios. Starting them takes seconds on a GPU, so
 * they outlive a test, and serve the next one too. After a failure or a hang,
 * their watchdog says where each was, and the next test gets new ones. */

#ifndef TEAM_H_
#define TEAM_H_

#include <tools/perf/gpu/test_kernels.h>
#include "test_ucx.h"

#include <ucp_ext/ucp_ext.h>

#define TEAM_SIZE       3
#define TEAM_ARENA_SIZE (24 << 20)

/* Each notes its place for the watchdog, and ends the process if it fails */
#define STEP(_text) team_step(__FILE__, __LINE__, _text)
#define EXPECT_EQ(_call, _expected) \
    (STEP(#_call), team_expect(_call, _expected))
#define EXPECT(_condition) EXPECT_EQ(!!(_condition), 1)
#define OK(_call)          EXPECT_EQ(_call, 0) /* CUDA's or UCX's */
#define MEET()             (STEP("barrier"), team_barrier())
#define SYNC(_stream) \
    (OK(cuStreamSynchronize(_stream)), EXPECT_EQ(*team.mismatches, 0))

/* The team's processes get a copy of this, so it may point only to constants */
typedef struct {
    void (*run)(int variant);
    int variant;
    int num_ranks; /* The others sit it out */
    bool is_last;  /* The team then cleans up, as part of this scenario */

    /* The environment of a new team: UCX_TLS, and NULL or one more variable */
    const char *tls;
    const char *variable;
    const char *value;
} team_job_t;

typedef struct {
    int rank;
    bool has_rc;
    CUcontext cuda;
    ucp_context_h context;
    ucp_worker_h worker;
    ucp_ep_h eps[TEAM_SIZE];
    test_kernels_t kernels;
    CUstream stream;
    CUdeviceptr arena;
    uint64_t *mismatches; /* What team_verify() has found; pinned */
} team_t;

extern team_t team;

/* In place of test_run_suite() */
int team_run_suite(Suite *suite);

/* Runs a scenario, and fails the test if that fails. The watchdog ends a hang,
 * so the test needs no time limit. */
void team_run(const team_job_t *job);

void team_step(const char *file, int line, const char *text);
void team_expect(long long actual, long long expected);

/* Of the scenario's ranks. It progresses UCP. */
void team_barrier(void);

/* Gives bytes to a rank, and returns those that it gives us */
const void *team_swap(int peer, const void *data, size_t length);

/* SIGKILL. The others must not wait for this rank, and the scenario is the
 * team's last. */
void team_die(void);

/* Connected to that rank, which calls it too */
ucp_ext_channel_h team_channel(int peer);
void team_destroy(ucp_ext_channel_h channel);

/* Enqueue kernels, on a range of the arena */
void team_fill(size_t offset, size_t length, uint32_t seed, CUstream stream);
void team_verify(size_t offset, size_t length, uint32_t seed, CUstream stream);

static inline void *team_at(size_t offset)
{
    return (void *)(team.arena + offset);
}

static inline ucs_status_t team_post(ucp_ext_channel_h channel, bool is_send,
                                     size_t offset, size_t length,
                                     CUstream stream)
{
    return is_send ? ucp_ext_send_enqueue(channel, team_at(offset), length,
                                          stream) :
                     ucp_ext_recv_enqueue(channel, team_at(offset), length,
                                          stream);
}

#endif
