/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "rc_owner.h"

#include <ucs/debug/log_def.h>

#include <stdlib.h>

typedef struct {
    enum {
        ALLOC,
        FREE,
        UNMAP_CHUNK,
        MAP_CHUNK,
        PACK,
        WRITE,
        READ,
        EXPECT,
        CALL,
        EXIT,
        STOP
    } verb;
    test_alloc_kind_t memory;
    uint32_t seed;
    uint64_t address;
    size_t length;
    rc_owner_func_t func;
} command_t;

static struct {
    test_allocator_t allocator;
    unsigned num_buffers;
} kinds[TEST_ALLOC_LAST];

static CUdeviceptr allocate(const command_t *command)
{
    test_allocator_t *allocator = &kinds[command->memory].allocator;
    CUdeviceptr buffer;

    if (kinds[command->memory].num_buffers++ == 0) {
        CU_CHECK(
                test_allocator_init(allocator, command->memory, RC_CHUNK_SIZE));
    }

    CU_CHECK(test_alloc(allocator, command->length, &buffer));
    if (command->seed != RC_NO_PATTERN) {
        test_write_pattern(buffer, command->length, command->seed);
    }
    return buffer;
}

static void release(const command_t *command)
{
    test_allocator_t *allocator = &kinds[command->memory].allocator;

    CU_CHECK(test_free(allocator, command->address, command->length));
    if (--kinds[command->memory].num_buffers == 0) {
        CU_CHECK(test_allocator_cleanup(allocator));
    }
}

static void send_contents(test_peer_t *parent, const command_t *command)
{
    void *data = malloc(command->length);

    CU_CHECK(cuMemcpyDtoH(data, command->address, command->length));
    test_peer_send(parent, data, command->length);
    free(data);
}

static void call(test_peer_t *parent, rc_node_t *node, const command_t *command)
{
    void *arg = malloc(command->length + 1);

    test_peer_recv(parent, arg, command->length);
    command->func(node, arg);
    test_peer_send(parent, arg, command->length);
    test_peer_barrier(parent);
    free(arg);
}

void rc_owner_serve(test_peer_t *parent, void *visible)
{
    command_t command;
    static rc_node_t node; /* So that an exit leaks nothing */

    if (visible != NULL) {
        setenv("CUDA_VISIBLE_DEVICES", visible, 1);
    }
    test_use_device(0);
    rc_node_open(&node);
    test_peer_send(parent, &node.address, sizeof(node.address));

    do {
        rc_remote_t reply = {0};

        test_peer_recv(parent, &command, sizeof(command));
        reply.address = (command.verb == ALLOC) ? allocate(&command) :
                                                  command.address;
        reply.length  = command.length;
        reply.kind    = command.memory;

        if ((command.verb == ALLOC) || (command.verb == PACK)) {
            rc_node_pack_key(&node, reply.address, reply.length, reply.key);
        } else if (command.verb == FREE) {
            release(&command);
        } else if (command.verb == UNMAP_CHUNK) {
            CU_CHECK(cuMemUnmap(command.address, RC_CHUNK_SIZE));
        } else if (command.verb == MAP_CHUNK) {
            CU_CHECK(test_alloc_refill(&kinds[TEST_ALLOC_VMM].allocator,
                                       command.address));
        } else if (command.verb == WRITE) {
            test_write_pattern(command.address, command.length, command.seed);
        } else if (command.verb == EXPECT) {
            test_expect_pattern(command.address, command.length, command.seed);
        }

        test_peer_send(parent, &reply, sizeof(reply));
        if (command.verb == READ) {
            send_contents(parent, &command);
        } else if (command.verb == CALL) {
            call(parent, &node, &command);
        }
    } while ((command.verb != STOP) && (command.verb != EXIT));

    if (command.verb == STOP) {
        rc_node_close(&node);
    }
}

static rc_remote_t tell(rc_owner_t *owner, command_t command)
{
    rc_remote_t reply;

    test_peer_send(&owner->process, &command, sizeof(command));
    test_peer_recv(&owner->process, &reply, sizeof(reply));
    return reply;
}

