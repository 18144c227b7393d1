/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* UCP peers are killed at random moments, while both sides send, receive, put
 * and get. CUDA does not survive a fork, so helpers that never use it start the
 * victims. Several run at once, since a start is slow on a GPU. */

#include "rc_fixture.h"

#include <tools/perf/gpu/test_pattern.h>
#include <test_ucp.h>

#include <glob.h>
#include <malloc.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ROUNDS_VARIABLE "CUDA_RC_TEST_KILL_ROUNDS"
#define DEFAULT_ROUNDS  200

#define MAX_LANES      9
#define EMULATOR_LANES 4

#define MAX_LENGTH        (128u << 10)
#define MIN_LENGTH        (8u << 10)
#define MAX_TRANSFERS     24 /* That end before a kill is ordered */
#define MAX_KILL_DELAY_US 2000
#define SURVIVOR_SEED     0 /* A victim's is its round */
#define NO_ROUND          UINT32_MAX
#define BYSTANDER_ROUND   (NO_ROUND - 1)

/* At full speed, the bystander would take the time that the victims need */
#define BYSTANDER_PAUSE_SECONDS 0.01

/* A tag is the round, and the offset in the sender's source */
#define TAG_ROUND_SHIFT 32
#define TAG_ROUND_MASK  (UINT64_MAX << TAG_ROUND_SHIFT)

typedef enum {
    SEND,
    RECEIVE,
    GET,
    PUT, /* Then a flush, and a get to check it */
    NUM_FLOWS
} verb_t;

/* A buffer holds the source, the target of the peer's puts, and a place for
 * each flow's data */
#define SOURCE_SIZE      (2 * MAX_LENGTH)
#define TARGET           SOURCE_SIZE
#define LANDING(_verb)   (TARGET + ((1 + (_verb)) * MAX_LENGTH))
#define LANE_BUFFER_SIZE LANDING(NUM_FLOWS)

/* What a process tells its peer */
typedef struct {
    char address[1024];
    CUdeviceptr buffers[RC_NUM_KINDS];
    char keys[RC_NUM_KINDS][512];
} card_t;

typedef struct {
    unsigned stage;
    void *request;
    size_t kind, peer_kind, offset, length;
} flow_t;

/* One end of the connections to a series of peers */
typedef struct {
    card_t own, peer;

    /* Apart, as UCP ends a failed send only once its buffer is not mapped */
    CUdeviceptr outboxes[RC_NUM_KINDS];
    ucp_mem_h memhs[RC_NUM_KINDS];
    ucp_rkey_h rkeys[RC_NUM_KINDS];
    ucp_ep_h ep;
    flow_t flows[NUM_FLOWS];
    uint64_t random;
    uint32_t round, seed, peer_seed;
    unsigned num_transfers, num_errors;
    double resume_at;
    bool is_doomed;

    /* Of the survivor */
    test_peer_t helper;
    enum {
        IDLE,
        STARTING,
        RUNNING,
        DYING,
        DEAD
    } state;
    unsigned kill_after, bystander_at_death;
} lane_t;

static ucp_context_h context;
static ucp_worker_h worker;
static test_allocator_t allocators[RC_NUM_KINDS];
static lane_t lanes[MAX_LANES];
static lane_t *const bystander = &lanes[0]; /* Its peer dies last */
static unsigned num_reused_addresses;

static void open_worker(void)
{
    const ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                 .features = UCP_FEATURE_TAG | UCP_FEATURE_RMA};

    test_log_capture();
    test_use_device(0);
    UCS_CHECK(ucp_init(&params, NULL, &context));
    UCS_CHECK(ucp_worker_create(context, &(ucp_worker_params_t){0}, &worker));
    for (size_t i = 0; i < RC_NUM_KINDS; ++i) {
        CU_CHECK(test_allocator_init(&allocators[i], rc_kinds[i], 0));
    }
}

