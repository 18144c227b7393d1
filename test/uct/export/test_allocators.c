/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Memory as each allocator makes it */

#include "rc_fixture.h"

#include <stdlib.h>

#define MIB ((size_t)1 << 20)

static void expect_unreachable(const rc_remote_t *remote)
{
    uct_rkey_bundle_t rkey;

    UCS_EXPECT(uct_rkey_unpack(rc.node.component, remote->key, &rkey),
               UCS_ERR_UNREACHABLE);
}

/* Both directions, each with a key of its own */
static void exchange(uint64_t address, size_t length, uint32_t seed)
{
    const rc_remote_t remote = rc_owner_pack(&rc.owner, address, length);
    uct_rkey_bundle_t rkey;

    rc_owner_write(&rc.owner, address, length, seed);
    rc_expect_remote(&remote, seed);

    rkey = rc_unpack(&remote);
    test_write_pattern(rc.local, length, seed + 1);
    UCS_EXPECT(rc_put(rc.ep, rc.local, length, address, &rkey, NULL),
               UCS_INPROGRESS);
    rc_node_flush(&rc.node);
    rc_release(&rkey);
    rc_owner_expect(&rc.owner, address, length, seed + 1);
}

/* Two settings, and the counter that shows their effect */
static const char *const paths[][3] = {{"1g", "off", "kernel_launches"},
                                       {"0", "off", "memcpy_launches"},
                                       {"1g", "on", "detours"}};

START_TEST(transfers_cross_any_seam)
{
    const size_t num_chunks = 6;
    uint64_t random         = 1;
    rc_remote_t range;

    setenv("UCX_CUDA_IPC_RC_KERNEL_MAX_SIZE", paths[_i][0], 1);
    setenv("UCX_CUDA_IPC_RC_DETOUR", paths[_i][1], 1);
    rc_setup();
    range = rc_owner_alloc(&rc.owner, TEST_ALLOC_VMM,
                           num_chunks * RC_CHUNK_SIZE, RC_NO_PATTERN);
    for (size_t seam = 1; seam < num_chunks; ++seam) {
        exchange(range.address + (seam * RC_CHUNK_SIZE) - 1, 2, 3);
    }

    for (uint32_t seed = 10; seed < 30; seed += 2) {
        const size_t length = 1 + test_random(&random, RC_BUFFER_SIZE);

        exchange(range.address + test_random(&random, range.length - length),
                 length, seed);
    }

    ck_assert_uint_eq(test_rc_counter("mappings_created"), 1 + num_chunks);
    ck_assert_uint_gt(test_rc_counter(paths[_i][2]), 0);
    rc_teardown();
}
END_TEST

START_TEST(a_range_shrinks_and_grows_while_in_use)
{
    const rc_remote_t range    = rc_owner_alloc(&rc.owner, TEST_ALLOC_VMM,
                                                3 * RC_CHUNK_SIZE, 3);
    const uint64_t last        = range.address + (2 * RC_CHUNK_SIZE);
    const rc_remote_t head     = rc_owner_pack(&rc.owner, range.address, MIB);
    const rc_remote_t tail     = rc_owner_pack(&rc.owner, last - 100, 200);
    uct_rkey_bundle_t head_key = rc_unpack(&head), tail_key;
    rc_remote_t over_gap;

    /* While nothing uses the old chunk, the new one just takes its place */
    exchange(last - 100, 200, 4);
    rc_owner_unmap_chunk(&rc.owner, last);
    over_gap = rc_owner_pack(&rc.owner, last - 100, 200);
    expect_unreachable(&over_gap);
    test_log_expect("a gap");
    rc_owner_map_chunk(&rc.owner, last);
    exchange(last - 100, 200, 6);
    rc_expect_late_key_refused(&tail);
    ck_assert_uint_eq(test_rc_counter("mappings_created"), 1 + 3 + 1);

    /* And a key that is still unpacked does not serve the old one */
    over_gap = rc_owner_pack(&rc.owner, last - 100, 200);
    tail_key = rc_unpack(&over_gap);
    rc_owner_unmap_chunk(&rc.owner, last);
    rc_owner_map_chunk(&rc.owner, last);
    exchange(last - 100, 200, 8);
    UCS_EXPECT(rc_get(rc.ep, rc.local, 1, last, &tail_key, NULL),
               UCS_ERR_INVALID_ADDR);
    test_log_expect("has been freed");
    rc_release(&tail_key);

    UCS_EXPECT(rc_get(rc.ep, rc.local, MIB, head.address, &head_key, NULL),
               UCS_INPROGRESS);
    rc_node_flush(&rc.node);
    test_expect_pattern(rc.local, MIB, 3);
    rc_release(&head_key);
    rc_owner_free(&rc.owner, &range);
    rc_await_open_mappings(1);
}
END_TEST

