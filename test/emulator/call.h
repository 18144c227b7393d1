/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The way into the driver. One lock guards all of its state. It is held for
 * the whole of a call, except in emu_wait(). */

#ifndef EMU_CALL_H_
#define EMU_CALL_H_

#include "emulator.h"
#include "settings.h"

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

#define EMU_ARRAY_SIZE(_array) (sizeof(_array) / sizeof((_array)[0]))

#define EMU_TRY(_expression) \
    do { \
        CUresult try_result = (_expression); \
        if (try_result != CUDA_SUCCESS) { \
            return try_result; \
        } \
    } while (0)

#define EMU_REQUIRE(_condition, _error) \
    do { \
        if (!(_condition)) { \
            return _error; \
        } \
    } while (0)

#define EMU_REQUIRE_ARG(_condition) \
    EMU_REQUIRE(_condition, CUDA_ERROR_INVALID_VALUE)

/* What a call needs. Each of the first four includes those before it. */
enum {
    EMU_NEEDS_NOTHING = 0,
    EMU_NEEDS_INIT    = 1 << 0,
    EMU_NEEDS_CONTEXT = (1 << 1) | EMU_NEEDS_INIT,
    EMU_NEEDS_HEALTH  = (1 << 2) | EMU_NEEDS_CONTEXT, /* No sticky error */
    EMU_UNSAFE        = 1 << 3 /* Breaks a graph capture that is not relaxed */
};

typedef struct {
    const char *name;
    void *address;
    uint64_t num_calls;
    CUresult fail_error;
    unsigned fail_skip;
    unsigned fail_count;
} emu_call_t;

/* Opens every driver function: locks until it returns, counts the call, and
 * returns early on an injected failure or an unmet need. The linker gathers
 * the entries into the table of all calls. */
#define EMU_CALL(_name, _needs) \
    static emu_call_t this_call = {.name = #_name, .address = (void *)_name}; \
    static emu_call_t *call_entry \
            __attribute__((used, section("emu_calls"))) = &this_call; \
    CUresult call_result __attribute__(( \
            cleanup(emu_call_leave))) = emu_call_enter(&this_call, _needs); \
    EMU_TRY(call_result)

/* Defines a driver function that UCM patches in place. UCM must move its first
 * instructions and knows few, so it cannot be left to the compiler. */
#ifdef __x86_64__
#define EMU_QUOTE(_text) #_text
#define EMU_PATCHABLE_ENTRY(_symbol, _body) \
    ".pushsection .text\n" \
    ".p2align 4\n" \
    ".globl " EMU_QUOTE( \
            _symbol) "\n" \
                     ".type " EMU_QUOTE(_symbol) ", @function\n" EMU_QUOTE( \
                             _symbol) ":\n" \
                                      ".rept 3\n" \
                                      "mov $0, %eax\n" \
                                      ".endr\n" \
                                      "jmp " #_body "\n" \
                                      ".size " EMU_QUOTE( \
                                              _symbol) ", . - " EMU_QUOTE(_symbol) "\n" \
                                                                                   ".popsection"
#define EMU_PATCHABLE(_name) \
    __asm__(EMU_PATCHABLE_ENTRY(_name, emu_##_name)); \
    static __attribute__((used)) CUresult emu_##_name
#else
#define EMU_PATCHABLE(_name) CUresult _name
#endif

extern pthread_mutex_t emu_lock;
extern uint64_t emu_num_objects[EMU_OBJECT_LAST];
extern uint64_t emu_num_bytes_copied;

/* Set in the callback thread, which may not call the driver */
extern __thread bool emu_in_callback;

CUresult emu_call_enter(emu_call_t *call, unsigned needs);
void emu_call_leave(const CUresult *result);

/* Sleeps, unlocked, until the next emu_notify(). Call it in a loop. */
void emu_wait(void);
void emu_notify(void);

/* Zeroed; aborts if the host is out of memory */
void *emu_new(size_t size);

/* For contexts, streams, threads and buffers; never zero, never reused */
uint64_t emu_new_id(void);

uint64_t emu_thread_id(void);
void emu_thread_start(void *(*main)(void *), void *arg);
uint64_t emu_time_ns(void);

#endif
