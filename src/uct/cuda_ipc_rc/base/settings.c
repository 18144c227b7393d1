/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "settings.h"

#include <common/copy_kernel.h>
#include <ucs/debug/log_def.h>
#include <ucs/sys/math.h>

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* UCS's own parsers refuse "4KiB", read "4k" as 4 for a count, take -1 for
 * infinity, and let a large number wrap around */
static int uct_cuda_rc_config_read_size(const char *text, void *dest,
                                        const void *arg)
{
    static const char units[] = "kmgt";
    unsigned long long number;
    const char *unit;
    unsigned shift = 0;
    char *rest;

    text += strspn(text, " +");
    if (!isdigit((unsigned char)*text)) {
        return isalpha((unsigned char)*text) &&
               ucs_config_sscanf_memunits(text, dest, arg);
    }

    errno  = 0;
    number = strtoull(text, &rest, 10);
    rest += (*rest == ' ');
    unit = (*rest != '\0') ? strchr(units, tolower((unsigned char)*rest)) :
                             NULL;
    if (unit != NULL) {
        shift = 10 * (unit - units + 1);
        rest += 1 + (tolower((unsigned char)rest[1]) == 'i');
    }

    *(size_t *)dest = number << shift;
    return (errno == 0) && (number <= (SIZE_MAX >> shift)) &&
           ((*rest == '\0') || (strcasecmp(rest, "b") == 0));
}

#define UCT_CUDA_RC_CONFIG_TYPE(_write, _syntax) \
    { \
        .read = uct_cuda_rc_config_read_size, .write = _write, \
        .clone = ucs_config_clone_ulong, .release = ucs_config_release_nop, \
        .help = ucs_config_help_generic, .doc = ucs_config_doc_nop, \
        .arg = _syntax \
    }
#define UCT_CUDA_RC_CONFIG_TYPE_COUNT \
    UCT_CUDA_RC_CONFIG_TYPE(ucs_config_sprintf_ulunits, \
                            "a count, such as 4096 or 4k")
#define UCT_CUDA_RC_CONFIG_TYPE_SIZE \
    UCT_CUDA_RC_CONFIG_TYPE( \
            ucs_config_sprintf_memunits, \
            "a size from 0 to under 2^64, such as 4096, 4k or 4KiB")

#define UCT_CUDA_RC_MD_FIELD(_field) \
    ucs_offsetof(uct_cuda_rc_md_config_t, _field)
#define UCT_CUDA_RC_IFACE_FIELD(_field) \
    ucs_offsetof(uct_cuda_rc_iface_config_t, _field)

ucs_config_field_t uct_cuda_rc_md_config_table[] = {
        {"CLOSE_MAPPINGS", "y",
         "Close the mapping of a cudaMalloc buffer that its owner has freed, "
         "so that\n"
         "the GPU gets the memory back. That happens only while this process "
         "has no\n"
         "GPU work.",
         UCT_CUDA_RC_MD_FIELD(close_mappings), UCS_CONFIG_TYPE_BOOL},

        {"FIRST_USE_MAX_SIZE", "0",
         "Largest message that UCP stages if it is the first from a pool's\n"
         "buffer or a chunk of virtual memory. That is faster for a buffer "
         "that is\n"
         "sent once, but UCP then allocates, which breaks a graph capture.",
         UCT_CUDA_RC_MD_FIELD(first_use_max_size),
         UCT_CUDA_RC_CONFIG_TYPE_SIZE},

        {"STAGING", "auto",
         "Make the copies by which UCP stages managed and pool memory, for\n"
         "any peer. Otherwise cuda_copy makes them. \"auto\" does so only on "
         "a\n"
         "machine with no RDMA device and no gdr_copy.",
         UCT_CUDA_RC_MD_FIELD(staging), UCS_CONFIG_TYPE_ON_OFF_AUTO},

        {"ACTIVE_MESSAGES", "y",
         "Carry active messages through shared memory where UCP cannot use "
         "sm,\n"
         "as in peer error mode. Otherwise they take the network or tcp.",
         UCT_CUDA_RC_MD_FIELD(active_messages), UCS_CONFIG_TYPE_BOOL},

        {"ENABLE_ON_FABRIC", "n",
         "Offer cuda_rc even where memory can have fabric handles. It then\n"
         "takes the place of cuda_ipc, and such memory is staged.",
         UCT_CUDA_RC_MD_FIELD(enable_on_fabric), UCS_CONFIG_TYPE_BOOL},

        {"PRINT_COUNTERS", "n",
         "Print the transport's counters on stderr at UCX's clean-up, or at "
         "exit.",
         UCT_CUDA_RC_MD_FIELD(print_counters), UCS_CONFIG_TYPE_BOOL},

        {NULL}};

