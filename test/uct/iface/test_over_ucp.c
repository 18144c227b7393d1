/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Plain UCP programs, which know nothing of cuda_rc, move their data by it */

#include <tools/perf/gpu/test_alloc.h>
#include <test_ucp.h>
#include <ucs/memory/memtype_cache.h>

#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#define TAG    7
#define AM_ID  3
#define LENGTH ((1u << 20) + 3)

static const test_ucp_options_t setups[] = {
        {.tls = "sm,cuda_copy,cuda_rc"},
        {.tls = "tcp,cuda_copy,cuda_rc", .peer_error_mode = true},
        {.tls = NULL},
        {.tls = NULL, .peer_error_mode = true}};

/* Either side may have done the copying */
static uint64_t bytes_by_cuda_rc(test_ucp_t *ucp)
{
    uint64_t own, peer;

    test_ucp_barrier(ucp);
    own = test_rc_counter("bytes");
    test_peer_send(ucp->peer, &own, sizeof(own));
    test_peer_recv(ucp->peer, &peer, sizeof(peer));
    return own + peer;
}

static ucs_status_ptr_t tag_start(test_ucp_t *ucp, CUdeviceptr buffer,
                                  size_t length)
{
    return ucp->is_first ?
                   ucp_tag_send_nbx(ucp->ep, (void *)buffer, length, TAG,
                                    &test_ucp_no_param) :
                   ucp_tag_recv_nbx(ucp->worker, (void *)buffer, length, TAG,
                                    UINT64_MAX, &test_ucp_no_param);
}

static void tag_transfer(test_ucp_t *ucp, CUdeviceptr buffer, size_t length,
                         uint32_t seed)
{
    test_write_pattern(buffer, length, ucp->is_first ? seed : 0);
    UCS_CHECK(test_ucp_wait(ucp, tag_start(ucp, buffer, length)));
    test_expect_pattern(buffer, length, seed);
}

static void expect_tags(test_ucp_t *ucp)
{
    const CUdeviceptr buffer = test_alloc_pattern(LENGTH, 0);

    tag_transfer(ucp, buffer, LENGTH, 1);
    ck_assert_uint_eq(bytes_by_cuda_rc(ucp), LENGTH);
    for (size_t length = 1; length < LENGTH; length = (length * 5) + 1) {
        tag_transfer(ucp, buffer + 1, length, length + 1);
    }
}

typedef struct {
    test_ucp_t *ucp;
    CUdeviceptr buffer;
    ucs_status_ptr_t request;
    bool has_arrived;
} inbox_t;

static ucs_status_t on_message(void *arg, const void *header,
                               size_t header_length, void *data, size_t length,
                               const ucp_am_recv_param_t *param)
{
    inbox_t *inbox = arg;

    ck_assert(param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV);
    inbox->request     = ucp_am_recv_data_nbx(inbox->ucp->worker, data,
                                              (void *)inbox->buffer, length,
                                              &test_ucp_no_param);
    inbox->has_arrived = true;
    return UCS_INPROGRESS;
}

static void expect_active_message(test_ucp_t *ucp)
{
    inbox_t inbox                        = {.ucp    = ucp,
                                            .buffer = test_alloc_pattern(LENGTH, ucp->is_first)};
    const ucp_am_handler_param_t handler = {
            .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID |
                          UCP_AM_HANDLER_PARAM_FIELD_CB |
                          UCP_AM_HANDLER_PARAM_FIELD_ARG,
            .id  = AM_ID,
            .cb  = on_message,
            .arg = &inbox};

    UCS_CHECK(ucp_worker_set_am_recv_handler(ucp->worker, &handler));
    test_ucp_barrier(ucp);
    if (ucp->is_first) {
        inbox.request = ucp_am_send_nbx(ucp->ep, AM_ID, NULL, 0,
                                        (void *)inbox.buffer, LENGTH,
                                        &test_ucp_no_param);
    }
    while (!ucp->is_first && !inbox.has_arrived) {
        ucp_worker_progress(ucp->worker);
    }

    UCS_CHECK(test_ucp_wait(ucp, inbox.request));
    test_expect_pattern(inbox.buffer, LENGTH, 1);
    ck_assert_uint_eq(bytes_by_cuda_rc(ucp), LENGTH);
}

