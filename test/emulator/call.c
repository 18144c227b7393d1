/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "call.h"
#include "capture.h"
#include "context.h"
#include "device.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

extern emu_call_t *__start_emu_calls[];
extern emu_call_t *__stop_emu_calls[];

pthread_mutex_t emu_lock = PTHREAD_MUTEX_INITIALIZER;
uint64_t emu_num_objects[EMU_OBJECT_LAST];
uint64_t emu_num_bytes_copied;
__thread bool emu_in_callback;

static pthread_cond_t state_changed = PTHREAD_COND_INITIALIZER;
static uint64_t num_all_calls;

void emu_wait(void)
{
    pthread_cond_wait(&state_changed, &emu_lock);
}

void emu_notify(void)
{
    pthread_cond_broadcast(&state_changed);
}

void *emu_new(size_t size)
{
    void *object = calloc(1, size);

    if (object == NULL) {
        emu_fatal("cannot allocate %zu bytes", size);
    }
    return object;
}

uint64_t emu_new_id(void)
{
    static uint64_t last_id;

    return ++last_id;
}

uint64_t emu_thread_id(void)
{
    static __thread uint64_t id;

    if (id == 0) {
        id = emu_new_id();
    }
    return id;
}

void emu_thread_start(void *(*main)(void *), void *arg)
{
    sigset_t all_but_faults, previous;
    pthread_t thread;
    int error;

    /* The program's signals are for its own threads */
    sigfillset(&all_but_faults);
    sigdelset(&all_but_faults, SIGSEGV);
    sigdelset(&all_but_faults, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &all_but_faults, &previous);
    error = pthread_create(&thread, NULL, main, arg);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (error != 0) {
        emu_fatal("cannot start a thread: %s", strerror(error));
    }
    pthread_detach(thread);
}

uint64_t emu_time_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (now.tv_sec * 1000000000ULL) + now.tv_nsec;
}

static size_t num_known_calls(void)
{
    return ((uintptr_t)__stop_emu_calls - (uintptr_t)__start_emu_calls) /
           sizeof(emu_call_t *);
}

static emu_call_t *find_call(const char *name)
{
    for (size_t i = 0; i < num_known_calls(); ++i) {
        if (strcmp(__start_emu_calls[i]->name, name) == 0) {
            return __start_emu_calls[i];
        }
    }
    return NULL;
}

static emu_call_t *require_call(const char *name)
{
    emu_call_t *call = find_call(name);

    if (call == NULL) {
        emu_fatal("no call is named '%s'", name);
    }
    return call;
}

static void set_failure(const char *name, CUresult error, unsigned skip,
                        unsigned count)
{
    emu_call_t *call = require_call(name);

    call->fail_error = error;
    call->fail_skip  = skip;
    call->fail_count = count;
}

/* NAME:ERROR[:SKIP[:COUNT]] */
static void parse_failure(char *rule)
{
    unsigned long numbers[] = {CUDA_SUCCESS, 0, EMU_FAIL_ALWAYS};
    const char *name        = strsep(&rule, ":");
    bool is_valid           = true;

    for (size_t i = 0; (i < EMU_ARRAY_SIZE(numbers)) && (rule != NULL); ++i) {
        const char *field = strsep(&rule, ":");
        char *end;

        numbers[i] = strtoul(field, &end, 10);
        is_valid   = is_valid && (end != field) && (*end == '\0');
    }

    if (!is_valid || (rule != NULL) || (numbers[0] == CUDA_SUCCESS)) {
        emu_fatal("%s: the rule for '%s' is not NAME:ERROR[:SKIP[:COUNT]]",
                  EMU_ENV_FAIL, name);
    }
    set_failure(name, (CUresult)numbers[0], numbers[1], numbers[2]);
}

static void read_failures_once(void)
{
    static bool done;
    char *copy, *rest;
    const char *rules;

    if (done) {
        return;
    }

    done  = true;
    rules = getenv(EMU_ENV_FAIL);
    if ((rules == NULL) || (*rules == '\0')) {
        return;
    }

    copy = strdup(rules);
    for (rest = copy; rest != NULL;) {
        parse_failure(strsep(&rest, ","));
    }
    free(copy);
}

