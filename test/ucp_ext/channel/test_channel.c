/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Each scenario is a case, so CK_RUN_CASE=halo runs that one in every setup. A
 * test's name is its setup, and its number is its row in the table. */

#include "channel_scenarios.h"

#include <stdio.h>
#include <stdlib.h>

#define RC_TLS  "self,sm,cuda_copy,cuda_rc"
#define IPC_TLS "self,sm,cuda_copy,cuda_ipc"

typedef enum {
    RC                    = 1 << 0,
    IPC                   = 1 << 1,
    RC_ON_ONE_CONNECTION  = 1 << 2,
    IPC_ON_ONE_CONNECTION = 1 << 3,
    RC_ON_EMULATOR        = 1 << 4,

    BOTH = RC | IPC,
    ALL  = BOTH | RC_ON_ONE_CONNECTION | IPC_ON_ONE_CONNECTION
} setup_t;

typedef struct {
    const char *name;
    void (*run)(int variant);
    int variant;
    int num_ranks;
    unsigned setups;
} scenario_t;

/* clang-format off */
#define ROW(_name, _variant, _num_ranks, _setups) \
    {#_name, scenario_##_name, _variant, _num_ranks, _setups}
#define ONCE(_name, _num_ranks, _setups) ROW(_name, 0, _num_ranks, _setups)
#define EITHER(_name, _setups) \
    ROW(_name, 0, 2, _setups), ROW(_name, 1, 2, _setups)

static const scenario_t scenarios[] = {
    EITHER(sizes, BOTH),
    EITHER(streams, BOTH),
    EITHER(halo, ALL),
    ONCE(all_to_all, 3, BOTH),
    ONCE(graphs, 2, ALL),
    ROW(random, 2026, 2, BOTH),
    EITHER(lazy_load, BOTH),
    EITHER(free, BOTH),
    EITHER(far_ahead, BOTH),
    EITHER(many_streams, ALL),
    ONCE(ring, 3, ALL),
    EITHER(come_and_go, ALL),
    EITHER(traffic, BOTH),
    EITHER(new_buffers, BOTH),
    ONCE(free_transfers, 2, BOTH),
    ONCE(key_range, 2, BOTH),
    ONCE(refusals, 2, BOTH),
    ONCE(unreachable, 2, BOTH),
    ONCE(stream_room, 2, BOTH),
    EITHER(mismatch, BOTH),
    EITHER(bad_desc, BOTH),
    EITHER(bad_handshake, BOTH),
    EITHER(abort, ALL),
    EITHER(abort_copier, BOTH),
    EITHER(destroy, BOTH),
    EITHER(abort_graph, BOTH),
    ONCE(kill, 3, BOTH),
    ONCE(collect, 2, RC), /* On a new team, so no old mapping hides a leak */
    EITHER(give_back, RC),
    EITHER(allocators, RC),
    EITHER(other_sizes, RC),
    EITHER(counters, RC),
    ONCE(long_wait, 2, RC),
    EITHER(end_before_mapping, RC),
    EITHER(failing_call, RC_ON_EMULATOR)
};
/* clang-format on */

/* A chosen case gets a team to itself, as the next test has another setup */
static bool ends_the_team(size_t row, setup_t setup)
{
    for (++row; row < TEST_ARRAY_SIZE(scenarios); ++row) {
        if (scenarios[row].setups & setup) {
            return getenv("CK_RUN_CASE") != NULL;
        }
    }
    return true;
}

static void run_scenario(size_t row, setup_t setup, const char *tls)
{
    const scenario_t *scenario = &scenarios[row];
    const double start         = test_time_seconds();
    team_job_t job             = {.run       = scenario->run,
                                  .variant   = scenario->variant,
                                  .num_ranks = scenario->num_ranks,
                                  .is_last   = ends_the_team(row, setup),
                                  .tls       = tls};

    if (setup & (RC_ON_ONE_CONNECTION | IPC_ON_ONE_CONNECTION)) {
        job.variable = "CUDA_DEVICE_MAX_CONNECTIONS";
        job.value    = "1";
    }

    team_run(&job);
    printf("ok %5.2f s  %s %d, %s\n", test_time_seconds() - start,
           scenario->name, scenario->variant, tcase_name());
}

static void require_pointers_of_cuda_ipc(void)
{
    unsigned major, minor, release;

    ucp_get_version(&major, &minor, &release);
    if (UCP_VERSION(major, minor) < UCP_VERSION(1, 21)) {
        test_skip("cuda_ipc has no ucp_rkey_ptr before UCX 1.21");
    }
}

START_TEST(cuda_rc)
{
    run_scenario(_i, RC, RC_TLS);
}
END_TEST

START_TEST(cuda_ipc)
{
    require_pointers_of_cuda_ipc();
    run_scenario(_i, IPC, IPC_TLS);
}
END_TEST

START_TEST(cuda_rc_on_one_connection)
{
    run_scenario(_i, RC_ON_ONE_CONNECTION, RC_TLS);
}
END_TEST

START_TEST(cuda_ipc_on_one_connection)
{
    require_pointers_of_cuda_ipc();
    run_scenario(_i, IPC_ON_ONE_CONNECTION, IPC_TLS);
}
END_TEST

START_TEST(cuda_rc_on_emulator)
{
    test_require_emulator();
    run_scenario(_i, RC_ON_EMULATOR, RC_TLS);
}
END_TEST

static void add_cases(Suite *suite, setup_t setup, const TTest *test)
{
    for (size_t row = 0; row < TEST_ARRAY_SIZE(scenarios); ++row) {
        if (scenarios[row].setups & setup) {
            TCase *tcase = test_add_case(suite, scenarios[row].name, NULL,
                                         NULL);

            /* The team's watchdog ends a hang */
            tcase_set_timeout(tcase, 0);
            tcase_add_loop_test(tcase, test, row, row + 1);
        }
    }
}

/* Setup by setup, so that one team serves many tests */
int main(void)
{
    Suite *suite = suite_create("channel");

    add_cases(suite, RC, cuda_rc);
    add_cases(suite, IPC, cuda_ipc);
    add_cases(suite, RC_ON_ONE_CONNECTION, cuda_rc_on_one_connection);
    add_cases(suite, IPC_ON_ONE_CONNECTION, cuda_ipc_on_one_connection);
    add_cases(suite, RC_ON_EMULATOR, cuda_rc_on_emulator);
    return team_run_suite(suite);
}