static void expect_put_and_get(test_ucp_t *ucp)
{
    const size_t block = 512, num_blocks = 10000, length = block * num_blocks;
    const CUdeviceptr buffer = test_alloc_pattern(length, ucp->is_first);
    const CUdeviceptr back   = test_alloc_pattern(length, 0);
    test_ucp_window_t window;
    void *pointer;

    test_ucp_window_open(ucp, buffer, length, &window);
    if (ucp->is_first) {
        /* More than a stream takes, so UCP uses the pending queue */
        for (size_t offset = 0; offset < length; offset += block) {
            void *request = ucp_put_nbx(ucp->ep, (void *)(buffer + offset),
                                        block, window.address + offset,
                                        window.rkey, &test_ucp_no_param);

            ck_assert(UCS_PTR_IS_PTR(request));
            ucp_request_free(request);
        }
        UCS_CHECK(test_ucp_wait(
                ucp, ucp_worker_flush_nbx(ucp->worker, &test_ucp_no_param)));
        UCS_CHECK(test_ucp_wait(ucp, ucp_get_nbx(ucp->ep, (void *)back, length,
                                                 window.address, window.rkey,
                                                 &test_ucp_no_param)));
        test_expect_pattern(back, length, 1);
        UCS_CHECK(ucp_rkey_ptr(window.rkey, window.address, &pointer));
        test_expect_pattern((CUdeviceptr)pointer, length, 1);
    }

    ck_assert_uint_eq(bytes_by_cuda_rc(ucp), 2 * length);
    test_expect_pattern(buffer, length, 1);
    test_ucp_window_close(ucp, &window);
}

static void expect_sleepers_to_wake(test_ucp_t *ucp)
{
    const CUdeviceptr buffer = test_alloc_pattern(LENGTH, ucp->is_first);

    for (int i = 0; i < 100; ++i) {
        UCS_CHECK(test_ucp_wait_asleep(ucp, tag_start(ucp, buffer, LENGTH)));
    }

    test_expect_pattern(buffer, LENGTH, 1);
    ck_assert_uint_eq(bytes_by_cuda_rc(ucp), 100 * LENGTH);
}

static void expect_fresh_data_at_a_reused_address(test_ucp_t *ucp)
{
    for (uint32_t seed = 1; seed <= 10; ++seed) {
        const CUdeviceptr buffer = test_alloc_pattern(LENGTH, 0);

        tag_transfer(ucp, buffer, LENGTH, seed);
        CU_CHECK(cuMemFree(buffer));
    }
    ck_assert_uint_eq(bytes_by_cuda_rc(ucp), 10 * LENGTH);
}

static void expect_every_kind_to_arrive_in_every_kind(test_ucp_t *ucp)
{
    test_allocator_t allocators[TEST_ALLOC_LAST];
    CUdeviceptr buffers[TEST_ALLOC_LAST];

    test_log_capture();
    for (test_alloc_kind_t kind = 0; kind < TEST_ALLOC_LAST; ++kind) {
        CU_CHECK(test_allocator_init(&allocators[kind], kind, 0));
        CU_CHECK(test_alloc(&allocators[kind], LENGTH, &buffers[kind]));
    }

    for (uint32_t pair = 0; pair < TEST_ALLOC_LAST * TEST_ALLOC_LAST; ++pair) {
        const test_alloc_kind_t from = pair / TEST_ALLOC_LAST,
                                to   = pair % TEST_ALLOC_LAST;
        const CUdeviceptr buffer     = buffers[ucp->is_first ? from : to];
        const uint64_t bytes_before  = bytes_by_cuda_rc(ucp);

        tag_transfer(ucp, buffer, LENGTH, pair + 1);
        if ((from == TEST_ALLOC_PLAIN) || (from == TEST_ALLOC_VMM) ||
            (from == TEST_ALLOC_POOL)) {
            ck_assert_uint_eq(bytes_by_cuda_rc(ucp) - bytes_before, LENGTH);
        }
        tag_transfer(ucp, buffer + 1, 100, pair + 2);
    }
}

