/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Active messages through UCT alone */

#include <rc_node.h>
#include <uct/cuda_ipc_rc/am/address.h>
#include <uct/cuda_ipc_rc/am/queue.h>

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define AM_ID       5
#define MAX_STREAMS 80
#define MAX_PAYLOAD (UCT_CUDA_RC_AM_MAX_LENGTH - sizeof(uint64_t))
#define NOBODY      65534

/* A message names its stream and its number there, and its bytes follow from
 * that number */
typedef struct {
    uct_ep_h ep;
    uint32_t index;
    uint32_t num_sent;
} stream_t;

typedef struct {
    uct_pending_req_t uct;
    stream_t *stream;
    unsigned num_left;
} request_t;

static rc_node_t sender, receiver;
static stream_t stream;
static uint32_t num_received[MAX_STREAMS];
static unsigned num_sendmsgs, num_refusals;
static size_t num_descriptors;

ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
    ++num_sendmsgs;
    if ((message->msg_controllen > 0) && (num_refusals > 0)) {
        --num_refusals;
        errno = ETOOMANYREFS;
        return -1;
    }

    return syscall(SYS_sendmsg, fd, message, flags);
}

static size_t length_of(uint32_t number)
{
    static const size_t lengths[] = {0, 1, 47, 48, 49, 1000, MAX_PAYLOAD, 4099};

    return lengths[number % TEST_ARRAY_SIZE(lengths)];
}

static size_t pack(void *message, void *stream_p)
{
    const stream_t *from    = stream_p;
    const uint32_t header[] = {from->index, from->num_sent};

    memset(mempcpy(message, header, sizeof(header)), (int)from->num_sent,
           length_of(from->num_sent));
    return sizeof(header) + length_of(from->num_sent);
}

static ucs_status_t on_message(void *arg, void *data, size_t length,
                               unsigned flags)
{
    static char expected[UCT_CUDA_RC_AM_MAX_LENGTH];
    stream_t from = {.index = *(uint32_t *)data};

    from.num_sent = num_received[from.index]++;
    if ((length != pack(expected, &from)) ||
        (memcmp(data, expected, length) != 0)) {
        ck_abort_msg("message %u of stream %u is wrong", from.num_sent,
                     from.index);
    }
    return UCS_OK;
}

/* Takes UCT's three calls in turn */
static ucs_status_t send_next(stream_t *from)
{
    uint64_t words[UCT_CUDA_RC_AM_MAX_LENGTH / sizeof(uint64_t)];
    const size_t length   = pack(words, from);
    const uct_iov_t iov[] = {
            {.buffer = words, .length = 3, .count = 1},
            {.buffer = NULL, .length = 0, .count = 1},
            {.buffer = (char *)words + 3, .length = length - 3, .count = 1}};
    ssize_t result;

    if (from->num_sent % 3 == 0) {
        result = uct_ep_am_bcopy(from->ep, AM_ID, pack, from, 0);
    } else if (from->num_sent % 3 == 1) {
        result = uct_ep_am_short_iov(from->ep, AM_ID, iov, 3);
    } else {
        result = uct_ep_am_short(from->ep, AM_ID, words[0], &words[1],
                                 length - sizeof(words[0]));
    }

    from->num_sent += (result >= 0);
    return (result >= 0) ? UCS_OK : (ucs_status_t)result;
}

static void fill(stream_t *from)
{
    ucs_status_t status;

    while ((status = send_next(from)) == UCS_OK) {
    }
    UCS_EXPECT(status, UCS_ERR_NO_RESOURCE);
}

static ucs_status_t on_room(uct_pending_req_t *uct)
{
    request_t *request        = (request_t *)uct;
    const ucs_status_t status = send_next(request->stream);

    return ((status == UCS_OK) && (--request->num_left > 0)) ? UCS_INPROGRESS :
                                                               status;
}

static void pend(request_t *request, unsigned count)
{
    *request = (request_t){{.func = on_room}, &stream, count};
    UCS_CHECK(uct_ep_pending_add(stream.ep, &request->uct, 0));
}

