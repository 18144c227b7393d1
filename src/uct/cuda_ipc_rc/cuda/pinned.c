/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "pinned.h"

#include <ucs/sys/math.h>

#include <stdlib.h>
#include <unistd.h>

#define UCT_CUDA_RC_COUNTERS_PER_PAGE 16

/* Streams of different threads should not share a cache line */
#define UCT_CUDA_RC_COUNTER_STRIDE 64

typedef struct {
    _Alignas(UCT_CUDA_RC_COUNTER_STRIDE) _Atomic uint32_t word;
} uct_cuda_rc_counter_memory_t;

typedef struct {
    /* Heap memory, not the driver's, so that it outlives the context */
    uct_cuda_rc_counter_memory_t *host;
    CUdeviceptr scratch;
    uct_cuda_rc_comp_counter_t counters[UCT_CUDA_RC_COUNTERS_PER_PAGE];
    ucs_list_link_t link;
} uct_cuda_rc_counter_page_t;

ucs_status_t uct_cuda_rc_counter_page_add(uct_cuda_rc_pinned_t *pinned)
{
    const size_t size = UCT_CUDA_RC_COUNTERS_PER_PAGE *
                        sizeof(uct_cuda_rc_counter_memory_t);
    const size_t page_size = sysconf(_SC_PAGESIZE);
    uct_cuda_rc_counter_page_t *page;
    ucs_status_t status;
    CUdeviceptr device;

    page = calloc(1, sizeof(*page));
    if ((page == NULL) ||
        (posix_memalign((void **)&page->host, page_size,
                        ucs_div_round_up(size, page_size) * page_size) != 0)) {
        ucs_error("no memory for completion counters");
        status = UCS_ERR_NO_MEMORY;
        goto err_free_page;
    }

    status = UCX_CUDA_TRY(cuMemHostRegister, page->host, size,
                          CU_MEMHOSTREGISTER_DEVICEMAP);
    if (status != UCS_OK) {
        goto err_free_host;
    }

    status = UCX_CUDA_TRY(cuMemHostGetDevicePointer, &device, page->host, 0);
    if (status != UCS_OK) {
        goto err_unregister;
    }

    status = UCX_CUDA_TRY(cuMemAlloc, &page->scratch,
                          UCT_CUDA_RC_COUNTERS_PER_PAGE *
                                  UCT_CUDA_RC_COUNTER_STRIDE);
    if (status != UCS_OK) {
        goto err_unregister;
    }

    for (size_t i = 0; i < UCT_CUDA_RC_COUNTERS_PER_PAGE; ++i) {
        uct_cuda_rc_comp_counter_t *comp_counter = &page->counters[i];

        comp_counter->host        = &page->host[i].word;
        comp_counter->device      = device + (i * sizeof(page->host[i]));
        comp_counter->blocks_done = page->scratch +
                                    (i * UCT_CUDA_RC_COUNTER_STRIDE);
        ucs_list_add_tail(&pinned->free_counters, &comp_counter->link);
    }

    ucs_list_add_tail(&pinned->counter_pages, &page->link);
    return UCS_OK;

err_unregister:
    UCX_CUDA_CLEANUP(cuMemHostUnregister, page->host);
err_free_host:
    free(page->host);
err_free_page:
    free(page);
    return status;
}

ucs_status_t
uct_cuda_rc_comp_counter_get(uct_cuda_rc_pinned_t *pinned,
                             uct_cuda_rc_comp_counter_t **comp_counter_p)
{
    ucs_status_t status = UCS_OK;

    pthread_mutex_lock(&pinned->lock);
    if (ucs_list_is_empty(&pinned->free_counters)) {
        status = uct_cuda_rc_counter_page_add(pinned);
    }
    if (status == UCS_OK) {
        *comp_counter_p = ucs_list_extract_head(
                &pinned->free_counters, uct_cuda_rc_comp_counter_t, link);
    }
    pthread_mutex_unlock(&pinned->lock);
    return status;
}

void uct_cuda_rc_comp_counter_put(uct_cuda_rc_pinned_t *pinned,
                                  uct_cuda_rc_comp_counter_t *comp_counter)
{
    pthread_mutex_lock(&pinned->lock);
    ucs_list_add_tail(&pinned->free_counters, &comp_counter->link);
    pthread_mutex_unlock(&pinned->lock);
}


ucs_status_t uct_cuda_rc_staging_get(uct_cuda_rc_pinned_t *pinned,
                                     uct_cuda_rc_staging_t **staging_p)
{
    uct_cuda_rc_staging_t *staging = NULL;
    ucs_status_t status;

    pthread_mutex_lock(&pinned->lock);
    if (!ucs_list_is_empty(&pinned->free_stagings)) {
        staging = ucs_list_extract_head(&pinned->free_stagings,
                                        uct_cuda_rc_staging_t, link);
    }
    pthread_mutex_unlock(&pinned->lock);

    if (staging == NULL) {
        staging = malloc(sizeof(*staging));
        status  = (staging == NULL) ?
                          UCS_ERR_NO_MEMORY :
                          UCX_CUDA_TRY(cuMemHostAlloc, &staging->host,
                                       UCT_CUDA_RC_STAGING_SIZE, 0);
        if (status != UCS_OK) {
            free(staging);
            return status;
        }
    }

    *staging_p = staging;
    return UCS_OK;
}

void uct_cuda_rc_staging_put(uct_cuda_rc_pinned_t *pinned,
                             uct_cuda_rc_staging_t *staging)
{
    pthread_mutex_lock(&pinned->lock);
    ucs_list_add_tail(&pinned->free_stagings, &staging->link);
    pthread_mutex_unlock(&pinned->lock);
}

void uct_cuda_rc_pinned_init(uct_cuda_rc_pinned_t *pinned)
{
    pinned->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    ucs_list_head_init(&pinned->counter_pages);
    ucs_list_head_init(&pinned->free_counters);
    ucs_list_head_init(&pinned->free_stagings);
}

void uct_cuda_rc_pinned_cleanup(uct_cuda_rc_pinned_t *pinned, int has_context)
{
    uct_cuda_rc_staging_t *staging, *next_staging;
    uct_cuda_rc_counter_page_t *page, *next_page;

    ucs_list_for_each_safe (page, next_page, &pinned->counter_pages, link) {
        if (has_context) {
            UCX_CUDA_CLEANUP(cuMemFree, page->scratch);
            UCX_CUDA_CLEANUP(cuMemHostUnregister, page->host);
        }
        free(page->host);
        free(page);
    }

    ucs_list_for_each_safe (staging, next_staging, &pinned->free_stagings,
                            link) {
        if (has_context) {
            UCX_CUDA_CLEANUP(cuMemFreeHost, staging->host);
        }
        free(staging);
    }
}