static void open_lane(lane_t *lane, uint32_t seed)
{
    ucp_mem_map_params_t params = {
            .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                          UCP_MEM_MAP_PARAM_FIELD_LENGTH,
            .length = LANE_BUFFER_SIZE};
    ucp_address_t *address;
    size_t length;
    void *key;

    lane->seed = seed;
    UCS_CHECK(ucp_worker_get_address(worker, &address, &length));
    ck_assert_uint_le(length, sizeof(lane->own.address));
    memcpy(lane->own.address, address, length);
    ucp_worker_release_address(worker, address);

    for (size_t i = 0; i < RC_NUM_KINDS; ++i) {
        CU_CHECK(test_alloc(&allocators[i], LANE_BUFFER_SIZE,
                            &lane->own.buffers[i]));
        test_write_pattern(lane->own.buffers[i], SOURCE_SIZE, seed);
        CU_CHECK(test_alloc(&allocators[i], SOURCE_SIZE, &lane->outboxes[i]));
        test_write_pattern(lane->outboxes[i], SOURCE_SIZE, seed);
        params.address = (void *)lane->own.buffers[i];
        UCS_CHECK(ucp_mem_map(context, &params, &lane->memhs[i]));
        UCS_CHECK(ucp_rkey_pack(context, lane->memhs[i], &key, &length));
        ck_assert_uint_le(length, sizeof(lane->own.keys[i]));
        memcpy(lane->own.keys[i], key, length);
        ucp_rkey_buffer_release(key);
    }
}

static void on_error(void *arg, ucp_ep_h ep, ucs_status_t status)
{
    lane_t *lane = arg;

    ck_assert_msg(lane->is_doomed, "round %u: a live peer failed: %s",
                  lane->round, ucs_status_string(status));
    ++lane->num_errors;
}

static void connect_lane(lane_t *lane, uint32_t peer_seed)
{
    const ucp_ep_params_t params = {
            .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS |
                          UCP_EP_PARAM_FIELD_ERR_HANDLER |
                          UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE,
            .address     = (const ucp_address_t *)lane->peer.address,
            .err_handler = {.cb = on_error, .arg = lane},
            .err_mode    = UCP_ERR_HANDLING_MODE_PEER};

    lane->peer_seed     = peer_seed;
    lane->random        = (2 * lane->round) + (lane->seed == SURVIVOR_SEED);
    lane->num_transfers = 0;
    lane->num_errors    = 0;
    lane->is_doomed     = false;
    UCS_CHECK(ucp_ep_create(worker, &params, &lane->ep));
    for (size_t i = 0; i < RC_NUM_KINDS; ++i) {
        UCS_CHECK(ucp_ep_rkey_unpack(lane->ep, lane->peer.keys[i],
                                     &lane->rkeys[i]));
    }
}

static void disconnect_lane(lane_t *lane)
{
    const ucp_request_param_t force = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                       .flags        = UCP_EP_CLOSE_FLAG_FORCE};

    for (size_t i = 0; i < RC_NUM_KINDS; ++i) {
        ucp_rkey_destroy(lane->rkeys[i]);
    }
    (void)test_ucp_wait(&(test_ucp_t){.worker = worker},
                        ucp_ep_close_nbx(lane->ep, &force));
    ck_assert_uint_eq(lane->num_errors, 1);
}

static void on_receive(void *request, ucs_status_t status,
                       const ucp_tag_recv_info_t *info, void *arg)
{
    flow_t *flow = arg;

    if (status == UCS_OK) {
        flow->offset = info->sender_tag & ~TAG_ROUND_MASK;
        flow->length = info->length;
    }
}

