/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "conformance.h"

#include <semaphore.h>

typedef struct {
    test_gate_t gate;
    uint32_t *word;
    unsigned long long stream_id;
    CUcontext context;
    CUevent event;
} scene_t;

static uint32_t load(const uint32_t *word)
{
    return __atomic_load_n(word, __ATOMIC_ACQUIRE);
}

static void set_in_stream(CUstream stream, uint32_t *word)
{
    CU_CHECK(cuStreamWriteValue32(stream, (uintptr_t)word, 1, 0));
}

static void expect_order(CUstream parked, CUstream other, bool other_waits)
{
    uint32_t *word = new_pinned(sizeof(*word));
    test_gate_t gate;

    test_gate_init(&gate);
    test_gate_park(&gate, parked);
    set_in_stream(other, word);
    if (other_waits) {
        test_sleep_ms(SETTLE_MS);
        ck_assert_uint_eq(load(word), 0);
        test_gate_open(&gate);
    }

    CU_CHECK(cuStreamSynchronize(other));
    ck_assert_uint_eq(load(word), 1);
    test_gate_cleanup(&gate);
}

static void *queue_and_exit(void *arg)
{
    scene_t *scene = arg;

    CU_CHECK(cuCtxSetCurrent(scene->context));
    CU_CHECK(cuStreamGetId(CU_STREAM_PER_THREAD, &scene->stream_id));
    test_gate_park(&scene->gate, CU_STREAM_PER_THREAD);
    set_in_stream(CU_STREAM_PER_THREAD, scene->word);
    CU_CHECK(cuEventRecord(scene->event, CU_STREAM_PER_THREAD));
    return NULL;
}

static void check_work_outlives_its_thread(void)
{
    scene_t scene = {.context = current_context(),
                     .word    = new_pinned(sizeof(uint32_t)),
                     .event   = new_event(0)};
    unsigned long long id;

    test_gate_init(&scene.gate);
    CU_CHECK(cuStreamGetId(CU_STREAM_PER_THREAD, &id));
    run_in_thread(queue_and_exit, &scene);
    ck_assert_uint_ne(scene.stream_id, id);
    CU_CHECK(cuStreamQuery(CU_STREAM_PER_THREAD));
    CU_EXPECT(cuEventQuery(scene.event), CUDA_ERROR_NOT_READY);

    test_gate_open(&scene.gate);
    CU_CHECK(cuEventSynchronize(scene.event));
    ck_assert_uint_eq(load(scene.word), 1);
}

START_TEST(default_streams_keep_their_rules)
{
    CUstream blocking, non_blocking;

    test_use_device(0);
    blocking     = new_stream(0);
    non_blocking = new_stream(CU_STREAM_NON_BLOCKING);

    expect_order(NULL, CU_STREAM_LEGACY, true);
    expect_order(CU_STREAM_LEGACY, blocking, true);
    expect_order(blocking, CU_STREAM_LEGACY, true);
    expect_order(CU_STREAM_LEGACY, CU_STREAM_PER_THREAD, true);
    expect_order(CU_STREAM_PER_THREAD, CU_STREAM_LEGACY, true);
    expect_order(CU_STREAM_PER_THREAD, blocking, false);
    expect_order(CU_STREAM_LEGACY, non_blocking, false);
    expect_order(non_blocking, CU_STREAM_LEGACY, false);
    check_work_outlives_its_thread();
}
END_TEST

static void check_priority_is_clamped(void)
{
    int least, greatest, priority;
    CUstream stream;

    CU_CHECK(cuCtxGetStreamPriorityRange(&least, &greatest));
    ck_assert_int_le(greatest, least);
    CU_CHECK(cuStreamCreateWithPriority(&stream, 0, greatest - 1));
    CU_CHECK(cuStreamGetPriority(stream, &priority));
    ck_assert_int_eq(priority, greatest);
    CU_CHECK(cuStreamDestroy(stream));
}

static void check_wait_conditions(CUstream stream)
{
    uint32_t *word  = new_pinned(sizeof(*word));
    uint64_t *large = new_pinned(sizeof(*large));

    /* 1 is past UINT32_MAX, as the comparison is cyclic */
    *word = 1;
    CU_CHECK(cuStreamWaitValue32(stream, (uintptr_t)word, UINT32_MAX,
                                 CU_STREAM_WAIT_VALUE_GEQ));
    CU_CHECK(cuStreamWaitValue32(stream, (uintptr_t)word, 3,
                                 CU_STREAM_WAIT_VALUE_AND));
    CU_CHECK(cuStreamSynchronize(stream));

    CU_CHECK(cuStreamWaitValue64(stream, (uintptr_t)large, 1ULL << 40,
                                 CU_STREAM_WAIT_VALUE_GEQ));
    test_sleep_ms(SETTLE_MS);
    CU_EXPECT(cuStreamQuery(stream), CUDA_ERROR_NOT_READY);
    CU_CHECK(cuStreamWriteValue64(NULL, (uintptr_t)large, 1ULL << 41, 0));
    CU_CHECK(cuStreamSynchronize(stream));
}

