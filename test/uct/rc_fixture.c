/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "rc_fixture.h"

#include <dlfcn.h>
#include <stdlib.h>

rc_fixture_t rc;

static CUstream last_created_stream;

/* The module's calls come here first, which shows the tests its streams */
CUresult CUDAAPI cuStreamCreateWithPriority(CUstream *stream, unsigned flags,
                                            int priority)
{
    __typeof__(cuStreamCreateWithPriority) *create = dlsym(RTLD_NEXT, __func__);
    const CUresult result = create(stream, flags, priority);

    last_created_stream = *stream;
    return result;
}

void rc_setup(void)
{
    /* Unless the test asks, so that counts do not depend on timing */
    setenv("UCX_CUDA_IPC_RC_DETOUR", "off", 0);
    rc_owner_start(&rc.owner, NULL);
    test_log_capture();
    rc.cuda = test_use_device(0);
    rc_node_open(&rc.node);
    rc.ep     = rc_node_connect(&rc.node, &rc.owner.address);
    rc.local  = test_alloc_pattern(RC_BUFFER_SIZE, RC_LOCAL_SEED);
    rc.remote = rc_owner_alloc(&rc.owner, RC_MEMORY_PLAIN, RC_BUFFER_SIZE,
                               RC_REMOTE_SEED);
    UCS_CHECK(uct_rkey_unpack(rc.node.component, rc.remote.key, &rc.rkey));
}

void rc_teardown(void)
{
    const emu_control_t *emulator = test_emulator();

    if (rc.ep != NULL) {
        uct_ep_destroy(rc.ep);
    }
    UCS_CHECK(uct_rkey_release(rc.node.component, &rc.rkey));
    rc_node_close(&rc.node);
    rc_owner_stop(&rc.owner);

    test_log_expect_none();
    ck_assert_uint_eq(test_rc_counter("mappings_open"), 0);
    ck_assert_uint_eq(test_rc_counter("streams_open"), 0);
    if (emulator != NULL) {
        ck_assert_uint_eq(emulator->num_objects(EMU_OBJECT_CALLBACK), 0);
        ck_assert_uint_eq(emulator->num_objects(EMU_OBJECT_GRAPH_EXEC), 0);
    }
}

ucs_status_t rc_put_at(uct_ep_h ep, size_t offset, size_t length,
                       rc_completion_t *comp)
{
    return rc_put(ep, rc.local + offset, length, rc.remote.address + offset,
                  &rc.rkey, comp);
}

CUstream rc_find_stream(uct_ep_h ep)
{
    const size_t last = RC_BUFFER_SIZE - 1;
    rc_completion_t comp;

    last_created_stream = NULL;
    rc_completion_init(&comp, 1);
    UCS_EXPECT(rc_get(ep, rc.local + last, 1, rc.remote.address + last,
                      &rc.rkey, &comp),
               UCS_INPROGRESS);
    UCS_CHECK(rc_node_wait(&rc.node, &comp));
    ck_assert_ptr_nonnull(last_created_stream);
    return last_created_stream;
}

void rc_hold(uct_ep_h ep, test_gate_t *gate)
{
    test_gate_init(gate);
    test_gate_park(gate, rc_find_stream(ep));
}
