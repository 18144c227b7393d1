/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Nothing is staged that stock moves directly. Neither side's protocol tells
 * what the other chose, so this counts the bytes that the GPUs copy. */

#include "rc_fixture.h"
#include "rc_job.h"

#include <stdio.h>
#include <stdlib.h>

#define NUM_LENGTHS 49
#define MAX_LENGTH  ((size_t)1 << (NUM_LENGTHS / 2))

/* Each verb with and without the hint that more will follow */
#define NUM_WAYS (2 * RC_NUM_VERBS)

#define NUM_CELLS (RC_NUM_KINDS * NUM_WAYS * NUM_LENGTHS)

typedef struct {
    size_t kind, length;
    rc_verb_t verb;
    bool is_multi;
} cell_t;

static bool is_wanted[NUM_CELLS];
static _Atomic uint64_t *bytes_copied; /* By cell, in both processes */

/* The lengths are the powers of two, and half as much again */
static cell_t cell_at(size_t index)
{
    const size_t step = index % NUM_LENGTHS;
    const size_t way  = (index / NUM_LENGTHS) % NUM_WAYS;

    return (cell_t){.kind     = index / NUM_LENGTHS / NUM_WAYS,
                    .length   = ((2 + (step % 2)) << (step / 2)) / 2,
                    .verb     = way / 2,
                    .is_multi = way % 2};
}

static void count_bytes(test_ucp_t *ucp)
{
    const emu_control_t *emulator = test_emulator();
    test_ucp_window_t windows[RC_NUM_KINDS];
    test_allocator_t allocators[RC_NUM_KINDS];
    CUdeviceptr buffers[RC_NUM_KINDS];

    for (size_t i = 0; i < RC_NUM_KINDS; ++i) {
        CU_CHECK(test_allocator_init(&allocators[i], rc_kinds[i], MAX_LENGTH));
        CU_CHECK(test_alloc(&allocators[i], MAX_LENGTH, &buffers[i]));
        test_ucp_window_open(ucp, buffers[i], MAX_LENGTH, &windows[i]);
    }

    for (size_t i = 0; i < NUM_CELLS; ++i) {
        const cell_t cell               = cell_at(i);
        const ucp_request_param_t param = {
                .op_attr_mask = cell.is_multi ? UCP_OP_ATTR_FLAG_MULTI_SEND :
                                                0};
        const uint64_t before = emulator->num_bytes_copied();

        if (is_wanted[i]) {
            rc_job_transfer(ucp, cell.verb, buffers[cell.kind], cell.length,
                            &windows[cell.kind], &param);
            bytes_copied[i] += emulator->num_bytes_copied() - before;

            /* The peer's next message might cause a copy here */
            test_peer_barrier(ucp->peer);
        }
    }

    for (size_t i = 0; i < RC_NUM_KINDS; ++i) {
        test_ucp_window_close(ucp, &windows[i]);
    }
}

static void sweep(test_ucp_options_t options, const char *tls)
{
    options.tls  = tls;
    bytes_copied = rc_job_share(NUM_CELLS * sizeof(*bytes_copied));
    rc_job_run((rc_job_t){options, count_bytes});
}

/* A staged message is copied twice */
static bool is_direct(size_t index)
{
    return bytes_copied[index] == cell_at(index).length;
}

static void expect_stock_to_stage_too(const test_ucp_options_t *options,
                                      const char *gets)
{
    unsigned num_faults = 0;

    setenv("UCX_CUDA_IPC_ENABLE_GET_ZCOPY", gets, 1);
    sweep(*options, "^cuda_rc");
    for (size_t i = 0; i < NUM_CELLS; ++i) {
        const cell_t cell = cell_at(i);

        if (is_wanted[i] && is_direct(i)) {
            printf("%s, verb %d, multi %d, %zu bytes: direct with gets %s\n",
                   test_alloc_names[rc_kinds[cell.kind]], cell.verb,
                   cell.is_multi, cell.length, gets);
            ++num_faults;
        }
    }

    ck_assert_msg(num_faults == 0, "only stock moves %u cells directly",
                  num_faults);
}

static void see_both_gpus(bool is_first)
{
    setenv("CUDA_VISIBLE_DEVICES", is_first ? "0,1" : "1,0", 1);
}

static const struct {
    void (*place)(bool is_first);
    const char *nvlink;
} topologies[] = {{NULL, "0"},
                  {NULL, "1"},
                  {see_both_gpus, "0"},
                  {see_both_gpus, "1"},
                  {rc_job_take_a_gpu_each, "0"},
                  {rc_job_take_a_gpu_each, "1"}};

static void setup(void)
{
    test_require_emulator();
    test_log_capture();
    setenv(EMU_ENV_DEVICES, "2", 1);

    /* So that every copy is one memcpy. UCP knows nothing of these. */
    setenv("UCX_CUDA_IPC_RC_KERNEL_MAX_SIZE", "0", 1);
    setenv("UCX_CUDA_IPC_RC_PEER_KERNEL_MAX_SIZE", "0", 1);
    setenv("UCX_CUDA_IPC_RC_DETOUR", "off", 1);
}

START_TEST(nothing_is_staged_that_stock_moves_directly)
{
    const test_ucp_options_t options = {.prepare = topologies[_i / 2].place,
                                        .peer_error_mode = _i % 2};

    if (options.peer_error_mode) {
        test_require_tcp();
    }

    setenv(EMU_ENV_NVLINK, topologies[_i / 2].nvlink, 1);
    for (size_t i = 0; i < NUM_CELLS; ++i) {
        /* The kinds have the same protocols, and long staged copies are slow */
        is_wanted[i] = (cell_at(i).kind == 0) ||
                       (cell_at(i).length <= MAX_LENGTH / 64);
    }

    sweep(options, NULL);
    for (size_t i = 0; i < NUM_CELLS; ++i) {
        is_wanted[i] = is_wanted[i] && !is_direct(i);
    }

    /* The longest message of plain memory, by each verb */
    for (size_t way = 1; way <= NUM_WAYS; ++way) {
        ck_assert(is_direct((way * NUM_LENGTHS) - 1));
    }
    expect_stock_to_stage_too(&options, "auto");
    expect_stock_to_stage_too(&options, "on");
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("direct");
    TCase *sizes = test_add_case(suite, "sizes", setup, NULL);

    tcase_add_loop_test(sizes, nothing_is_staged_that_stock_moves_directly, 0,
                        2 * TEST_ARRAY_SIZE(topologies));
    return test_run_suite(suite);
}
