/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "rc_fixture.h"

#include <ucm/api/ucm.h>

#include <dlfcn.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mount.h>

rc_fixture_t rc;

const test_alloc_kind_t rc_kinds[RC_NUM_KINDS] = {
        TEST_ALLOC_PLAIN, TEST_ALLOC_VMM, TEST_ALLOC_POOL};

/* Kinds of which only the transport leaves any to the end of a test */
static const emu_object_t transport_objects[] = {
        EMU_OBJECT_CALLBACK,   EMU_OBJECT_GRAPH_EXEC,  EMU_OBJECT_IPC_MAPPING,
        EMU_OBJECT_VMM_HANDLE, EMU_OBJECT_VMM_MAPPING, EMU_OBJECT_RESERVATION,
        EMU_OBJECT_POOL,       EMU_OBJECT_POOL_IMPORT};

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
    rc.remote = rc_owner_alloc(&rc.owner, TEST_ALLOC_PLAIN, RC_BUFFER_SIZE,
                               RC_REMOTE_SEED);
    rc.rkey   = rc_unpack(&rc.remote);
}

void rc_teardown(void)
{
    const emu_control_t *emulator = test_emulator();

    if (rc.ep != NULL) {
        uct_ep_destroy(rc.ep);
    }
    rc_release(&rc.rkey);
    rc_node_close(&rc.node);
    if (!rc.owner_is_gone) {
        rc_owner_stop(&rc.owner);
    }

    test_log_expect_none();
    ck_assert_uint_eq(test_rc_counter("mappings_open"), 0);
    ck_assert_uint_eq(test_rc_counter("streams_open"), 0);
    if (emulator != NULL) {
        for (size_t i = 0; i < TEST_ARRAY_SIZE(transport_objects); ++i) {
            ck_assert_msg(emulator->num_objects(transport_objects[i]) == 0,
                          "objects of kind %d are left", transport_objects[i]);
        }
    }
}

ucs_status_t rc_put_at(uct_ep_h ep, size_t offset, size_t length,
                       rc_completion_t *comp)
{
    return rc_put(ep, rc.local + offset, length, rc.remote.address + offset,
                  &rc.rkey, comp);
}

uct_rkey_bundle_t rc_unpack(const rc_remote_t *remote)
{
    uct_rkey_bundle_t rkey;

    UCS_CHECK(uct_rkey_unpack(rc.node.component, remote->key, &rkey));
    return rkey;
}

void rc_release(uct_rkey_bundle_t *rkey)
{
    UCS_CHECK(uct_rkey_release(rc.node.component, rkey));
}

void rc_expect_remote(const rc_remote_t *remote, uint32_t seed)
{
    uct_rkey_bundle_t rkey = rc_unpack(remote);

    UCS_EXPECT(rc_get(rc.ep, rc.local, remote->length, remote->address, &rkey,
                      NULL),
               UCS_INPROGRESS);
    rc_node_flush(&rc.node);
    rc_release(&rkey);
    test_expect_pattern(rc.local, remote->length, seed);
}

void rc_expect_freed(const rc_remote_t *remote, const uct_rkey_bundle_t *rkey)
{
    UCS_EXPECT(rc_get(rc.ep, rc.local, 1, remote->address, rkey, NULL),
               UCS_ERR_INVALID_ADDR);
    test_log_expect("has been freed");
}

void rc_expect_late_key_refused(const rc_remote_t *remote)
{
    uct_rkey_bundle_t rkey = rc_unpack(remote);

    rc_expect_freed(remote, &rkey);
    rc_release(&rkey);
}

size_t rc_free_memory(void)
{
    size_t available, total;

    CU_CHECK(cuMemGetInfo(&available, &total));
    return available;
}

void rc_alloc_each_kind(rc_remote_t remotes[RC_NUM_KINDS], size_t length,
                        uint32_t seed)
{
    for (size_t i = 0; i < RC_NUM_KINDS; ++i) {
        remotes[i] = rc_owner_alloc(&rc.owner, rc_kinds[i], length, seed + i);
    }
}

void rc_await_open_mappings(uint64_t count)
{
    while (test_rc_counter("mappings_open") > count) {
        test_sleep_ms(10);
    }
}

void rc_forbid_hooks(void)
{
    ((ucm_global_config_t *)dlsym(RTLD_DEFAULT, "ucm_global_opts"))
            ->cuda_hook_modes = 0;
}

void rc_mount_empty(const char *directory)
{
    if ((unshare(CLONE_NEWNS) != 0) ||
        (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0) ||
        (mount("none", directory, "tmpfs", 0, NULL) != 0)) {
        test_skip("needs the right to create namespaces");
    }
}

CUstream rc_last_stream(void)
{
    return last_created_stream;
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
