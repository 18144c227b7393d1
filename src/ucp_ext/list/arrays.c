/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "arrays.h"
#include "error.h"
#include "format.h"

#include <common/pointer.h>
#include <ucs/sys/math.h>

#include <stdlib.h>

#define UCP_EXT_LIST_MAX_GPUS 64

#define UCP_EXT_LIST_COMPARE(_a, _b) (((_a) > (_b)) - ((_a) < (_b)))

/* By address, then by size, and then by place in the list */
static int ucp_ext_list_compare_arrays(const void *first, const void *second)
{
    const ucp_ext_list_item_t *a = *(ucp_ext_list_item_t *const *)first;
    const ucp_ext_list_item_t *b = *(ucp_ext_list_item_t *const *)second;

    return (4 * UCP_EXT_LIST_COMPARE(a->address, b->address)) +
           (2 * UCP_EXT_LIST_COMPARE(a->size, b->size)) +
           UCP_EXT_LIST_COMPARE(a, b);
}

/* Tied weights are one array twice. The last copy counts, as it does in
 * PyTorch's load_state_dict(). */
static void
ucp_ext_list_arrays_find_overlaps(const ucp_ext_list_request_t *request,
                                  ucp_ext_list_item_t **sorted, uint32_t count)
{
    const ucp_ext_list_item_t *furthest = NULL;
    uint64_t end                        = 0;

    for (uint32_t i = 0; i < count; ++i) {
        ucp_ext_list_item_t *array = sorted[i];

        array->is_repeated = (i + 1 < count) &&
                             (sorted[i + 1]->address == array->address) &&
                             (sorted[i + 1]->size == array->size);
        if (array->is_repeated) {
            continue;
        }

        if (array->address < end) {
            array->overlapped = furthest - request->arrays;
        }
        if (array->address + array->size > end) {
            furthest = array;
            end      = array->address + array->size;
        }
    }
}

/* Pool and VMM memory belongs to no context. The caller's serves if it is on
 * that GPU, and otherwise the primary one, which is then kept for good. */
static ucs_status_t ucp_ext_list_context_of(const ucx_cuda_pointer_t *pointer,
                                            CUcontext *context_p)
{
    static _Atomic(CUcontext) primaries[UCP_EXT_LIST_MAX_GPUS];
    _Atomic(CUcontext) *primary =
            &primaries[pointer->device % UCP_EXT_LIST_MAX_GPUS];
    ucs_status_t status;
    CUdevice device;

    *context_p = pointer->context;
    if (*context_p != NULL) {
        return UCS_OK;
    }

    status = UCX_CUDA_CALL(cuCtxGetCurrent, context_p);
    if ((status == UCS_OK) && (*context_p != NULL)) {
        status = UCX_CUDA_CALL(cuCtxGetDevice, &device);
        if ((status == UCS_OK) && (device == pointer->device)) {
            return UCS_OK;
        }
    }

    *context_p = *primary;
    if ((status == UCS_OK) && (*context_p == NULL)) {
        status   = UCX_CUDA_CALL(cuDevicePrimaryCtxRetain, context_p,
                                 pointer->device);
        *primary = (status == UCS_OK) ? *context_p : NULL;
    }
    return status;
}

/* Other memory would be read by UCP's emulation of get, which is slower than a
 * tag message */
static int ucp_ext_list_is_shareable(const ucx_cuda_pointer_t *pointer)
{
    return (pointer->kind == UCX_CUDA_MEMORY_PLAIN) || pointer->has_fd_handles;
}

/* Chunks of virtual memory that touch count as one allocation */
static int ucp_ext_list_is_continued(const ucx_cuda_pointer_t *previous,
                                     const ucx_cuda_pointer_t *pointer)
{
    return (previous->kind == UCX_CUDA_MEMORY_VMM) &&
           (pointer->kind == UCX_CUDA_MEMORY_VMM) && previous->has_fd_handles &&
           (previous->vmm.reserved_base == pointer->vmm.reserved_base) &&
           (pointer->base <= previous->base + previous->size);
}

static void ucp_ext_list_layout_add(ucp_ext_list_layout_t *layout,
                                    uint32_t index,
                                    const ucp_ext_list_item_t *array,
                                    int is_new_region)
{
    ucp_ext_list_region_t *region;

    if (is_new_region) {
        layout->regions[layout->num_regions++] = (ucp_ext_list_region_t){
                .address = array->address};
    }

    region                   = &layout->regions[layout->num_regions - 1];
    region->size             = ucs_max(region->size,
                                       array->address + array->size - region->address);
    layout->region_of[index] = layout->num_regions - 1;
}