static void receive(uint32_t index, uint32_t count)
{
    while (num_received[index] < count) {
        uct_worker_progress(receiver.worker);
    }
}

static ucs_status_t arm(rc_node_t *node)
{
    return uct_iface_event_arm(node->iface,
                               UCT_EVENT_RECV | UCT_EVENT_SEND_COMP);
}

static void fall_asleep(rc_node_t *node)
{
    while (arm(node) == UCS_ERR_BUSY) {
        uct_worker_progress(node->worker);
    }
    ck_assert(!rc_node_is_woken(node, 0));
}

static void await_errors(rc_node_t *node, unsigned count)
{
    while (node->num_errors < count) {
        if ((uct_worker_progress(node->worker) == 0) && (arm(node) == UCS_OK)) {
            ck_assert(rc_node_is_woken(node, -1));
        }
    }
}

static bool is_reachable(const rc_address_t *peer)
{
    return uct_iface_is_reachable(receiver.iface, (const void *)peer->device,
                                  (const void *)peer->iface);
}

static void open_node(rc_node_t *node)
{
    rc_node_open_am(node);
    UCS_CHECK(
            uct_iface_set_am_handler(node->iface, AM_ID, on_message, NULL, 0));
}

static void setup(void)
{
    test_log_capture();
    open_node(&receiver);
    open_node(&sender);
    num_descriptors = test_count_descriptors();
    stream.ep       = rc_node_connect(&sender, &receiver.address);
}

/* Whatever the test did, both ends give all back */
static void teardown(void)
{
    if (stream.ep != NULL) {
        uct_ep_destroy(stream.ep);
    }
    fall_asleep(&receiver);
    ck_assert_uint_eq(test_count_descriptors(), num_descriptors);
    ck_assert_uint_eq(test_count_memory_maps("*cuda_rc queue*"), 0);
    rc_node_close(&sender);
    rc_node_close(&receiver);
    test_log_expect_none();
}

START_TEST(messages_of_many_senders_arrive_whole_and_in_order)
{
    stream_t streams[MAX_STREAMS];
    uint64_t random = 1;

    for (uint32_t i = 0; i < MAX_STREAMS; ++i) {
        streams[i] = (stream_t){
                .ep = rc_node_connect(&sender, &receiver.address), .index = i};
    }

    /* A few are busy, and the others become idle in between */
    for (int i = 0; i < 20000; ++i) {
        (void)send_next(&streams[test_random(
                &random, (i % 100 == 0) ? MAX_STREAMS : 3)]);
        if (test_random(&random, 200) == 0) {
            uct_worker_progress(receiver.worker);
        }
    }

    for (uint32_t i = 0; i < MAX_STREAMS; ++i) {
        uct_ep_destroy(streams[i].ep);
    }
    fall_asleep(&receiver);
    for (uint32_t i = 0; i < MAX_STREAMS; ++i) {
        ck_assert_uint_eq(num_received[i], streams[i].num_sent);
    }
    ck_assert_uint_gt(num_received[0], 1000);
}
END_TEST

START_TEST(a_message_past_the_limits_is_refused)
{
    static char payload[MAX_PAYLOAD + 1];

    UCS_EXPECT(uct_ep_am_short(stream.ep, AM_ID, 0, payload, sizeof(payload)),
               UCS_ERR_INVALID_PARAM);
    test_log_expect("at most 16640 bytes");
    UCS_EXPECT(uct_ep_am_short(stream.ep, UCT_AM_ID_MAX, 0, NULL, 0),
               UCS_ERR_INVALID_PARAM);
    test_log_expect("an id below 32");

    UCS_CHECK(uct_ep_am_short(stream.ep, AM_ID + 1, 0, NULL, 0));
    fall_asleep(&receiver);
    test_log_expect("has no handler");
}
END_TEST

