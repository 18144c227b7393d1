/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* What a channel's copy kernel and the host agree on */

#ifndef UCP_EXT_CHANNEL_KERNEL_H_
#define UCP_EXT_CHANNEL_KERNEL_H_

#include <stdint.h>

#define UCP_EXT_COPY_KERNEL_NAME "ucp_ext_channel_copy"

/* State of the whole channel. Neither word ever returns to zero. */
typedef struct __attribute__((aligned(64))) {
    uint32_t error;    /* The first failure's status, negated */
    uint32_t has_lost; /* A stream has been released without its data */
} ucp_ext_health_t;

/* State of one transfer. The *owner* end only exposes its buffer, and the
 * *copier* end runs the kernel. A flag is set when it holds the transfer's
 * value. */
typedef struct __attribute__((aligned(64))) {
    uint32_t ready;   /* The owner's stream has reached the transfer */
    uint32_t copying; /* The kernel may be touching the buffers */
    uint32_t done;
    uint32_t owner_passed;
    uint32_t copier_passed;
} ucp_ext_flags_t;

/* The kernel's parameter. All addresses are the device's. */
typedef struct {
    uint64_t dst;
    uint64_t src;
    uint64_t length;
    uint64_t health;
    uint64_t flags;
    uint64_t blocks_done; /* A uint32_t that is zero between launches */
    uint32_t block_length;
    uint32_t value;
} ucp_ext_copy_t;

#endif
