/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "slow_path.h"

#include <common/cuda_call.h>

#include <stdatomic.h>

static const char
        *const uct_cuda_rc_slow_path_advice[UCT_CUDA_RC_SLOW_NUM_CAUSES] = {
                [UCT_CUDA_RC_SLOW_MANAGED] =
                        "CUDA cannot share managed memory; allocate it with "
                        "cudaMalloc",
                [UCT_CUDA_RC_SLOW_PRIVATE_POOL] =
                        "CUDA cannot share the default cudaMallocAsync pool, "
                        "or another without handles; create a pool with "
                        "cudaMemHandleTypePosixFileDescriptor",
                [UCT_CUDA_RC_SLOW_PRIVATE_VMM] =
                        "it is virtual memory without descriptor handles; give "
                        "cuMemCreate CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR",
                [UCT_CUDA_RC_SLOW_SEVERAL_ALLOCATIONS] =
                        "its key spans several allocations or a gap; register "
                        "each allocation apart",
                [UCT_CUDA_RC_SLOW_EXPORT_FAILED] =
                        "its owner could not export it; run the owner with "
                        "UCX_LOG_LEVEL=diag to see why",
                [UCT_CUDA_RC_SLOW_NO_DESCRIPTOR] =
                        "no descriptor for it came from its owner; both need "
                        "one network namespace and room under ulimit -n",
                [UCT_CUDA_RC_SLOW_NO_PEER_ACCESS] =
                        "the GPU that needs it has no peer access to its GPU, "
                        "or has too many peers; see nvidia-smi topo -p2p r",
                [UCT_CUDA_RC_SLOW_NO_MEMORY] =
                        "there is no memory to map it; destroy unused keys, or "
                        "leave more GPU memory free",
};

void uct_cuda_rc_slow_path_report(uint64_t cause)
{
    static atomic_int is_reported[UCT_CUDA_RC_SLOW_NUM_CAUSES];

    if ((cause != UCT_CUDA_RC_SLOW_NO_CAUSE) &&
        (cause < UCT_CUDA_RC_SLOW_NUM_CAUSES) &&
        !atomic_exchange(&is_reported[cause], 1)) {
        ucs_warn("a peer's GPU buffer bypasses cuda_rc, which is slow: %s",
                 uct_cuda_rc_slow_path_advice[cause]);
    }
}

void uct_cuda_rc_slow_path_report_no_kernel(void)
{
    static atomic_int is_reported;

    if (!atomic_exchange(&is_reported, 1)) {
        ucs_warn(
                "cuda_rc cannot set its copy kernel up, and makes a memcpy for "
                "each copy: %s; it needs a build for this GPU, and a little "
                "free GPU memory",
                ucx_cuda_last_failure());
    }
}
