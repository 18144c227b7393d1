/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Memory goes back to the GPU when its owner is done with it */

#include "rc_fixture.h"

#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#define MIB   ((size_t)1 << 20)
#define LARGE (64 * MIB)

/* Of free GPU memory: the driver has needs of its own */
#define SLACK (LARGE / 4)

static void await_free_memory(size_t bytes)
{
    while (rc_free_memory() + SLACK < bytes) {
        test_sleep_ms(10);
    }
}

/* The importer keeps its keys, and does not even take its completions */
static void use_each_kind(rc_remote_t *remotes, uct_rkey_bundle_t *rkeys)
{
    for (size_t i = 0; i < RC_NUM_KINDS; ++i) {
        remotes[i] = rc_owner_alloc(&rc.owner, rc_kinds[i], LARGE,
                                    RC_NO_PATTERN);
        rkeys[i]   = rc_unpack(&remotes[i]);
        UCS_EXPECT(rc_get(rc.ep, rc.local, 4096, remotes[i].address, &rkeys[i],
                          NULL),
                   UCS_INPROGRESS);
    }

    UCS_EXPECT(uct_iface_flush(rc.node.iface, 0, NULL), UCS_INPROGRESS);
    CU_CHECK(cuCtxSynchronize());
}

START_TEST(freed_memory_comes_back_without_progress)
{
    uct_rkey_bundle_t rkeys[RC_NUM_KINDS];
    rc_remote_t remotes[RC_NUM_KINDS];
    uint64_t num_created;
    size_t before;

    use_each_kind(remotes, rkeys);
    before = rc_free_memory();
    for (size_t i = 0; i < RC_NUM_KINDS; ++i) {
        rc_owner_free(&rc.owner, &remotes[i]);
    }
    rc_await_open_mappings(1);
    await_free_memory(before + (RC_NUM_KINDS * LARGE));

    rc_node_flush(&rc.node);
    for (size_t i = 0; i < RC_NUM_KINDS; ++i) {
        rc_expect_freed(&remotes[i], &rkeys[i]);
        rc_release(&rkeys[i]);
    }

    num_created = test_rc_counter("mappings_created");
    rc_expect_remote(&rc.remote, RC_REMOTE_SEED);
    ck_assert_uint_eq(test_rc_counter("mappings_created"), num_created);
}
END_TEST

enum {
    OWNER_IS_KILLED,
    OWNER_EXITS,
    OWNER_CLEANS_UP,
    NUM_ENDS
};

START_TEST(memory_comes_back_when_its_owner_ends)
{
    uct_rkey_bundle_t rkeys[RC_NUM_KINDS];
    rc_remote_t remotes[RC_NUM_KINDS];
    size_t before;

    use_each_kind(remotes, rkeys);
    before           = rc_free_memory();
    rc.owner_is_gone = true;
    if (_i == OWNER_IS_KILLED) {
        test_peer_kill(&rc.owner.process);
    } else if (_i == OWNER_EXITS) {
        rc_owner_exit(&rc.owner);
    } else {
        rc_owner_stop(&rc.owner);
    }
    rc_await_open_mappings(0);
    await_free_memory(before + (RC_NUM_KINDS * LARGE));

    UCS_EXPECT(rc_put_at(rc.ep, 0, 1, NULL), UCS_ERR_CONNECTION_RESET);
    rc_node_progress_a_while(&rc.node);
    ck_assert_uint_eq(rc.node.num_errors, 1);
    for (size_t i = 0; i < RC_NUM_KINDS; ++i) {
        rc_release(&rkeys[i]);
    }
}
END_TEST

START_TEST(a_running_copy_keeps_its_mapping_and_a_batched_one_fails)
{
    const rc_remote_t remote = rc_owner_alloc(&rc.owner, TEST_ALLOC_VMM, MIB,
                                              3);
    uct_rkey_bundle_t rkey   = rc_unpack(&remote);
    rc_completion_t running, batched, bystander;
    test_gate_t gate;

    rc_hold(rc.ep, &gate);
    rc_completion_init(&running, 1);
    rc_completion_init(&batched, 1);
    rc_completion_init(&bystander, 1);
    UCS_EXPECT(rc_get(rc.ep, rc.local, 100, remote.address, &rkey, &running),
               UCS_INPROGRESS);
    UCS_EXPECT(
            rc_get(rc.ep, rc.local + 100, 100, remote.address, &rkey, &batched),
            UCS_INPROGRESS);
    UCS_EXPECT(rc_get(rc.ep, rc.local + 200, 100, rc.remote.address, &rc.rkey,
                      &bystander),
               UCS_INPROGRESS);
    rc_release(&rkey);

    rc_owner_free(&rc.owner, &remote);
    test_sleep_ms(1000);
    ck_assert_uint_eq(test_rc_counter("mappings_open"), 2);
    test_gate_open(&gate);
    rc_await_open_mappings(1);

    UCS_CHECK(rc_node_wait(&rc.node, &running));
    UCS_EXPECT(rc_node_wait(&rc.node, &batched), UCS_ERR_INVALID_ADDR);
    UCS_CHECK(rc_node_wait(&rc.node, &bystander));
    test_expect_pattern(rc.local, 100, 3);
    test_expect_pattern(rc.local + 200, 100, RC_REMOTE_SEED);
    test_gate_cleanup(&gate);
}
END_TEST

