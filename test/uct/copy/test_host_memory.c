/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* A host buffer of this process, and a peer's GPU buffer */

#include "rc_fixture.h"

#include <test_ucp.h>
#include <tools/perf/gpu/test_pattern.h>

#include <stdlib.h>
#include <string.h>

#define MIB          ((size_t)1 << 20)
#define LONG         ((9 * MIB) + 5)
#define THREE_SLICES ((17 * MIB) + 5)
#define PAGE         32768
#define NUM_PAGES    100

typedef enum {
    PAGEABLE,
    PINNED,
    PINNED_AT_ITS_START,
    PINNED_IN_ITS_MIDDLE,
    NUM_HOST_KINDS
} host_kind_t;

/* Each test's process ends with it allocated */
static unsigned char *host;

static void alloc_host(host_kind_t kind)
{
    if (kind == PINNED) {
        CU_CHECK(cuMemHostAlloc((void **)&host, LONG, 0));
        return;
    }

    host = aligned_alloc(MIB, 18 * MIB);
    if (kind != PAGEABLE) {
        CU_CHECK(cuMemHostRegister(
                host + ((kind == PINNED_IN_ITS_MIDDLE) * MIB), 3 * MIB, 0));
    }
}

static void fill_host(size_t length, uint32_t seed)
{
    for (size_t i = 0; i < length; ++i) {
        host[i] = test_pattern_byte(seed, i);
    }
}

static void expect_host(size_t length, uint32_t seed)
{
    for (size_t i = 0; i < length; ++i) {
        if (host[i] != test_pattern_byte(seed, i)) {
            ck_abort_msg("byte %zu of the host buffer is wrong", i);
        }
    }
}

static void move(test_ucp_t *ucp, bool is_put, const test_ucp_window_t *window)
{
    UCS_CHECK(test_ucp_wait_asleep(
            ucp, is_put ? ucp_put_nbx(ucp->ep, host, LONG, window->address,
                                      window->rkey, &test_ucp_no_param) :
                          ucp_get_nbx(ucp->ep, host, LONG, window->address,
                                      window->rkey, &test_ucp_no_param)));
    UCS_CHECK(
            test_ucp_wait(ucp, ucp_ep_flush_nbx(ucp->ep, &test_ucp_no_param)));
}

static host_kind_t host_kind;

/* On UCX 1.19, UCP emulates these puts and gets */
static bool ucp_gives_us_host_buffers(void)
{
    unsigned major, minor, release;

    ucp_get_version(&major, &minor, &release);
    return minor >= 20;
}

static void put_and_get(test_ucp_t *ucp)
{
    const CUdeviceptr gpu = test_alloc_pattern(LONG, 1);
    test_ucp_window_t window;

    test_ucp_window_open(ucp, gpu, LONG, &window);
    if (ucp->is_first) {
        alloc_host(host_kind);
        move(ucp, false, &window);
        expect_host(LONG, 1);
        fill_host(LONG, 2);
        move(ucp, true, &window);
        ck_assert_uint_eq(test_rc_counter("bytes"),
                          ucp_gives_us_host_buffers() ? 2 * LONG : 0);
    }

    test_ucp_window_close(ucp, &window);
    test_expect_pattern(gpu, LONG, ucp->is_first ? 1 : 2);
}

START_TEST(ucp_puts_and_gets_by_cuda_rc)
{
    host_kind = _i;
    test_ucp_run_pair(&(test_ucp_options_t){.tls = NULL}, put_and_get);
}
END_TEST

/* From host to host, from host to GPU, and from GPU to host */
static void send_by_tags(test_ucp_t *ucp)
{
    const CUdeviceptr gpu = test_alloc_pattern(LONG, 0);

    alloc_host(PAGEABLE);
    for (uint32_t i = 0; i < 3; ++i) {
        const bool uses_gpu = (i == (ucp->is_first ? 2 : 1));
        void *buffer        = uses_gpu ? (void *)gpu : host;

        fill_host(LONG, ucp->is_first ? 1 + i : 0);
        test_write_pattern(gpu, LONG, ucp->is_first ? 1 + i : 0);
        UCS_CHECK(test_ucp_wait(
                ucp, ucp->is_first ?
                             ucp_tag_send_nbx(ucp->ep, buffer, LONG, 0,
                                              &test_ucp_no_param) :
                             ucp_tag_recv_nbx(ucp->worker, buffer, LONG, 0, 0,
                                              &test_ucp_no_param)));
        uses_gpu ? test_expect_pattern(gpu, LONG, 1 + i) :
                   expect_host(LONG, 1 + i);
        ck_assert((i > 0) || (test_rc_counter("copies") == 0));
    }
}

/* Also without cma, which a container often lacks the right to use */
START_TEST(messages_between_hosts_keep_their_lane)
{
    test_ucp_run_pair(&(test_ucp_options_t){.tls = _i ? "^cma" : NULL},
                      send_by_tags);
}
END_TEST

/* The GPU message comes first, so that the module knows of a context */
static void send_host_message_after_gpu_message(test_ucp_t *ucp)
{
    void *buffers[2] = {(void *)test_alloc_pattern(MIB, 1)};
    uint64_t bytes   = 0;

    alloc_host(PAGEABLE);
    fill_host(MIB, ucp->is_first ? 2 : 0);
    buffers[1] = host;
    for (int i = 0; i < 2; ++i) {
        bytes = test_rc_counter("bytes");
        UCS_CHECK(test_ucp_wait(
                ucp, ucp->is_first ?
                             ucp_tag_send_nbx(ucp->ep, buffers[i], MIB, 0,
                                              &test_ucp_no_param) :
                             ucp_tag_recv_nbx(ucp->worker, buffers[i], MIB, 0,
                                              0, &test_ucp_no_param)));
    }

    expect_host(MIB, 2);
    ck_assert_uint_eq(test_rc_counter("bytes"), bytes);
}

