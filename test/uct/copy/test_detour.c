/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Copies through pinned memory, and when the transport makes them */

#include "rc_fixture.h"

#include <stdlib.h>

#define MIB (1u << 20)

static void setup_auto(void)
{
    setenv("UCX_CUDA_IPC_RC_DETOUR", "auto", 1);
    rc_setup();
}

static void setup_on(void)
{
    setenv("UCX_CUDA_IPC_RC_DETOUR", "on", 1);
    rc_setup();
}

static void put_alone(uct_ep_h ep, size_t length)
{
    UCS_EXPECT(rc_put_at(ep, 0, length, NULL), UCS_INPROGRESS);
    rc_node_flush(&rc.node);
}

/* To the transport, a gate looks like another process's kernel */
static CUstream make_a_kernel_wait(bool is_watched)
{
    test_gate_t gate;
    CUstream stream;

    stream = rc_find_stream(rc.ep);
    test_gate_init(&gate);
    test_gate_park(&gate, stream);
    /* One byte never takes the detour */
    UCS_EXPECT(rc_put_at(rc.ep, 0, 1, NULL), UCS_INPROGRESS);
    if (is_watched) {
        rc_node_progress_a_while(&rc.node);
    } else {
        test_sleep_ms(30);
    }
    test_gate_cleanup(&gate);
    rc_node_flush(&rc.node);
    return stream;
}

START_TEST(a_waiting_kernel_brings_detours_for_a_while)
{
    uint64_t launches;

    make_a_kernel_wait(true);
    launches = test_rc_counter("kernel_launches");
    put_alone(rc.ep, 4096);
    ck_assert_uint_eq(test_rc_counter("detours"), 1);
    rc_owner_expect(&rc.owner, rc.remote.address, 4096, RC_LOCAL_SEED);

    while (test_rc_counter("kernel_launches") == launches) {
        put_alone(rc.ep, MIB);
    }
    ck_assert_uint_lt(test_rc_counter("detours"), 1000);
}
END_TEST

START_TEST(a_burst_takes_the_kernel)
{
    test_gate_t gate;

    test_gate_init(&gate);
    test_gate_park(&gate, make_a_kernel_wait(true));
    for (size_t i = 0; i < 20; ++i) {
        UCS_EXPECT(rc_put_at(rc.ep, i * 64, 64, NULL), UCS_INPROGRESS);
        UCS_EXPECT(uct_ep_flush(rc.ep, 0, NULL), UCS_INPROGRESS);
    }

    ck_assert_uint_eq(test_rc_counter("detours"), 8);
    test_gate_cleanup(&gate);
    rc_node_flush(&rc.node);
}
END_TEST

START_TEST(a_late_progress_call_brings_none)
{
    make_a_kernel_wait(false);
    put_alone(rc.ep, 4096);
    ck_assert_uint_eq(test_rc_counter("detours"), 0);
}
END_TEST

/* Around the limits of the two-row upload and of the pinned buffer */
static const size_t lengths[] = {1,
                                 2,
                                 3,
                                 4097,
                                 32767,
                                 32768,
                                 MIB - 1,
                                 MIB,
                                 MIB + 1,
                                 MIB + 3,
                                 (2 * MIB) + 40001};

START_TEST(each_length_arrives_and_no_byte_more)
{
    for (size_t i = 0; i < TEST_ARRAY_SIZE(lengths); ++i) {
        const uint64_t remote  = rc.remote.address + 1 + i;
        const CUdeviceptr back = rc.local + RC_BUFFER_SIZE - lengths[i];
        uint8_t before[2], after[2];

        test_write_pattern(rc.local + 3, lengths[i], 10 + i);
        rc_owner_read(&rc.owner, remote - 1, 1, &before[0]);
        rc_owner_read(&rc.owner, remote + lengths[i], 1, &before[1]);
        UCS_EXPECT(
                rc_put(rc.ep, rc.local + 3, lengths[i], remote, &rc.rkey, NULL),
                UCS_INPROGRESS);
        rc_node_flush(&rc.node);
        UCS_EXPECT(rc_get(rc.ep, back, lengths[i], remote, &rc.rkey, NULL),
                   UCS_INPROGRESS);
        rc_node_flush(&rc.node);

        rc_owner_expect(&rc.owner, remote, lengths[i], 10 + i);
        test_expect_pattern(back, lengths[i], 10 + i);
        rc_owner_read(&rc.owner, remote - 1, 1, &after[0]);
        rc_owner_read(&rc.owner, remote + lengths[i], 1, &after[1]);
        ck_assert_mem_eq(before, after, sizeof(before));
    }

    ck_assert_uint_eq(test_rc_counter("detours"), 2 * TEST_ARRAY_SIZE(lengths));
    ck_assert_uint_eq(test_rc_counter("kernel_launches"), 0);
}
END_TEST

START_TEST(a_worker_pins_less_than_16_mib)
{
    uct_ep_h eps[15];

    uct_ep_destroy(rc.ep);
    rc.ep = NULL;
    for (size_t i = 0; i < TEST_ARRAY_SIZE(eps); ++i) {
        eps[i] = rc_node_connect(&rc.node, &rc.owner.address);
        put_alone(eps[i], 4096);
    }

    /* Each stream's buffer is 1 MiB, and the last got none */
    ck_assert_uint_eq(test_rc_counter("detours"), 14);
    ck_assert_uint_eq(test_rc_counter("kernel_launches"), 1);
    for (size_t i = 0; i < TEST_ARRAY_SIZE(eps); ++i) {
        uct_ep_destroy(eps[i]);
    }
}
END_TEST

START_TEST(without_pinned_memory_the_kernel_copies)
{
    test_require_emulator()->fail_call("cuMemHostAlloc",
                                       CUDA_ERROR_OUT_OF_MEMORY, 0, 1);
    put_alone(rc.ep, 4096);
    rc_owner_expect(&rc.owner, rc.remote.address, 4096, RC_LOCAL_SEED);
    ck_assert_uint_eq(test_rc_counter("kernel_launches"), 1);
}
END_TEST

int main(void)
{
    Suite *suite  = suite_create("detour");
    TCase *chosen = test_add_case(suite, "auto", setup_auto, rc_teardown);
    TCase *forced = test_add_case(suite, "on", setup_on, rc_teardown);

    tcase_add_test(chosen, a_waiting_kernel_brings_detours_for_a_while);
    tcase_add_test(chosen, a_burst_takes_the_kernel);
    tcase_add_test(chosen, a_late_progress_call_brings_none);
    tcase_add_test(forced, each_length_arrives_and_no_byte_more);
    tcase_add_test(forced, a_worker_pins_less_than_16_mib);
    tcase_add_test(forced, without_pinned_memory_the_kernel_copies);
    return test_run_suite(suite);
}
