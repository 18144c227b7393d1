/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "util.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define PERF_MESSAGE_MAX   1024
#define PERF_CHILD_POLL_NS (10 * PERF_NSEC_PER_MSEC)

static perf_fatal_handler_t perf_fatal_handler;

perf_fatal_handler_t perf_set_fatal_handler(perf_fatal_handler_t handler)
{
    perf_fatal_handler_t previous = perf_fatal_handler;

    perf_fatal_handler = handler;
    return previous;
}

void perf_fatal(const char *format, ...)
{
    char message[PERF_MESSAGE_MAX];
    va_list ap;

    va_start(ap, format);
    vsnprintf(message, sizeof(message), format, ap);
    va_end(ap);

    fflush(stdout);
    if (perf_fatal_handler != NULL) {
        perf_fatal_handler(message);
    } else {
        perf_note("%s", message);
    }

    _exit(EXIT_FAILURE);
}

void perf_note(const char *format, ...)
{
    char message[PERF_MESSAGE_MAX];
    va_list ap;

    va_start(ap, format);
    vsnprintf(message, sizeof(message), format, ap);
    va_end(ap);

    fprintf(stderr, PERF_PROGRAM ": %s\n", message);
}

const char *perf_cuda_error(CUresult result)
{
    const char *text;

    return (cuGetErrorString(result, &text) == CUDA_SUCCESS) ? text :
                                                               "unknown error";
}

void perf_check_cuda(CUresult result, const char *call)
{
    if (result != CUDA_SUCCESS) {
        perf_fatal("%.*s failed: %s (CUDA error %d)", (int)strcspn(call, "("),
                   call, perf_cuda_error(result), result);
    }
}

void perf_check_ucx(ucs_status_t status, const char *call)
{
    if (status != UCS_OK) {
        perf_fatal("%.*s failed: %s", (int)strcspn(call, "("), call,
                   ucs_status_string(status));
    }
}

int perf_check_request(ucs_status_ptr_t request, const char *call)
{
    if (UCS_PTR_IS_ERR(request)) {
        perf_check_ucx(UCS_PTR_STATUS(request), call);
    }

    return request != NULL;
}

void perf_check_errno(int error, const char *call)
{
    if (error != 0) {
        perf_fatal("%.*s failed: %s", (int)strcspn(call, "("), call,
                   strerror(error));
    }
}

static void *perf_check_alloc(void *ptr)
{
    if (ptr == NULL) {
        perf_fatal("out of host memory");
    }

    return ptr;
}

void *perf_alloc(size_t count, size_t size)
{
    return perf_check_alloc(calloc(count, size));
}

void *perf_realloc(void *ptr, size_t count, size_t size)
{
    return perf_check_alloc(reallocarray(ptr, count, size));
}

FILE *perf_open_text(char **text, size_t *length)
{
    FILE *stream = open_memstream(text, length);

    perf_check_errno((stream == NULL) ? errno : 0, "open_memstream");
    return stream;
}

uint64_t perf_time_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (now.tv_sec * PERF_NSEC_PER_SEC) + now.tv_nsec;
}

void perf_sleep_until(uint64_t time_ns)
{
    const struct timespec end = {time_ns / PERF_NSEC_PER_SEC,
                                 time_ns % PERF_NSEC_PER_SEC};
    int error;

    do {
        error = clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &end, NULL);
    } while (error == EINTR);

    perf_check_errno(error, "clock_nanosleep");
}

int perf_poll(struct pollfd *fds, unsigned count, int timeout_ms)
{
    int ready = TEMP_FAILURE_RETRY(poll(fds, count, timeout_ms));

    perf_check_errno((ready < 0) ? errno : 0, "poll");
    return ready > 0;
}

pid_t perf_fork(void)
{
    pid_t pid = fork();

    perf_check_errno((pid < 0) ? errno : 0, "fork");
    if (pid == 0) {
        PERF_SYSCALL(prctl(PR_SET_PDEATHSIG, SIGKILL));
    }

    return pid;
}

int perf_wait_child(pid_t pid, unsigned timeout, int *status)
{
    uint64_t deadline = perf_time_ns() + (timeout * PERF_NSEC_PER_SEC);
    pid_t ended;

    while ((ended = waitpid(pid, status, WNOHANG)) == 0) {
        if ((timeout != 0) && (perf_time_ns() > deadline)) {
            /* Not reaped: a process stuck in the driver may never end */
            PERF_SYSCALL(kill(pid, SIGKILL));
            return 0;
        }

        perf_sleep_until(perf_time_ns() + PERF_CHILD_POLL_NS);
    }

    perf_check_errno((ended < 0) ? errno : 0, "waitpid");
    return 1;
}
