/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "arrays.h"
#include "error.h"
#include "format.h"

#include <common/context_cache.h>
#include <common/pointer.h>
#include <ucs/sys/math.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define UCP_EXT_LIST_MAX_GPUS 64

/* The memory from an array's lowest byte to its highest */
typedef struct {
    uint64_t start;
    uint64_t end;
    ucp_ext_list_item_t *array;
} ucp_ext_list_range_t;

/* How far the search for the arrays' allocations has come */
typedef struct {
    ucx_cuda_pointer_t pointer;
    uint32_t num_allocations;
    uint32_t region_allocation; /* That of the layout's last region */
    CUdevice device;
    uint64_t newest_chunk;
} ucp_ext_list_search_t;

const char *ucp_ext_list_array_label(const ucp_ext_list_item_t *array,
                                     char label[UCP_EXT_LIST_LABEL_SIZE])
{
    if (array->name != 0) {
        snprintf(label, UCP_EXT_LIST_LABEL_SIZE, "%s",
                 array->request->names + array->name);
    } else {
        snprintf(label, UCP_EXT_LIST_LABEL_SIZE, "%td",
                 array - array->request->arrays);
    }
    return label;
}

static ucs_status_t ucp_ext_list_array_refuse(const ucp_ext_list_item_t *array,
                                              const char *flaw)
{
    char label[UCP_EXT_LIST_LABEL_SIZE];

    return ucp_ext_fail(UCS_ERR_INVALID_PARAM, "array %s %s",
                        ucp_ext_list_array_label(array, label), flaw);
}

/* By address, then by size, and then by place in the list */
static int ucp_ext_list_range_precedes(const ucp_ext_list_range_t *a,
                                       const ucp_ext_list_range_t *b)
{
    if (a->start != b->start) {
        return a->start < b->start;
    }
    return (a->end != b->end) ? (a->end < b->end) : (a->array < b->array);
}

/* Allocators hand out long ascending runs. A merge sort can pass over those,
 * and qsort() would take as long as the whole transfer. */
static void ucp_ext_list_ranges_sort(ucp_ext_list_range_t *ranges,
                                     ucp_ext_list_range_t *spare, size_t count)
{
    const size_t half = count / 2;
    size_t right      = half;

    if (count < 2) {
        return;
    }

    ucp_ext_list_ranges_sort(ranges, spare, half);
    ucp_ext_list_ranges_sort(ranges + half, spare, count - half);
    if (ucp_ext_list_range_precedes(&ranges[half - 1], &ranges[half])) {
        return;
    }

    memcpy(spare, ranges, half * sizeof(*ranges));
    for (size_t left = 0; left < half;) {
        ucp_ext_list_range_t *next = &ranges[left + right - half];

        *next = ((right < count) &&
                 ucp_ext_list_range_precedes(&ranges[right], &spare[left])) ?
                        ranges[right++] :
                        spare[left++];
    }
}

/* Tied weights are one array twice. The last copy counts, as it does in
 * PyTorch's load_state_dict(). Arrays with gaps may interleave. */
