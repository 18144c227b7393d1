/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Physical device memory: one anonymous file per allocation, or per pool. The
 * kernel keeps it while any process holds it, and drops it however the last one
 * ends. */

#ifndef EMU_BACKING_H_
#define EMU_BACKING_H_

#include "call.h"

/* A file's name is all that another process can learn of it from /proc. It is
 * a prefix, then GPU:SIZE:PID.ID. A pool's has size zero. */
#define EMU_FILE_PREFIX "cuda-emulator:"

/* What precedes the memory in each mapping of a pool's file; whole pages */
#define EMU_BLOCK_HEADER_SIZE (64UL << 10)

CUresult emu_backing_check_room(int gpu, size_t size);

CUresult emu_backing_create(int gpu, size_t size, int *fd_p);

/* The file is empty, and takes of the GPU what is mapped of it */
CUresult emu_backing_create_pool(int gpu, int *fd_p);

/* These fail unless the matching call above made the file, in any process */
CUresult emu_backing_identify(int fd, int *gpu_p, size_t *size_p);
CUresult emu_backing_identify_pool(int fd, int *gpu_p);

/* Returns where a file's name starts in the text, or NULL if there is none */
const char *emu_backing_parse_name(const char *text, int *gpu_p,
                                   size_t *size_p);

/* Lets through a POSIX descriptor, and none */
CUresult emu_backing_check_handle_types(unsigned types);

CUresult emu_backing_duplicate(int fd, int *copy_p);

/* Whether that is why the last system call failed */
bool emu_backing_lacks_descriptors(void);

/* Bytes of the GPU that this process group holds */
CUresult emu_usage_of_gpu(int gpu, size_t *bytes_p);

#endif
