/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* An owner maps new VMM chunks under a registration that stands, as an
 * inference engine does when it sleeps and wakes */

#include "rc_fixture.h"

#include <test_ucp.h>

#include <stdlib.h>

#define LENGTH (3 * RC_CHUNK_SIZE)

enum {
    DEFAULTS,
    NO_STAGING,
    NO_HOOKS,
    NUM_RUNS
};

static test_allocator_t allocator;
static CUdeviceptr cache, local;
static test_ucp_window_t window;

static void sleep_from(test_ucp_t *ucp, size_t offset)
{
    for (; !ucp->is_first && (offset < LENGTH); offset += RC_CHUNK_SIZE) {
        CU_CHECK(cuMemUnmap(cache + offset, RC_CHUNK_SIZE));
    }
    test_ucp_barrier(ucp);
}

static void wake_from(test_ucp_t *ucp, size_t offset, uint32_t seed)
{
    if (!ucp->is_first) {
        for (; offset < LENGTH; offset += RC_CHUNK_SIZE) {
            CU_CHECK(test_alloc_refill(&allocator, cache + offset));
        }
        test_write_pattern(cache, LENGTH, seed);
    }
    test_ucp_barrier(ucp);
}

static void expect_get(test_ucp_t *ucp, ucs_status_t status, uint32_t seed)
{
    if (!ucp->is_first) {
        test_ucp_barrier(ucp);
        return;
    }

    UCS_EXPECT(test_ucp_wait(ucp, ucp_get_nbx(ucp->ep, (void *)local, LENGTH,
                                              window.address, window.rkey,
                                              &test_ucp_no_param)),
               status);
    if (status == UCS_OK) {
        test_expect_pattern(local, LENGTH, seed);
    } else {
        test_log_expect("has been freed");
    }
    test_ucp_barrier(ucp);
}

static void sleep_and_wake(test_ucp_t *ucp)
{
    const ucp_mem_map_params_t same_range = {
            .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                          UCP_MEM_MAP_PARAM_FIELD_LENGTH,
            .address = (void *)cache,
            .length  = LENGTH};

    expect_get(ucp, UCS_OK, 1);
    sleep_from(ucp, 0);
    wake_from(ucp, 0, 2);
    expect_get(ucp, UCS_OK, 2);

    sleep_from(ucp, RC_CHUNK_SIZE);
    expect_get(ucp, UCS_ERR_INVALID_ADDR, 0);
    wake_from(ucp, RC_CHUNK_SIZE, 3);
    expect_get(ucp, UCS_OK, 3);

    /* A later registration of the range does not revive the key */
    UCS_CHECK(ucp_mem_unmap(ucp->context, window.memh));
    sleep_from(ucp, 0);
    wake_from(ucp, 0, 4);
    UCS_CHECK(ucp_mem_map(ucp->context, &same_range, &window.memh));
    test_ucp_barrier(ucp);
    expect_get(ucp, UCS_ERR_INVALID_ADDR, 0);
}

static void run(test_ucp_t *ucp)
{
    test_log_capture();
    CU_CHECK(test_allocator_init(&allocator, TEST_ALLOC_VMM, RC_CHUNK_SIZE));
    CU_CHECK(test_alloc(&allocator, LENGTH, &cache));
    test_write_pattern(cache, LENGTH, 1);
    local = test_alloc_pattern(LENGTH, 0);

    test_ucp_window_open(ucp, cache, LENGTH, &window);
    sleep_and_wake(ucp);
    test_ucp_window_close(ucp, &window);
    ck_assert_uint_eq(test_rc_counter("bytes"), ucp->is_first ? 3 * LENGTH : 0);
    test_log_expect_none();
}

START_TEST(a_key_follows_remaps_while_its_registration_stands)
{
    setenv("UCX_CUDA_IPC_RC_STAGING", (_i == NO_STAGING) ? "n" : "y", 1);
    if (_i == NO_HOOKS) {
        rc_forbid_hooks();
    }
    test_ucp_run_pair(&(test_ucp_options_t){.tls = NULL}, run);
}
END_TEST

START_TEST(so_does_a_key_to_the_processes_own_memory)
{
    uct_md_h md        = rc_md_open("cuda_staging");
    rc_remote_t remote = {.length = RC_CHUNK_SIZE};
    uct_mem_h memh;

    CU_CHECK(test_allocator_init(&allocator, TEST_ALLOC_VMM_PRIVATE,
                                 RC_CHUNK_SIZE));
    CU_CHECK(test_alloc(&allocator, remote.length, &cache));
    remote.address = cache;
    UCS_CHECK(uct_md_mem_reg(md, (void *)cache, remote.length,
                             UCT_MD_MEM_ACCESS_RMA, &memh));
    rc_node_pack_key(&rc.node, cache, remote.length, remote.key);

    CU_CHECK(cuMemUnmap(cache, RC_CHUNK_SIZE));
    CU_CHECK(test_alloc_refill(&allocator, cache));
    test_write_pattern(cache, remote.length, 5);
    rc_expect_remote(&remote, 5);

    UCS_CHECK(uct_md_mem_dereg(md, memh));
    UCS_EXPECT(uct_rkey_unpack(rc.node.component, remote.key,
                               &(uct_rkey_bundle_t){0}),
               UCS_ERR_UNREACHABLE);
    CU_CHECK(test_free(&allocator, cache, remote.length));
    uct_md_close(md);
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("remap");
    TCase *remap = test_add_case(suite, "remap", NULL, NULL);
    TCase *own   = test_add_case(suite, "own", rc_setup, rc_teardown);

    tcase_add_loop_test(remap,
                        a_key_follows_remaps_while_its_registration_stands, 0,
                        NUM_RUNS);
    tcase_add_test(own, so_does_a_key_to_the_processes_own_memory);
    return test_run_suite(suite);
}
