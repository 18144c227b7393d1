/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The owner serves only a process that shows a key's secret, and only what that
 * key covers. The test speaks to the owner that it has started, as an importer
 * would. */

#include "rc_fixture.h"

#include <common/local_socket.h>
#include <uct/cuda_ipc_rc/base/key.h>
#include <uct/cuda_ipc_rc/base/message.h>
#include <uct/cuda_ipc_rc/base/siphash.h>

static uct_cuda_rc_allocation_t allocation_of(const rc_remote_t *remote)
{
    uct_cuda_rc_key_t key;

    memcpy(&key, remote->key, sizeof(key));
    return key.allocation;
}

static uct_cuda_rc_record_t record_of(const rc_remote_t *remote)
{
    const uct_cuda_rc_allocation_t allocation = allocation_of(remote);

    return uct_cuda_rc_record_of(&allocation);
}

/* Returns whether the answer brings a descriptor */
static bool ask(uct_cuda_rc_message_t message)
{
    ucx_cuda_fd_control_t control = {.room = {0}};
    struct iovec iov              = {&message, sizeof(message)};
    struct msghdr answer          = {.msg_iov        = &iov,
                                     .msg_iovlen     = 1,
                                     .msg_control    = &control,
                                     .msg_controllen = sizeof(control)};
    const int fd                  = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    struct sockaddr_un name;
    const socklen_t length = ucx_cuda_socket_name(
            "ucx-cuda-rc", allocation_of(&rc.remote).owner, &name);
    int passed_fd;

    ck_assert_int_eq(connect(fd, (struct sockaddr *)&name, length), 0);
    ck_assert_int_gt(ucx_cuda_socket_send(
                             fd, &message,
                             offsetof(uct_cuda_rc_message_t, records) +
                                     (message.count * sizeof(*message.records)),
                             -1),
                     0);
    ck_assert_int_ge(recvmsg(fd, &answer, 0), 0);
    passed_fd = ucx_cuda_socket_passed_fd(&control);
    close(fd);
    return (passed_fd >= 0) && (close(passed_fd) == 0);
}

/* Without an address, it asks for a pool */
static bool is_served(uct_cuda_rc_record_t key, uint64_t chunk_address)
{
    return ask((uct_cuda_rc_message_t){
            .version = UCT_CUDA_RC_WIRE_VERSION,
            .type    = (chunk_address != 0) ? UCT_CUDA_RC_MESSAGE_OPEN_CHUNKS :
                                              UCT_CUDA_RC_MESSAGE_OPEN_POOL,
            .count   = (chunk_address != 0) ? 2 : 1,
            .records = {key, {.base = chunk_address, .size = 1}}});
}

START_TEST(the_table_goes_only_to_a_client_with_a_key)
{
    uct_cuda_rc_message_t message = {.version = UCT_CUDA_RC_WIRE_VERSION,
                                     .type    = UCT_CUDA_RC_MESSAGE_SUBSCRIBE,
                                     .count   = 1,
                                     .records = {record_of(&rc.remote)}};

    ck_assert(ask(message));
    ++message.records[0].secret;
    ck_assert(!ask(message));
}
END_TEST

START_TEST(a_client_without_a_key_gets_nothing)
{
    const bool is_vmm        = _i;
    const rc_remote_t remote = rc_owner_alloc(
            &rc.owner, is_vmm ? TEST_ALLOC_VMM : TEST_ALLOC_POOL, RC_CHUNK_SIZE,
            3);
    const uint64_t address   = is_vmm ? remote.address : 0;
    uct_cuda_rc_record_t key = record_of(&remote);

    ck_assert(is_served(key, address));
    key.secret = 0;
    ck_assert(!is_served(key, address));
    key.secret = record_of(&rc.remote).secret;
    ck_assert(!is_served(key, address));

    /* The refusals have cost those with a key nothing */
    rc_expect_remote(&remote, 3);
}
END_TEST

START_TEST(a_key_opens_no_other_range)
{
    const rc_remote_t whole  = rc_owner_alloc(&rc.owner, TEST_ALLOC_VMM,
                                              3 * RC_CHUNK_SIZE, 3);
    const uint64_t middle    = whole.address + RC_CHUNK_SIZE;
    const rc_remote_t part   = rc_owner_pack(&rc.owner, middle + 100, 100);
    uct_cuda_rc_record_t key = record_of(&part);

    ck_assert(is_served(key, middle));
    ck_assert(!is_served(key, middle - RC_CHUNK_SIZE));
    ck_assert(!is_served(key, middle + RC_CHUNK_SIZE));
    ck_assert(!is_served(key, 0));

    key.base -= RC_CHUNK_SIZE;
    key.size += RC_CHUNK_SIZE;
    ck_assert(!is_served(key, key.base));
}
END_TEST

START_TEST(a_key_opens_no_later_chunk_at_its_address)
{
    const rc_remote_t remote = rc_owner_alloc(&rc.owner, TEST_ALLOC_VMM,
                                              RC_CHUNK_SIZE, 3);
    uct_cuda_rc_record_t key = record_of(&remote);

    rc_owner_unmap_chunk(&rc.owner, remote.address);
    rc_owner_map_chunk(&rc.owner, remote.address);
    ck_assert(!is_served(key, remote.address));
    key.buffer_id = UINT64_MAX;
    ck_assert(!is_served(key, remote.address));
}
END_TEST

START_TEST(a_registrations_secret_opens_nothing)
{
    const rc_remote_t remote = rc_owner_alloc(&rc.owner, TEST_ALLOC_VMM,
                                              RC_CHUNK_SIZE, 3);
    uct_cuda_rc_key_t key;

    memcpy(&key, remote.key, sizeof(key));
    ck_assert(!is_served((uct_cuda_rc_record_t){key.address, key.length,
                                                key.registration.number,
                                                key.registration.secret, 0},
                         remote.address));
}
END_TEST

/* The bytes 0, 1, 2 and so on, as OpenSSL's SipHash-2-4 hashes them */
START_TEST(the_hash_is_siphash)
{
    const uint64_t bytes[] = {0x0706050403020100, 0x0f0e0d0c0b0a0908,
                              0x1716151413121110};

    ck_assert_uint_eq(uct_cuda_rc_siphash(bytes, bytes, 0), 0x726fdb47dd0e0e31);
    ck_assert_uint_eq(uct_cuda_rc_siphash(bytes, bytes, 3), 0xb8ad50c6f649af94);
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("secrets");
    TCase *owner = test_add_case(suite, "owner", rc_setup, rc_teardown);
    TCase *hash  = test_add_case(suite, "hash", NULL, NULL);

    tcase_add_loop_test(owner, a_client_without_a_key_gets_nothing, 0, 2);
    tcase_add_test(owner, the_table_goes_only_to_a_client_with_a_key);
    tcase_add_test(owner, a_key_opens_no_other_range);
    tcase_add_test(owner, a_key_opens_no_later_chunk_at_its_address);
    tcase_add_test(owner, a_registrations_secret_opens_nothing);
    tcase_add_test(hash, the_hash_is_siphash);
    return test_run_suite(suite);
}