START_TEST(a_pool_is_imported_once)
{
    const rc_remote_t anchor = rc_owner_alloc(&rc.owner, TEST_ALLOC_POOL, 4096,
                                              3);
    uct_rkey_bundle_t first = rc_unpack(&anchor), second = rc_unpack(&anchor);

    for (uint32_t seed = 10; seed < 30; seed += 2) {
        const rc_remote_t remote = rc_owner_alloc(&rc.owner, TEST_ALLOC_POOL,
                                                  seed * 3001UL, RC_NO_PATTERN);

        exchange(remote.address + 1, remote.length - 1, seed);
        rc_owner_free(&rc.owner, &remote);
    }

    rc_release(&first);
    rc_expect_remote(&anchor, 3);
    rc_release(&second);
    ck_assert_uint_eq(test_rc_counter("mappings_created"), 2);
}
END_TEST

/* After a rendezvous by put, the sender drops its key only once the receiver
 * may have freed the buffer */
START_TEST(a_late_key_does_not_spoil_the_next_pool_buffer)
{
    const rc_remote_t anchor = rc_owner_alloc(&rc.owner, TEST_ALLOC_POOL, 4096,
                                              3);
    rc_remote_t old = rc_owner_alloc(&rc.owner, TEST_ALLOC_POOL, MIB, 4), fresh;
    uct_rkey_bundle_t old_key = rc_unpack(&old), fresh_key;

    rc_owner_free(&rc.owner, &old);
    fresh = rc_owner_alloc(&rc.owner, TEST_ALLOC_POOL, 2 * MIB, 5);
    ck_assert_uint_eq(fresh.address, old.address);
    fresh_key = rc_unpack(&fresh);
    rc_release(&old_key);
    rc_expect_late_key_refused(&old);

    test_sleep_ms(300);
    rc_expect_remote(&fresh, 5);
    rc_release(&fresh_key);
    rc_expect_late_key_refused(&old);
    rc_expect_remote(&anchor, 3);
}
END_TEST

/* On a GPU, a pointer into the trimmed block spoils the imports from the block
 * that takes its place, whether or not the two buffers overlap */
START_TEST(a_trimmed_block_loses_its_pointers_first)
{
    const emu_control_t *emulator = test_emulator();
    rc_remote_t pad, old, fresh;
    uct_rkey_bundle_t old_key;
    void *pointer;

    /* It keeps the pool alive, and fills a block of its own */
    rc_owner_alloc(&rc.owner, TEST_ALLOC_POOL, 32 * MIB, RC_NO_PATTERN);
    pad     = rc_owner_alloc(&rc.owner, TEST_ALLOC_POOL, MIB, RC_NO_PATTERN);
    old     = rc_owner_alloc(&rc.owner, TEST_ALLOC_POOL, 4096, 4);
    old_key = rc_unpack(&old);

    /* The pin keeps the reaper from freeing the old pointer */
    UCS_CHECK(uct_rkey_ptr(rc.node.component, &old_key, old.address, &pointer));
    rc_owner_free(&rc.owner, &old);
    rc_owner_free(&rc.owner, &pad);
    fresh = rc_owner_alloc(&rc.owner, TEST_ALLOC_POOL, _i ? 2 * MIB : 4096, 5);
    ck_assert_uint_eq(fresh.address, pad.address);
    rc_expect_remote(&fresh, 5);
    if (emulator != NULL) {
        ck_assert_uint_eq(emulator->num_objects(EMU_OBJECT_POOL_IMPORT), 0);
    }
    rc_release(&old_key);
}
END_TEST

START_TEST(private_memory_is_unreachable_with_one_log_line)
{
    static const struct {
        test_alloc_kind_t kind;
        const char *remedy;
    } cases[] = {{TEST_ALLOC_DEFAULT_POOL, "create a pool with"},
                 {TEST_ALLOC_VMM_PRIVATE, "give cuMemCreate"},
                 {TEST_ALLOC_MANAGED, "allocate it with cudaMalloc"}};

    for (size_t i = 0; i < TEST_ARRAY_SIZE(cases); ++i) {
        const rc_remote_t remote = rc_owner_alloc(&rc.owner, cases[i].kind,
                                                  4096, 3);

        expect_unreachable(&remote);
        test_log_expect(cases[i].remedy);
        expect_unreachable(&remote);
        test_log_expect_none();
    }

    ck_assert_uint_eq(test_rc_counter("keys_unreachable"),
                      2 * TEST_ARRAY_SIZE(cases));
}
END_TEST

