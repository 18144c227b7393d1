/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "process.h"

#include <ucs/sys/uid.h>

#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* From Linux 5.3, with one number on every architecture */
#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif

static atomic_int ucx_py_has_forked;

/* A child's copies of the driver's descriptors keep the GPU's queues running */
static void ucx_py_process_note_fork(void)
{
    ucx_py_has_forked = 1;
}

static void UCS_F_CTOR ucx_py_process_watch_forks(void)
{
    ucx_py_has_forked = pthread_atfork(ucx_py_process_note_fork, NULL, NULL) !=
                        0;
}

ucx_py_process_t ucx_py_process_self(void)
{
    static _Thread_local ucx_py_process_t self;
    struct stat info;

    if (self.machine == 0) {
        self.machine = ucs_get_system_id();
        if (stat("/proc/self/ns/pid", &info) == 0) {
            self.pid_namespace = info.st_ino;
            self.pid           = getpid();
        }
    }

    self.pid = ucx_py_has_forked ? 0 : self.pid;
    return self;
}

int ucx_py_process_is_local(const ucx_py_process_t *process)
{
    return process->machine == ucx_py_process_self().machine;
}

int ucx_py_process_open(const ucx_py_process_t *process)
{
    return ((process->pid != 0) &&
            (process->pid_namespace == ucx_py_process_self().pid_namespace)) ?
                   (int)syscall(SYS_pidfd_open, process->pid, 0) :
                   -1;
}

int ucx_py_process_has_ended(int pidfd)
{
    return poll(&(struct pollfd){.fd = pidfd, .events = POLLIN}, 1, 0) > 0;
}
