/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* What an owner's free does to an importer, by the time that it returns */

#include "rc_fixture.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/wait.h>

#define SMALL 4096
#define LARGE (2 * RC_CHUNK_SIZE)

/* Long enough for a close to have begun, if it ever would */
#define SETTLE_MS 600

static atomic_bool slows_closes, is_closing;

/* The module's calls come here first */
CUresult CUDAAPI cuIpcCloseMemHandle(CUdeviceptr address)
{
    __typeof__(cuIpcCloseMemHandle) *real = dlsym(RTLD_NEXT, __func__);

    if (slows_closes) {
        is_closing = true;
        test_sleep_ms(SETTLE_MS);
    }
    return real(address);
}

static void setup_without_hooks(void)
{
    rc_forbid_hooks();
    rc_setup();
}

static void setup_without_hooks_or_closes(void)
{
    setenv("UCX_CUDA_IPC_RC_CLOSE_MAPPINGS", "n", 1);
    setup_without_hooks();
}

static rc_remote_t map_new(test_alloc_kind_t kind, size_t length)
{
    const rc_remote_t remote = rc_owner_alloc(&rc.owner, kind, length, 3);

    rc_expect_remote(&remote, 3);
    return remote;
}

/* A free waits only briefly, and the machine may be slower than that. So this
 * tries until the test's time is up. */
START_TEST(the_mapping_is_closed_when_the_free_returns)
{
    uint64_t num_open;

    do {
        const rc_remote_t remote = map_new(rc_kinds[_i], LARGE);
        uct_rkey_bundle_t rkey   = rc_unpack(&remote);

        rc_owner_free(&rc.owner, &remote);
        num_open = test_rc_counter("mappings_open");
        rc_release(&rkey);
        rc_await_open_mappings(1);
    } while (num_open > 1);
}
END_TEST

static CUstream park_a_stream(test_gate_t *gate)
{
    CUstream stream;

    CU_CHECK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    test_gate_park(gate, stream);
    return stream;
}

static void free_beside_a_waiting_stream(void)
{
    const rc_remote_t remote = map_new(TEST_ALLOC_PLAIN, LARGE);
    test_gate_t gate;
    CUstream stream;

    test_gate_init(&gate);
    stream = park_a_stream(&gate);
    rc_owner_free(&rc.owner, &remote);
    test_sleep_ms(SETTLE_MS);
    rc_expect_remote(&rc.remote, RC_REMOTE_SEED);
    ck_assert_uint_eq(test_rc_counter("mappings_open"), 2);

    test_gate_cleanup(&gate);
    CU_CHECK(cuStreamDestroy(stream));
}

START_TEST(a_busy_importer_goes_on_and_closes_later)
{
    free_beside_a_waiting_stream();
    rc_await_open_mappings(1);
}
END_TEST

START_TEST(an_unknown_answer_does_not_count_as_idle)
{
    test_require_emulator()->fail_call(
            "cuCtxRecordEvent", CUDA_ERROR_NOT_SUPPORTED, 0, EMU_FAIL_ALWAYS);
    free_beside_a_waiting_stream();
}
END_TEST

START_TEST(a_capture_ends_with_its_stream)
{
    const rc_remote_t remote = map_new(TEST_ALLOC_PLAIN, LARGE);
    CUstream stream;

    CU_CHECK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    CU_CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
    CU_CHECK(cuStreamDestroy(stream));
    rc_owner_free(&rc.owner, &remote);
    rc_await_open_mappings(1);
}
END_TEST

START_TEST(an_importer_that_cannot_tell_never_closes)
{
    free_beside_a_waiting_stream();
    test_log_await("stays in use");
    ck_assert_uint_eq(test_rc_counter("mappings_open"), 2);
}
END_TEST

START_TEST(a_stream_cannot_begin_to_wait_under_a_close)
{
    const rc_remote_t remote = map_new(TEST_ALLOC_PLAIN, LARGE);
    test_gate_t gate;
    CUstream stream;

    test_gate_init(&gate);
    slows_closes = true;
    rc_owner_free(&rc.owner, &remote);
    while (!is_closing) {
        test_sleep_ms(1);
    }

    stream = park_a_stream(&gate);
    rc_await_open_mappings(1);
    slows_closes = false;
    test_gate_cleanup(&gate);
    CU_CHECK(cuStreamDestroy(stream));
}
END_TEST

