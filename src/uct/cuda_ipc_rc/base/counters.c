/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "counters.h"

#include <common/cuda_call.h>
#include <uct/cuda_ipc_rc/cuda_ipc_rc.h>

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static atomic_uint_fast64_t uct_cuda_rc_own_counters[UCT_CUDA_RC_NUM_COUNTERS];

atomic_uint_fast64_t *uct_cuda_rc_counters = uct_cuda_rc_own_counters;

static const char *const uct_cuda_rc_counter_names[] = {
        [UCT_CUDA_RC_COPIES]           = "copies",
        [UCT_CUDA_RC_BYTES]            = "bytes",
        [UCT_CUDA_RC_KERNEL_LAUNCHES]  = "kernel_launches",
        [UCT_CUDA_RC_GRAPH_LAUNCHES]   = "graph_launches",
        [UCT_CUDA_RC_MEMCPY_LAUNCHES]  = "memcpy_launches",
        [UCT_CUDA_RC_DETOURS]          = "detours",
        [UCT_CUDA_RC_CALLBACKS_ARMED]  = "callbacks_armed",
        [UCT_CUDA_RC_WAKEUPS]          = "wakeups",
        [UCT_CUDA_RC_MAPPINGS_OPEN]    = "mappings_open",
        [UCT_CUDA_RC_MAPPINGS_CREATED] = "mappings_created",
        [UCT_CUDA_RC_KEYS_UNREACHABLE] = "keys_unreachable",
        [UCT_CUDA_RC_STREAMS_OPEN]     = "streams_open",
        [UCT_CUDA_RC_ERRORS]           = "errors",
        [UCT_CUDA_RC_DRIVER_CALLS]     = "driver_calls",
        [UCT_CUDA_RC_STAGING_COPIES]   = "staging_copies",
        [UCT_CUDA_RC_IFACES_OPENED]    = "ifaces_opened",
        [UCT_CUDA_RC_EPS_CREATED]      = "eps_created",
        [UCT_CUDA_RC_KEYS_PACKED]      = "keys_packed",
        [UCT_CUDA_RC_ACTIVE_MESSAGES]  = "active_messages",
};

static uint64_t uct_cuda_rc_counter_value(unsigned index)
{
    return (index == UCT_CUDA_RC_DRIVER_CALLS) ? ucx_cuda_num_calls :
                                                 uct_cuda_rc_counters[index];
}

const char *uct_cuda_ipc_rc_counter_name(unsigned index)
{
    return (index < UCT_CUDA_RC_NUM_COUNTERS) ?
                   uct_cuda_rc_counter_names[index] :
                   NULL;
}

ucs_status_t uct_cuda_ipc_rc_counter_read(const char *name, uint64_t *value_p)
{
    if ((name == NULL) || (value_p == NULL)) {
        return UCS_ERR_INVALID_PARAM;
    }

    for (unsigned i = 0; i < UCT_CUDA_RC_NUM_COUNTERS; ++i) {
        if (strcmp(name, uct_cuda_rc_counter_names[i]) == 0) {
            *value_p = uct_cuda_rc_counter_value(i);
            return UCS_OK;
        }
    }

    return UCS_ERR_NO_ELEM;
}

void uct_cuda_ipc_rc_count_copy(uint64_t length)
{
    uct_cuda_rc_count(UCT_CUDA_RC_COPIES, 1);
    uct_cuda_rc_count(UCT_CUDA_RC_BYTES, length);
}

void uct_cuda_rc_counters_print(void)
{
    char line[UCT_CUDA_RC_NUM_COUNTERS * 48];
    int length = 0;

    for (unsigned i = 0; i < UCT_CUDA_RC_NUM_COUNTERS; ++i) {
        length += snprintf(line + length, sizeof(line) - length, " %s=%" PRIu64,
                           uct_cuda_rc_counter_names[i],
                           uct_cuda_rc_counter_value(i));
    }

    fprintf(stderr, "cuda_rc: pid=%d%s\n", getpid(), line);
}
