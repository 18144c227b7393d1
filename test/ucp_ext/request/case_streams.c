/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* What a stream argument means, and what the program may do meanwhile */

#include "cases.h"
#include "ext_fixture.h"

#include <pthread.h>

#define KERNEL_NS (100 * EXT_NS_PER_MS)

typedef struct {
    ext_buffer_t *out, *in;
    test_gate_t gate;
    void *send;
} message_t;

static message_t new_message(void)
{
    message_t message = {.out = ext_buffer_create(EXT_MEMORY_DEVICE, EXT_SMALL),
                         .in = ext_buffer_create(EXT_MEMORY_PINNED, EXT_SMALL)};

    test_gate_init(&message.gate);
    return message;
}

static void send_behind_gate(message_t *message, CUstream stream)
{
    test_gate_park(&message->gate, stream);
    ext_buffer_fill(message->out, 1, stream);
    message->send = ext_send(message->out, stream, NULL);
}

static bool arrives(message_t *message)
{
    test_gate_open(&message->gate);
    UCS_CHECK(ext_wait(message->send));
    UCS_CHECK(test_ucp_wait(ucp, ext_plain_recv(message->in)));
    return ext_buffer_holds(message->in, 1);
}

static void default_streams_are_waited_for(void)
{
    const CUstream streams[] = {NULL, CU_STREAM_LEGACY, CU_STREAM_PER_THREAD};

    for (size_t i = 0; i < TEST_ARRAY_SIZE(streams); ++i) {
        message_t message = new_message();

        send_behind_gate(&message, streams[i]);
        ck_assert(ext_is_held(message.send));
        ck_assert(arrives(&message));
    }
}

static void the_legacy_stream_waits_for_blocking_streams(void)
{
    message_t message = new_message();

    test_gate_park(&message.gate, CU_STREAM_PER_THREAD);
    ext_buffer_fill(message.out, 1, CU_STREAM_PER_THREAD);
    message.send = ext_send(message.out, NULL, NULL);
    ck_assert(ext_is_held(message.send));
    ck_assert(arrives(&message));
}

static void a_blocking_stream_waits_for_the_legacy_stream(void)
{
    message_t message = new_message();

    test_gate_park(&message.gate, CU_STREAM_LEGACY);
    ext_buffer_fill(message.out, 1, CU_STREAM_LEGACY);
    message.send = ext_send(message.out, CU_STREAM_PER_THREAD, NULL);
    ck_assert(ext_is_held(message.send));
    ck_assert(arrives(&message));
}

static void a_cancelled_operation_is_not_waited_for(void)
{
    ucp_ext_counters_t counters = {
            .field_mask = UCP_EXT_COUNTERS_FIELD_WAITING};
    message_t message = new_message();

    send_behind_gate(&message, CU_STREAM_PER_THREAD);
    ucp_ext_request_cancel(ext, message.send);
    UCS_EXPECT(ext_wait(message.send), UCS_ERR_CANCELED);
    ucp_ext_worker_progress(ext);
    UCS_CHECK(ucp_ext_worker_query(ext, &counters));
    ck_assert_uint_eq(counters.waiting, 0);
    test_gate_cleanup(&message.gate);
}

static void a_stream_may_be_destroyed(void)
{
    message_t message = new_message();
    CUstream stream   = ext_stream_create();

    send_behind_gate(&message, stream);
    CU_CHECK(cuStreamDestroy(stream));

    /* A new stream may get the same handle, and is not held up by that */
    stream = ext_stream_create();
    UCS_CHECK(ext_wait(ucp_ext_tag_send_nbx(ext, ucp->ep, NULL, 0, EXT_TAG + 1,
                                            stream, NULL)));
    UCS_CHECK(ext_wait(ucp_ext_tag_recv_nbx(ext, NULL, 0, EXT_TAG + 1,
                                            EXT_FULL_TAG, stream, NULL)));
    CU_CHECK(cuStreamDestroy(stream));

    ext_arm();
    ck_assert(ext_is_held(message.send));
    ck_assert(arrives(&message));
}

