/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "descriptor.h"
#include "reaper.h"

#include <uct/cuda_ipc_rc/base/slow_path.h>
#include <uct/cuda_ipc_rc/base/socket.h>

#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

/* The program needs its descriptors too */
#define UCT_CUDA_RC_MAX_LINGERING 64

typedef struct {
    uct_cuda_rc_garbage_t garbage;
    int fd;
} uct_cuda_rc_descriptor_t;

static atomic_uint uct_cuda_rc_num_lingering;

ucs_status_t uct_cuda_rc_descriptor_is_missing(void)
{
    uct_cuda_rc_slow_path_report(UCT_CUDA_RC_SLOW_NO_DESCRIPTOR);
    return UCS_ERR_UNREACHABLE;
}

static int uct_cuda_rc_descriptor_release(uct_cuda_rc_garbage_t *garbage,
                                          int is_forced)
{
    uct_cuda_rc_descriptor_t *descriptor = ucs_container_of(
            garbage, uct_cuda_rc_descriptor_t, garbage);

    uct_cuda_rc_socket_close(&descriptor->fd);
    free(descriptor);
    --uct_cuda_rc_num_lingering;
    return 1;
}

void uct_cuda_rc_descriptor_close(int fd)
{
    uct_cuda_rc_descriptor_t *descriptor;

    if (fd == UCT_CUDA_RC_NO_FD) {
        return;
    }

    descriptor = (uct_cuda_rc_num_lingering < UCT_CUDA_RC_MAX_LINGERING) ?
                         malloc(sizeof(*descriptor)) :
                         NULL;
    if (descriptor == NULL) {
        close(fd);
        return;
    }

    /* A forked child's copy would keep the chunk's memory */
    *descriptor = (uct_cuda_rc_descriptor_t){
            .garbage = {.release = uct_cuda_rc_descriptor_release}, .fd = fd};
    uct_cuda_rc_socket_adopt(&descriptor->fd);
    ++uct_cuda_rc_num_lingering;
    uct_cuda_rc_reaper_add(&descriptor->garbage);
}

void uct_cuda_rc_descriptors_flush(void)
{
    if (uct_cuda_rc_num_lingering > 0) {
        uct_cuda_rc_reaper_hurry();
    }
}