START_TEST(a_put_is_refused_once_the_free_has_returned)
{
    const test_alloc_kind_t kind = rc_kinds[_i % RC_NUM_KINDS];
    const size_t length          = (_i < RC_NUM_KINDS) ? SMALL : LARGE;

    /* It keeps the block, or the pool */
    const rc_remote_t anchor = map_new(kind, SMALL);
    const rc_remote_t old    = map_new(kind, length);
    uct_rkey_bundle_t rkey   = rc_unpack(&old);
    rc_remote_t next;

    rc_owner_free(&rc.owner, &old);
    next = rc_owner_alloc(&rc.owner, kind, length, 4);
    UCS_EXPECT(rc_put(rc.ep, rc.local, length, old.address, &rkey, NULL),
               UCS_ERR_INVALID_ADDR);
    test_log_expect("has been freed");
    rc_release(&rkey);

    rc_expect_late_key_refused(&old);
    rc_expect_remote(&next, 4);
    rc_expect_remote(&anchor, 3);
}
END_TEST

static void free_on_the_threads_stream(rc_node_t *node, void *address)
{
    __typeof__(cuMemFreeAsync) *free_async = dlsym(RTLD_DEFAULT,
                                                   "cuMemFreeAsync_ptsz");

    CU_CHECK(free_async(*(CUdeviceptr *)address, NULL));
}

START_TEST(a_free_on_a_per_thread_stream_is_seen)
{
    rc_remote_t remote     = map_new(TEST_ALLOC_POOL, SMALL);
    uct_rkey_bundle_t rkey = rc_unpack(&remote);

    rc_owner_call(&rc.owner, free_on_the_threads_stream, &remote.address,
                  sizeof(remote.address));
    rc_expect_freed(&remote, &rkey);
    rc_release(&rkey);
}
END_TEST

static test_gate_t owners_gate;
static pthread_t freeing_thread;
static CUcontext owners_context;

static void *free_in_thread(void *address)
{
    CU_CHECK(cuCtxSetCurrent(owners_context));
    CU_CHECK(cuMemFree((CUdeviceptr)address));
    return NULL;
}

static void begin_to_free(rc_node_t *node, void *address)
{
    CU_CHECK(cuCtxGetCurrent(&owners_context));
    test_gate_init(&owners_gate);
    (void)park_a_stream(&owners_gate);
    ck_assert_int_eq(pthread_create(&freeing_thread, NULL, free_in_thread,
                                    *(void **)address),
                     0);
}

static void end_the_free(rc_node_t *node, void *unused)
{
    test_gate_open(&owners_gate);
    ck_assert_int_eq(pthread_join(freeing_thread, NULL), 0);
}

START_TEST(a_key_serves_while_its_free_waits_and_no_longer)
{
    rc_remote_t remote     = map_new(TEST_ALLOC_PLAIN, LARGE);
    uct_rkey_bundle_t rkey = rc_unpack(&remote);

    rc_owner_call(&rc.owner, begin_to_free, &remote.address,
                  sizeof(remote.address));
    rc_await_open_mappings(1);
    UCS_EXPECT(rc_get(rc.ep, rc.local, SMALL, remote.address, &rkey, NULL),
               UCS_INPROGRESS);
    rc_node_flush(&rc.node);
    test_expect_pattern(rc.local, SMALL, 3);

    rc_owner_call(&rc.owner, end_the_free, &remote.address,
                  sizeof(remote.address));
    rc_expect_freed(&remote, &rkey);
    rc_release(&rkey);
}
END_TEST

START_TEST(a_busy_endpoint_hears_of_a_free_too)
{
    const rc_remote_t remote = map_new(TEST_ALLOC_PLAIN, SMALL);
    uct_rkey_bundle_t rkey   = rc_unpack(&remote);

    UCS_EXPECT(rc_put_at(rc.ep, 0, SMALL, NULL), UCS_INPROGRESS);
    rc_owner_free(&rc.owner, &remote);
    rc_expect_freed(&remote, &rkey);
    rc_node_flush(&rc.node);
    rc_release(&rkey);
}
END_TEST

static void fail_to_free(rc_node_t *node, void *address)
{
    CU_EXPECT(cuMemFree(*(CUdeviceptr *)address + 256),
              CUDA_ERROR_INVALID_VALUE);
}

/* If it were unreachable, UCP would wait for the dead owner to send the data */
START_TEST(a_dead_owners_key_fails_its_first_copy)
{
    rc_remote_t remotes[RC_NUM_KINDS];
    uct_rkey_bundle_t rkey;

    rc_alloc_each_kind(remotes, RC_BUFFER_SIZE, 3);
    test_peer_kill(&rc.owner.process);
    rc.owner_is_gone = true;

    rkey = rc_unpack(&remotes[_i]);
    UCS_EXPECT(rc_get(rc.ep, rc.local, 1, remotes[_i].address, &rkey, NULL),
               UCS_ERR_CONNECTION_RESET);
    rc_release(&rkey);
}
END_TEST

