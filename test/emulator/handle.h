/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The table of live handles, by which a stale one gets an error, not a crash */

#ifndef EMU_HANDLE_H_
#define EMU_HANDLE_H_

#include "call.h"

#include <sys/queue.h>

typedef enum {
    EMU_HANDLE_STREAM,
    EMU_HANDLE_EVENT,
    EMU_HANDLE_MODULE,
    EMU_HANDLE_FUNCTION,
    EMU_HANDLE_GRAPH,
    EMU_HANDLE_GRAPH_EXEC,
    EMU_HANDLE_CHUNK,
    EMU_HANDLE_POOL
} emu_handle_kind_t;

/* The first member of the object that a handle points to */
typedef struct emu_handle {
    emu_handle_kind_t kind;
    CUcontext context; /* Destroys the object at its own end; may be NULL */
    void (*destroy)(struct emu_handle *handle);
    LIST_ENTRY(emu_handle) in_context;
} emu_handle_t;

void emu_handle_add(emu_handle_t *handle, emu_handle_kind_t kind,
                    CUcontext context, void (*destroy)(emu_handle_t *));

/* Takes it out of the table, then calls its destroy function, if any */
void emu_handle_destroy(emu_handle_t *handle);

CUresult emu_handle_check(const void *object, emu_handle_kind_t kind);

#endif
