/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Scenarios with an error, after which no stream may wait and no buffer change
 */

#include "channel_scenarios.h"

#include <common/local_socket.h>
#include <tools/perf/gpu/test_alloc.h>
#include <ucp_ext/channel/channel.h>
#include <ucs/debug/log_def.h>

#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define UNTOUCHED 99

/* The manual's promise, in seconds */
#define RELEASE_LIMIT 1.0

/* The emulator's streams share the CPU with everything else. So its limit
 * counts pauses of a millisecond, which a busy machine stretches too. */
#define EMULATOR_RELEASE_PAUSES 5000

#define REFUSED(_call, _status, _text) \
    (EXPECT_EQ(_call, _status), test_log_expect(_text))

typedef struct {
    ucp_ext_channel_h channel;
    bool destroys;
} ender_t;

static void start_capturing_log(void)
{
    test_log_capture();
    test_log_forget();
}

/* The two ranks hold different patterns, so a copy either way would show */
static ucp_ext_channel_h open_untouched(int peer)
{
    team_fill(0, MIB, UNTOUCHED + team.rank, team.stream);
    SYNC(team.stream);
    return team_channel(peer);
}

static void expect_untouched(void)
{
    MEET();
    team_verify(0, MIB, UNTOUCHED + team.rank, team.stream);
    SYNC(team.stream);
}

static void expect_release(CUstream stream)
{
    const double start = test_time_seconds();
    unsigned pauses    = 0;

    while (test_is_emulator() &&
           (cuStreamQuery(stream) == CUDA_ERROR_NOT_READY)) {
        EXPECT(++pauses < EMULATOR_RELEASE_PAUSES);
        test_sleep_ms(1);
    }

    SYNC(stream);
    EXPECT(test_is_emulator() || (test_time_seconds() - start < RELEASE_LIMIT));
}

static void refuse_memory(ucp_ext_channel_h channel)
{
    static const test_alloc_kind_t kinds[] = {TEST_ALLOC_VMM_PRIVATE,
                                              TEST_ALLOC_DEFAULT_POOL,
                                              TEST_ALLOC_MANAGED};
    ucp_ext_transfer_h transfer;
    test_allocator_t allocator;
    CUdeviceptr buffer;

    for (size_t i = 0; i < TEST_ARRAY_SIZE(kinds); ++i) {
        OK(test_allocator_init(&allocator, kinds[i], 0));
        OK(test_alloc(&allocator, LENGTH, &buffer));
        EXPECT_EQ(ucp_ext_send_enqueue(channel, (void *)buffer, LENGTH,
                                       team.stream),
                  UCS_ERR_UNSUPPORTED);
        OK(test_free(&allocator, buffer, LENGTH));
        OK(test_allocator_cleanup(&allocator));
    }

    EXPECT_EQ(ucp_ext_recv_enqueue(channel, &buffer, 1, team.stream),
              UCS_ERR_UNSUPPORTED);
    EXPECT_EQ(ucp_ext_recv_init(channel, team.mismatches, 1, &transfer),
              UCS_ERR_UNSUPPORTED);
    REFUSED(team_post(channel, true, 1, TEAM_ARENA_SIZE, team.stream),
            UCS_ERR_INVALID_ADDR, "past the end");
}

static void refuse_groups(ucp_ext_channel_h channel)
{
    REFUSED(ucp_ext_group_end(), UCS_ERR_INVALID_PARAM, "no group");
    OK(ucp_ext_group_begin());
    REFUSED(ucp_ext_group_begin(), UCS_ERR_INVALID_PARAM, "already");
    EXPECT_EQ(ucp_ext_send_enqueue(channel, &channel, 1, team.stream),
              UCS_ERR_UNSUPPORTED);
    for (int i = 0; i < RING_SLOTS; ++i) {
        OK(team_post(channel, team.rank == 0, i, 1, team.stream));
    }
    REFUSED(team_post(channel, team.rank == 0, 0, 1, team.stream),
            UCS_ERR_EXCEEDS_LIMIT, "at most");
    REFUSED(team_post(channel, team.rank != 0, 0, 1, NULL),
            UCS_ERR_INVALID_PARAM, "one stream");
    OK(ucp_ext_group_end());
    SYNC(team.stream);
}

