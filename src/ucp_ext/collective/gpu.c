/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "gpu.h"
#include "arithmetic.h"

#include "coll_kernel.fatbin.h"

#include <ucp_ext/base/log.h>

static ucs_status_t ucp_ext_coll_gpu_init(ucx_cuda_context_t *entry)
{
    static const char *const name = UCP_EXT_COLL_KERNEL_NAME;
    ucp_ext_coll_gpu_t *gpu       = ucs_derived_of(entry, ucp_ext_coll_gpu_t);
    ucs_status_t status;
    CUmodule module;
    int least, greatest;

    /* Every rank waits for this stream, so it goes before the program's */
    if (((status = UCX_CUDA_CALL(cuDeviceGetUuid_v2, &gpu->uuid,
                                 entry->device)) != UCS_OK) ||
        ((status = UCX_CUDA_CALL(cuCtxGetStreamPriorityRange, &least,
                                 &greatest)) != UCS_OK) ||
        ((status = UCX_CUDA_CALL(cuStreamCreateWithPriority, &gpu->stream,
                                 CU_STREAM_NON_BLOCKING, greatest)) !=
         UCS_OK)) {
        return status;
    }

    status = ucx_cuda_kernels_load(coll_kernel_fatbin, &name, 1, &module,
                                   &gpu->kernel);
    if (status != UCS_OK) {
        ucs_error("cannot load the kernel of collectives: %s",
                  ucx_cuda_last_failure());
        UCX_CUDA_CLEANUP(cuStreamDestroy, gpu->stream);
    }
    return status;
}

ucs_status_t ucp_ext_coll_gpu_get(ucp_ext_coll_gpu_t **gpu_p)
{
    static ucx_cuda_context_cache_t cache = {
            .entry_size = sizeof(ucp_ext_coll_gpu_t),
            .init       = ucp_ext_coll_gpu_init,
            .lock       = PTHREAD_MUTEX_INITIALIZER};
    unsigned long long id;
    CUcontext context;
    const ucs_status_t status = ucx_cuda_context_current(&context, &id);

    return (status == UCS_OK) ? ucx_cuda_context_cache_get(&cache, context, id,
                                                           (void **)gpu_p) :
                                status;
}

ucs_status_t ucp_ext_coll_event_get(ucp_ext_coll_gpu_t *gpu, CUevent *event_p)
{
    *event_p = atomic_exchange(&gpu->spare_event, NULL);
    return (*event_p != NULL) ? UCS_OK :
                                UCX_CUDA_CALL(cuEventCreate, event_p,
                                              CU_EVENT_DISABLE_TIMING);
}

void ucp_ext_coll_event_put(ucp_ext_coll_gpu_t *gpu, CUevent event)
{
    if ((event != NULL) &&
        ((event = atomic_exchange(&gpu->spare_event, event)) != NULL)) {
        UCX_CUDA_CLEANUP(cuEventDestroy, event);
    }
}

static void ucp_ext_coll_launch_flush(ucp_ext_coll_launch_t *launch)
{
    void *parameter = &launch->batch;

    if ((launch->status == UCS_OK) && (launch->num_blocks > 0)) {
        launch->status = UCX_CUDA_CALL(cuLaunchKernel, launch->gpu->kernel,
                                       launch->num_blocks, 1, 1,
                                       UCX_CUDA_COPY_THREADS, 1, 1, 0,
                                       launch->gpu->stream, &parameter, NULL);
    }

    launch->batch.num_tasks = 0;
    launch->num_pointers    = 0;
    launch->num_blocks      = 0;
}

void ucp_ext_coll_launch_add(ucp_ext_coll_launch_t *launch,
                             ucp_ext_coll_task_t task, const uint64_t *pointers)
{
    const unsigned count = task.num_sources + task.num_targets;
    uint64_t all_bits    = 0;

    if ((task.length == 0) || (task.num_targets == 0)) {
        return;
    }
    if ((launch->batch.num_tasks == UCP_EXT_COLL_BATCH_TASKS) ||
        (launch->num_pointers + count > UCP_EXT_COLL_BATCH_POINTERS)) {
        ucp_ext_coll_launch_flush(launch);
    }

    task.first_block   = launch->num_blocks;
    task.first_pointer = launch->num_pointers;
    for (unsigned i = 0; i < count; ++i) {
        launch->batch.pointers[launch->num_pointers++] = pointers[i];
        all_bits |= pointers[i];
    }

    /* Each rank has checked its own, and this would ruin the context */
    if (all_bits & (ucp_ext_coll_type_size(task.type) - 1)) {
        launch->status = ucp_ext_fail(UCS_ERR_INVALID_ADDR,
                                      "another rank's address is damaged");
    }

    task.by_words = (all_bits % UCP_EXT_COLL_WORD_SIZE == 0) &&
                    ((task.num_sources == 1) ||
                     ucp_ext_coll_is_float_sum(task.type, task.op));
    task.tile = UCX_CUDA_COPY_THREADS * UCP_EXT_COLL_UNROLL *
                ((task.by_words || (task.num_sources == 1)) ?
                         UCP_EXT_COLL_WORD_SIZE :
                         ucp_ext_coll_type_size(task.type));

    launch->num_blocks += ((task.length - 1) / task.tile) + 1;
    launch->batch.tasks[launch->batch.num_tasks++] = task;
}

ucs_status_t ucp_ext_coll_launch_end(ucp_ext_coll_launch_t *launch,
                                     CUevent event)
{
    ucs_status_t status;

    ucp_ext_coll_launch_flush(launch);
    status = UCX_CUDA_CALL(cuEventRecord, event, launch->gpu->stream);
    return (launch->status != UCS_OK) ? launch->status : status;
}
