/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "rc_owner.h"

#include <stdlib.h>

typedef struct {
    enum {
        ALLOC,
        FREE,
        PACK,
        READ,
        EXPECT,
        STOP
    } verb;
    rc_memory_t memory;
    uint32_t seed;
    uint64_t address;
    size_t length;
} command_t;

static CUdeviceptr allocate(const command_t *command)
{
    CUdeviceptr buffer;

    if (command->memory == RC_MEMORY_PLAIN) {
        return test_alloc_pattern(command->length, command->seed);
    }

    CU_CHECK(cuMemAllocAsync(&buffer, command->length, NULL));
    test_write_pattern(buffer, command->length, command->seed);
    return buffer;
}

static void send_contents(test_peer_t *parent, const command_t *command)
{
    void *data = malloc(command->length);

    CU_CHECK(cuMemcpyDtoH(data, command->address, command->length));
    test_peer_send(parent, data, command->length);
    free(data);
}

static void serve(test_peer_t *parent, void *visible)
{
    command_t command;
    rc_node_t node;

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

        if ((command.verb == ALLOC) || (command.verb == PACK)) {
            rc_node_pack_key(&node, reply.address, reply.length, reply.key);
        } else if (command.verb == FREE) {
            CU_CHECK(cuMemFree(command.address));
        } else if (command.verb == EXPECT) {
            test_expect_pattern(command.address, command.length, command.seed);
        }

        test_peer_send(parent, &reply, sizeof(reply));
        if (command.verb == READ) {
            send_contents(parent, &command);
        }
    } while (command.verb != STOP);

    rc_node_close(&node);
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
    test_peer_start(&owner->process, serve, (void *)visible);
    test_peer_recv(&owner->process, &owner->address, sizeof(owner->address));
}

void rc_owner_stop(rc_owner_t *owner)
{
    tell(owner, (command_t){.verb = STOP});
    test_peer_join(&owner->process);
}

rc_remote_t rc_owner_alloc(rc_owner_t *owner, rc_memory_t memory, size_t length,
                           uint32_t seed)
{
    return tell(owner, (command_t){.verb   = ALLOC,
                                   .memory = memory,
                                   .length = length,
                                   .seed   = seed});
}

void rc_owner_free(rc_owner_t *owner, const rc_remote_t *remote)
{
    tell(owner, (command_t){.verb = FREE, .address = remote->address});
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
