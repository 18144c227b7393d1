/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Three threads share a UCP worker. Each has messages echoed by a peer of its
 * own, stops or kills that at a random moment, and takes the next. Any harm to
 * another thread's peer shows as a wrong echo, an early error or a hang. */

#include <test_ucp.h>

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define NUM_LANES      3
#define AM_ID          1
#define MAX_LENGTH     40000
#define WINDOW         64 /* Fills a queue */
#define DEFAULT_ROUNDS 45

typedef struct {
    uint32_t lane;
    uint32_t round;
    uint32_t number;
} header_t;

typedef struct {
    pid_t pid;
    char address[1024];
} victim_t;

typedef struct {
    test_peer_t parent; /* Of its victims, since CUDA does not survive a fork */
    pthread_t thread;
    uint64_t random;
    ucp_ep_h ep;
    uint32_t num_sent;
    _Atomic uint32_t round;
    _Atomic uint32_t num_echoes;
    _Atomic bool has_failed;
    double slowest_report;
} lane_t;

static ucp_context_h context;
static ucp_worker_h worker;
static lane_t lanes[NUM_LANES];
static atomic_uint num_rounds_started;
static uint8_t pattern[MAX_LENGTH + 256];

static uint32_t rounds_wanted(void)
{
    const char *text = getenv("CUDA_RC_TEST_KILL_ROUNDS");

    return (text != NULL) ? strtoul(text, NULL, 10) : DEFAULT_ROUNDS;
}

static size_t length_of(const header_t *header)
{
    uint64_t random = header->round + ((uint64_t)header->number << 32);

    return test_random(&random, (header->number % 2) ? MAX_LENGTH : 100);
}

static void send_message(ucp_ep_h ep, const header_t *header)
{
    const ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                       .flags        = UCP_AM_SEND_FLAG_REPLY |
                                                UCP_AM_SEND_FLAG_EAGER |
                                                UCP_AM_SEND_FLAG_COPY_HEADER};
    ucs_status_ptr_t request        = ucp_am_send_nbx(
                   ep, AM_ID, header, sizeof(*header),
                   pattern + (header->number % 256), length_of(header), &param);

    if (UCS_PTR_IS_PTR(request)) {
        ucp_request_free(request);
    }
}

/* UCP hands a long message over as soon as it is whole, so only the count tells
 * that none is lost */
static ucs_status_t on_message(void *is_victim, const void *header_p,
                               size_t header_length, void *data, size_t length,
                               const ucp_am_recv_param_t *param)
{
    header_t header;

    memcpy(&header, header_p, sizeof(header));
    if ((length != length_of(&header)) ||
        ((length > 0) &&
         (memcmp(data, pattern + (header.number % 256), length) != 0))) {
        ck_abort_msg("message %u of round %u is wrong", header.number,
                     header.round);
    }

    if (is_victim != NULL) {
        send_message(param->reply_ep, &header);
    } else if (header.round == lanes[header.lane].round) {
        ++lanes[header.lane].num_echoes;
    }
    return UCS_OK;
}

static void open_worker(bool is_victim)
{
    const ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                 .features   = UCP_FEATURE_AM |
                                             UCP_FEATURE_WAKEUP};
    const ucp_worker_params_t worker_params = {
            .field_mask  = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
            .thread_mode = UCS_THREAD_MODE_MULTI};
    const ucp_am_handler_param_t handler = {
            .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID |
                          UCP_AM_HANDLER_PARAM_FIELD_CB |
                          UCP_AM_HANDLER_PARAM_FIELD_ARG,
            .id  = AM_ID,
            .cb  = on_message,
            .arg = is_victim ? &worker : NULL};

    UCS_CHECK(ucp_init(&params, NULL, &context));
    UCS_CHECK(ucp_worker_create(context, &worker_params, &worker));
    UCS_CHECK(ucp_worker_set_am_recv_handler(worker, &handler));
}

static void echo_until_killed(test_peer_t *test)
{
    victim_t victim = {.pid = getpid()};
    ucp_address_t *address;
    size_t length;

    open_worker(true);
    UCS_CHECK(ucp_worker_get_address(worker, &address, &length));
    ck_assert_uint_le(length, sizeof(victim.address));
    memcpy(victim.address, address, length);
    test_peer_send(test, &victim, sizeof(victim));
    for (;;) {
        if (ucp_worker_progress(worker) == 0) {
            UCS_CHECK(ucp_worker_wait(worker));
        }
    }
}

static void start_victims(test_peer_t *test, void *arg)
{
    bool is_wanted;

    for (test_peer_recv(test, &is_wanted, 1); is_wanted;
         test_peer_recv(test, &is_wanted, 1)) {
        if (fork() == 0) {
            echo_until_killed(test);
        }
        ck_assert_int_gt(wait(NULL), 0);
    }
}

static void on_error(void *lane, ucp_ep_h ep, ucs_status_t status)
{
    ((lane_t *)lane)->has_failed = true;
}

