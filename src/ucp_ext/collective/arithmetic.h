/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The arithmetic of one element, for the kernel and for the host. Integers are
 * combined in 64 bits and small floats in 32, and the result is rounded once.
 */

#ifndef UCP_EXT_COLL_ARITHMETIC_H_
#define UCP_EXT_COLL_ARITHMETIC_H_

#include "coll_kernel.h"

#include <string.h>

#ifdef __CUDACC__
#define UCP_EXT_COLL_INLINE static __device__ __forceinline__
#else
#define UCP_EXT_COLL_INLINE static inline __attribute__((always_inline))
#endif

/* ucp_ext_coll_op_t, whose header needs UCX's */
enum {
    UCP_EXT_COLL_OP_SUM,
    UCP_EXT_COLL_OP_AVG,
    UCP_EXT_COLL_OP_PRODUCT,
    UCP_EXT_COLL_OP_MIN,
    UCP_EXT_COLL_OP_MAX,
    UCP_EXT_COLL_OP_BAND,
    UCP_EXT_COLL_OP_BOR,
    UCP_EXT_COLL_OP_BXOR
};

#define UCP_EXT_COLL_INFINITY 0x7f800000U
#define UCP_EXT_COLL_NAN      0x7fc00000U

/* A float of 8 or 16 bits */
typedef struct {
    uint32_t sign;
    uint32_t mantissa_bits;
    uint32_t bias;
    uint32_t largest;  /* The code of the largest finite value */
    uint32_t overflow; /* The next code is infinity, or else this is `nan` */
    uint32_t nan;      /* If it equals `sign`, there is no negative zero */
} ucp_ext_coll_format_t;

UCP_EXT_COLL_INLINE ucp_ext_coll_format_t ucp_ext_coll_format(unsigned type)
{
    const ucp_ext_coll_format_t e4m3    = {0x80, 3, 7, 0x7e, 0x7f, 0x7f};
    const ucp_ext_coll_format_t e4m3_uz = {0x80, 3, 8, 0x7f, 0x80, 0x80};
    const ucp_ext_coll_format_t e5m2    = {0x80, 2, 15, 0x7b, 0x7c, 0x7f};
    const ucp_ext_coll_format_t e5m2_uz = {0x80, 2, 16, 0x7f, 0x80, 0x80};
    const ucp_ext_coll_format_t half = {0x8000, 10, 15, 0x7bff, 0x7c00, 0x7e00};

    switch (type) {
    case UCP_EXT_COLL_E4M3:
        return e4m3;
    case UCP_EXT_COLL_E4M3_UZ:
        return e4m3_uz;
    case UCP_EXT_COLL_E5M2:
        return e5m2;
    case UCP_EXT_COLL_E5M2_UZ:
        return e5m2_uz;
    default:
        return half;
    }
}

UCP_EXT_COLL_INLINE unsigned ucp_ext_coll_type_size(unsigned type)
{
    if (type <= UCP_EXT_COLL_UINT64) {
        return 1U << (type / 2);
    }
    if (type >= UCP_EXT_COLL_FLOAT32) {
        return (type == UCP_EXT_COLL_FLOAT32) ? 4 : 8;
    }
    return (type >= UCP_EXT_COLL_FLOAT16) ? 2 : 1;
}

UCP_EXT_COLL_INLINE float ucp_ext_coll_float_of(uint32_t bits)
{
    float value;

    memcpy(&value, &bits, sizeof(value));
    return value;
}

UCP_EXT_COLL_INLINE uint32_t ucp_ext_coll_bits_of(float value)
{
    uint32_t bits;

    memcpy(&bits, &value, sizeof(bits));
    return bits;
}

/* The float whose last bit is worth one step between the format's subnormals */
UCP_EXT_COLL_INLINE uint32_t
ucp_ext_coll_subnormal_base(ucp_ext_coll_format_t f)
{
    return (127 + 24 - f.bias - f.mantissa_bits) << 23;
}

UCP_EXT_COLL_INLINE float ucp_ext_coll_decode(ucp_ext_coll_format_t f,
                                              uint32_t code)
{
    const uint32_t base      = ucp_ext_coll_subnormal_base(f);
    const uint32_t magnitude = code & (f.sign - 1);
    float value;

    if ((code == f.nan) || (magnitude > f.largest)) {
        value = ucp_ext_coll_float_of(
                ((magnitude == f.overflow) && (f.overflow != f.nan)) ?
                        UCP_EXT_COLL_INFINITY :
                        UCP_EXT_COLL_NAN);
    } else if ((magnitude >> f.mantissa_bits) == 0) {
        value = ucp_ext_coll_float_of(base + magnitude) -
                ucp_ext_coll_float_of(base);
    } else {
        value = ucp_ext_coll_float_of((magnitude << (23 - f.mantissa_bits)) +
                                      ((127 - f.bias) << 23));
    }
    return (code & f.sign) ? -value : value;
}

