/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Scenarios that stall CUDA while a stream waits for the peer */

#include "channel_scenarios.h"

#include <ucs/debug/log_def.h>

#define NUM_STREAMS 16

/* The second rank posts when the first has had time to get stuck */
static void post_before_stall(ucp_ext_channel_h channel, int first)
{
    BEGIN_TURN(first);
    test_sleep_ms((team.rank == first) ? 0 : 20);
    move_pattern(channel, 0, LENGTH, 40 + first, team.stream);
    END_TURN(first);
}

void scenario_lazy_load(int first)
{
    ucp_ext_channel_h channel = team_channel(!team.rank);
    test_kernels_t fresh;

    OK(cuModuleLoadData(&fresh.module, test_kernels_image()));
    post_before_stall(channel, first);
    OK(cuModuleGetFunction(&fresh.spin, fresh.module, TEST_KERNEL_SPIN));
    OK(test_kernels_spin(&fresh, 0, 1, team.stream));
    finish(channel);
    OK(cuModuleUnload(fresh.module));
}

void scenario_free(int first)
{
    ucp_ext_channel_h channel = team_channel(!team.rank);
    CUdeviceptr spare;

    OK(cuMemAlloc(&spare, 4 * MIB));
    post_before_stall(channel, first);
    OK(cuMemFree(spare));
    finish(channel);
}

/* Several laps of the ring, of which the peer sleeps through the first */
void scenario_far_ahead(int first)
{
    ucp_ext_channel_h channel = team_channel(!team.rank);
    const bool is_send        = (team.rank == 0);
    ucs_status_t status;

    BEGIN_TURN(first);
    for (uint32_t i = 0; i < 3 * RING_SLOTS; ++i) {
        if (is_send) {
            team_fill(0, 1000, i, team.stream);
        }

        if ((i == RING_SLOTS) && (team.rank == first)) {
            EXPECT_EQ(team_post(channel, is_send, 0, 1000, team.stream),
                      UCS_ERR_NO_RESOURCE);
            MEET();
        }

        STEP("enqueue until there is room");
        while ((status = team_post(channel, is_send, 0, 1000, team.stream)) ==
               UCS_ERR_NO_RESOURCE) {
            test_sleep_ms(1);
        }
        team_expect(status, UCS_OK);

        if (!is_send) {
            team_verify(0, 1000, i, team.stream);
        }
    }

    finish(channel);
}

void scenario_many_streams(int first)
{
    ucp_ext_channel_h channels[NUM_STREAMS];
    CUstream streams[NUM_STREAMS];

    for (int i = 0; i < NUM_STREAMS; ++i) {
        channels[i] = team_channel(!team.rank);
        OK(cuStreamCreate(&streams[i], CU_STREAM_NON_BLOCKING));
    }

    BEGIN_TURN(first);
    for (uint32_t i = 0; i < 2 * NUM_STREAMS; ++i) {
        move_pattern(channels[i % NUM_STREAMS], (i % NUM_STREAMS) * MIB, LENGTH,
                     50 + i, streams[i % NUM_STREAMS]);
    }
    END_TURN(first);

    OK(cuCtxSynchronize());
    for (int i = 0; i < NUM_STREAMS; ++i) {
        OK(cuStreamDestroy(streams[i]));
        finish(channels[i]);
    }
}

/* Every message goes all the way round, by the streams alone */
void scenario_ring(int unused)
{
    const int next     = (team.rank + 1) % TEAM_SIZE;
    const int previous = (team.rank + TEAM_SIZE - 1) % TEAM_SIZE;
    ucp_ext_channel_h channels[TEAM_SIZE];

    for (int peer = 0; peer < TEAM_SIZE; ++peer) {
        channels[peer] = (peer != team.rank) ? team_channel(peer) : NULL;
    }

    for (uint32_t lap = 0; lap < 8; ++lap) {
        team_fill(0, LENGTH, (lap * TEAM_SIZE) + team.rank, team.stream);
        for (int hop = 0; hop < TEAM_SIZE; ++hop) {
            OK(ucp_ext_group_begin());
            OK(team_post(channels[next], true, hop * MIB, LENGTH, team.stream));
            OK(team_post(channels[previous], false, (hop + 1) * MIB, LENGTH,
                         team.stream));
            OK(ucp_ext_group_end());
        }
        team_verify(MIB, LENGTH, (lap * TEAM_SIZE) + previous, team.stream);
        team_verify(TEAM_SIZE * MIB, LENGTH, (lap * TEAM_SIZE) + team.rank,
                    team.stream);
    }

    finish(channels[next]);
    finish(channels[previous]);
}

