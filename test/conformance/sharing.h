/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Passing chunks and pools to another process, all on device 0 */

#ifndef SHARING_H_
#define SHARING_H_

#include <tools/perf/gpu/test_alloc.h>
#include "conformance.h"

#define FD_HANDLE  CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR
#define BLOCK_SIZE (32 * MIB)

extern const CUmemAccessDesc read_write;

/* Closes the sender's copy */
void send_fd(test_peer_t *peer, int fd);
int receive_fd(test_peer_t *peer);

/* For an attribute of any width */
uint64_t pointer_attribute(CUdeviceptr address, CUpointer_attribute name);

/* Exports the chunk that is mapped at the address */
int export_chunk(CUdeviceptr address);

/* Leaves the descriptor open, and grants no access */
CUmemGenericAllocationHandle map_chunk(CUdeviceptr address, size_t size,
                                       int fd);

CUmemoryPool new_pool(CUmemAllocationHandleType handle_types);

/* Any stream may use the memory on return */
CUdeviceptr pool_buffer(CUmemoryPool pool, size_t size);

int export_pool(CUmemoryPool pool);

/* Leaves the descriptor open, and grants no access */
CUmemoryPool import_pool(int fd);

void send_pointer(test_peer_t *importer, CUdeviceptr buffer);
CUdeviceptr import_pointer(CUmemoryPool pool, CUmemPoolPtrExportData data);
CUmemPoolPtrExportData receive_pointer(test_peer_t *owner);

#endif