static ucs_status_ptr_t post(lane_t *lane, verb_t verb)
{
    flow_t *flow        = &lane->flows[verb];
    char *own           = (char *)lane->own.buffers[flow->kind];
    const uint64_t peer = lane->peer.buffers[flow->peer_kind];
    ucp_rkey_h rkey     = lane->rkeys[flow->peer_kind];
    const ucp_tag_t tag = (ucp_tag_t)lane->round << TAG_ROUND_SHIFT;
    const ucp_request_param_t receive = {
            .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK |
                            UCP_OP_ATTR_FIELD_USER_DATA |
                            UCP_OP_ATTR_FLAG_NO_IMM_CMPL,
            .cb.recv   = on_receive,
            .user_data = flow};

    if (verb == SEND) {
        return ucp_tag_send_nbx(
                lane->ep, (char *)lane->outboxes[flow->kind] + flow->offset,
                flow->length, tag | flow->offset, &test_ucp_no_param);
    }
    if (verb == RECEIVE) {
        return ucp_tag_recv_nbx(worker, own + LANDING(verb), MAX_LENGTH, tag,
                                TAG_ROUND_MASK, &receive);
    }
    if ((verb == PUT) && (flow->stage == 0)) {
        return ucp_put_nbx(lane->ep, own + flow->offset, flow->length,
                           peer + TARGET, rkey, &test_ucp_no_param);
    }
    if ((verb == PUT) && (flow->stage == 1)) {
        return ucp_ep_flush_nbx(lane->ep, &test_ucp_no_param);
    }
    return ucp_get_nbx(lane->ep, own + LANDING(verb), flow->length,
                       peer + ((verb == PUT) ? TARGET : flow->offset), rkey,
                       &test_ucp_no_param);
}

/* Neither an earlier transfer's data nor an earlier peer's would match */
static void check_data(const lane_t *lane, verb_t verb)
{
    static uint8_t data[MAX_LENGTH];
    const flow_t *flow  = &lane->flows[verb];
    const uint32_t seed = (verb == PUT) ? lane->seed : lane->peer_seed;

    CU_CHECK(cuMemcpyDtoH(data, lane->own.buffers[flow->kind] + LANDING(verb),
                          flow->length));
    for (size_t i = 0; i < flow->length; ++i) {
        if (data[i] != test_pattern_byte(seed, flow->offset + i)) {
            ck_abort_msg("round %u: byte %zu of flow %d is wrong", lane->round,
                         i, verb);
        }
    }
}

static void end_stage(lane_t *lane, verb_t verb, ucs_status_t status)
{
    flow_t *flow = &lane->flows[verb];

    if ((status != UCS_OK) && !lane->is_doomed) {
        ck_abort_msg("round %u: flow %d with a live peer gave \"%s\"",
                     lane->round, verb, ucs_status_string(status));
    }

    flow->stage = ((status == UCS_OK) && (verb == PUT)) ?
                          (flow->stage + 1) % 3 :
                          0;
    if ((status == UCS_OK) && (flow->stage == 0)) {
        if (verb != SEND) {
            check_data(lane, verb);
        }
        ++lane->num_transfers;
    }
}

/* Returns whether a request is outstanding */
static bool advance_flow(lane_t *lane, verb_t verb)
{
    flow_t *flow = &lane->flows[verb];
    ucs_status_t status;

    if (flow->request != NULL) {
        /* A receive that nothing has matched belongs to no endpoint */
        if ((verb == RECEIVE) && (lane->num_errors > 0)) {
            ucp_request_cancel(worker, flow->request);
        }

        status = ucp_request_check_status(flow->request);
        if (status == UCS_INPROGRESS) {
            return true;
        }
        ucp_request_free(flow->request);
        flow->request = NULL;
        end_stage(lane, verb, status);
    }

    if (lane->num_errors > 0) {
        flow->stage = 0;
        return false;
    }

    if (flow->stage == 0) {
        flow->kind      = test_random(&lane->random, RC_NUM_KINDS);
        flow->peer_kind = test_random(&lane->random, RC_NUM_KINDS);
        flow->offset    = test_random(&lane->random, SOURCE_SIZE - MAX_LENGTH);
        flow->length    = MIN_LENGTH +
                       test_random(&lane->random, MAX_LENGTH - MIN_LENGTH);
    }

    flow->request = post(lane, verb);
    if (!UCS_PTR_IS_PTR(flow->request)) {
        end_stage(lane, verb, UCS_PTR_STATUS(flow->request));
        flow->request = NULL;
    }
    return flow->request != NULL;
}

