/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* What a profiler sees */

#include "cases.h"
#include "ext_fixture.h"
#include "nvtx_spy.h"

#include <dlfcn.h>
#include <stdlib.h>

#define WAIT     "ucp_ext wait"
#define TRANSFER "ucp_ext transfer"
#define BATCH    "cuda_rc batch"

static nvtx_spy_count_t count(const char *message)
{
    void *spy = dlopen(NVTX_SPY_LIBRARY, RTLD_LAZY | RTLD_NOLOAD);
    nvtx_spy_count_t (*read_count)(const char *);

    ck_assert_msg(spy != NULL, "nothing has loaded " NVTX_SPY_LIBRARY);
    read_count = dlsym(spy, "nvtx_spy_count");
    return read_count(message);
}

static void expect_ranges(const char *message, unsigned begun, unsigned ended)
{
    const nvtx_spy_count_t seen = count(message);

    ck_assert_msg((seen.begun == begun) && (seen.ended == ended),
                  "\"%s\": %u begun and %u ended, not %u and %u", message,
                  seen.begun, seen.ended, begun, ended);
}

static void put_one_and_cancel_one(const ext_buffer_t *buffer,
                                   const test_ucp_window_t *window)
{
    ext_slow_t slow = ext_slow_create();
    void *requests[2];

    for (size_t i = 0; i < TEST_ARRAY_SIZE(requests); ++i) {
        requests[i] = ucp_ext_put_nbx(ext, ucp->ep, buffer->data,
                                      buffer->length, window->address,
                                      window->rkey, slow.stream, NULL);
    }
    expect_ranges(WAIT, 2, 0);

    ucp_ext_request_cancel(ext, requests[1]);
    UCS_EXPECT(ext_wait(requests[1]), UCS_ERR_CANCELED);
    expect_ranges(TRANSFER, 0, 0);

    ext_slow_finish(&slow);
    UCS_CHECK(ext_wait(requests[0]));
    ext_linger();
    expect_ranges(WAIT, 2, 2);
    expect_ranges(TRANSFER, 1, 1);
    expect_ranges(BATCH, 1, 1);
}

static void a_put_shows_as_ranges(void)
{
    ext_buffer_t *buffer = ext_buffer_create(EXT_MEMORY_DEVICE, EXT_LARGE);
    test_ucp_window_t window;

    test_ucp_window_open(ucp, (CUdeviceptr)buffer->data, EXT_LARGE, &window);
    if (ucp->is_first) {
        put_one_and_cancel_one(buffer, &window);
    }
    test_ucp_window_close(ucp, &window);
}

START_TEST(waits_transfers_and_batches_are_ranges)
{
    static const test_ucp_options_t options = {
            .tls = "posix,cuda_copy,cuda_rc"};
    static const ext_step_t steps[] = {a_put_shows_as_ranges, NULL};

    setenv("NVTX_INJECTION64_PATH", NVTX_SPY_LIBRARY, 1);
    ext_run_pair(&options, steps);
}
END_TEST

void add_nvtx_case(Suite *suite)
{
    tcase_add_test(test_add_case(suite, "nvtx", NULL, NULL),
                   waits_transfers_and_batches_are_ranges);
}
