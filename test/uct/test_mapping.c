/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Keys, addresses, and the cache of mappings */

#include "rc_fixture.h"

#include <stdlib.h>

/* Reads all of the memory into the local buffer */
static void expect_remote(const rc_remote_t *remote, uint32_t seed)
{
    uct_rkey_bundle_t rkey;

    UCS_CHECK(uct_rkey_unpack(rc.node.component, remote->key, &rkey));
    UCS_EXPECT(rc_get(rc.ep, rc.local, remote->length, remote->address, &rkey,
                      NULL),
               UCS_INPROGRESS);
    rc_node_flush(&rc.node);
    UCS_CHECK(uct_rkey_release(rc.node.component, &rkey));
    test_expect_pattern(rc.local, remote->length, seed);
}

static void await_open_mappings(uint64_t count)
{
    while (test_rc_counter("mappings_open") > count) {
        test_sleep_ms(10);
    }
}

START_TEST(an_allocation_is_mapped_once)
{
    for (size_t length = 1; length <= RC_BUFFER_SIZE; length *= 16) {
        const rc_remote_t part = rc_owner_pack(&rc.owner, rc.remote.address,
                                               length);

        expect_remote(&part, RC_REMOTE_SEED);
    }
    ck_assert_uint_eq(test_rc_counter("mappings_created"), 1);
}
END_TEST

/* The driver carves small allocations out of larger blocks */
static const size_t reused_lengths[] = {1000, RC_BUFFER_SIZE};

START_TEST(a_reused_address_gets_a_new_mapping)
{
    uint64_t previous   = 0;
    unsigned num_reused = 0;

    for (uint32_t seed = 10; seed < 30; ++seed) {
        const rc_remote_t remote = rc_owner_alloc(&rc.owner, RC_MEMORY_PLAIN,
                                                  reused_lengths[_i], seed);

        expect_remote(&remote, seed);
        rc_owner_free(&rc.owner, &remote);
        num_reused += (remote.address == previous);
        previous = remote.address;
    }

    ck_assert_uint_gt(num_reused, 0);
    await_open_mappings(1 + 20 - num_reused);
}
END_TEST

START_TEST(a_registration_follows_its_address)
{
    CUdeviceptr first = test_alloc_pattern(RC_BUFFER_SIZE, 3), second;
    rc_remote_t stale = {first, RC_BUFFER_SIZE, {0}}, fresh = stale;
    uct_rkey_bundle_t rkey;
    uct_mem_h memh;

    UCS_CHECK(uct_md_mem_reg(rc.node.md, (void *)first, RC_BUFFER_SIZE,
                             UCT_MD_MEM_ACCESS_RMA, &memh));
    UCS_CHECK(uct_md_mkey_pack(rc.node.md, memh, stale.key));
    CU_CHECK(cuMemFree(first));
    second = test_alloc_pattern(RC_BUFFER_SIZE, 4);
    ck_assert_uint_eq(second, first);
    UCS_CHECK(uct_md_mkey_pack(rc.node.md, memh, fresh.key));
    UCS_CHECK(uct_md_mem_dereg(rc.node.md, memh));

    UCS_EXPECT(uct_rkey_unpack(rc.node.component, stale.key, &rkey),
               UCS_ERR_UNREACHABLE);
    expect_remote(&fresh, 4);
}
END_TEST

START_TEST(a_mapping_stays_while_a_copy_uses_it)
{
    rc_remote_t old = rc_owner_alloc(&rc.owner, RC_MEMORY_PLAIN, RC_BUFFER_SIZE,
                                     3),
                replacement;
    uct_rkey_bundle_t rkey;
    rc_completion_t comp;
    test_gate_t gate;

    rc_hold(rc.ep, &gate);
    rc_completion_init(&comp, 2);
    UCS_CHECK(uct_rkey_unpack(rc.node.component, old.key, &rkey));
    UCS_EXPECT(rc_get(rc.ep, rc.local, 64, old.address, &rkey, &comp),
               UCS_INPROGRESS);
    UCS_EXPECT(rc_get(rc.ep, rc.local + 64, 64, old.address + 64, &rkey, &comp),
               UCS_INPROGRESS);
    UCS_CHECK(uct_rkey_release(rc.node.component, &rkey));

    rc_owner_free(&rc.owner, &old);
    replacement = rc_owner_alloc(&rc.owner, RC_MEMORY_PLAIN, RC_BUFFER_SIZE, 4);
    UCS_CHECK(uct_rkey_unpack(rc.node.component, replacement.key, &rkey));
    UCS_CHECK(uct_rkey_release(rc.node.component, &rkey));

    /* The second get is still gathered, so a close would not wait for it */
    test_gate_cleanup(&gate);
    test_sleep_ms(300);
    UCS_CHECK(rc_node_wait(&rc.node, &comp));
    await_open_mappings(2);
}
END_TEST

