/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "sharing.h"

#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

typedef struct {
    struct msghdr header;
    struct iovec payload;
    char byte; /* A stream carries no descriptor without data */
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
} fd_message_t;

const CUmemAccessDesc read_write = {
        .location.type = CU_MEM_LOCATION_TYPE_DEVICE,
        .flags         = CU_MEM_ACCESS_FLAGS_PROT_READWRITE};

static struct cmsghdr *init_message(fd_message_t *message)
{
    *message = (fd_message_t){
            .header  = {.msg_iov        = &message->payload,
                        .msg_iovlen     = 1,
                        .msg_control    = message->control,
                        .msg_controllen = sizeof(message->control)},
            .payload = {&message->byte, 1}};
    return (struct cmsghdr *)message->control;
}

void send_fd(test_peer_t *peer, int fd)
{
    fd_message_t message;
    struct cmsghdr *control = init_message(&message);

    control->cmsg_level = SOL_SOCKET;
    control->cmsg_type  = SCM_RIGHTS;
    control->cmsg_len   = CMSG_LEN(sizeof(fd));
    memcpy(CMSG_DATA(control), &fd, sizeof(fd));
    ck_assert_int_eq(sendmsg(peer->socket, &message.header, MSG_NOSIGNAL), 1);
    close(fd);
}

int receive_fd(test_peer_t *peer)
{
    fd_message_t message;
    struct cmsghdr *control = init_message(&message);
    int fd;

    ck_assert_int_eq(recvmsg(peer->socket, &message.header, 0), 1);
    ck_assert_int_eq(control->cmsg_type, SCM_RIGHTS);
    memcpy(&fd, CMSG_DATA(control), sizeof(fd));
    return fd;
}

uint64_t pointer_attribute(CUdeviceptr address, CUpointer_attribute name)
{
    uint64_t value = 0;
    void *data     = &value;

    CU_CHECK(cuPointerGetAttributes(1, &name, &data, address));
    return value;
}

int export_chunk(CUdeviceptr address)
{
    CUmemGenericAllocationHandle chunk;
    int fd;

    CU_CHECK(cuMemRetainAllocationHandle(&chunk, (void *)(uintptr_t)address));
    CU_CHECK(cuMemExportToShareableHandle(&fd, chunk, FD_HANDLE, 0));
    CU_CHECK(cuMemRelease(chunk));
    return fd;
}

CUmemGenericAllocationHandle map_chunk(CUdeviceptr address, size_t size, int fd)
{
    CUmemGenericAllocationHandle chunk;

    CU_CHECK(cuMemImportFromShareableHandle(&chunk, (void *)(intptr_t)fd,
                                            FD_HANDLE));
    CU_CHECK(cuMemMap(address, size, 0, chunk, 0));
    return chunk;
}

CUmemoryPool new_pool(CUmemAllocationHandleType handle_types)
{
    const CUmemPoolProps properties = {
            .allocType   = CU_MEM_ALLOCATION_TYPE_PINNED,
            .handleTypes = handle_types,
            .location    = read_write.location};
    CUmemoryPool pool;

    CU_CHECK(cuMemPoolCreate(&pool, &properties));
    return pool;
}

CUdeviceptr pool_buffer(CUmemoryPool pool, size_t size)
{
    CUdeviceptr buffer;

    CU_CHECK(cuMemAllocFromPoolAsync(&buffer, size, pool, NULL));
    CU_CHECK(cuStreamSynchronize(NULL));
    return buffer;
}

int export_pool(CUmemoryPool pool)
{
    int fd;

    CU_CHECK(cuMemPoolExportToShareableHandle(&fd, pool, FD_HANDLE, 0));
    return fd;
}

CUmemoryPool import_pool(int fd)
{
    CUmemoryPool pool;

    CU_CHECK(cuMemPoolImportFromShareableHandle(&pool, (void *)(intptr_t)fd,
                                                FD_HANDLE, 0));
    return pool;
}

void send_pointer(test_peer_t *importer, CUdeviceptr buffer)
{
    CUmemPoolPtrExportData data;

    CU_CHECK(cuMemPoolExportPointer(&data, buffer));
    test_peer_send(importer, &data, sizeof(data));
}

CUdeviceptr import_pointer(CUmemoryPool pool, CUmemPoolPtrExportData data)
{
    CUdeviceptr address;

    CU_CHECK(cuMemPoolImportPointer(&address, pool, &data));
    return address;
}

CUmemPoolPtrExportData receive_pointer(test_peer_t *owner)
{
    CUmemPoolPtrExportData data;

    test_peer_recv(owner, &data, sizeof(data));
    return data;
}
