/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* What a test can ask of the emulator. See docs/emulator.md. */

#ifndef EMULATOR_H_
#define EMULATOR_H_

#include <cuda.h>
#include <limits.h>
#include <stdint.h>

/* The real driver has no such symbol, so reach it by dlsym */
#define EMU_CONTROL_SYMBOL "cuda_emulator_control"

#define EMU_DEVICE_NAME "CUDA emulator (no GPU)"

/* Read by the first cuInit of a process */
#define EMU_ENV_DEVICES "CUDA_EMULATOR_DEVICES" /* 1 to 8; default 1 */
#define EMU_ENV_PEER_ACCESS \
    "CUDA_EMULATOR_PEER_ACCESS"                     /* 0 or 1; default 1 \
                                                     */
#define EMU_ENV_MEMORY_MB "CUDA_EMULATOR_MEMORY_MB" /* Default 16384 */
#define EMU_ENV_FAIL      "CUDA_EMULATOR_FAIL" /* NAME:ERROR[:SKIP[:COUNT]] */

#define EMU_ENV_NVLINK     "CUDA_EMULATOR_NVLINK"     /* 0 or 1; default 0 */
#define EMU_ENV_FABRIC     "CUDA_EMULATOR_FABRIC"     /* 0 or 1; default 0 */
#define EMU_ENV_GENERATION "CUDA_EMULATOR_GENERATION" /* Default 9 */

#define EMU_FAIL_ALWAYS UINT_MAX

typedef enum {
    EMU_OBJECT_CONTEXT,        /* Created, or primary and active */
    EMU_OBJECT_PRIMARY_RETAIN, /* References to primary contexts */
    EMU_OBJECT_STREAM,         /* Not the default streams */
    EMU_OBJECT_EVENT,
    EMU_OBJECT_MODULE,
    EMU_OBJECT_DEVICE_MEMORY, /* Plain, managed, or from a pool */
    EMU_OBJECT_HOST_MEMORY,   /* Pinned or registered */
    EMU_OBJECT_IPC_MAPPING,
    EMU_OBJECT_GRAPH,
    EMU_OBJECT_GRAPH_EXEC,
    EMU_OBJECT_CALLBACK,   /* Enqueued, and not yet returned */
    EMU_OBJECT_VMM_HANDLE, /* Each create, import or retain not yet released */
    EMU_OBJECT_VMM_MAPPING,
    EMU_OBJECT_RESERVATION,
    EMU_OBJECT_POOL,        /* Each create or import not yet destroyed */
    EMU_OBJECT_POOL_IMPORT, /* Imported pointers */
    EMU_OBJECT_LAST
} emu_object_t;

/* Calls are named as in a program's source: "cuMemAlloc", with no "_v2". An
 * unknown name aborts, so that a typing error cannot pass for "never called".
 */
typedef struct {
    /* Lets `skip` calls through, then fails `count`. Replaces the call's
     * earlier rule, so a count of zero clears it. */
    void (*fail_call)(const char *name, CUresult error, unsigned skip,
                      unsigned count);

    /* Calls by all threads so far; NULL for the sum over all names */
    uint64_t (*num_calls)(const char *name);

    uint64_t (*num_objects)(emu_object_t kind);

    /* Of the memcpys that all threads have enqueued so far. Kernels do not
     * count. */
    uint64_t (*num_bytes_copied)(void);

    /* Faults the context as a bad kernel does: its queued work is dropped, its
     * stream callbacks get the error, and so do later calls. */
    void (*raise_error)(CUcontext context, CUresult error);

    /* Every call's name in turn; NULL past the last */
    const char *(*call_name)(unsigned index);
} emu_control_t;

#endif
