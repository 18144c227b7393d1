/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCX_CUDA_PARKING_H_
#define UCX_CUDA_PARKING_H_

/* A *parked* stream is blocked in a wait, and so blocks one of the GPU's
 * hardware queues. With all of those blocked, every stream of the program would
 * stall. So all our libraries in a process share one budget for parking. */

/* Returns whether one more stream may park. If so, undo it with the other. */
int ucx_cuda_parking_enter(void);

void ucx_cuda_parking_leave(void);

#endif
