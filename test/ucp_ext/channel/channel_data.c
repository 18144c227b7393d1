/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Scenarios in which the data must arrive */

#include "channel_scenarios.h"

#define GUARD ((size_t)64)

void move_pattern(ucp_ext_channel_h channel, size_t offset, size_t length,
                  uint32_t seed, CUstream stream)
{
    if (team.rank == 0) {
        team_fill(offset, length, seed, stream);
        OK(ucp_ext_send_enqueue(channel, team_at(offset), length, stream));

        /* The send must have ended by then */
        team_fill(offset, length, ~seed, stream);
    } else {
        OK(ucp_ext_recv_enqueue(channel, team_at(offset), length, stream));
        team_verify(offset, length, seed, stream);
    }
}

void finish(ucp_ext_channel_h channel)
{
    SYNC(team.stream);
    OK(ucp_ext_channel_check_status(channel));
    team_destroy(channel);
}

void scenario_sizes(int first)
{
    static const size_t lengths[] = {0,     1,     15,  4096,
                                     32768, 32769, MIB, (16 * MIB) + 3};
    ucp_ext_channel_h channel     = team_channel(!team.rank);

    BEGIN_TURN(first);
    for (uint32_t i = 0; i < TEST_ARRAY_SIZE(lengths); ++i) {
        const size_t offset = GUARD + ((i % 2) * (3 + team.rank));

        team_fill(offset - GUARD, GUARD, 1, team.stream);
        team_fill(offset + lengths[i], GUARD, 2, team.stream);
        move_pattern(channel, offset, lengths[i], 10 + i + first, team.stream);
        team_verify(offset - GUARD, GUARD, 1, team.stream);
        team_verify(offset + lengths[i], GUARD, 2, team.stream);
    }

    if (team.rank == first) {
        EXPECT_EQ(ucp_ext_channel_check_status(channel), UCS_INPROGRESS);
    }
    END_TURN(first);
    finish(channel);
}

void scenario_streams(int first)
{
    CUstream streams[] = {NULL, CU_STREAM_LEGACY, CU_STREAM_PER_THREAD, NULL};
    ucp_ext_channel_h channel = team_channel(!team.rank);

    OK(cuStreamCreate(&streams[3], CU_STREAM_DEFAULT));
    for (uint32_t i = 0; i < TEST_ARRAY_SIZE(streams); ++i) {
        BEGIN_TURN(first);
        move_pattern(channel, 0, LENGTH, 20 + i, streams[i]);
        END_TURN(first);
        SYNC(streams[i]);
    }

    OK(cuStreamDestroy(streams[3]));
    finish(channel);
}

/* Both send first, which without a group would never end */
void scenario_halo(int first)
{
    ucp_ext_channel_h channel = team_channel(!team.rank);

    BEGIN_TURN(first);
    for (uint32_t i = 0; i < 8; ++i) {
        team_fill(0, LENGTH, (2 * i) + team.rank, team.stream);
        OK(ucp_ext_group_begin());
        OK(team_post(channel, true, 0, LENGTH, team.stream));
        OK(team_post(channel, false, MIB, LENGTH, team.stream));
        OK(ucp_ext_group_end());
        team_verify(MIB, LENGTH, (2 * i) + !team.rank, team.stream);
    }
    END_TURN(first);
    finish(channel);
}

void scenario_all_to_all(int unused)
{
    ucp_ext_channel_h channels[TEAM_SIZE];

    for (int peer = 0; peer < TEAM_SIZE; ++peer) {
        channels[peer] = (peer != team.rank) ? team_channel(peer) : NULL;
    }

    for (uint32_t seed = 0; seed < 10 * TEAM_SIZE; seed += TEAM_SIZE) {
        team_fill(TEAM_SIZE * MIB, LENGTH, seed + team.rank, team.stream);
        OK(ucp_ext_group_begin());
        for (int i = 1; i < TEAM_SIZE; ++i) {
            const int peer = (team.rank + i) % TEAM_SIZE;

            OK(team_post(channels[peer], true, TEAM_SIZE * MIB, LENGTH,
                         team.stream));
            OK(team_post(channels[peer], false, peer * MIB, LENGTH,
                         team.stream));
        }
        OK(ucp_ext_group_end());

        for (int i = 1; i < TEAM_SIZE; ++i) {
            const int peer = (team.rank + i) % TEAM_SIZE;

            team_verify(peer * MIB, LENGTH, seed + peer, team.stream);
        }
    }

    for (int i = 1; i < TEAM_SIZE; ++i) {
        finish(channels[(team.rank + i) % TEAM_SIZE]);
    }
}

void pair_transfer(ucp_ext_transfer_h transfer)
{
    ucs_status_t status;

    STEP("ucp_ext_transfer_pair");
    while ((status = ucp_ext_transfer_pair(transfer)) == UCS_INPROGRESS) {
        test_sleep_ms(1);
    }
    team_expect(status, UCS_OK);
}

