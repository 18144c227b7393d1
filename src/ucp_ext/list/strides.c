/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "strides.h"

#include <ucs/sys/math.h>

#include <string.h>

#define UCP_EXT_LIST_BAD_SHAPE "has a shape that does not fit its length"

static uint64_t ucp_ext_list_magnitude(int64_t stride)
{
    return (stride < 0) ? -(uint64_t)stride : (uint64_t)stride;
}

/* Zero if the shape does not divide the length */
static uint64_t ucp_ext_list_item_size(const ucp_ext_list_array_t *array)
{
    uint64_t size = array->length;

    for (unsigned i = 0; i < array->ndim; ++i) {
        if ((array->shape[i] <= 0) || (size % array->shape[i] != 0)) {
            return 0;
        }
        size /= array->shape[i];
    }
    return size;
}

/* Lists the dimensions of several elements, by the magnitude of their strides
 */
static unsigned ucp_ext_list_strides_sort(const ucp_ext_list_array_t *array,
                                          unsigned *dims)
{
    unsigned count = 0, place;

    for (unsigned i = array->ndim; i-- > 0;) {
        if (array->shape[i] == 1) {
            continue;
        }

        for (place = count++;
             (place > 0) &&
             (ucp_ext_list_magnitude(array->strides[dims[place - 1]]) >
              ucp_ext_list_magnitude(array->strides[i]));
             --place) {
            dims[place] = dims[place - 1];
        }
        dims[place] = i;
    }
    return count;
}

/* A dimension must step over all that the ones with shorter strides cover */
static ucp_ext_list_order_t ucp_ext_list_order_of(int64_t stride,
                                                  uint64_t covered)
{
    if (ucp_ext_list_magnitude(stride) < covered) {
        return UCP_EXT_LIST_BROADCAST;
    }
    return ((stride > 0) && ((uint64_t)stride == covered)) ?
                   UCP_EXT_LIST_CONTIGUOUS :
                   UCP_EXT_LIST_SCATTERED;
}

const char *ucp_ext_list_strides_measure(const ucp_ext_list_array_t *array,
                                         ucp_ext_list_span_t *span)
{
    uint64_t covered = array->length, below     = 0, reach;
    unsigned dims[UCP_EXT_LIST_MAX_DIMS], count = 0;

    if (array->ndim > UCP_EXT_LIST_MAX_DIMS) {
        return "has too many dimensions";
    }
    if ((array->shape == NULL) && (array->ndim > (array->strides == NULL))) {
        return "has dimensions, and no shape";
    }

    if ((array->strides != NULL) && (array->length > 0)) {
        covered = ucp_ext_list_item_size(array);
        if (covered == 0) {
            return UCP_EXT_LIST_BAD_SHAPE;
        }
        count = ucp_ext_list_strides_sort(array, dims);
    }

    span->order = UCP_EXT_LIST_CONTIGUOUS;
    for (unsigned i = 0; i < count; ++i) {
        const int64_t stride       = array->strides[dims[i]];
        ucp_ext_list_order_t order = ucp_ext_list_order_of(stride, covered);

        if ((order == UCP_EXT_LIST_CONTIGUOUS) && (i > 0) &&
            (dims[i] > dims[i - 1])) {
            order = UCP_EXT_LIST_PERMUTED;
        }
        if (__builtin_mul_overflow(ucp_ext_list_magnitude(stride),
                                   array->shape[dims[i]] - 1, &reach) ||
            __builtin_add_overflow(covered, reach, &covered)) {
            return "has no memory";
        }
        span->order = ucs_max(span->order, order);
        below += (stride < 0) ? reach : 0;
    }

    return (__builtin_sub_overflow((uintptr_t)array->buffer, below,
                                   &span->start) ||
            __builtin_add_overflow(span->start, covered, &span->end)) ?
                   "has no memory" :
                   NULL;
}

int ucp_ext_list_strides_are_equal(const ucp_ext_list_array_t *first,
                                   const ucp_ext_list_array_t *second)
{
    if ((first->strides == NULL) || (second->strides == NULL)) {
        return first->strides == second->strides;
    }
    if (first->ndim != second->ndim) {
        return 0;
    }

    for (unsigned i = 0; i < first->ndim; ++i) {
        if ((first->shape[i] != second->shape[i]) ||
            ((first->shape[i] != 1) &&
             (first->strides[i] != second->strides[i]))) {
            return 0;
        }
    }
    return 1;
}