static void
ucp_ext_list_arrays_find_overlaps(const ucp_ext_list_request_t *request,
                                  const ucp_ext_list_range_t *sorted,
                                  uint32_t count)
{
    const ucp_ext_list_item_t *furthest = NULL;
    uint64_t end                        = 0;

    for (const ucp_ext_list_range_t *range = sorted; range < sorted + count;
         ++range) {
        ucp_ext_list_item_t *array = range->array;

        if (!ucp_ext_list_is_dense(array)) {
            continue;
        }

        array->is_repeated = (range + 1 < sorted + count) &&
                             (range[1].start == range->start) &&
                             (range[1].end == range->end) &&
                             ucp_ext_list_is_dense(range[1].array);
        if (array->is_repeated) {
            continue;
        }

        if (range->start < end) {
            array->overlapped = furthest - request->arrays;
        }
        if (range->end > end) {
            furthest = array;
            end      = range->end;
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

/* Host arrays go to and from a peer's GPU fastest if we have a context too: the
 * caller's, or the one that pinned them. Neither is started for that. */
static void ucp_ext_list_arrays_borrow_context(ucp_ext_list_request_t *request,
                                               uint64_t address)
{
    ucx_cuda_pointer_t pointer;
    CUcontext context;

    if (!request->worker->knows_cuda ||
        (cuCtxGetCurrent(&context) != CUDA_SUCCESS)) {
        return;
    }

    if ((context == NULL) &&
        (ucx_cuda_pointer_query_owner(address, &pointer) == UCS_OK) &&
        pointer.is_pinned) {
        context = pointer.context;
    }
    if ((context != NULL) &&
        (cuCtxGetId(context, &request->borrowed_context_id) == CUDA_SUCCESS)) {
        request->borrowed_context = context;
    }
}

/* Mapping a VMM chunk takes longer than staging it, so that waits until the
 * peer is sent the chunk, or an older one, again */
static int ucp_ext_list_is_worth_a_key(const ucp_ext_list_peer_t *peer,
                                       const ucx_cuda_pointer_t *pointer)
{
    if ((pointer->kind == UCX_CUDA_MEMORY_VMM) && peer->has_cuda_rc &&
        (pointer->buffer_id > peer->newest_chunk)) {
        return 0;
    }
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
                                    ucp_ext_list_search_t *search,
                                    const ucp_ext_list_range_t *range)
{
    ucp_ext_list_region_t *region;

    if (search->region_allocation != search->num_allocations) {
        search->region_allocation              = search->num_allocations;
        layout->regions[layout->num_regions++] = (ucp_ext_list_region_t){
                .address = range->start};
    }

    region            = &layout->regions[layout->num_regions - 1];
    region->size      = ucs_max(region->size, range->end - region->address);
    range->array->key = layout->num_regions - 1;
}

static ucs_status_t ucp_ext_list_search_seek(ucp_ext_list_search_t *search,
                                             const ucp_ext_list_range_t *range)
{
    const uint64_t length = range->end - range->start;
    ucx_cuda_pointer_t previous;
    ucs_status_t status;

    if (ucx_cuda_pointer_covers(&search->pointer, range->start, length)) {
        return UCS_OK;
    }

    previous = search->pointer;
    status   = ucx_cuda_pointer_query(range->start, length, &search->pointer);
    search->num_allocations += !ucp_ext_list_is_continued(&previous,
                                                          &search->pointer);
    return status;
}

static ucs_status_t ucp_ext_list_array_place(ucp_ext_list_search_t *search,
                                             const ucp_ext_list_range_t *range)
{
    const ucx_cuda_pointer_t *pointer = &search->pointer;
    ucp_ext_list_item_t *array        = range->array;
    CUcontext *context_p              = &array->request->cuda_context;
    ucs_status_t status               = UCS_OK;
    int is_in_context;

    if (!ucx_cuda_pointer_covers(pointer, range->start,
                                 range->end - range->start)) {
        return ucp_ext_list_array_refuse(
                array, "does not lie in a live GPU allocation");
    }

    if (search->device == CU_DEVICE_INVALID) {
        search->device = pointer->device;
        status         = ucp_ext_list_context_of(pointer, context_p);
    } else if (search->device != pointer->device) {
        return ucp_ext_fail(
                UCS_ERR_INVALID_PARAM,
                "the arrays are on GPUs %d and %d, and a list takes one",
                search->device, pointer->device);
    }

    is_in_context = (pointer->context == NULL) ||
                    (pointer->context == *context_p);
    if (!is_in_context && (array->order != UCP_EXT_LIST_CONTIGUOUS)) {
        return ucp_ext_list_array_refuse(
                array, "is strided, and in another CUDA context than the rest");
    }

    array->allocation   = search->num_allocations;
    array->suits_kernel = pointer->suits_kernel && is_in_context;
    if (pointer->kind == UCX_CUDA_MEMORY_VMM) {
        search->newest_chunk = ucs_max(search->newest_chunk,
                                       pointer->buffer_id);
    }
    return status;
}

/* In the order of addresses, an allocation takes one query of the driver */
static ucs_status_t
ucp_ext_list_arrays_locate(ucp_ext_list_request_t *request,
                           const ucp_ext_list_array_t *arrays,
                           const ucp_ext_list_range_t *sorted, uint32_t count,
                           ucp_ext_list_layout_t *layout)
{
    ucp_ext_list_search_t search = {
            .pointer.kind = UCX_CUDA_MEMORY_HOST,
            .device       = CU_DEVICE_INVALID,
            .newest_chunk = request->peer->newest_chunk};
    ucs_status_t status;

    for (uint32_t i = 0; i < count; ++i) {
        ucp_ext_list_item_t *array = sorted[i].array;

        if (!array->is_on_gpu) {
            continue;
        }

        status = ucp_ext_list_search_seek(&search, &sorted[i]);
        if (status != UCS_OK) {
            return status;
        }

        if (search.pointer.is_pinned ||
            ((search.pointer.kind == UCX_CUDA_MEMORY_HOST) &&
             (arrays[array - request->arrays].memory ==
              UCP_EXT_LIST_MEMORY_UNKNOWN))) {
            array->is_on_gpu = 0;
            continue;
        }

        status = ucp_ext_list_array_place(&search, &sorted[i]);
        if (status != UCS_OK) {
            return status;
        }

        if (request->is_send && ucp_ext_list_is_dense(array) &&
            ucp_ext_list_is_worth_a_key(request->peer, &search.pointer)) {
            ucp_ext_list_layout_add(layout, &search, &sorted[i]);
        }
    }

    if (request->is_send) {
        request->peer->newest_chunk = search.newest_chunk;
    }
    if ((request->cuda_context == NULL) && (count > 0)) {
        ucp_ext_list_arrays_borrow_context(request, sorted->start);
    }
    return UCS_OK;
}

/* Returns NULL, or what is wrong with it */
static const char *ucp_ext_list_array_flaw(const ucp_ext_list_array_t *array,
                                           int is_send,
                                           ucp_ext_list_span_t *span)
{
    const char *flaw = ucp_ext_list_strides_measure(array, span);

    if (flaw != NULL) {
        return flaw;
    }
    if ((array->length > 0) && (array->buffer == NULL)) {
        return "has no memory";
    }
    if (array->memory > UCP_EXT_LIST_MEMORY_CUDA) {
        return "names no kind of memory";
    }
    return (!is_send && (span->order == UCP_EXT_LIST_BROADCAST)) ?
                   "has elements that may share memory, and cannot be "
                   "received into" :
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

size_t ucp_ext_list_names_room(const ucp_ext_list_array_t *arrays, size_t count)
{
    size_t room = 1;

    for (size_t i = 0; i < count; ++i) {
        room += (arrays[i].name != NULL) ? strlen(arrays[i].name) + 1 : 0;
    }
    return room;
}

/* Returns the name's offset. The table begins with the empty name. */
static uint32_t ucp_ext_list_names_add(ucp_ext_list_request_t *request,
                                       const char *name)
{
    const uint32_t offset = request->names_size;

    if ((name == NULL) || (*name == '\0')) {
        return 0;
    }

    request->names_size = stpcpy(request->names + offset, name) + 1 -
                          request->names;
    return offset;
}

ucs_status_t ucp_ext_list_arrays_init(ucp_ext_list_request_t *request,
                                      const ucp_ext_list_array_t *arrays,
                                      ucp_ext_list_layout_t *layout)
{
    const size_t room            = request->count + 1;
    ucp_ext_list_range_t *sorted = malloc((room + (room / 2)) *
                                          sizeof(*sorted));
    ucs_status_t status          = UCS_OK;
    uint32_t num_sorted          = 0;

    *layout = (ucp_ext_list_layout_t){
            .regions = malloc(room * sizeof(*layout->regions))};
    if ((sorted == NULL) || (layout->regions == NULL)) {
        free(sorted);
        return ucp_ext_list_no_memory();
    }

    request->names_size = 1;
    for (uint32_t i = 0; (i < request->count) && (status == UCS_OK); ++i) {
        ucp_ext_list_span_t span = {0};
        const char *flaw = ucp_ext_list_array_flaw(&arrays[i], request->is_send,
                                                   &span);

        request->arrays[i] = (ucp_ext_list_item_t){
                .address    = (uintptr_t)arrays[i].buffer,
                .size       = arrays[i].length,
                .name       = ucp_ext_list_names_add(request, arrays[i].name),
                .key        = UCP_EXT_LIST_NO_KEY,
                .source     = i,
                .overlapped = UCP_EXT_LIST_NO_ARRAY,
                .order      = span.order,
                .is_on_gpu  = ucp_ext_list_may_be_on_gpu(&arrays[i]),
                .request    = request};

        if (flaw != NULL) {
            status = ucp_ext_list_array_refuse(&request->arrays[i], flaw);
        } else if (arrays[i].length > 0) {
            sorted[num_sorted++] = (ucp_ext_list_range_t){span.start, span.end,
                                                          &request->arrays[i]};
        } else {
            request->arrays[i].is_on_gpu = (arrays[i].memory ==
                                            UCP_EXT_LIST_MEMORY_CUDA);
        }
    }

    if (status == UCS_OK) {
        ucp_ext_list_formats_pack(request, arrays);
        ucp_ext_list_ranges_sort(sorted, sorted + room, num_sorted);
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
}