CUgraphExec end_capture(void)
{
    CUgraphExec exec;
    CUgraph graph;

    OK(cuStreamEndCapture(team.stream, &graph));
    OK(cuGraphInstantiateWithFlags(&exec, graph, 0));
    OK(cuGraphDestroy(graph));
    return exec;
}

/* Sends from the offset, and receives a MiB further */
static CUgraphExec capture_exchange(ucp_ext_channel_h channel, size_t offset)
{
    ucp_ext_transfer_h send, recv;

    OK(ucp_ext_send_init(channel, team_at(offset), LENGTH, &send));
    OK(ucp_ext_recv_init(channel, team_at(offset + MIB), LENGTH, &recv));
    pair_transfer(send);
    pair_transfer(recv);

    OK(cuStreamBeginCapture(team.stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    OK(ucp_ext_group_begin());
    OK(ucp_ext_transfer_enqueue(send, team.stream));
    OK(ucp_ext_transfer_enqueue(recv, team.stream));
    OK(ucp_ext_group_end());
    return end_capture();
}

/* Two graphs in turn, with ordinary transfers between them */
void scenario_graphs(int unused)
{
    ucp_ext_channel_h channel = team_channel(!team.rank);
    CUgraphExec graphs[2];

    for (int i = 0; i < 2; ++i) {
        graphs[i] = capture_exchange(channel, i * (2 * MIB));
    }

    for (uint32_t i = 0; i < 40; ++i) {
        const size_t offset = ((i / 2) % 2) * 2 * MIB;

        team_fill(offset, LENGTH, (2 * i) + team.rank, team.stream);
        OK(cuGraphLaunch(graphs[(i / 2) % 2], team.stream));
        team_verify(offset + MIB, LENGTH, (2 * i) + !team.rank, team.stream);
        if ((i % 3) == 0) {
            move_pattern(channel, 4 * MIB, LENGTH, 100 + i, team.stream);
        }
    }

    SYNC(team.stream);
    OK(cuGraphExecDestroy(graphs[0]));
    OK(cuGraphExecDestroy(graphs[1]));
    finish(channel);
}

/* A freed address is handed out again, and its old mapping must not serve */
void scenario_new_buffers(int first)
{
    ucp_ext_channel_h channel = team_channel(!team.rank);
    const CUdeviceptr arena   = team.arena;

    for (uint32_t i = 0; i < 4; ++i) {
        OK(cuMemAlloc(&team.arena, (i < 2) ? 2 * MIB : LENGTH));
        BEGIN_TURN(first);
        move_pattern(channel, 0, LENGTH, 30 + i, team.stream);
        END_TURN(first);
        SYNC(team.stream);
        OK(cuMemFree(team.arena));
    }

    team.arena = arena;
    finish(channel);
}

/* A group of up to four transfers */
static void random_round(ucp_ext_channel_h *channels, uint64_t *state)
{
    const uint32_t count = 1 + test_random(state, 4);
    struct {
        uint32_t channel, seed;
        size_t offset, length;
        bool is_send;
    } items[4];
    ucs_status_t status;

    for (uint32_t i = 0; i < count; ++i) {
        const uint32_t shifts = test_random(state, 1024);

        items[i].channel = test_random(state, 2);
        items[i].seed    = test_random(state, 1000000);
        items[i].is_send = (test_random(state, 2) == (uint32_t)team.rank);
        items[i].offset  = (i * MIB) + (team.rank ? shifts / 32 : shifts % 32);
        items[i].length  = test_random(state, 1U << test_random(state, 18));
        if (items[i].is_send) {
            team_fill(items[i].offset, items[i].length, items[i].seed,
                      team.stream);
        }
    }

    do {
        OK(ucp_ext_group_begin());
        for (uint32_t i = 0; i < count; ++i) {
            OK(team_post(channels[items[i].channel], items[i].is_send,
                         items[i].offset, items[i].length, team.stream));
        }
        STEP("ucp_ext_group_end");
        status = ucp_ext_group_end();
        test_sleep_ms(status == UCS_ERR_NO_RESOURCE);
    } while (status == UCS_ERR_NO_RESOURCE);
    team_expect(status, UCS_OK);

    for (uint32_t i = 0; i < count; ++i) {
        if (!items[i].is_send) {
            team_verify(items[i].offset, items[i].length, items[i].seed,
                        team.stream);
        }
    }
}

/* Both ranks draw the same transfers, and each its own pauses */
void scenario_random(int seed)
{
    uint64_t state = seed, own_state = seed + 1 + team.rank;
    ucp_ext_channel_h channels[2];

    channels[0] = team_channel(!team.rank);
    channels[1] = team_channel(!team.rank);
    for (int round = 0; round < 300; ++round) {
        random_round(channels, &state);
        if (test_random(&own_state, 16) == 0) {
            SYNC(team.stream);
            test_sleep_ms(test_random(&own_state, 3));
        }
    }

    finish(channels[0]);
    finish(channels[1]);
}