static CUresult take_failure(emu_call_t *call)
{
    if (call->fail_count == 0) {
        return CUDA_SUCCESS;
    }
    if (call->fail_skip > 0) {
        --call->fail_skip;
        return CUDA_SUCCESS;
    }
    if (call->fail_count != EMU_FAIL_ALWAYS) {
        --call->fail_count;
    }
    return call->fail_error;
}

static bool includes(unsigned needs, unsigned need)
{
    return (needs & need) == need;
}

CUresult emu_call_enter(emu_call_t *call, unsigned needs)
{
    pthread_mutex_lock(&emu_lock);
    read_failures_once();
    ++call->num_calls;
    ++num_all_calls;
    EMU_TRY(take_failure(call));

    if (includes(needs, EMU_NEEDS_INIT)) {
        EMU_TRY(emu_check_initialized());
        EMU_REQUIRE(!emu_in_callback, CUDA_ERROR_NOT_PERMITTED);
    }
    if (includes(needs, EMU_NEEDS_CONTEXT)) {
        EMU_TRY(emu_context_check(emu_context_current()));
    }
    if (includes(needs, EMU_NEEDS_HEALTH)) {
        EMU_TRY(emu_context_current()->error);
    }
    return includes(needs, EMU_UNSAFE) ? emu_capture_check_unsafe_call() :
                                         CUDA_SUCCESS;
}

void emu_call_leave(const CUresult *result)
{
    pthread_mutex_unlock(&emu_lock);
}

/* There is one version of each call: that of the toolkit's header */
CUresult cuGetProcAddress(const char *symbol, void **function_p, int version,
                          cuuint64_t flags,
                          CUdriverProcAddressQueryResult *status_p)
{
    EMU_CALL(cuGetProcAddress, EMU_NEEDS_NOTHING);
    const emu_call_t *call;

    EMU_REQUIRE_ARG((symbol != NULL) && (function_p != NULL));
    EMU_REQUIRE(!(flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM),
                CUDA_ERROR_NOT_SUPPORTED);

    call        = find_call(symbol);
    *function_p = (call != NULL) ? call->address : NULL;
    if (status_p != NULL) {
        *status_p = (call != NULL) ? CU_GET_PROC_ADDRESS_SUCCESS :
                                     CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    }
    return CUDA_SUCCESS;
}

static void control_fail_call(const char *name, CUresult error, unsigned skip,
                              unsigned count)
{
    pthread_mutex_lock(&emu_lock);
    read_failures_once();
    set_failure(name, error, skip, count);
    pthread_mutex_unlock(&emu_lock);
}

static uint64_t control_num_calls(const char *name)
{
    uint64_t count;

    pthread_mutex_lock(&emu_lock);
    count = (name == NULL) ? num_all_calls : require_call(name)->num_calls;
    pthread_mutex_unlock(&emu_lock);
    return count;
}

static uint64_t read_count(const uint64_t *count_p)
{
    uint64_t count;

    pthread_mutex_lock(&emu_lock);
    count = *count_p;
    pthread_mutex_unlock(&emu_lock);
    return count;
}

static uint64_t control_num_objects(emu_object_t kind)
{
    return read_count(&emu_num_objects[kind]);
}

static uint64_t control_num_bytes_copied(void)
{
    return read_count(&emu_num_bytes_copied);
}

static void control_raise_error(CUcontext context, CUresult error)
{
    pthread_mutex_lock(&emu_lock);
    if (emu_context_check(context) != CUDA_SUCCESS) {
        emu_fatal("raise_error: %p is not a live context", (void *)context);
    }
    emu_context_fault(context, error);
    pthread_mutex_unlock(&emu_lock);
}

static const char *control_call_name(unsigned index)
{
    return (index < num_known_calls()) ? __start_emu_calls[index]->name : NULL;
}

const emu_control_t cuda_emulator_control = {
        .fail_call        = control_fail_call,
        .num_calls        = control_num_calls,
        .num_objects      = control_num_objects,
        .num_bytes_copied = control_num_bytes_copied,
        .raise_error      = control_raise_error,
        .call_name        = control_call_name,
};