/* To the rank whose stream waits, by plain UCP */
static void tag_transfer(int receiver, CUdeviceptr buffer)
{
    const ucp_request_param_t param = {0};
    ucs_status_ptr_t request;

    STEP("a tag message beside a waiting stream");
    request = (team.rank == receiver) ?
                      ucp_tag_recv_nbx(team.worker, (void *)buffer, MIB, 0, 0,
                                       &param) :
                      ucp_tag_send_nbx(team.eps[receiver], (void *)buffer, MIB,
                                       0, &param);
    if (!UCS_PTR_IS_PTR(request)) {
        OK(UCS_PTR_STATUS(request));
        return;
    }

    while (ucp_request_check_status(request) == UCS_INPROGRESS) {
        ucp_worker_progress(team.worker);
    }
    OK(ucp_request_check_status(request));
    ucp_request_free(request);
}

/* The peer's free would have cuda_rc close a mapping. That would hold up the
 * second message, for which the peer's post waits. */
void scenario_traffic(int first)
{
    ucp_ext_channel_h channel = team_channel(!team.rank);
    CUdeviceptr buffers[2]    = {team.arena + MIB, team.arena + (2 * MIB)};
    uint64_t num_open         = 0;

    if (team.rank == first) {
        move_pattern(channel, 0, LENGTH, 60, team.stream);
    } else {
        OK(cuMemAlloc(&buffers[0], 2 * MIB));
        OK(test_kernels_fill(&team.kernels, buffers[0], MIB, 61, team.stream));
        team_fill(2 * MIB, MIB, 62, team.stream);
        SYNC(team.stream);
    }

    tag_transfer(first, buffers[0]);
    if (team.rank != first) {
        OK(cuMemFree(buffers[0]));
    }

    test_sleep_ms(team.has_rc ? 500 : 0);
    tag_transfer(first, buffers[1]);
    num_open = team.has_rc ? test_rc_counter("mappings_open") : 0;
    MEET();

    if (team.rank == first) {
        team_verify(MIB, MIB, 61, team.stream);
        team_verify(2 * MIB, MIB, 62, team.stream);
    } else {
        move_pattern(channel, 0, LENGTH, 60, team.stream);
    }

    SYNC(team.stream);
    STEP("the close that was put off");
    while (team.has_rc && (team.rank == first) &&
           (test_rc_counter("mappings_open") >= num_open)) {
        test_sleep_ms(5);
    }
    finish(channel);
}

/* A channel is made and destroyed while another one's stream waits */
void scenario_come_and_go(int first)
{
    ucp_ext_channel_h channel = team_channel(!team.rank);

    if (team.rank == first) {
        move_pattern(channel, 0, LENGTH, 70, team.stream);
    }

    team_destroy(team_channel(!team.rank));
    MEET();
    if (team.rank != first) {
        move_pattern(channel, 0, LENGTH, 70, team.stream);
    }
    finish(channel);
}

/* Rank 0 posts late, as it would if it waited for a rank that is stalled */
void scenario_long_wait(int unused)
{
    ucp_ext_channel_h channel = team_channel(!team.rank);

    test_log_capture();
    test_log_forget();
    test_sleep_ms((team.rank == 0) ? 11800 : 0);
    move_pattern(channel, 0, LENGTH, 77, team.stream);
    finish(channel);
    if (team.rank == 1) {
        test_log_expect("receive of 40001 bytes");
    }
    test_log_expect_none();
    ucs_log_pop_handler();
}