/* A kernel, as a driver may make the exiting thread wait for its stream */
static void *send_and_exit(void *arg)
{
    message_t *message = arg;

    CU_CHECK(cuCtxSetCurrent(ucp->cuda));
    CU_CHECK(test_kernels_spin(&ext_kernels, KERNEL_NS, 1,
                               CU_STREAM_PER_THREAD));
    ext_buffer_fill(message->out, 1, CU_STREAM_PER_THREAD);
    message->send = ext_send(message->out, CU_STREAM_PER_THREAD, NULL);
    return NULL;
}

static void a_thread_may_exit(void)
{
    message_t message = new_message();
    pthread_t thread;

    ck_assert_int_eq(pthread_create(&thread, NULL, send_and_exit, &message), 0);
    ck_assert_int_eq(pthread_join(thread, NULL), 0);
    ck_assert(arrives(&message));
}

static void free_memory(CUstream stream)
{
    CUdeviceptr memory;

    CU_CHECK(cuMemAlloc(&memory, 4u << 20));
    CU_CHECK(cuMemFree(memory));
}

static void launch_a_new_kernel(CUstream stream)
{
    uint64_t duration = 0;
    void *arguments[] = {&duration};
    CUfunction function;
    CUmodule module;

    CU_CHECK(cuModuleLoadData(&module, test_kernels_image()));
    CU_CHECK(cuModuleGetFunction(&function, module, TEST_KERNEL_SPIN));
    CU_CHECK(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, arguments,
                            NULL));
}

/* These calls wait for all of the GPU's work while nobody progresses, so they
 * hang if the library has parked any stream */
static void the_program_may_stall_the_context(void)
{
    static void (*const stalls[])(CUstream) = {free_memory,
                                               launch_a_new_kernel};
    CUstream stream                         = ext_stream_create();

    for (size_t i = 0; i < TEST_ARRAY_SIZE(stalls); ++i) {
        message_t message = new_message();

        CU_CHECK(test_kernels_spin(&ext_kernels, KERNEL_NS, 1, stream));
        ext_buffer_fill(message.out, 1, stream);
        message.send = ext_send(message.out, stream, NULL);
        ext_arm();
        stalls[i](stream);
        CU_CHECK(cuCtxSynchronize());
        ck_assert(arrives(&message));
    }
    CU_CHECK(cuStreamDestroy(stream));
}

static void the_current_context_is_left_alone(void)
{
    message_t message = new_message();
    CUstream stream   = ext_stream_create();
    CUcontext current;

    test_gate_park(&message.gate, stream);
    ext_buffer_fill(message.out, 1, stream);
    CU_CHECK(cuCtxSetCurrent(NULL));
    message.send = ext_send(message.out, stream, NULL);
    ck_assert(ext_is_held(message.send));
    ext_arm();
    CU_CHECK(cuCtxGetCurrent(&current));
    ck_assert_ptr_null(current);

    CU_CHECK(cuCtxSetCurrent(ucp->cuda));
    ck_assert(arrives(&message));
    CU_CHECK(cuStreamDestroy(stream));
}

START_TEST(every_kind_of_stream_works)
{
    static const ext_step_t steps[] = {
            default_streams_are_waited_for,
            the_legacy_stream_waits_for_blocking_streams,
            a_blocking_stream_waits_for_the_legacy_stream,
            a_cancelled_operation_is_not_waited_for,
            a_stream_may_be_destroyed,
            a_thread_may_exit,
            the_program_may_stall_the_context,
            the_current_context_is_left_alone,
            NULL};
    test_ucp_options_t options = ext_over_tcp;

    options.threads = true;
    ext_run_alone(&options, steps);
}
END_TEST

void add_streams_case(Suite *suite)
{
    tcase_add_test(test_add_case(suite, "streams", NULL, NULL),
                   every_kind_of_stream_works);
}