START_TEST(a_full_queue_pends_and_nothing_overtakes)
{
    request_t first, second;

    UCS_EXPECT(uct_ep_pending_add(stream.ep, &first.uct, 0), UCS_ERR_BUSY);
    fill(&stream);
    pend(&first, 1000);
    pend(&second, 1);

    receive(0, stream.num_sent);
    UCS_EXPECT(send_next(&stream), UCS_ERR_NO_RESOURCE);
    UCS_EXPECT(uct_ep_flush(stream.ep, 0, NULL), UCS_ERR_NO_RESOURCE);
    UCS_EXPECT(uct_iface_flush(sender.iface, 0, NULL), UCS_INPROGRESS);

    while (second.num_left > 0) {
        uct_worker_progress(sender.worker);
        receive(0, stream.num_sent);
    }
    ck_assert_uint_eq(first.num_left, 0);
    receive(0, stream.num_sent);
    UCS_CHECK(uct_ep_flush(stream.ep, 0, NULL));
    UCS_CHECK(uct_iface_flush(sender.iface, 0, NULL));
}
END_TEST

START_TEST(a_flush_ends_once_the_peer_has_handled_its_messages_or_cannot)
{
    rc_completion_t comp;

    rc_completion_init(&comp, 1);
    UCS_CHECK(send_next(&stream));
    UCS_EXPECT(uct_ep_flush(stream.ep, 0, &comp.uct), UCS_INPROGRESS);
    UCS_CHECK(uct_iface_flush(sender.iface, 0, NULL));
    fall_asleep(&sender);
    ck_assert_uint_eq(comp.num_calls, 0);

    if (_i == 0) {
        /* Later messages, and the peer's end, do not matter */
        receive(0, 1);
        ck_assert(rc_node_is_woken(&sender, 0));
        fill(&stream);
        rc_node_close_iface(&receiver);
        UCS_CHECK(rc_node_wait(&sender, &comp));
    } else if (_i == 1) {
        rc_node_close_iface(&receiver);
        UCS_EXPECT(rc_node_wait(&sender, &comp), UCS_ERR_CONNECTION_RESET);
    } else {
        UCS_CHECK(uct_ep_flush(stream.ep, UCT_FLUSH_FLAG_CANCEL, NULL));
        UCS_EXPECT(comp.uct.status, UCS_ERR_CANCELED);
    }

    rc_node_close(&receiver);
    open_node(&receiver);
}
END_TEST

static ucs_status_t destroy_ep(uct_pending_req_t *uct)
{
    uct_ep_destroy(stream.ep);
    stream.ep = NULL;
    return UCS_OK;
}

START_TEST(a_pending_request_may_destroy_its_endpoint)
{
    uct_pending_req_t request = {.func = destroy_ep};

    fill(&stream);
    UCS_CHECK(uct_ep_pending_add(stream.ep, &request, 0));
    receive(0, stream.num_sent);
    uct_worker_progress(sender.worker);
    ck_assert_ptr_null(stream.ep);
}
END_TEST

START_TEST(a_sender_makes_no_system_call_while_the_receiver_polls)
{
    UCS_CHECK(send_next(&stream));
    receive(0, 1);

    /* Also after a pause, in which it has become idle */
    num_sendmsgs = 0;
    for (int i = 0; i < 3; ++i) {
        fill(&stream);
        receive(0, stream.num_sent);
        rc_node_progress_a_while(&receiver);
    }
    ck_assert_uint_eq(num_sendmsgs, 0);

    fall_asleep(&receiver);
    fill(&stream);
    ck_assert_uint_eq(num_sendmsgs, 1);
}
END_TEST

/* The progress calls stand for another thread's */
START_TEST(a_message_wakes_a_sleeper_whoever_else_progresses)
{
    for (int i = 0; i < 2; ++i) {
        fall_asleep(&receiver);
        UCS_CHECK(send_next(&stream));
        rc_node_progress_a_while(&receiver);
        ck_assert(rc_node_is_woken(&receiver, 0));
    }

    fall_asleep(&receiver);
    uct_ep_destroy(stream.ep);
    stream.ep = rc_node_connect(&sender, &receiver.address);
    ck_assert(rc_node_is_woken(&receiver, 0));
    rc_node_progress_a_while(&receiver);
    UCS_CHECK(send_next(&stream));
    ck_assert(rc_node_is_woken(&receiver, 0));

    /* Nor does that thread's arm take the wake-up for good */
    UCS_EXPECT(arm(&receiver), UCS_ERR_BUSY);
    receive(0, stream.num_sent);
    UCS_CHECK(send_next(&stream));
    ck_assert(rc_node_is_woken(&receiver, 0));
}
END_TEST

