/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "conformance.h"

#include <dlfcn.h>

#define GLOBAL       CU_STREAM_CAPTURE_MODE_GLOBAL
#define THREAD_LOCAL CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
#define RELAXED      CU_STREAM_CAPTURE_MODE_RELAXED

typedef struct {
    CUstreamCaptureMode capture_mode;
    CUstreamCaptureMode caller_mode;
    bool on_other_thread;
    bool breaks;
} scenario_t;

static const scenario_t scenarios[] = {
        {GLOBAL, GLOBAL, false, true},
        {GLOBAL, GLOBAL, true, true},
        {GLOBAL, THREAD_LOCAL, false, true},
        {GLOBAL, THREAD_LOCAL, true, false},
        {GLOBAL, RELAXED, false, false},
        {GLOBAL, RELAXED, true, false},
        {THREAD_LOCAL, GLOBAL, false, true},
        {THREAD_LOCAL, GLOBAL, true, false},
        {RELAXED, GLOBAL, false, false},
};

static CUcontext context;

static void *make_unsafe_call(void *arg)
{
    const scenario_t *scenario = arg;
    CUstreamCaptureMode mode   = scenario->caller_mode;
    CUdeviceptr buffer;

    CU_CHECK(cuCtxSetCurrent(context));
    CU_CHECK(cuThreadExchangeStreamCaptureMode(&mode));
    ck_assert_int_eq(mode, GLOBAL);
    CU_EXPECT(cuMemAlloc(&buffer, MIB),
              scenario->breaks ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED :
                                 CUDA_SUCCESS);
    CU_CHECK(cuThreadExchangeStreamCaptureMode(&mode));
    return NULL;
}

/* Returns the number of nodes */
static size_t end_capture(CUstream stream, bool is_broken)
{
    CUstreamCaptureStatus status;
    size_t num_nodes = 0;
    CUgraph graph;

    CU_CHECK(cuStreamIsCapturing(stream, &status));
    ck_assert_int_eq(status, is_broken ? CU_STREAM_CAPTURE_STATUS_INVALIDATED :
                                         CU_STREAM_CAPTURE_STATUS_ACTIVE);
    CU_EXPECT(cuStreamEndCapture(stream, &graph),
              is_broken ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS);
    if (!is_broken) {
        CU_CHECK(cuGraphGetNodes(graph, NULL, &num_nodes));
        CU_CHECK(cuGraphDestroy(graph));
    }

    CU_CHECK(cuStreamIsCapturing(stream, &status));
    ck_assert_int_eq(status, CU_STREAM_CAPTURE_STATUS_NONE);
    return num_nodes;
}

static void check_unsafe_calls(CUstream stream)
{
    for (size_t i = 0; i < TEST_ARRAY_SIZE(scenarios); ++i) {
        scenario_t scenario = scenarios[i];

        CU_CHECK(cuStreamBeginCapture(stream, scenario.capture_mode));
        if (scenario.on_other_thread) {
            run_in_thread(make_unsafe_call, &scenario);
        } else {
            make_unsafe_call(&scenario);
        }
        end_capture(stream, scenario.breaks);
    }
}

