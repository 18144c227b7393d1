/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* What the emulator offers beyond the driver */

#include "conformance.h"

#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    CUuuid uuid;
    char bus_id[16];
} identity_t;

static const emu_control_t *emulator;

static void set_up(void)
{
    emulator = test_require_emulator();
}

static void expect_one_good_one_bad_allocation(void)
{
    CUdeviceptr buffer;

    CU_CHECK(cuMemAlloc(&buffer, 1));
    CU_EXPECT(cuMemAlloc(&buffer, 1), CUDA_ERROR_OUT_OF_MEMORY);
    CU_CHECK(cuMemAlloc(&buffer, 1));
}

START_TEST(calls_fail_on_request_and_are_counted)
{
    uint64_t before;
    char rules[64];

    snprintf(rules, sizeof(rules), "cuMemAlloc:%d:1:1,cuCtxSynchronize:%d",
             CUDA_ERROR_OUT_OF_MEMORY, CUDA_ERROR_UNKNOWN);
    setenv(EMU_ENV_FAIL, rules, 1);
    test_use_device(0);
    before = emulator->num_calls(NULL);

    expect_one_good_one_bad_allocation();
    emulator->fail_call("cuMemAlloc", CUDA_ERROR_OUT_OF_MEMORY, 1, 1);
    expect_one_good_one_bad_allocation();
    ck_assert_uint_eq(emulator->num_calls("cuMemAlloc"), 6);
    ck_assert_uint_eq(emulator->num_calls(NULL), before + 6);
    ck_assert_uint_eq(emulator->num_objects(EMU_OBJECT_DEVICE_MEMORY), 4);

    CU_EXPECT(cuCtxSynchronize(), CUDA_ERROR_UNKNOWN);
    CU_EXPECT(cuCtxSynchronize(), CUDA_ERROR_UNKNOWN);
    emulator->fail_call("cuCtxSynchronize", CUDA_SUCCESS, 0, 0);
    CU_CHECK(cuCtxSynchronize());
}
END_TEST

START_TEST(objects_are_counted_and_end_with_their_context)
{
    test_kernels_t kernels;
    CUstream stream;
    CUgraph graph;

    test_use_device(0);
    CU_CHECK(cuGraphCreate(&graph, 0));
    ck_assert_uint_eq(emulator->num_objects(EMU_OBJECT_GRAPH), 1);
    CU_CHECK(cuGraphDestroy(graph));

    stream = new_stream(0);
    new_event(0);
    new_buffer(1);
    new_pinned(1);
    CU_CHECK(test_kernels_load(&kernels));
    for (emu_object_t kind = 0; kind < EMU_OBJECT_IPC_MAPPING; ++kind) {
        ck_assert_uint_eq(emulator->num_objects(kind), 1);
    }

    CU_CHECK(cuDevicePrimaryCtxRelease(0));
    for (emu_object_t kind = 0; kind < EMU_OBJECT_LAST; ++kind) {
        ck_assert_uint_eq(emulator->num_objects(kind), 0);
    }
    CU_EXPECT(cuStreamQuery(stream), CUDA_ERROR_INVALID_HANDLE);
    CU_EXPECT(cuCtxSynchronize(), CUDA_ERROR_CONTEXT_IS_DESTROYED);
}
END_TEST

START_TEST(every_call_is_listed)
{
    unsigned num_found = 0;
    const char *name;

    for (unsigned i = 0; (name = emulator->call_name(i)) != NULL; ++i) {
        emulator->fail_call(name, CUDA_ERROR_UNKNOWN, 0, 1);
        num_found += strcmp(name, "cuMemPoolImportPointer") == 0;
    }
    ck_assert_uint_eq(num_found, 1);
    CU_EXPECT(cuInit(0), CUDA_ERROR_UNKNOWN);
    CU_CHECK(cuInit(0));
}
END_TEST

static void call_after_fork(test_peer_t *parent, void *stream)
{
    CUdeviceptr buffer;

    CU_EXPECT(cuInit(0), CUDA_ERROR_NOT_INITIALIZED);
    CU_EXPECT(cuMemAlloc(&buffer, 1), CUDA_ERROR_NOT_INITIALIZED);
    CU_EXPECT(cuStreamSynchronize(stream), CUDA_ERROR_NOT_INITIALIZED);
    CU_EXPECT(cuDevicePrimaryCtxRelease(0), CUDA_ERROR_NOT_INITIALIZED);

    /* A leak checker would miss the parent's threads */
    _exit(EXIT_SUCCESS);
}

START_TEST(calls_fail_in_a_forked_child)
{
    test_peer_t child;
    test_gate_t gate;
    CUstream stream;

    test_use_device(0);
    stream = new_stream(0);
    test_gate_init(&gate);
    test_gate_park(&gate, stream);
    test_peer_start(&child, call_after_fork, stream);
    test_peer_join(&child);
    test_gate_open(&gate);
    CU_CHECK(cuStreamSynchronize(stream));
}
END_TEST

