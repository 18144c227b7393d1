/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "process.h"

#include <ucs/sys/compiler_def.h>
#include <ucs/sys/uid.h>

#include <glob.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* From Linux 5.3, with one number on every architecture */
#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif

static atomic_int ucp_ext_list_has_forked;

/* A child's copies of the driver's descriptors keep the GPU's queues running */
static void ucp_ext_list_process_note_fork(void)
{
    ucp_ext_list_has_forked = 1;
}

static void UCS_F_CTOR ucp_ext_list_process_watch_forks(void)
{
    ucp_ext_list_has_forked = pthread_atfork(ucp_ext_list_process_note_fork,
                                             NULL, NULL) != 0;
}

ucp_ext_list_process_t ucp_ext_list_process_self(void)
{
    static _Thread_local ucp_ext_list_process_t self;
    struct stat info;

    if (self.machine == 0) {
        self.machine = ucs_get_system_id();
        if (stat("/proc/self/ns/pid", &info) == 0) {
            self.pid_namespace = info.st_ino;
            self.pid           = getpid();
        }
    }

    self.pid = ucp_ext_list_has_forked ? 0 : self.pid;
    return self;
}

int ucp_ext_list_process_is_local(const ucp_ext_list_process_t *process)
{
    return process->machine == ucp_ext_list_process_self().machine;
}

int ucp_ext_list_process_open(const ucp_ext_list_process_t *process)
{
    return ((process->pid != 0) &&
            (process->pid_namespace ==
             ucp_ext_list_process_self().pid_namespace)) ?
                   (int)syscall(SYS_pidfd_open, process->pid, 0) :
                   -1;
}

int ucp_ext_list_process_has_ended(int pidfd)
{
    return poll(&(struct pollfd){.fd = pidfd, .events = POLLIN}, 1, 0) > 0;
}
