/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Scenarios in which buffers, keys and persistent transfers come and go */

#include "channel_scenarios.h"

#include <tools/perf/gpu/test_alloc.h>
#include <ucp_ext/channel/channel.h>

#include <dlfcn.h>

static ucp_ext_transfer_h make_transfer(ucp_ext_channel_h channel,
                                        size_t offset)
{
    ucp_ext_transfer_h transfer;
    ucs_status_t status;

    do {
        status = (team.rank == 0) ? ucp_ext_send_init(channel, team_at(offset),
                                                      LENGTH, &transfer) :
                                    ucp_ext_recv_init(channel, team_at(offset),
                                                      LENGTH, &transfer);
    } while (status == UCS_ERR_NO_RESOURCE);
    OK(status);
    pair_transfer(transfer);
    return transfer;
}

static void run_transfer(ucp_ext_transfer_h transfer, size_t offset,
                         uint32_t seed)
{
    team_fill(offset, LENGTH, (team.rank == 0) ? seed : 0, team.stream);
    OK(ucp_ext_transfer_enqueue(transfer, team.stream));
    team_verify(offset, LENGTH, seed, team.stream);
    SYNC(team.stream);
}

/* Each message crosses from one chunk into the next */
void scenario_allocators(int first)
{
    static const test_alloc_kind_t kinds[] = {TEST_ALLOC_VMM, TEST_ALLOC_POOL};
    ucp_ext_channel_h channel              = team_channel(!team.rank);
    const CUdeviceptr arena                = team.arena;
    test_allocator_t allocator;

    for (uint32_t i = 0; i < TEST_ARRAY_SIZE(kinds); ++i) {
        OK(test_allocator_init(&allocator, kinds[i], 0));
        OK(test_alloc(&allocator, 6 * MIB, &team.arena));
        BEGIN_TURN(first);
        move_pattern(channel, MIB + 1, 4 * MIB, 40 + i, team.stream);
        END_TURN(first);
        SYNC(team.stream);
        MEET();
        OK(test_free(&allocator, team.arena, 6 * MIB));
        OK(test_allocator_cleanup(&allocator));
    }

    team.arena = arena;
    finish(channel);
}

/* The persistent transfer keeps old mappings from being closed */
void scenario_other_sizes(int first)
{
    static const size_t lengths[] = {152927, 2689, 4000, 300001, 2689, 152927};
    ucp_ext_channel_h channel     = team_channel(!team.rank);
    ucp_ext_transfer_h transfer   = make_transfer(channel, 0);
    const CUdeviceptr arena       = team.arena;
    CUdeviceptr anchor;

    run_transfer(transfer, 0, 49);
    OK(cuMemAlloc(&anchor, 4096));
    for (uint32_t i = 0; i < TEST_ARRAY_SIZE(lengths); ++i) {
        OK(cuMemAlloc(&team.arena, lengths[i]));
        BEGIN_TURN(first);
        move_pattern(channel, 0, lengths[i], 50 + i, team.stream);
        END_TURN(first);
        SYNC(team.stream);
        OK(cuMemFree(team.arena));
    }

    OK(cuMemFree(anchor));
    team.arena = arena;
    finish(channel);
}

/* More come and go than a channel holds, while the first one stays */
void scenario_free_transfers(int unused)
{
    ucp_ext_channel_h channel = team_channel(!team.rank);
    ucp_ext_transfer_h first  = make_transfer(channel, MIB);

    for (uint32_t i = 0; i < 2 * RING_SLOTS; ++i) {
        ucp_ext_transfer_h transfer = make_transfer(channel, i);

        run_transfer(transfer, i, 1 + i);
        ucp_ext_transfer_free(transfer);
    }

    run_transfer(first, MIB, 60);
    ucp_ext_transfer_free(first);
    finish(channel);
}

/* A channel's shared memory stays mapped until the channel is collected */
static size_t count_uncollected_channels(void)
{
    /* Pinning may split a mapping, so count only the part at offset 0 */
    return test_count_memory_maps("* rw-s 00000000 *memfd:ucp_ext-channel*");
}

