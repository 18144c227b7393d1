/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Keys, ranges and messages that are wrong, and lengths at the extremes */

#include "rc_fixture.h"

#include <uct/cuda_ipc_rc/base/key.h>
#include <uct/cuda_ipc_rc/base/message.h>
#include <uct/cuda_ipc_rc/iface/address.h>

#include <dlfcn.h>
#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define LENGTH 65536
#define SEED   10
#define GIB    ((size_t)1 << 30)

static void expect_refusal(const rc_remote_t *remote)
{
    uct_rkey_bundle_t rkey;

    UCS_EXPECT(uct_rkey_unpack(rc.node.component, remote->key, &rkey),
               UCS_ERR_INVALID_PARAM);
    test_log_expect("refusing a cuda_rc key");
}

/* UCT is not told a key's length, so a short one ends in other bytes */
static void expect_damage_to_be_seen(const rc_remote_t *remote)
{
    for (size_t i = 0; i < sizeof(uct_cuda_rc_key_t); ++i) {
        rc_remote_t damaged = *remote;

        damaged.key[i] ^= 1 << (i % 8);
        expect_refusal(&damaged);

        memset(&damaged.key[i], 0, sizeof(damaged.key) - i);
        if (memcmp(damaged.key, remote->key, sizeof(uct_cuda_rc_key_t)) != 0) {
            expect_refusal(&damaged);
        }
    }
}

static void expect_bounds_to_hold(const rc_remote_t *remote)
{
    const rc_remote_t part = rc_owner_pack(&rc.owner, remote->address + 100,
                                           100);
    const struct {
        uint64_t address;
        size_t length;
    } outside[]            = {{part.address - 1, 1},
                              {part.address + 100, 1},
                              {part.address, 101},
                              {part.address, (4 * GIB) + 1},
                              {UINT64_MAX, 2}};
    uct_rkey_bundle_t rkey = rc_unpack(&part);

    for (size_t i = 0; i < TEST_ARRAY_SIZE(outside); ++i) {
        UCS_EXPECT(rc_put(rc.ep, rc.local, outside[i].length,
                          outside[i].address, &rkey, NULL),
                   UCS_ERR_INVALID_ADDR);
        test_log_expect("outside its key");
    }

    /* An empty copy touches neither side, wherever it points */
    UCS_CHECK(rc_put(rc.ep, rc.local, 0, part.address + 100, &rkey, NULL));
    UCS_CHECK(rc_get(rc.ep, 0, 0, 0, &rkey, NULL));
    rc_release(&rkey);
}

START_TEST(bad_keys_and_ranges_of_each_kind_are_refused)
{
    rc_remote_t old[RC_NUM_KINDS], new[RC_NUM_KINDS], orphans[RC_NUM_KINDS];

    rc_alloc_each_kind(old, LENGTH, RC_NO_PATTERN);
    for (size_t i = 0; i < RC_NUM_KINDS; ++i) {
        rc_owner_free(&rc.owner, &old[i]);
        rc_expect_late_key_refused(&old[i]);
    }

    /* These tend to get the old ones' addresses */
    rc_alloc_each_kind(new, LENGTH, SEED);
    for (size_t i = 0; i < RC_NUM_KINDS; ++i) {
        rc_expect_late_key_refused(&old[i]);
        expect_damage_to_be_seen(&new[i]);
        expect_bounds_to_hold(&new[i]);
        rc_expect_late_key_refused(&old[i]);
        rc_expect_remote(&new[i], SEED + i);
    }

    rc_alloc_each_kind(orphans, LENGTH, RC_NO_PATTERN);
    test_peer_kill(&rc.owner.process);
    rc.owner_is_gone = true;
    rc_await_open_mappings(0);
    for (size_t i = 0; i < RC_NUM_KINDS; ++i) {
        uct_rkey_bundle_t rkey = rc_unpack(&orphans[i]);

        UCS_EXPECT(rc_get(rc.ep, rc.local, 1, orphans[i].address, &rkey, NULL),
                   UCS_ERR_CONNECTION_RESET);
        rc_release(&rkey);
    }
}
END_TEST

/* The module's calls come here first. The emulator would need 8 GiB of host
 * memory for a huge copy, so it makes only the two ends that the test reads. */
CUresult CUDAAPI cuMemcpyAsync(CUdeviceptr dst, CUdeviceptr src, size_t length,
                               CUstream stream)
{
    __typeof__(cuMemcpyAsync) *copy = dlsym(RTLD_NEXT, __func__);

    if (!test_is_emulator() || (length < 4 * GIB)) {
        return copy(dst, src, length, stream);
    }

    CU_CHECK(copy(dst, src, LENGTH, stream));
    return copy(dst + length - LENGTH, src + length - LENGTH, LENGTH, stream);
}