/* None of them may use up a slot, or the last transfer would not match */
void scenario_refusals(int unused)
{
    ucp_ext_channel_h channel = team_channel(!team.rank);
    ucp_ext_transfer_h transfer;
    CUgraph graph;

    start_capturing_log();
    refuse_memory(channel);
    REFUSED(team_post(NULL, true, 0, 1, team.stream), UCS_ERR_INVALID_PARAM,
            "channel != NULL");
    REFUSED(team_post(channel, true, 0, 1, UCP_EXT_STREAM_NONE),
            UCS_ERR_INVALID_PARAM, "STREAM_NONE");

    OK(cuStreamBeginCapture(team.stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    REFUSED(team_post(channel, true, 0, 1, team.stream), UCS_ERR_UNSUPPORTED,
            "being captured");
    OK(cuStreamEndCapture(team.stream, &graph));
    OK(cuGraphDestroy(graph));

    OK(ucp_ext_send_init(channel, team_at(0), 1, &transfer));
    EXPECT_EQ(ucp_ext_transfer_pair(transfer), UCS_INPROGRESS);
    REFUSED(ucp_ext_transfer_enqueue(transfer, team.stream),
            UCS_ERR_INVALID_PARAM, "ucp_ext_transfer_pair");
    for (int i = 1; i < RING_SLOTS; ++i) {
        OK(ucp_ext_send_init(channel, team_at(0), 1, &transfer));
    }
    REFUSED(ucp_ext_send_init(channel, team_at(0), 1, &transfer),
            UCS_ERR_EXCEEDS_LIMIT, "persistent");

    refuse_groups(channel);
    MEET();
    move_pattern(channel, 0, LENGTH, 80, team.stream);
    finish(channel);
    ucs_log_pop_handler();
}

/* An end that is gone has no socket here, like one on another machine */
void scenario_unreachable(int unused)
{
    ucp_ext_channel_h channel;
    const void *own, *peer;
    char damaged[2048];
    size_t length;

    start_capturing_log();
    OK(ucp_ext_channel_create(team.context, team.eps[!team.rank], NULL,
                              &channel));
    OK(ucp_ext_channel_get_address(channel, &own, &length));
    peer = team_swap(!team.rank, own, length);
    EXPECT(length <= sizeof(damaged));
    memcpy(damaged, peer, length);
    damaged[length / 2] ^= 1;

    REFUSED(ucp_ext_channel_connect(channel, damaged, length),
            UCS_ERR_INVALID_PARAM, "damaged");
    REFUSED(ucp_ext_channel_connect(channel, peer, length - 1),
            UCS_ERR_INVALID_PARAM, "length");
    REFUSED(ucp_ext_channel_connect(channel, own, length),
            UCS_ERR_INVALID_PARAM, "own");
    REFUSED(team_post(channel, true, 0, 1, team.stream), UCS_ERR_NOT_CONNECTED,
            "not connected");

    if (team.rank == 0) {
        ucp_ext_channel_destroy(channel);
    }
    MEET();
    if (team.rank == 1) {
        EXPECT_EQ(ucp_ext_channel_connect(channel, peer, length),
                  UCS_ERR_UNREACHABLE);
        ucp_ext_channel_destroy(channel);
    }
    ucs_log_pop_handler();
}

/* Empty rings of other channels make no room in the driver's queue */
void scenario_stream_room(int unused)
{
    ucp_ext_channel_h channels[3];

    for (int i = 0; i < 3; ++i) {
        channels[i] = team_channel(!team.rank);
    }

    if (team.rank == 0) {
        for (int i = 0; i < STREAM_ROOM; ++i) {
            OK(team_post(channels[i % 3], true, 0, 1, team.stream));
            team_fill(0, 1, i, team.stream);
        }
        EXPECT_EQ(team_post(channels[0], false, 0, 1, team.stream),
                  UCS_ERR_NO_RESOURCE);
    }

    MEET();
    for (int i = 0; i < 3; ++i) {
        team_destroy(channels[i]);
    }
}

void scenario_mismatch(int first)
{
    ucp_ext_channel_h channel = open_untouched(!team.rank);
    ucp_ext_transfer_h transfer;

    start_capturing_log();
    if (team.rank == first) {
        OK(team_post(channel, team.rank == 0, 0, LENGTH, team.stream));
        MEET();
    } else {
        MEET();
        REFUSED(team_post(channel, team.rank == 0, 0, LENGTH + 1, team.stream),
                UCS_ERR_MESSAGE_TRUNCATED, "40002 bytes meets");
    }

    expect_release(team.stream);
    EXPECT_EQ(ucp_ext_channel_check_status(channel), UCS_ERR_MESSAGE_TRUNCATED);
    expect_untouched();
    team_destroy(channel);

    channel = team_channel(!team.rank);
    OK((team.rank == first) ?
               ucp_ext_send_init(channel, team_at(0), 1, &transfer) :
               ucp_ext_recv_init(channel, team_at(0), 2, &transfer));
    MEET();
    EXPECT_EQ(ucp_ext_transfer_pair(transfer), UCS_ERR_MESSAGE_TRUNCATED);
    team_destroy(channel);
    ucs_log_pop_handler();
}

/* Rank 0 posts, and then damages its offer's offset or its key */
void scenario_bad_desc(int damage)
{
    const ucs_status_t status = damage ? UCS_ERR_INVALID_PARAM :
                                         UCS_ERR_INVALID_ADDR;
    ucp_ext_channel_h channel = open_untouched(!team.rank);
    const unsigned end        = ucp_ext_link_end(&channel->link);
    ucp_ext_desc_t *desc =
            &channel->link.shared->descs[end * UCP_EXT_QUEUE_SLOTS][end];

    start_capturing_log();
    if (team.rank == 0) {
        OK(team_post(channel, true, 0, LENGTH, team.stream));
        if (damage) {
            desc->region.key[0] ^= 0x55;
        } else {
            desc->offset = desc->region.size - LENGTH + 1;
        }
        MEET();
    } else {
        MEET();
        REFUSED(team_post(channel, false, 0, LENGTH, team.stream), status,
                "refusing the buffer");
    }

    expect_release(team.stream);
    EXPECT_EQ(ucp_ext_channel_check_status(channel), status);
    expect_untouched();
    team_destroy(channel);
    ucs_log_pop_handler();
}

/* A handshake with memory that its sender could still shrink */
static void send_unsealed_memory(uint64_t link_id, uint64_t shown)
{
    struct sockaddr_un name;
    const socklen_t length = ucx_cuda_socket_name("ucp_ext-channel", link_id,
                                                  &name);
    const int connection   = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    const int memory       = memfd_create("unsealed", MFD_ALLOW_SEALING);

    OK(ftruncate(memory, sizeof(ucp_ext_shared_t)));
    OK(connect(connection, (struct sockaddr *)&name, length));
    EXPECT(ucx_cuda_socket_send(connection, &shown, sizeof(shown), memory) > 0);
    close(connection);
    close(memory);
}

/* From the peer, that handshake is refused. From a process that knows only the
 * sockets' names it is ignored, and the channel connects. */
void scenario_bad_handshake(int knows_secret)
{
    ucp_ext_channel_address_t own, peer;
    ucp_ext_channel_h channel;
    ucs_status_t status;

    OK(ucp_ext_channel_create(team.context, team.eps[!team.rank], NULL,
                              &channel));
    own = channel->address;
    memcpy(&peer, team_swap(!team.rank, &own, sizeof(own)), sizeof(peer));
    if (own.link_id < peer.link_id) {
        send_unsealed_memory(peer.link_id,
                             own.link_id ^
                                     (knows_secret ? peer.link_secret : 0));
    }

    if ((own.link_id > peer.link_id) || !knows_secret) {
        while ((status = ucp_ext_channel_connect(
                        channel, &peer, sizeof(peer))) == UCS_INPROGRESS) {
        }
        EXPECT_EQ(status, knows_secret ? UCS_ERR_UNREACHABLE : UCS_OK);
    }

    MEET();
    ucp_ext_channel_destroy(channel);
}

static void *end_soon(void *arg)
{
    const ender_t *ender = arg;

    test_sleep_ms(20);
    if (ender->destroys) {
        team_destroy(ender->channel);
    } else {
        ucp_ext_channel_abort(ender->channel);
    }
    return NULL;
}

/* From another thread, while this one sits in a synchronize */
static void end_during_wait(ender_t ender)
{
    pthread_t thread;

    OK(pthread_create(&thread, NULL, end_soon, &ender));
    expect_release(team.stream);
    OK(pthread_join(thread, NULL));
}

void scenario_abort(int first)
{
    ucp_ext_channel_h channel = open_untouched(!team.rank);

    if (team.rank == first) {
        for (int i = 0; i < 10; ++i) {
            OK(team_post(channel, team.rank == 0, 0, LENGTH, team.stream));
        }
        end_during_wait((ender_t){channel, false});
    }

    MEET();
    EXPECT_EQ(ucp_ext_channel_check_status(channel), UCS_ERR_CANCELED);
    EXPECT_EQ(team_post(channel, team.rank == 0, 0, LENGTH, team.stream),
              UCS_ERR_CANCELED);
    expect_untouched();
    team_destroy(channel);
}

/* Both have posted, but the copier's stream is held up until after the abort */
void scenario_abort_copier(int first)
{
    ucp_ext_channel_h channel = open_untouched(!team.rank);
    test_gate_t gate;

    test_gate_init(&gate);
    BEGIN_TURN(first);
    if (team.rank != first) {
        test_gate_park(&gate, team.stream);
    }
    OK(team_post(channel, team.rank == 0, 0, MIB, team.stream));
    END_TURN(first);
    MEET();

    if (team.rank == first) {
        expect_release(team.stream);
    } else {
        ucp_ext_channel_abort(channel);
    }

    MEET();
    test_gate_open(&gate);
    expect_release(team.stream);
    EXPECT_EQ(ucp_ext_channel_check_status(channel), UCS_ERR_CANCELED);
    expect_untouched();
    team_destroy(channel);
    test_gate_cleanup(&gate);
}

/* Both wait, each for a transfer that the other never posts */
void scenario_destroy(int destroyer)
{
    ucp_ext_channel_h channel = open_untouched(!team.rank);

    OK(team_post(channel, destroyer == 0, 0, LENGTH, team.stream));
    MEET();
    if (team.rank == destroyer) {
        end_during_wait((ender_t){channel, true});
    } else {
        expect_release(team.stream);
        EXPECT_EQ(ucp_ext_channel_check_status(channel), UCS_ERR_NOT_CONNECTED);
        team_destroy(channel);
    }
    expect_untouched();
}

/* Each of the queued runs waits anew */
void scenario_abort_graph(int runner)
{
    ucp_ext_channel_h channel = open_untouched(!team.rank);
    ucp_ext_transfer_h transfer;
    CUgraphExec graph;

    OK((team.rank == 0) ?
               ucp_ext_send_init(channel, team_at(0), LENGTH, &transfer) :
               ucp_ext_recv_init(channel, team_at(0), LENGTH, &transfer));
    pair_transfer(transfer);
    MEET();

    if (team.rank == runner) {
        OK(cuStreamBeginCapture(team.stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
        OK(ucp_ext_transfer_enqueue(transfer, team.stream));
        graph = end_capture();
        MEET();
        for (int i = 0; i < 30; ++i) {
            OK(cuGraphLaunch(graph, team.stream));
        }

        expect_release(team.stream);
        EXPECT_EQ(ucp_ext_channel_check_status(channel), UCS_ERR_NOT_CONNECTED);
        OK(cuGraphExecDestroy(graph));
    } else {
        MEET();
        test_sleep_ms(20);
    }

    team_destroy(channel);
    expect_untouched();
}

/* The copier's stream already waits when its launch fails */
void scenario_failing_call(int first)
{
    ucp_ext_channel_h channel = open_untouched(!team.rank);

    start_capturing_log();
    if (team.rank == first) {
        OK(team_post(channel, true, 0, LENGTH, team.stream));
        MEET();
    } else {
        MEET();
        test_emulator()->fail_call("cuLaunchKernel", CUDA_ERROR_LAUNCH_FAILED,
                                   0, 1);
        REFUSED(team_post(channel, false, 0, LENGTH, team.stream),
                UCS_ERR_IO_ERROR, "cuLaunchKernel");
    }

    expect_release(team.stream);
    EXPECT_EQ(ucp_ext_channel_check_status(channel), UCS_ERR_IO_ERROR);
    expect_untouched();
    team_destroy(channel);
    ucs_log_pop_handler();
}

/* Rank 2 dies with its stream held up. Rank 0 waits for its copy, and rank 1
 * waits to copy from it. */
void scenario_kill(int unused)
{
    ucp_ext_channel_h channels[2];
    test_gate_t gate;

    if (team.rank == 2) {
        channels[0] = team_channel(0);
        channels[1] = team_channel(1);
        test_gate_init(&gate);
        test_gate_park(&gate, team.stream);
        OK(team_post(channels[1], true, 0, LENGTH, team.stream));
        MEET();
        OK(team_post(channels[0], true, 0, LENGTH, team.stream));
        MEET();
        test_sleep_ms(20);
        team_die();
        return;
    }

    channels[0] = open_untouched(2);
    BEGIN_TURN(0);
    OK(team_post(channels[0], false, 0, LENGTH, team.stream));
    END_TURN(0);
    MEET();

    expect_release(team.stream);
    EXPECT_EQ(ucp_ext_channel_check_status(channels[0]),
              UCS_ERR_CONNECTION_RESET);
    expect_untouched();
    team_destroy(channels[0]);
}