/* The other channels' memory comes back when the last such transfer is freed */
void scenario_collect(int unused)
{
    ucp_ext_channel_h channel   = team_channel(!team.rank);
    ucp_ext_transfer_h transfer = make_transfer(channel, 0);
    size_t descriptors;
    uint64_t mappings;

    run_transfer(transfer, 0, 70);
    mappings = test_rc_counter("mappings_open");

    /* The reapers may have yet to open a watch socket in each direction */
    descriptors = test_count_descriptors() + 2;
    for (int i = 0; i < 4; ++i) {
        ucp_ext_channel_h other = team_channel(!team.rank);
        const CUdeviceptr arena = team.arena;

        OK(cuMemAlloc(&team.arena, 2 * MIB));
        BEGIN_TURN(i % 2);
        move_pattern(other, 0, LENGTH, 71 + i, team.stream);
        END_TURN(i % 2);
        finish(other);
        OK(cuMemFree(team.arena));
        team.arena = arena;
    }

    EXPECT_EQ(count_uncollected_channels(), 5);
    MEET();
    ucp_ext_transfer_free(transfer);
    EXPECT_EQ(count_uncollected_channels(), 1);
    STEP("waiting for mappings to close");
    while ((test_rc_counter("mappings_open") > mappings) ||
           (test_count_descriptors() > descriptors)) {
        test_sleep_ms(10);
    }
    finish(channel);
}

/* Rank 1 copies from rank 0's buffer, and then makes no further call */
void scenario_give_back(int frees_early)
{
    ucp_ext_channel_h channel = team_channel(!team.rank);
    const uint64_t mappings   = test_rc_counter("mappings_open");
    const CUdeviceptr arena   = team.arena;

    if (team.rank == 0) {
        OK(cuMemAlloc(&team.arena, 2 * MIB));
    }

    for (uint32_t i = 0; i < 2; ++i) {
        BEGIN_TURN(0);
        test_sleep_ms((team.rank == 1) ? 100 : 0);
        move_pattern(channel, 0, LENGTH, 77 + i, team.stream);
        END_TURN(0);

        /* This free closes the mapping, and then waits for the transfer */
        if (!frees_early || (team.rank == 1) || (i == 0)) {
            SYNC(team.stream);
        }
    }

    if (team.rank == 0) {
        OK(cuMemFree(team.arena));
        team.arena = arena;
    }

    STEP("waiting for the mapping to close");
    while (test_rc_counter("mappings_open") > mappings) {
        test_sleep_ms(10);
    }
    MEET();
    finish(channel);
}

/* Whoever posts second copies, and counts */
void scenario_counters(int first)
{
    ucp_ext_channel_h channel = team_channel(!team.rank);
    const uint64_t bytes      = test_rc_counter("bytes");
    const uint64_t copies     = test_rc_counter("copies");

    BEGIN_TURN(first);
    move_pattern(channel, 0, LENGTH, 75, team.stream);
    END_TURN(first);
    SYNC(team.stream);
    EXPECT_EQ(test_rc_counter("bytes") - bytes,
              (team.rank == first) ? 0 : LENGTH);
    EXPECT_EQ(test_rc_counter("copies") - copies, team.rank != first);
    finish(channel);
}

/* UCP registers a key's range with every NIC */
void scenario_key_range(int unused)
{
    ucp_ext_channel_h channel = team_channel(!team.rank);
    const unsigned end        = ucp_ext_link_end(&channel->link);
    const unsigned queue      = (team.rank == 0) ? end : !end;

    move_pattern(channel, 9 * MIB, LENGTH, 76, team.stream);
    EXPECT(channel->link.shared->descs[queue * UCP_EXT_QUEUE_SLOTS][end]
                   .region.size <= 4 * MIB);
    finish(channel);
}

static bool is_unpack_awaited;

/* The library's calls come here first. Rank 0 ends between the two meetings. */
ucs_status_t ucp_ep_rkey_unpack(ucp_ep_h ep, const void *key,
                                ucp_rkey_h *rkey_p)
{
    __typeof__(ucp_ep_rkey_unpack) *unpack = dlsym(RTLD_NEXT, __func__);

    if (is_unpack_awaited) {
        is_unpack_awaited = false;
        MEET();
        MEET();
        test_sleep_ms(100);
    }
    return unpack(ep, key, rkey_p);
}

/* Rank 0's buffer is gone by the time that rank 1 maps it */
void scenario_end_before_mapping(int dies)
{
    ucp_ext_channel_h channel = team_channel(!team.rank);
    test_allocator_t allocator;
    CUdeviceptr buffer;

    if (team.rank == 0) {
        OK(test_allocator_init(&allocator, TEST_ALLOC_VMM, 0));
        OK(test_alloc(&allocator, LENGTH, &buffer));
        OK(ucp_ext_send_enqueue(channel, (void *)buffer, LENGTH, team.stream));
        MEET();
        MEET();
        if (dies) {
            team_die();
        }
        ucp_ext_channel_abort(channel);
        SYNC(team.stream);
        OK(test_free(&allocator, buffer, LENGTH));
        MEET();
    } else {
        MEET();
        is_unpack_awaited = true;
        EXPECT_EQ(team_post(channel, false, 0, LENGTH, team.stream),
                  dies ? UCS_ERR_CONNECTION_RESET : UCS_ERR_CANCELED);
    }

    MEET();
    team_destroy(channel);
}