/* UCP then relies on the descriptor alone */
START_TEST(an_interface_without_progress_arms_and_stays_readable)
{
    uct_iface_progress_disable(receiver.iface,
                               UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);
    for (int i = 0; i < 2; ++i) {
        UCS_CHECK(send_next(&stream));
        UCS_CHECK(arm(&receiver));
        ck_assert(rc_node_is_woken(&receiver, 0));
        ck_assert_uint_gt(uct_iface_progress(receiver.iface), 0);
        fall_asleep(&receiver);
    }

    ck_assert_uint_eq(num_received[0], 2);
    uct_iface_progress_enable(receiver.iface, UCT_PROGRESS_RECV);
}
END_TEST

START_TEST(room_wakes_a_sleeper_that_armed_before_or_after_the_request)
{
    request_t request;

    fall_asleep(&sender);
    fill(&stream);
    pend(&request, 1000);
    for (int i = 0; i < 2; ++i) {
        ck_assert(!rc_node_is_woken(&sender, 0));
        receive(0, stream.num_sent);
        ck_assert(rc_node_is_woken(&sender, 0));
        UCS_EXPECT(arm(&sender), UCS_ERR_BUSY);
        fall_asleep(&sender);
    }

    uct_ep_pending_purge(stream.ep, NULL, NULL);
    test_log_expect("dropped pending request");
}
END_TEST

START_TEST(a_sender_without_the_secret_stays_out)
{
    rc_address_t guess = receiver.address;
    stream_t stranger  = {.index = 1};

    guess.iface[offsetof(uct_cuda_rc_am_addr_t, secret)] ^= 1;
    stranger.ep = rc_node_connect(&sender, &guess);
    UCS_CHECK(send_next(&stranger));
    fall_asleep(&receiver);
    await_errors(&sender, 1);
    ck_assert_uint_eq(num_received[1], 0);
    UCS_EXPECT(send_next(&stranger), UCS_ERR_CONNECTION_RESET);
    uct_ep_destroy(stranger.ep);
}
END_TEST

static size_t find_queue(void *payload, void *queue_p)
{
    *(void **)queue_p = (char *)payload - sizeof(uint64_t) -
                        offsetof(uct_cuda_rc_queue_t, words);
    return pack(payload, &stream);
}

START_TEST(a_damaged_queue_ends_only_its_own_endpoint)
{
    stream_t other = {.ep    = rc_node_connect(&sender, &receiver.address),
                      .index = 1};
    uct_cuda_rc_queue_t *queue;

    ck_assert_int_gt(uct_ep_am_bcopy(stream.ep, AM_ID, find_queue, &queue, 0),
                     0);
    if (_i == 0) {
        queue->head += UCT_CUDA_RC_QUEUE_SIZE;
    } else if (_i == 1) {
        queue->words[0] += UCT_CUDA_RC_AM_MAX_LENGTH;
    } else {
        ++stream.num_sent;
        queue->tail = UINT32_MAX;
        fill(&stream);
    }

    UCS_CHECK(send_next(&other));
    receive(1, 1);
    if (_i < 2) {
        test_log_expect("drops a peer's queue");
        ck_assert_uint_eq(num_received[0], 0);
    }
    await_errors(&sender, 1);
    UCS_EXPECT(uct_ep_check(stream.ep, 0, NULL), UCS_ERR_CONNECTION_RESET);
    UCS_CHECK(uct_ep_check(other.ep, 0, NULL));
    uct_ep_destroy(other.ep);
}
END_TEST

