/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Keys, addresses, and the cache of mappings */

#include "rc_fixture.h"

#include <stdlib.h>


START_TEST(an_allocation_is_mapped_once)
{
    for (size_t length = 1; length <= RC_BUFFER_SIZE; length *= 16) {
        const rc_remote_t part = rc_owner_pack(&rc.owner, rc.remote.address,
                                               length);

        rc_expect_remote(&part, RC_REMOTE_SEED);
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
        const rc_remote_t remote = rc_owner_alloc(&rc.owner, TEST_ALLOC_PLAIN,
                                                  reused_lengths[_i], seed);

        rc_expect_remote(&remote, seed);
        rc_owner_free(&rc.owner, &remote);
        num_reused += (remote.address == previous);
        previous = remote.address;
    }

    ck_assert_uint_gt(num_reused, 0);
    rc_await_open_mappings(1);
}
END_TEST

START_TEST(a_registration_follows_its_address)
{
    CUdeviceptr first = test_alloc_pattern(RC_BUFFER_SIZE, 3), second;
    rc_remote_t stale = {.address = first, .length = RC_BUFFER_SIZE},
                fresh = stale;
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
    rc_expect_remote(&fresh, 4);
}
END_TEST


START_TEST(closing_can_be_turned_off)
{
    setenv("UCX_CUDA_IPC_RC_CLOSE_MAPPINGS", "n", 1);
    rc_setup();
    for (uint32_t seed = 10; seed < 13; ++seed) {
        const rc_remote_t remote = rc_owner_alloc(&rc.owner, TEST_ALLOC_PLAIN,
                                                  RC_BUFFER_SIZE, seed);

        rc_expect_remote(&remote, seed);
        rc_owner_free(&rc.owner, &remote);
    }
    test_sleep_ms(700);
    ck_assert_uint_eq(test_rc_counter("mappings_open"), 4);

    /* An owner's end is noticed all the same */
    rc.owner_is_gone = true;
    rc_owner_stop(&rc.owner);
    while (rc_put_at(rc.ep, 0, 1, NULL) != UCS_ERR_CONNECTION_RESET) {
        rc_node_progress_a_while(&rc.node);
    }
    ck_assert_uint_eq(test_rc_counter("mappings_open"), 4);
    rc_teardown();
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


    tcase_add_test(mapping, a_damaged_key_is_refused);
    tcase_add_test(mapping, a_foreign_address_is_unreachable);
    tcase_add_test(mapping, rkey_ptr_points_into_the_peer);
    tcase_add_test(settings, closing_can_be_turned_off);
    return test_run_suite(suite);
}