static bool advance_flows(lane_t *lane)
{
    bool is_busy = false;

    if (lane->round == BYSTANDER_ROUND) {
        if (test_time_seconds() < lane->resume_at) {
            return true;
        }
        lane->resume_at = test_time_seconds() + BYSTANDER_PAUSE_SECONDS;
    }

    for (int verb = 0; verb < NUM_FLOWS; ++verb) {
        is_busy |= advance_flow(lane, verb);
    }
    return is_busy;
}

static void progress(void)
{
    if (ucp_worker_progress(worker) == 0) {
        usleep(200);
    }
}

static void run_victim(test_peer_t *helper, void *survivor)
{
    lane_t *lane = &lanes[0];

    open_worker();
    open_lane(lane, lane->round);
    connect_lane(lane, SURVIVOR_SEED);

    /* Its last assertion is behind it: a kill must not cut Check's log short */
    test_peer_send(survivor, &lane->own, sizeof(lane->own));
    for (;;) {
        advance_flows(lane);
        progress();
    }
}

/* Victims inherit its address space, and so tend to get the same addresses */
static void run_helper(test_peer_t *survivor, void *unused)
{
    lane_t *lane = &lanes[0];
    test_peer_t victim;
    uint32_t delay_us;

    test_peer_recv(survivor, &lane->peer, sizeof(lane->peer));
    for (;;) {
        test_peer_recv(survivor, &lane->round, sizeof(lane->round));
        if (lane->round == NO_ROUND) {
            return;
        }

        test_peer_start(&victim, run_victim, survivor);
        test_peer_recv(survivor, &delay_us, sizeof(delay_us));
        usleep(delay_us);
        test_peer_kill(&victim);
        test_peer_send(survivor, "", 1);
    }
}

static bool has_news(const lane_t *lane)
{
    return poll(&(struct pollfd){.fd = lane->helper.socket, .events = POLLIN},
                1, 0) == 1;
}

static void start_round(lane_t *lane, uint32_t round)
{
    lane->round = round;
    lane->state = STARTING;
    test_peer_send(&lane->helper, &round, sizeof(round));
}

static void meet_victim(lane_t *lane)
{
    const CUdeviceptr previous = lane->peer.buffers[0];

    test_peer_recv(&lane->helper, &lane->peer, sizeof(lane->peer));
    num_reused_addresses += (lane->peer.buffers[0] == previous);
    connect_lane(lane, lane->round);
    lane->kill_after = (lane == bystander) ?
                               UINT_MAX :
                               test_random(&lane->random, MAX_TRANSFERS);
    lane->state      = RUNNING;
}

static void order_kill(lane_t *lane)
{
    uint64_t random         = lane->round;
    const uint32_t delay_us = test_random(&random, MAX_KILL_DELAY_US);

    lane->is_doomed = true;
    lane->state     = DYING;
    test_peer_send(&lane->helper, &delay_us, sizeof(delay_us));
}

static void advance_lane(lane_t *lane)
{
    const bool is_busy = (lane->state >= RUNNING) && advance_flows(lane);
    char token;

    if ((lane->state == STARTING) && has_news(lane)) {
        meet_victim(lane);
    } else if ((lane->state == RUNNING) &&
               (lane->num_transfers >= lane->kill_after)) {
        order_kill(lane);
    } else if ((lane->state == DYING) && has_news(lane)) {
        test_peer_recv(&lane->helper, &token, 1);
        lane->bystander_at_death = bystander->num_transfers;
        lane->state              = DEAD;
    } else if ((lane->state == DEAD) && !is_busy && (lane->num_errors > 0) &&
               ((lane == bystander) ||
                (bystander->num_transfers > lane->bystander_at_death))) {
        disconnect_lane(lane);
        lane->state = IDLE;
    }
}

