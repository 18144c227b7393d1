/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "process.h"

#include <ucp_ext/base/ucx.h>

#include <glob.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* From Linux 5.3, with one number on every architecture */
#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif

atomic_int ucp_ext_list_has_forked;
unsigned ucp_ext_list_fork_depth;

ucp_ext_list_process_t ucp_ext_list_process_self(void)
{
    static _Thread_local ucp_ext_list_process_t self;
    struct stat info;

    if (self.machine == 0) {
        self.machine = ucp_ext_own_ucx.ucs_get_system_id();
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