START_TEST(a_connection_waits_while_the_kernel_takes_no_more)
{
    request_t request;

    uct_ep_destroy(stream.ep);
    num_refusals = 3;
    stream.ep    = rc_node_connect(&sender, &receiver.address);
    UCS_EXPECT(send_next(&stream), UCS_ERR_NO_RESOURCE);
    pend(&request, 1);
    while (request.num_left > 0) {
        if (arm(&sender) == UCS_OK) {
            ck_assert(rc_node_is_woken(&sender, -1));
        }
        uct_worker_progress(sender.worker);
    }

    receive(0, 1);
    ck_assert_uint_eq(sender.num_errors, 0);
}
END_TEST

/* With none free, or with one for the socket and none for the queue */
START_TEST(messages_wait_until_the_receiver_has_descriptors)
{
    const int first_free = dup(STDERR_FILENO);
    struct rlimit usual;

    close(first_free);
    UCS_CHECK(send_next(&stream));
    ck_assert_int_eq(getrlimit(RLIMIT_NOFILE, &usual), 0);
    (void)setrlimit(RLIMIT_NOFILE,
                    &(struct rlimit){first_free + _i, usual.rlim_max});
    rc_node_progress_a_while(&receiver);
    (void)setrlimit(RLIMIT_NOFILE, &usual);
    test_log_expect("ulimit -n");
    receive(0, 1);
}
END_TEST

START_TEST(a_peer_that_is_gone_already_reaches_the_error_handler)
{
    rc_node_t gone;

    open_node(&gone);
    rc_node_close(&gone);
    uct_ep_destroy(stream.ep);
    stream.ep = rc_node_connect(&sender, &gone.address);
    await_errors(&sender, 1);
    UCS_EXPECT(uct_ep_flush(stream.ep, 0, NULL), UCS_ERR_CONNECTION_RESET);
    UCS_CHECK(uct_ep_flush(stream.ep, UCT_FLUSH_FLAG_CANCEL, NULL));
}
END_TEST

/* Other processes */

static rc_address_t swap_addresses(test_peer_t *peer)
{
    rc_address_t address;

    open_node(&receiver);
    test_peer_send(peer, &receiver.address, sizeof(address));
    test_peer_recv(peer, &address, sizeof(address));
    return address;
}

static void meet(test_peer_t *peer)
{
    const rc_address_t address = swap_addresses(peer);

    stream.ep = rc_node_connect(&receiver, &address);
    test_peer_barrier(peer);
}

static void part(void)
{
    uct_ep_destroy(stream.ep);
    rc_node_close(&receiver);
}

static size_t stop_while_packing(void *payload, void *arg)
{
    memset(payload, 0xff, 100);
    (void)raise(SIGSTOP);
    return 100;
}

/* Its child outlives it, and holds whatever a fork leaves to a child */
static void send_fork_and_stop(test_peer_t *test, void *arg)
{
    char nothing;

    meet(test);
    for (int i = 0; i < 50; ++i) {
        UCS_CHECK(send_next(&stream));
    }
    if (fork() == 0) {
        _exit((int)read(test->socket, &nothing, 1));
    }
    (void)uct_ep_am_bcopy(stream.ep, AM_ID, stop_while_packing, NULL, 0);
}

static void start_and_await_stop(test_peer_t *peer)
{
    test_peer_start(peer, send_fork_and_stop, NULL);
    meet(peer);
    ck_assert_int_eq(waitpid(peer->pid, NULL, WUNTRACED), peer->pid);
}

START_TEST(a_sender_that_stops_in_a_send_holds_up_no_other)
{
    stream_t other = {.index = 1};
    test_peer_t peer;

    start_and_await_stop(&peer);
    other.ep = rc_node_connect(&receiver, &receiver.address);
    for (int i = 0; i < 10; ++i) {
        fall_asleep(&receiver);
        fill(&other);
        ck_assert(rc_node_is_woken(&receiver, 0));
        receive(1, other.num_sent);
    }

    ck_assert_uint_eq(num_received[0], 50);
    ck_assert_uint_eq(receiver.num_errors, 0);
    test_peer_kill(&peer);
    uct_ep_destroy(other.ep);
    part();
}
END_TEST

static ucs_status_t on_message_before_error(void *arg, void *data,
                                            size_t length, unsigned flags)
{
    ck_assert_uint_eq(receiver.num_errors, 0);
    return on_message(arg, data, length, flags);
}

