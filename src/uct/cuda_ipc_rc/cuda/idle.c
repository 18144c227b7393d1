/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "idle.h"
#include "captures.h"
#include "context.h"
#include "hook.h"

#include <common/locks.h>
#include <uct/cuda_ipc_rc/abi/patch.h>

#include <dlfcn.h>

/* The calls, up to CUDA 13.5, that can enqueue work of unbounded length */
/* clang-format off */
#define UCT_CUDA_RC_LAUNCHES(_each) \
    _each(cuLaunchKernel, (CUfunction a, unsigned b, unsigned c, unsigned d, unsigned e, unsigned f, unsigned g, unsigned h, CUstream i, void **j, void **k), (a, b, c, d, e, f, g, h, i, j, k)) \
    _each(cuLaunchKernelEx, (const CUlaunchConfig *a, CUfunction b, void **c, void **d), (a, b, c, d)) \
    _each(cuLaunchCooperativeKernel, (CUfunction a, unsigned b, unsigned c, unsigned d, unsigned e, unsigned f, unsigned g, unsigned h, CUstream i, void **j), (a, b, c, d, e, f, g, h, i, j)) \
    _each(cuGraphLaunch, (CUgraphExec a, CUstream b), (a, b)) \
    _each(cuLaunchHostFunc, (CUstream a, CUhostFn b, void *c), (a, b, c)) \
    _each(cuLaunchHostFunc_v2, (CUstream a, CUhostFn b, void *c, unsigned d), (a, b, c, d)) \
    _each(cuStreamAddCallback, (CUstream a, CUstreamCallback b, void *c, unsigned d), (a, b, c, d)) \
    _each(cuStreamWaitEvent, (CUstream a, CUevent b, unsigned c), (a, b, c)) \
    _each(cuStreamWaitValue32_v2, (CUstream a, CUdeviceptr b, cuuint32_t c, unsigned d), (a, b, c, d)) \
    _each(cuStreamWaitValue64_v2, (CUstream a, CUdeviceptr b, cuuint64_t c, unsigned d), (a, b, c, d)) \
    _each(cuStreamBatchMemOp_v2, (CUstream a, unsigned b, CUstreamBatchMemOpParams *c, unsigned d), (a, b, c, d)) \
    _each(cuWaitExternalSemaphoresAsync, (const CUexternalSemaphore *a, const CUDA_EXTERNAL_SEMAPHORE_WAIT_PARAMS *b, unsigned c, CUstream d), (a, b, c, d))
/* clang-format on */

static struct {
    pthread_rwlock_t launch_lock; /* Read-locked by each launch */

    /* From CUDA 12.5. Set only once all the hooks are in place. */
    CUresult (*_Atomic record_event)(CUcontext, CUevent);
} uct_cuda_rc_idle = {.launch_lock = PTHREAD_RWLOCK_INITIALIZER};

#define UCT_CUDA_RC_LAUNCH_HOOK(_name, _parameters, _arguments) \
    static CUresult(*uct_cuda_rc_real_##_name) _parameters; \
    static CUresult uct_cuda_rc_hook_##_name _parameters \
    { \
        CUresult result; \
\
        pthread_rwlock_rdlock(&uct_cuda_rc_idle.launch_lock); \
        result = uct_cuda_rc_real_##_name _arguments; \
        pthread_rwlock_unlock(&uct_cuda_rc_idle.launch_lock); \
        return result; \
    }

#define UCT_CUDA_RC_LAUNCH_HOOKS(...) \
    UCT_CUDA_RC_WITH_TWIN(UCT_CUDA_RC_LAUNCH_HOOK, __VA_ARGS__)

UCT_CUDA_RC_LAUNCHES(UCT_CUDA_RC_LAUNCH_HOOKS)

void uct_cuda_rc_idle_install(const uct_cuda_rc_ucx_t *ucx)
{
    static const uct_cuda_rc_patch_t patches[] = {
            UCT_CUDA_RC_LAUNCHES(UCT_CUDA_RC_PATCHES)};
    void *driver       = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    void *record_event = dlsym(driver, "cuCtxRecordEvent");

    if ((uct_cuda_rc_captures_install(ucx, driver) == UCS_OK) &&
        (record_event != NULL) &&
        (uct_cuda_rc_patch_code(ucx, driver, patches,
                                ucs_static_array_size(patches)) == UCS_OK)) {
        uct_cuda_rc_idle.record_event = record_event;
    }
}

int uct_cuda_rc_idle_can_tell(void)
{
    static atomic_int has_warned;

    if ((uct_cuda_rc_idle.record_event == NULL) &&
        !atomic_exchange(&has_warned, 1)) {
        ucs_warn("GPU memory that peers have freed stays in use until UCX is "
                 "cleaned up: to give it back safely, cuda_rc needs a driver "
                 "for CUDA 12.5, and \"bistro\" in UCX_MEM_CUDA_HOOK_MODE");
    }
    return uct_cuda_rc_idle.record_event != NULL;
}

static int uct_cuda_rc_is_fault(CUresult result)
{
    return (result == CUDA_ERROR_ECC_UNCORRECTABLE) ||
           ((result >= CUDA_ERROR_ILLEGAL_ADDRESS) &&
            (result <= CUDA_ERROR_LAUNCH_FAILED));
}

/* A context that is gone or has faulted has no work to wait for */
static int uct_cuda_rc_context_is_idle(uct_cuda_rc_context_t *context)
{
    CUevent *event = &context->idle_event;
    ucx_cuda_scope_t scope;
    CUresult result;

    if (uct_cuda_rc_context_enter(context, &scope) != UCS_OK) {
        return 1;
    }

    /* One record at a time, as commands pile up behind a waiting stream */
    result = UCX_CUDA_COUNTED(
            (*event == NULL) ? cuEventCreate(event, CU_EVENT_DISABLE_TIMING) :
                               cuEventQuery(*event));
    if (result == CUDA_SUCCESS) {
        result = UCX_CUDA_COUNTED(
                uct_cuda_rc_idle.record_event(context->super.handle, *event));
    }
    if (result == CUDA_SUCCESS) {
        result = UCX_CUDA_COUNTED(cuEventQuery(*event));
    }

    ucx_cuda_leave(&scope);
    return (result == CUDA_SUCCESS) || uct_cuda_rc_is_fault(result);
}

/* With peer access, a close may wait for another GPU's context too */
static int uct_cuda_rc_contexts_are_idle(void)
{
    uct_cuda_rc_context_t *context = uct_cuda_rc_context_first();

    while ((context != NULL) && uct_cuda_rc_context_is_idle(context)) {
        context = context->super.next;
    }

    return context == NULL;
}

int uct_cuda_rc_idle_enter(void)
        UCX_CUDA_ACQUIRES_IF(1, uct_cuda_rc_idle.launch_lock)
{
    int is_idle = 0;

    /* Asking a context would invalidate its captures */
    if (!uct_cuda_rc_captures_block()) {
        return 0;
    }

    /* The first look holds up no launch, even if it waits for the driver */
    if (uct_cuda_rc_contexts_are_idle() &&
        (pthread_rwlock_trywrlock(&uct_cuda_rc_idle.launch_lock) == 0)) {
        is_idle = uct_cuda_rc_contexts_are_idle();
        if (!is_idle) {
            uct_cuda_rc_idle_leave();
        }
    }
    uct_cuda_rc_captures_unblock();
    return is_idle;
}

void uct_cuda_rc_idle_leave(void)
        UCX_CUDA_RELEASES(uct_cuda_rc_idle.launch_lock)
{
    pthread_rwlock_unlock(&uct_cuda_rc_idle.launch_lock);
}