START_TEST(lengths_and_offsets_pass_4_gib)
{
    const size_t length = (4 * GIB) + LENGTH + 1;
    const size_t last   = length - LENGTH;
    uct_rkey_bundle_t rkey;
    rc_remote_t remote;
    size_t available, total;
    CUdeviceptr local;

    CU_CHECK(cuMemGetInfo(&available, &total));
    if (available < 9 * GIB) {
        test_skip("needs 9 GiB of GPU memory");
    }

    remote = rc_owner_alloc(&rc.owner, TEST_ALLOC_PLAIN, length, RC_NO_PATTERN);
    rkey   = rc_unpack(&remote);
    CU_CHECK(cuMemAlloc(&local, length));
    test_write_pattern(local, LENGTH, 1);
    test_write_pattern(local + last, LENGTH, 2);
    UCS_EXPECT(rc_put(rc.ep, local, length, remote.address, &rkey, NULL),
               UCS_INPROGRESS);
    UCS_EXPECT(
            rc_get(rc.ep, rc.local, LENGTH, remote.address + last, &rkey, NULL),
            UCS_INPROGRESS);
    rc_node_flush(&rc.node);

    rc_owner_expect(&rc.owner, remote.address, LENGTH, 1);
    rc_owner_expect(&rc.owner, remote.address + last, LENGTH, 2);
    test_expect_pattern(rc.local, LENGTH, 2);
    ck_assert_uint_eq(test_rc_counter("bytes"), length + LENGTH);
    rc_release(&rkey);
    CU_CHECK(cuMemFree(local));
}
END_TEST

#define HEADER offsetof(uct_cuda_rc_message_t, records)
#define RECORD sizeof(uct_cuda_rc_record_t)

typedef struct {
    uint16_t version_change;
    uint16_t type;
    uint32_t count;
    uint64_t size; /* Of the first record */
    size_t length;
} bad_message_t;

/* Neither an owner nor an importer that has asked for a descriptor takes these
 */
static const bad_message_t bad_messages[] = {
        {0, UCT_CUDA_RC_MESSAGE_ANSWER, 0, 1, 1},
        {0, UCT_CUDA_RC_MESSAGE_ANSWER, 0, 1, HEADER},
        {0, UCT_CUDA_RC_MESSAGE_ANSWER, 1, 1, HEADER + RECORD - 1},
        {0, UCT_CUDA_RC_MESSAGE_ANSWER, 1, 1, HEADER + RECORD},
        {1, UCT_CUDA_RC_MESSAGE_OPEN_CHUNKS, 1, 1, HEADER + RECORD},
        {0, UCT_CUDA_RC_MESSAGE_NUM_TYPES, 0, 1, HEADER},
        {0, UCT_CUDA_RC_MESSAGE_RENEW, 0, 1,
         HEADER + sizeof(uct_cuda_rc_key_t)},
        {0, UCT_CUDA_RC_MESSAGE_OPEN_POOL, 0, 1, HEADER},
        {0, UCT_CUDA_RC_MESSAGE_FREED, UINT32_MAX, 1, HEADER + RECORD},
        {0, UCT_CUDA_RC_MESSAGE_FREED, 1, 0, HEADER + RECORD},
        {0, UCT_CUDA_RC_MESSAGE_FREED, 1, UINT64_MAX, HEADER + RECORD},
        {0, UCT_CUDA_RC_MESSAGE_FREED, 1, 1,
         2 * sizeof(uct_cuda_rc_message_t)}};

static const bad_message_t not_a_table = {0, UCT_CUDA_RC_MESSAGE_ANSWER, 0, 1,
                                          HEADER};

/* With a descriptor, which the receiver must not keep */
static void send_bad_message(int fd, const bad_message_t *bad)
{
    uct_cuda_rc_message_t messages[2] = {
            {.version = UCT_CUDA_RC_WIRE_VERSION + bad->version_change,
             .type    = bad->type,
             .count   = bad->count,
             .records = {{.base = 4096, .size = bad->size}}}};
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof(int))];
    } control                  = {.space = {0}};
    struct iovec iov           = {messages, bad->length};
    const struct msghdr header = {.msg_iov        = &iov,
                                  .msg_iovlen     = 1,
                                  .msg_control    = &control,
                                  .msg_controllen = sizeof(control)};
    const int passed_fd        = STDERR_FILENO;

    control.header.cmsg_len   = CMSG_LEN(sizeof(passed_fd));
    control.header.cmsg_level = SOL_SOCKET;
    control.header.cmsg_type  = SCM_RIGHTS;
    memcpy(CMSG_DATA(&control.header), &passed_fd, sizeof(passed_fd));
    ck_assert_int_eq(sendmsg(fd, &header, MSG_NOSIGNAL), bad->length);
}