/* To the nearest, and of two to the even one */
UCP_EXT_COLL_INLINE uint32_t ucp_ext_coll_round_off(uint32_t bits,
                                                    uint32_t count)
{
    return (bits + (1U << (count - 1)) - 1 + ((bits >> count) & 1)) >> count;
}

UCP_EXT_COLL_INLINE uint32_t ucp_ext_coll_encode(ucp_ext_coll_format_t f,
                                                 float value)
{
    const uint32_t base = ucp_ext_coll_subnormal_base(f);
    const uint32_t bits = ucp_ext_coll_bits_of(value) & INT32_MAX;
    const uint32_t sign = (ucp_ext_coll_bits_of(value) != bits) ? f.sign : 0;
    uint32_t code;

    if (bits > UCP_EXT_COLL_INFINITY) {
        return f.nan;
    }

    if (bits < ((128 - f.bias) << 23)) {
        code = ucp_ext_coll_bits_of(ucp_ext_coll_float_of(bits) +
                                    ucp_ext_coll_float_of(base)) -
               base;
    } else {
        code = ucp_ext_coll_round_off(bits - ((127 - f.bias) << 23),
                                      23 - f.mantissa_bits);
    }

    if (code > f.largest) {
        return sign | f.overflow;
    }
    return ((code == 0) && (f.nan == f.sign)) ? 0 : (sign | code);
}

/* For floats of up to 32 bits */
UCP_EXT_COLL_INLINE float ucp_ext_coll_widen(unsigned type, uint32_t code)
{
#ifdef __CUDA_ARCH__
    if (type == UCP_EXT_COLL_FLOAT16) {
        float value;

        asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"((uint16_t)code));
        return value;
    }
#endif
    if (type >= UCP_EXT_COLL_BFLOAT16) {
        return ucp_ext_coll_float_of(
                (type == UCP_EXT_COLL_FLOAT32) ? code : (code << 16));
    }
    return ucp_ext_coll_decode(ucp_ext_coll_format(type), code);
}

UCP_EXT_COLL_INLINE uint32_t ucp_ext_coll_narrow(unsigned type, float value)
{
    const uint32_t bits = ucp_ext_coll_bits_of(value);

#ifdef __CUDA_ARCH__
    if (type == UCP_EXT_COLL_FLOAT16) {
        uint16_t code;

        asm("cvt.rn.f16.f32 %0, %1;" : "=h"(code) : "f"(value));
        return code;
    }
#endif
    if (type == UCP_EXT_COLL_BFLOAT16) {
        return ((bits & INT32_MAX) > UCP_EXT_COLL_INFINITY) ?
                       (UCP_EXT_COLL_NAN >> 16) :
                       ucp_ext_coll_round_off(bits, 16);
    }
    return (type == UCP_EXT_COLL_FLOAT32) ?
                   bits :
                   ucp_ext_coll_encode(ucp_ext_coll_format(type), value);
}

UCP_EXT_COLL_INLINE uint64_t ucp_ext_coll_load(uint64_t address, unsigned size)
{
    switch (size) {
    case 1:
        return *(const uint8_t *)address;
    case 2:
        return *(const uint16_t *)address;
    case 4:
        return *(const uint32_t *)address;
    default:
        return *(const uint64_t *)address;
    }
}

UCP_EXT_COLL_INLINE void ucp_ext_coll_store(uint64_t address, unsigned size,
                                            uint64_t code)
{
    switch (size) {
    case 1:
        *(uint8_t *)address = (uint8_t)code;
        break;
    case 2:
        *(uint16_t *)address = (uint16_t)code;
        break;
    case 4:
        *(uint32_t *)address = (uint32_t)code;
        break;
    default:
        *(uint64_t *)address = code;
    }
}

/* A NaN on either side wins a comparison */
#define UCP_EXT_COLL_COMBINE(_op, _a, _b) \
    (((_op) <= UCP_EXT_COLL_OP_AVG)     ? ((_a) + (_b)) : \
     ((_op) == UCP_EXT_COLL_OP_PRODUCT) ? ((_a) * (_b)) : \
     (((_b) != (_b)) || \
      (((_op) == UCP_EXT_COLL_OP_MIN) ? ((_b) < (_a)) : ((_b) > (_a)))) ? \
                                          (_b) : \
                                          (_a))

