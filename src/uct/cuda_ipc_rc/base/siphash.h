/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_SIPHASH_H_
#define UCT_CUDA_RC_SIPHASH_H_

/* SipHash-2-4, the keyed hash of Aumasson and Bernstein, for whole words */

#include <stddef.h>
#include <stdint.h>

static inline uint64_t uct_cuda_rc_rotate(uint64_t word, unsigned bits)
{
    return (word << bits) | (word >> (64 - bits));
}

static inline void uct_cuda_rc_siphash_mix(uint64_t v[4], unsigned rounds)
{
    while (rounds-- > 0) {
        v[0] += v[1];
        v[2] += v[3];
        v[1] = uct_cuda_rc_rotate(v[1], 13) ^ v[0];
        v[3] = uct_cuda_rc_rotate(v[3], 16) ^ v[2];
        v[0] = uct_cuda_rc_rotate(v[0], 32) + v[3];
        v[2] += v[1];
        v[1] = uct_cuda_rc_rotate(v[1], 17) ^ v[2];
        v[3] = uct_cuda_rc_rotate(v[3], 21) ^ v[0];
        v[2] = uct_cuda_rc_rotate(v[2], 32);
    }
}

static inline uint64_t uct_cuda_rc_siphash(const uint64_t key[2],
                                           const uint64_t *words, size_t count)
{
    uint64_t v[] = {
            key[0] ^ 0x736f6d6570736575ULL, key[1] ^ 0x646f72616e646f6dULL,
            key[0] ^ 0x6c7967656e657261ULL, key[1] ^ 0x7465646279746573ULL};

    /* A last word carries the length */
    for (size_t i = 0; i <= count; ++i) {
        const uint64_t word = (i < count) ? words[i] :
                                            (count * sizeof(*words)) << 56;

        v[3] ^= word;
        uct_cuda_rc_siphash_mix(v, 2);
        v[0] ^= word;
    }

    v[2] ^= 0xff;
    uct_cuda_rc_siphash_mix(v, 4);
    return v[0] ^ v[1] ^ v[2] ^ v[3];
}

#endif
