/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* An NVTX injection library that counts ranges, for one thread */

#include "nvtx_spy.h"

#include <nvtx3/nvToolsExt.h>
#include <stdlib.h>
#include <string.h>

#define MAX_MESSAGES 16
#define MAX_DEPTH    16

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_export_table);

/* A range's id is its message's index. Index 0 takes all foreign ranges. */
static struct {
    char message[64];
    nvtx_spy_count_t count;
} ranges[MAX_MESSAGES];

static char our_domain, other_domain;
static nvtxRangeId_t stack[MAX_DEPTH];
static int depth;

static nvtxRangeId_t find_message(const char *message)
{
    for (nvtxRangeId_t id = 1; id < MAX_MESSAGES; ++id) {
        if (ranges[id].message[0] == '\0') {
            strncpy(ranges[id].message, message,
                    sizeof(ranges[id].message) - 1);
        }
        if (strcmp(ranges[id].message, message) == 0) {
            return id;
        }
    }
    abort();
}

static nvtxDomainHandle_t create_domain(const char *name)
{
    return (void *)((strcmp(name, "ucx-cuda-rc") == 0) ? &our_domain :
                                                         &other_domain);
}

static nvtxRangeId_t start_range(nvtxDomainHandle_t domain,
                                 const nvtxEventAttributes_t *attributes)
{
    nvtxRangeId_t id = 0;

    if (((void *)domain == &our_domain) &&
        (attributes->messageType == NVTX_MESSAGE_TYPE_ASCII)) {
        id = find_message(attributes->message.ascii);
    }
    ++ranges[id].count.begun;
    return id;
}

static void end_range(nvtxDomainHandle_t domain, nvtxRangeId_t id)
{
    if (id >= MAX_MESSAGES) {
        abort();
    }
    ++ranges[((void *)domain == &our_domain) ? id : 0].count.ended;
}

static int push_range(nvtxDomainHandle_t domain,
                      const nvtxEventAttributes_t *attributes)
{
    if (depth == MAX_DEPTH) {
        abort();
    }
    stack[depth] = start_range(domain, attributes);
    return depth++;
}

static int pop_range(nvtxDomainHandle_t domain)
{
    if (depth == 0) {
        abort();
    }
    end_range(domain, stack[--depth]);
    return depth;
}

nvtx_spy_count_t nvtx_spy_count(const char *message)
{
    return ranges[find_message(message)].count;
}

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_export_table)
{
    const NvtxExportTableCallbacks *callbacks = get_export_table(
            NVTX_ETID_CALLBACKS);
    NvtxFunctionTable table;
    unsigned size;

    if (!callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &table,
                                           &size)) {
        return 0;
    }

    *table[NVTX_CBID_CORE2_DomainCreateA] = (NvtxFunctionPointer)create_domain;
    *table[NVTX_CBID_CORE2_DomainRangeStartEx] = (NvtxFunctionPointer)
            start_range;
    *table[NVTX_CBID_CORE2_DomainRangeEnd]    = (NvtxFunctionPointer)end_range;
    *table[NVTX_CBID_CORE2_DomainRangePushEx] = (NvtxFunctionPointer)push_range;
    *table[NVTX_CBID_CORE2_DomainRangePop]    = (NvtxFunctionPointer)pop_range;
    return 1;
}
