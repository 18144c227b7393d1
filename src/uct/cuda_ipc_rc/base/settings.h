/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_SETTINGS_H_
#define UCT_CUDA_RC_SETTINGS_H_

#include <ucs/config/parser.h>

#define UCT_CUDA_RC_CONFIG_PREFIX "CUDA_IPC_RC_"
#define UCT_CUDA_RC_MAX_STREAMS   64

typedef struct {
    int close_mappings;
    size_t first_use_max_size;
    ucs_on_off_auto_value_t staging;
    int active_messages;
    int enable_on_fabric;
    int print_counters;
} uct_cuda_rc_md_config_t;

typedef struct {
    size_t num_streams;
    size_t max_outstanding;
    size_t batch_size;
    size_t graph_after;
    size_t kernel_max_size;
    size_t peer_kernel_max_size;
    ucs_on_off_auto_value_t detour;
    int same_gpu_only;
    double spin_time;
    double bandwidth;
    double latency;
    double overhead;
} uct_cuda_rc_iface_config_t;

extern ucs_config_field_t uct_cuda_rc_md_config_table[];
extern ucs_config_field_t uct_cuda_rc_iface_config_table[];

/* Logs the name of a setting that is out of range */
ucs_status_t
uct_cuda_rc_iface_config_check(const uct_cuda_rc_iface_config_t *config);

#endif
