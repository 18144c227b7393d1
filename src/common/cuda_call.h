/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCX_CUDA_CALL_H_
#define UCX_CUDA_CALL_H_

#include <ucs/debug/log_def.h>
#include <ucs/type/status.h>

#include <cuda.h>
#include <stdatomic.h>

/* Driver calls made by the library that this file is linked into */
extern atomic_uint_fast64_t ucx_cuda_num_calls;

#define UCX_CUDA_COUNTED(_call) \
    (atomic_fetch_add_explicit(&ucx_cuda_num_calls, 1, memory_order_relaxed), \
     (_call))

/* Turns the result of the named driver call into a status, and logs a failure
 */
#define UCX_CUDA_CHECK(_level, _name, _result) \
    ucx_cuda_check(_result, _name, _level, __FILE__, __LINE__, __func__)

#define UCX_CUDA_CALL_LOG(_level, _func, ...) \
    UCX_CUDA_CHECK(_level, #_func, UCX_CUDA_COUNTED(_func(__VA_ARGS__)))

#define UCX_CUDA_CALL(_func, ...) \
    UCX_CUDA_CHECK(UCS_LOG_LEVEL_ERROR, #_func, \
                   UCX_CUDA_COUNTED(_func(__VA_ARGS__)))

/* For a call whose failure has a fallback, or is logged by the caller */
#define UCX_CUDA_TRY(_func, ...) \
    UCX_CUDA_CHECK(UCS_LOG_LEVEL_DIAG, #_func, \
                   UCX_CUDA_COUNTED(_func(__VA_ARGS__)))

/* For a query, whose "not ready" is UCS_INPROGRESS */
#define UCX_CUDA_QUERY(_level, _subject, _call) \
    ucx_cuda_check_query(UCX_CUDA_COUNTED(_call), _subject, _level, __FILE__, \
                         __LINE__, __func__)

/* For clean-up, which goes on regardless. A context that has faulted fails
 * every call, and its first error has been logged already. */
#define UCX_CUDA_CLEANUP(_func, ...) \
    (void)UCX_CUDA_CHECK(UCS_LOG_LEVEL_DIAG, #_func, \
                         UCX_CUDA_COUNTED(_func(__VA_ARGS__)))

/* What ucx_cuda_enter() changed in the calling thread */
typedef struct {
    CUstreamCaptureMode capture_mode;
} ucx_cuda_scope_t;

const char *ucx_cuda_error_name(CUresult result);

/* The message of this thread's latest failed driver call, logged or not */
const char *ucx_cuda_last_failure(void);

void ucx_cuda_report(CUresult result, const char *call, ucs_log_level_t level,
                     const char *file, unsigned line, const char *function);

static inline ucs_status_t ucx_cuda_check(CUresult result, const char *call,
                                          ucs_log_level_t level,
                                          const char *file, unsigned line,
                                          const char *function)
{
    if (ucs_likely(result == CUDA_SUCCESS)) {
        return UCS_OK;
    }

    ucx_cuda_report(result, call, level, file, line, function);
    return (result == CUDA_ERROR_OUT_OF_MEMORY) ? UCS_ERR_NO_MEMORY :
                                                  UCS_ERR_IO_ERROR;
}

static inline ucs_status_t ucx_cuda_check_query(CUresult result,
                                                const char *subject,
                                                ucs_log_level_t level,
                                                const char *file, unsigned line,
                                                const char *function)
{
    return (result == CUDA_ERROR_NOT_READY) ?
                   UCS_INPROGRESS :
                   ucx_cuda_check(result, subject, level, file, line, function);
}

/* Makes a context current until ucx_cuda_leave(), and meanwhile keeps this
 * thread's calls from invalidating a graph capture anywhere in the process */
ucs_status_t ucx_cuda_enter(CUcontext context, ucx_cuda_scope_t *scope);

void ucx_cuda_leave(ucx_cuda_scope_t *scope);

/* Relaxes the capture mode only, for calls that need no context */
ucs_status_t ucx_cuda_relax(ucx_cuda_scope_t *scope);

void ucx_cuda_unrelax(ucx_cuda_scope_t *scope);

/* False once the context that had this id has been destroyed or reset */
int ucx_cuda_context_is_alive(CUcontext context, unsigned long long id);

/* Like ucx_cuda_enter(), but refuses a context that is not alive, whose streams
 * and events must not be passed to the driver */
ucs_status_t ucx_cuda_enter_if_alive(CUcontext context, unsigned long long id,
                                     ucx_cuda_scope_t *scope);

#endif
