/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_CHANNEL_LIFECYCLE_H_
#define UCP_EXT_CHANNEL_LIFECYCLE_H_

/* Frees the destroyed channels, unless a stream may be waiting for a live
 * channel: freeing waits for the GPU */
void ucp_ext_channels_collect(void);

#endif
