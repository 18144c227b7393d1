/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Two ranks free and allocate buffers of random sizes and kinds, and move them
 * by tags and by a channel. In every other second, a thread of each captures
 * graphs. CUDA_RC_TEST_SOAK_SECONDS says for how long. */

#include "team.h"

#include <tools/perf/gpu/test_alloc.h>

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#define NUM_BUFFERS 6
#define TAG         5

typedef struct {
    test_alloc_kind_t kind;
    CUdeviceptr address;
    size_t size;
} buffer_t;

typedef enum {
    BY_TAG,
    BY_CHANNEL,
    BY_PERSISTENT_TRANSFER,
    NUM_METHODS
} method_t;

/* The first three can be shared */
static const test_alloc_kind_t kinds[] = {
        TEST_ALLOC_PLAIN,       TEST_ALLOC_VMM,          TEST_ALLOC_POOL,
        TEST_ALLOC_VMM_PRIVATE, TEST_ALLOC_DEFAULT_POOL, TEST_ALLOC_MANAGED};

static test_allocator_t allocators[TEST_ALLOC_LAST];
static buffer_t buffers[NUM_BUFFERS];
static atomic_bool is_capturing;

/* The test's own calls must not disturb the capture. The product's are made in
 * the default mode. */
static void swap_capture_mode(void)
{
    static CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;

    OK(cuThreadExchangeStreamCaptureMode(&mode));
}

static void *capture(void *unused)
{
    CUstream stream;
    CUgraph graph;

    OK(cuCtxSetCurrent(team.cuda));
    OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    while (is_capturing) {
        OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
        OK(cuMemsetD8Async(team.arena, 0, 1, stream));
        test_sleep_ms(20);
        OK(cuStreamEndCapture(stream, &graph));
        OK(cuGraphDestroy(graph));
    }
    OK(cuStreamDestroy(stream));
    return NULL;
}

static void release(buffer_t *buffer)
{
    if (buffer->size != 0) {
        OK(test_free(&allocators[buffer->kind], buffer->address, buffer->size));
        buffer->size = 0;
    }
}

static void move_by_tag(bool is_send, void *address, size_t length)
{
    const ucp_request_param_t param = {0};
    ucs_status_ptr_t request;

    STEP("a tag message");
    request = is_send ? ucp_tag_send_nbx(team.eps[!team.rank], address, length,
                                         TAG, &param) :
                        ucp_tag_recv_nbx(team.worker, address, length, TAG,
                                         UINT64_MAX, &param);
    if (!UCS_PTR_IS_PTR(request)) {
        OK(UCS_PTR_STATUS(request));
        return;
    }

    while (ucp_request_check_status(request) == UCS_INPROGRESS) {
        ucp_worker_progress(team.worker);
    }
    OK(ucp_request_check_status(request));
    ucp_request_free(request);
}

static ucp_ext_transfer_h enqueue_persistent(ucp_ext_channel_h channel,
                                             bool is_send, void *address,
                                             size_t length)
{
    ucp_ext_transfer_h transfer;
    ucs_status_t status;

    OK(is_send ? ucp_ext_send_init(channel, address, length, &transfer) :
                 ucp_ext_recv_init(channel, address, length, &transfer));
    STEP("ucp_ext_transfer_pair");
    while ((status = ucp_ext_transfer_pair(transfer)) == UCS_INPROGRESS) {
    }
    OK(status);
    OK(ucp_ext_transfer_enqueue(transfer, team.stream));
    return transfer;
}