START_TEST(closing_can_be_turned_off)
{
    setenv("UCX_CUDA_IPC_RC_CLOSE_MAPPINGS", "n", 1);
    rc_setup();
    for (uint32_t seed = 10; seed < 13; ++seed) {
        const rc_remote_t remote = rc_owner_alloc(&rc.owner, RC_MEMORY_PLAIN,
                                                  RC_BUFFER_SIZE, seed);

        expect_remote(&remote, seed);
        rc_owner_free(&rc.owner, &remote);
    }
    test_sleep_ms(300);
    ck_assert_uint_eq(test_rc_counter("mappings_open"), 4);
    rc_teardown();
}
END_TEST

START_TEST(memory_that_cannot_be_exported_is_unreachable)
{
    const rc_remote_t remote = rc_owner_alloc(&rc.owner, RC_MEMORY_POOL, 4096,
                                              3);
    uct_rkey_bundle_t rkey;

    UCS_EXPECT(uct_rkey_unpack(rc.node.component, remote.key, &rkey),
               UCS_ERR_UNREACHABLE);
    ck_assert_uint_eq(test_rc_counter("keys_unreachable"), 1);
}
END_TEST

START_TEST(a_damaged_key_is_refused)
{
    uct_rkey_bundle_t rkey;
    uct_md_attr_t attr;

    UCS_CHECK(uct_md_query(rc.node.md, &attr));
    for (size_t bit = 0; bit < 8 * attr.rkey_packed_size; ++bit) {
        rc_remote_t remote = rc.remote;

        remote.key[bit / 8] ^= 1 << (bit % 8);
        UCS_EXPECT(uct_rkey_unpack(rc.node.component, remote.key, &rkey),
                   UCS_ERR_INVALID_PARAM);
        test_log_expect("refusing a cuda_rc key");
    }
}
END_TEST

START_TEST(a_foreign_address_is_unreachable)
{
    rc_address_t address            = rc.owner.address;
    const uct_device_addr_t *device = (const uct_device_addr_t *)address.device;
    const uct_iface_addr_t *iface   = (const uct_iface_addr_t *)address.iface;
    char *const machine_version_user[] = {&address.device[0], &address.iface[0],
                                          &address.iface[1]};

    ck_assert(uct_iface_is_reachable(rc.node.iface, device, iface));
    for (size_t i = 0; i < TEST_ARRAY_SIZE(machine_version_user); ++i) {
        *machine_version_user[i] ^= 0x40;
        ck_assert(!uct_iface_is_reachable(rc.node.iface, device, iface));
        *machine_version_user[i] ^= 0x40;
    }
}
END_TEST

START_TEST(rkey_ptr_points_into_the_peer)
{
    void *pointer;

    UCS_CHECK(uct_rkey_ptr(rc.node.component, &rc.rkey, rc.remote.address + 100,
                           &pointer));
    test_write_pattern((CUdeviceptr)pointer, 5000, 6);
    rc_owner_expect(&rc.owner, rc.remote.address + 100, 5000, 6);
    UCS_EXPECT(uct_rkey_ptr(rc.node.component, &rc.rkey,
                            rc.remote.address + RC_BUFFER_SIZE, &pointer),
               UCS_ERR_INVALID_ADDR);
}
END_TEST

int main(void)
{
    Suite *suite    = suite_create("mapping");
    TCase *mapping  = test_add_case(suite, "defaults", rc_setup, rc_teardown);
    TCase *settings = test_add_case(suite, "settings", NULL, NULL);

    tcase_add_test(mapping, an_allocation_is_mapped_once);
    tcase_add_loop_test(mapping, a_reused_address_gets_a_new_mapping, 0,
                        TEST_ARRAY_SIZE(reused_lengths));
    tcase_add_test(mapping, a_registration_follows_its_address);
    tcase_add_test(mapping, a_mapping_stays_while_a_copy_uses_it);
    tcase_add_test(mapping, memory_that_cannot_be_exported_is_unreachable);
    tcase_add_test(mapping, a_damaged_key_is_refused);
    tcase_add_test(mapping, a_foreign_address_is_unreachable);
    tcase_add_test(mapping, rkey_ptr_points_into_the_peer);
    tcase_add_test(settings, closing_can_be_turned_off);
    return test_run_suite(suite);
}