START_TEST(a_key_outlives_a_free_that_fails)
{
    for (uint32_t seed = 10; seed < 13; ++seed) {
        rc_owner_call(&rc.owner, fail_to_free, &rc.remote.address,
                      sizeof(rc.remote.address));
        test_write_pattern(rc.local, SMALL, seed);
        UCS_EXPECT(rc_put_at(rc.ep, 0, SMALL, NULL), UCS_INPROGRESS);
        rc_node_flush(&rc.node);
        rc_owner_expect(&rc.owner, rc.remote.address, SMALL, seed);
    }
}
END_TEST

static void stop_the_owner(void)
{
    int state;

    ck_assert_int_eq(kill(rc.owner.process.pid, SIGSTOP), 0);
    ck_assert_int_gt(waitpid(rc.owner.process.pid, &state, WUNTRACED), 0);
}

START_TEST(a_key_is_renewed_as_soon_as_its_owner_goes_on)
{
    rc_owner_call(&rc.owner, fail_to_free, &rc.remote.address,
                  sizeof(rc.remote.address));
    stop_the_owner();
    UCS_EXPECT(rc_put_at(rc.ep, 0, SMALL, NULL), UCS_ERR_INVALID_ADDR);
    test_log_expect("has been freed");

    ck_assert_int_eq(kill(rc.owner.process.pid, SIGCONT), 0);
    UCS_EXPECT(rc_put_at(rc.ep, 0, SMALL, NULL), UCS_INPROGRESS);
    rc_node_flush(&rc.node);
}
END_TEST

static void count_mappings(rc_node_t *node, void *count)
{
    *(uint64_t *)count = test_rc_counter("mappings_open");
}

START_TEST(a_free_does_not_wait_for_a_stopped_importer)
{
    rc_remote_t own = {.address = test_alloc_pattern(LARGE, 5),
                       .length  = LARGE};
    uint64_t num_open;

    rc_node_pack_key(&rc.node, own.address, own.length, own.key);
    UCS_CHECK(rc_owner_fetch(&rc.owner, &own, 5));

    stop_the_owner();
    CU_CHECK(cuMemFree(own.address));
    ck_assert_int_eq(kill(rc.owner.process.pid, SIGCONT), 0);

    do {
        rc_owner_call(&rc.owner, count_mappings, &num_open, sizeof(num_open));
    } while (num_open > 0);
}
END_TEST

static atomic_bool is_gate_open;

static void *open_later(void *gate)
{
    test_sleep_ms(SETTLE_MS);
    is_gate_open = true;
    test_gate_open(gate);
    return NULL;
}

/* The next buffer at that address forces the pointer out */
START_TEST(a_pool_pointer_is_not_freed_under_a_copy)
{
    const rc_remote_t anchor = rc_owner_alloc(&rc.owner, TEST_ALLOC_POOL, SMALL,
                                              3);
    const rc_remote_t old    = rc_owner_alloc(&rc.owner, TEST_ALLOC_POOL, SMALL,
                                              3);
    uct_rkey_bundle_t old_key = rc_unpack(&old), next_key;
    rc_completion_t comp;
    pthread_t thread;
    test_gate_t gate;
    rc_remote_t next;
    void *pointer;

    UCS_CHECK(uct_rkey_ptr(rc.node.component, &old_key, old.address, &pointer));
    rc_hold(rc.ep, &gate);
    rc_completion_init(&comp, 1);
    UCS_EXPECT(rc_get(rc.ep, rc.local, SMALL, old.address, &old_key, &comp),
               UCS_INPROGRESS);
    rc_node_progress_a_while(&rc.node);

    rc_owner_free(&rc.owner, &old);
    next = rc_owner_alloc(&rc.owner, TEST_ALLOC_POOL, SMALL, 4);
    ck_assert_uint_eq(next.address, old.address);
    ck_assert_int_eq(pthread_create(&thread, NULL, open_later, &gate), 0);
    next_key = rc_unpack(&next);
    ck_assert(is_gate_open);

    ck_assert_int_eq(pthread_join(thread, NULL), 0);
    UCS_CHECK(rc_node_wait(&rc.node, &comp));
    test_gate_cleanup(&gate);
    rc_release(&old_key);
    rc_release(&next_key);
    rc_expect_remote(&anchor, 3);
}
END_TEST