/* In the order of addresses, an allocation takes one query of the driver */
static ucs_status_t
ucp_ext_list_arrays_locate(ucp_ext_list_request_t *request,
                           const ucp_ext_list_array_t *arrays,
                           ucp_ext_list_item_t **sorted, uint32_t count,
                           ucp_ext_list_layout_t *layout)
{
    ucx_cuda_pointer_t pointer = {.kind = UCX_CUDA_MEMORY_HOST}, previous;
    CUdevice device            = CU_DEVICE_INVALID;
    ucs_status_t status;

    for (uint32_t i = 0; i < count; ++i) {
        ucp_ext_list_item_t *array = sorted[i];
        const uint32_t index       = array - request->arrays;
        int is_new_region          = 0;

        if (!array->is_on_gpu) {
            continue;
        }

        if (!ucx_cuda_pointer_covers(&pointer, array->address, array->size)) {
            previous = pointer;
            status   = ucx_cuda_pointer_query(array->address, array->size,
                                              &pointer);
            if (status != UCS_OK) {
                return status;
            }
            is_new_region = !ucp_ext_list_is_continued(&previous, &pointer);
        }

        if (pointer.is_pinned ||
            ((pointer.kind == UCX_CUDA_MEMORY_HOST) &&
             (arrays[index].memory == UCP_EXT_LIST_MEMORY_UNKNOWN))) {
            array->is_on_gpu = 0;
            continue;
        }
        if (!ucx_cuda_pointer_covers(&pointer, array->address, array->size)) {
            return ucp_ext_fail(
                    UCS_ERR_INVALID_PARAM,
                    "array %u does not lie in a live GPU allocation", index);
        }

        if (device == CU_DEVICE_INVALID) {
            device = pointer.device;
            status = ucp_ext_list_context_of(&pointer, &request->cuda_context);
            if (status != UCS_OK) {
                return status;
            }
        } else if (device != pointer.device) {
            return ucp_ext_fail(
                    UCS_ERR_INVALID_PARAM,
                    "the arrays are on GPUs %d and %d, and a list takes one",
                    device, pointer.device);
        }

        if (ucp_ext_list_is_shareable(&pointer)) {
            ucp_ext_list_layout_add(layout, index, array, is_new_region);
        }
    }

    return UCS_OK;
}

/* Returns NULL, or what is wrong with it */
static const char *ucp_ext_list_array_flaw(const ucp_ext_list_array_t *array)
{
    if (((array->length > 0) && (array->buffer == NULL)) ||
        (array->length > UINTPTR_MAX - (uintptr_t)array->buffer)) {
        return "has no memory";
    }
    if (array->memory > UCP_EXT_LIST_MEMORY_CUDA) {
        return "names no kind of memory";
    }
    return ((array->ndim > 1) && (array->shape == NULL)) ?
                   "has dimensions, and no shape" :
                   NULL;
}

/* A driver that has not started knows no memory, and refuses every query */
static int ucp_ext_list_may_be_on_gpu(const ucp_ext_list_array_t *array)
{
    int num_devices;

    return (array->memory == UCP_EXT_LIST_MEMORY_UNKNOWN) ?
                   (cuDeviceGetCount(&num_devices) == CUDA_SUCCESS) :
                   (array->memory == UCP_EXT_LIST_MEMORY_CUDA);
}

ucs_status_t ucp_ext_list_arrays_init(ucp_ext_list_request_t *request,
                                      const ucp_ext_list_array_t *arrays,
                                      ucp_ext_list_layout_t *layout)
{
    const size_t room            = request->count + 1;
    ucp_ext_list_item_t **sorted = malloc(room * sizeof(*sorted));
    ucs_status_t status          = UCS_OK;
    uint32_t num_sorted          = 0;

    *layout = (ucp_ext_list_layout_t){
            .regions   = malloc(room * sizeof(*layout->regions)),
            .region_of = malloc(room * sizeof(*layout->region_of))};
    if ((sorted == NULL) || (layout->regions == NULL) ||
        (layout->region_of == NULL)) {
        free(sorted);
        return ucp_ext_list_no_memory();
    }

    for (uint32_t i = 0; (i < request->count) && (status == UCS_OK); ++i) {
        const char *flaw = ucp_ext_list_array_flaw(&arrays[i]);

        request->arrays[i] = (ucp_ext_list_item_t){
                .address    = (uintptr_t)arrays[i].buffer,
                .size       = arrays[i].length,
                .overlapped = UCP_EXT_LIST_NO_ARRAY,
                .is_on_gpu  = ucp_ext_list_may_be_on_gpu(&arrays[i]),
                .request    = request};

        layout->region_of[i] = UCP_EXT_LIST_NO_KEY;
        if (flaw != NULL) {
            status = ucp_ext_fail(UCS_ERR_INVALID_PARAM, "array %u %s", i,
                                  flaw);
        } else if (arrays[i].length > 0) {
            sorted[num_sorted++] = &request->arrays[i];
        }
    }

    if (status == UCS_OK) {
        ucp_ext_list_formats_pack(request, arrays);
        qsort(sorted, num_sorted, sizeof(*sorted), ucp_ext_list_compare_arrays);
        if (!request->is_send) {
            ucp_ext_list_arrays_find_overlaps(request, sorted, num_sorted);
        }
        status = ucp_ext_list_arrays_locate(request, arrays, sorted, num_sorted,
                                            layout);
    }

    free(sorted);
    return status;
}

void ucp_ext_list_layout_cleanup(ucp_ext_list_layout_t *layout)
{
    free(layout->regions);
    free(layout->region_of);
}