START_TEST(a_death_is_reported_after_its_messages_and_despite_a_child)
{
    test_peer_t peer;

    start_and_await_stop(&peer);
    UCS_CHECK(uct_iface_set_am_handler(receiver.iface, AM_ID,
                                       on_message_before_error, NULL, 0));
    ck_assert_int_eq(kill(peer.pid, SIGKILL), 0);
    ck_assert_int_eq(
            waitid(P_PID, peer.pid, &(siginfo_t){0}, WEXITED | WNOWAIT), 0);
    await_errors(&receiver, 1);
    ck_assert_uint_eq(num_received[0], 50);
    test_peer_kill(&peer);
    part();
}
END_TEST

static void send_as_nobody(test_peer_t *test, void *arg)
{
    const rc_address_t address = swap_addresses(test);

    ck_assert_int_eq(seteuid(NOBODY), 0);
    ck_assert(!is_reachable(&address));
    stream.ep = rc_node_connect(&receiver, &address);
    await_errors(&receiver, 1);
    ck_assert_int_eq(seteuid(0), 0);
    part();
}

START_TEST(another_user_stays_out)
{
    test_peer_t peer;

    if (geteuid() != 0) {
        test_skip("needs the right to become another user");
    }

    test_peer_start(&peer, send_as_nobody, NULL);
    (void)swap_addresses(&peer);
    test_peer_join(&peer);
    rc_node_close(&receiver);
}
END_TEST

static void wait_in_container(test_peer_t *test, void *arg)
{
    (void)swap_addresses(test);
    test_peer_barrier(test);
    rc_node_close(&receiver);
}

START_TEST(a_container_is_reached_only_in_this_network_namespace)
{
    rc_address_t address;
    test_peer_t peer;

    if (!test_container_start(&peer, CLONE_NEWIPC | (_i ? CLONE_NEWNET : 0),
                              wait_in_container)) {
        test_skip("needs the right to create namespaces");
    }

    address = swap_addresses(&peer);
    ck_assert(is_reachable(&address) == !_i);
    test_peer_barrier(&peer);
    test_peer_join(&peer);
    ck_assert(!is_reachable(&address));
    rc_node_close(&receiver);
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("queues");
    TCase *one   = test_add_case(suite, "one_process", setup, teardown);
    TCase *two   = test_add_case(suite, "processes", NULL, NULL);

    tcase_add_test(one, messages_of_many_senders_arrive_whole_and_in_order);
    tcase_add_test(one, a_message_past_the_limits_is_refused);
    tcase_add_test(one, a_full_queue_pends_and_nothing_overtakes);
    tcase_add_loop_test(
            one, a_flush_ends_once_the_peer_has_handled_its_messages_or_cannot,
            0, 3);
    tcase_add_test(one, an_interface_without_progress_arms_and_stays_readable);
    tcase_add_test(one, a_pending_request_may_destroy_its_endpoint);
    tcase_add_test(one, a_sender_makes_no_system_call_while_the_receiver_polls);
    tcase_add_test(one, a_message_wakes_a_sleeper_whoever_else_progresses);
    tcase_add_test(one,
                   room_wakes_a_sleeper_that_armed_before_or_after_the_request);
    tcase_add_test(one, a_sender_without_the_secret_stays_out);
    tcase_add_loop_test(one, a_damaged_queue_ends_only_its_own_endpoint, 0, 3);
    tcase_add_test(one, a_connection_waits_while_the_kernel_takes_no_more);
    tcase_add_loop_test(one, messages_wait_until_the_receiver_has_descriptors,
                        0, 2);
    tcase_add_test(one, a_peer_that_is_gone_already_reaches_the_error_handler);
    tcase_add_test(two, a_sender_that_stops_in_a_send_holds_up_no_other);
    tcase_add_test(two,
                   a_death_is_reported_after_its_messages_and_despite_a_child);
    tcase_add_test(two, another_user_stays_out);
    tcase_add_loop_test(
            two, a_container_is_reached_only_in_this_network_namespace, 0, 2);
    return test_run_suite(suite);
}
