/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "channel_scenarios.h"

#include <stdlib.h>

#define ONCE(_name, _num_ranks) \
    { \
#_name, scenario_##_name, 0, _num_ranks \
    }
#define EITHER(_name) \
    {#_name " 0", scenario_##_name, 0, 2}, \
    { \
#_name " 1", scenario_##_name, 1, 2 \
    }

/* clang-format off */
static const team_scenario_t all[] = {
    EITHER(sizes),
    EITHER(streams),
    EITHER(halo),
    ONCE(all_to_all, 3),
    ONCE(graphs, 2),
    {"random, seed 2026", scenario_random, 2026, 2},
    EITHER(lazy_load),
    EITHER(free),
    EITHER(far_ahead),
    EITHER(many_streams),
    ONCE(ring, 3),
    EITHER(come_and_go),
    EITHER(traffic),
    EITHER(new_buffers),
    ONCE(free_transfers, 2),
    ONCE(key_range, 2),
    ONCE(refusals, 2),
    ONCE(unreachable, 2),
    ONCE(stream_room, 2),
    EITHER(mismatch),
    EITHER(bad_desc),
    ONCE(sealed_memory, 2),
    EITHER(abort),
    EITHER(abort_copier),
    EITHER(destroy),
    EITHER(abort_graph),
    ONCE(kill, 3),
    {NULL}
};

static const team_scenario_t on_one_connection[] = {
    EITHER(halo),
    ONCE(graphs, 2),
    EITHER(many_streams),
    ONCE(ring, 3),
    EITHER(come_and_go),
    EITHER(abort),
    {NULL}
};

static const team_scenario_t with_cuda_rc[] = {
    EITHER(allocators),
    EITHER(other_sizes),
    ONCE(collect, 2),
    EITHER(counters),
    ONCE(long_wait, 2),
    EITHER(end_before_mapping),
    {NULL}
};

static const team_scenario_t with_failing_calls[] = {
    EITHER(failing_call),
    {NULL}
};
/* clang-format on */

static const char *transports(int index)
{
    unsigned major, minor, release;

    if (index == 0) {
        return "self,sm,cuda_copy,cuda_rc";
    }

    ucp_get_version(&major, &minor, &release);
    if (UCP_VERSION(major, minor) < UCP_VERSION(1, 21)) {
        test_skip("cuda_ipc has no ucp_rkey_ptr before UCX 1.21");
    }
    return "self,sm,cuda_copy,cuda_ipc";
}

START_TEST(scenarios)
{
    team_run(transports(_i), all);
}
END_TEST

START_TEST(one_connection)
{
    ck_assert_int_eq(setenv("CUDA_DEVICE_MAX_CONNECTIONS", "1", 1), 0);
    team_run(transports(_i), on_one_connection);
}
END_TEST

START_TEST(cuda_rc_scenarios)
{
    team_run(transports(0), with_cuda_rc);
}
END_TEST

START_TEST(failing_calls)
{
    test_require_emulator();
    team_run(transports(0), with_failing_calls);
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("channel");
    TCase *tcase = test_add_case(suite, "channel", NULL, NULL);

    /* The watchdog ends a hang long before */
    tcase_set_timeout(tcase, 300);
    tcase_add_loop_test(tcase, scenarios, 0, 2);
    tcase_add_loop_test(tcase, one_connection, 0, 2);
    tcase_add_test(tcase, cuda_rc_scenarios);
    tcase_add_test(tcase, failing_calls);
    return test_run_suite(suite);
}
