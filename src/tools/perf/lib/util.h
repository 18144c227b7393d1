/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef PERF_UTIL_H_
#define PERF_UTIL_H_

#include <ucs/sys/compiler_def.h>
#include <ucs/type/status.h>

#include <cuda.h>
#include <errno.h>
#include <poll.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/types.h>

#define PERF_PROGRAM "ucx_cuda_perftest"

#define PERF_NSEC_PER_SEC  UINT64_C(1000000000)
#define PERF_NSEC_PER_MSEC UINT64_C(1000000)
#define PERF_NSEC_PER_USEC UINT64_C(1000)

#define PERF_CUDA(_call)    perf_check_cuda(_call, #_call)
#define PERF_UCX(_call)     perf_check_ucx(_call, #_call)
#define PERF_PTHREAD(_call) perf_check_errno(_call, #_call)
#define PERF_SYSCALL(_call) perf_check_errno(((_call) < 0) ? errno : 0, #_call)

/* Delivers the last words of a process, and takes its helpers down */
typedef void (*perf_fatal_handler_t)(const char *message);

/* Returns the handler that it replaces, or NULL */
perf_fatal_handler_t perf_set_fatal_handler(perf_fatal_handler_t handler);

/**
 * End the process with status 1. No figure is worth having after an error, and
 * an orderly shutdown could wait forever for a peer that is gone.
 */
void perf_fatal(const char *format, ...)
        __attribute__((noreturn, format(printf, 1, 2)));

/* Print one line on stderr */
void perf_note(const char *format, ...) __attribute__((format(printf, 1, 2)));

const char *perf_cuda_error(CUresult result);

void perf_check_cuda(CUresult result, const char *call);

void perf_check_ucx(ucs_status_t status, const char *call);

/* Whether the call gave a request, rather than completing at once */
int perf_check_request(ucs_status_ptr_t request, const char *call);

void perf_check_errno(int error, const char *call);

/* Zeroed memory; never NULL */
void *perf_alloc(size_t count, size_t size) __attribute__((returns_nonnull));

void *perf_realloc(void *ptr, size_t count, size_t size)
        __attribute__((returns_nonnull));

/* As open_memstream(); never NULL */
FILE *perf_open_text(char **text, size_t *length);

uint64_t perf_time_ns(void);

void perf_sleep_until(uint64_t time_ns);

/* Whether any descriptor is ready; a signal does not end the wait */
int perf_poll(struct pollfd *fds, unsigned count, int timeout_ms);

/* As fork(); the child dies with its parent */
pid_t perf_fork(void);

/* Kills it and returns 0 if the seconds run out; a timeout of 0 never does */
int perf_wait_child(pid_t pid, unsigned timeout, int *status);

/* Scatter the bits of a number; no two numbers give the same result */
static inline uint64_t perf_hash(uint64_t value)
{
    value = (value ^ (value >> 31)) * UINT64_C(0x9e3779b97f4a7c15);
    value = (value ^ (value >> 29)) * UINT64_C(0xd6e8feb86659fd93);
    return value ^ (value >> 32);
}

#endif
