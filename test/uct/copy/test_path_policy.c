/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The path policy, for two processes on a model of a shared GPU. The clock is
 * the model's. */

/* NOLINTNEXTLINE(bugprone-suspicious-include) */
#include <uct/cuda_ipc_rc/copy/path_policy.c>

#include <test_common.h>
#include <test_ucx.h>

#define SWITCH_TIME (150 * UCX_CUDA_USEC)
#define KERNEL_TIME (8 * UCX_CUDA_USEC)
#define MIB         (1u << 20)
#define HOPS        10000

typedef struct {
    uct_cuda_rc_path_policy_t policy;
    uint32_t launched;
} process_t;

typedef struct {
    uint32_t length;
    bool computes;      /* The receiver then runs a kernel of its own */
    uint32_t max_pause; /* Or waits for up to this */
} traffic_t;

static process_t processes[2];
static const process_t *engine_owner;
static uint64_t now          = UCX_CUDA_SEC;
static uint64_t random_state = 1;
static unsigned num_switches, num_detours;

static void run_kernel(const process_t *process)
{
    if (engine_owner != process) {
        engine_owner = process;
        now += SWITCH_TIME;
        ++num_switches;
    }
    now += KERNEL_TIME;
}

static void copy(process_t *process, uint32_t length)
{
    const ucx_cuda_copy_batch_t batch       = {.num_segs       = 1,
                                               .segs[0].length = length};
    const uct_cuda_rc_traffic_point_t start = {now, process->launched++};

    if (uct_cuda_rc_path_policy_takes_detour(&process->policy, &batch, start,
                                             start.launched, 1)) {
        now += KERNEL_TIME + uct_cuda_rc_path_policy_cost(&batch);
        ++num_detours;
    } else {
        uct_cuda_rc_path_policy_start_probe(&process->policy, start,
                                            process->launched, length);
        run_kernel(process);
        uct_cuda_rc_path_policy_observe(&process->policy, now, start.launched);
    }
}

static void ping_pong(traffic_t traffic, unsigned hops)
{
    num_switches = 0;
    num_detours  = 0;
    for (unsigned hop = 0; hop < hops; ++hop) {
        copy(&processes[hop % 2], traffic.length);
        if (traffic.computes) {
            run_kernel(&processes[hop % 2]);
        }
        now += test_random(&random_state, traffic.max_pause + 1);
    }
}

static const uint32_t lengths[] = {16, 65536, MIB / 2, MIB, 2 * MIB};

START_TEST(detours_spare_most_switches)
{
    ping_pong((traffic_t){.length = lengths[_i]}, HOPS);
    ck_assert_uint_lt(num_switches, HOPS / 20);
}
END_TEST

START_TEST(detours_end_where_the_gpu_switches_anyway)
{
    ping_pong((traffic_t){.length = lengths[_i], .computes = true}, HOPS);
    ck_assert_uint_lt(num_detours, HOPS / 10);
}
END_TEST

START_TEST(detours_come_back_when_they_pay_again)
{
    ping_pong((traffic_t){.length = MIB, .computes = true}, HOPS);
    ping_pong((traffic_t){.length = MIB}, HOPS / 10);
    ping_pong((traffic_t){.length = MIB}, HOPS);
    ck_assert_uint_lt(num_switches, HOPS / 20);
}
END_TEST

START_TEST(a_programs_own_pauses_do_not_end_them)
{
    ping_pong((traffic_t){.length = lengths[_i], .max_pause = UCX_CUDA_MSEC},
              HOPS);
    ck_assert_uint_lt(num_switches, HOPS / 5);
}
END_TEST

int main(void)
{
    Suite *suite  = suite_create("path_policy");
    TCase *policy = test_add_case(suite, "path_policy", NULL, NULL);

    tcase_add_loop_test(policy, detours_spare_most_switches, 0,
                        TEST_ARRAY_SIZE(lengths));
    /* Shorter ones cost too little to be blamed */
    tcase_add_loop_test(policy, detours_end_where_the_gpu_switches_anyway, 2,
                        TEST_ARRAY_SIZE(lengths));
    tcase_add_test(policy, detours_come_back_when_they_pay_again);
    tcase_add_loop_test(policy, a_programs_own_pauses_do_not_end_them, 0, 4);
    return test_run_suite(suite);
}