START_TEST(events_order_streams)
{
    CUevent start, end, doomed;
    CUstream first, second;
    test_gate_t gate;
    uint32_t *word;
    float elapsed;

    test_use_device(0);
    first  = new_stream(CU_STREAM_NON_BLOCKING);
    second = new_stream(CU_STREAM_NON_BLOCKING);
    start  = new_event(0);
    end    = new_event(CU_EVENT_BLOCKING_SYNC);
    doomed = new_event(CU_EVENT_DISABLE_TIMING);
    word   = new_pinned(sizeof(*word));
    test_gate_init(&gate);
    CU_CHECK(cuEventQuery(start));
    CU_EXPECT(cuEventElapsedTime(&elapsed, start, end),
              CUDA_ERROR_INVALID_HANDLE);

    CU_CHECK(cuEventRecord(start, first));
    CU_CHECK(cuEventSynchronize(start));
    test_gate_park(&gate, first);
    CU_CHECK(cuEventRecord(doomed, first));
    CU_CHECK(cuStreamWaitEvent(second, doomed, 0));
    set_in_stream(second, word);
    CU_CHECK(cuEventRecord(end, second));

    /* The wait holds, whatever becomes of the event and its stream */
    CU_CHECK(cuEventRecord(doomed, NULL));
    CU_CHECK(cuEventDestroy(doomed));
    CU_CHECK(cuStreamDestroy(first));
    test_sleep_ms(SETTLE_MS);
    ck_assert_uint_eq(load(word), 0);
    CU_EXPECT(cuStreamQuery(second), CUDA_ERROR_NOT_READY);
    CU_EXPECT(cuEventQuery(end), CUDA_ERROR_NOT_READY);
    CU_EXPECT(cuEventElapsedTime(&elapsed, start, end), CUDA_ERROR_NOT_READY);

    test_gate_open(&gate);
    CU_CHECK(cuEventSynchronize(end));
    ck_assert_uint_eq(load(word), 1);
    CU_CHECK(cuEventElapsedTime(&elapsed, start, end));
    ck_assert_float_ge(elapsed, SETTLE_MS / 2.0F);

    check_wait_conditions(second);
    check_priority_is_clamped();
}
END_TEST

static void block(void *semaphores)
{
    sem_post(&((sem_t *)semaphores)[0]);
    sem_wait(&((sem_t *)semaphores)[1]);
}

static void note_success(CUstream stream, CUresult status, void *word)
{
    __atomic_store_n((uint32_t *)word, status == CUDA_SUCCESS,
                     __ATOMIC_RELEASE);
}

START_TEST(blocked_host_function_holds_up_the_rest)
{
    CUstream first, second;
    sem_t semaphores[2];
    uint32_t *words;

    test_use_device(0);
    first  = new_stream(CU_STREAM_NON_BLOCKING);
    second = new_stream(CU_STREAM_NON_BLOCKING);
    words  = new_pinned(2 * sizeof(*words));
    sem_init(&semaphores[0], 0, 0);
    sem_init(&semaphores[1], 0, 0);

    CU_CHECK(cuLaunchHostFunc(first, block, semaphores));
    set_in_stream(first, &words[0]);
    sem_wait(&semaphores[0]);
    CU_CHECK(cuStreamAddCallback(second, note_success, &words[1], 0));
    test_sleep_ms(SETTLE_MS);
    ck_assert_uint_eq(load(&words[0]), 0);
    ck_assert_uint_eq(load(&words[1]), 0);

    sem_post(&semaphores[1]);
    CU_CHECK(cuCtxSynchronize());
    ck_assert_uint_eq(load(&words[0]), 1);
    ck_assert_uint_eq(load(&words[1]), 1);
}
END_TEST

void add_stream_tests(Suite *suite)
{
    TCase *tcase = test_add_case(suite, "stream", NULL, NULL);

    tcase_add_test(tcase, default_streams_keep_their_rules);
    tcase_add_test(tcase, events_order_streams);
    tcase_add_test(tcase, blocked_host_function_holds_up_the_rest);
}