/* Adds an outer dimension, or extends the last one if this continues it */
static void ucp_ext_list_strides_append(ucp_ext_list_strided_t *copy,
                                        uint64_t extent, int64_t stride)
{
    const unsigned last = copy->ndim - 1;

    if (extent == 1) {
        return;
    }

    if ((copy->ndim > 0) &&
        ((uint64_t)stride ==
         copy->dims[last].extent * copy->dims[last].stride)) {
        copy->dims[last].extent *= extent;
    } else {
        copy->dims[copy->ndim].extent   = extent;
        copy->dims[copy->ndim++].stride = stride;
    }
}

void ucp_ext_list_strides_describe(const ucp_ext_list_array_t *array,
                                   uint64_t offset, uint64_t length,
                                   uint64_t packed, int is_unpack,
                                   ucp_ext_list_strided_t *copy)
{
    uint64_t run  = ucp_ext_list_item_size(array);
    unsigned ndim = array->ndim;
    uint64_t multiples;
    int64_t word;

    /* The innermost dimensions may form one run of bytes */
    while ((ndim > 0) && ((array->shape[ndim - 1] == 1) ||
                          ((uint64_t)array->strides[ndim - 1] == run))) {
        run *= array->shape[--ndim];
    }

    multiples = UCP_EXT_LIST_MAX_WORD | run | (uintptr_t)array->buffer;
    for (unsigned i = 0; i < ndim; ++i) {
        multiples |= (array->shape[i] > 1) ? array->strides[i] : 0;
    }
    word = (int64_t)(multiples & -multiples);

    copy->array     = (uintptr_t)array->buffer;
    copy->packed    = packed;
    copy->first     = offset / word;
    copy->count     = length / word;
    copy->word_size = word;
    copy->is_unpack = is_unpack;
    copy->ndim      = 0;
    ucp_ext_list_strides_append(copy, run / word, 1);
    while (ndim-- > 0) {
        ucp_ext_list_strides_append(copy, array->shape[ndim],
                                    array->strides[ndim] / word);
    }
}

/* With a constant size, the compiler needs no call for each word */
static UCS_F_ALWAYS_INLINE void
ucp_ext_list_strides_copy_words(char *to, int64_t to_step, const char *from,
                                int64_t from_step, int64_t count, int size)
{
    for (int64_t i = 0; i < count; ++i) {
        memcpy(to + (i * to_step * size), from + (i * from_step * size), size);
    }
}

static void ucp_ext_list_strides_copy_row(char *to, int64_t to_step,
                                          const char *from, int64_t from_step,
                                          int64_t count, int size)
{
    if (to_step == from_step) {
        memcpy(to, from, count * size);
    } else if (size == 1) {
        ucp_ext_list_strides_copy_words(to, to_step, from, from_step, count, 1);
    } else if (size == 2) {
        ucp_ext_list_strides_copy_words(to, to_step, from, from_step, count, 2);
    } else if (size == 4) {
        ucp_ext_list_strides_copy_words(to, to_step, from, from_step, count, 4);
    } else {
        ucp_ext_list_strides_copy_words(to, to_step, from, from_step, count,
                                        size);
    }
}

void ucp_ext_list_strides_copy(const ucp_ext_list_strided_t *copy)
{
    const uint64_t extent = copy->dims[0].extent;
    const int64_t stride  = copy->dims[0].stride;
    const int size        = (int)copy->word_size;
    int64_t count;

    for (uint64_t done = 0; done < copy->count; done += count) {
        const uint64_t index = copy->first + done;
        char *packed         = (char *)copy->packed + (done * size);
        char *placed         = (char *)copy->array +
                       (ucp_ext_list_strided_offset(copy, index) * size);

        count = (int64_t)ucs_min(extent - (index % extent), copy->count - done);
        if (copy->is_unpack) {
            ucp_ext_list_strides_copy_row(placed, stride, packed, 1, count,
                                          size);
        } else {
            ucp_ext_list_strides_copy_row(packed, 1, placed, stride, count,
                                          size);
        }
    }
}