START_TEST(a_pointer_stays_valid_until_its_key_is_released)
{
    const rc_remote_t remote = rc_owner_alloc(&rc.owner, TEST_ALLOC_VMM, MIB,
                                              3);
    uct_rkey_bundle_t rkey   = rc_unpack(&remote);
    void *pointer;

    UCS_CHECK(uct_rkey_ptr(rc.node.component, &rkey, remote.address, &pointer));
    rc_owner_free(&rc.owner, &remote);
    test_sleep_ms(700);
    test_expect_pattern((CUdeviceptr)pointer, MIB, 3);
    rc_release(&rkey);
    rc_await_open_mappings(1);
}
END_TEST

static void churn(unsigned rounds, uint64_t *random)
{
    /* It keeps the pool, as programs do */
    const rc_remote_t anchor = rc_owner_alloc(&rc.owner, TEST_ALLOC_POOL, 1,
                                              RC_NO_PATTERN);

    for (uint32_t round = 0; round < rounds; ++round) {
        rc_remote_t remote = rc_owner_alloc(
                &rc.owner, rc_kinds[round % RC_NUM_KINDS],
                256 + test_random(random, RC_BUFFER_SIZE - 256), RC_NO_PATTERN);
        rc_remote_t start = remote;

        start.length = 256;
        rc_owner_write(&rc.owner, start.address, start.length, 1 + round);
        rc_expect_remote(&start, 1 + round);
        rc_owner_free(&rc.owner, &remote);
    }

    rc_owner_free(&rc.owner, &anchor);
    rc_await_open_mappings(1);
}

START_TEST(ten_thousand_rounds_leave_everything_flat)
{
    size_t descriptors, gpu_memory, heap;
    uint64_t random = 1;

    churn(1000, &random);
    descriptors = test_count_descriptors();
    gpu_memory  = rc_free_memory();
    heap        = mallinfo2().uordblks;

    churn(9000, &random);
    await_free_memory(gpu_memory);
    ck_assert_uint_le(test_count_descriptors(), descriptors);
    ck_assert_uint_le(mallinfo2().uordblks, heap + (MIB / 4));
}
END_TEST

START_TEST(idle_mappings_make_room_for_a_new_one)
{
    static const char *const calls[RC_NUM_KINDS] = {
            "cuIpcOpenMemHandle", "cuMemMap", "cuMemPoolImportPointer"};
    const emu_control_t *emulator = test_require_emulator();
    rc_remote_t remotes[RC_NUM_KINDS];

    for (size_t i = 0; i < RC_NUM_KINDS; ++i) {
        remotes[i] = rc_owner_alloc(&rc.owner, rc_kinds[i], MIB, 3 + i);
    }

    rc_expect_remote(&remotes[RC_NUM_KINDS - 1], 3 + RC_NUM_KINDS - 1);
    for (size_t i = 0; i < RC_NUM_KINDS; ++i) {
        emulator->fail_call(calls[i], CUDA_ERROR_OUT_OF_MEMORY, 0, 1);
        rc_expect_remote(&remotes[i], 3 + i);

        /* This one, and the fixture's, whose key is in use */
        ck_assert_uint_eq(test_rc_counter("mappings_open"), 2);
    }
}
END_TEST

static void *send_and_free(void *arg)
{
    atomic_bool *is_done = arg;

    for (size_t i = 0; i < RC_NUM_KINDS; ++i) {
        const rc_remote_t remote = rc_owner_alloc(&rc.owner, rc_kinds[i], MIB,
                                                  3);
        uct_rkey_bundle_t rkey   = rc_unpack(&remote);

        UCS_EXPECT(rc_get(rc.ep, rc.local, MIB, remote.address, &rkey, NULL),
                   UCS_INPROGRESS);
        rc_node_flush(&rc.node);
        rc_release(&rkey);
        rc_owner_free(&rc.owner, &remote);
    }

    /* All but the one that needs an idle process */
    rc_await_open_mappings(2);
    *is_done = true;
    return NULL;
}

START_TEST(a_capture_survives_traffic_and_frees)
{
    atomic_bool is_done = false;
    CUstream stream;
    pthread_t thread;
    CUgraph graph;

    CU_CHECK(cuStreamCreate(&stream, CU_STREAM_DEFAULT));
    CU_CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    ck_assert_int_eq(pthread_create(&thread, NULL, send_and_free, &is_done), 0);
    while (!is_done) {
        CU_CHECK(cuMemsetD8Async(rc.local + MIB, 0, 1, stream));
        test_sleep_ms(10);
    }

    ck_assert_int_eq(pthread_join(thread, NULL), 0);
    CU_CHECK(cuStreamEndCapture(stream, &graph));
    CU_CHECK(cuGraphDestroy(graph));
    rc_await_open_mappings(1);
    test_expect_pattern(rc.local, MIB, 3);
}
END_TEST

int main(void)
{
    Suite *suite   = suite_create("reclaim");
    TCase *reclaim = test_add_case(suite, "reclaim", rc_setup, rc_teardown);
    TCase *rounds  = test_add_case(suite, "rounds", rc_setup, rc_teardown);

    tcase_add_test(reclaim, freed_memory_comes_back_without_progress);
    tcase_add_loop_test(reclaim, memory_comes_back_when_its_owner_ends, 0,
                        NUM_ENDS);
    tcase_add_test(reclaim,
                   a_running_copy_keeps_its_mapping_and_a_batched_one_fails);
    tcase_add_test(reclaim, a_pointer_stays_valid_until_its_key_is_released);
    tcase_add_test(reclaim, idle_mappings_make_room_for_a_new_one);
    tcase_add_test(reclaim, a_capture_survives_traffic_and_frees);
    tcase_set_timeout(rounds, 120);
    tcase_add_test(rounds, ten_thousand_rounds_leave_everything_flat);
    return test_run_suite(suite);
}
