/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "reduce.h"
#include "arithmetic.h"

#define UCP_EXT_COLL_SAME_OP(_op) \
    ((int)UCP_EXT_COLL_##_op == (int)UCP_EXT_COLL_OP_##_op)

_Static_assert(UCP_EXT_COLL_SAME_OP(SUM) && UCP_EXT_COLL_SAME_OP(AVG) &&
                       UCP_EXT_COLL_SAME_OP(PRODUCT) &&
                       UCP_EXT_COLL_SAME_OP(MIN) && UCP_EXT_COLL_SAME_OP(MAX) &&
                       UCP_EXT_COLL_SAME_OP(BAND) &&
                       UCP_EXT_COLL_SAME_OP(BOR) && UCP_EXT_COLL_SAME_OP(BXOR),
               "the kernel numbers the reductions as the API does");

#define UCP_EXT_COLL_COMPLEX_OPS UCS_MASK(UCP_EXT_COLL_PRODUCT)
#define UCP_EXT_COLL_FLOAT_OPS   UCS_MASK(UCP_EXT_COLL_BAND)
#define UCP_EXT_COLL_INTEGER_OPS UCS_MASK(UCP_EXT_COLL_NUM_OPS)

/* The elements that the host sums at a time */
#define UCP_EXT_COLL_BLOCK 256

/* The most used come first */
static const ucp_ext_coll_dtype_t ucp_ext_coll_dtypes[] = {
        {"float32", UCP_EXT_COLL_FLOAT32, 4, UCP_EXT_COLL_FLOAT_OPS},
        {"bfloat16", UCP_EXT_COLL_BFLOAT16, 2, UCP_EXT_COLL_FLOAT_OPS},
        {"float16", UCP_EXT_COLL_FLOAT16, 2, UCP_EXT_COLL_FLOAT_OPS},
        {"float64", UCP_EXT_COLL_FLOAT64, 8, UCP_EXT_COLL_FLOAT_OPS},
        {"int64", UCP_EXT_COLL_INT64, 8, UCP_EXT_COLL_INTEGER_OPS},
        {"int32", UCP_EXT_COLL_INT32, 4, UCP_EXT_COLL_INTEGER_OPS},
        {"int16", UCP_EXT_COLL_INT16, 2, UCP_EXT_COLL_INTEGER_OPS},
        {"int8", UCP_EXT_COLL_INT8, 1, UCP_EXT_COLL_INTEGER_OPS},
        {"uint64", UCP_EXT_COLL_UINT64, 8, UCP_EXT_COLL_INTEGER_OPS},
        {"uint32", UCP_EXT_COLL_UINT32, 4, UCP_EXT_COLL_INTEGER_OPS},
        {"uint16", UCP_EXT_COLL_UINT16, 2, UCP_EXT_COLL_INTEGER_OPS},
        {"uint8", UCP_EXT_COLL_UINT8, 1, UCP_EXT_COLL_INTEGER_OPS},
        {"bool", UCP_EXT_COLL_BOOL, 1,
         UCP_EXT_COLL_INTEGER_OPS & ~UCS_BIT(UCP_EXT_COLL_AVG)},
        {"float8_e4m3fn", UCP_EXT_COLL_E4M3, 1, UCP_EXT_COLL_FLOAT_OPS},
        {"float8_e4m3fnuz", UCP_EXT_COLL_E4M3_UZ, 1, UCP_EXT_COLL_FLOAT_OPS},
        {"float8_e5m2", UCP_EXT_COLL_E5M2, 1, UCP_EXT_COLL_FLOAT_OPS},
        {"float8_e5m2fnuz", UCP_EXT_COLL_E5M2_UZ, 1, UCP_EXT_COLL_FLOAT_OPS},
        {"complex32", UCP_EXT_COLL_FLOAT16, 4, UCP_EXT_COLL_COMPLEX_OPS},
        {"complex64", UCP_EXT_COLL_FLOAT32, 8, UCP_EXT_COLL_COMPLEX_OPS},
        {"complex128", UCP_EXT_COLL_FLOAT64, 16, UCP_EXT_COLL_COMPLEX_OPS}};

const ucp_ext_coll_dtype_t *ucp_ext_coll_dtype_find(const char *name)
{
    for (size_t i = 0; i < ucs_static_array_size(ucp_ext_coll_dtypes); ++i) {
        if (strcmp(name, ucp_ext_coll_dtypes[i].name) == 0) {
            return &ucp_ext_coll_dtypes[i];
        }
    }
    return NULL;
}

const char *ucp_ext_coll_op_name(ucp_ext_coll_op_t op)
{
    static const char *const names[UCP_EXT_COLL_NUM_OPS] = {
            "SUM", "AVG", "PRODUCT", "MIN", "MAX", "BAND", "BOR", "BXOR"};

    return names[op];
}

/* Compilers vectorize these loops, whose length is fixed and whose totals
 * overlap nothing. The order of operations is that of a single element. */
UCP_EXT_COLL_INLINE void ucp_ext_coll_sum_block(unsigned type, float factor,
                                                const uint64_t *sources,
                                                unsigned count, uint64_t target,
                                                size_t offset)
{
    const size_t size = ucp_ext_coll_type_size(type);
    float totals[UCP_EXT_COLL_BLOCK];

    /* Adding to it changes no value, not even the sign of a zero */
    for (size_t i = 0; i < UCP_EXT_COLL_BLOCK; ++i) {
        totals[i] = -0.0F;
    }

    for (unsigned source = 0; source < count; ++source) {
        const uint64_t start = sources[source] + offset;

        for (size_t i = 0; i < UCP_EXT_COLL_BLOCK; ++i) {
            totals[i] += ucp_ext_coll_widen(
                    type,
                    (uint32_t)ucp_ext_coll_load(start + (i * size), size));
        }
    }

    for (size_t i = 0; i < UCP_EXT_COLL_BLOCK; ++i) {
        ucp_ext_coll_store(target + offset + (i * size), size,
                           ucp_ext_coll_narrow(type, totals[i] * factor));
    }
}

UCP_EXT_COLL_INLINE void ucp_ext_coll_reduce_all(unsigned type, unsigned op,
                                                 const uint64_t *sources,
                                                 unsigned count,
                                                 uint64_t target, size_t length)
{
    const double factor = ucp_ext_coll_factor(op, count);
    const size_t size   = ucp_ext_coll_type_size(type);
    const size_t block  = size * UCP_EXT_COLL_BLOCK;
    size_t offset       = 0;

    if (ucp_ext_coll_is_float_sum(type, op)) {
        for (; offset + block <= length; offset += block) {
            ucp_ext_coll_sum_block(type, (float)factor, sources, count, target,
                                   offset);
        }
    }

    for (; offset < length; offset += size) {
        ucp_ext_coll_store(target + offset, size,
                           ucp_ext_coll_reduce_element(type, op, sources, count,
                                                       offset, factor));
    }
}

void ucp_ext_coll_reduce(ucp_ext_coll_type_t type, ucp_ext_coll_op_t op,
                         const uint64_t *sources, unsigned count,
                         uint64_t target, size_t length)
{
    /* With a constant, the usual types are not decided for each element */
#define UCP_EXT_COLL_CASE(_type) \
    case _type: \
        ucp_ext_coll_reduce_all(_type, op, sources, count, target, length); \
        break;

    switch (type) {
        UCP_EXT_COLL_CASE(UCP_EXT_COLL_FLOAT32)
        UCP_EXT_COLL_CASE(UCP_EXT_COLL_BFLOAT16)
        UCP_EXT_COLL_CASE(UCP_EXT_COLL_FLOAT16)
        UCP_EXT_COLL_CASE(UCP_EXT_COLL_FLOAT64)
        UCP_EXT_COLL_CASE(UCP_EXT_COLL_INT64)
        UCP_EXT_COLL_CASE(UCP_EXT_COLL_INT32)
    default:
        ucp_ext_coll_reduce_all(type, op, sources, count, target, length);
    }
}