static void run_rounds(size_t num_lanes, uint32_t num_rounds)
{
    uint32_t num_started = 0;
    bool is_running      = true;

    start_round(bystander, BYSTANDER_ROUND);
    while (is_running) {
        is_running = false;
        advance_lane(bystander);
        for (lane_t *lane = bystander + 1; lane < &lanes[num_lanes]; ++lane) {
            advance_lane(lane);
            if ((lane->state == IDLE) && (num_started < num_rounds)) {
                start_round(lane, ++num_started);
            }
            is_running |= (lane->state != IDLE);
        }
        progress();
    }

    /* Only the bystander's buffers stay mapped */
    while (test_rc_counter("mappings_open") > 2 * RC_NUM_KINDS) {
        advance_lane(bystander);
        progress();
    }

    bystander->kill_after = 0;
    while (bystander->state != IDLE) {
        advance_lane(bystander);
        progress();
    }
    rc_await_open_mappings(0);
}

static uint32_t rounds_wanted(void)
{
    const char *text = getenv(ROUNDS_VARIABLE);

    return (text != NULL) ? strtoul(text, NULL, 10) : DEFAULT_ROUNDS;
}

/* For a long run, which shows what grows */
static void print_usage(const char *when)
{
    printf("%s: %zu descriptors, %zu KiB of heap, %zu mappings\n", when,
           test_count_descriptors(), mallinfo2().uordblks >> 10,
           (size_t)test_rc_counter("mappings_open"));
}

static void kill_peers(uint32_t num_rounds)
{
    const size_t num_lanes = test_is_emulator() ? EMULATOR_LANES : MAX_LANES;

    test_require_tcp();
    setenv("UCX_TLS", "tcp,cuda_copy,cuda_rc", 1);
    setenv("UCX_RNDV_THRESH", "4k", 1);
    for (size_t i = 0; i < num_lanes; ++i) {
        test_peer_start(&lanes[i].helper, run_helper, NULL);
    }

    open_worker();
    for (size_t i = 0; i < num_lanes; ++i) {
        open_lane(&lanes[i], SURVIVOR_SEED);
        test_peer_send(&lanes[i].helper, &lanes[i].own, sizeof(lanes[i].own));
    }

    print_usage("before");
    run_rounds(num_lanes, num_rounds);
    print_usage("after");
    ck_assert_uint_gt(test_rc_counter("copies"), 0);
    printf("%u of %u peers had their predecessor's GPU addresses\n",
           num_reused_addresses, num_rounds);
    ck_assert(!test_is_emulator() || (num_rounds < DEFAULT_ROUNDS) ||
              (num_reused_addresses > 0));

    for (size_t i = 0; i < num_lanes; ++i) {
        start_round(&lanes[i], NO_ROUND);
        test_peer_join(&lanes[i].helper);
        for (size_t kind = 0; kind < RC_NUM_KINDS; ++kind) {
            UCS_CHECK(ucp_mem_unmap(context, lanes[i].memhs[kind]));
        }
    }
    ucp_worker_destroy(worker);
    ucp_cleanup(context);
}

START_TEST(peers_are_killed_at_random_moments)
{
    ck_assert_msg(rounds_wanted() > 0,
                  ROUNDS_VARIABLE " must be a positive number");
    kill_peers(rounds_wanted());
}
END_TEST

START_TEST(killed_peers_leave_no_shared_memory)
{
    glob_t files;

    rc_mount_empty("/dev/shm");
    kill_peers(MAX_LANES);
    ck_assert_msg(glob("/dev/shm/*", 0, NULL, &files) == GLOB_NOMATCH,
                  "%s is left", files.gl_pathv[0]);
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("kill");
    TCase *kill  = test_add_case(suite, "kill", NULL, NULL);

    tcase_set_timeout(kill, 30 + rounds_wanted());
    tcase_add_test(kill, peers_are_killed_at_random_moments);
    tcase_add_test(kill, killed_peers_leave_no_shared_memory);
    return test_run_suite(suite);
}