void rc_owner_start(rc_owner_t *owner, const char *visible)
{
    test_peer_start(&owner->process, rc_owner_serve, (void *)visible);
    test_peer_recv(&owner->process, &owner->address, sizeof(owner->address));
}

void rc_owner_stop(rc_owner_t *owner)
{
    tell(owner, (command_t){.verb = STOP});
    test_peer_join(&owner->process);
}

void rc_owner_exit(rc_owner_t *owner)
{
    tell(owner, (command_t){.verb = EXIT});
    test_peer_join(&owner->process);
}

rc_remote_t rc_owner_alloc(rc_owner_t *owner, test_alloc_kind_t memory,
                           size_t length, uint32_t seed)
{
    return tell(owner, (command_t){.verb   = ALLOC,
                                   .memory = memory,
                                   .length = length,
                                   .seed   = seed});
}

void rc_owner_free(rc_owner_t *owner, const rc_remote_t *remote)
{
    tell(owner, (command_t){.verb    = FREE,
                            .memory  = remote->kind,
                            .address = remote->address,
                            .length  = remote->length});
}

void rc_owner_unmap_chunk(rc_owner_t *owner, uint64_t address)
{
    tell(owner, (command_t){.verb = UNMAP_CHUNK, .address = address});
}

void rc_owner_map_chunk(rc_owner_t *owner, uint64_t address)
{
    tell(owner, (command_t){.verb = MAP_CHUNK, .address = address});
}

void rc_owner_write(rc_owner_t *owner, uint64_t address, size_t length,
                    uint32_t seed)
{
    tell(owner, (command_t){.verb    = WRITE,
                            .address = address,
                            .length  = length,
                            .seed    = seed});
}

rc_remote_t rc_owner_pack(rc_owner_t *owner, uint64_t address, size_t length)
{
    return tell(
            owner,
            (command_t){.verb = PACK, .address = address, .length = length});
}

void rc_owner_read(rc_owner_t *owner, uint64_t address, size_t length,
                   void *data)
{
    tell(owner,
         (command_t){.verb = READ, .address = address, .length = length});
    test_peer_recv(&owner->process, data, length);
}

void rc_owner_expect(rc_owner_t *owner, uint64_t address, size_t length,
                     uint32_t seed)
{
    tell(owner, (command_t){.verb    = EXPECT,
                            .address = address,
                            .length  = length,
                            .seed    = seed});
}

void rc_owner_call(rc_owner_t *owner, rc_owner_func_t func, void *arg,
                   size_t size)
{
    tell(owner, (command_t){.verb = CALL, .length = size, .func = func});
    test_peer_send(&owner->process, arg, size);
    test_peer_recv(&owner->process, arg, size);
    test_peer_barrier(&owner->process); /* The argument may be empty */
}

typedef struct {
    rc_remote_t remote;
    uint32_t seed;
    ucs_status_t status;
} fetch_t;

static void fetch(rc_node_t *node, void *arg)
{
    fetch_t *job = arg;
    uct_rkey_bundle_t rkey;
    CUdeviceptr buffer;
    uct_ep_h ep;

    test_log_capture();
    job->status = uct_rkey_unpack(node->component, job->remote.key, &rkey);
    ucs_log_pop_handler();
    if (job->status != UCS_OK) {
        return;
    }

    /* The key alone says whose memory it is */
    ep     = rc_node_connect(node, &node->address);
    buffer = test_alloc_pattern(job->remote.length, RC_NO_PATTERN);
    UCS_EXPECT(rc_get(ep, buffer, job->remote.length, job->remote.address,
                      &rkey, NULL),
               UCS_INPROGRESS);
    rc_node_flush(node);
    test_expect_pattern(buffer, job->remote.length, job->seed);
    CU_CHECK(cuMemFree(buffer));
    uct_ep_destroy(ep);
    UCS_CHECK(uct_rkey_release(node->component, &rkey));
}

ucs_status_t rc_owner_fetch(rc_owner_t *owner, const rc_remote_t *remote,
                            uint32_t seed)
{
    fetch_t job = {.remote = *remote, .seed = seed};

    rc_owner_call(owner, fetch, &job, sizeof(job));
    return job.status;
}
