/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef STAND_IN_NIC_H_
#define STAND_IN_NIC_H_

/* A transport that UCP takes for a NIC with access to GPU memory. It moves no
 * data, and counts the bytes that UCP gives it. */

#include <stddef.h>

#define STAND_IN_NIC "stand_in"

/* Before UCP starts. The bandwidth is in bytes per second. */
void stand_in_nic_register(double bandwidth);

extern size_t stand_in_nic_bytes;

#endif
