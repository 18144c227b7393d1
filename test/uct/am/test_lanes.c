/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* When UCP sends its messages by cuda_rc, and when it keeps its other lanes */

#include <test_ucp.h>

#include <stdlib.h>
#include <string.h>

#define TAG        7
#define MAX_LENGTH (16u << 20)
#define WINDOW     1000

static void turn_off_in_second(bool is_first)
{
    setenv("UCX_CUDA_IPC_RC_ACTIVE_MESSAGES", is_first ? "y" : "n", 1);
}

static void run_second_on_stock(bool is_first)
{
    setenv("CUDA_RC_MODE", is_first ? "" : "stock", 1);
}

static const struct {
    test_ucp_options_t options;
    bool is_ours;
} setups[] = {
        {{.peer_error_mode = true}, true},
        {{.tls = "cuda_copy,cuda_rc", .peer_error_mode = true}, true},
        {{.tls = "cuda_copy,cuda_rc"}, true},
        {{.peer_error_mode = false}, false},
        {{.peer_error_mode = true, .prepare = turn_off_in_second}, false},
        {{.peer_error_mode = true, .prepare = run_second_on_stock}, false}};

static bool is_ours;

static ucs_status_ptr_t start(test_ucp_t *ucp, void *buffer, size_t length)
{
    return ucp->is_first ? ucp_tag_recv_nbx(ucp->worker, buffer, length, TAG,
                                            UINT64_MAX, &test_ucp_no_param) :
                           ucp_tag_send_nbx(ucp->ep, buffer, length, TAG,
                                            &test_ucp_no_param);
}

static void exchange_host_messages(test_ucp_t *ucp)
{
    uint8_t *expected = malloc(MAX_LENGTH), *buffer = calloc(1, MAX_LENGTH);
    ucs_status_ptr_t requests[WINDOW];
    uint64_t random = 1;

    for (size_t i = 0; i < MAX_LENGTH; ++i) {
        expected[i] = test_random(&random, 256);
    }

    for (size_t length = 1; length <= MAX_LENGTH; length = (4 * length) + 1) {
        UCS_CHECK(test_ucp_wait_asleep(
                ucp, start(ucp, ucp->is_first ? buffer : expected, length)));
        ck_assert(!ucp->is_first || (memcmp(buffer, expected, length) == 0));
    }

    /* More than a queue holds, so that the sender sleeps for room */
    memset(buffer, 0, MAX_LENGTH);
    for (size_t i = 0; i < WINDOW; ++i) {
        requests[i] = start(
                ucp, (ucp->is_first ? buffer : expected) + (i << 10), 1 << 10);
    }
    for (size_t i = 0; i < WINDOW; ++i) {
        UCS_CHECK(test_ucp_wait_asleep(ucp, requests[i]));
    }

    if (ucp->is_first) {
        ck_assert_mem_eq(buffer, expected, WINDOW << 10);
        ck_assert_uint_eq(test_rc_counter("active_messages") > 0, is_ours);
        ck_assert(!is_ours || (test_rc_counter("active_messages") > WINDOW));
    }
    free(buffer);
    free(expected);
}

START_TEST(ucp_takes_the_lane_only_where_it_lacks_sm)
{
    is_ours = setups[_i].is_ours;
    if (!is_ours && setups[_i].options.peer_error_mode) {
        test_require_tcp();
    }
    test_ucp_run_pair(&setups[_i].options, exchange_host_messages);
}
END_TEST

static void send_few_gpu_bytes(test_ucp_t *ucp)
{
    const CUdeviceptr buffer = test_alloc_pattern(512, !ucp->is_first);

    UCS_CHECK(test_ucp_wait(ucp, start(ucp, (void *)buffer, 512)));
    test_expect_pattern(buffer, 512, 1);
    ck_assert(!ucp->is_first || (test_rc_counter("bytes") == 512));
    test_ucp_barrier(ucp);
    CU_CHECK(cuMemFree(buffer));
}

START_TEST(a_short_gpu_message_is_copied_directly_in_peer_error_mode)
{
    test_ucp_run_pair(&setups[0].options, send_few_gpu_bytes);
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("lanes");
    TCase *lanes = test_add_case(suite, "lanes", NULL, NULL);

    tcase_add_loop_test(lanes, ucp_takes_the_lane_only_where_it_lacks_sm, 0,
                        TEST_ARRAY_SIZE(setups));
    tcase_add_test(lanes,
                   a_short_gpu_message_is_copied_directly_in_peer_error_mode);
    return test_run_suite(suite);
}