static void expect_sharing_from_the_second_use(test_ucp_t *ucp)
{
    static const test_alloc_kind_t kinds[] = {TEST_ALLOC_VMM, TEST_ALLOC_POOL};
    const size_t length                    = 65536;
    test_allocator_t allocator;
    CUdeviceptr buffer;

    test_log_capture();
    for (size_t i = 0; i < TEST_ARRAY_SIZE(kinds); ++i) {
        CU_CHECK(test_allocator_init(&allocator, kinds[i], 0));
        CU_CHECK(test_alloc(&allocator, length, &buffer));
        for (uint32_t use = 0; use < 3; ++use) {
            tag_transfer(ucp, buffer, length, use + 1);
            ck_assert(ucp->is_first ||
                      (test_rc_counter("keys_unreachable") == i + 1));
        }
    }
    test_log_expect_none();
}

static void expect_the_type_to_be_cached_across_seams(test_ucp_t *ucp)
{
    const size_t length = 5 * LENGTH;
    test_allocator_t allocator;
    ucs_memory_info_t info;
    CUdeviceptr buffer;

    CU_CHECK(test_allocator_init(&allocator, TEST_ALLOC_VMM, 0));
    CU_CHECK(test_alloc(&allocator, length, &buffer));
    tag_transfer(ucp, buffer, length, 1);
    tag_transfer(ucp, buffer, length, 2);
    UCS_CHECK(ucs_memtype_cache_lookup((void *)buffer, length, &info));
    ck_assert_int_eq(info.type, UCS_MEMORY_TYPE_CUDA);

    CU_CHECK(test_free(&allocator, buffer, length));
    UCS_EXPECT(
            ucs_memtype_cache_lookup((void *)(buffer + length - 1), 1, &info),
            UCS_ERR_NO_ELEM);
}

static void (*const scenarios[])(test_ucp_t *) = {
        expect_tags,
        expect_active_message,
        expect_put_and_get,
        expect_sleepers_to_wake,
        expect_fresh_data_at_a_reused_address,
        expect_every_kind_to_arrive_in_every_kind};

START_TEST(scenario_passes_in_each_setup)
{
    test_ucp_run_pair(&setups[_i % TEST_ARRAY_SIZE(setups)],
                      scenarios[_i / TEST_ARRAY_SIZE(setups)]);
}
END_TEST

static void expect_an_error_from_a_dead_peer(test_ucp_t *ucp)
{
    const CUdeviceptr buffer = test_alloc_pattern(LENGTH, 0);
    void *request;

    tag_transfer(ucp, buffer, LENGTH, 1);
    test_ucp_barrier(ucp);
    while (!ucp->is_first) {
        pause();
    }

    request = tag_start(ucp, buffer, LENGTH);
    test_ucp_kill_peer(ucp);
    ck_assert(UCS_STATUS_IS_ERR(test_ucp_wait(ucp, request)));
    ck_assert(UCS_STATUS_IS_ERR(ucp->error));
}

START_TEST(a_dead_peer_fails_the_send)
{
    test_ucp_run_pair(&setups[1], expect_an_error_from_a_dead_peer);
}
END_TEST

START_TEST(costly_memory_is_shared_from_its_second_use)
{
    setenv("UCX_CUDA_IPC_RC_FIRST_USE_MAX_SIZE", "8MiB", 1);
    test_ucp_run_pair(&setups[0], expect_sharing_from_the_second_use);
}
END_TEST

START_TEST(ucx_looks_a_range_up_only_once)
{
    test_ucp_run_pair(&setups[0], expect_the_type_to_be_cached_across_seams);
}
END_TEST

START_TEST(rendezvous_works_by_put)
{
    setenv("UCX_RNDV_SCHEME", "put_zcopy", 1);
    test_ucp_run_pair(&setups[0], expect_tags);
}
END_TEST

#define NUM_THREADS   4
#define THREAD_ROUNDS 50

typedef struct {
    test_ucp_t *ucp;
    CUdeviceptr buffer;
    pthread_t thread;
} job_t;