/* By the name of the test's own owner */
static int open_socket(bool listens)
{
    const uct_cuda_rc_iface_addr_t *owner = (const void *)
                                                    rc.owner.address.iface;
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    const socklen_t length  = offsetof(struct sockaddr_un, sun_path) + 1 +
                             snprintf(name.sun_path + 1,
                                      sizeof(name.sun_path) - 1,
                                      "ucx-cuda-rc-%016" PRIx64,
                                      owner->process_id);
    const int fd = socket(AF_UNIX, SOCK_SEQPACKET, 0);

    ck_assert_int_ge(fd, 0);
    if (listens) {
        ck_assert_int_eq(bind(fd, (struct sockaddr *)&name, length), 0);
        ck_assert_int_eq(listen(fd, SOMAXCONN), 0);
    } else {
        ck_assert_int_eq(connect(fd, (struct sockaddr *)&name, length), 0);
    }
    return fd;
}

static void count_descriptors(rc_node_t *node, void *count)
{
    *(size_t *)count = test_count_descriptors();
}

/* No GPU takes part, and no mapping's watch opens a connection of its own */
static void setup_messages(void)
{
    test_require_emulator();
    rc_owner_start(&rc.owner, NULL);
    test_log_capture();
    test_use_device(0);
    rc_node_open(&rc.node);
    rc.remote = rc_owner_alloc(&rc.owner, TEST_ALLOC_VMM, LENGTH, SEED);
}

START_TEST(an_owner_hangs_up_on_a_bad_message)
{
    size_t before, after;
    char reply;

    rc_owner_call(&rc.owner, count_descriptors, &before, sizeof(before));
    for (size_t i = 0; i < TEST_ARRAY_SIZE(bad_messages); ++i) {
        const int fd = open_socket(false);

        send_bad_message(fd, &bad_messages[i]);
        ck_assert_int_eq(recv(fd, &reply, 1, 0), 0);
        close(fd);
    }
    rc_owner_call(&rc.owner, count_descriptors, &after, sizeof(after));
    ck_assert_uint_eq(after, before);

    rc.ep    = rc_node_connect(&rc.node, &rc.owner.address);
    rc.local = test_alloc_pattern(LENGTH, RC_LOCAL_SEED);
    rc_expect_remote(&rc.remote, SEED);
    uct_ep_destroy(rc.ep);
    rc_node_close(&rc.node);
    rc_owner_stop(&rc.owner);
}
END_TEST

/* Returns the connection on which a request for chunks has come. The importer
 * hangs up after some answers, and it connects for the table too. */
static int await_request(int listener, int fd)
{
    uct_cuda_rc_message_t request;

    for (;;) {
        struct pollfd ready[] = {{listener, POLLIN, 0}, {fd, POLLIN, 0}};
        int next;

        ck_assert_int_gt(poll(ready, 2, -1), 0);
        next = ready[0].revents ? accept(listener, NULL, NULL) : fd;
        if (recv(next, &request, sizeof(request), 0) <= 0) {
            fd = (next == fd) ? -1 : fd;
        } else if (request.type == UCT_CUDA_RC_MESSAGE_SUBSCRIBE) {
            send_bad_message(next, &not_a_table);
        } else {
            if ((next != fd) && (fd >= 0)) {
                close(fd);
            }
            return next;
        }
        close(next);
    }
}

static void *answer_badly(void *listener)
{
    int fd = -1;

    for (size_t i = 0; i < TEST_ARRAY_SIZE(bad_messages); ++i) {
        fd = await_request(*(int *)listener, fd);
        send_bad_message(fd, &bad_messages[i]);
    }

    close(fd);
    return NULL;
}

START_TEST(a_bad_answer_makes_a_key_unreachable)
{
    uct_rkey_bundle_t rkey;
    size_t descriptors;
    pthread_t thread;
    int listener;

    rc_owner_stop(&rc.owner);
    rc_node_close(&rc.node);
    listener    = open_socket(true);
    descriptors = test_count_descriptors();
    rc_node_open(&rc.node);

    ck_assert_int_eq(pthread_create(&thread, NULL, answer_badly, &listener), 0);
    for (size_t i = 0; i < TEST_ARRAY_SIZE(bad_messages); ++i) {
        UCS_EXPECT(uct_rkey_unpack(rc.node.component, rc.remote.key, &rkey),
                   UCS_ERR_UNREACHABLE);
    }
    ck_assert_int_eq(pthread_join(thread, NULL), 0);

    rc_node_close(&rc.node);
    ck_assert_uint_eq(test_count_descriptors(), descriptors);
    ck_assert_uint_eq(test_rc_counter("mappings_created"), 0);
    close(listener);
}
END_TEST

int main(void)
{
    Suite *suite    = suite_create("bad_input");
    TCase *keys     = test_add_case(suite, "keys", rc_setup, rc_teardown);
    TCase *huge     = test_add_case(suite, "huge", rc_setup, rc_teardown);
    TCase *messages = test_add_case(suite, "messages", setup_messages, NULL);

    tcase_add_test(keys, bad_keys_and_ranges_of_each_kind_are_refused);
    tcase_add_test(huge, lengths_and_offsets_pass_4_gib);
    tcase_add_test(messages, an_owner_hangs_up_on_a_bad_message);
    tcase_add_test(messages, a_bad_answer_makes_a_key_unreachable);
    return test_run_suite(suite);
}