ucs_config_field_t uct_cuda_rc_iface_config_table[] = {
        {"NUM_STREAMS", "16",
         "CUDA streams that a worker spreads its endpoints over, in each CUDA\n"
         "context (1 to 64). A stream is created at its first copy.",
         UCT_CUDA_RC_IFACE_FIELD(num_streams), UCT_CUDA_RC_CONFIG_TYPE_COUNT},

        {"MAX_OUTSTANDING", "4096",
         "Operations in flight on one stream (1 to 1m). Later ones wait in "
         "their\n"
         "endpoint's pending queue.",
         UCT_CUDA_RC_IFACE_FIELD(max_outstanding),
         UCT_CUDA_RC_CONFIG_TYPE_COUNT},

        {"BATCH_SIZE", "64",
         "Batched copies at which a kernel is launched (1 to 128). Lists, and\n"
         "copies behind 1024 outstanding ones, take batches of up to 1024.",
         UCT_CUDA_RC_IFACE_FIELD(batch_size), UCT_CUDA_RC_CONFIG_TYPE_COUNT},

        {"GRAPH_AFTER", "32",
         "Batches after which a stream launches its batches as CUDA graphs,\n"
         "which costs less per launch but more at first. \"inf\" is never.",
         UCT_CUDA_RC_IFACE_FIELD(graph_after), UCT_CUDA_RC_CONFIG_TYPE_COUNT},

        {"KERNEL_MAX_SIZE", "16m",
         "Largest copy within one GPU that the kernel makes (0 to 1g). The\n"
         "driver's memcpy makes the larger ones.",
         UCT_CUDA_RC_IFACE_FIELD(kernel_max_size),
         UCT_CUDA_RC_CONFIG_TYPE_SIZE},

        {"PEER_KERNEL_MAX_SIZE", "128k",
         "Largest copy between two GPUs that the kernel makes (0 to 1g).",
         UCT_CUDA_RC_IFACE_FIELD(peer_kernel_max_size),
         UCT_CUDA_RC_CONFIG_TYPE_SIZE},

        {"DETOUR", "auto",
         "Make the kernel's copies within one GPU through pinned host memory\n"
         "instead, which does not wait for the compute engine. \"auto\" does\n"
         "so for a while after a kernel has had to wait.",
         UCT_CUDA_RC_IFACE_FIELD(detour), UCS_CONFIG_TYPE_ON_OFF_AUTO},

        {"SAME_GPU_ONLY", "n",
         "Reach only the peers that use this worker's GPU, and leave the "
         "others\n"
         "to cuda_ipc. One end's setting holds for both.",
         UCT_CUDA_RC_IFACE_FIELD(same_gpu_only), UCS_CONFIG_TYPE_BOOL},

        {"SPIN_TIME", "200us",
         "How long after a launch arming spins for its completion, before it\n"
         "adds a stream callback. The default covers a switch between\n"
         "processes on one GPU.",
         UCT_CUDA_RC_IFACE_FIELD(spin_time), UCS_CONFIG_TYPE_TIME},

        {"BW", "auto",
         "Bandwidth that UCP assumes when it picks a protocol and its lanes.\n"
         "\"auto\" follows the GPU's generation.",
         UCT_CUDA_RC_IFACE_FIELD(bandwidth), UCS_CONFIG_TYPE_BW},

        {"LAT", "1.8us", "Latency that UCP assumes when it picks a protocol.",
         UCT_CUDA_RC_IFACE_FIELD(latency), UCS_CONFIG_TYPE_TIME},

        {"OVERHEAD", "0.2us",
         "CPU time per operation that UCP assumes when it picks a protocol.",
         UCT_CUDA_RC_IFACE_FIELD(overhead), UCS_CONFIG_TYPE_TIME},

        {NULL}};

static int uct_cuda_rc_config_in_range(const char *name, size_t value,
                                       size_t min, size_t max)
{
    if ((value >= min) && (value <= max)) {
        return 1;
    }

    ucs_error("UCX_" UCT_CUDA_RC_CONFIG_PREFIX "%s must be between %zu and %zu",
              name, min, max);
    return 0;
}

static int uct_cuda_rc_config_at_least(const char *name, double value,
                                       double min)
{
    if ((value >= min) && isfinite(value)) {
        return 1;
    }

    ucs_error("UCX_" UCT_CUDA_RC_CONFIG_PREFIX
              "%s must be a number of at least %g",
              name, min);
    return 0;
}

ucs_status_t
uct_cuda_rc_iface_config_check(const uct_cuda_rc_iface_config_t *config)
{
    const int valid =
            uct_cuda_rc_config_in_range("NUM_STREAMS", config->num_streams, 1,
                                        UCT_CUDA_RC_MAX_STREAMS) &&
            uct_cuda_rc_config_in_range(
                    "MAX_OUTSTANDING", config->max_outstanding, 1, UCS_MBYTE) &&
            uct_cuda_rc_config_in_range("BATCH_SIZE", config->batch_size, 1,
                                        UCX_CUDA_COPY_MAX_SEGS) &&
            uct_cuda_rc_config_in_range(
                    "KERNEL_MAX_SIZE", config->kernel_max_size, 0, UCS_GBYTE) &&
            uct_cuda_rc_config_in_range("PEER_KERNEL_MAX_SIZE",
                                        config->peer_kernel_max_size, 0,
                                        UCS_GBYTE) &&
            uct_cuda_rc_config_at_least("SPIN_TIME", config->spin_time, 0) &&
            (UCS_CONFIG_DBL_IS_AUTO(config->bandwidth) ||
             uct_cuda_rc_config_at_least("BW", config->bandwidth, 1)) &&
            uct_cuda_rc_config_at_least("LAT", config->latency, 0) &&
            uct_cuda_rc_config_at_least("OVERHEAD", config->overhead, 0);

    return valid ? UCS_OK : UCS_ERR_INVALID_PARAM;
}