/* With no current context */
static void *transfer_repeatedly(void *arg)
{
    job_t *job = arg;

    for (int i = 0; i < THREAD_ROUNDS; ++i) {
        UCS_CHECK(test_ucp_wait(job->ucp,
                                tag_start(job->ucp, job->buffer, LENGTH)));
    }
    return NULL;
}

static void expect_threads_to_share_a_worker(test_ucp_t *ucp)
{
    job_t jobs[NUM_THREADS];

    for (int i = 0; i < NUM_THREADS; ++i) {
        jobs[i] = (job_t){.ucp    = ucp,
                          .buffer = test_alloc_pattern(LENGTH, ucp->is_first)};
        ck_assert_int_eq(pthread_create(&jobs[i].thread, NULL,
                                        transfer_repeatedly, &jobs[i]),
                         0);
    }
    for (int i = 0; i < NUM_THREADS; ++i) {
        ck_assert_int_eq(pthread_join(jobs[i].thread, NULL), 0);
        test_expect_pattern(jobs[i].buffer, LENGTH, 1);
    }
    ck_assert_uint_eq(bytes_by_cuda_rc(ucp),
                      NUM_THREADS * THREAD_ROUNDS * LENGTH);
}

START_TEST(threads_share_a_worker)
{
    const test_ucp_options_t options = {.tls = setups[0].tls, .threads = true};

    test_ucp_run_pair(&options, expect_threads_to_share_a_worker);
}
END_TEST

static atomic_int puts_left;

static void on_put(void *request, ucs_status_t status, void *arg)
{
    UCS_CHECK(status);
    --puts_left;
    ucp_request_free(request);
}

static void *sleep_and_progress(void *arg)
{
    test_ucp_t *ucp     = arg;
    struct pollfd event = {.events = POLLIN};

    UCS_CHECK(ucp_worker_get_efd(ucp->worker, &event.fd));
    while (puts_left > 0) {
        if ((ucp_worker_progress(ucp->worker) == 0) && (puts_left > 0) &&
            (ucp_worker_arm(ucp->worker) == UCS_OK)) {
            ck_assert_int_eq(poll(&event, 1, 10000), 1);
        }
    }
    return NULL;
}

/* Nothing flushes, so only the sleeper can launch the end of each burst */
static void expect_a_sleeper_to_finish_bursts(test_ucp_t *ucp)
{
    const ucp_request_param_t param = {
            .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK, .cb.send = on_put};
    const size_t block = 64, num_blocks = 1001, length = block * num_blocks;
    const CUdeviceptr buffer = test_alloc_pattern(length, ucp->is_first);
    test_ucp_window_t window;
    pthread_t thread;

    test_ucp_window_open(ucp, buffer, length, &window);
    for (int round = 0; ucp->is_first && (round < 20); ++round) {
        puts_left = num_blocks;
        ck_assert_int_eq(pthread_create(&thread, NULL, sleep_and_progress, ucp),
                         0);
        for (size_t offset = 0; offset < length; offset += block) {
            if (!UCS_PTR_IS_PTR(ucp_put_nbx(ucp->ep, (void *)(buffer + offset),
                                            block, window.address + offset,
                                            window.rkey, &param))) {
                ck_abort_msg("a put was refused");
            }
        }
        ck_assert_int_eq(pthread_join(thread, NULL), 0);
    }

    ck_assert_uint_eq(bytes_by_cuda_rc(ucp), 20 * length);
    test_expect_pattern(buffer, length, 1);
    test_ucp_window_close(ucp, &window);
}

START_TEST(a_progress_thread_finishes_anothers_bursts)
{
    const test_ucp_options_t options = {.tls = setups[0].tls, .threads = true};

    test_ucp_run_pair(&options, expect_a_sleeper_to_finish_bursts);
}
END_TEST