/* The sleep is short, since another thread may take this one's event */
static void progress(void)
{
    struct pollfd event = {.events = POLLIN};

    if ((ucp_worker_progress(worker) == 0) &&
        (ucp_worker_arm(worker) == UCS_OK)) {
        UCS_CHECK(ucp_worker_get_efd(worker, &event.fd));
        (void)poll(&event, 1, 1);
    }
}

static void send_while_window_is_open(lane_t *lane, uint32_t limit)
{
    for (; (lane->num_sent < limit) &&
           (lane->num_sent < lane->num_echoes + WINDOW);
         ++lane->num_sent) {
        send_message(lane->ep,
                     &(header_t){lane - lanes, lane->round, lane->num_sent});
    }
}

static void connect_to(lane_t *lane, const victim_t *victim)
{
    const ucp_ep_params_t params = {
            .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS |
                          UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                          UCP_EP_PARAM_FIELD_ERR_HANDLER,
            .address     = (const ucp_address_t *)victim->address,
            .err_mode    = UCP_ERR_HANDLING_MODE_PEER,
            .err_handler = {on_error, lane}};

    lane->num_sent   = 0;
    lane->num_echoes = 0;
    lane->has_failed = false;
    UCS_CHECK(ucp_ep_create(worker, &params, &lane->ep));
}

static void disconnect(lane_t *lane)
{
    const ucp_request_param_t force = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                       .flags        = UCP_EP_CLOSE_FLAG_FORCE};
    ucs_status_ptr_t request        = ucp_ep_close_nbx(lane->ep, &force);

    if (UCS_PTR_IS_PTR(request)) {
        while (ucp_request_check_status(request) == UCS_INPROGRESS) {
            progress();
        }
        ucp_request_free(request);
    }
}

static void run_round(lane_t *lane)
{
    /* With none, the kill falls into the connection's set-up */
    const uint32_t num_whole = 30 * test_random(&lane->random, 4);
    victim_t victim;
    double killed_at;

    test_peer_send(&lane->parent, &(bool){true}, 1);
    test_peer_recv(&lane->parent, &victim, sizeof(victim));
    connect_to(lane, &victim);
    while ((lane->num_echoes < num_whole) && !lane->has_failed) {
        send_while_window_is_open(lane, num_whole);
        progress();
    }

    send_while_window_is_open(lane, UINT32_MAX);
    usleep(test_random(&lane->random, 300));
    if (test_random(&lane->random, 3) == 0) {
        ck_assert_int_eq(kill(victim.pid, SIGSTOP), 0);
        for (uint32_t i = test_random(&lane->random, 10); i > 0; --i) {
            progress();
        }
    }

    ck_assert_msg(!lane->has_failed, "round %u failed early", lane->round);
    killed_at = test_time_seconds();
    ck_assert_int_eq(kill(victim.pid, SIGKILL), 0);
    while (!lane->has_failed) {
        progress();
    }

    if (test_time_seconds() - killed_at > lane->slowest_report) {
        lane->slowest_report = test_time_seconds() - killed_at;
    }
    disconnect(lane);
}

static void *run_lane(void *lane_p)
{
    lane_t *lane = lane_p;

    for (uint32_t round; (round = ++num_rounds_started) <= rounds_wanted();) {
        lane->round = round;
        run_round(lane);
    }
    return NULL;
}

START_TEST(a_killed_peer_harms_only_its_own_endpoint)
{
    uint64_t random = 1;
    size_t num_descriptors;

    setenv("UCX_TLS", "cuda_copy,cuda_rc", 1);
    for (size_t i = 0; i < sizeof(pattern); ++i) {
        pattern[i] = test_random(&random, 256);
    }
    for (size_t i = 0; i < NUM_LANES; ++i) {
        lanes[i].random = i;
        test_peer_start(&lanes[i].parent, start_victims, NULL);
    }

    /* Without a context, UCX's cuda_copy leaks */
    test_use_device(0);
    open_worker(false);
    num_descriptors = test_count_descriptors();
    for (size_t i = 0; i < NUM_LANES; ++i) {
        ck_assert_int_eq(
                pthread_create(&lanes[i].thread, NULL, run_lane, &lanes[i]), 0);
    }
    for (size_t i = 0; i < NUM_LANES; ++i) {
        pthread_join(lanes[i].thread, NULL);
        printf("the slowest report took %.1f ms\n",
               1e3 * lanes[i].slowest_report);
    }

    /* UCP keeps a timer for its keep-alive checks */
    while ((test_count_memory_maps("*cuda_rc queue*") > 0) ||
           (test_count_descriptors() > num_descriptors + 1)) {
        progress();
    }
    ck_assert_uint_gt(test_rc_counter("active_messages"), rounds_wanted());

    for (size_t i = 0; i < NUM_LANES; ++i) {
        test_peer_send(&lanes[i].parent, &(bool){false}, 1);
        test_peer_join(&lanes[i].parent);
    }
    ucp_worker_destroy(worker);
    ucp_cleanup(context);
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("kills");
    TCase *kills = test_add_case(suite, "kills", NULL, NULL);

    tcase_set_timeout(kills, 30 + rounds_wanted());
    tcase_add_test(kills, a_killed_peer_harms_only_its_own_endpoint);
    return test_run_suite(suite);
}
