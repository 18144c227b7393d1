/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "trace.h"

#include <nvtx3/nvToolsExt.h>
#include <pthread.h>

static nvtxDomainHandle_t ucx_cuda_domain; /* Set by pthread_once() */

static void ucx_cuda_trace_init(void)
{
    ucx_cuda_domain = nvtxDomainCreateA("ucx-cuda-rc");
}

static nvtxEventAttributes_t ucx_cuda_trace_prepare(const char *name)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, ucx_cuda_trace_init);
    return (nvtxEventAttributes_t){.version     = NVTX_VERSION,
                                   .size        = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                   .messageType = NVTX_MESSAGE_TYPE_ASCII,
                                   .message.ascii = name};
}

uint64_t ucx_cuda_trace_start(const char *name)
{
    const nvtxEventAttributes_t event = ucx_cuda_trace_prepare(name);

    return nvtxDomainRangeStartEx(ucx_cuda_domain, &event);
}

void ucx_cuda_trace_end(uint64_t range)
{
    nvtxDomainRangeEnd(ucx_cuda_domain, range);
}

void ucx_cuda_trace_push(const char *name, uint64_t number)
{
    nvtxEventAttributes_t event = ucx_cuda_trace_prepare(name);

    event.payloadType      = NVTX_PAYLOAD_TYPE_UNSIGNED_INT64;
    event.payload.ullValue = number;
    nvtxDomainRangePushEx(ucx_cuda_domain, &event);
}

void ucx_cuda_trace_pop(void)
{
    nvtxDomainRangePop(ucx_cuda_domain);
}