START_TEST(capture_records_work_and_breaks_by_the_rules)
{
    CUstreamCaptureStatus status;
    CUdeviceptr buffer;
    CUstream stream;

    context = test_use_device(0);
    stream  = new_stream(0);
    buffer  = new_buffer(MIB);
    test_write_pattern(buffer, MIB, 1);

    CU_CHECK(cuStreamBeginCapture(stream, GLOBAL));
    CU_CHECK(cuMemsetD8Async(buffer, 0, MIB, stream));
    CU_EXPECT(cuStreamIsCapturing(CU_STREAM_LEGACY, &status),
              CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    ck_assert_uint_eq(end_capture(stream, false), 1);
    test_expect_pattern(buffer, MIB, 1);

    check_unsafe_calls(stream);

    /* No mode allows these */
    CU_CHECK(cuStreamBeginCapture(stream, RELAXED));
    CU_EXPECT(cuStreamSynchronize(stream),
              CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    end_capture(stream, true);

    CU_CHECK(cuStreamBeginCapture(stream, RELAXED));
    CU_EXPECT(cuCtxSynchronize(), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    end_capture(stream, true);

    CU_CHECK(cuStreamBeginCapture(stream, RELAXED));
    CU_EXPECT(cuMemsetD8Async(buffer, 0, MIB, CU_STREAM_LEGACY),
              CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    end_capture(stream, true);
}
END_TEST

START_TEST(an_event_of_the_context_tells_busy_from_idle_and_breaks_a_capture)
{
    CUresult (*record)(CUcontext, CUevent) = dlsym(RTLD_DEFAULT,
                                                   "cuCtxRecordEvent");
    CUstreamCaptureMode mode               = RELAXED;
    CUstream stream, gone;
    test_gate_t gate;
    CUevent event;

    if (record == NULL) {
        test_skip("needs a driver for CUDA 12.5");
    }

    context = test_use_device(0);
    stream  = new_stream(CU_STREAM_NON_BLOCKING);
    gone    = new_stream(CU_STREAM_NON_BLOCKING);
    event   = new_event(CU_EVENT_DISABLE_TIMING);
    test_gate_init(&gate);
    test_gate_park(&gate, gone);
    CU_CHECK(cuStreamDestroy(gone));
    CU_CHECK(record(context, event));
    CU_EXPECT(cuEventQuery(event), CUDA_ERROR_NOT_READY);

    test_gate_cleanup(&gate);
    CU_CHECK(record(context, event));
    CU_CHECK(cuEventQuery(event));

    CU_CHECK(cuStreamBeginCapture(stream, RELAXED));
    CU_CHECK(cuThreadExchangeStreamCaptureMode(&mode));
    CU_EXPECT(record(context, event), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    end_capture(stream, true);
}
END_TEST

START_TEST(a_change_of_the_contexts_flags_breaks_a_capture)
{
    CUstreamCaptureMode mode = RELAXED;
    CUstream stream;

    test_use_device(0);
    stream = new_stream(CU_STREAM_NON_BLOCKING);
    CU_CHECK(cuThreadExchangeStreamCaptureMode(&mode));
    CU_CHECK(cuStreamBeginCapture(stream, RELAXED));
    CU_EXPECT(cuCtxSetFlags(CU_CTX_SYNC_MEMOPS),
              CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    end_capture(stream, true);
}
END_TEST

START_TEST(a_captured_batch_waits_and_writes_at_each_launch)
{
    CUstreamBatchMemOpParams items[2] = {{0}};
    test_gate_t gate;
    CUgraphExec exec;
    CUstream stream;
    CUgraph graph;

    test_use_device(0);
    stream = new_stream(CU_STREAM_NON_BLOCKING);
    test_gate_init(&gate);
    items[0].waitValue.operation  = CU_STREAM_MEM_OP_WAIT_VALUE_32;
    items[0].waitValue.address    = gate.device_word;
    items[0].waitValue.value      = 1;
    items[0].waitValue.flags      = CU_STREAM_WAIT_VALUE_EQ;
    items[1].writeValue.operation = CU_STREAM_MEM_OP_WRITE_VALUE_32;
    items[1].writeValue.address   = gate.device_word;

    CU_CHECK(cuStreamBeginCapture(stream, GLOBAL));
    CU_CHECK(cuStreamBatchMemOp(stream, 2, items, 0));
    CU_CHECK(cuStreamEndCapture(stream, &graph));
    CU_CHECK(cuGraphInstantiateWithFlags(&exec, graph, 0));
    CU_CHECK(cuGraphDestroy(graph));

    for (int i = 0; i < 2; ++i) {
        CU_CHECK(cuGraphLaunch(exec, stream));
        test_sleep_ms(SETTLE_MS);
        CU_EXPECT(cuStreamQuery(stream), CUDA_ERROR_NOT_READY);
        test_gate_open(&gate);
        CU_CHECK(cuStreamSynchronize(stream));
        ck_assert_uint_eq(*gate.word, 0);
    }

    CU_CHECK(cuGraphExecDestroy(exec));
}
END_TEST

void add_capture_tests(Suite *suite)
{
    TCase *tcase = test_add_case(suite, "capture", NULL, NULL);

    tcase_add_test(tcase, capture_records_work_and_breaks_by_the_rules);
    tcase_add_test(
            tcase,
            an_event_of_the_context_tells_busy_from_idle_and_breaks_a_capture);
    tcase_add_test(tcase, a_change_of_the_contexts_flags_breaks_a_capture);
    tcase_add_test(tcase, a_captured_batch_waits_and_writes_at_each_launch);
}