/* The second buffer is too long for the first one's block */
START_TEST(a_pool_goes_with_the_last_of_its_blocks)
{
    const emu_control_t *emulator = test_require_emulator();
    const size_t num_pools        = emulator->num_objects(EMU_OBJECT_POOL);
    const rc_remote_t first       = map_new(TEST_ALLOC_POOL, SMALL);
    const rc_remote_t second      = rc_owner_alloc(
                 &rc.owner, TEST_ALLOC_POOL, 20 * RC_CHUNK_SIZE, RC_NO_PATTERN);
    uct_rkey_bundle_t rkey = rc_unpack(&second);

    rc_owner_free(&rc.owner, &first);
    rc_await_open_mappings(2);
    rc_release(&rkey);
    rc_owner_free(&rc.owner, &second);
    rc_await_open_mappings(1);
    ck_assert_uint_eq(emulator->num_objects(EMU_OBJECT_POOL), num_pools);
}
END_TEST

/* More chunks than one answer holds, and than may keep their descriptors */
START_TEST(chunks_get_their_access_in_one_call)
{
    const emu_control_t *emulator = test_require_emulator();
    const size_t descriptors      = test_count_descriptors();
    const rc_remote_t remote      = rc_owner_alloc(
                 &rc.owner, TEST_ALLOC_VMM, 100 * RC_CHUNK_SIZE, RC_NO_PATTERN);
    const uint64_t last    = remote.address + remote.length - LARGE;
    uct_rkey_bundle_t rkey = rc_unpack(&remote);

    ck_assert_uint_eq(emulator->num_calls("cuMemSetAccess"), 1);
    rc_owner_write(&rc.owner, last, LARGE, 6);
    UCS_EXPECT(rc_get(rc.ep, rc.local, LARGE, last, &rkey, NULL),
               UCS_INPROGRESS);
    rc_node_flush(&rc.node);
    test_expect_pattern(rc.local, LARGE, 6);
    rc_release(&rkey);

    /* The connection for requests stays */
    rc_owner_free(&rc.owner, &remote);
    while (test_count_descriptors() > descriptors + 1) {
        test_sleep_ms(10);
    }
}
END_TEST

/* Each rendezvous does this, and the driver takes 0.3 us for a repeated cuInit
 */
START_TEST(a_known_key_is_unpacked_without_cuinit)
{
    const emu_control_t *emulator = test_require_emulator();
    const uint64_t num_calls      = emulator->num_calls("cuInit");
    uct_rkey_bundle_t rkey        = rc_unpack(&rc.remote);

    ck_assert_uint_eq(emulator->num_calls("cuInit"), num_calls);
    rc_release(&rkey);
}
END_TEST

int main(void)
{
    Suite *suite    = suite_create("frees");
    TCase *hooks    = test_add_case(suite, "hooks", rc_setup, rc_teardown);
    TCase *no_hooks = test_add_case(suite, "no hooks", setup_without_hooks,
                                    rc_teardown);
    TCase *polled   = test_add_case(suite, "polled",
                                    setup_without_hooks_or_closes, rc_teardown);

    tcase_add_loop_test(hooks, the_mapping_is_closed_when_the_free_returns, 0,
                        2);
    tcase_add_test(hooks, a_busy_importer_goes_on_and_closes_later);
    tcase_add_test(hooks, a_stream_cannot_begin_to_wait_under_a_close);
    tcase_add_loop_test(hooks, a_put_is_refused_once_the_free_has_returned, 0,
                        2 * RC_NUM_KINDS);
    tcase_add_loop_test(hooks, a_dead_owners_key_fails_its_first_copy, 0,
                        RC_NUM_KINDS);
    tcase_add_test(hooks, a_key_outlives_a_free_that_fails);
    tcase_add_test(hooks, a_free_does_not_wait_for_a_stopped_importer);
    tcase_add_test(hooks, a_pool_pointer_is_not_freed_under_a_copy);
    tcase_add_test(hooks, chunks_get_their_access_in_one_call);
    tcase_add_test(hooks, an_unknown_answer_does_not_count_as_idle);
    tcase_add_test(hooks, a_capture_ends_with_its_stream);
    tcase_add_test(hooks, a_free_on_a_per_thread_stream_is_seen);
    tcase_add_test(hooks, a_key_serves_while_its_free_waits_and_no_longer);
    tcase_add_test(hooks, a_key_is_renewed_as_soon_as_its_owner_goes_on);
    tcase_add_test(polled, a_busy_endpoint_hears_of_a_free_too);
    tcase_add_test(hooks, a_known_key_is_unpacked_without_cuinit);
    tcase_add_test(hooks, a_pool_goes_with_the_last_of_its_blocks);
    tcase_add_test(no_hooks, an_importer_that_cannot_tell_never_closes);
    tcase_add_loop_test(polled, a_put_is_refused_once_the_free_has_returned, 0,
                        2 * RC_NUM_KINDS);
    return test_run_suite(suite);
}
