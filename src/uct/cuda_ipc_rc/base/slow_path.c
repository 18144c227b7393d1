/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "slow_path.h"

#include <common/cuda_call.h>

#include <stdatomic.h>

/* clang-format off */
static const char *const uct_cuda_rc_slow_path_advice[] = {
    [UCT_CUDA_RC_SLOW_MANAGED] =
        "CUDA cannot share managed memory; allocate it with cudaMalloc",
    [UCT_CUDA_RC_SLOW_PRIVATE_POOL] =
        "CUDA cannot share the default cudaMallocAsync pool, or another without "
        "handles; create a pool with cudaMemHandleTypePosixFileDescriptor",
    [UCT_CUDA_RC_SLOW_PRIVATE_VMM] =
        "it is virtual memory without descriptor handles; give cuMemCreate "
        "CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR",
    [UCT_CUDA_RC_SLOW_SEVERAL_ALLOCATIONS] =
        "its key spans several allocations or a gap; register each allocation "
        "apart",
    [UCT_CUDA_RC_SLOW_EXPORT_FAILED] =
        "its owner could not export it; the owner's log has the reason",
    [UCT_CUDA_RC_SLOW_NO_DESCRIPTOR] =
        "no descriptor for it came from its owner; both need one network "
        "namespace and room under ulimit -n",
    [UCT_CUDA_RC_SLOW_NO_PEER_ACCESS] =
        "the GPU that needs it has no peer access to its GPU, or has too many "
        "peers; see nvidia-smi topo -p2p r",
    [UCT_CUDA_RC_SLOW_NO_MEMORY] =
        "there is no memory to map it; destroy unused keys, or leave more GPU "
        "memory free",
    [UCT_CUDA_RC_SLOW_NOT_ALLOCATED] =
        "CUDA cannot share a __device__ variable, or memory that was mapped "
        "from another process; copy the data to a cudaMalloc buffer",
    [UCT_CUDA_RC_SLOW_NO_CONTEXT] =
        "its key was unpacked before this process had a CUDA context; call "
        "cudaSetDevice first, and unpack such keys again",
    [UCT_CUDA_RC_SLOW_SAME_PID] =
        "CUDA cannot share cudaMalloc memory between containers whose processes "
        "have the same pid; share the PID namespace, or use a pool or VMM with "
        "descriptor handles",
    [UCT_CUDA_RC_SLOW_INVISIBLE_GPU] =
        "CUDA maps pool and VMM memory only from a GPU that this process can "
        "see; add that GPU to CUDA_VISIBLE_DEVICES, or use cudaMalloc",
    [UCT_CUDA_RC_SLOW_OWNER_STOPPED] =
        "its owner did not answer within 2 s, and is not asked for 10 s; keys "
        "that are unpacked meanwhile stay slow, so unpack them again once the "
        "owner runs"};

static const char *const uct_cuda_rc_failure_texts[][2] = {
    [UCT_CUDA_RC_FAILED_KERNEL] = {
        "cuda_rc cannot set its copy kernel up, and makes a memcpy for each copy",
        "it needs a build for this GPU, and a little free GPU memory"},
    [UCT_CUDA_RC_FAILED_EXPORT] = {
        "cuda_rc cannot export a GPU buffer, so its transfers are slow",
        "pools and VMM need room under ulimit -n"},
    [UCT_CUDA_RC_FAILED_MAP] = {
        "cuda_rc cannot map a peer's GPU buffer, so its transfers are slow",
        "keep the buffer allocated, and map its memory by no other library"}};
/* clang-format on */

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

void uct_cuda_rc_slow_path_report_failure(uct_cuda_rc_failure_t failure)
{
    static atomic_int is_reported[UCT_CUDA_RC_NUM_FAILURES];

    if (!atomic_exchange(&is_reported[failure], 1)) {
        ucs_warn("%s: %s; %s", uct_cuda_rc_failure_texts[failure][0],
                 ucx_cuda_last_failure(),
                 uct_cuda_rc_failure_texts[failure][1]);
    }
}