/* Both ranks draw the same numbers from `shared` */
static void run_round(ucp_ext_channel_h channel, uint64_t *shared,
                      uint64_t *own)
{
    const size_t length         = 1 + test_random(shared,
                                                  1U << (8 + test_random(shared, 15)));
    const uint32_t seed         = 1 + test_random(shared, 1000000);
    const bool is_send          = test_random(shared, 2) == (uint32_t)team.rank;
    const method_t method       = test_random(shared, NUM_METHODS);
    const uint32_t num_kinds    = ((method == BY_TAG) && !is_capturing) ?
                                          TEST_ARRAY_SIZE(kinds) :
                                          3;
    buffer_t *buffer            = &buffers[test_random(own, NUM_BUFFERS)];
    ucp_ext_transfer_h transfer = NULL;
    void *address;

    swap_capture_mode();
    release(buffer);
    buffer->kind = kinds[test_random(own, 2) ? 0 : test_random(own, num_kinds)];
    buffer->size = length + test_random(own, 4096);
    OK(test_alloc(&allocators[buffer->kind], buffer->size, &buffer->address));
    address = (void *)(buffer->address + buffer->size - length);
    OK(test_kernels_fill(&team.kernels, (CUdeviceptr)address, length,
                         is_send ? seed : 0, team.stream));
    SYNC(team.stream);
    swap_capture_mode();

    if (method == BY_TAG) {
        move_by_tag(is_send, address, length);
    } else if (method == BY_CHANNEL) {
        OK(is_send ?
                   ucp_ext_send_enqueue(channel, address, length, team.stream) :
                   ucp_ext_recv_enqueue(channel, address, length, team.stream));
    } else {
        transfer = enqueue_persistent(channel, is_send, address, length);
    }

    swap_capture_mode();
    OK(test_kernels_count_mismatches(&team.kernels, (CUdeviceptr)address,
                                     length, seed, (CUdeviceptr)team.mismatches,
                                     team.stream));
    SYNC(team.stream);
    swap_capture_mode();
    if (transfer != NULL) {
        ucp_ext_transfer_free(transfer);
    }
}

static bool goes_on(double since)
{
    const bool own_wish = test_time_seconds() - since < 1;

    return *(const bool *)team_swap(!team.rank, &own_wish, sizeof(own_wish)) &&
           own_wish;
}

static void soak_for_a_second(int seed)
{
    ucp_ext_channel_h channel = team_channel(!team.rank);
    uint64_t shared = seed, own = ~(uint64_t)((2 * seed) + team.rank);
    const double since         = test_time_seconds();
    const uint64_t unreachable = test_rc_counter("keys_unreachable");
    unsigned num_rounds        = 0;
    pthread_t thread;

    for (size_t i = 0; (seed == 0) && (i < TEST_ARRAY_SIZE(kinds)); ++i) {
        OK(test_allocator_init(&allocators[kinds[i]], kinds[i], 0));
    }

    is_capturing = (seed % 2) == 0;
    OK(pthread_create(&thread, NULL, capture, NULL));
    do {
        run_round(channel, &shared, &own);
        ++num_rounds;
    } while (goes_on(since));

    if (atomic_exchange(&is_capturing, false)) {
        EXPECT_EQ(test_rc_counter("keys_unreachable"), unreachable);
    }
    OK(pthread_join(thread, NULL));
    OK(ucp_ext_channel_check_status(channel));
    team_destroy(channel);
    printf("  rank %d, seed %d: %u rounds, %zu descriptors, %zu mappings\n",
           team.rank, seed, num_rounds, test_count_descriptors(),
           (size_t)test_rc_counter("mappings_open"));
}

START_TEST(soak)
{
    const int seconds = test_soak_seconds();

    /* cuda_copy carries eager messages, and does disturb a capture */
    team_job_t job = {.run       = soak_for_a_second,
                      .num_ranks = 2,
                      .tls       = "self,sm,cuda_copy,cuda_rc",
                      .variable  = "UCX_RNDV_THRESH",
                      .value     = "1"};

    for (; job.variant < seconds; ++job.variant) {
        job.is_last = (job.variant == seconds - 1);
        team_run(&job);
    }
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("soak");
    TCase *tcase = test_add_case(suite, "soak", NULL, NULL);

    /* The team's watchdog ends a hang */
    tcase_set_timeout(tcase, 0);
    tcase_add_test(tcase, soak);
    return team_run_suite(suite);
}