/* UCP takes the loopback device for slow, and would prefer the GPU to it */
START_TEST(messages_between_hosts_stay_on_tcp)
{
    test_ucp_run_pair(&(test_ucp_options_t){.peer_error_mode = true},
                      send_host_message_after_gpu_message);
}
END_TEST

/* In a process without a context, UCX's cuda_copy leaks a handle each time it
 * fails to allocate. The module does not allocate through ucs_malloc(). */
const char *__lsan_default_suppressions(void);
const char *__lsan_default_suppressions(void)
{
    return "leak:^ucs_malloc$";
}

static void receive_without_a_context(test_ucp_t *ucp)
{
    unsigned flags;
    int is_active;

    if (ucp->is_first) {
        UCS_CHECK(test_ucp_wait(
                ucp,
                ucp_tag_send_nbx(ucp->ep, (void *)test_alloc_pattern(LONG, 3),
                                 LONG, 0, &test_ucp_no_param)));
        return;
    }

    alloc_host(PAGEABLE);
    UCS_CHECK(test_ucp_wait(ucp, ucp_tag_recv_nbx(ucp->worker, host, LONG, 0, 0,
                                                  &test_ucp_no_param)));
    expect_host(LONG, 3);
    CU_CHECK(cuDevicePrimaryCtxGetState(0, &flags, &is_active));
    ck_assert(!is_active);
}

START_TEST(a_process_without_a_context_still_receives)
{
    test_ucp_run_pair(&(test_ucp_options_t){.tls = "sm,cuda_copy,cuda_rc",
                                            .second_has_no_context = true},
                      receive_without_a_context);
}
END_TEST

START_TEST(a_burst_of_pinned_pages_takes_kernels)
{
    alloc_host(PINNED);
    for (size_t i = 0; i < NUM_PAGES; ++i) {
        UCS_EXPECT(rc_get(rc.ep, (uintptr_t)host + (i * PAGE), PAGE,
                          rc.remote.address + (i * PAGE), &rc.rkey, NULL),
                   UCS_INPROGRESS);
    }

    rc_node_flush(&rc.node);
    expect_host(NUM_PAGES * PAGE, RC_REMOTE_SEED);
    ck_assert_uint_eq(test_rc_counter("memcpy_launches"), 1);
}
END_TEST

/* The put after it must wait, and the owner may free the buffer half-way */
START_TEST(a_pageable_copy_takes_a_slice_in_each_call)
{
    const bool is_freed      = _i;
    const rc_remote_t remote = rc_owner_alloc(&rc.owner, TEST_ALLOC_VMM,
                                              THREE_SLICES, 4);
    uct_rkey_bundle_t rkey   = rc_unpack(&remote);
    rc_completion_t comp;

    alloc_host(PAGEABLE);
    rc_completion_init(&comp, 1);
    UCS_EXPECT(rc_get(rc.ep, (uintptr_t)host, THREE_SLICES, remote.address,
                      &rkey, &comp),
               UCS_INPROGRESS);
    ck_assert_uint_eq(test_rc_counter("memcpy_launches"), 1);
    UCS_EXPECT(rc_put_at(rc.ep, 0, 1, NULL), UCS_ERR_NO_RESOURCE);
    uct_iface_progress(rc.node.iface);
    ck_assert_uint_le(test_rc_counter("memcpy_launches"), 2);

    if (is_freed) {
        rc_owner_free(&rc.owner, &remote);
        test_sleep_ms(700);
        UCS_EXPECT(rc_node_wait(&rc.node, &comp), UCS_ERR_INVALID_ADDR);
    } else {
        UCS_CHECK(rc_node_wait(&rc.node, &comp));
        expect_host(THREE_SLICES, 4);
    }
    rc_release(&rkey);
}
END_TEST

START_TEST(an_endpoint_ends_during_a_pageable_copy)
{
    rc_completion_t comp;

    alloc_host(PAGEABLE);
    rc_completion_init(&comp, 1);
    UCS_EXPECT(rc_put(rc.ep, (uintptr_t)host, RC_BUFFER_SIZE, rc.remote.address,
                      &rc.rkey, &comp),
               UCS_INPROGRESS);
    uct_ep_destroy(rc.ep);
    rc.ep = NULL;
    ck_assert_uint_eq(comp.num_calls, 1);
    ck_assert_uint_eq(test_rc_counter("bytes"), RC_BUFFER_SIZE);
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("host_memory");
    TCase *ucp   = test_add_case(suite, "ucp", NULL, NULL);
    TCase *uct   = test_add_case(suite, "uct", rc_setup, rc_teardown);

    tcase_add_loop_test(ucp, ucp_puts_and_gets_by_cuda_rc, 0, NUM_HOST_KINDS);
    tcase_add_loop_test(ucp, messages_between_hosts_keep_their_lane, 0, 2);
    tcase_add_test(ucp, messages_between_hosts_stay_on_tcp);
    tcase_add_test(ucp, a_process_without_a_context_still_receives);
    tcase_add_test(uct, a_burst_of_pinned_pages_takes_kernels);
    tcase_add_loop_test(uct, a_pageable_copy_takes_a_slice_in_each_call, 0, 2);
    tcase_add_test(uct, an_endpoint_ends_during_a_pageable_copy);
    return test_run_suite(suite);
}