START_TEST(a_known_private_buffer_costs_one_driver_call)
{
    static const test_alloc_kind_t kinds[] = {TEST_ALLOC_DEFAULT_POOL,
                                              TEST_ALLOC_VMM_PRIVATE,
                                              TEST_ALLOC_MANAGED};
    const emu_control_t *emulator          = test_require_emulator();
    test_allocator_t allocator;
    char key[RC_KEY_MAX];
    CUdeviceptr buffer;
    uint64_t calls;

    CU_CHECK(test_allocator_init(&allocator, kinds[_i], 0));
    CU_CHECK(test_alloc(&allocator, 4096, &buffer));
    rc_node_pack_key(&rc.node, buffer, 4096, key);
    calls = emulator->num_calls("cuPointerGetAttributes");
    rc_node_pack_key(&rc.node, buffer, 4096, key);
    ck_assert_uint_eq(emulator->num_calls("cuPointerGetAttributes") - calls, 1);
    CU_CHECK(test_free(&allocator, buffer, 4096));
    CU_CHECK(test_allocator_cleanup(&allocator));
}
END_TEST

static void copy_within_process(test_allocator_t *allocator, rc_node_t *other,
                                uct_ep_h ep)
{
    const size_t length = RC_CHUNK_SIZE + 1001;
    rc_remote_t target  = {.length = length};
    uct_rkey_bundle_t rkey;
    CUdeviceptr source, memory;

    CU_CHECK(test_alloc(allocator, length, &source));
    CU_CHECK(test_alloc(allocator, length, &memory));
    test_write_pattern(source, length, 3 + allocator->kind);
    target.address = memory;
    rc_node_pack_key(other, target.address, length, target.key);

    rkey = rc_unpack(&target);
    UCS_EXPECT(rc_put(ep, source, length, target.address, &rkey, NULL),
               UCS_INPROGRESS);
    rc_node_flush(&rc.node);
    test_expect_pattern(memory, length, 3 + allocator->kind);

    /* The kernel would fault */
    CU_CHECK(test_free(allocator, memory, length));
    UCS_EXPECT(rc_put(ep, source, length, target.address, &rkey, NULL),
               UCS_ERR_INVALID_ADDR);
    test_log_expect("has been freed");
    rc_release(&rkey);
    CU_CHECK(test_free(allocator, source, length));
}

START_TEST(two_workers_of_one_process_copy_any_memory)
{
    test_allocator_t allocator;
    rc_node_t other;
    uct_ep_h ep;

    rc_node_open(&other);
    ep = rc_node_connect(&rc.node, &other.address);
    for (test_alloc_kind_t kind = 0; kind < TEST_ALLOC_LAST; ++kind) {
        CU_CHECK(test_allocator_init(&allocator, kind, RC_CHUNK_SIZE));
        copy_within_process(&allocator, &other, ep);
        CU_CHECK(test_allocator_cleanup(&allocator));
    }

    ck_assert_uint_eq(test_rc_counter("copies"), TEST_ALLOC_LAST);
    ck_assert_uint_eq(test_rc_counter("mappings_created"), 1);
    uct_ep_destroy(ep);
    rc_node_close(&other);
}
END_TEST

int main(void)
{
    Suite *suite    = suite_create("allocators");
    TCase *defaults = test_add_case(suite, "defaults", rc_setup, rc_teardown);
    TCase *settings = test_add_case(suite, "settings", NULL, NULL);

    tcase_add_loop_test(settings, transfers_cross_any_seam, 0,
                        TEST_ARRAY_SIZE(paths));
    tcase_add_test(defaults, a_range_shrinks_and_grows_while_in_use);
    tcase_add_test(defaults, a_pool_is_imported_once);
    tcase_add_test(defaults, a_late_key_does_not_spoil_the_next_pool_buffer);
    tcase_add_loop_test(defaults, a_trimmed_block_loses_its_pointers_first, 0,
                        2);
    tcase_add_test(defaults, private_memory_is_unreachable_with_one_log_line);
    tcase_add_loop_test(defaults, a_known_private_buffer_costs_one_driver_call,
                        0, 3);
    tcase_add_test(defaults, two_workers_of_one_process_copy_any_memory);
    return test_run_suite(suite);
}