static void expect_ecc_error(CUstream stream, CUresult status, void *done)
{
    CU_EXPECT(status, CUDA_ERROR_ECC_UNCORRECTABLE);
    CU_EXPECT(cuStreamQuery(stream), CUDA_ERROR_NOT_PERMITTED);
    sem_post(done);
}

START_TEST(raised_error_releases_a_parked_stream)
{
    CUcontext context = test_use_device(0);
    CUstream stream   = new_stream(0);
    test_gate_t gate;
    sem_t done;

    sem_init(&done, 0, 0);
    test_gate_init(&gate);
    test_gate_park(&gate, stream);
    CU_CHECK(cuStreamAddCallback(stream, expect_ecc_error, &done, 0));
    ck_assert_uint_eq(emulator->num_objects(EMU_OBJECT_CALLBACK), 1);

    emulator->raise_error(context, CUDA_ERROR_ECC_UNCORRECTABLE);
    sem_wait(&done);
    CU_EXPECT(cuStreamQuery(stream), CUDA_ERROR_ECC_UNCORRECTABLE);
}
END_TEST

static identity_t identity_of(CUdevice device)
{
    identity_t identity = {0};

    CU_CHECK(cuInit(0));
    CU_CHECK(cuDeviceGetUuid(&identity.uuid, device));
    CU_CHECK(cuDeviceGetPCIBusId(identity.bus_id, sizeof(identity.bus_id),
                                 device));
    return identity;
}

static void send_identities(test_peer_t *parent, void *unused)
{
    identity_t identities[2];
    int count;

    setenv("CUDA_VISIBLE_DEVICES", "2,GPU-e0000000,7,1", 1);
    identities[0] = identity_of(0);
    identities[1] = identity_of(1);
    CU_CHECK(cuDeviceGetCount(&count));
    ck_assert_int_eq(count, 2);
    test_peer_send(parent, identities, sizeof(identities));
}

START_TEST(gpus_keep_their_identity_in_any_order)
{
    identity_t ours[2], theirs[2];
    test_peer_t peer;
    char name[64];

    unsetenv("CUDA_VISIBLE_DEVICES");
    test_require_devices(3);
    test_peer_start(&peer, send_identities, NULL);
    ours[0] = identity_of(2);
    ours[1] = identity_of(0);
    test_peer_recv(&peer, theirs, sizeof(theirs));
    test_peer_join(&peer);

    ck_assert_mem_eq(ours, theirs, sizeof(ours));
    ck_assert_mem_ne(&ours[0].uuid, &ours[1].uuid, sizeof(CUuuid));
    ck_assert_str_ne(ours[0].bus_id, ours[1].bus_id);
    CU_CHECK(cuDeviceGetName(name, sizeof(name), 0));
    ck_assert_str_eq(name, EMU_DEVICE_NAME);
}
END_TEST

START_TEST(copies_cross_gpus_without_peer_access)
{
    CUdeviceptr remote, local;
    CUcontext peer_context;
    int can_access;

    test_require_devices(2);
    setenv(EMU_ENV_PEER_ACCESS, "0", 1);
    peer_context = test_use_device(1);
    remote       = new_buffer(MIB);
    test_write_pattern(remote, MIB, 1);

    test_use_device(0);
    local = new_buffer(MIB);
    CU_CHECK(cuDeviceCanAccessPeer(&can_access, 0, 1));
    ck_assert(!can_access);
    CU_EXPECT(cuCtxEnablePeerAccess(peer_context, 0),
              CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
    CU_CHECK(cuMemcpyDtoD(local, remote, MIB));
    test_expect_pattern(local, MIB, 1);
}
END_TEST

START_TEST(memory_runs_out)
{
    CUdeviceptr first, second;

    setenv(EMU_ENV_MEMORY_MB, "8", 1);
    test_use_device(0);
    first = new_buffer(6 * MIB);
    CU_EXPECT(cuMemAlloc(&second, 4 * MIB), CUDA_ERROR_OUT_OF_MEMORY);
    CU_CHECK(cuMemFree(first));
    CU_CHECK(cuMemAlloc(&second, 4 * MIB));
}
END_TEST

START_TEST(kernel_faults_one_byte_past_its_buffer)
{
    test_kernels_t kernels;

    test_use_device(0);
    CU_CHECK(test_kernels_load(&kernels));
    CU_CHECK(test_kernels_fill(&kernels, new_buffer(100), 101, 0, NULL));
    CU_EXPECT(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
}
END_TEST

void add_control_tests(Suite *suite)
{
    TCase *tcase = test_add_case(suite, "control", set_up, NULL);

    tcase_add_test(tcase, calls_fail_on_request_and_are_counted);
    tcase_add_test(tcase, objects_are_counted_and_end_with_their_context);
    tcase_add_test(tcase, every_call_is_listed);
    tcase_add_test(tcase, calls_fail_in_a_forked_child);
    tcase_add_test(tcase, raised_error_releases_a_parked_stream);
    tcase_add_test(tcase, gpus_keep_their_identity_in_any_order);
    tcase_add_test(tcase, copies_cross_gpus_without_peer_access);
    tcase_add_test(tcase, memory_runs_out);
    tcase_add_test(tcase, kernel_faults_one_byte_past_its_buffer);
}