/* An average multiplies, as PyTorch divides by a number */
UCP_EXT_COLL_INLINE double ucp_ext_coll_factor(unsigned op, unsigned count)
{
    return (op == UCP_EXT_COLL_OP_AVG) ? (1.0 / count) : 1.0;
}

/* Sums and averages of 16- and 32-bit floats have faster code of their own */
UCP_EXT_COLL_INLINE int ucp_ext_coll_is_float_sum(unsigned type, unsigned op)
{
    return (op <= UCP_EXT_COLL_OP_AVG) && (type >= UCP_EXT_COLL_FLOAT16) &&
           (type <= UCP_EXT_COLL_FLOAT32);
}

UCP_EXT_COLL_INLINE uint64_t
ucp_ext_coll_reduce_floats(unsigned type, unsigned op, const uint64_t *sources,
                           unsigned count, uint64_t offset, float factor)
{
    const unsigned size = ucp_ext_coll_type_size(type);
    float total         = 0;

    for (unsigned i = 0; i < count; ++i) {
        const float value = ucp_ext_coll_widen(
                type, (uint32_t)ucp_ext_coll_load(sources[i] + offset, size));

        total = (i == 0) ? value : UCP_EXT_COLL_COMBINE(op, total, value);
    }
    return ucp_ext_coll_narrow(type, total * factor);
}

UCP_EXT_COLL_INLINE uint64_t
ucp_ext_coll_reduce_doubles(unsigned op, const uint64_t *sources,
                            unsigned count, uint64_t offset, double factor)
{
    double total = *(const double *)(sources[0] + offset);
    uint64_t code;

    for (unsigned i = 1; i < count; ++i) {
        const double value = *(const double *)(sources[i] + offset);

        total = UCP_EXT_COLL_COMBINE(op, total, value);
    }

    total *= factor;
    memcpy(&code, &total, sizeof(code));
    return code;
}

/* `flip` is the bit that puts signed values into the order of unsigned ones */
UCP_EXT_COLL_INLINE uint64_t ucp_ext_coll_combine_integers(unsigned op,
                                                           uint64_t flip,
                                                           uint64_t a,
                                                           uint64_t b)
{
    switch (op) {
    case UCP_EXT_COLL_OP_PRODUCT:
        return a * b;
    case UCP_EXT_COLL_OP_MIN:
        return ((b ^ flip) < (a ^ flip)) ? b : a;
    case UCP_EXT_COLL_OP_MAX:
        return ((b ^ flip) > (a ^ flip)) ? b : a;
    case UCP_EXT_COLL_OP_BAND:
        return a & b;
    case UCP_EXT_COLL_OP_BOR:
        return a | b;
    case UCP_EXT_COLL_OP_BXOR:
        return a ^ b;
    default:
        return a + b;
    }
}

UCP_EXT_COLL_INLINE uint64_t ucp_ext_coll_reduce_integers(
        unsigned type, unsigned op, const uint64_t *sources, unsigned count,
        uint64_t offset)
{
    const unsigned size = ucp_ext_coll_type_size(type);
    const int is_signed = (type != UCP_EXT_COLL_BOOL) && (type % 2 == 0);
    const uint64_t sign = (uint64_t)is_signed << ((8 * size) - 1);
    const uint64_t flip = (uint64_t)is_signed << 63;
    uint64_t total      = 0;

    for (unsigned i = 0; i < count; ++i) {
        uint64_t value = ucp_ext_coll_load(sources[i] + offset, size);

        value = (type == UCP_EXT_COLL_BOOL) ? (value != 0) :
                                              ((value ^ sign) - sign);
        total = (i == 0) ?
                        value :
                        ucp_ext_coll_combine_integers(op, flip, total, value);
    }

    if ((op == UCP_EXT_COLL_OP_AVG) && (count > 1)) {
        const int is_negative = (total & flip) != 0;

        total = (is_negative ? -total : total) / count;
        return is_negative ? -total : total;
    }
    return (type == UCP_EXT_COLL_BOOL) ? (total != 0) : total;
}

/* Returns the bits of the element at this offset, from ucp_ext_coll_factor() */
UCP_EXT_COLL_INLINE uint64_t
ucp_ext_coll_reduce_element(unsigned type, unsigned op, const uint64_t *sources,
                            unsigned count, uint64_t offset, double factor)
{
    if (type <= UCP_EXT_COLL_BOOL) {
        return ucp_ext_coll_reduce_integers(type, op, sources, count, offset);
    }
    return (type == UCP_EXT_COLL_FLOAT64) ?
                   ucp_ext_coll_reduce_doubles(op, sources, count, offset,
                                               factor) :
                   ucp_ext_coll_reduce_floats(type, op, sources, count, offset,
                                              (float)factor);
}

#endif