static void expect_a_forced_close_to_complete_every_put(test_ucp_t *ucp)
{
    const ucp_request_param_t force = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                       .flags        = UCP_EP_CLOSE_FLAG_FORCE};
    const CUdeviceptr buffer        = test_alloc_pattern(LENGTH, 0);
    test_ucp_window_t window;
    void *requests[100];

    test_ucp_window_open(ucp, buffer, LENGTH, &window);
    if (ucp->is_first) {
        for (size_t i = 0; i < TEST_ARRAY_SIZE(requests); ++i) {
            requests[i] = ucp_put_nbx(ucp->ep, (void *)buffer, LENGTH,
                                      window.address, window.rkey,
                                      &test_ucp_no_param);
        }
        UCS_CHECK(test_ucp_wait(ucp, ucp_ep_close_nbx(ucp->ep, &force)));
        ucp->ep = NULL;
        for (size_t i = 0; i < TEST_ARRAY_SIZE(requests); ++i) {
            const ucs_status_t status = test_ucp_wait(ucp, requests[i]);

            ck_assert((status == UCS_OK) || (status == UCS_ERR_CANCELED));
        }
    }
    test_ucp_window_close(ucp, &window);
}

START_TEST(a_forced_close_completes_every_put)
{
    test_ucp_run_pair(&setups[1], expect_a_forced_close_to_complete_every_put);
}
END_TEST

static void expect_no_copy_to_itself(test_ucp_t *ucp)
{
    const CUdeviceptr from   = test_alloc_pattern(LENGTH, 1),
                      to     = test_alloc_pattern(LENGTH, 2);
    ucs_status_ptr_t request = ucp_tag_send_nbx(ucp->ep, (void *)from, LENGTH,
                                                TAG, &test_ucp_no_param);

    UCS_CHECK(test_ucp_wait(ucp, ucp_tag_recv_nbx(ucp->worker, (void *)to,
                                                  LENGTH, TAG, UINT64_MAX,
                                                  &test_ucp_no_param)));
    UCS_CHECK(test_ucp_wait(ucp, request));
    test_expect_pattern(to, LENGTH, 1);
    ck_assert_uint_eq(test_rc_counter("copies"), 0);
}

/* UCP would stripe over both transports */
START_TEST(a_send_to_self_is_left_to_cuda_copy)
{
    test_ucp_run_alone(&(test_ucp_options_t){.no_wakeup = true},
                       expect_no_copy_to_itself);
}
END_TEST

/* cuda_copy then tries to change the flags of the context */
static void expect_a_lookup_to_leave_a_capture_valid(test_ucp_t *ucp)
{
    ucp_mem_map_params_t params = {
            .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                          UCP_MEM_MAP_PARAM_FIELD_LENGTH,
            .length = LENGTH};
    CUstream stream;
    ucp_mem_h memh;
    CUgraph graph;

    CU_CHECK(cuCtxSetFlags(0));
    params.address = (void *)test_alloc_pattern(LENGTH, 1);
    CU_CHECK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    CU_CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
    test_log_capture();
    UCS_CHECK(ucp_mem_map(ucp->context, &params, &memh));
    CU_CHECK(cuStreamEndCapture(stream, &graph));
    UCS_CHECK(ucp_mem_unmap(ucp->context, memh));
}

START_TEST(cuda_copy_leaves_a_capture_valid)
{
    test_ucp_run_alone(&setups[0], expect_a_lookup_to_leave_a_capture_valid);
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("ucp");
    TCase *ucp   = test_add_case(suite, "ucp", NULL, NULL);

    tcase_add_loop_test(ucp, scenario_passes_in_each_setup, 0,
                        TEST_ARRAY_SIZE(setups) * TEST_ARRAY_SIZE(scenarios));
    tcase_add_test(ucp, a_dead_peer_fails_the_send);
    tcase_add_test(ucp, costly_memory_is_shared_from_its_second_use);
    tcase_add_test(ucp, ucx_looks_a_range_up_only_once);
    tcase_add_test(ucp, rendezvous_works_by_put);
    tcase_add_test(ucp, threads_share_a_worker);
    tcase_add_test(ucp, a_progress_thread_finishes_anothers_bursts);
    tcase_add_test(ucp, a_forced_close_completes_every_put);
    tcase_add_test(ucp, a_send_to_self_is_left_to_cuda_copy);
    tcase_add_test(ucp, cuda_copy_leaves_a_capture_valid);
    return test_run_suite(suite);
}
