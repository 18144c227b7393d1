/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_HOOK_H_
#define UCT_CUDA_RC_HOOK_H_

/* A hook on the driver's NAME is uct_cuda_rc_hook_NAME. It goes on to
 * uct_cuda_rc_real_NAME. */

/* A call on a stream has a twin, for a default stream in each thread */
#define UCT_CUDA_RC_WITH_TWIN(_macro, _name, ...) \
    _macro(_name, __VA_ARGS__) _macro(_name##_ptsz, __VA_ARGS__)

/* Entries of a table of uct_cuda_rc_patch_t */
#define UCT_CUDA_RC_PATCH(_name, ...) \
    {#_name, uct_cuda_rc_hook_##_name, &uct_cuda_rc_real_##_name},
#define UCT_CUDA_RC_PATCHES(...) \
    UCT_CUDA_RC_WITH_TWIN(UCT_CUDA_RC_PATCH, __VA_ARGS__)

#endif
